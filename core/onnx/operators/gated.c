/* The gated units of a transformer's feed-forward layers. */
#include "core/onnx/families.h"

static Node *swish(OnnxCall *call, Node *gate) {
    double alpha = onnx_real(call, "alpha", 1);
    return R("multiply", gate, R("sigmoid", onnx_scale(call, gate, alpha)));
}

static Node *translate_gated_unit(OnnxCall *call) {
    Node *gate = onnx_input(call, "A"), *value = onnx_input(call, "B");
    DataType dtype = tensor_dtype(gate);
    value = relax_match_cast(call->builder, NULL, value, type_of(call->context, gate));
    gate = onnx_widen(call, gate);
    if (call->row->variant)
        gate = onnx_choice(call, "approximate", "none|tanh") ? R("nn.gelu_tanh", gate) : R("nn.gelu", gate);
    else
        gate = swish(call, gate);
    return onnx_cast(call, R("multiply", gate, onnx_widen(call, value)), dtype);
}

const OnnxOperator ONNX_GATED_OPERATORS[] = {
    {"SwiGLU", 1, "A, B; alpha", translate_gated_unit, NULL},
    {"GeGLU", 1, "A, B; approximate", translate_gated_unit, "gelu"},
    {0},
};
