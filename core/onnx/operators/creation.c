/* Operators that make a tensor from sizes and single numbers. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

#include <math.h>

static Node *translate_constant_of_shape(OnnxCall *call) {
    const OnnxAttribute *attribute = onnx_attribute(call, "value", ONNX_TENSOR);
    Node *sizes = onnx_sizes(call, onnx_indices(call, "input"));
    if (!attribute)
        return R("zeros", sizes, DTYPE(DTYPE_FLOAT(32)));
    OnnxValue value = onnx_stored_value(attribute->tensor);
    call->narrow = value.narrow;
    return R("full", sizes, onnx_scalar(call, "value", onnx_tensor(call, value)));
}

static Node *translate_eye_like(OnnxCall *call) {
    const OnnxElement *element = onnx_element_type(call, "dtype");
    return R("eye_like(k, dtype)", onnx_input(call, "input"), INDEX(onnx_integer(call, "k", 0)),
             element ? DTYPE(element->dtype) : NULL);
}

/* Range */

/* An element as an int64. For a float, that is NULL unless it is a whole constant or was converted from an integer, as
 * a size is for `arange(n, dtype=float32)`. */
static Node *whole_number(OnnxCall *call, Node *tensor) {
    if (!dtype_is_float(tensor_dtype(tensor)))
        return item_of(relax_read_elements(call->builder, tensor), 0);
    Node *number = item_of(relax_known_elements(call->builder, tensor), 0);
    if (node_is(number, NODE_FLOAT)) {
        double real = number->value.real;
        return real == trunc(real) && fabs(real) < 0x1p53 ? INDEX((int64_t)real) : NULL;
    }
    if (!node_is(number, NODE_CAST) || number->dtype.bits < 32 ||
        dtype_is_float(number->operands[UNARY_OPERAND]->dtype))
        return NULL;
    Node *integer = CAST(DTYPE_INDEX, number->operands[UNARY_OPERAND]);
    relax_require(call->builder, EQUAL(CAST(DTYPE_INDEX, number), integer),
                  "a size does not fit in the float that holds it");
    return integer;
}

static Node *float_range(OnnxCall *call, Node *start, Node *limit, Node *delta) {
    start = onnx_widen(call, start);
    Node *distance = onnx_cast(call, R("subtract", onnx_widen(call, limit), start), DTYPE_FLOAT(64));
    Node *steps = R("ceil", R("divide", distance, onnx_cast(call, delta, DTYPE_FLOAT(64))));
    Node *count = whole_number(call, onnx_cast(call, steps, DTYPE_INDEX));
    relax_require(call->builder, LESS(count, INT64_MAX), "the range has no end");
    Node *positions = R("arange(dtype)", relax_as_size(call->builder, GREATEST(count, 0)), DTYPE(tensor_dtype(start)));
    return R("add", R("multiply", positions, onnx_widen(call, delta)), start);
}

static Node *translate_range(OnnxCall *call) {
    enum { START, LIMIT, DELTA, COUNT };
    static const char *const NAMES[] = {"start", "limit", "delta"};
    Node *tensors[COUNT], *numbers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        tensors[i] = onnx_scalar(call, NAMES[i], onnx_input(call, NAMES[i]));
        numbers[i] = whole_number(call, tensors[i]);
    }
    DataType dtype = tensor_dtype(tensors[START]);
    if (numbers[START] && numbers[LIMIT] && numbers[DELTA])
        return R("arange(dtype)", numbers[START], numbers[LIMIT], numbers[DELTA], DTYPE(dtype));
    return onnx_cast(call, float_range(call, tensors[START], tensors[LIMIT], tensors[DELTA]), dtype);
}

/* A negative index counts from the end, but in opsets 9 and 10 it is outside, like any other that matches no class. */
static Node *translate_one_hot(OnnxCall *call) {
    Node *indices = onnx_cast(call, onnx_input(call, "indices"), DTYPE_INDEX), *values = onnx_input(call, "values");
    Node *depth = onnx_cast(call, onnx_scalar(call, "depth", onnx_input(call, "depth")), DTYPE_INDEX);
    int rank = tensor_rank(indices), axis = onnx_axis(call, onnx_integer(call, "axis", -1), rank + 1);
    Node *size = relax_as_size(call->builder, whole_number(call, depth));
    if (call->opset >= 11) {
        Node *is_negative = R("less", indices, onnx_like(call, indices, 0));
        indices = R("where", is_negative, R("add", indices, depth), indices);
    }
    Node *classes =
        onnx_reshape(call, R("arange", size), items_join(LIST_OF(size), items_repeat(INDEX(1), rank - axis)));
    Node *is_hot = R("equal", R("expand_dims", indices, INDEX(axis)), classes);
    values = onnx_reshape(call, values, LIST_OF(INDEX(2)));
    call->narrow = NULL;
    Node *off = R("take", values, INDEX(0));
    return R("where", is_hot, R("take", values, INDEX(1)), off);
}

const OnnxOperator ONNX_CREATION_OPERATORS[] = {
    {"ConstantOfShape", 1, "input; value", translate_constant_of_shape, NULL},
    {"EyeLike", 1, "input; dtype, k", translate_eye_like, NULL},
    {"OneHot", 1, "indices, depth, values; axis", translate_one_hot, NULL},
    {"Range", 1, "start, limit, delta; stash_type", translate_range, NULL},
    {0},
};
