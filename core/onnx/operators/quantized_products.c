/* Matrix products and convolutions of 8-bit factors. Their sums are exact, in int32, and are scaled afterwards. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/quantized.h"
#include "core/onnx/operators/window.h"

static Node *centred(OnnxCall *call, Node *codes, Node *zero) {
    DataType dtype = tensor_dtype(codes);
    if (!dtype_is_integer(dtype) || (zero && !dtype_equal(tensor_dtype(zero), dtype)))
        ONNX_FAIL(call, "its factors must be integers, each with a zero point of its own type");
    codes = onnx_cast(call, codes, DTYPE_INT(32));
    return zero ? R("subtract", codes, onnx_cast(call, zero, DTYPE_INT(32))) : codes;
}

/* A scale or a zero point, or NULL. One element gets rank 0, and a vector lies along that axis of a tensor. */
static Node *placed(OnnxCall *call, Node *parameter, int axis, int rank) {
    if (!parameter || node_is_integer(make_product(call->context, tensor_shape(parameter)), 1))
        return parameter ? onnx_reshape(call, parameter, EMPTY_LIST) : NULL;
    return tensor_rank(parameter) == 1 ? onnx_along(call, parameter, axis, rank) : parameter;
}

static Node *per_row(OnnxCall *call, Node *parameter) {
    return placed(call, parameter, 0, 2);
}

static Node *per_column(OnnxCall *call, Node *parameter) {
    return placed(call, parameter, 0, 1);
}

/* The sums times the factor, in float32. */
static Node *scale_sums(OnnxCall *call, Node *sums, Node *factor) {
    return R("multiply", onnx_cast(call, sums, DTYPE_FLOAT(32)), factor);
}

/* The output's codes. Its scale joins the factor first, so that a sum is rounded once. */
static Node *requantize(OnnxCall *call, Node *sums, Node *factor) {
    Node *scale = onnx_scalar(call, "y_scale", onnx_weight(call, "y_scale"));
    Node *steps = scale_sums(call, sums, R("divide", factor, onnx_widen(call, scale)));
    Node *zero = onnx_scalar(call, "y_zero_point", onnx_weight(call, "y_zero_point"));
    return onnx_quantize(call, steps, onnx_like(call, steps, 1), zero, -1, tensor_dtype(onnx_input(call, "a")));
}

static OnnxQuantized first_factor(OnnxCall *call) {
    return onnx_quantized(call, "a", "a_scale", "a_zero_point");
}

static OnnxQuantized second_factor(OnnxCall *call) {
    return onnx_quantized(call, "b", "b_scale", "b_zero_point");
}

/* Matrix products */

static Node *matrix_sums(OnnxCall *call, OnnxQuantized a, OnnxQuantized b) {
    Node *left = centred(call, a.codes, per_row(call, a.zero));
    return R("matmul", left, centred(call, b.codes, per_column(call, b.zero)));
}

static Node *matrix_factor(OnnxCall *call, OnnxQuantized a, OnnxQuantized b) {
    Node *left = onnx_widen(call, per_row(call, a.scale));
    return R("multiply", left, onnx_widen(call, per_column(call, b.scale)));
}

Node *onnx_quantized_product(OnnxCall *call, OnnxQuantized a, OnnxQuantized b) {
    Node *sums = matrix_sums(call, a, b);
    return scale_sums(call, sums, matrix_factor(call, a, b));
}

static Node *translate_integer_product(OnnxCall *call) {
    OnnxQuantized a = first_factor(call), b = second_factor(call);
    Node *sums = matrix_sums(call, a, b);
    return a.scale ? requantize(call, sums, matrix_factor(call, a, b)) : sums;
}

/* Without a scale of its own, the first factor comes as floats. */
static Node *translate_float_product(OnnxCall *call) {
    OnnxQuantized a = first_factor(call), b = second_factor(call);
    Node *product = onnx_quantized_product(call, a.scale ? a : onnx_quantize_dynamically(call, a.codes), b);
    Node *bias = onnx_input(call, "bias");
    return onnx_cast(call, bias ? R("add", product, onnx_widen(call, bias)) : product, tensor_dtype(b.scale));
}

static Node *translate_gemm(OnnxCall *call) {
    OnnxQuantized a = first_factor(call), b = second_factor(call);
    onnx_require_rank(call, "A", a.codes, 2, 2);
    onnx_require_rank(call, "B", b.codes, 2, 2);
    a.codes = onnx_integer(call, "transA", 0) ? R("permute_dims", a.codes) : a.codes;
    b.codes = onnx_integer(call, "transB", 0) ? R("permute_dims", b.codes) : b.codes;
    Node *sums = matrix_sums(call, a, b), *bias = onnx_input(call, "bias");
    sums = bias ? R("add", sums, bias) : sums;
    a.scale = onnx_scale(call, a.scale, onnx_real(call, "alpha", 1));
    return (onnx_has(call, "y_scale") ? requantize : scale_sums)(call, sums, matrix_factor(call, a, b));
}

/* Convolutions */

static Node *translate_integer_convolution(OnnxCall *call) {
    OnnxQuantized x = first_factor(call), w = second_factor(call);
    int rank = onnx_spatial_rank(call, x.codes) + 2;
    Node *image = centred(call, onnx_channels_first(call, x.codes), onnx_scalar(call, "x_zero_point", x.zero));
    Node *weight = centred(call, w.codes, placed(call, w.zero, 0, rank));
    Node *sums = onnx_convolve(call, image, weight, onnx_input(call, "bias"));
    if (!x.scale)
        return sums;
    Node *scale = onnx_scalar(call, "x_scale", x.scale);
    Node *factor = R("multiply", scale, placed(call, w.scale, 1, rank));
    return onnx_channels_restored(call, requantize(call, sums, factor));
}

#define INTEGER_FACTORS "a, b, a_zero_point?, b_zero_point?"
#define LINEAR_FACTORS "a, a_scale, a_zero_point, b, b_scale, b_zero_point"
#define LINEAR_CONVOLUTION LINEAR_FACTORS ", y_scale, y_zero_point, bias?; group, " ONNX_WINDOW_ATTRIBUTES

const OnnxOperator ONNX_QUANTIZED_PRODUCT_OPERATORS[] = {
    {"MatMulInteger", 10, INTEGER_FACTORS, translate_integer_product, NULL},
    {"QLinearMatMul", 10, LINEAR_FACTORS ", y_scale, y_zero_point", translate_integer_product, NULL},
    {"ConvInteger", 10, INTEGER_FACTORS "; group, " ONNX_WINDOW_ATTRIBUTES, translate_integer_convolution, NULL},
    {"QLinearConv", 10, LINEAR_CONVOLUTION, translate_integer_convolution, NULL},
    {"com.microsoft.QLinearConv", 1, LINEAR_CONVOLUTION ", channels_last", translate_integer_convolution, NULL},
    {"com.microsoft.MatMulInteger16", 1, "a, b", translate_integer_product, NULL},
    {"com.microsoft.MatMulIntegerToFloat", 1, "a, b, a_scale, b_scale, a_zero_point?, b_zero_point?, bias?",
     translate_float_product, NULL},
    {"com.microsoft.DynamicQuantizeMatMul", 1, "a, b, b_scale, b_zero_point?, bias?", translate_float_product, NULL},
    {"com.microsoft.QGemm", 1, LINEAR_FACTORS ", bias?, y_scale?, y_zero_point?; alpha, transA, transB", translate_gemm,
     NULL},
    {0},
};
