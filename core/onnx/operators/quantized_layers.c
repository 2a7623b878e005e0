/* ONNX Runtime's QLinear operators, which mean: dequantize, apply a float operator, and quantize. */
#include "core/onnx/families.h"
#include "core/onnx/operators/activations.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/normalization.h"
#include "core/onnx/operators/quantized.h"
#include "core/onnx/operators/window.h"

static Node *move_channels(OnnxCall *call, Node *image, bool to_front) {
    if (!onnx_integer(call, "channels_last", 0))
        return image;
    onnx_require_rank(call, "X", image, 2, MAXIMUM_RANK);
    int last = tensor_rank(image) - 1;
    return to_front ? onnx_move_axis(call, image, last, 1) : onnx_move_axis(call, image, 1, last);
}

Node *onnx_channels_first(OnnxCall *call, Node *image) {
    return move_channels(call, image, true);
}

Node *onnx_channels_restored(OnnxCall *call, Node *image) {
    return move_channels(call, image, false);
}

static Node *dequantized(OnnxCall *call, OnnxQuantized tensor) {
    tensor.scale = onnx_scalar(call, "a scale", tensor.scale);
    tensor.zero = onnx_scalar(call, "a zero point", tensor.zero);
    return onnx_dequantize(call, tensor, -1);
}

static Node *first_operand(OnnxCall *call) {
    return dequantized(call, onnx_quantized(call, "a", "a_scale", "a_zero_point"));
}

static Node *second_operand(OnnxCall *call) {
    return dequantized(call, onnx_quantized(call, "b", "b_scale", "b_zero_point"));
}

static Node *quantized(OnnxCall *call, Node *result) {
    Node *scale = onnx_scalar(call, "y_scale", onnx_weight(call, "y_scale"));
    Node *zero = onnx_scalar(call, "y_zero_point", onnx_weight(call, "y_zero_point"));
    return onnx_quantize(call, result, scale, zero, -1, tensor_dtype(onnx_input(call, "a")));
}

static Node *translate_binary(OnnxCall *call) {
    Node *a = first_operand(call);
    return quantized(call, R(call->row->variant, a, second_operand(call)));
}

static Node *translate_where(OnnxCall *call) {
    Node *condition = onnx_input(call, "condition"), *a = first_operand(call);
    return quantized(call, R("where", condition, a, second_operand(call)));
}

static Node *translate_activation(OnnxCall *call) {
    const OnnxActivation *activation = onnx_activation(call, call->row->variant);
    double alpha = onnx_real(call, "alpha", activation->defaults[0]);
    return quantized(call, onnx_activate(call, activation, first_operand(call), alpha, 0));
}

static Node *translate_softmax(OnnxCall *call) {
    return quantized(call, onnx_softmax(call, "nn.softmax", first_operand(call), onnx_required_integer(call, "opset")));
}

static Node *translate_average_pool(OnnxCall *call) {
    Node *pooled = onnx_average_pool(call, onnx_channels_first(call, first_operand(call)));
    return quantized(call, onnx_channels_restored(call, pooled));
}

static Node *translate_global_pool(OnnxCall *call) {
    Node *pooled = onnx_global_pool(call, "mean", onnx_channels_first(call, first_operand(call)));
    return quantized(call, onnx_channels_restored(call, pooled));
}

static Node *translate_mean(OnnxCall *call) {
    Node *axes = onnx_indices(call, "axes");
    return quantized(call, R("mean", first_operand(call), axes && axes->count ? axes : NULL,
                             BOOLEAN(onnx_integer(call, "keepdims", 1))));
}

static Node *translate_concat(OnnxCall *call) {
    enum { CODES, SCALE, ZERO, PARTS, FIRST = 2 };
    if ((call->input_count - FIRST) % PARTS)
        ONNX_FAIL(call, "each tensor needs a scale and a zero point");
    NodeList pieces = {0};
    for (const OnnxValue *parts = call->inputs + FIRST; parts < call->inputs + call->input_count; parts += PARTS) {
        OnnxQuantized piece = {.codes = onnx_tensor(call, parts[CODES])};
        piece.scale = onnx_as_weight(call, parts[SCALE]);
        piece.zero = onnx_as_weight(call, parts[ZERO]);
        if (!piece.codes || !piece.scale)
            ONNX_FAIL(call, "a tensor or its scale is left out");
        LIST_PUSH(call->context->arena, &pieces, dequantized(call, piece));
    }
    Node *list = make_list(call->context, LIST_ITEMS(&pieces));
    return quantized(call, R("concat", list, INDEX(onnx_required_integer(call, "axis"))));
}

#define ONE_OPERAND "a, a_scale, a_zero_point?, "
#define UNARY ONE_OPERAND "y_scale, y_zero_point?"
#define TWO_OPERANDS ONE_OPERAND "b, b_scale, b_zero_point?, y_scale, y_zero_point?"

const OnnxOperator ONNX_QUANTIZED_LAYER_OPERATORS[] = {
    {"com.microsoft.QLinearAdd", 1, TWO_OPERANDS, translate_binary, "add"},
    {"com.microsoft.QLinearMul", 1, TWO_OPERANDS, translate_binary, "multiply"},
    {"com.microsoft.QLinearWhere", 1, "condition, " TWO_OPERANDS, translate_where, NULL},
    {"com.microsoft.QLinearSigmoid", 1, UNARY, translate_activation, "Sigmoid"},
    {"com.microsoft.QLinearLeakyRelu", 1, UNARY "; alpha", translate_activation, "LeakyRelu"},
    {"com.microsoft.QLinearSoftmax", 1, UNARY "; axis, opset", translate_softmax, NULL},
    {"com.microsoft.QLinearAveragePool", 1,
     UNARY "; ceil_mode, channels_last, count_include_pad, " ONNX_WINDOW_ATTRIBUTES, translate_average_pool, NULL},
    {"com.microsoft.QLinearGlobalAveragePool", 1, UNARY "; channels_last", translate_global_pool, NULL},
    {"com.microsoft.QLinearReduceMean", 1, UNARY "; axes, keepdims", translate_mean, NULL},
    {"com.microsoft.QLinearConcat", 1, "y_scale, y_zero_point, a...; axis", translate_concat, NULL},
    {0},
};
