/* The attention that ONNX Runtime's optimizer leaves in encoders: with its projections, quantized, or without them. */
#include "core/onnx/families.h"
#include "core/onnx/operators/attention.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/quantized.h"

enum { QUERY, KEY, VALUE, PROJECTIONS };

static Node **projection(OnnxAttention *attention, int part) {
    return part == QUERY ? &attention->query : part == KEY ? &attention->key : &attention->value;
}

/* Masks */

/* From a vector with each entry's end, and perhaps then each one's start, whether each key counts. */
static Node *keys_in_range(OnnxCall *call, Node *bounds, Node *batch, Node *keys) {
    Node *count = tensor_size(bounds, 0), *positions = R("arange", keys);
    relax_require(call->builder, OR(EQUAL(count, batch), EQUAL(count, TIMES(batch, 2))),
                  "a mask of one dimension must hold each entry's end, and may then hold each one's start");
    bounds = R("expand_dims", onnx_cast(call, bounds, DTYPE_INDEX), INDEX(1));
    Node *is_before_end = R("less", positions, onnx_slice(call, bounds, 0, INDEX(0), batch));
    if (prove_equal(call->context, count, batch))
        return is_before_end;
    bounds = R("concat", LIST_OF(bounds, R("zeros", LIST_OF(batch, INDEX(1)), DTYPE(DTYPE_INDEX))));
    return R("logical_and", is_before_end,
             R("greater_equal", positions, onnx_slice(call, bounds, 0, batch, TIMES(batch, 2))));
}

/* A masked score is only lowered, so an entry that is all padding still has a result. */
static Node *mask_as_bias(OnnxCall *call, Node *mask, const OnnxAttention *attention) {
    onnx_require_rank(call, "mask", mask, 1, 3);
    Node *counts = tensor_rank(mask) == 1
                       ? keys_in_range(call, mask, tensor_size(attention->query, 0), tensor_size(attention->key, 1))
                       : R("greater", mask, onnx_like(call, mask, 0));
    counts = R("expand_dims", counts, tensor_rank(counts) == 2 ? LIST_OF(INDEX(1), INDEX(2)) : LIST_OF(INDEX(1)));
    Node *filter =
        onnx_literal(call, DTYPE_FLOAT(32), EMPTY_LIST, LIST_OF(REAL(onnx_real(call, "mask_filter_value", -10000))));
    return R("where", counts, onnx_like(call, filter, 0), filter);
}

/* `past` may be NULL, and has the cache's length next to last. */
static Node *attend(OnnxCall *call, OnnxAttention *attention, const Node *past) {
    Node *mask = onnx_input(call, "mask"), *bias = onnx_input(call, "attention_bias");
    attention->bias = mask ? mask_as_bias(call, mask, attention) : bias;
    if (mask && bias)
        attention->bias = R("add", attention->bias, onnx_cast(call, bias, DTYPE_FLOAT(32)));
    attention->scale = onnx_nonzero_real(call, "scale");
    if (onnx_integer(call, "unidirectional", 0)) {
        /* A lone query sees every key. */
        Node *keys = tensor_size(attention->key, 1), *is_lone = EQUAL(tensor_size(attention->query, 1), 1);
        attention->query_offset =
            simplify(call->context, SELECT(is_lone, MINUS(keys, 1), past ? tensor_size(past, -2) : INDEX(0)));
        attention->right_window = INDEX(0);
    }
    return onnx_merge_heads(call, onnx_attend(call, attention, "output"));
}

/* Attention and QAttention */

static Node *projection_widths(OnnxCall *call, Node *total) {
    Node *widths = onnx_constants(call, "qkv_hidden_sizes");
    widths = widths ? widths : items_repeat(simplify(call->context, QUOTIENT(total, PROJECTIONS)), PROJECTIONS);
    if (widths->count != PROJECTIONS || !dtype_equal(item_of(widths, 0)->dtype, DTYPE_INDEX))
        ONNX_FAIL(call, "'qkv_hidden_sizes' must be three integers");
    Node *left = total;
    NODE_FOR_EACH (width, widths) {
        relax_require(call->builder, AND(AT_LEAST(*width, 0), AT_MOST(*width, left)),
                      "a projection's width is out of range");
        left = MINUS(left, *width);
    }
    relax_require(call->builder, EQUAL(left, 0), "the three projections must make up the weights' columns");
    return widths;
}

static OnnxAttention split_projections(OnnxCall *call, Node *projected) {
    OnnxAttention attention = {0};
    Node *widths = projection_widths(call, tensor_size(projected, 2)), *first = INDEX(0);
    for (int part = 0; part < PROJECTIONS; part++) {
        Node *end = PLUS(first, item_of(widths, part)), *columns = onnx_slice(call, projected, 2, first, end);
        *projection(&attention, part) = onnx_split_heads(call, columns, onnx_head_count(call, "num_heads"));
        first = end;
    }
    return attention;
}

static Node *attend_to_projected(OnnxCall *call, Node *projected) {
    if (onnx_integer(call, "do_rotary", 0) || onnx_integer(call, "past_present_share_buffer", 0))
        ONNX_FAIL(call, "'do_rotary' and 'past_present_share_buffer' are not supported");
    onnx_require_rank(call, "input", projected, 3, 3);
    Node *bias = onnx_input(call, "bias"), *past = onnx_input(call, "past");
    if (bias)
        onnx_require_rank(call, "bias", bias, 1, 1);
    OnnxAttention attention = split_projections(call, bias ? R("add", projected, bias) : projected);
    if (past)
        onnx_require_rank(call, "past", past, 5, 5);
    Node *keys = onnx_append_to_cache(call, past ? R("take", past, INDEX(0), INDEX(0)) : NULL, &attention.key);
    Node *values = onnx_append_to_cache(call, past ? R("take", past, INDEX(1), INDEX(0)) : NULL, &attention.value);
    if (onnx_wants(call, 1))
        onnx_output(call, 1, R("stack", LIST_OF(keys, values)));
    return attend(call, &attention, past);
}

static Node *translate_attention(OnnxCall *call) {
    Node *input = onnx_input(call, "input");
    return attend_to_projected(call, R("matmul", input, onnx_input(call, "weights")));
}

static Node *translate_quantized_attention(OnnxCall *call) {
    OnnxQuantized input = onnx_quantized(call, "input", "input_scale", "input_zero_point");
    OnnxQuantized weights = onnx_quantized(call, "weights", "weight_scale", "weight_zero_point");
    return attend_to_projected(
        call, onnx_cast(call, onnx_quantized_product(call, input, weights), tensor_dtype(input.scale)));
}

/* MultiHeadAttention */

/* The parts from `first` on, out of (batch, sequence, head, part, feature). */
static void unpack(OnnxCall *call, OnnxAttention *attention, Node *packed, int first) {
    relax_require(call->builder, EQUAL(tensor_size(packed, 3), PROJECTIONS - first),
                  "a packed input has too few or too many parts");
    for (int part = first; part < PROJECTIONS; part++)
        *projection(attention, part) = R("take", packed, INDEX(part - first), INDEX(3));
}

static OnnxAttention read_projections(OnnxCall *call) {
    static const char *const NAMES[] = {"query", "key", "value"};
    OnnxAttention attention = {0};
    for (int part = 0; part < PROJECTIONS && !*projection(&attention, part); part++) {
        Node *tensor = onnx_input(call, NAMES[part]);
        if (!tensor)
            ONNX_FAIL(call, "it needs the input '%s'", NAMES[part]);
        if (tensor_rank(tensor) == 5)
            unpack(call, &attention, tensor, part);
        else if (tensor_rank(tensor) == 4 && part != QUERY)
            *projection(&attention, part) = onnx_swap_heads(call, tensor);
        else
            *projection(&attention, part) = onnx_split_heads(call, tensor, onnx_head_count(call, "num_heads"));
    }
    return attention;
}

/* Keys and values that come by head are from a cache, and have their bias already. */
static void add_bias(OnnxCall *call, OnnxAttention *attention, Node *bias) {
    onnx_require_rank(call, "bias", bias, 1, 1);
    Node *key = onnx_input(call, "key"), *first = INDEX(0);
    int parts = key && tensor_rank(key) == 4 ? KEY : PROJECTIONS;
    for (int part = 0; part < parts; part++) {
        Node **heads = projection(attention, part), *sizes = items_slice(tensor_shape(*heads), 2, 4);
        Node *end = PLUS(first, make_product(call->context, sizes));
        *heads = R("add", *heads, onnx_reshape(call, onnx_slice(call, bias, 0, first, end), sizes));
        first = end;
    }
}

static Node *translate_multihead_attention(OnnxCall *call) {
    OnnxAttention attention = read_projections(call);
    if (onnx_has(call, "bias"))
        add_bias(call, &attention, onnx_input(call, "bias"));
    Node *past_key = onnx_input(call, "past_key"), *past_value = onnx_input(call, "past_value");
    if (!past_key != !past_value)
        ONNX_FAIL(call, "'past_key' and 'past_value' go together");
    onnx_output(call, 1, onnx_append_to_cache(call, past_key, &attention.key));
    onnx_output(call, 2, onnx_append_to_cache(call, past_value, &attention.value));
    Node *output = attend(call, &attention, past_key);
    if (onnx_wants(call, 3))
        onnx_output(call, 3, onnx_attend(call, &attention, "scores"));
    return output;
}

#define ATTRIBUTES "num_heads, scale, unidirectional, mask_filter_value"
#define PROJECTED_ATTRIBUTES ATTRIBUTES ", do_rotary, past_present_share_buffer"

const OnnxOperator ONNX_MULTIHEAD_OPERATORS[] = {
    {"com.microsoft.Attention", 1,
     "input, weights, bias?, mask?, past?, attention_bias?; qkv_hidden_sizes, "
     "rotary_embedding_dim, " PROJECTED_ATTRIBUTES,
     translate_attention, NULL},
    {"com.microsoft.QAttention", 1,
     "input, weights, bias, input_scale, weight_scale, mask?, input_zero_point?, weight_zero_point?, "
     "past?; " PROJECTED_ATTRIBUTES,
     translate_quantized_attention, NULL},
    {"com.microsoft.MultiHeadAttention", 1,
     "query, key?, value?, bias?, mask?, attention_bias?, past_key?, past_value?; " ATTRIBUTES,
     translate_multihead_attention, NULL},
    {0},
};
