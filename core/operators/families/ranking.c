/* Operators that sort, rank or search. Each but `bucketize` has `sort_lines` order the positions of a line, and then
 * reads the elements at those positions in a stage. */
#include "core/operators/families.h"
#include "core/operators/families/sort.h"

/* The ordered positions as a `dtype`, or if that is void the elements at them, along the data's own axis. */
static Node *ordered(Builder *builder, Node *data, int axis, Node *order, DataType dtype) {
    Node *axes =
        builder_axes(builder, node_with(builder->context, buffer_shape(data), (size_t)axis, size_of(order, -1)));
    Node *row = items_splice(axes, axis, 1, NULL);
    Node *position = builder_load(builder, order, items_join(row, LIST_OF(item_of(axes, axis))));
    if (!dtype_is_void(dtype))
        return builder_stage(builder, "positions", axes, CAST(dtype, position));
    return builder_stage(builder, "sorted", axes,
                         builder_load(builder, data, node_with(builder->context, axes, (size_t)axis, position)));
}

static Node *sort(Builder *builder) {
    Node *data = builder->arguments[0];
    int axis = builder_axis(builder, "axis", rank_of(data));
    Node *order = sort_lines(builder, data, axis, size_of(data, axis), builder_integer(builder, "descending"));
    bool gives_positions = builder->row->variant;
    return ordered(builder, data, axis, order,
                   gives_positions ? builder_dtype(builder, "dtype", DTYPE_INT(32)) : DTYPE_VOID);
}

static Node *top_k(Builder *builder) {
    enum { BOTH, VALUES, INDICES };
    Node *data = builder_argument(builder, "data");
    int axis = builder_axis(builder, "axis", rank_of(data));
    int wanted = builder_choice(builder, "ret_type", "both|values|indices");
    bool is_dynamic = builder->row->variant, takes_all = !is_dynamic && builder_integer(builder, "k") <= 0;
    Node *count = takes_all ? size_of(data, axis) : builder_index(builder, "k");
    builder_require(builder, AT_LEAST(count, 0), "k must not be negative");
    builder_require(builder, AT_MOST(count, size_of(data, axis)), "k must not exceed the size of the axis");
    Node *order = sort_lines(builder, data, axis, count, builder_integer(builder, "largest"));
    Node *values = wanted == INDICES ? NULL : ordered(builder, data, axis, order, DTYPE_VOID);
    if (wanted == VALUES)
        return values;
    Node *positions = ordered(builder, data, axis, order, builder_dtype(builder, "dtype", DTYPE_INT(32)));
    return values ? TUPLE_OF(values, positions) : positions;
}

/* The position of the lower middle element of each line along the last dimension, or of its first NaN. */
static Node *middle_positions(Builder *builder, Node *lines) {
    int last = rank_of(lines) - 1;
    Node *total = size_of(lines, last), *middle = QUOTIENT(MINUS(total, 1), 2);
    builder_require(builder, GREATER(total, 0), "an empty axis has no median");
    Node *order = sort_lines(builder, lines, last, PLUS(middle, 1), false);
    Node *axes = builder_axes(builder, buffer_shape(lines)), *row = items_slice(axes, 0, last);
    Node *position = builder_load(builder, order, items_join(row, LIST_OF(middle)));
    if (dtype_is_float(lines->dtype)) {
        Node *along = item_of(axes, last), *is_nan = MATH(IS_NAN, builder_load(builder, lines, axes));
        Node *first_nan = builder_stage(builder, "first_nan", row,
                                        REDUCE(NODE_MINIMUM, LIST_OF(along), SELECT(is_nan, along, total)));
        row = builder_axes(builder, buffer_shape(first_nan));
        Node *found = builder_load(builder, first_nan, row);
        position = SELECT(LESS(found, total), found, builder_load(builder, order, items_join(row, LIST_OF(middle))));
    }
    return builder_stage(builder, "middle", row, position);
}

static Node *median(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *given = builder_argument(builder, "axis");
    uint64_t set = builder_axis_set(builder, given && given->count ? given : NULL, rank_of(x));
    Node *lines = builder_merge(builder, x, set), *middle = middle_positions(builder, lines);
    bool keeps = builder_integer(builder, "keepdims");
    Node *sizes = buffer_shape(keeps ? x : middle), *results[2];
    for (int i = 0; keeps && i < rank_of(x); i++)
        sizes = set >> i & 1 ? node_with(builder->context, sizes, (size_t)i, INDEX(1)) : sizes;
    int count = given && given->count == 1 ? 2 : 1;
    for (int i = 0; i < count; i++) {
        Node *axes = builder_axes(builder, sizes), *row = keeps ? items_pick(axes, ~set) : axes;
        Node *position = builder_load(builder, middle, row);
        results[i] = builder_stage(builder, "median", axes,
                                   i ? position : builder_load(builder, lines, items_join(row, LIST_OF(position))));
    }
    return count == 2 ? TUPLE_OF(results[0], results[1]) : results[0];
}

static Node *bucketize(Builder *builder) {
    Node *input = builder_argument(builder, "input_tensor"), *boundaries = builder_argument(builder, "boundaries");
    builder_require_rank(builder, boundaries, 1);
    DataType compared = input->dtype;
    if (!dtype_equal(compared, boundaries->dtype))
        compared = dtype_is_float(compared) || dtype_is_float(boundaries->dtype) ? DTYPE_FLOAT(64) : DTYPE_INT(64);
    DataType dtype = DTYPE_INT(builder_integer(builder, "out_int32") ? 32 : 64);
    Node *result = builder_allocate(builder, "buckets", dtype, buffer_shape(input));
    Node *at = builder_for_each(builder, LOOP_PARALLEL, buffer_shape(input));
    Node *low = builder_local(builder, "low", INDEX(0)), *high = builder_local(builder, "high", size_of(boundaries, 0));
    builder_while(builder, LESS(low, high));
    Node *middle = builder_let(builder, "middle", MATH(SHIFT_RIGHT, PLUS(low, high), 1));
    Node *value = sort_key(builder, CAST(compared, builder_load(builder, input, at)));
    Node *boundary = sort_key(builder, CAST(compared, LOAD(boundaries, middle)));
    Node *is_below = builder_let(builder, "is_below",
                                 builder_integer(builder, "right") ? LESS(value, boundary) : AT_MOST(value, boundary));
    builder_assign(builder, high, SELECT(is_below, middle, high));
    builder_assign(builder, low, SELECT(is_below, low, PLUS(middle, 1)));
    builder_end(builder);
    builder_assign(builder, builder_load(builder, result, at), CAST(dtype, low));
    builder_end(builder);
    return result;
}

const Operator SORT_OPERATORS[] = {
    {"sort", "x, axis:int=-1, descending:bool=False", .build = sort},
    {"argsort", "data, axis:int=-1, descending:bool=False, dtype:dtype='int32'", .build = sort, .variant = true},
    {"topk", "data, k:int=1, axis:int=-1, ret_type:str='both', largest:bool=True, dtype:dtype='int32'", .build = top_k},
    {"dynamic_topk", "data, k:scalar, axis:int=-1, ret_type:str='both', largest:bool=True, dtype:dtype='int32'",
     .build = top_k, .variant = true},
    {"median", "x, axis:ints=None, keepdims:bool=False", .build = median},
    {"bucketize", "input_tensor, boundaries, out_int32:bool=False, right:bool=False", .build = bucketize},
    {0},
};
