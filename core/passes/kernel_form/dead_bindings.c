/* Drops the pure statements of a kernel-form body whose values nothing uses, in one backward sweep. Checks always
 * stay.
 *
 * The same sweep finds where each tensor is made that a later statement writes to. The planner takes a tensor for a
 * value, which it may fold or share, so such a tensor gets storage of its own:
 *
 *     y = zeros()          =>    value = zeros()
 *     fill(y)                    y = copy(value)
 *                                fill(y)
 */
#include "core/passes/kernel_form/kernel_form.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"

typedef struct {
    KernelFormer *former;
    Context *context;
    Map used;
    size_t effect_count; /* Of the statements kept for their own sake. */
    size_t repeat_count; /* Of those, the REPEATs. */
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

void note_mutated(KernelFormer *former, Node *value) {
    NodeList variables = node_collect(former->context, value, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        map_put(&former->mutated, *variable, *variable);
}

/* An INVOKE that does nothing to `tensor`, which starts with the contents of `source`. */
static Node *own_storage(Context *context, Node *tensor, Node *source) {
    Node *buffer = make_buffer(context, "bytes", tensor->operands[VARIABLE_TYPE]->dtype,
                               make_shape(context, NODES(make_index(context, 0))));
    Node *kernel = make_prim_func(context, MAKE(context, NODE_LIST, buffer), make_sequence(context, NULL, 0));
    Node *tensors = MAKE(context, NODE_LIST, tensor);
    kernel->name = "copy";
    return MAKE(context, NODE_INVOKE, kernel, tensors, tensors, MAKE(context, NODE_LIST, source));
}

/* Adds the statement to a list that runs backwards, with a copy for each of its outputs that is mutated. */
static void keep(Liveness *liveness, NodeList *kept, Node *statement) {
    Context *context = liveness->context;
    const Node *outputs = statement->kind == NODE_INVOKE ? statement->operands[INVOKE_OUTPUTS] : NULL;
    for (size_t i = 0; outputs && i < outputs->count; i++) {
        Node *output = outputs->operands[i];
        if (!dtype_is_void(output->dtype) || !map_get(&liveness->former->mutated, output))
            continue;
        Node *value = node_rebuild(context, output, output->operands, output->count);
        context->location = statement->location;
        LIST_PUSH(context->arena, kept, own_storage(context, output, value));
        statement = node_replace(context, statement, output, value);
    }
    LIST_PUSH(context->arena, kept, statement);
}

static bool has_effect(const KernelFormer *former, Node *value) {
    if (value->kind != NODE_APPLY)
        return false;
    const Operator *row = operator_of(former->context, value);
    if (row)
        return row->flags & OPERATOR_IMPURE || calls_operator(value, "call_inplace_packed");
    Node *callee = value->operands[APPLY_CALLEE], *function = map_get(&former->functions, callee);
    if (function)
        return function->value.integer & FUNCTION_IMPURE ||
               node_lookup(function->operands[FUNCTION_ATTRIBUTES], "relax.force_pure");
    const Node *type = type_of(former->context, callee);
    return type->kind != NODE_FUNCTION_TYPE || type->value.integer & FUNCTION_IMPURE;
}

/* Of the operators with effects, only those that call something can write to a tensor. */
static bool may_write_arguments(const KernelFormer *former, Node *value) {
    if (!operator_of(former->context, value))
        return has_effect(former, value);
    return calls_operator(value, "call_inplace_packed") || calls_operator(value, "invoke_closure");
}

static bool defines_tensor(const Node *invoke) {
    NODE_FOR_EACH (output, invoke->operands[INVOKE_OUTPUTS])
        if (dtype_is_void((*output)->dtype))
            return true;
    return false;
}

bool may_mutate(const KernelFormer *former, Node *statement) {
    if (statement->kind == NODE_INVOKE)
        return !defines_tensor(statement);
    return statement->kind == NODE_BIND && may_write_arguments(former, statement->operands[BIND_VALUE]);
}

static Node *sweep_body(Liveness *liveness, Node *body);

/* A conditional whose value is not used stays only for its effects, and gives the empty tuple. */
static Node *sweep_conditional(Liveness *liveness, Node *bind) {
    Context *context = liveness->context;
    Node *variable = bind->operands[BIND_VARIABLE], *conditional = bind->operands[BIND_VALUE];
    Node *nothing = make_node(context, NODE_TUPLE, NULL, 0);
    size_t effects_before = liveness->effect_count;
    bool is_used = map_get(&liveness->used, variable);
    for (size_t i = CONDITIONAL_THEN; i < conditional->count; i++) {
        Node *body = conditional->operands[i];
        conditional = node_with(context, conditional, i,
                                sweep_body(liveness, is_used ? body : node_with(context, body, BODY_RESULT, nothing)));
    }
    if (!is_used && liveness->effect_count == effects_before)
        return NULL;
    if (!is_used) {
        variable = make_typed_variable(context, variable->name, type_of(context, nothing));
        conditional = node_with(context, conditional, CONDITIONAL_TYPE, type_of(context, nothing));
    }
    mark(liveness, conditional->operands[CONDITIONAL_TYPE]);
    mark(liveness, conditional->operands[CONDITIONAL_CONDITION]);
    return node_rebuild(context, bind, NODES(variable, conditional));
}

/* A REPEAT counts as an effect for the branches around it, so that they stay. It does not for its own loop, which
 * goes if nothing uses its value. */
static Node *sweep_loop(Liveness *liveness, Node *bind) {
    Context *context = liveness->context;
    Node *loop = bind->operands[BIND_VALUE];
    size_t effects_before = liveness->effect_count, repeats_before = liveness->repeat_count;
    loop = node_with(context, loop, LOOP_BODY, sweep_body(liveness, loop->operands[LOOP_BODY]));
    liveness->effect_count -= liveness->repeat_count - repeats_before;
    liveness->repeat_count = repeats_before;
    if (!map_get(&liveness->used, bind->operands[BIND_VARIABLE]) && liveness->effect_count == effects_before)
        return NULL;
    for (size_t i = 0; i < LOOP_BODY; i++)
        mark(liveness, loop->operands[i]);
    return node_with(context, bind, BIND_VALUE, loop);
}

/* An INVOKE that defines no tensor writes to its arguments. */
static Node *sweep_invoke(Liveness *liveness, Node *invoke) {
    bool is_used = false;
    NODE_FOR_EACH (output, invoke->operands[INVOKE_OUTPUTS])
        is_used = is_used || map_get(&liveness->used, *output);
    if (defines_tensor(invoke) && !is_used)
        return NULL;
    liveness->effect_count += !defines_tensor(invoke);
    mark(liveness, invoke->operands[INVOKE_ARGUMENTS]);
    mark(liveness, invoke->operands[INVOKE_SOURCES]);
    return invoke;
}

/* The statement as it stays, or NULL. */
static Node *sweep(Liveness *liveness, Node *statement) {
    bool is_binding = statement->kind == NODE_BIND || statement->kind == NODE_MATCH_CAST;
    bool is_mutated_later = is_binding && map_get(&liveness->former->mutated, statement->operands[BIND_VARIABLE]);
    if (is_mutated_later || (is_binding && may_write_arguments(liveness->former, statement->operands[BIND_VALUE])))
        note_mutated(liveness->former, statement->operands[BIND_VALUE]);
    if (statement->kind == NODE_INVOKE)
        return sweep_invoke(liveness, statement);
    Node *value = statement->kind == NODE_BIND ? statement->operands[BIND_VALUE] : NULL;
    if (node_is(value, NODE_CONDITIONAL))
        return sweep_conditional(liveness, statement);
    if (node_is(value, NODE_LOOP))
        return sweep_loop(liveness, statement);
    liveness->repeat_count += node_is(value, NODE_REPEAT);
    if (!value || value->kind == NODE_REPEAT || has_effect(liveness->former, value))
        liveness->effect_count++;
    else if (!map_get(&liveness->used, statement->operands[BIND_VARIABLE]))
        return NULL;
    mark(liveness, statement);
    return statement;
}

static Node *sweep_body(Liveness *liveness, Node *body) {
    Context *context = liveness->context;
    const Node *old = body->operands[BODY_STATEMENTS];
    NodeList kept = {0};
    mark(liveness, body->operands[BODY_RESULT]);
    for (size_t i = old->count; i-- > 0;) {
        Node *statement = sweep(liveness, old->operands[i]);
        if (statement)
            keep(liveness, &kept, statement);
    }
    Node **forwards = ARENA_NEW(context->arena, Node *, kept.count);
    for (size_t i = 0; i < kept.count; i++)
        forwards[i] = kept.items[kept.count - 1 - i];
    return node_with(context, body, BODY_STATEMENTS, node_rebuild(context, old, forwards, kept.count));
}

Node *drop_dead_bindings(KernelFormer *former, Node *body) {
    return sweep_body(&(Liveness){former, former->context, {.arena = former->context->arena}, 0, 0}, body);
}
