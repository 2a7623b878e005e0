/* How a row builds: calls of Tenon's operators, and literals. */
#include "core/arithmetic/element.h"
#include "core/arithmetic/evaluate.h"
#include "core/onnx/reader.h"
#include "core/operators/operator.h"

#include <assert.h>
#include <string.h>

/* A value on the way to the output `y` is called `y.matmul`, say. */
static const char *name_for(const OnnxCall *call, const char *operator_name) {
    const char *last_word = strrchr(operator_name, '.');
    const char *output = call->node->outputs.count ? call->node->outputs.items[0] : "";
    return text_format(call->context->arena, "%s.%s", output, last_word ? last_word + 1 : operator_name);
}

Node *onnx_settle(OnnxCall *call, Node *value) {
    Context *context = call->context;
    const Node *type = type_of(context, value);
    if (type->kind == NODE_TENSOR_TYPE && type->value.integer == UNKNOWN_RANK)
        ONNX_FAIL(call, "the rank of its result depends on a size; fix that with --dim or --shape");
    if (type->kind != NODE_TUPLE_TYPE)
        return type->kind == NODE_TENSOR_TYPE ? relax_with_shape(call->builder, value) : value;
    Node **fields = ARENA_NEW(context->arena, Node *, type->count);
    for (size_t i = 0; i < type->count; i++) {
        Node *field = make_field(context, value, (int64_t)i);
        fields[i] = onnx_settle(call, relax_bind(call->builder, value->name, field));
    }
    return make_node(context, NODE_TUPLE, fields, type->count);
}

Node *onnx_apply(OnnxCall *call, const char *spelling, Node *const *arguments, size_t count) {
    Context *context = call->context;
    size_t length = strcspn(spelling, "(");
    const Operator *row = operator_find(context, context_intern(context, spelling, length));
    assert(row);
    Strings keywords = {0};
    for (const char *at = spelling + length; *(at += strspn(at, "(, )")); at += length) {
        length = strcspn(at, ",)");
        LIST_PUSH(context->arena, &keywords, context_intern(context, at, length));
    }
    assert(keywords.count <= count);
    Argument *given = ARENA_NEW(context->arena, Argument, count);
    for (size_t i = 0, first_keyword = count - keywords.count; i < count; i++)
        given[i] = (Argument){i < first_keyword ? NULL : keywords.items[i - first_keyword], .value = arguments[i]};
    return onnx_settle(
        call, relax_bind(call->builder, name_for(call, row->name), operator_apply(context, row, given, count)));
}

Node *onnx_literal(OnnxCall *call, DataType dtype, const Node *sizes, const Node *numbers) {
    Context *context = call->context;
    size_t width = (size_t)dtype_bytes(dtype);
    char *bytes = arena_allocate(context->arena, numbers->count, width);
    for (size_t i = 0; i < numbers->count; i++) {
        Node *number = evaluate_scalar(context, CAST(dtype, numbers->operands[i]));
        element_store(dtype, number->value, bytes + i * width);
    }
    return make_constant(context, dtype, make_shape(context, sizes->operands, sizes->count),
                         (Bytes){bytes, numbers->count * width});
}

Node *onnx_like(OnnxCall *call, const Node *tensor, double number) {
    return onnx_literal(call, tensor_dtype(tensor), EMPTY_LIST, LIST_OF(REAL(number)));
}

Node *onnx_cast(OnnxCall *call, Node *tensor, DataType dtype) {
    return dtype_equal(tensor_dtype(tensor), dtype) ? tensor : R("astype", tensor, DTYPE(dtype));
}

Node *onnx_reshape(OnnxCall *call, Node *tensor, const Node *sizes) {
    Node *shape = simplify(call->context, make_shape(call->context, sizes->operands, sizes->count));
    if (shape == tensor_shape(tensor))
        return tensor;
    if (node_index_of(shape, INDEX(0)) < 0)
        return R("reshape", tensor, shape);
    /* To `reshape`, a 0 means the old size. */
    relax_require(call->builder, EQUAL(make_product(call->context, tensor_shape(tensor)), 0),
                  "the new shape has another number of elements");
    return R("zeros", shape, DTYPE(tensor_dtype(tensor)));
}

Node *onnx_widen(OnnxCall *call, Node *tensor) {
    DataType dtype = tensor_dtype(tensor);
    return dtype_is_float(dtype) && dtype.bits < 32 ? onnx_cast(call, tensor, DTYPE_FLOAT(32)) : tensor;
}

Node *onnx_scale(OnnxCall *call, Node *tensor, double factor) {
    return factor == 1 ? tensor : R("multiply", tensor, onnx_like(call, tensor, factor));
}

Node *onnx_unpack(OnnxCall *call, Node *bytes, int bits) {
    return bits == 8 ? bytes : R("unpack_bits", bytes, INDEX(bits));
}
