/* Softmax, and the losses of classifiers. */
#include "core/onnx/families.h"
#include "core/onnx/operators/normalization.h"

/* Before opset 13, a row was all of the dimensions from the axis on. */
Node *onnx_softmax(OnnxCall *call, const char *name, Node *data, int64_t opset) {
    bool merges = opset < 13;
    int rank = tensor_rank(data), axis = onnx_axis(call, onnx_integer(call, "axis", merges && rank > 1 ? 1 : -1), rank);
    if (!merges || axis == rank - 1)
        return R(name, data, INDEX(axis == rank - 1 ? -1 : axis));
    Node *shape = tensor_shape(data), *length = make_product(call->context, items_slice(shape, axis, rank));
    Node *rows = onnx_reshape(call, data, items_join(items_slice(shape, 0, axis), LIST_OF(length)));
    return onnx_reshape(call, R(name, rows), shape);
}

static Node *translate_softmax(OnnxCall *call) {
    return onnx_softmax(call, call->row->variant, onnx_input(call, "input"), call->opset);
}

static Node *likelihood_loss(OnnxCall *call, Node *predictions) {
    onnx_require_rank(call, "input", predictions, 2, MAXIMUM_RANK);
    Node *targets = onnx_input(call, "target"), *weights = onnx_input(call, "weight");
    return R("nn.nll_loss", predictions, targets, weights, STRING(onnx_string(call, "reduction", "mean")),
             INDEX(onnx_integer(call, "ignore_index", INT64_MAX)));
}

static Node *translate_likelihood_loss(OnnxCall *call) {
    return likelihood_loss(call, onnx_input(call, "input"));
}

static Node *translate_cross_entropy(OnnxCall *call) {
    Node *predictions = R("nn.log_softmax", onnx_input(call, "input"), INDEX(1));
    onnx_output(call, 1, predictions);
    return likelihood_loss(call, predictions);
}

#define LOSS_SIGNATURE "input, target, weight?; ignore_index, reduction"

const OnnxOperator ONNX_SOFTMAX_OPERATORS[] = {
    {"Softmax", 1, "input; axis", translate_softmax, "nn.softmax"},
    {"LogSoftmax", 1, "input; axis", translate_softmax, "nn.log_softmax"},
    {"NegativeLogLikelihoodLoss", 12, LOSS_SIGNATURE, translate_likelihood_loss, NULL},
    {"SoftmaxCrossEntropyLoss", 12, LOSS_SIGNATURE, translate_cross_entropy, NULL},
    {0},
};
