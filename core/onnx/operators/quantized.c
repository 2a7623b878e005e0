/* Conversions to and from quantized tensors. */
#include "core/onnx/operators/quantized.h"

#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/cast.h"

OnnxQuantized onnx_quantized(OnnxCall *call, const char *codes, const char *scale, const char *zero) {
    OnnxQuantized tensor = {.codes = onnx_input(call, codes)};
    tensor.scale = onnx_weight(call, scale);
    tensor.zero = onnx_weight(call, zero);
    return tensor;
}

static Node *zero_of(OnnxCall *call, DataType dtype) {
    return onnx_literal(call, dtype, EMPTY_LIST, LIST_OF(INDEX(0)));
}

Node *onnx_dequantize(OnnxCall *call, OnnxQuantized tensor, int axis) {
    Node *zero = tensor.zero ? tensor.zero : zero_of(call, tensor_dtype(tensor.codes));
    return R("dequantize", tensor.codes, tensor.scale, zero, INDEX(axis));
}

Node *onnx_quantize(OnnxCall *call, Node *data, Node *scale, Node *zero, int axis, DataType dtype) {
    zero = zero ? zero : zero_of(call, dtype);
    return R("quantize", data, scale, zero, INDEX(axis), DTYPE(tensor_dtype(zero)));
}

OnnxQuantized onnx_quantize_dynamically(OnnxCall *call, Node *data) {
    data = onnx_cast(call, data, DTYPE_FLOAT(32));
    Node *nothing = onnx_like(call, data, 0);
    Node *low = R("minimum", R("min", data), nothing), *high = R("maximum", R("max", data), nothing);
    Node *step = R("divide", R("subtract", high, low), onnx_like(call, data, UINT8_MAX));
    Node *scale = R("where", R("equal", high, low), onnx_like(call, data, 1), step);
    Node *zero = onnx_quantize(call, R("negative", low), scale, NULL, -1, DTYPE_UINT(8));
    return (OnnxQuantized){onnx_quantize(call, data, scale, zero, -1, DTYPE_UINT(8)), scale, zero};
}

Node *onnx_blocks(OnnxCall *call, Node *parameter, const Node *data, int axis, int64_t block_size) {
    if (!parameter || node_is_integer(make_product(call->context, tensor_shape(parameter)), 1))
        return parameter;
    onnx_in_range(call, "block_size", block_size, 1, INT32_MAX);
    int rank = tensor_rank(data);
    onnx_require_rank(call, "a scale or zero point", parameter, rank, rank);
    for (int i = 0; i < rank; i++) {
        Node *size = tensor_size(data, i), *count = tensor_size(parameter, i);
        Node *fits =
            i == axis ? EQUAL(count, CEILING_QUOTIENT(size, block_size)) : OR(EQUAL(count, size), EQUAL(count, 1));
        relax_require(call->builder, fits, "there must be a scale and a zero point for each block");
    }
    Node *size = tensor_size(data, axis);
    if (rank > 1 && prove(call->context, EQUAL(MODULO(size, block_size), 0)))
        return parameter;
    return onnx_slice(call, R("repeat", parameter, INDEX(block_size), INDEX(axis)), axis, INDEX(0), size);
}

/* Fits the scale and the zero point to the data as the node's attributes say, and gives the axis. */
static int read_granularity(OnnxCall *call, OnnxQuantized *tensor) {
    int rank = tensor_rank(tensor->codes);
    bool is_whole = node_is_integer(make_product(call->context, tensor_shape(tensor->scale)), 1);
    if (is_whole && !tensor_rank(tensor->scale) && (!tensor->zero || !tensor_rank(tensor->zero)))
        return -1;
    int axis = rank < 2 ? 0 : onnx_axis(call, onnx_integer(call, "axis", 1), rank);
    int64_t block_size = onnx_integer(call, "block_size", 0);
    if (block_size) {
        tensor->scale = onnx_blocks(call, tensor->scale, tensor->codes, axis, block_size);
        tensor->zero = onnx_blocks(call, tensor->zero, tensor->codes, axis, block_size);
    } else if (!is_whole) {
        onnx_require_rank(call, "scale", tensor->scale, 1, 1);
    }
    return axis;
}

/* The type of the codes if it is narrow, and otherwise NULL. */
static const OnnxElement *read_target(OnnxCall *call, const Node *zero, DataType *dtype) {
    const OnnxElement *stated = onnx_element_type(call, "output_dtype"), *narrow = onnx_value(call, "zero").narrow;
    *dtype = zero ? tensor_dtype(zero) : stated ? stated->dtype : DTYPE_UINT(8);
    if (!stated)
        return narrow;
    stated = onnx_element_is_narrow(stated) ? stated : NULL;
    if (zero && (stated != narrow || !dtype_equal(*dtype, onnx_element_type(call, "output_dtype")->dtype)))
        ONNX_FAIL(call, "'output_dtype' must be the type of the zero point");
    return stated;
}

static DataType read_precision(OnnxCall *call, const Node *scale) {
    const OnnxElement *stated = onnx_element_type(call, "precision");
    if (stated)
        return stated->dtype;
    return call->opset >= 23 && dtype_is_float(tensor_dtype(scale)) ? tensor_dtype(scale) : DTYPE_FLOAT(32);
}

static Node *translate_quantize(OnnxCall *call) {
    OnnxQuantized given = onnx_quantized(call, "x", "scale", "zero");
    int axis = read_granularity(call, &given);
    DataType dtype, precision = read_precision(call, given.scale);
    const OnnxElement *narrow = call->narrow = read_target(call, given.zero, &dtype);
    if (!narrow && !dtype_is_integer(dtype))
        ONNX_FAIL(call, "it cannot quantize to %s", dtype_name(dtype).text);
    Node *data = onnx_cast(call, given.codes, precision);
    Node *codes = onnx_quantize(call, data, onnx_cast(call, given.scale, precision), given.zero, axis, dtype);
    if (!narrow || dtype_is_float(dtype))
        return narrow ? onnx_convert(call, codes, narrow) : codes;
    int64_t count = 1 << narrow->bits, lowest = dtype.code == TYPE_INT ? -count / 2 : 0;
    return R("clip", codes, INDEX(lowest), INDEX(lowest + count - 1));
}

static Node *translate_dequantize(OnnxCall *call) {
    OnnxQuantized given = onnx_quantized(call, "x", "scale", "zero");
    int axis = read_granularity(call, &given);
    const OnnxElement *stated = onnx_element_type(call, "output_dtype");
    call->narrow = NULL;
    return onnx_cast(call, onnx_dequantize(call, given, axis), stated ? stated->dtype : tensor_dtype(given.scale));
}

static Node *translate_dynamic_quantize(OnnxCall *call) {
    OnnxQuantized result = onnx_quantize_dynamically(call, onnx_input(call, "x"));
    onnx_output(call, 1, result.scale);
    onnx_output(call, 2, result.zero);
    return result.codes;
}

#define CONVERSION "x, scale, zero?; axis, block_size, output_dtype"

const OnnxOperator ONNX_QUANTIZED_OPERATORS[] = {
    {"QuantizeLinear", 10, CONVERSION ", precision, saturate", translate_quantize, NULL},
    {"DequantizeLinear", 10, CONVERSION, translate_dequantize, NULL},
    {"com.microsoft.QuantizeLinear", 1, CONVERSION, translate_quantize, NULL},
    {"com.microsoft.DequantizeLinear", 1, CONVERSION, translate_dequantize, NULL},
    {"DynamicQuantizeLinear", 11, "x", translate_dynamic_quantize, NULL},
    {0},
};
