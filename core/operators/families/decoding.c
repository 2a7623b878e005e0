/* What a language model does around its attention: it rotates by position, and writes new rows into a cache. */
#include "core/operators/families.h"

/* Rotary embedding, of data that is laid out as (batch, sequence, head, feature) */

static void check_rotation(Builder *builder, Node *data, Node *cosines, Node *sines, Node *positions) {
    builder_require_float(builder, data);
    builder_require_float(builder, cosines);
    builder_require_same_dtype(builder, cosines, sines);
    builder_require_rank(builder, data, 4);
    builder_require_rank(builder, cosines, positions ? 2 : 3);
    builder_require_sizes(builder, sines, buffer_shape(cosines), "the sines must have the shape of the cosines");
    builder_require(builder, AT_MOST(TIMES(size_of(cosines, -1), 2), size_of(data, 3)),
                    "there are more angles than pairs of features");
    if (positions)
        builder_require_integer(builder, positions);
}

/* The sine or cosine for a pair, from a row for each position or for each token. */
static Node *table_entry(Builder *builder, Node *table, Node *batch, Node *token, Node *pair) {
    static const char MESSAGE[] = "the positions or angles must broadcast to (batch, sequence)";
    Node *positions = builder_argument(builder, "positions");
    Node *tokens = LIST_OF(axis_extent(batch), axis_extent(token));
    if (!positions)
        return builder_load_expanded(builder, table, items_join(tokens, LIST_OF(axis_extent(pair))),
                                     LIST_OF(batch, token, pair), MESSAGE);
    Node *position = builder_load_expanded(builder, positions, tokens, LIST_OF(batch, token), MESSAGE);
    return LOAD(table, builder_checked_index(builder, position, size_of(table, 0)), pair);
}

/* The features that rotate, with an axis for the pairs and one for the two sides of each. */
static Node *rotated_pairs(Builder *builder, Node *data, Node *cosines, Node *sines) {
    bool is_interleaved = builder_integer(builder, "interleaved");
    Node *batch = AXIS("batch", size_of(data, 0)), *token = AXIS("token", size_of(data, 1));
    Node *head = AXIS("head", size_of(data, 2)), *pair = AXIS("pair", size_of(cosines, -1));
    Node *side = AXIS("side", INDEX(2)), *first = is_interleaved ? TIMES(pair, 2) : pair;
    Node *distance = is_interleaved ? INDEX(1) : size_of(cosines, -1);
    Node *own = builder_widen(LOAD(data, batch, token, head, PLUS(first, TIMES(side, distance))));
    Node *other = builder_widen(LOAD(data, batch, token, head, PLUS(first, TIMES(MINUS(1, side), distance))));
    Node *cosine = CAST(own->dtype, table_entry(builder, cosines, batch, token, pair));
    Node *sine = CAST(own->dtype, table_entry(builder, sines, batch, token, pair));
    Node *sign = CAST(own->dtype, MINUS(TIMES(side, 2), 1));
    Node *axes = is_interleaved ? LIST_OF(batch, token, head, pair, side) : LIST_OF(batch, token, head, side, pair);
    return builder_stage(builder, "rotated", axes,
                         CAST(data->dtype, PLUS(TIMES(own, cosine), TIMES(other, TIMES(sine, sign)))));
}

static Node *rotary_embedding(Builder *builder) {
    Node *data = builder_argument(builder, "data");
    Node *cosines = builder_argument(builder, "cos"), *sines = builder_argument(builder, "sin");
    check_rotation(builder, data, cosines, sines, builder_argument(builder, "positions"));
    Node *width = simplify(builder->context, TIMES(size_of(cosines, -1), 2));
    Node *rotated = builder_reshape(builder, "rotated", rotated_pairs(builder, data, cosines, sines),
                                    node_with(builder->context, buffer_shape(data), 3, width));
    if (prove_equal(builder->context, width, size_of(data, 3)))
        return rotated;
    Node *axes = builder_axes(builder, buffer_shape(data));
    return builder_stage(builder, "rotary", axes,
                         IF_THEN_ELSE(LESS(item_of(axes, 3), width), builder_load(builder, rotated, axes),
                                      builder_load(builder, data, axes)));
}

/* Caches, whose first dimension is the batch */

/* The first row of each entry's update, which must leave no gap after the cache and end within `limit` rows. */
static Node *checked_starts(Builder *builder, Node *rows, Node *count, Node *limit) {
    Node *starts = builder_argument(builder, "starts"), *batch = AXIS("batch", size_of(starts, 0));
    Node *start = CAST(DTYPE_INDEX, LOAD(starts, batch));
    Node *fits = AND(AT_LEAST(start, 0), AT_MOST(start, LEAST(rows, MINUS(limit, count))));
    return builder_stage(builder, "starts", LIST_OF(batch), make_require(builder->context, FAILURE_INDEX, fits, start));
}

static int check_update(Builder *builder, Node *cache, Node *update) {
    Node *starts = builder_argument(builder, "starts");
    int axis = builder_axis(builder, "axis", rank_of(cache));
    if (axis == 0)
        builder_fail(builder, "'axis' cannot be the batch");
    if (builder_argument(builder, "length") && builder_integer(builder, "circular"))
        builder_fail(builder, "a circular cache takes no length");
    builder_require_same_dtype(builder, cache, update);
    builder_require_rank(builder, update, rank_of(cache));
    builder_require_sizes(builder, cache,
                          node_with(builder->context, buffer_shape(update), (size_t)axis, size_of(cache, axis)),
                          "the cache and its new rows must differ only in length");
    builder_require_integer(builder, starts);
    builder_require_sizes(builder, starts, LIST_OF(size_of(update, 0)), "each entry of the batch must have one start");
    return axis;
}

/* The new rows may wrap around the end of the cache, so they are not one slice of it, and are written by loops. */
static Node *update_circular(Builder *builder, Node *cache, Node *update, int axis) {
    Node *result = builder_copy(builder, "cache", cache), *rows = GREATEST(size_of(cache, axis), 1);
    Node *point = builder_for_each(builder, LOOP_PARALLEL, buffer_shape(update));
    Node *start = MODULO(CAST(DTYPE_INDEX, LOAD(builder_argument(builder, "starts"), item_of(point, 0))), rows);
    Node *place = node_with(builder->context, point, (size_t)axis, MODULO(PLUS(start, item_of(point, axis)), rows));
    builder_assign(builder, builder_load(builder, result, place), builder_load(builder, update, point));
    builder_end(builder);
    return result;
}

static Node *update_cache(Builder *builder) {
    Context *context = builder->context;
    Node *cache = builder_argument(builder, "cache"), *update = builder_argument(builder, "update");
    int axis = check_update(builder, cache, update);
    Node *rows = size_of(cache, axis), *count = size_of(update, axis);
    Node *length = builder_argument(builder, "length") ? builder_index(builder, "length") : NULL;
    builder_require(builder, AT_MOST(count, length ? length : rows), "the new rows do not fit the cache");
    if (builder_integer(builder, "circular"))
        return update_circular(builder, cache, update, axis);
    Node *starts = checked_starts(builder, rows, count, length ? length : rows);
    Node *axes = builder_axes(
        builder, node_with(context, buffer_shape(cache), (size_t)axis, length ? GREATEST(rows, length) : rows));
    Node *row = item_of(axes, axis), *start = LOAD(starts, item_of(axes, 0)), *end = PLUS(start, count);
    Node *fresh = builder_load(builder, update, node_with(context, axes, (size_t)axis, MINUS(row, start)));
    if (length)
        fresh = IF_THEN_ELSE(LESS(row, end), fresh, make_integer(context, cache->dtype, 0));
    Node *changes = AND(AT_LEAST(row, start), LESS(row, length ? length : end));
    return builder_stage(builder, "cache", axes, IF_THEN_ELSE(changes, fresh, builder_load(builder, cache, axes)));
}

const Operator DECODING_OPERATORS[] = {
    {"nn.rotary_embedding", "data, cos, sin, positions=None, interleaved:bool=False", .build = rotary_embedding},
    {"nn.update_cache", "cache, update, starts, length:scalar=None, axis:int=-2, circular:bool=False",
     .build = update_cache},
    {0},
};
