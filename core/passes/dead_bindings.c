/* Drops the pure statements of a kernel-form body whose values nothing uses. Checks always stay. */
#include "core/passes/kernel_form.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"

typedef struct {
    Lowering *lowering;
    Context *context;
    Map used;
    size_t effect_count; /* Of the statements kept for their own sake. */
} Liveness;

static WalkStep mark_one(void *state, Node *node) {
    Liveness *liveness = state;
    if (!node->variables || (node->kind == NODE_VARIABLE && map_get(&liveness->used, node)))
        return WALK_PRUNE;
    if (node->kind == NODE_VARIABLE)
        map_put(&liveness->used, node, node);
    return WALK_CONTINUE;
}

static void mark(Liveness *liveness, Node *node) {
    node_walk(liveness->context, node, mark_one, liveness);
}

static bool has_effect(const Liveness *liveness, Node *value) {
    if (value->kind != NODE_APPLY)
        return false;
    const Operator *row = operator_of(liveness->context, value);
    if (row)
        return row->flags & OPERATOR_IMPURE || calls_operator(value, "call_inplace_packed");
    Node *callee = value->operands[APPLY_CALLEE], *function = map_get(&liveness->lowering->functions, callee);
    if (function)
        return function->value.integer & FUNCTION_IMPURE ||
               node_lookup(function->operands[FUNCTION_ATTRIBUTES], "relax.force_pure");
    const Node *type = type_of(liveness->context, callee);
    return type->kind != NODE_FUNCTION_TYPE || type->value.integer & FUNCTION_IMPURE;
}

static Node *sweep_body(Liveness *liveness, Node *body);

/* One whose value is not used stays only for its effects, and gives the empty tuple. */
static Node *sweep_conditional(Liveness *liveness, Node *bind) {
    Context *context = liveness->context;
    Node *variable = bind->operands[0], *conditional = bind->operands[1],
         *nothing = make_node(context, NODE_TUPLE, NULL, 0);
    size_t effects_before = liveness->effect_count;
    bool is_used = map_get(&liveness->used, variable);
    for (size_t i = 2; i < conditional->count; i++) {
        Node *body = conditional->operands[i];
        conditional = node_with(context, conditional, i,
                                sweep_body(liveness, is_used ? body : node_with(context, body, 1, nothing)));
    }
    if (!is_used && liveness->effect_count == effects_before)
        return NULL;
    if (!is_used) {
        variable = make_typed_variable(context, variable->name, type_of(context, nothing));
        conditional = node_with(context, conditional, 0, type_of(context, nothing));
    }
    mark(liveness, conditional->operands[0]);
    mark(liveness, conditional->operands[1]);
    return node_rebuild(context, bind, NODES(variable, conditional));
}

/* An INVOKE that defines no tensor writes to its arguments. */
static Node *sweep_invoke(Liveness *liveness, Node *invoke) {
    bool defines_tensor = false, is_used = false;
    NODE_FOR_EACH (output, invoke->operands[INVOKE_OUTPUTS]) {
        defines_tensor = defines_tensor || dtype_is_void((*output)->dtype);
        is_used = is_used || map_get(&liveness->used, *output);
    }
    if (defines_tensor && !is_used)
        return NULL;
    liveness->effect_count += !defines_tensor;
    mark(liveness, invoke->operands[INVOKE_ARGUMENTS]);
    mark(liveness, invoke->operands[INVOKE_SOURCES]);
    return invoke;
}

/* The statement as it stays, or NULL. */
static Node *sweep(Liveness *liveness, Node *statement) {
    if (statement->kind == NODE_INVOKE)
        return sweep_invoke(liveness, statement);
    if (statement->kind == NODE_BIND && statement->operands[1]->kind == NODE_CONDITIONAL)
        return sweep_conditional(liveness, statement);
    if (statement->kind != NODE_BIND || has_effect(liveness, statement->operands[1]))
        liveness->effect_count++;
    else if (!map_get(&liveness->used, statement->operands[0]))
        return NULL;
    mark(liveness, statement);
    return statement;
}

static Node *sweep_body(Liveness *liveness, Node *body) {
    const Node *old = body->operands[0];
    Node **kept = ARENA_NEW(liveness->context->arena, Node *, old->count);
    size_t first = old->count;
    mark(liveness, body->operands[1]);
    for (size_t i = old->count; i-- > 0;) {
        Node *statement = sweep(liveness, old->operands[i]);
        if (statement)
            kept[--first] = statement;
    }
    return node_with(liveness->context, body, 0,
                     node_rebuild(liveness->context, old, kept + first, old->count - first));
}

Node *drop_dead_bindings(Lowering *lowering, Node *body) {
    return sweep_body(&(Liveness){lowering, lowering->context, {.arena = lowering->context->arena}, 0}, body);
}
