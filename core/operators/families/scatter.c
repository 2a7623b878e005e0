/* Operators that give a copy of a tensor with some elements replaced. Updates to one element apply in their order. */
#include "core/operators/families.h"
#include "core/operators/families/span.h"
#include "core/operators/families/sweep.h"

typedef enum { UPDATE, ADD, MULTIPLY, MEAN, MINIMUM, MAXIMUM } Combination;

static Combination read_combination(Builder *builder) {
    return (Combination)builder_choice(builder, "reduction", "update|add|mul|mean|min|max");
}

static Node *converted(Builder *builder, Node *tensor, DataType dtype) {
    if (dtype_equal(tensor->dtype, dtype))
        return tensor;
    Node *axes = builder_axes(builder, buffer_shape(tensor));
    return builder_stage(builder, "converted", axes, CAST(dtype, builder_load(builder, tensor, axes)));
}

/* The copy of the data that takes the updates. Where they accumulate, it has the wide dtype. */
static Node *begin_result(Builder *builder, Node *data, Combination combination) {
    bool accumulates = combination == ADD || combination == MULTIPLY || combination == MEAN;
    return builder_copy(builder, "scattered", accumulates ? converted(builder, data, wide_dtype(data->dtype)) : data);
}

static void combine(Builder *builder, Combination combination, Node *element, Node *update) {
    static const NodeKind KINDS[] = {[ADD] = NODE_ADD,
                                     [MULTIPLY] = NODE_MULTIPLY,
                                     [MEAN] = NODE_ADD,
                                     [MINIMUM] = NODE_MINIMUM,
                                     [MAXIMUM] = NODE_MAXIMUM};
    update = CAST(element->dtype, update);
    Node *value = combination == UPDATE ? update : BINARY(KINDS[combination], element, update);
    builder_assign(builder, element, combination == MEAN ? OVER(value, 2) : value);
}

static Node *position_from(Builder *builder, Node *index, Node *size) {
    return builder_let(builder, "position", builder_checked_index(builder, index, size));
}

static Node *scatter_elements(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *indices = builder_argument(builder, "indices");
    Node *updates = builder_argument(builder, "updates");
    int axis = builder_axis(builder, "axis", rank_of(data));
    builder_require_integer(builder, indices);
    builder_require_same_dtype(builder, data, updates);
    builder_require_rank(builder, indices, rank_of(data));
    builder_require_sizes(builder, updates, buffer_shape(indices), "the updates must have the shape of the indices");
    for (int i = 0; i < rank_of(data); i++)
        if (i != axis)
            builder_require(builder, AT_MOST(size_of(indices, i), size_of(data, i)),
                            "the indices must not be larger than the data, except along the axis");
    Node *result = begin_result(builder, data, read_combination(builder));
    Node *at = sweep_begin(builder, buffer_shape(indices), axis, NULL).indices;
    Node *position = position_from(builder, builder_load(builder, indices, at), size_of(data, axis));
    combine(builder, read_combination(builder),
            builder_load(builder, result, node_with(builder->context, at, (size_t)axis, position)),
            builder_load(builder, updates, at));
    sweep_end(builder);
    return converted(builder, result, data->dtype);
}

/* Updates, each of which replaces the slice of the data that its `depth` leading indices pick. */
typedef struct {
    Node *data;
    Combination combination;
    int depth;
    Node *which, *within; /* The indices of an update, and of an element in its slice. */
} Slices;

static Node *slice_sizes(const Slices *slices) {
    return items_slice(buffer_shape(slices->data), slices->depth, rank_of(slices->data));
}

/* Opens a sweep over updates that are arranged by the LIST of sizes, and returns the result. */
static Node *begin_slices(Builder *builder, Slices *slices, const Node *sizes) {
    Context *context = builder->context;
    Node *result = begin_result(builder, slices->data, slices->combination);
    Node *all = items_join(LIST_OF(make_product(context, sizes)), slice_sizes(slices));
    Node *at = sweep_begin(builder, all, 0, NULL).indices;
    slices->which = builder_unflatten(builder, sizes, item_of(at, 0));
    slices->within = items_slice(at, 1, (int)at->count);
    return result;
}

static Node *element_in(Builder *builder, const Slices *slices, Node *result, Node **leading) {
    for (int i = 0; i < slices->depth; i++)
        leading[i] = position_from(builder, leading[i], size_of(result, i));
    Node *indices = items_join(make_list(builder->context, leading, (size_t)slices->depth), slices->within);
    return builder_load(builder, result, indices);
}

static Node *scatter_nd(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *indices = builder_argument(builder, "indices");
    Node *updates = builder_argument(builder, "updates"), *leading[MAXIMUM_RANK];
    builder_require_integer(builder, indices);
    builder_require_same_dtype(builder, data, updates);
    Node *depth = rank_of(indices) ? size_of(indices, -1) : NULL;
    if (!node_is(depth, NODE_INTEGER) || depth->value.integer > rank_of(data))
        builder_fail(builder, "the last size of the indices must be a constant that is at most the data's rank");
    Slices slices = {data, read_combination(builder), .depth = (int)depth->value.integer};
    Node *sizes = items_slice(buffer_shape(indices), 0, rank_of(indices) - 1);
    builder_require_sizes(builder, updates, items_join(sizes, slice_sizes(&slices)),
                          "the updates must hold one slice of the data for each index");
    Node *result = begin_slices(builder, &slices, sizes);
    for (int i = 0; i < slices.depth; i++)
        leading[i] = builder_load(builder, indices, items_join(slices.which, LIST_OF(INDEX(i))));
    combine(builder, slices.combination, element_in(builder, &slices, result, leading),
            builder_load(builder, updates, items_join(slices.which, slices.within)));
    sweep_end(builder);
    return converted(builder, result, data->dtype);
}

/* Values broadcast to the updated elements. As in TVM, they may also be just as many, in any shape. */
static Node *put_value(Builder *builder, Node *values, const Node *sizes, const Node *at) {
    Context *context = builder->context;
    Node *shape = make_shape(context, sizes->operands, sizes->count);
    if (!prove_equal(context, shape, buffer_shape(values)) &&
        prove_equal(context, make_product(context, shape), make_product(context, buffer_shape(values))))
        return builder_load(
            builder, values,
            builder_unflatten(builder, buffer_shape(values), flatten_indices(context, shape, at->operands)));
    return builder_load_expanded(builder, values, sizes, at, "the values must broadcast to the indexed elements");
}

static Node *index_put(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *indices = builder_argument(builder, "indices");
    Node *values = builder_argument(builder, "values"), *sizes = make_shape(builder->context, NULL, 0);
    builder_require_same_dtype(builder, data, values);
    if ((int)indices->count > rank_of(data))
        builder_fail(builder, "there are %u index tensors for %d dimensions", indices->count, rank_of(data));
    NODE_FOR_EACH (index, indices) {
        builder_require_integer(builder, *index);
        sizes = builder_broadcast(builder, sizes, buffer_shape(*index));
    }
    Slices slices = {data, builder_integer(builder, "accumulate") ? ADD : UPDATE, .depth = (int)indices->count};
    Node *result = begin_slices(builder, &slices, sizes), *leading[MAXIMUM_RANK];
    for (int i = 0; i < slices.depth; i++)
        leading[i] =
            builder_load_expanded(builder, item_of(indices, i), sizes, slices.which, "the indices must broadcast");
    Node *value =
        put_value(builder, values, items_join(sizes, slice_sizes(&slices)), items_join(slices.which, slices.within));
    combine(builder, slices.combination, element_in(builder, &slices, result, leading), value);
    sweep_end(builder);
    return converted(builder, result, data->dtype);
}

static Node *slice_scatter(Builder *builder) {
    Context *context = builder->context;
    Node *data = builder_argument(builder, "input_tensor"), *source = builder_argument(builder, "src");
    int axis = builder_axis(builder, "axis", rank_of(data));
    Node *step = builder_index(builder, "step");
    builder_require_same_dtype(builder, data, source);
    builder_require(builder, GREATER(step, 0), "the step must be positive");
    step = GREATEST(step, 1);
    Span span =
        span_of(builder, builder_index(builder, "start"), builder_index(builder, "end"), step, size_of(data, axis));
    Node *start = simplify(context, span.start), *count = simplify(context, span.length);
    builder_require_sizes(builder, source, node_with(context, buffer_shape(data), (size_t)axis, count),
                          "the source must have the shape of the slice");
    Node *axes = builder_axes(builder, buffer_shape(data)), *i = item_of(axes, axis), *offset = MINUS(i, start);
    Node *is_inside = AND(AT_LEAST(offset, 0), LESS(QUOTIENT(offset, step), count));
    is_inside = simplify(context, AND(is_inside, EQUAL(MODULO(offset, step), 0)));
    Node *replacement = builder_load(builder, source, node_with(context, axes, (size_t)axis, QUOTIENT(offset, step)));
    return builder_stage(builder, "scattered", axes,
                         IF_THEN_ELSE(is_inside, replacement, builder_load(builder, data, axes)));
}

const Operator SCATTER_OPERATORS[] = {
    {"scatter_elements", "data, indices, updates, axis:int=0, reduction:str='update'", .build = scatter_elements},
    {"scatter_nd", "data, indices, updates, reduction:str='update'", .build = scatter_nd},
    {"index_put", "data, indices:tensors, values, accumulate:bool=False", .build = index_put},
    {"slice_scatter", "input_tensor, src, start:scalar, end:scalar, step:scalar, axis:int=0", .build = slice_scatter},
    {0},
};
