/* Attention, over tensors that are laid out as (batch, sequence, head, feature). */
#include "core/arithmetic/evaluate.h"
#include "core/operators/families.h"
#include "core/operators/families/normalization.h"

typedef struct {
    Node *query, *key, *value;
    Node *bias;                      /* May be NULL. */
    Node *query_starts, *key_starts; /* Where each of several packed sequences starts, and the last ends; or NULL. */
} AttentionOperands;

static void check_operands(Builder *builder, const AttentionOperands *attention) {
    Node *query = attention->query, *key = attention->key, *value = attention->value;
    builder_require_float(builder, query);
    for (int i = 0; i < 3; i++) {
        builder_require_rank(builder, builder->arguments[i], 4);
        builder_require_same_dtype(builder, query, builder->arguments[i]);
    }
    builder_require_sizes(builder, key, LIST_OF(size_of(query, 0), size_of(key, 1), size_of(key, 2), size_of(query, 3)),
                          "the keys must have the queries' batch and features");
    builder_require_sizes(builder, value, node_with(builder->context, buffer_shape(key), 3, size_of(value, 3)),
                          "the values must have the keys' batch, length and heads");
    if (!prove_equal(builder->context, size_of(query, 2), size_of(key, 2)))
        builder_require(
            builder,
            AND(GREATER(size_of(key, 2), 0), EQUAL(MODULO(size_of(query, 2), GREATEST(size_of(key, 2), 1)), 0)),
            "the keys' heads must divide the queries' heads");
}

/* Several heads of the queries may share one of the keys. */
static Node *shared_head(Builder *builder, const AttentionOperands *attention, Node *head) {
    Node *heads = size_of(attention->query, 2), *shared = size_of(attention->key, 2);
    return prove_equal(builder->context, heads, shared) ? head : QUOTIENT(head, GREATEST(QUOTIENT(heads, shared), 1));
}

static Node *products(Builder *builder, const AttentionOperands *attention) {
    Node *query = attention->query, *key = attention->key;
    Node *batch = AXIS("batch", size_of(query, 0)), *head = AXIS("head", size_of(query, 2));
    Node *i = AXIS("query", size_of(query, 1)), *j = AXIS("key", size_of(key, 1));
    Node *k = AXIS("feature", size_of(key, 3));
    Node *product = TIMES(builder_widen(LOAD(query, batch, i, head, k)),
                          builder_widen(LOAD(key, batch, j, shared_head(builder, attention, head), k)));
    return builder_stage(builder, "products", LIST_OF(batch, head, i, j), REDUCE(NODE_ADD, LIST_OF(k), product));
}

static Node *scaled(Builder *builder, const AttentionOperands *attention, Node *product) {
    Node *scale = builder_argument(builder, "scale"), *features = size_of(attention->query, 3);
    Node *factor = scale ? CAST(product->dtype, scale) : MATH(RSQRT, CAST(product->dtype, features));
    Node *folded = evaluate_scalar(builder->context, factor);
    return TIMES(product, folded ? folded : factor);
}

static Node *biased(Builder *builder, const AttentionOperands *attention, Node *score, const Node *sizes,
                    const Node *axes) {
    if (!attention->bias)
        return score;
    return PLUS(score,
                CAST(score->dtype, builder_load_expanded(builder, attention->bias, sizes, axes,
                                                         "the bias must broadcast to (batch, heads, queries, keys)")));
}

/* `visible` may be NULL. */
static Node *score_stage(Builder *builder, Node *axes, Node *score, Node *visible) {
    Node *hidden = make_identity(builder->context, NODE_MAXIMUM, score->dtype);
    return builder_stage(builder, "scores", axes, visible ? SELECT(visible, score, hidden) : score);
}

static Node *weighted_values(Builder *builder, const AttentionOperands *attention, Node *weights) {
    Node *query = attention->query, *value = attention->value;
    Node *batch = AXIS("batch", size_of(query, 0)), *i = AXIS("query", size_of(query, 1));
    Node *head = AXIS("head", size_of(query, 2)), *k = AXIS("feature", size_of(value, 3));
    Node *j = AXIS("key", size_of(value, 1));
    Node *product = TIMES(LOAD(weights, batch, head, i, j),
                          builder_widen(LOAD(value, batch, j, shared_head(builder, attention, head), k)));
    return builder_stage(builder, "attention", LIST_OF(batch, i, head, k),
                         CAST(query->dtype, REDUCE(NODE_ADD, LIST_OF(j), product)));
}

/* TVM's operators */

/* Whether query i of a sequence sees key j; NULL if every one does. */
static Node *sees(Builder *builder, Node *i, Node *j, Node *query_count, Node *key_count) {
    enum { TOP_LEFT, BOTTOM_RIGHT };
    Node *visible = NULL, *window = builder_argument(builder, "window_size");
    if (window && window->value.integer < 1)
        builder_fail(builder, "'window_size' must be positive");
    if (builder_argument(builder, "causal_mask")) {
        if (builder_choice(builder, "causal_mask", "TopLeft|BottomRight") == BOTTOM_RIGHT)
            i = PLUS(i, GREATEST(MINUS(key_count, query_count), MINUS(query_count, key_count)));
        visible = AT_MOST(j, i);
    }
    return window ? AND(visible, LESS(MINUS(i, j), window)) : visible;
}

/* The same, where the positions run through packed sequences. */
static Node *sees_packed(Builder *builder, const AttentionOperands *attention, Node *i, Node *j) {
    Node *starts = attention->query_starts, *count = MINUS(size_of(starts, 0), 1);
    Node *position = AXIS("query", axis_extent(i)), *next = AXIS("sequence", MINUS(count, 1));
    Node *has_begun = AT_MOST(CAST(DTYPE_INDEX, LOAD(starts, PLUS(next, 1))), position);
    Node *sequences = builder_stage(builder, "sequences", LIST_OF(position),
                                    REDUCE(NODE_ADD, LIST_OF(next), CAST(DTYPE_INDEX, has_begun)));
    Node *firsts[2], *counts[2];
    for (int side = 0; side < 2; side++) {
        Node *table = side ? attention->key_starts : starts;
        firsts[side] = CAST(DTYPE_INDEX, LOAD(table, LOAD(sequences, i)));
        counts[side] = MINUS(CAST(DTYPE_INDEX, LOAD(table, PLUS(LOAD(sequences, i), 1))), firsts[side]);
    }
    j = MINUS(j, firsts[1]);
    return AND(INSIDE(j, counts[1]), sees(builder, MINUS(i, firsts[0]), j, counts[0], counts[1]));
}

static Node *attend(Builder *builder, const AttentionOperands *attention) {
    check_operands(builder, attention);
    Node *raw = products(builder, attention), *axes = builder_axes(builder, buffer_shape(raw));
    Node *score = scaled(builder, attention, builder_load(builder, raw, axes));
    score = biased(builder, attention, score, buffer_shape(raw), axes);
    Node *i = item_of(axes, 2), *j = item_of(axes, 3);
    Node *visible = attention->query_starts ? sees_packed(builder, attention, i, j)
                                            : sees(builder, i, j, size_of(raw, 2), size_of(raw, 3));
    return weighted_values(builder, attention, softmax_along(builder, score_stage(builder, axes, score, visible), 3));
}

static Node *attention(Builder *builder) {
    Node **values = builder->arguments;
    return attend(builder,
                  &(AttentionOperands){values[0], values[1], values[2], .bias = builder_argument(builder, "bias")});
}

/* `nn.attention` and `nn.attention_bias` take the same arguments. A call is respelled as the one that suits whether
 * it has a bias. */
static Node *respell_attention(Builder *builder) {
    bool has_bias = builder_argument(builder, "bias");
    if (has_bias == builder->row->variant)
        return NULL;
    return operator_call(builder->context, has_bias ? "nn.attention_bias" : "nn.attention", builder->arguments,
                         operator_signature(builder->context, builder->row)->count);
}

static Node *packed_attention(Builder *builder) {
    Node **values = builder->arguments, *starts = builder_argument(builder, "seqstart_q");
    Node *key_starts = builder_argument(builder, "seqstart_k");
    key_starts = key_starts ? key_starts : starts;
    builder_require_integer(builder, starts);
    builder_require_integer(builder, key_starts);
    builder_require_rank(builder, starts, 1);
    builder_require(builder, GREATER(size_of(starts, 0), 1), "there must be at least one sequence");
    builder_require_sizes(builder, key_starts, buffer_shape(starts),
                          "the keys must have as many sequences as the queries");
    return attend(builder, &(AttentionOperands){values[0], values[1], values[2], NULL, starts, key_starts});
}

/* The general operator */

/* A number for each entry of the batch, from a scalar or a vector; NULL if it is not given. */
static Node *number_for_entry(Builder *builder, const char *name, Node *batch) {
    Node *numbers = builder_argument(builder, name);
    if (!node_is(numbers, NODE_BUFFER))
        return numbers ? CAST(DTYPE_INDEX, numbers) : NULL;
    builder_require_sizes(builder, numbers, LIST_OF(axis_extent(batch)),
                          "offsets and lengths must have one element for each entry of the batch");
    return CAST(DTYPE_INDEX, LOAD(numbers, batch));
}

/* Whether a key lies no further from a query than the window on that side allows; NULL if there is no such window. */
static Node *is_in_window(Builder *builder, const char *name, Node *distance) {
    Node *window = builder_argument(builder, name);
    if (window && window->value.integer < 0)
        builder_fail(builder, "'%s' must not be negative", name);
    return window ? AT_MOST(distance, window) : NULL;
}

static Node *is_visible(Builder *builder, const Node *sizes, const Node *axes) {
    Node *batch = item_of(axes, 0), *i = item_of(axes, 2), *j = item_of(axes, 3);
    Node *offset = number_for_entry(builder, "query_offset", batch), *position = offset ? PLUS(i, offset) : i;
    Node *length = number_for_entry(builder, "key_lengths", batch), *mask = builder_argument(builder, "mask");
    Node *visible = AND(is_in_window(builder, "left_window", MINUS(position, j)),
                        is_in_window(builder, "right_window", MINUS(j, position)));
    if (length)
        visible = AND(visible, LESS(j, length));
    if (mask)
        visible = AND(visible, builder_load_expanded(builder, mask, sizes, axes,
                                                     "the mask must broadcast to (batch, heads, queries, keys)"));
    return visible;
}

static Node *capped(Builder *builder, Node *score) {
    Node *given = builder_argument(builder, "softcap");
    if (given && !(given->value.real > 0))
        builder_fail(builder, "'softcap' must be positive");
    return given ? TIMES(MATH(TANH, OVER(score, given->value.real)), given->value.real) : score;
}

/* Each row of scores gets its head's sink. */
static Node *sinks_by_row(Builder *builder, const Node *scores) {
    Node *sinks = builder_argument(builder, "sinks");
    if (!sinks)
        return NULL;
    builder_require_sizes(builder, sinks, LIST_OF(size_of(scores, 1)), "there must be one sink for each head");
    Node *axes = builder_axes(builder, items_slice(buffer_shape(scores), 0, 3));
    return builder_stage(builder, "sinks", axes, CAST(scores->dtype, LOAD(sinks, item_of(axes, 1))));
}

static Node *narrowed(Builder *builder, Node *buffer, DataType dtype) {
    Node *axes = builder_axes(builder, buffer_shape(buffer));
    return builder_stage(builder, "narrowed", axes, CAST(dtype, builder_load(builder, buffer, axes)));
}

static Node *dot_product_attention(Builder *builder) {
    enum { OUTPUT, SCORES, WEIGHTS };
    int result = builder_choice(builder, "result", "output|scores|weights");
    Node **values = builder->arguments;
    AttentionOperands attention = {values[0], values[1], values[2], .bias = builder_argument(builder, "bias")};
    check_operands(builder, &attention);
    Node *raw = products(builder, &attention), *sizes = buffer_shape(raw), *axes = builder_axes(builder, sizes);
    Node *score = capped(builder, scaled(builder, &attention, builder_load(builder, raw, axes)));
    score = biased(builder, &attention, score, sizes, axes);
    Node *scores = score_stage(builder, axes, score, is_visible(builder, sizes, axes));
    if (result == SCORES)
        return narrowed(builder, scores, attention.query->dtype);
    Node *weights = softmax_of_masked(builder, scores, sinks_by_row(builder, scores));
    return result == WEIGHTS ? narrowed(builder, weights, attention.query->dtype)
                             : weighted_values(builder, &attention, weights);
}

#define ATTRIBUTES "scale:float=None, causal_mask:str=None, window_size:int=None"

const Operator ATTENTION_OPERATORS[] = {
    {"nn.attention", "query, key, value, bias=None, " ATTRIBUTES, .build = attention, .respell = respell_attention},
    {"nn.attention_bias", "query, key, value, bias=None, " ATTRIBUTES, .build = attention, .variant = true,
     .respell = respell_attention},
    {"nn.attention_var_len",
     "queries, keys, values, seqstart_q, max_seqlen_q:value, seqstart_k=None, max_seqlen_k:value=None, " ATTRIBUTES,
     .build = packed_attention},
    {"nn.dot_product_attention",
     "query, key, value, bias=None, mask:mask=None, query_offset:indices=None, key_lengths:indices=None, sinks=None, "
     "scale:float=None, softcap:float=None, left_window:int=None, right_window:int=None, result:str='output'",
     .build = dot_product_attention},
    {0},
};
