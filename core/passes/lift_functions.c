/* Nested Relax functions become functions of the module. Each takes what it captured as further parameters, and its
 * old name is bound to a closure, or to the new function itself if it captured nothing:
 *
 *     def main(x, w):                     def main_f(y, w): return y * w
 *         def f(y): return y * w    =>    def main(x, w):
 *         return f(x)                         f = make_closure(main_f, (w,))
 *                                             return f(x)
 *
 * A function that uses an earlier nested one captures what that one did, and makes its closure again. So no closure
 * is ever captured, and every call stays in sight of the inliner. */
#include "core/passes/passes.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"

/* The walk of one function, which meets variables in the order of their definitions. */
typedef struct {
    ModuleEditor *editor;
    const char *name;
    Map defined;
    Map closures;      /* The BIND of each closure so far, by its variable. */
    NodeList captured; /* By the nested function at hand. */
    NodeList remade;   /* The BINDs of the closures that it uses. */
} Lifter;

static Node *lift_from(void *editor, Node *global, Node *function);

/* A function type's sizes are that function's own. */
static WalkStep note_capture(void *state, Node *node) {
    Lifter *lifter = state;
    Context *context = lifter->editor->context;
    Node *closure = map_get(&lifter->closures, node);
    if (closure && !node_list_has(&lifter->remade, closure)) {
        node_walk(context, closure->operands[BIND_VALUE], note_capture, lifter);
        LIST_PUSH(context->arena, &lifter->remade, closure);
    } else if (!closure && map_get(&lifter->defined, node) && !node_list_has(&lifter->captured, node)) {
        LIST_PUSH(context->arena, &lifter->captured, node);
    }
    return node->kind == NODE_FUNCTION_TYPE ? WALK_PRUNE : WALK_CONTINUE;
}

/* The function with what it captured as further parameters. It starts by binding the closures that it uses, perhaps
 * its own. */
static Node *close_over(Lifter *lifter, Node *function, Node *own_binding) {
    Context *context = lifter->editor->context;
    Node *parameters = function->operands[FUNCTION_PARAMETERS], *body = function->operands[FUNCTION_BODY];
    parameters = node_join(context, parameters, parameters->operands, parameters->count, LIST_ITEMS(&lifter->captured));
    if (node_uses(context, body, own_binding->operands[BIND_VARIABLE]))
        LIST_PUSH(context->arena, &lifter->remade, own_binding);
    const Node *old = body->operands[BODY_STATEMENTS];
    body = node_with(context, body, BODY_STATEMENTS,
                     node_join(context, old, LIST_ITEMS(&lifter->remade), old->operands, old->count));
    return node_with(context, node_with(context, function, FUNCTION_PARAMETERS, parameters), FUNCTION_BODY, body);
}

static Node *lift_binding(Lifter *lifter, Node *bind) {
    Context *context = lifter->editor->context;
    Node *variable = bind->operands[BIND_VARIABLE], *function = bind->operands[BIND_VALUE];
    context->location = bind->location;
    lifter->captured = lifter->remade = (NodeList){0};
    node_walk(context, function, note_capture, lifter);
    NodeList captured = lifter->captured;
    const char *name = text_format(context->arena, "%s_%s", lifter->name, variable->name ? variable->name : "function");
    Node *global = editor_new_global(lifter->editor, name), *value = global;
    if (captured.count)
        value = operator_call(context, "make_closure",
                              NODES(global, make_node(context, NODE_TUPLE, LIST_ITEMS(&captured))));
    bind = node_with(context, bind, BIND_VALUE, value);
    function = private_copy(context, close_over(lifter, function, bind));
    editor_define(lifter->editor, global, lift_from(lifter->editor, global, function));
    map_put(&lifter->closures, variable, bind);
    return bind;
}

static bool binds_closure(const Node *node) {
    const Node *value = node->kind == NODE_BIND ? node->operands[BIND_VALUE] : NULL;
    return node_is(value, NODE_GLOBAL) || (value && calls_operator(value, "make_closure"));
}

static Node *lift_one(void *state, Node *node) {
    Lifter *lifter = state;
    if (binds_closure(node))
        map_put(&lifter->closures, node->operands[BIND_VARIABLE], node);
    if (node->kind == NODE_VARIABLE)
        map_put(&lifter->defined, node, node);
    if (node->kind == NODE_BIND && node->operands[BIND_VALUE]->kind == NODE_FUNCTION)
        return lift_binding(lifter, node);
    return node->kind == NODE_FUNCTION_TYPE ? node : NULL;
}

static WalkStep find_nested(void *state, Node *node) {
    (void)state;
    if (node->kind == NODE_FUNCTION)
        return WALK_ABORT;
    return node_kind_is_shared(node->kind) || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static Node *lift_from(void *editor, Node *global, Node *function) {
    Context *context = ((ModuleEditor *)editor)->context;
    if (node_walk(context, function->operands[FUNCTION_BODY], find_nested, NULL))
        return function;
    Lifter lifter = {editor, global->value.text, .defined.arena = context->arena, .closures.arena = context->arena};
    return node_rewrite(context, function, &(Rewriter){.before = lift_one, .state = &lifter});
}

Node *lift_functions(Context *context, Node *module) {
    ModuleEditor editor = editor_open(context, module);
    return editor_rewrite(&editor, lift_from, &editor);
}
