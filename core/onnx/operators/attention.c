/* The standard operators for attention, and the parts that every other form shares. */
#include "core/onnx/operators/attention.h"

#include "core/onnx/families.h"

#include <math.h>

enum { MOST_HEADS = 1 << 20 };

Node *onnx_attend(OnnxCall *call, const OnnxAttention *attention, const char *result) {
    return R("nn.dot_product_attention", attention->query, attention->key, attention->value, attention->bias,
             attention->mask, attention->query_offset, attention->key_lengths, attention->sinks, attention->scale,
             attention->softcap, attention->left_window, attention->right_window, STRING(result));
}

Node *onnx_nonzero_real(OnnxCall *call, const char *name) {
    double number = onnx_real(call, name, 0);
    return number == 0 ? NULL : REAL(number);
}

int64_t onnx_head_count(OnnxCall *call, const char *name) {
    return onnx_in_range(call, name, onnx_required_integer(call, name), 1, MOST_HEADS);
}

Node *onnx_split_heads(OnnxCall *call, Node *tensor, int64_t heads) {
    if (tensor_rank(tensor) != 3)
        ONNX_FAIL(call, "a tensor of %d dimensions stands where (batch, sequence, features) is needed",
                  tensor_rank(tensor));
    Node *width = tensor_size(tensor, 2);
    relax_require(call->builder, EQUAL(MODULO(width, heads), 0), "the number of heads must divide the features");
    return onnx_reshape(call, tensor,
                        items_splice(tensor_shape(tensor), 2, 1, LIST_OF(INDEX(heads), QUOTIENT(width, heads))));
}

Node *onnx_merge_heads(OnnxCall *call, Node *tensor) {
    Node *width = TIMES(tensor_size(tensor, 2), tensor_size(tensor, 3));
    return onnx_reshape(call, tensor, items_splice(tensor_shape(tensor), 2, 2, LIST_OF(width)));
}

Node *onnx_swap_heads(OnnxCall *call, Node *tensor) {
    return R("permute_dims", tensor, LIST_OF(INDEX(0), INDEX(2), INDEX(1), INDEX(3)));
}

Node *onnx_append_to_cache(OnnxCall *call, Node *past, Node **rows) {
    Node *present = onnx_swap_heads(call, *rows);
    if (!past)
        return present;
    present = R("concat", LIST_OF(past, present), INDEX(2));
    *rows = onnx_swap_heads(call, present);
    return present;
}

/* The dtype that `softmax_precision` asks for, where that is more than attention has anyway. */
static DataType precise_dtype(OnnxCall *call, DataType dtype) {
    const OnnxElement *asked = onnx_element_type(call, "softmax_precision");
    return asked && dtype_equal(asked->dtype, DTYPE_FLOAT(64)) ? asked->dtype : dtype;
}

static void cast_operands(OnnxCall *call, OnnxAttention *attention, DataType dtype) {
    attention->query = onnx_cast(call, attention->query, dtype);
    attention->key = onnx_cast(call, attention->key, dtype);
    attention->value = onnx_cast(call, attention->value, dtype);
}

/* An input by head; or, given the attribute that counts its heads, one with the heads in its last dimension. */
static Node *read_by_token(OnnxCall *call, const char *name, const char *heads) {
    Node *tensor = onnx_input(call, name);
    onnx_require_rank(call, name, tensor, heads ? 3 : 4, 4);
    return tensor_rank(tensor) == 4 ? onnx_swap_heads(call, tensor)
                                    : onnx_split_heads(call, tensor, onnx_head_count(call, heads));
}

static OnnxAttention read_operands(OnnxCall *call, const char *query_heads, const char *key_heads) {
    OnnxAttention attention = {.query = read_by_token(call, "Q", query_heads)};
    attention.key = read_by_token(call, "K", key_heads);
    attention.value = read_by_token(call, "V", key_heads);
    attention.scale = onnx_has(call, "scale") ? REAL(onnx_real(call, "scale", 0)) : NULL;
    return attention;
}

/* Attention */

static void read_caches(OnnxCall *call, OnnxAttention *attention) {
    Node *past_key = onnx_input(call, "past_key"), *past_value = onnx_input(call, "past_value");
    Node *lengths = onnx_input(call, "nonpad_kv_seqlen");
    if (!past_key != !past_value || (past_key && lengths))
        ONNX_FAIL(call, "'past_key' and 'past_value' go together, and without 'nonpad_kv_seqlen'");
    onnx_output(call, 1, onnx_append_to_cache(call, past_key, &attention->key));
    onnx_output(call, 2, onnx_append_to_cache(call, past_value, &attention->value));
    attention->key_lengths = lengths;
    if (past_key)
        attention->query_offset = tensor_size(past_key, 2);
    if (lengths)
        attention->query_offset =
            R("subtract", lengths, R("shape_to_tensor", LIST_OF(tensor_size(attention->query, 1))));
}

/* A mask may be shorter than the keys, and then hides the rest. */
static void read_mask(OnnxCall *call, OnnxAttention *attention) {
    Node *mask = onnx_input(call, "attn_mask");
    if (!mask)
        return;
    onnx_require_rank(call, "attn_mask", mask, 1, 4);
    bool is_bool = dtype_equal(tensor_dtype(mask), DTYPE_BOOL);
    Node *missing = simplify(call->context, MINUS(tensor_size(attention->key, 1), tensor_size(mask, -1)));
    if (!node_is_integer(missing, 0)) {
        relax_require(call->builder, AT_LEAST(missing, 0), "the mask is longer than the keys");
        Node *sizes = items_splice(tensor_shape(mask), -1, 1, LIST_OF(relax_as_size(call->builder, missing)));
        Node *rest = R("full", sizes, onnx_like(call, mask, is_bool ? 0 : -INFINITY));
        mask = R("concat", LIST_OF(mask, rest), INDEX(-1));
        mask = onnx_reshape(call, mask, items_splice(sizes, -1, 1, LIST_OF(tensor_size(attention->key, 1))));
    }
    *(is_bool ? &attention->mask : &attention->bias) = mask;
}

static Node *read_window(OnnxCall *call, const char *name) {
    int64_t size = onnx_integer(call, name, -1);
    return size == -1 ? NULL : INDEX(size);
}

/* The fourth output shows one of the steps on the way. */
static Node *intermediate_result(OnnxCall *call, const OnnxAttention *attention) {
    enum { PRODUCTS, CAPPED, MASKED, WEIGHTS };
    int64_t mode = onnx_integer(call, "qk_matmul_output_mode", PRODUCTS);
    onnx_in_range(call, "qk_matmul_output_mode", mode, PRODUCTS, WEIGHTS);
    OnnxAttention unmasked = {attention->query, attention->key, attention->value, .scale = attention->scale,
                              .softcap = mode == CAPPED ? attention->softcap : NULL};
    return onnx_attend(call, mode < MASKED ? &unmasked : attention, mode == WEIGHTS ? "weights" : "scores");
}

static Node *translate_attention(OnnxCall *call) {
    OnnxAttention attention = read_operands(call, "q_num_heads", "kv_num_heads");
    DataType dtype = tensor_dtype(attention.query);
    read_caches(call, &attention);
    read_mask(call, &attention);
    cast_operands(call, &attention, precise_dtype(call, dtype));
    attention.softcap = onnx_nonzero_real(call, "softcap");
    attention.left_window = read_window(call, "left_window_size");
    attention.right_window = onnx_integer(call, "is_causal", 0) ? INDEX(0) : read_window(call, "right_window_size");
    if (onnx_wants(call, 3))
        onnx_output(call, 3, onnx_cast(call, intermediate_result(call, &attention), dtype));
    Node *output = onnx_cast(call, onnx_attend(call, &attention, "output"), dtype);
    return tensor_rank(onnx_input(call, "Q")) == 3 ? onnx_merge_heads(call, output) : onnx_swap_heads(call, output);
}

/* FlexAttention */

static Node *modified(OnnxCall *call, const char *name, Node *tensor) {
    const OnnxAttribute *attribute = onnx_attribute(call, name, ONNX_GRAPH);
    if (!attribute)
        return tensor;
    if (attribute->graph->outputs.count != 1)
        ONNX_FAIL(call, "'%s' must have one output", name);
    Node *result = onnx_tensor(call, *onnx_subgraph(call, attribute->graph, &(OnnxValue){.node = tensor}, 1));
    return relax_match_cast(call->builder, name, result, type_of(call->context, tensor));
}

/* Multiplies the weights by the values. The heads that share their values become rows of one product. */
static Node *weigh_values(OnnxCall *call, Node *weights, Node *values) {
    Node *sizes = tensor_shape(weights), *shared = tensor_size(values, 1);
    Node *rows = TIMES(QUOTIENT(item_of(sizes, 1), GREATEST(shared, 1)), item_of(sizes, 2));
    Node *grouped = onnx_reshape(call, weights, items_splice(sizes, 1, 2, LIST_OF(shared, rows)));
    return onnx_reshape(call, R("matmul", grouped, values), items_splice(sizes, 3, 1, LIST_OF(tensor_size(values, 3))));
}

static Node *translate_flex_attention(OnnxCall *call) {
    OnnxAttention attention = read_operands(call, NULL, NULL);
    DataType dtype = tensor_dtype(attention.query);
    const OnnxElement *asked = onnx_element_type(call, "softmax_precision");
    cast_operands(call, &attention, asked ? asked->dtype : dtype.bits == 64 ? dtype : DTYPE_FLOAT(32));
    if (!onnx_has(call, "score_mod") && !onnx_has(call, "prob_mod"))
        return onnx_cast(call, onnx_swap_heads(call, onnx_attend(call, &attention, "output")), dtype);
    Node *scores = modified(call, "score_mod", onnx_attend(call, &attention, "scores"));
    Node *weights = modified(call, "prob_mod", R("nn.softmax", scores));
    return onnx_cast(call, weigh_values(call, weights, onnx_swap_heads(call, attention.value)), dtype);
}

const OnnxOperator ONNX_ATTENTION_OPERATORS[] = {
    {"Attention", 1,
     "Q, K, V, attn_mask?, past_key?, past_value?, nonpad_kv_seqlen?; is_causal, q_num_heads, kv_num_heads, scale, "
     "softcap, softmax_precision, qk_matmul_output_mode, left_window_size, right_window_size",
     translate_attention, NULL},
    {"ai.onnx.preview.FlexAttention", 1, "Q, K, V; scale, softmax_precision, score_mod, prob_mod",
     translate_flex_attention, NULL},
    {0},
};
