/* Nested Relax functions become functions of the module. Each takes what it captured as further parameters, and its old
 * name is bound to a closure, or to the new function itself if it captured nothing. */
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
    NodeList captured; /* By the nested function at hand. */
} Lifter;

static Node *lift_from(void *editor, Node *global, Node *function);

/* A function type's sizes are that function's own. */
static WalkStep note_capture(void *state, Node *node) {
    Lifter *lifter = state;
    if (node->kind == NODE_VARIABLE && map_get(&lifter->defined, node))
        LIST_PUSH(lifter->editor->context->arena, &lifter->captured, node);
    return node->kind == NODE_FUNCTION_TYPE ? WALK_PRUNE : WALK_CONTINUE;
}

/* The function with what it captured as further parameters. One that calls itself starts by binding its own name. */
static Node *close_over(Context *context, Node *function, const NodeList *captured, Node *own_binding) {
    Node *parameters = function->operands[FUNCTION_PARAMETERS], *body = function->operands[FUNCTION_BODY];
    parameters = node_join(context, parameters, parameters->operands, parameters->count, LIST_ITEMS(captured));
    if (node_uses(context, body, own_binding->operands[BIND_VARIABLE])) {
        const Node *old = body->operands[BODY_STATEMENTS];
        body = node_with(context, body, BODY_STATEMENTS,
                         node_join(context, old, &own_binding, 1, old->operands, old->count));
    }
    return node_with(context, node_with(context, function, FUNCTION_PARAMETERS, parameters), FUNCTION_BODY, body);
}

static Node *lift_binding(Lifter *lifter, Node *bind) {
    Context *context = lifter->editor->context;
    Node *variable = bind->operands[BIND_VARIABLE], *function = bind->operands[BIND_VALUE];
    context->location = bind->location;
    lifter->captured = (NodeList){0};
    node_walk(context, function, note_capture, lifter);
    NodeList captured = lifter->captured;
    const char *name = text_format(context->arena, "%s_%s", lifter->name, variable->name ? variable->name : "function");
    Node *global = editor_new_global(lifter->editor, name), *value = global;
    if (captured.count)
        value = operator_call(context, "make_closure",
                              NODES(global, make_node(context, NODE_TUPLE, LIST_ITEMS(&captured))));
    function = close_over(context, function, &captured, node_with(context, bind, BIND_VALUE, value));
    editor_define(lifter->editor, global, lift_from(lifter->editor, global, private_copy(context, function)));
    map_put(&lifter->defined, variable, variable);
    return node_with(context, bind, BIND_VALUE, value);
}

static Node *lift_one(void *state, Node *node) {
    Lifter *lifter = state;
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
    Lifter lifter = {editor, global->value.text, {.arena = context->arena}, {0}};
    return node_rewrite(context, function, &(Rewriter){.before = lift_one, .state = &lifter});
}

Node *lift_functions(Context *context, Node *module) {
    ModuleEditor editor = editor_open(context, module);
    return editor_rewrite(&editor, lift_from, &editor);
}
