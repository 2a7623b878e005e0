/* The values of the script's variables, and how arguments give parameters and sizes theirs. */
#include "core/passes/kernel_form/scope.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/passes/module.h"
#include "core/relax/types/type.h"

/* Values */

ValueScope function_open(BodyEmitter *emitter, Node *function, const ValueScope *caller) {
    ValueScope scope = {emitter, emitter->context, {.arena = emitter->context->arena}, .function = function};
    scope.caller = caller;
    scope.depth = caller ? caller->depth + 1 : 0;
    return scope;
}

ValueScope branch_open(const ValueScope *scope, BodyEmitter *emitter) {
    ValueScope branch = function_open(emitter, scope->function, scope);
    branch.enclosing = scope;
    branch.tail_calls = scope->tail_calls;
    return branch;
}

Node *value_of(const ValueScope *scope, const Node *variable) {
    Node *value = NULL;
    for (; scope && !value; scope = scope->enclosing)
        value = map_get(&scope->values, variable);
    return value;
}

static Node *replace_variable(void *state, Node *node) {
    if (!node->variables || node->kind == NODE_FUNCTION_TYPE)
        return node;
    if (node->kind != NODE_VARIABLE)
        return NULL;
    Node *value = value_of(state, node);
    return value ? value : node;
}

static Node *settle_shapes(void *state, Node *node) {
    Context *context = ((const ValueScope *)state)->context;
    if (node->kind == NODE_TENSOR_TYPE && node->value.integer == UNKNOWN_RANK && type_shape(node))
        return node_create(context, node->kind, node->dtype, INTEGER_VALUE(type_shape(node)->count), node->operands,
                           node->count);
    return node->kind == NODE_SHAPE ? simplify(context, node) : node;
}

Node *translate(ValueScope *scope, Node *node) {
    return node_rewrite(scope->context, node,
                        &(Rewriter){.before = replace_variable, .after = settle_shapes, .state = scope});
}

/* Matching types */

static bool is_new_size(const ValueScope *scope, const Node *node) {
    return node->kind == NODE_VARIABLE && !dtype_is_void(node->dtype) && !value_of(scope, node);
}

/* Gives a size that a pattern defines the value that is known of it. No size is negative, whether or not its expression
 * shows it. */
static void learn_size(void *state, Node *size, Node *value) {
    ValueScope *scope = state;
    if (!value || !is_new_size(scope, size) || !dtype_equal(size->dtype, value->dtype))
        return;
    bool is_any_size = !size->operands[VARIABLE_END] && node_is_integer(size->operands[VARIABLE_LOW], 0);
    if (is_any_size || prove(scope->context, within_bounds(scope->context, value, size)))
        map_put(&scope->values, size, value);
}

/* A size that is not plain keeps its name, since its expression would clutter every later kernel. */
static void learn_plain_size(void *state, Node *size, Node *value) {
    learn_size(state, size, value && size_is_plain(value) ? value : NULL);
}

static WalkStep define_size(void *state, Node *node) {
    ValueScope *scope = state;
    if (is_new_size(scope, node))
        map_put(&scope->values, node, node_rebuild(scope->context, node, node->operands, node->count));
    return node->variables && node->kind != NODE_FUNCTION_TYPE ? WALK_CONTINUE : WALK_PRUNE;
}

void define_sizes(ValueScope *scope, Node *node) {
    node_walk(scope->context, node, define_size, scope);
}

/* A function that is known needs no check, since its calls check their own arguments. A check would hide it from the
 * inliner. */
static bool is_sure_to_fit(const ValueScope *scope, Node *value, const Node *pattern) {
    bool is_function = value->kind == NODE_GLOBAL || map_get(&scope->emitter->former->closures, value);
    return (is_function && pattern->kind == NODE_FUNCTION_TYPE) ||
           type_fits(scope->context, type_of(scope->context, value), pattern);
}

void match_value(ValueScope *scope, Node *variable, Node *value) {
    Node *pattern = type_of(scope->context, variable), *type = type_of(scope->context, value);
    type_match_sizes(pattern, type, learn_plain_size, scope);
    define_sizes(scope, pattern);
    pattern = translate(scope, pattern);
    if (!is_sure_to_fit(scope, value, pattern))
        value = emit_variable(scope->emitter, NODE_MATCH_CAST, variable->name, pattern, value);
    map_put(&scope->values, variable, value);
}

/* Parameters */

static void bind_scalar(ValueScope *scope, Node *parameter, Node *argument) {
    Context *context = scope->context;
    if (!dtype_equal(parameter->dtype, argument->dtype)) {
        Node *converted = node_rebuild(context, parameter, parameter->operands, parameter->count);
        emit(scope->emitter, MAKE(context, NODE_MATCH_CAST, converted, argument));
        argument = converted;
    } else if (dtype_is_integer(parameter->dtype)) {
        emit_assertion(scope->emitter, within_bounds(context, argument, parameter),
                       "a size is outside the bounds that the function states");
    }
    map_put(&scope->values, parameter, argument);
}

static WalkStep find_new_size(void *state, Node *node) {
    if (is_new_size(state, node))
        return WALK_ABORT;
    return node->variables && node->kind != NODE_FUNCTION_TYPE ? WALK_CONTINUE : WALK_PRUNE;
}

/* Some sizes are known only when the program runs. One parameter may use a size that a later one defines, so those
 * that may not fit are matched together. Each of their `arguments` gives way to its checked value. */
static void match_together(ValueScope *scope, Node *parameters, Node **arguments) {
    Context *context = scope->context;
    NodeList values = {0}, patterns = {0};
    LIST(Node **) places = {0};
    define_sizes(scope, parameters);
    for (size_t i = 0; i < parameters->count; i++) {
        Node *pattern = translate(scope, type_of(context, parameters->operands[i]));
        if (!dtype_is_void(parameters->operands[i]->dtype) || is_sure_to_fit(scope, arguments[i], pattern))
            continue;
        LIST_PUSH(context->arena, &values, arguments[i]);
        LIST_PUSH(context->arena, &patterns, pattern);
        LIST_PUSH(context->arena, &places, &arguments[i]);
    }
    if (places.count < 2)
        return;
    Node *all = emit_variable(scope->emitter, NODE_MATCH_CAST, "arguments",
                              make_node(context, NODE_TUPLE_TYPE, LIST_ITEMS(&patterns)),
                              make_node(context, NODE_TUPLE, LIST_ITEMS(&values)));
    for (size_t i = 0; i < places.count; i++)
        *places.items[i] = emit_field(scope->emitter, all, (int64_t)i, values.items[i]->name);
}

void bind_parameters(ValueScope *scope, Node *const *arguments) {
    Context *context = scope->context;
    Node *parameters = scope->function->operands[FUNCTION_PARAMETERS];
    Node **values = arena_copy(context->arena, arguments, parameters->count * sizeof(Node *));
    for (size_t i = 0; i < parameters->count; i++)
        if (!dtype_is_void(parameters->operands[i]->dtype))
            bind_scalar(scope, parameters->operands[i], values[i]);
    for (size_t i = 0; i < parameters->count; i++)
        type_match_sizes(type_of(context, parameters->operands[i]), type_of(context, values[i]), learn_size, scope);
    if (!node_walk(context, parameters, find_new_size, scope))
        match_together(scope, parameters, values);
    for (size_t i = 0; i < parameters->count; i++)
        if (dtype_is_void(parameters->operands[i]->dtype))
            match_value(scope, parameters->operands[i], values[i]);
}
