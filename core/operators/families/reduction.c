/* Reductions and matrix products. */
#include "core/operators/families.h"

/* Some axes of a tensor, to be reduced. */
typedef struct {
    Node *source;
    uint64_t reduced; /* A set of axes. */
    bool keeps;       /* The result keeps them, with size 1. */
} TensorReduction;

/* One stage's view of a reduction. */
typedef struct {
    Node *axes;    /* The stage's. */
    Node *inner;   /* The reduction's. */
    Node *element; /* The source at both. */
} ReducedAxes;

static ReducedAxes open_nest(Builder *builder, const TensorReduction *reduction) {
    Node *shape = buffer_shape(reduction->source), *all = builder_axes(builder, shape);
    Node *inner = items_pick(all, reduction->reduced);
    Node *axes = items_pick(all, ~reduction->reduced);
    if (reduction->keeps)
        axes = items_place(all, reduction->reduced, builder_axes(builder, items_repeat(INDEX(1), (int)inner->count)));
    return (ReducedAxes){axes, inner, builder_load(builder, reduction->source, all)};
}

static TensorReduction reduction_of_call(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *axes = builder_argument(builder, "axis");
    if (node_is(axes, NODE_INTEGER))
        axes = LIST_OF(axes);
    return (TensorReduction){x, builder_axis_set(builder, axes, rank_of(x)), builder_integer(builder, "keepdims")};
}

static Node *reduced_sizes(Builder *builder, const TensorReduction *reduction) {
    Node *sizes = items_pick(buffer_shape(reduction->source), reduction->reduced);
    return make_shape(builder->context, sizes->operands, sizes->count);
}

static Node *reduce(NodeKind combiner, Node *axes, Node *source) {
    if (source->dtype.code == TYPE_BOOL)
        combiner = combiner == NODE_ADD || combiner == NODE_MAXIMUM ? NODE_OR : NODE_AND;
    return axes->count ? REDUCE(combiner, axes, source) : source;
}

static Node *reduce_stage(Builder *builder, const TensorReduction *reduction, NodeKind combiner) {
    ReducedAxes nest = open_nest(builder, reduction);
    Node *value = reduce(combiner, nest.inner, builder_widen(nest.element));
    return builder_stage(builder, builder->row->name, nest.axes, CAST(reduction->source->dtype, value));
}

static Node *build_reduction(Builder *builder) {
    TensorReduction reduction = reduction_of_call(builder);
    return reduce_stage(builder, &reduction, (NodeKind)builder->row->variant);
}

/* Means. Those of integers are taken in 64 bits, and truncate. */

static Node *widen_for_mean(Node *value) {
    if (dtype_is_float(value->dtype))
        return builder_widen(value);
    return value->dtype.bits == 64 ? value : CAST(DTYPE_INDEX, value);
}

static Node *average(Builder *builder, const TensorReduction *reduction, const ReducedAxes *nest, Node *value) {
    Node *count = simplify(builder->context, make_product(builder->context, reduced_sizes(builder, reduction)));
    return OVER(reduce(NODE_ADD, nest->inner, value), CAST(value->dtype, count));
}

static Node *build_mean(Builder *builder) {
    TensorReduction reduction = reduction_of_call(builder);
    ReducedAxes nest = open_nest(builder, &reduction);
    Node *mean = average(builder, &reduction, &nest, widen_for_mean(nest.element));
    return builder_stage(builder, "mean", nest.axes, CAST(reduction.source->dtype, mean));
}

enum { VARIANCE, DEVIATION };

static Node *build_spread(Builder *builder) {
    TensorReduction reduction = reduction_of_call(builder);
    ReducedAxes first = open_nest(builder, &reduction), second = open_nest(builder, &reduction);
    Node *mean =
        builder_stage(builder, "mean", first.axes, average(builder, &reduction, &first, widen_for_mean(first.element)));
    Node *deviation = MINUS(widen_for_mean(second.element), builder_load(builder, mean, second.axes));
    Node *spread = average(builder, &reduction, &second, TIMES(deviation, deviation));
    if (builder->row->variant == DEVIATION)
        spread = MATH(SQRT, dtype_is_float(spread->dtype) ? spread : CAST(DTYPE_FLOAT(64), spread));
    return builder_stage(builder, builder->row->name, second.axes, CAST(reduction.source->dtype, spread));
}

/* The first position that holds the extreme. If there is a NaN, the extreme is NaN. */
static Node *build_position_of_extreme(Builder *builder) {
    Context *context = builder->context;
    TensorReduction reduction = reduction_of_call(builder);
    Node *sizes = reduced_sizes(builder, &reduction);
    builder_require_when_run(builder, GREATER(make_product(context, sizes), 0), "an empty axis has no extreme value");
    Node *extreme = reduce_stage(builder, &reduction, (NodeKind)builder->row->variant);
    ReducedAxes nest = open_nest(builder, &reduction);
    Node *holds_it = EQUAL(nest.element, builder_load(builder, extreme, nest.axes));
    if (dtype_is_float(extreme->dtype))
        holds_it = OR(holds_it, MATH(IS_NAN, nest.element));
    Node *position = SELECT(holds_it, flatten_indices(context, sizes, nest.inner->operands), INT64_MAX);
    return builder_stage(builder, "position", nest.axes, reduce(NODE_MINIMUM, nest.inner, position));
}

/* Undoes a broadcast by summing. The second argument is the shape, or a tensor that has it. */
static Node *build_collapse_sum(Builder *builder) {
    Node *data = builder->arguments[0], *target = builder->arguments[1];
    Node *shape = target->kind == NODE_BUFFER ? buffer_shape(target) : target;
    int added = rank_of(data) - (int)shape->count;
    if (added < 0)
        builder_fail(builder, "the shape has more axes than the data");
    Node *axes = builder_axes(builder, shape);
    Node *indices = builder_axes(builder, items_slice(buffer_shape(data), 0, added));
    Node *inner = indices;
    for (int i = 0; i < (int)shape->count; i++) {
        Node *size = size_of(data, added + i), *is_summed = EQUAL(item_of(shape, i), 1);
        builder_require(builder, OR(is_summed, EQUAL(item_of(shape, i), size)),
                        "the shape does not broadcast to the data's");
        Node *k = AXIS("k", SELECT(is_summed, size, 1));
        inner = items_join(inner, LIST_OF(k));
        indices = items_join(indices, LIST_OF(simplify(builder->context, PLUS(item_of(axes, i), k))));
    }
    Node *total = reduce(NODE_ADD, inner, builder_widen(builder_load(builder, data, indices)));
    return builder_stage(builder, "collapsed", axes, CAST(data->dtype, total));
}

/* Products */

static Node *multiply_as(DataType dtype, Node *a, Node *b) {
    dtype = wide_dtype(dtype);
    return BINARY(dtype.code == TYPE_BOOL ? NODE_AND : NODE_MULTIPLY, CAST(dtype, a), CAST(dtype, b));
}

static Node *batch_sizes(const Node *operand) {
    return items_slice(buffer_shape(operand), 0, rank_of(operand) > 2 ? rank_of(operand) - 2 : 0);
}

static Node *load_matrix(Builder *builder, Node *operand, const Node *batch_axes, const Node *indices) {
    Node *batch = builder_broadcast_indices(builder, batch_sizes(operand), batch_axes);
    return builder_load(builder, operand, items_join(batch, indices));
}

/* A vector operand contributes no axis to the result. */
static Node *build_matmul(Builder *builder) {
    Node *a = builder_argument(builder, "x1"), *b = builder_argument(builder, "x2");
    if (!builder_argument(builder, "out_dtype"))
        builder_require_same_dtype(builder, a, b);
    if (!rank_of(a) || !rank_of(b))
        builder_fail(builder, "an operand has rank 0");
    Node *depth = size_of(a, -1), *other_depth = size_of(b, rank_of(b) > 1 ? -2 : -1);
    builder_require(builder, EQUAL(depth, other_depth), "the inner sizes differ");
    Node *batch = builder_axes(builder, builder_broadcast(builder, batch_sizes(a), batch_sizes(b)));
    Node *row = rank_of(a) > 1 ? LIST_OF(AXIS("row", size_of(a, -2))) : EMPTY_LIST;
    Node *column = rank_of(b) > 1 ? LIST_OF(AXIS("column", size_of(b, -1))) : EMPTY_LIST;
    Node *inner = LIST_OF(AXIS("k", other_depth->kind == NODE_INTEGER ? other_depth : depth));
    DataType dtype = builder_dtype(builder, "out_dtype", a->dtype);
    Node *product = multiply_as(dtype, load_matrix(builder, a, batch, items_join(row, inner)),
                                load_matrix(builder, b, batch, items_join(inner, column)));
    Node *axes = items_join(batch, items_join(row, column));
    return builder_stage(builder, "matmul", axes, CAST(dtype, reduce(NODE_ADD, inner, product)));
}

static Node *build_outer(Builder *builder) {
    Node *a = builder_argument(builder, "x1"), *b = builder_argument(builder, "x2");
    builder_require_rank(builder, a, 1);
    builder_require_rank(builder, b, 1);
    Node *i = AXIS("i", size_of(a, 0)), *j = AXIS("j", size_of(b, 0));
    return builder_stage(builder, "outer", LIST_OF(i, j),
                         CAST(a->dtype, multiply_as(a->dtype, LOAD(a, i), LOAD(b, j))));
}

static Node *respell_linear(Builder *builder) {
    Context *context = builder->context;
    Node *transposed = operator_call(context, "permute_dims", NODES(builder_argument(builder, "weight")));
    Node *product =
        operator_call(context, "matmul",
                      NODES(builder_argument(builder, "data"), transposed, builder_argument(builder, "out_dtype")));
    Node *bias = builder_argument(builder, "bias");
    return bias ? operator_call(context, "add", NODES(product, bias)) : product;
}

#define OVER_AXES "x, axis:ints=None, keepdims:bool=False"
#define OVER_AXIS "x, axis:int=None, keepdims:bool=False"

const Operator REDUCTION_OPERATORS[] = {
    {"argmax", OVER_AXIS, .build = build_position_of_extreme, .variant = NODE_MAXIMUM},
    {"argmin", OVER_AXIS, .build = build_position_of_extreme, .variant = NODE_MINIMUM},
    {"collapse_sum_like", "data, collapse_target", .build = build_collapse_sum},
    {"collapse_sum_to", "data, shape:shape", .build = build_collapse_sum},
    {"linear", "data, weight, bias=None, out_dtype:dtype=None", .flags = OPERATOR_ABBREVIATION,
     .respell = respell_linear},
    {"matmul", "x1, x2, out_dtype:dtype=None", .build = build_matmul},
    {"max", OVER_AXES, .build = build_reduction, .variant = NODE_MAXIMUM},
    {"mean", OVER_AXES, .build = build_mean},
    {"min", OVER_AXES, .build = build_reduction, .variant = NODE_MINIMUM},
    {"outer", "x1, x2", .build = build_outer},
    {"prod", OVER_AXES, .build = build_reduction, .variant = NODE_MULTIPLY},
    {"std", OVER_AXES, .build = build_spread, .variant = DEVIATION},
    {"sum", OVER_AXES, .build = build_reduction, .variant = NODE_ADD},
    {"variance", OVER_AXES, .build = build_spread, .variant = VARIANCE},
    {0},
};
