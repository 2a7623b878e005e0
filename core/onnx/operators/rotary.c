/* Rotary embeddings of positions. */
#include "core/onnx/families.h"
#include "core/onnx/operators/attention.h"
#include "core/onnx/operators/axes.h"

static Node *rotate_by(OnnxCall *call, Node *tensor, Node *cosines, Node *sines, Node *positions, bool is_interleaved) {
    return R("nn.rotary_embedding", tensor, cosines, sines, positions, BOOLEAN(is_interleaved));
}

Node *onnx_rotate(OnnxCall *call, Node *tensor, Node *positions, bool is_interleaved) {
    Node *cosines = onnx_input(call, "cos_cache"), *sines = onnx_input(call, "sin_cache");
    if (!cosines || !sines)
        ONNX_FAIL(call, "it needs the inputs 'cos_cache' and 'sin_cache'");
    return rotate_by(call, tensor, cosines, sines, positions, is_interleaved);
}

Node *onnx_positions_from(OnnxCall *call, Node *firsts, Node *count) {
    return R("add", R("expand_dims", onnx_cast(call, firsts, DTYPE_INDEX), INDEX(1)), R("arange", count));
}

/* Without a number of heads, the tables tell their width. */
static Node *read_heads(OnnxCall *call, Node *data, const Node *cosines) {
    if (tensor_rank(data) == 4)
        return onnx_swap_heads(call, data);
    if (onnx_integer(call, "num_heads", 0) || !call->row->variant)
        return onnx_split_heads(call, data, onnx_head_count(call, "num_heads"));
    Node *width = TIMES(tensor_size(cosines, -1), 2), *heads = QUOTIENT(tensor_size(data, 2), GREATEST(width, 1));
    return onnx_reshape(call, data, items_splice(tensor_shape(data), 2, 1, LIST_OF(heads, width)));
}

/* ONNX Runtime's operator also takes just the first position. */
static Node *read_positions(OnnxCall *call, Node *count) {
    Node *positions = onnx_input(call, "position_ids");
    if (!positions || tensor_rank(positions) > 1)
        return positions;
    return onnx_positions_from(call, onnx_reshape(call, positions, LIST_OF(INDEX(1))), count);
}

static Node *translate_rotary_embedding(OnnxCall *call) {
    Node *data = onnx_input(call, "X"), *cosines = onnx_input(call, "cos_cache"),
         *sines = onnx_input(call, "sin_cache");
    onnx_require_rank(call, "X", data, 3, 4);
    onnx_require_rank(call, "cos_cache", cosines, 2, 3);
    onnx_require_rank(call, "sin_cache", sines, 2, 3);
    if (onnx_real(call, "scale", 1) != 1 || onnx_integer(call, "is_packed_batching", 0))
        ONNX_FAIL(call, "'scale' and 'is_packed_batching' are not supported");
    Node *heads = read_heads(call, data, cosines);
    int64_t width = onnx_integer(call, "rotary_embedding_dim", 0);
    if (width < 0)
        ONNX_FAIL(call, "'rotary_embedding_dim' must not be negative");
    Node *pairs = simplify(call->context, QUOTIENT(width ? INDEX(width) : tensor_size(heads, 3), 2));
    Node *positions = read_positions(call, tensor_size(heads, 1));
    cosines = onnx_slice(call, cosines, -1, INDEX(0), pairs);
    sines = onnx_slice(call, sines, -1, INDEX(0), pairs);
    heads = rotate_by(call, heads, cosines, sines, positions, onnx_integer(call, "interleaved", 0));
    return tensor_rank(data) == 4 ? onnx_swap_heads(call, heads) : onnx_reshape(call, heads, tensor_shape(data));
}

#define ATTRIBUTES "interleaved, num_heads, rotary_embedding_dim"

const OnnxOperator ONNX_ROTARY_OPERATORS[] = {
    {"RotaryEmbedding", 1, "X, cos_cache, sin_cache, position_ids?; " ATTRIBUTES, translate_rotary_embedding, NULL},
    {"com.microsoft.RotaryEmbedding", 1,
     "X, position_ids, cos_cache, sin_cache; scale, is_packed_batching, " ATTRIBUTES, translate_rotary_embedding,
     "infers heads"},
    {0},
};
