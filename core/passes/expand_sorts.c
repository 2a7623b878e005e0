/* TVM lowers sort, argsort, topk and median to PrimFuncs that call its runtime's library. Those calls become the loops
 * of Tenon's own operators:
 *
 *     T.call_packed("tvm.contrib.sort.sort", A, B, axis, 1)    =>    the loops of B = R.sort(A, axis)
 */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/opaque.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"
#include "core/relax/types/type.h"

#include <string.h>

/* The buffer that `T.tvm_stack_make_array(data, shape, ...)` describes, if it describes the whole of one. */
static Node *described_buffer(Context *context, const Node *array) {
    if (!node_is_opaque(array, "tvm_stack_make_array") || array->count < 2)
        return NULL;
    if (!node_is(argument_of(array, 0), NODE_DATA) || !node_is_opaque(argument_of(array, 1), "tvm_stack_make_shape"))
        return NULL;
    Node *buffer = argument_of(array, 0)->operands[DATA_BUFFER], *sizes = buffer_shape(buffer),
         *stated = argument_of(array, 1);
    for (size_t i = 0; i < sizes->count; i++) {
        Node *size = stated->count == sizes->count ? stated->operands[i] : NULL;
        if (!size || !dtype_is_integer(size->dtype) || !prove_equal(context, size, sizes->operands[i]))
            return NULL;
    }
    return buffer;
}

static Node *tensor_like(Context *context, Node *buffer) {
    Node *sizes = buffer_shape(buffer);
    for (size_t i = 0; i < sizes->count; i++)
        sizes = node_with(context, sizes, i, CAST(DTYPE_INDEX, sizes->operands[i]));
    return make_typed_variable(context, buffer->name, make_tensor_type(context, buffer->dtype, sizes));
}

/* The operator's call for what follows the arrays: `axis, ascending`, or for topk `k, axis, ret_type, ascending`. */
static Node *as_operator(Context *context, const char *name, Node *data, DataType positions, Node *const *rest,
                         size_t count) {
    if (count < 2 || !node_is(rest[count - 1], NODE_INTEGER))
        return NULL;
    Node *descending = make_bool(context, !rest[count - 1]->value.integer), *dtype = make_dtype(context, positions);
    if (count == 2 && !strcmp(name, "tvm.contrib.sort.sort"))
        return operator_call(context, "sort", NODES(data, rest[0], descending));
    if (count == 2 && !strcmp(name, "tvm.contrib.sort.argsort"))
        return operator_call(context, "argsort", NODES(data, rest[0], descending, dtype));
    if (count == 4 && !strcmp(name, "tvm.contrib.sort.topk"))
        return operator_call(context, "topk", NODES(data, rest[0], rest[1], rest[2], descending, dtype));
    return NULL;
}

/* An INVOKE's body, over the buffers that stand for its tensors. Outputs that have none yet are allocated. */
static void inline_invoke(Context *context, const Node *invoke, Map *buffers, NodeList *statements) {
    const Node *function = invoke->operands[INVOKE_FUNCTION], *parameters = function->operands[FUNCTION_PARAMETERS];
    Node **values = ARENA_NEW(context->arena, Node *, parameters->count);
    for (size_t i = 0; i < parameters->count; i++) {
        Node *argument = invoke->operands[INVOKE_ARGUMENTS]->operands[i], *type = type_of(context, argument);
        if (type->kind == NODE_TENSOR_TYPE && !map_get(buffers, argument)) {
            map_put(buffers, argument, make_buffer(context, argument->name, type->dtype, type_shape(type)));
            LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, map_get(buffers, argument)));
        }
        values[i] = type->kind == NODE_TENSOR_TYPE ? map_get(buffers, argument) : argument;
    }
    LIST_PUSH(
        context->arena, statements,
        node_substitute(context, function->operands[FUNCTION_BODY], parameters->operands, values, parameters->count));
}

/* The first of `arrays` is the operand, and the others take the results. NULL if they do not fit. */
static Node *inline_operator(Context *context, Node *call, const NodeList *arrays) {
    NodeList lowered = {0}, statements = {0};
    Map buffers = {.arena = context->arena};
    Node *results = operator_lower(context, call, "order", &lowered);
    results = results->kind == NODE_TUPLE ? results : MAKE(context, NODE_TUPLE, results);
    if (results->count + 1 != arrays->count)
        return NULL;
    map_put(&buffers, call->operands[APPLY_ARGUMENTS], arrays->items[0]);
    for (size_t i = 0; i < results->count; i++) {
        Node *wanted = type_of(context, tensor_like(context, arrays->items[i + 1]));
        if (!type_fits(context, type_of(context, results->operands[i]), wanted))
            return NULL;
        map_put(&buffers, results->operands[i], arrays->items[i + 1]);
    }
    LIST_FOR_EACH (statement, &lowered) {
        if ((*statement)->kind == NODE_INVOKE)
            inline_invoke(context, *statement, &buffers, &statements);
        else
            LIST_PUSH(context->arena, &statements, *statement);
    }
    return expand_stages(context, make_sequence(context, LIST_ITEMS(&statements)));
}

static Node *expand_call(Context *context, const Node *packed) {
    NodeList arrays = {0};
    for (size_t i = 1; i < packed->count; i++) {
        Node *buffer = described_buffer(context, packed->operands[i]);
        if (!buffer)
            break;
        LIST_PUSH(context->arena, &arrays, buffer);
    }
    if (arrays.count < 2 || !node_is(argument_of(packed, 0), NODE_STRING))
        return NULL;
    Node *call = as_operator(context, argument_of(packed, 0)->value.text, tensor_like(context, arrays.items[0]),
                             arrays.items[arrays.count - 1]->dtype, packed->operands + arrays.count + 1,
                             packed->count - arrays.count - 1);
    return call ? inline_operator(context, call, &arrays) : NULL;
}

static Node *expand_statement(void *state, Node *node) {
    Context *context = state;
    if (node->kind == NODE_FUNCTION || !(node->summary & HAS_CALL))
        return node;
    if (node->kind != NODE_EVALUATE || !node_is_opaque(node->operands[EVALUATE_VALUE], "call_packed"))
        return NULL;
    context->location = node->location;
    return expand_call(context, node->operands[EVALUATE_VALUE]);
}

Node *expand_sorts(Context *context, Node *module) {
    return node_rewrite(context, module, &(Rewriter){.before = expand_statement, .state = context});
}
