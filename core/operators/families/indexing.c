/* Slices, and operators that pick elements by indices held in tensors. */
#include "core/operators/families.h"
#include "core/operators/families/span.h"

#include <math.h>

/* Slices */

static Node *slice_length(Builder *builder, Node *begin, Node *end, Node *stride, Node *size) {
    Node *length = span_of(builder, begin, end, stride, size).length;
    if (!builder_integer(builder, "assume_inbound") || length->kind == NODE_INTEGER)
        return length;
    Node *assumed = span_assumed_length(builder, begin, end, stride, size);
    builder_require(builder, EQUAL(assumed, length), "the slice is out of bounds, though assume_inbound is set");
    return assumed;
}

static Node *slice_position(Builder *builder, Node *axis, Node *start, Node *stride) {
    return PLUS(TIMES(axis, stride), simplify(builder->context, start));
}

static Node *build_strided_slice(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x"), *sliced = builder_argument(builder, "axes");
    Node *begins = builder_argument(builder, "begin"), *ends = builder_argument(builder, "end");
    Node *strides = builder_argument(builder, "strides");
    strides = strides ? strides : items_repeat(INDEX(1), (int)sliced->count);
    if (begins->count != sliced->count || ends->count != sliced->count || strides->count != sliced->count)
        builder_fail(builder, "'axes', 'begin', 'end' and 'strides' must have one length");
    NODE_FOR_EACH (axis, sliced)
        if ((*axis)->kind != NODE_INTEGER)
            builder_fail(builder, "'axes' must be constant");
    builder_axis_set(builder, sliced, rank_of(x));
    Node *axes = builder_axes(builder, buffer_shape(x)), *indices = axes;
    for (int i = 0; i < (int)sliced->count; i++) {
        size_t at = (size_t)builder_wrap_axis(builder, item_of(sliced, i)->value.integer, rank_of(x));
        Node *begin = span_cut_down(item_of(begins, i)), *end = span_cut_down(item_of(ends, i));
        Node *stride = span_cut_down(item_of(strides, i)), *size = size_of(x, (int)at);
        builder_require(builder, NOT_EQUAL(stride, 0), "a stride is zero");
        Node *axis = AXIS(axes->operands[at]->name, slice_length(builder, begin, end, stride, size));
        Node *start = span_of(builder, begin, end, stride, size).start;
        axes = node_with(context, axes, at, axis);
        indices = node_with(context, indices, at, slice_position(builder, axis, start, stride));
    }
    return builder_stage(builder, "slice", axes, builder_load(builder, x, indices));
}

/* Strides of one are the same as none. */
static Node *respell_strided_slice(Builder *builder) {
    Node *axes = builder_argument(builder, "axes"), *ones = items_repeat(INDEX(1), (int)axes->count);
    if (!builder_argument(builder, "strides") && axes->kind == NODE_TUPLE)
        builder_set_argument(builder, "strides", make_node(builder->context, NODE_TUPLE, ones->operands, ones->count));
    return NULL;
}

/* One axis's entry in one of dynamic_strided_slice's vectors. */
static Node *slice_entry(Builder *builder, const char *name, Node *axis) {
    Node *vector = builder_argument(builder, name);
    return GREATEST(LEAST(CAST(DTYPE_INDEX, LOAD(vector, axis)), FARTHEST), -FARTHEST);
}

static Span dynamic_span(Builder *builder, Node *axis, Node *size) {
    Node *begin = slice_entry(builder, "begin", axis), *end = slice_entry(builder, "end", axis);
    return span_of(builder, begin, end, slice_entry(builder, "strides", axis), size);
}

static Node *build_dynamic_strided_slice(Builder *builder) {
    static const char *const VECTORS[] = {"begin", "end", "strides"};
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x");
    for (size_t i = 0; i < COUNT_OF(VECTORS); i++) {
        Node *vector = builder_argument(builder, VECTORS[i]);
        builder_require_rank(builder, vector, 1);
        if (!node_is_integer(size_of(vector, 0), rank_of(x)))
            builder_fail(builder, "'begin', 'end' and 'strides' must have a constant length, which is the rank of x");
    }
    Node *axis = AXIS("axis", INDEX(rank_of(x))), *size = builder_item_at(builder, buffer_shape(x), axis);
    Span span = dynamic_span(builder, axis, size);
    Node *has_stride = NOT_EQUAL(slice_entry(builder, "strides", axis), 0);
    Node *lengths = builder_stage(builder, "lengths", LIST_OF(axis),
                                  make_require(context, FAILURE_STRIDE, has_stride, span.length));
    Node *axes = builder_axes(builder, builder_read_sizes(builder, lengths)), *indices = axes;
    for (int i = 0; i < rank_of(x); i++) {
        Node *step = TIMES(item_of(axes, i), slice_entry(builder, "strides", INDEX(i)));
        indices =
            node_with(context, indices, (size_t)i, PLUS(step, dynamic_span(builder, INDEX(i), size_of(x, i)).start));
    }
    return builder_stage(builder, "slice", axes, builder_load(builder, x, indices));
}

static Node *infer_dynamic_strided_slice(Builder *builder, Node *built) {
    Node *type = type_of(builder->context, builder_argument(builder, "x"));
    return node_create(builder->context, built->kind, built->dtype, type->value, built->operands, built->count);
}

/* Gathers */

typedef enum { TAKE_FAST, TAKE_CLIP, TAKE_WRAP, TAKE_NAN } TakeMode;

static Node *take_position(Builder *builder, TakeMode mode, Node *index, Node *size) {
    if (mode == TAKE_FAST)
        return builder_checked_index(builder, index, size);
    Node *position = CAST(DTYPE_INDEX, index);
    if (mode == TAKE_NAN)
        return position;
    if (dtype_equal(index->dtype, DTYPE_UINT(64)))
        position = CAST(DTYPE_INDEX, mode == TAKE_CLIP ? LEAST(index, FARTHEST)
                                                       : MODULO(index, CAST(index->dtype, GREATEST(size, 1))));
    position = mode == TAKE_CLIP ? GREATEST(LEAST(position, MINUS(size, 1)), 0) : MODULO(position, GREATEST(size, 1));
    return make_require(builder->context, FAILURE_INDEX, simplify(builder->context, GREATER(size, 0)), position);
}

static Node *build_take(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *indices = builder_argument(builder, "indices");
    TakeMode mode = (TakeMode)builder_choice(builder, "mode", "fast|clip|wrap|nan");
    if (!builder_argument(builder, "axis") && rank_of(x) != 1)
        builder_fail(builder, "without an axis, x must have rank 1");
    int axis = builder_argument(builder, "axis") ? builder_axis(builder, "axis", rank_of(x)) : 0;
    Node *picks = indices->kind == NODE_BUFFER ? buffer_shape(indices) : EMPTY_LIST, *size = size_of(x, axis);
    Node *axes = builder_axes(builder, items_splice(buffer_shape(x), axis, 1, picks));
    Node *index = indices->kind == NODE_BUFFER
                      ? builder_load(builder, indices, items_slice(axes, axis, axis + (int)picks->count))
                      : indices;
    Node *position = take_position(builder, mode, index, size);
    Node *value = builder_load(builder, x, items_splice(axes, axis, (int)picks->count, LIST_OF(position)));
    if (mode == TAKE_NAN) {
        Node *outside = CAST(x->dtype, make_float(builder->context, DTYPE_FLOAT(32), NAN));
        value = IF_THEN_ELSE(INSIDE(position, size), value, outside);
    }
    return builder_stage(builder, "take", axes, value);
}

/* The result has a shape only if both operands' shapes are written out. */
static Node *infer_take(Builder *builder, Node *built) {
    Node *x = type_of(builder->context, builder_argument(builder, "x"));
    Node *indices = type_of(builder->context, builder_argument(builder, "indices"));
    if (!builder_argument(builder, "axis") && x->value.integer != 1)
        builder_fail(builder, "without an axis, x must have rank 1");
    bool is_shaped = node_is(x->operands[TYPE_SHAPE], NODE_SHAPE) &&
                     (!indices->count || node_is(indices->operands[TYPE_SHAPE], NODE_SHAPE));
    return is_shaped ? built : node_with(builder->context, built, TYPE_SHAPE, NULL);
}

static Node *build_gather_elements(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *indices = builder_argument(builder, "indices");
    builder_require_rank(builder, indices, rank_of(data));
    int axis = builder_axis(builder, "axis", rank_of(data));
    for (int i = 0; i < rank_of(data); i++)
        if (i != axis)
            builder_require(builder, AT_MOST(size_of(indices, i), size_of(data, i)),
                            "the indices are larger than the data along another axis");
    Node *axes = builder_axes(builder, buffer_shape(indices));
    Node *position = builder_checked_index(builder, builder_load(builder, indices, axes), size_of(data, axis));
    return builder_stage(builder, "gather", axes,
                         builder_load(builder, data, node_with(builder->context, axes, (size_t)axis, position)));
}

/* The last axis of the indices holds positions along the data's axes after the batch's. */
static Node *build_gather_nd(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *indices = builder_argument(builder, "indices");
    int64_t batch = builder_integer(builder, "batch_dims");
    if (indices->kind != NODE_BUFFER || batch < 0 || batch >= rank_of(indices) || batch > rank_of(data))
        builder_fail(builder, "'batch_dims' must be from 0 to below the rank of the indices");
    int leading = rank_of(indices) - 1;
    Node *depth = size_of(indices, leading);
    if (depth->kind != NODE_INTEGER)
        return builder_unknown_rank(builder, data->dtype, "the last size of the indices must be a constant");
    if (depth->value.integer > rank_of(data) - batch)
        builder_fail(builder, "the indices name more axes than the data has after its batch axes");
    int rest = (int)(batch + depth->value.integer);
    for (int i = 0; i < batch; i++)
        builder_require(builder, EQUAL(size_of(indices, i), size_of(data, i)), "the batch sizes differ");
    Node *sizes = items_splice(buffer_shape(data), 0, rest, items_slice(buffer_shape(indices), 0, leading));
    Node *axes = builder_axes(builder, sizes), *positions = items_slice(axes, 0, (int)batch);
    for (int i = (int)batch; i < rest; i++) {
        Node *index =
            builder_load(builder, indices, items_join(items_slice(axes, 0, leading), LIST_OF(INDEX(i - batch))));
        positions = items_join(positions, LIST_OF(builder_checked_index(builder, index, size_of(data, i))));
    }
    return builder_stage(builder, "gather", axes,
                         builder_load(builder, data, items_splice(axes, 0, leading, positions)));
}

/* NumPy's `data[a, b, ...]`. */
static Node *build_index_tensor(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *indices = builder_argument(builder, "indices");
    if (!indices->count || (int)indices->count > rank_of(data))
        builder_fail(builder, "it takes at least one tensor of indices, and at most one for each axis");
    Node *picks = EMPTY_LIST, *positions = indices;
    NODE_FOR_EACH (tensor, indices) {
        builder_require_integer(builder, *tensor);
        picks = builder_broadcast(builder, picks, buffer_shape(*tensor));
    }
    Node *axes = builder_axes(builder, items_splice(buffer_shape(data), 0, (int)indices->count, picks));
    for (int i = 0; i < (int)indices->count; i++) {
        Node *index = builder_load_broadcast(builder, item_of(indices, i), items_slice(axes, 0, (int)picks->count));
        positions =
            node_with(builder->context, positions, (size_t)i, builder_checked_index(builder, index, size_of(data, i)));
    }
    return builder_stage(builder, "index", axes,
                         builder_load(builder, data, items_splice(axes, 0, (int)picks->count, positions)));
}

static Node *build_reverse_sequence(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *lengths = builder_argument(builder, "seq_lengths");
    int along = builder_axis(builder, "seq_axis", rank_of(data));
    int batch = builder_axis(builder, "batch_axis", rank_of(data));
    builder_require_rank(builder, lengths, 1);
    builder_require(builder, EQUAL(size_of(lengths, 0), size_of(data, batch)),
                    "there must be one length for each sequence");
    Node *axes = builder_axes(builder, buffer_shape(data)), *step = item_of(axes, along);
    Node *length = LEAST(CAST(DTYPE_INDEX, LOAD(lengths, item_of(axes, batch))), size_of(data, along));
    Node *position = SELECT(LESS(step, length), MINUS(MINUS(length, 1), step), step);
    return builder_stage(builder, "reversed", axes,
                         builder_load(builder, data, node_with(builder->context, axes, (size_t)along, position)));
}

const Operator INDEXING_OPERATORS[] = {
    {"dynamic_strided_slice", "x, begin:indices, end:indices, strides:indices", .build = build_dynamic_strided_slice,
     .infer = infer_dynamic_strided_slice},
    {"gather_elements", "data, indices:indices, axis:int=0", .build = build_gather_elements},
    {"gather_nd", "data, indices:indices, batch_dims:int=0", .build = build_gather_nd},
    {"index_tensor", "data, indices:tensors", .build = build_index_tensor},
    {"reverse_sequence", "data, seq_lengths:indices, seq_axis:int=1, batch_axis:int=0",
     .build = build_reverse_sequence},
    {"strided_slice", "x, axes:scalars, begin:scalars, end:scalars, strides:scalars=None, assume_inbound:bool=False",
     .build = build_strided_slice, .respell = respell_strided_slice},
    {"take", "x, indices:indices, axis:int=None, mode:str='fast'", .build = build_take, .infer = infer_take},
    {0},
};
