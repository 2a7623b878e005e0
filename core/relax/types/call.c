/* The type of a call. The arguments give values to the callee's own variables, which then replace them in its types:
 * `f(x: (n, 4)) -> (2 * n,)`, given a tensor of shape (m + 1, 4), returns (2 * m + 2,). */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/relax/types/type.h"

typedef struct {
    Context *context;
    const Callee *callee;
    Map values; /* Of the callee's own variables. */
} CalleeBindings;

static bool is_any_variable(const void *state, const Node *variable) {
    (void)state, (void)variable;
    return true;
}

VariableSet every_variable(void) {
    return (VariableSet){is_any_variable, NULL};
}

Node *widen_arithmetic(void *state, Node *node) {
    (void)state;
    if (!dtype_is_integer(node->dtype))
        return node;
    if (node->kind == NODE_CAST)
        return CAST(DTYPE_INDEX, node->operands[UNARY_OPERAND]);
    return node_create(node->context, node->kind, DTYPE_INDEX, node->value, node->operands, node->count);
}

static bool is_known_to_caller(const void *state, const Node *variable) {
    const CalleeBindings *call = state;
    return !call->callee->own.has(call->callee->own.state, variable) || map_get(&call->values, variable);
}

static void take_value(void *state, Node *variable, Node *value) {
    CalleeBindings *call = state;
    bool is_size = value && dtype_is_integer(variable->dtype) && dtype_is_integer(value->dtype);
    if (is_size && !is_known_to_caller(call, variable))
        map_put(&call->values, variable, CAST(variable->dtype, value));
}

static Node *replace_variable(void *values, Node *node) {
    Node *value = node->kind == NODE_VARIABLE ? map_get(values, node) : NULL;
    return value ? value : node->kind == NODE_VARIABLE || !node->variables ? node : NULL;
}

static Node *in_callers_terms(CalleeBindings *call, Node *type) {
    Context *context = call->context;
    if (!type->variables)
        return type;
    type = type_within(context, type, (VariableSet){is_known_to_caller, call});
    return simplify(context,
                    node_rewrite(context, type, &(Rewriter){.before = replace_variable, .state = &call->values}));
}

static Node *type_of_parameter(Context *context, Node *parameter) {
    if (node_is_type(parameter))
        return parameter;
    if (parameter->kind != NODE_BUFFER)
        return parameter->dtype.code == TYPE_HANDLE ? make_any_type(context) : type_of(context, parameter);
    Node *shape = buffer_shape(parameter);
    for (size_t i = 0; i < shape->count; i++)
        shape = node_with(context, shape, i, CAST(DTYPE_INDEX, shape->operands[i]));
    return make_tensor_type(context, parameter->dtype, shape);
}

static Node *type_of_argument(Context *context, Node *argument) {
    return node_is_type(argument) ? argument : type_of(context, argument);
}

static bool converts(const Callee *callee, const Node *wanted, const Node *given) {
    bool are_scalars = wanted->kind == NODE_PRIM_TYPE && given->kind == NODE_PRIM_TYPE;
    return callee->is_kernel && are_scalars && dtype_is_float(wanted->dtype) == dtype_is_float(given->dtype);
}

static const char *describe(Context *context, const Callee *callee) {
    return callee->name ? text_format(context->arena, "'%s'", callee->name) : "this function";
}

static void check_argument(CalleeBindings *call, size_t position, Node *argument) {
    Context *context = call->context;
    Node *parameter = call->callee->parameters.items[position];
    Node *wanted = in_callers_terms(call, type_of_parameter(context, parameter));
    Node *given = type_of_argument(context, argument);
    if (type_agrees(context, wanted, given) || converts(call->callee, wanted, given))
        return;
    const char *name = parameter->name ? text_format(context->arena, "'%s'", parameter->name)
                                       : text_format(context->arena, "%zu", position + 1);
    CONTEXT_FAIL(context, "parameter %s of %s must be %s, but is given %s", name, describe(context, call->callee),
                 node_text(context, wanted), node_text(context, given));
}

Node *type_of_call(Context *context, const Callee *callee, Node *const *arguments, size_t count) {
    Node *const *parameters = callee->parameters.items;
    size_t wanted = callee->parameters.count;
    if (wanted != count)
        CONTEXT_FAIL(context, "%s takes %zu argument%s, but is given %zu", describe(context, callee), wanted,
                     wanted == 1 ? "" : "s", count);
    CalleeBindings call = {context, callee, {.arena = context->arena}};
    for (size_t i = 0; i < count; i++)
        if (parameters[i]->kind == NODE_VARIABLE && !node_is_type(arguments[i]))
            take_value(&call, parameters[i], arguments[i]);
    for (size_t i = 0; i < count; i++)
        type_match_sizes(type_of_parameter(context, parameters[i]), type_of_argument(context, arguments[i]), take_value,
                         &call);
    for (size_t i = 0; i < count; i++)
        check_argument(&call, i, arguments[i]);
    return callee->result ? in_callers_terms(&call, callee->result) : NULL;
}
