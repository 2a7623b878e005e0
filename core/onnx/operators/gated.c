/* The gated units of a transformer's feed-forward layers. */
#include "core/onnx/families.h"
#include "core/onnx/operators/activations.h"

static Node *translate_gated_unit(OnnxCall *call) {
    Node *gate = onnx_input(call, "A"), *value = onnx_input(call, "B");
    DataType dtype = tensor_dtype(gate);
    value = relax_match_cast(call->builder, NULL, value, type_of(call->context, gate));
    gate = onnx_widen(call, gate);
    if (call->row->variant)
        gate = onnx_choice(call, "approximate", "none|tanh") ? R("nn.gelu_tanh", gate) : R("nn.gelu", gate);
    else
        gate = onnx_activate(call, onnx_activation(call, "Swish"), gate, onnx_real(call, "alpha", 1), 0);
    return onnx_cast(call, R("multiply", gate, onnx_widen(call, value)), dtype);
}

const OnnxOperator ONNX_GATED_OPERATORS[] = {
    {"SwiGLU", 1, "A, B; alpha", translate_gated_unit, NULL},
    {"GeGLU", 1, "A, B; approximate", translate_gated_unit, "gelu"},
    {0},
};
