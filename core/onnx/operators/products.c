/* Matrix products. */
#include "core/onnx/families.h"
#include "core/onnx/operators/activations.h"
#include "core/onnx/operators/axes.h"

#include <math.h>

static Node *translate_matmul(OnnxCall *call) {
    Node *a = onnx_input(call, "A");
    return R("matmul", a, onnx_input(call, "B"));
}

/* An operand, with its first axis moved to just before its last if `rotates` is set, and then its last two exchanged
 * if `transposes` is. Both name attributes. */
static Node *matrix_operand(OnnxCall *call, const char *name, const char *transposes, const char *rotates) {
    Node *operand = onnx_input(call, name);
    int rank = tensor_rank(operand);
    Node *unmoved = onnx_first_axes(call, rank), *axes = unmoved;
    if (rank > 2 && onnx_integer(call, rotates, 0))
        axes = items_splice(items_slice(axes, 1, rank), -1, 0, LIST_OF(INDEX(0)));
    if (rank > 1 && onnx_integer(call, transposes, 0))
        axes = items_splice(axes, -2, 2, LIST_OF(item_of(axes, -1), item_of(axes, -2)));
    return axes == unmoved ? operand : R("permute_dims(axes)", operand, axes);
}

/* Integers are scaled by a fraction in float64. */
static Node *scale_by(OnnxCall *call, Node *x, double factor, bool is_fractional) {
    bool converts = is_fractional && !dtype_is_float(tensor_dtype(x));
    return onnx_scale(call, converts ? onnx_cast(call, x, DTYPE_FLOAT(64)) : onnx_widen(call, x), factor);
}

/* `alpha * A @ B + beta * C`, rounded once. A beta of 0 leaves out C, whatever it holds. */
static Node *translate_scaled_product(OnnxCall *call) {
    Node *a = matrix_operand(call, "A", "transA", "transBatchA"),
         *b = matrix_operand(call, "B", "transB", "transBatchB");
    double alpha = onnx_real(call, "alpha", 1), beta = onnx_real(call, "beta", 1);
    DataType dtype = tensor_dtype(a);
    if (!dtype_equal(dtype, tensor_dtype(b)))
        ONNX_FAIL(call, "its inputs must have one type");
    bool is_narrow = dtype_is_float(dtype) && dtype.bits < 32,
         is_fractional = alpha != trunc(alpha) || beta != trunc(beta);
    Node *result = R("matmul(out_dtype)", a, b, is_narrow ? DTYPE(DTYPE_FLOAT(32)) : NULL);
    result = scale_by(call, result, alpha, is_fractional);
    if (beta != 0 && onnx_has(call, "C")) {
        Node *c = scale_by(call, onnx_weight(call, "C"), beta, is_fractional);
        onnx_require_rank(call, "C", c, 0, tensor_rank(result));
        result = R("add", result, c);
    }
    return onnx_cast(call, result, dtype);
}

static Node *translate_gemm(OnnxCall *call) {
    onnx_require_rank(call, "A", onnx_input(call, "A"), 1, MAXIMUM_RANK);
    onnx_require_rank(call, "B", onnx_input(call, "B"), 2, 2);
    Node *result = translate_scaled_product(call);
    if (!onnx_has(call, "activation"))
        return result;
    const OnnxActivation *activation = onnx_activation(call, onnx_string(call, "activation", ""));
    double beta = onnx_real(call, "activation_beta", onnx_real(call, "activation_gamma", activation->defaults[1]));
    return onnx_activate(call, activation, result, onnx_real(call, "activation_alpha", activation->defaults[0]), beta);
}

static Node *translate_einsum(OnnxCall *call) {
    if (!onnx_has(call, "equation"))
        ONNX_FAIL(call, "it needs the attribute 'equation'");
    return R("einsum", onnx_inputs(call, "Inputs"), STRING(onnx_string(call, "equation", "")));
}

/* Each row is multiplied by the matrices that its indices pick. */
static Node *translate_grouped_matmul(OnnxCall *call) {
    Node *input = onnx_input(call, "input"), *groups = onnx_input(call, "group_indices"),
         *bias = onnx_input(call, "bias");
    Node *matrices = R("take(axis)", onnx_widen(call, onnx_input(call, "weights")), groups, INDEX(0));
    Node *product = R("einsum", LIST_OF(onnx_widen(call, input), matrices),
                      STRING(onnx_integer(call, "transB", 0) ? "mk,msnk->msn" : "mk,mskn->msn"));
    if (bias)
        product = R("add", product, R("take(axis)", onnx_widen(call, bias), groups, INDEX(0)));
    return onnx_cast(call, product, tensor_dtype(input));
}

static Node *translate_det(OnnxCall *call) {
    return R("det", onnx_input(call, "X"));
}

const OnnxOperator ONNX_PRODUCT_OPERATORS[] = {
    {"Det", 1, "X", translate_det, NULL},
    {"Einsum", 1, "Inputs...; equation", translate_einsum, NULL},
    {"Gemm", 7, "A, B, C?; alpha, beta, transA, transB", translate_gemm, NULL},
    {"GroupedMatMul", 1, "input, weights, group_indices, bias?; transB", translate_grouped_matmul, NULL},
    {"MatMul", 1, "A, B", translate_matmul, NULL},
    {"com.microsoft.FusedGemm", 1,
     "A, B, C?; alpha, beta, transA, transB, activation, activation_alpha, activation_beta, activation_gamma",
     translate_gemm, NULL},
    {"com.microsoft.FusedMatMul", 1, "A, B; alpha, transA, transB, transBatchA, transBatchB", translate_scaled_product,
     NULL},
    {"com.microsoft.TransposeMatMul", 1, "A, B; alpha, transA, transB", translate_scaled_product, NULL},
    {0},
};
