/* Running sums and products, and sampling, which is a running sum that stops. */
#include "core/operators/families.h"
#include "core/operators/families/elementwise.h"
#include "core/operators/families/sweep.h"

/* Up to this many operations a scan is a quadratic stage, which can be folded and fused as loop code cannot. */
enum { SMALL_SCAN = 1 << 14 };

static Node *small_scan(Builder *builder, Node *data, int axis, DataType dtype) {
    Node *axes = builder_axes(builder, buffer_shape(data));
    Node *earlier = AXIS("earlier", PLUS(item_of(axes, axis), builder_integer(builder, "exclusive") ? 0 : 1));
    Node *element = builder_load(builder, data, node_with(builder->context, axes, (size_t)axis, earlier));
    Node *total = REDUCE((NodeKind)builder->row->variant, LIST_OF(earlier), builder_widen(CAST(dtype, element)));
    return builder_stage(builder, "scan", axes, CAST(dtype, total));
}

static bool is_small(Builder *builder, const Node *data, int axis) {
    Node *count = make_product(builder->context, buffer_shape(data)), *length = size_of(data, axis);
    return count->kind == NODE_INTEGER && length->kind == NODE_INTEGER &&
           (double)count->value.integer * (double)length->value.integer <= SMALL_SCAN;
}

/* A float32 sum of more terms than this would lose digits, and is carried in float64. */
enum { LONGEST_NARROW_SUM = 512 };

static DataType running_dtype(Builder *builder, NodeKind combiner, DataType dtype, Node *length) {
    bool may_be_long = bounds_of(builder->context, length).high > LONGEST_NARROW_SUM;
    return combiner == NODE_ADD && dtype_is_float(dtype) && may_be_long ? DTYPE_FLOAT(64) : wide_dtype(dtype);
}

static void sweep_into(Builder *builder, Node *result, Node *data, int axis, DataType running) {
    NodeKind combiner = (NodeKind)builder->row->variant;
    DataType dtype = result->dtype;
    Node *identity = make_identity(builder->context, combiner, running);
    Sweep sweep = sweep_begin(builder, buffer_shape(data), axis, identity);
    Node *element = CAST(identity->dtype, CAST(dtype, builder_load(builder, data, sweep.indices)));
    Node *total = builder_let(builder, "total", BINARY(combiner, sweep.carried, element));
    builder_assign(builder, builder_load(builder, result, sweep.indices),
                   CAST(dtype, builder_integer(builder, "exclusive") ? sweep.carried : total));
    builder_assign(builder, sweep.carried, total);
    sweep_end(builder);
}

/* Lines that lie side by side go as vectors, which float64 slows. So there a symbolic length gets loops for both. */
static Node *long_scan(Builder *builder, Node *data, int axis, DataType dtype) {
    Node *result = builder_allocate(builder, "scan", dtype, buffer_shape(data)), *length = size_of(data, axis);
    DataType running = running_dtype(builder, (NodeKind)builder->row->variant, dtype, length);
    bool may_be_narrower = length->variables && !dtype_equal(running, wide_dtype(dtype));
    if (!may_be_narrower || axis == rank_of(data) - 1) {
        sweep_into(builder, result, data, axis, running);
        return result;
    }
    builder_if(builder, AT_MOST(length, LONGEST_NARROW_SUM));
    sweep_into(builder, result, data, axis, wide_dtype(dtype));
    builder_end(builder);
    builder_if(builder, GREATER(length, LONGEST_NARROW_SUM));
    sweep_into(builder, result, data, axis, running);
    builder_end(builder);
    return result;
}

/* Without an axis, it runs through all elements. */
static Node *scan(Builder *builder) {
    Node *data = builder_argument(builder, "data");
    int axis = 0;
    if (builder_argument(builder, "axis"))
        axis = builder_axis(builder, "axis", rank_of(data));
    else
        data = builder_merge(builder, data, UINT64_MAX);
    DataType dtype = builder_dtype(builder, "dtype", data->dtype);
    return (is_small(builder, data, axis) ? small_scan : long_scan)(builder, data, axis, dtype);
}

static Node *log_scan(Builder *builder) {
    Node *data = builder_argument(builder, "data");
    builder_require_float(builder, data);
    int axis = builder_axis(builder, "axis", rank_of(data));
    DataType dtype = running_dtype(builder, NODE_ADD, data->dtype, size_of(data, axis));
    Node *result = builder_allocate(builder, "scan", data->dtype, buffer_shape(data));
    Sweep sweep = sweep_begin(builder, buffer_shape(data), axis, make_identity(builder->context, NODE_MAXIMUM, dtype));
    builder_assign(builder, sweep.carried,
                   log_of_summed_exponentials(sweep.carried, CAST(dtype, builder_load(builder, data, sweep.indices))));
    builder_assign(builder, builder_load(builder, result, sweep.indices), CAST(data->dtype, sweep.carried));
    sweep_end(builder);
    return result;
}

static Node *multinomial(Builder *builder) {
    Node *odds = builder_argument(builder, "prob"), *samples = builder_argument(builder, "uniform_sample");
    Node *rows = builder_argument(builder, "sample_indices");
    builder_require_float(builder, odds);
    builder_require_float(builder, samples);
    builder_require_integer(builder, rows);
    builder_require_rank(builder, odds, 2);
    builder_require_rank(builder, samples, 2);
    builder_require(builder, EQUAL(size_of(samples, 1), 1), "the samples must be one column");
    builder_require(builder, GREATER(size_of(odds, 1), 0), "there must be something to choose");
    builder_require_sizes(builder, rows, buffer_shape(samples), "there must be one index for each sample");
    Node *result =
        builder_allocate(builder, "chosen", builder_dtype(builder, "dtype", DTYPE_INDEX), buffer_shape(samples));
    Node *at = builder_for_each(builder, LOOP_PARALLEL, buffer_shape(samples));
    Node *row =
        builder_let(builder, "row", builder_checked_index(builder, builder_load(builder, rows, at), size_of(odds, 0)));
    Node *choice = builder_local(builder, "choice", INDEX(0));
    Node *total = builder_local(builder, "total", builder_widen(LOAD(odds, row, INDEX(0))));
    Node *sample = CAST(total->dtype, builder_load(builder, samples, at));
    builder_while(builder, AND(LESS(PLUS(choice, 1), size_of(odds, 1)), AT_MOST(total, sample)));
    builder_assign(builder, choice, PLUS(choice, 1));
    builder_assign(builder, total, PLUS(total, builder_widen(LOAD(odds, row, choice))));
    builder_end(builder);
    builder_assign(builder, builder_load(builder, result, at), CAST(result->dtype, choice));
    builder_end(builder);
    return result;
}

#define SCAN_SIGNATURE "data, axis:int=None, dtype:dtype=None, exclusive:bool=False"

const Operator SCAN_OPERATORS[] = {
    {"cumsum", SCAN_SIGNATURE, .build = scan, .variant = NODE_ADD},
    {"cumprod", SCAN_SIGNATURE, .build = scan, .variant = NODE_MULTIPLY},
    {"logcumsumexp", "data, axis:int", .build = log_scan},
    {"multinomial_from_uniform", "prob, uniform_sample, sample_indices, dtype:dtype='int64'", .build = multinomial},
    {0},
};
