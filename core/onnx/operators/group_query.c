/* GroupQueryAttention, the attention of ONNX Runtime's language models, and the standard update of a cache.
 *
 * Each entry of a batch has a length of its own, which counts the new rows. They follow that entry's last row in the
 * cache, so padding stays at the end, where the causal mask hides it:
 *
 *     past  a b c    lengths  4    present  a b c x
 *           d . .             2             d y 0 0 */
#include "core/onnx/families.h"
#include "core/onnx/operators/attention.h"
#include "core/onnx/operators/axes.h"

typedef struct {
    OnnxAttention attention;
    Node *count;   /* Of new tokens. */
    Node *total;   /* The greatest length. */
    Node *lengths; /* A vector, as is the next. */
    Node *starts;  /* The position of each entry's first new token. */
} GroupQuery;

static Node *size_tensor(OnnxCall *call, Node *size) {
    return R("shape_to_tensor", LIST_OF(relax_as_size(call->builder, size)));
}

static void read_projections(OnnxCall *call, OnnxAttention *attention) {
    int64_t heads = onnx_head_count(call, "num_heads"), shared = onnx_head_count(call, "kv_num_heads");
    Node *query = onnx_input(call, "query"), *key = onnx_input(call, "key"), *value = onnx_input(call, "value");
    if (!key != !value)
        ONNX_FAIL(call, "'key' and 'value' go together");
    if (key) {
        attention->query = onnx_split_heads(call, query, heads);
        attention->key = onnx_split_heads(call, key, shared);
        attention->value = onnx_split_heads(call, value, shared);
        return;
    }
    Node *packed = onnx_split_heads(call, query, heads + 2 * shared);
    attention->query = onnx_slice(call, packed, 2, INDEX(0), INDEX(heads));
    attention->key = onnx_slice(call, packed, 2, INDEX(heads), INDEX(heads + shared));
    attention->value = onnx_slice(call, packed, 2, INDEX(heads + shared), tensor_size(packed, 2));
}

/* A first prompt may be padded, and so be longer than an entry. */
static void read_lengths(OnnxCall *call, GroupQuery *decoder) {
    decoder->total = relax_as_size(call->builder, onnx_index(call, "total_sequence_length"));
    decoder->count = tensor_size(decoder->attention.query, 1);
    Node *lasts = onnx_cast(call, onnx_input(call, "seqlens_k"), DTYPE_INDEX);
    lasts = onnx_reshape(call, lasts, LIST_OF(tensor_size(decoder->attention.query, 0)));
    decoder->lengths = R("add", lasts, onnx_like(call, lasts, 1));
    Node *starts = R("subtract", decoder->lengths, size_tensor(call, decoder->count));
    decoder->starts = R("maximum", starts, onnx_like(call, starts, 0));
}

static Node *normalized(OnnxCall *call, Node *heads, const char *weight, const char *epsilon) {
    double shared_epsilon = onnx_real(call, "qk_norm_epsilon", 1e-6);
    return onnx_has(call, weight) ? R("nn.rms_norm(epsilon)", heads, onnx_input(call, weight),
                                      REAL(onnx_real(call, epsilon, shared_epsilon)))
                                  : heads;
}

/* For a first prompt, ONNX Runtime counts on from the first of the given positions. */
static Node *read_positions(OnnxCall *call, const GroupQuery *decoder) {
    Node *given = onnx_input(call, "position_ids");
    if (!given)
        return onnx_positions_from(call, decoder->starts, decoder->count);
    onnx_require_rank(call, "position_ids", given, 2, 2);
    Node *first = onnx_slice(call, R("flatten", given), 0, INDEX(0), INDEX(1));
    Node *is_first = R("equal", size_tensor(call, decoder->count), size_tensor(call, decoder->total));
    return R("where", is_first, onnx_positions_from(call, first, decoder->count), onnx_cast(call, given, DTYPE_INDEX));
}

static void embed_positions(OnnxCall *call, GroupQuery *decoder) {
    OnnxAttention *attention = &decoder->attention;
    attention->query = normalized(call, attention->query, "q_norm_weight", "q_norm_epsilon");
    attention->key = normalized(call, attention->key, "k_norm_weight", "k_norm_epsilon");
    if (!onnx_integer(call, "do_rotary", 0))
        return;
    Node *positions = read_positions(call, decoder);
    bool is_interleaved = onnx_integer(call, "rotary_interleaved", 0);
    attention->query = onnx_rotate(call, attention->query, positions, is_interleaved);
    attention->key = onnx_rotate(call, attention->key, positions, is_interleaved);
}

/* Caches */

static Node *read_past(OnnxCall *call, const char *name, const Node *rows) {
    Node *past = onnx_input(call, name);
    if (!past)
        return R("zeros", items_splice(tensor_shape(rows), 1, 2, LIST_OF(tensor_size(rows, 2), INDEX(0))),
                 DTYPE(tensor_dtype(rows)));
    onnx_require_rank(call, name, past, 4, 4);
    return past;
}

/* Returns the present cache. `*rows` becomes its first `length` rows, by token. */
static Node *write_rows(OnnxCall *call, Node *past, Node **rows, Node *starts, Node *length) {
    Node *present = R("nn.update_cache", past, onnx_swap_heads(call, *rows), starts, length);
    *rows = onnx_swap_heads(call, onnx_slice(call, present, 2, INDEX(0), length));
    return present;
}

static void grow_caches(OnnxCall *call, GroupQuery *decoder) {
    OnnxAttention *attention = &decoder->attention;
    Node *keys = read_past(call, "past_key", attention->key), *values = read_past(call, "past_value", attention->value);
    onnx_output(call, 1, write_rows(call, keys, &attention->key, decoder->starts, decoder->total));
    onnx_output(call, 2, write_rows(call, values, &attention->value, decoder->starts, decoder->total));
    attention->query_offset = decoder->starts;
}

/* How many rows a windowed cache has dropped at those lengths. When it overflows, it drops all outside the window. */
static Node *dropped_rows(OnnxCall *call, Node *lengths, Node *capacity, int64_t window) {
    Node *step = size_tensor(call, PLUS(MINUS(capacity, window), 1));
    Node *excess = R("maximum", R("subtract", lengths, size_tensor(call, INDEX(window))), onnx_like(call, lengths, 0));
    return R("multiply", R("floor_divide", excess, step), step);
}

static Node *shifted(OnnxCall *call, Node *cache, Node *places) {
    Node *last = size_tensor(call, MINUS(tensor_size(cache, 2), 1));
    Node *sizes = items_splice(tensor_shape(cache), 2, 1, LIST_OF(tensor_size(places, 1)));
    places = R("expand_dims", R("minimum", places, last), LIST_OF(INDEX(1), INDEX(3)));
    return R("gather_elements", cache, R("broadcast_to", places, sizes), INDEX(2));
}

static void slide_caches(OnnxCall *call, GroupQuery *decoder, int64_t window) {
    OnnxAttention *attention = &decoder->attention;
    if (window < 1 || onnx_has(call, "attention_bias") || onnx_wants(call, 3))
        ONNX_FAIL(call, "'sliding_window_cache' needs a 'local_window_size', and takes no bias or output of scores");
    Node *keys = read_past(call, "past_key", attention->key), *values = read_past(call, "past_value", attention->value);
    Node *capacity = tensor_size(keys, 2), *length = simplify(call->context, PLUS(capacity, decoder->count));
    relax_require(call->builder, AT_LEAST(capacity, window), "a windowed cache must have room for its window");
    Node *before = dropped_rows(call, decoder->starts, capacity, window);
    Node *after = dropped_rows(call, decoder->lengths, capacity, window);
    Node *starts = R("subtract", decoder->starts, before);
    Node *places = onnx_positions_from(call, R("subtract", after, before), capacity);
    onnx_output(call, 1, shifted(call, write_rows(call, keys, &attention->key, starts, length), places));
    onnx_output(call, 2, shifted(call, write_rows(call, values, &attention->value, starts, length), places));
    attention->query_offset = starts;
}

/* The rest */

static void read_visibility(OnnxCall *call, GroupQuery *decoder, int64_t window) {
    OnnxAttention *attention = &decoder->attention;
    bool is_causal = onnx_integer(call, "causal", 1);
    if (window != -1 && (window < 1 || !is_causal))
        ONNX_FAIL(call, "'local_window_size' must be -1, or positive with causal attention");
    attention->left_window = window == -1 ? NULL : INDEX(window - 1);
    attention->right_window = is_causal ? INDEX(0) : NULL;
    attention->key_lengths = is_causal ? NULL : decoder->lengths;
}

static void read_score_terms(OnnxCall *call, OnnxAttention *attention) {
    attention->scale = onnx_nonzero_real(call, "scale");
    attention->softcap = onnx_nonzero_real(call, "softcap");
    attention->bias = onnx_input(call, "attention_bias");
    attention->sinks = onnx_input(call, "head_sink");
    if (!attention->sinks && onnx_integer(call, "smooth_softmax", 0) == 1)
        attention->sinks = R("zeros", LIST_OF(tensor_size(attention->query, 2)), DTYPE(tensor_dtype(attention->query)));
}

static Node *intermediate_result(OnnxCall *call, const OnnxAttention *attention) {
    enum { WEIGHTS = 2 };
    if (onnx_integer(call, "qk_output", 0) != WEIGHTS)
        ONNX_FAIL(call, "its fourth output is supported only with a 'qk_output' of 2");
    return onnx_attend(call, attention, "weights");
}

static Node *translate_group_query_attention(OnnxCall *call) {
    onnx_choice(call, "k_quant_type", "NONE");
    onnx_choice(call, "v_quant_type", "NONE");
    int64_t window = onnx_integer(call, "local_window_size", -1);
    GroupQuery decoder = {0};
    read_projections(call, &decoder.attention);
    read_lengths(call, &decoder);
    read_visibility(call, &decoder, window);
    read_score_terms(call, &decoder.attention);
    embed_positions(call, &decoder);
    if (onnx_integer(call, "sliding_window_cache", 0))
        slide_caches(call, &decoder, window);
    else
        grow_caches(call, &decoder);
    if (onnx_wants(call, 3))
        onnx_output(call, 3, intermediate_result(call, &decoder.attention));
    return onnx_merge_heads(call, onnx_attend(call, &decoder.attention, "output"));
}

static Node *translate_tensor_scatter(OnnxCall *call) {
    Node *cache = onnx_input(call, "past_cache"), *starts = onnx_input(call, "write_indices");
    onnx_require_rank(call, "past_cache", cache, 2, MAXIMUM_RANK);
    starts = starts ? starts : R("zeros", LIST_OF(tensor_size(cache, 0)), DTYPE(DTYPE_INDEX));
    return R("nn.update_cache(axis, circular)", cache, onnx_input(call, "update"), starts,
             INDEX(onnx_integer(call, "axis", -2)), BOOLEAN(onnx_choice(call, "mode", "linear|circular")));
}

const OnnxOperator ONNX_GROUP_QUERY_OPERATORS[] = {
    {"TensorScatter", 1, "past_cache, update, write_indices?; axis, mode", translate_tensor_scatter, NULL},
    {"com.microsoft.GroupQueryAttention", 1,
     "query, key?, value?, past_key?, past_value?, seqlens_k, total_sequence_length, cos_cache?, sin_cache?, "
     "position_ids?, attention_bias?, head_sink?, k_scale?, v_scale?, q_norm_weight?, k_norm_weight?; num_heads, "
     "kv_num_heads, scale, softcap, causal, local_window_size, sliding_window_cache, do_rotary, rotary_interleaved, "
     "smooth_softmax, qk_output, qk_norm_epsilon, q_norm_epsilon, k_norm_epsilon, k_quant_type, v_quant_type, "
     "kv_cache_bit_width",
     translate_group_query_attention, NULL},
    {0},
};
