/* The norms into which ONNX Runtime's optimizer folds a transformer's residual sums and embeddings. */
#include "core/onnx/families.h"
#include "core/onnx/operators/normalization.h"

static OnnxNorm read_norm(OnnxCall *call) {
    Node *scale = onnx_input(call, "gamma");
    return (OnnxNorm){scale, onnx_input(call, "beta"), -1, onnx_real(call, "epsilon", 1e-12), call->row->variant};
}

static Node *translate_skip_norm(OnnxCall *call) {
    Node *input = onnx_input(call, "input"), *bias = onnx_input(call, "bias");
    Node *sum = R("add", input, R("broadcast_to", onnx_input(call, "skip"), tensor_shape(input)));
    sum = bias ? R("add", sum, bias) : sum;
    OnnxNorm norm = read_norm(call);
    if (onnx_wants(call, 1))
        onnx_output(call, 1, onnx_row_mean(call, sum, &norm));
    if (onnx_wants(call, 2))
        onnx_output(call, 2, onnx_row_inverse_deviation(call, sum, &norm));
    onnx_output(call, 3, sum);
    return onnx_normalize(call, sum, &norm);
}

static Node *embedded(OnnxCall *call, const char *name, Node *ids) {
    Node *table = onnx_input(call, name);
    onnx_require_rank(call, name, table, 2, 2);
    return R("take", table, ids, INDEX(0));
}

/* How many tokens of each entry the mask keeps. */
static Node *mask_index(OnnxCall *call, const Node *ids) {
    Node *mask = onnx_input(call, "mask");
    if (!mask)
        return R("zeros", LIST_OF(tensor_size(ids, 0)), DTYPE(DTYPE_INT(32)));
    return R("sum", onnx_cast(call, R("equal", mask, onnx_like(call, mask, 1)), DTYPE_INT(32)), INDEX(1));
}

static Node *translate_embed_norm(OnnxCall *call) {
    Node *ids = onnx_input(call, "input_ids"), *segments = onnx_input(call, "segment_ids");
    Node *positions = onnx_input(call, "position_ids");
    onnx_require_rank(call, "input_ids", ids, 2, 2);
    if (!segments != !onnx_has(call, "segment_embedding"))
        ONNX_FAIL(call, "'segment_ids' and 'segment_embedding' go together");
    Node *sum = embedded(call, "word_embedding", ids);
    positions = positions ? positions : R("arange", tensor_size(ids, 1));
    sum = R("add", sum, embedded(call, "position_embedding", positions));
    sum = segments ? R("add", sum, embedded(call, "segment_embedding", segments)) : sum;
    if (onnx_wants(call, 1))
        onnx_output(call, 1, mask_index(call, ids));
    onnx_output(call, 2, sum);
    OnnxNorm norm = read_norm(call);
    return onnx_normalize(call, sum, &norm);
}

const OnnxOperator ONNX_RESIDUAL_OPERATORS[] = {
    {"com.microsoft.SkipLayerNormalization", 1, "input, skip, gamma, beta?, bias?; epsilon", translate_skip_norm,
     "centres"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, "input, skip, gamma, bias?; epsilon", translate_skip_norm,
     NULL},
    {"com.microsoft.EmbedLayerNormalization", 1,
     "input_ids, segment_ids?, word_embedding, position_embedding, segment_embedding?, gamma, beta, mask?, "
     "position_ids?; epsilon, mask_index_type",
     translate_embed_norm, "centres"},
    {0},
};
