/* Activation functions. Those of several steps compute float16 and bfloat16 in float32. */
#include "core/onnx/operators/activations.h"

#include "core/onnx/families.h"

#include <math.h>
#include <strings.h>

#define NUMBER(number) onnx_like(call, x, number)

static Node *affine(OnnxCall *call, Node *x, double alpha, double beta) {
    Node *scaled = onnx_scale(call, x, alpha);
    return beta == 0 ? scaled : R("add", scaled, NUMBER(beta));
}

static Node *clip(OnnxCall *call, Node *x, double low, double high) {
    return R("clip", x, REAL(low), REAL(high));
}

static Node *hard_sigmoid(OnnxCall *call, Node *x, double alpha, double beta) {
    return clip(call, affine(call, x, alpha, beta), 0, 1);
}

static Node *hard_swish(OnnxCall *call, Node *x, double alpha, double beta) {
    return R("multiply", x, hard_sigmoid(call, x, alpha, beta));
}

static Node *scaled_tanh(OnnxCall *call, Node *x, double alpha, double beta) {
    return onnx_scale(call, R("tanh", onnx_scale(call, x, beta)), alpha);
}

static Node *where_positive(OnnxCall *call, Node *x, Node *otherwise) {
    return R("where", R("greater", x, NUMBER(0)), x, otherwise);
}

/* exp(x) - 1 where x is not positive. In float32, expm1 takes three times as long as tanh, and this quotient is as
 * accurate as tanh is there, even near zero. */
static Node *expm1_of_negative(OnnxCall *call, Node *x) {
    if (tensor_dtype(x).bits != 32)
        return R("expm1", x);
    Node *half = R("tanh", R("multiply", x, NUMBER(0.5)));
    return R("divide", half, R("subtract", NUMBER(0.5), R("multiply", half, NUMBER(0.5))));
}

/* Elu is this with a gamma of 1. */
static Node *selu(OnnxCall *call, Node *x, double alpha, double gamma) {
    return onnx_scale(call, where_positive(call, x, onnx_scale(call, expm1_of_negative(call, x), alpha)), gamma);
}

static Node *shrink(OnnxCall *call, Node *x, double bias, double limit) {
    Node *above = R("greater", x, NUMBER(limit)), *lowered = R("subtract", x, NUMBER(bias));
    Node *unless_below = R("where", above, lowered, NUMBER(0)), *below = R("less", x, NUMBER(-limit));
    return R("where", below, R("add", x, NUMBER(bias)), unless_below);
}

static Node *celu(OnnxCall *call, Node *x, double alpha, double beta) {
    (void)beta;
    return where_positive(call, x, onnx_scale(call, R("expm1", R("divide", x, NUMBER(alpha))), alpha));
}

static Node *leaky_relu(OnnxCall *call, Node *x, double alpha, double beta) {
    (void)beta;
    return R("nn.leakyrelu(alpha)", x, REAL(alpha));
}

static Node *thresholded_relu(OnnxCall *call, Node *x, double alpha, double beta) {
    (void)beta;
    return R("where", R("greater", x, NUMBER(alpha)), x, NUMBER(0));
}

static Node *swish(OnnxCall *call, Node *x, double alpha, double beta) {
    (void)beta;
    return alpha == 1 ? R("nn.silu", x) : R("multiply", x, R("sigmoid", onnx_scale(call, x, alpha)));
}

/* Past a threshold the result is x to the last bit, and for float64 the default one is too low. */
static Node *softplus(OnnxCall *call, Node *x, double alpha, double beta) {
    (void)alpha, (void)beta;
    return R("nn.softplus(threshold)", x, REAL(tensor_dtype(x).bits == 64 ? 40 : 20));
}

static Node *mish(OnnxCall *call, Node *x, double alpha, double beta) {
    return R("multiply", x, R("tanh", softplus(call, x, alpha, beta)));
}

static Node *softsign(OnnxCall *call, Node *x, double alpha, double beta) {
    (void)alpha, (void)beta;
    return R("divide", x, R("add", R("abs", x), NUMBER(1)));
}

static const OnnxActivation ACTIVATIONS[] = {
    {"Affine", affine, NULL, 2, {1, 0}},
    {"Celu", celu, NULL, 1, {1}},
    {"Clip", clip, NULL, 2, {-INFINITY, INFINITY}},
    {"Elu", selu, NULL, 1, {1, 1}},
    {"FastGelu", .operator_name = "nn.gelu_tanh"},
    {"Gelu", .operator_name = "nn.gelu"},
    {"HardSigmoid", hard_sigmoid, NULL, 2, {0.2F, 0.5}},
    {"HardSwish", hard_swish, NULL, 0, {1.0 / 6, 0.5}},
    {"LeakyRelu", leaky_relu, NULL, 1, {0.01F}},
    {"Mish", .build = mish},
    {"QuickGelu", swish, NULL, 1, {1.702F}},
    {"Relu", .operator_name = "nn.relu"},
    {"ScaledTanh", scaled_tanh, NULL, 2, {1, 1}},
    {"Selu", selu, NULL, 2, {1.67326319217681884765625, 1.05070102214813232421875}},
    {"Shrink", shrink, NULL, 2, {0, 0.5}},
    {"Sigmoid", .operator_name = "sigmoid"},
    {"Softplus", .build = softplus},
    {"Softsign", .build = softsign},
    {"Swish", swish, NULL, 1, {1}},
    {"Tanh", .operator_name = "tanh"},
    {"ThresholdedRelu", thresholded_relu, NULL, 1, {1}},
};

const OnnxActivation *onnx_activation(OnnxCall *call, const char *name) {
    for (size_t i = 0; i < COUNT_OF(ACTIVATIONS); i++)
        if (!strcasecmp(ACTIVATIONS[i].name, name))
            return &ACTIVATIONS[i];
    ONNX_FAIL(call, "the activation '%s' is not supported", name);
}

Node *onnx_activate(OnnxCall *call, const OnnxActivation *activation, Node *x, double alpha, double beta) {
    if (activation->operator_name)
        return R(activation->operator_name, x);
    alpha = activation->parameter_count > 0 ? alpha : activation->defaults[0];
    beta = activation->parameter_count > 1 ? beta : activation->defaults[1];
    Node *wide = dtype_is_float(tensor_dtype(x)) ? onnx_widen(call, x) : onnx_cast(call, x, DTYPE_FLOAT(64));
    return onnx_cast(call, activation->build(call, wide, alpha, beta), tensor_dtype(x));
}

/* Rows. The variant names the activation. */

static Node *translate_with(OnnxCall *call, const char *alpha, const char *beta) {
    const OnnxActivation *activation = onnx_activation(call, call->row->variant);
    Node *x = onnx_input(call, "X"), *bias = onnx_input(call, "bias");
    return onnx_activate(call, activation, bias ? R("add", x, bias) : x,
                         onnx_real(call, alpha, activation->defaults[0]),
                         onnx_real(call, beta, activation->defaults[1]));
}

static Node *translate_activation(OnnxCall *call) {
    return translate_with(call, "alpha", "beta");
}

static Node *translate_selu(OnnxCall *call) {
    return translate_with(call, "alpha", "gamma");
}

static Node *translate_shrink(OnnxCall *call) {
    return translate_with(call, "bias", "lambd");
}

static Node *translate_gelu(OnnxCall *call) {
    return R(onnx_choice(call, "approximate", "none|tanh") ? "nn.gelu_tanh" : "nn.gelu", onnx_input(call, "X"));
}

static Node *translate_prelu(OnnxCall *call) {
    Node *x = onnx_input(call, "X");
    return where_positive(call, x, R("multiply", x, onnx_weight(call, "slope")));
}

const OnnxOperator ONNX_ACTIVATION_OPERATORS[] = {
    {"Celu", 1, "X; alpha", translate_activation, "Celu"},
    {"Elu", 1, "X; alpha", translate_activation, "Elu"},
    {"Gelu", 1, "X; approximate", translate_gelu, NULL},
    {"HardSigmoid", 1, "X; alpha, beta", translate_activation, "HardSigmoid"},
    {"HardSwish", 1, "X", translate_activation, "HardSwish"},
    {"LeakyRelu", 1, "X; alpha", translate_activation, "LeakyRelu"},
    {"Mish", 1, "X", translate_activation, "Mish"},
    {"PRelu", 7, "X, slope", translate_prelu, NULL},
    {"Relu", 1, "X", translate_activation, "Relu"},
    {"Selu", 6, "X; alpha, gamma", translate_selu, "Selu"},
    {"Shrink", 1, "X; bias, lambd", translate_shrink, "Shrink"},
    {"Sigmoid", 1, "X", translate_activation, "Sigmoid"},
    {"Softplus", 1, "X", translate_activation, "Softplus"},
    {"Softsign", 1, "X", translate_activation, "Softsign"},
    {"Swish", 1, "X; alpha", translate_activation, "Swish"},
    {"Tanh", 1, "X", translate_activation, "Tanh"},
    {"ThresholdedRelu", 1, "X; alpha", translate_activation, "ThresholdedRelu"},
    {"com.microsoft.BiasGelu", 1, "X, bias", translate_activation, "Gelu"},
    {"com.microsoft.FastGelu", 1, "X, bias?", translate_activation, "FastGelu"},
    {"com.microsoft.Gelu", 1, "X", translate_activation, "Gelu"},
    {"com.microsoft.QuickGelu", 1, "X; alpha", translate_activation, "QuickGelu"},
    {0},
};
