/* The builder's shapes, indices and stages. */
#include "core/operators/draft.h"

#include <assert.h>

Node *builder_item_at(Builder *builder, const Node *sizes, Node *position) {
    Node *item = sizes->count ? item_of(sizes, -1) : INDEX(0);
    for (int i = (int)sizes->count - 2; i >= 0; i--)
        item = SELECT(EQUAL(position, i), item_of(sizes, i), item);
    return item;
}

/* Broadcasting */

/* A size without the limits that slicing a table puts on it: `min(n, 512)` gives `n`. One is 1 only if the other is. */
static Node *without_limits(Node *size) {
    const Node *limit = size->kind == NODE_MINIMUM ? size->operands[BINARY_RIGHT] : NULL;
    return node_is(limit, NODE_INTEGER) && limit->value.integer > 1 ? without_limits(size->operands[BINARY_LEFT])
                                                                    : size;
}

/* Whether neither size can be broadcast along the other, because they are 1 together or not at all. */
static bool are_one_together(Context *context, Node *a, Node *b) {
    return prove_equal(context, without_limits(a), without_limits(b));
}

static Node *broadcast_sizes(Builder *builder, Node *a, Node *b) {
    Context *context = builder->context;
    if (prove_equal(context, a, b) || prove_equal(context, b, INDEX(1)))
        return a;
    if (prove_equal(context, a, INDEX(1)))
        return b;
    bool must_agree = are_one_together(context, a, b);
    builder_require(builder, must_agree ? EQUAL(a, b) : OR(EQUAL(a, b), OR(EQUAL(a, 1), EQUAL(b, 1))),
                    "the shapes cannot be broadcast together");
    if (must_agree)
        return without_limits(b) == b ? b : a;
    if (b->kind == NODE_INTEGER)
        return b;
    if (prove(context, NOT_EQUAL(a, 1)))
        return a;
    return prove(context, NOT_EQUAL(b, 1)) ? b : builder_name_size(builder, SELECT(EQUAL(a, 1), b, a));
}

Node *builder_broadcast(Builder *builder, const Node *first, const Node *second) {
    int rank = (int)(first->count > second->count ? first->count : second->count);
    Node **sizes = ARENA_NEW(builder->context->arena, Node *, (size_t)rank);
    for (int i = -rank; i < 0; i++)
        sizes[rank + i] = -i > (int)first->count    ? item_of(second, i)
                          : -i > (int)second->count ? item_of(first, i)
                                                    : broadcast_sizes(builder, item_of(first, i), item_of(second, i));
    return make_shape(builder->context, sizes, (size_t)rank);
}

/* The index into `size`, for one into `extent`. That may be NULL. */
static Node *broadcast_index(Builder *builder, Node *size, Node *extent, Node *index) {
    Context *context = builder->context;
    if ((extent && are_one_together(context, size, extent)) || prove(context, NOT_EQUAL(size, 1)))
        return index;
    return prove_equal(context, size, INDEX(1)) ? INDEX(0) : TIMES(index, SELECT(EQUAL(size, 1), 0, 1));
}

Node *builder_broadcast_indices(Builder *builder, const Node *shape, const Node *axes) {
    Node **indices = ARENA_NEW(builder->context->arena, Node *, shape->count);
    for (int i = -(int)shape->count; i < 0; i++) {
        Node *axis = item_of(axes, i), *extent = axis->kind == NODE_VARIABLE ? axis_extent(axis) : NULL;
        indices[(int)shape->count + i] = broadcast_index(builder, item_of(shape, i), extent, axis);
    }
    return make_list(builder->context, indices, shape->count);
}

/* Stages */

Node *builder_axes(Builder *builder, const Node *sizes) {
    Node **axes = ARENA_NEW(builder->context->arena, Node *, sizes->count);
    for (size_t i = 0; i < sizes->count; i++)
        axes[i] = AXIS(text_format(builder->context->arena, "i%zu", i), sizes->operands[i]);
    return make_list(builder->context, axes, sizes->count);
}

Node *builder_load(Builder *builder, Node *buffer, const Node *indices) {
    assert((int)indices->count == rank_of(buffer));
    return make_load(builder->context, buffer, indices->operands, indices->count);
}

Node *builder_load_only(Builder *builder, Node *buffer) {
    return builder_load(builder, buffer, items_repeat(INDEX(0), rank_of(buffer)));
}

Node *builder_load_broadcast(Builder *builder, Node *buffer, const Node *axes) {
    return builder_load(builder, buffer, builder_broadcast_indices(builder, buffer_shape(buffer), axes));
}

Node *builder_load_expanded(Builder *builder, Node *buffer, const Node *sizes, const Node *indices,
                            const char *message) {
    Node *own[MAXIMUM_RANK];
    int rank = rank_of(buffer);
    if (rank > (int)sizes->count)
        builder_fail(builder, "%s", message);
    for (int i = -rank; i < 0; i++) {
        Node *size = size_of(buffer, i);
        builder_require(builder, OR(EQUAL(size, 1), EQUAL(size, item_of(sizes, i))), message);
        own[rank + i] = broadcast_index(builder, size, item_of(sizes, i), item_of(indices, i));
    }
    return make_load(builder->context, buffer, own, (size_t)rank);
}

static bool is_empty(const Node *sizes) {
    NODE_FOR_EACH (size, sizes)
        if (node_is_integer(*size, 0))
            return true;
    return false;
}

Node *builder_stage(Builder *builder, const char *name, Node *axes, Node *value) {
    Context *context = builder->context;
    Node **sizes = ARENA_NEW(context->arena, Node *, axes->count);
    for (size_t i = 0; i < axes->count; i++)
        sizes[i] = axis_extent(axes->operands[i]);
    Node *shape = make_shape(context, sizes, axes->count);
    builder_check_shape(builder, shape);
    Node *buffer = make_buffer(context, name, value->dtype, shape);
    draft_add_storage(builder, buffer);
    /* With no point to compute, the indices may be nonsense, such as a division by zero. */
    draft_add_statement(
        builder, make_stage(context, buffer, axes, is_empty(shape) ? make_integer(context, value->dtype, 0) : value));
    return buffer;
}

Node *builder_unflatten(Builder *builder, const Node *sizes, Node *offset) {
    if (is_empty(sizes))
        return items_repeat(INDEX(0), (int)sizes->count);
    return unflatten_offset(builder->context, make_shape(builder->context, sizes->operands, sizes->count), offset);
}

Node *builder_reshape(Builder *builder, const char *name, Node *buffer, const Node *sizes) {
    Context *context = builder->context;
    Node *shape = make_shape(context, sizes->operands, sizes->count);
    builder_check_shape(builder, shape);
    Node *axes = builder_axes(builder, shape);
    Node *offset = flatten_indices(context, shape, axes->operands);
    return builder_stage(builder, name, axes,
                         builder_load(builder, buffer, builder_unflatten(builder, buffer_shape(buffer), offset)));
}

Node *builder_merge(Builder *builder, Node *data, uint64_t set) {
    Context *context = builder->context;
    Node *picked = items_pick(buffer_shape(data), set);
    Node *kept = items_pick(buffer_shape(data), ~set);
    Node *merged = AXIS("merged", make_product(context, picked)), *axes = builder_axes(builder, kept);
    Node *parts = builder_unflatten(builder, picked, merged);
    Node *indices = items_place(items_place(buffer_shape(data), ~set, axes), set, parts);
    return builder_stage(builder, "merged", items_join(axes, LIST_OF(merged)), builder_load(builder, data, indices));
}

Node *builder_widen(Node *value) {
    return CAST(wide_dtype(value->dtype), value);
}

Node *builder_checked_index(Builder *builder, Node *index, Node *size) {
    bool is_signed = index->dtype.code == TYPE_INT;
    index = CAST(DTYPE_INDEX, index);
    if (is_signed)
        index = SELECT(LESS(index, 0), PLUS(index, size), index);
    Node *inside = INSIDE(index, size);
    return prove(builder->context, inside) ? simplify(builder->context, index)
                                           : make_require(builder->context, FAILURE_INDEX, inside, index);
}
