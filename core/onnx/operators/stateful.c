/* Layers that carry a state of fixed size from call to call, in place of a cache that grows. */
#include "core/onnx/families.h"
#include "core/onnx/operators/attention.h"
#include "core/onnx/operators/axes.h"

/* ONNX Runtime's forms have these attributes too, which the standard ones are the defaults of. */
static void refuse_extensions(OnnxCall *call) {
    if (onnx_integer(call, "ndim", 1) != 1 || onnx_integer(call, "channels_last", 0) ||
        onnx_integer(call, "state_window", 0))
        ONNX_FAIL(call, "'ndim', 'channels_last' and 'state_window' are supported only with their defaults");
}

static Node *read_state(OnnxCall *call, Node *sizes, DataType dtype) {
    Node *state = onnx_input(call, "past_state");
    if (!state)
        return R("zeros", sizes, DTYPE(dtype));
    onnx_require_rank(call, "past_state", state, (int)sizes->count, (int)sizes->count);
    for (int i = 0; i < (int)sizes->count; i++)
        relax_require(call->builder, EQUAL(tensor_size(state, i), item_of(sizes, i)), "the state has the wrong shape");
    return onnx_reshape(call, state, sizes);
}

/* CausalConvWithState */

static Node *depthwise(OnnxCall *call, Node *samples, Node *weight, Node *length, int64_t dilation) {
    if (node_is_integer(length, 0))
        return onnx_slice(call, samples, 2, length, length);
    return R("nn.conv1d(dilation, groups)", samples, weight, INDEX(dilation), tensor_size(weight, 0));
}

static Node *translate_causal_convolution(OnnxCall *call) {
    refuse_extensions(call);
    Node *input = onnx_input(call, "input"), *weight = onnx_input(call, "weight"), *bias = onnx_input(call, "bias");
    onnx_require_rank(call, "input", input, 3, 3);
    onnx_require_rank(call, "weight", weight, 3, 3);
    int64_t dilation = onnx_integer(call, "dilation", 1);
    if (dilation < 1 || dilation > INT32_MAX)
        ONNX_FAIL(call, "'dilation' must be from 1 to %d", INT32_MAX);
    Node *length = tensor_size(input, 2);
    Node *history = relax_as_size(call->builder, TIMES(MINUS(tensor_size(weight, 2), 1), dilation));
    Node *past = read_state(call, items_splice(tensor_shape(input), 2, 1, LIST_OF(history)), tensor_dtype(input));
    Node *samples = R("concat", LIST_OF(past, input), INDEX(2));
    onnx_output(call, 1, onnx_slice(call, samples, 2, length, PLUS(length, history)));
    Node *output = depthwise(call, onnx_widen(call, samples), onnx_widen(call, weight), length, dilation);
    if (bias)
        output = R("add", output, onnx_reshape(call, onnx_widen(call, bias), LIST_OF(tensor_size(input, 1), INDEX(1))));
    if (onnx_choice(call, "activation", "none|silu|swish"))
        output = R("nn.silu", output);
    return onnx_cast(call, output, tensor_dtype(input));
}

#define CONVOLUTION "input, weight, bias?, past_state?; activation, dilation"

const OnnxOperator ONNX_STATEFUL_OPERATORS[] = {
    {"CausalConvWithState", 1, CONVOLUTION, translate_causal_convolution, NULL},
    {"com.microsoft.CausalConvWithState", 1, CONVOLUTION ", ndim, channels_last, state_window",
     translate_causal_convolution, NULL},
    {0},
};
