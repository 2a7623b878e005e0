/* Softmax and the norms: statistics of each row, and then a stage that applies them. */
#include "core/operators/families/normalization.h"

#include "core/operators/families.h"

#include <float.h>

/* A float tensor whose dimensions in `set` make up a row. */
typedef struct {
    Node *data;
    uint64_t set;
} NormalizedRows;

static Node *fresh_axes(Builder *builder, NormalizedRows rows) {
    return builder_axes(builder, buffer_shape(rows.data));
}

static Node *element(Builder *builder, NormalizedRows rows, const Node *axes) {
    return builder_widen(builder_load(builder, rows.data, axes));
}

static Node *of_row(Builder *builder, NormalizedRows rows, Node *statistic, const Node *axes) {
    return builder_load(builder, statistic, items_pick(axes, ~rows.set));
}

static Node *along_row(NormalizedRows rows, NodeKind combiner, const Node *axes, Node *value) {
    return REDUCE(combiner, items_pick(axes, rows.set), value);
}

static Node *row_stage(Builder *builder, const char *name, NormalizedRows rows, const Node *axes, Node *value) {
    return builder_stage(builder, name, items_pick(axes, ~rows.set), value);
}

/* The element less its row's `centre`, which may be NULL. */
static Node *centred(Builder *builder, NormalizedRows rows, Node *centre, const Node *axes) {
    Node *value = element(builder, rows, axes);
    return centre ? MINUS(value, of_row(builder, rows, centre, axes)) : value;
}

/* Softmax */

typedef struct {
    NormalizedRows rows;
    bool is_masked; /* A row may hold only -inf. */
    Node *sinks;
} Softmax;

static Node *row_maximum(Builder *builder, Softmax softmax) {
    NormalizedRows rows = softmax.rows;
    Node *axes = fresh_axes(builder, rows);
    Node *maximum = along_row(rows, NODE_MAXIMUM, axes, element(builder, rows, axes));
    if (softmax.sinks)
        maximum = GREATEST(maximum, of_row(builder, rows, softmax.sinks, axes));
    if (softmax.is_masked)
        maximum = GREATEST(maximum, maximum->dtype.bits == 64 ? -DBL_MAX : -FLT_MAX);
    return row_stage(builder, "maximum", rows, axes, maximum);
}

static Node *softmax_stages(Builder *builder, Softmax softmax) {
    NormalizedRows rows = softmax.rows;
    Node *maximum = row_maximum(builder, softmax), *axes = fresh_axes(builder, rows);
    Node *powers = builder_stage(builder, "exponential", axes, MATH(EXP, centred(builder, rows, maximum, axes)));
    axes = fresh_axes(builder, rows);
    Node *sum = along_row(rows, NODE_ADD, axes, builder_load(builder, powers, axes));
    if (softmax.sinks) {
        Node *sink = MINUS(of_row(builder, rows, softmax.sinks, axes), of_row(builder, rows, maximum, axes));
        sum = PLUS(sum, MATH(EXP, sink));
    }
    /* The greatest element adds 1 to the sum. Only a row that is all masked sums to less, and it must give zeros. */
    Node *reciprocal =
        row_stage(builder, "reciprocal", rows, axes, OVER(1, softmax.is_masked ? GREATEST(sum, 0.5) : sum));
    axes = fresh_axes(builder, rows);
    Node *value = TIMES(builder_load(builder, powers, axes), of_row(builder, rows, reciprocal, axes));
    return builder_stage(builder, "softmax", axes, CAST(rows.data->dtype, value));
}

Node *softmax_along(Builder *builder, Node *data, int axis) {
    return softmax_stages(builder, (Softmax){.rows = {data, 1ULL << axis}});
}

Node *softmax_of_masked(Builder *builder, Node *data, Node *sinks) {
    return softmax_stages(builder, (Softmax){{data, 1ULL << (rank_of(data) - 1)}, true, sinks});
}

static Node *read_data(Builder *builder) {
    Node *data = builder_argument(builder, "data");
    builder_require_float(builder, data);
    return data;
}

static Node *softmax(Builder *builder) {
    Node *data = read_data(builder);
    return softmax_along(builder, data, builder_axis(builder, "axis", rank_of(data)));
}

static Node *log_softmax(Builder *builder) {
    Node *data = read_data(builder);
    NormalizedRows rows = {data, 1ULL << builder_axis(builder, "axis", rank_of(data))};
    Node *maximum = row_maximum(builder, (Softmax){.rows = rows}), *axes = fresh_axes(builder, rows);
    Node *sum = along_row(rows, NODE_ADD, axes, MATH(EXP, centred(builder, rows, maximum, axes)));
    Node *logarithm = row_stage(builder, "log_sum", rows, axes, MATH(LOG, sum));
    axes = fresh_axes(builder, rows);
    Node *value = MINUS(centred(builder, rows, maximum, axes), of_row(builder, rows, logarithm, axes));
    return builder_stage(builder, "log_softmax", axes, CAST(data->dtype, value));
}

/* Norms */

typedef struct {
    NormalizedRows rows;
    Node *mean; /* NULL if the norm does not centre. */
    Node *variance, *factor;
} Moments;

static Node *row_average(Builder *builder, const char *name, NormalizedRows rows, const Node *axes, Node *value) {
    Node *count = make_product(builder->context, items_pick(buffer_shape(rows.data), rows.set));
    Node *sum = along_row(rows, NODE_ADD, axes, value);
    return row_stage(builder, name, rows, axes, OVER(sum, CAST(sum->dtype, count)));
}

static Node *inverse_deviation(Builder *builder, Node *variance) {
    return MATH(RSQRT, PLUS(variance, builder_real(builder, "epsilon")));
}

static Moments find_moments(Builder *builder, NormalizedRows rows, bool centres) {
    Moments moments = {rows, NULL, NULL, NULL};
    Node *axes = fresh_axes(builder, rows);
    if (centres)
        moments.mean = row_average(builder, "mean", rows, axes, element(builder, rows, axes));
    axes = fresh_axes(builder, rows);
    Node *deviation = centred(builder, rows, moments.mean, axes);
    moments.variance = row_average(builder, "variance", rows, axes, TIMES(deviation, deviation));
    axes = builder_axes(builder, buffer_shape(moments.variance));
    moments.factor = builder_stage(builder, "inverse_deviation", axes,
                                   inverse_deviation(builder, builder_load(builder, moments.variance, axes)));
    return moments;
}

/* `value` standardized by the moments of the row at the indices. */
static Node *standardize(Builder *builder, const Moments *moments, Node *value, const Node *indices) {
    if (moments->mean)
        value = MINUS(value, of_row(builder, moments->rows, moments->mean, indices));
    return TIMES(value, of_row(builder, moments->rows, moments->factor, indices));
}

/* An element of a learned tensor that has one dimension for each of the axes. */
static Node *learned(Builder *builder, const char *name, const Node *axes) {
    Node *tensor = builder_argument(builder, name), *sizes[MAXIMUM_RANK];
    for (size_t i = 0; i < axes->count; i++)
        sizes[i] = axis_extent(axes->operands[i]);
    builder_require_same_dtype(builder, builder_argument(builder, "data"), tensor);
    builder_require_sizes(
        builder, tensor, make_list(builder->context, sizes, axes->count),
        text_format(builder->context->arena, "%s must match the dimensions that it applies to", name));
    return builder_widen(builder_load(builder, tensor, axes));
}

static Node *finish_norm(Builder *builder, Node *axes, Node *value) {
    return builder_stage(builder, "normalized", axes, CAST(builder_argument(builder, "data")->dtype, value));
}

static Node *scale_and_shift(Builder *builder, Node *value, const Node *axes) {
    value = TIMES(value, learned(builder, "gamma", axes));
    return PLUS(value, learned(builder, "beta", axes));
}

static NormalizedRows read_rows(Builder *builder) {
    Node *data = read_data(builder);
    return (NormalizedRows){data, builder_axis_set(builder, builder_argument(builder, "axes"), rank_of(data))};
}

static Node *standardized(Builder *builder, NormalizedRows rows, bool centres, const Node *axes) {
    Moments moments = find_moments(builder, rows, centres);
    return standardize(builder, &moments, element(builder, rows, axes), axes);
}

static Node *layer_norm(Builder *builder) {
    NormalizedRows rows = read_rows(builder);
    Node *axes = fresh_axes(builder, rows), *value = standardized(builder, rows, true, axes);
    return finish_norm(builder, axes, scale_and_shift(builder, value, items_pick(axes, rows.set)));
}

static Node *rms_norm(Builder *builder) {
    NormalizedRows rows = read_rows(builder);
    Node *axes = fresh_axes(builder, rows), *value = standardized(builder, rows, false, axes);
    return finish_norm(builder, axes, TIMES(value, learned(builder, "weight", items_pick(axes, rows.set))));
}

static int read_channel_axis(Builder *builder, NormalizedRows rows) {
    int axis = builder_axis(builder, "channel_axis", rank_of(rows.data));
    if (rows.set >> axis & 1)
        builder_fail(builder, "channel_axis must not be among the axes");
    return axis;
}

static Node *instance_norm(Builder *builder) {
    NormalizedRows rows = read_rows(builder);
    Node *axes = fresh_axes(builder, rows), *channel = item_of(axes, read_channel_axis(builder, rows));
    return finish_norm(builder, axes,
                       scale_and_shift(builder, standardized(builder, rows, true, axes), LIST_OF(channel)));
}

static Node *group_norm(Builder *builder) {
    NormalizedRows rows = read_rows(builder);
    int axis = read_channel_axis(builder, rows);
    int64_t groups = builder_integer(builder, "num_groups");
    if (groups < 1)
        builder_fail(builder, "num_groups must be positive");
    builder_require(builder, EQUAL(MODULO(size_of(rows.data, axis), groups), 0), "the groups must divide the channels");
    Node *members = QUOTIENT(size_of(rows.data, axis), groups);
    Node *split = items_splice(buffer_shape(rows.data), axis, 1, LIST_OF(INDEX(groups), members));

    /* A row gains the members' axis, and its axes after the channel move up by one. */
    uint64_t below = rows.set & ((1ULL << axis) - 1);
    NormalizedRows grouped = {builder_reshape(builder, "grouped", rows.data, split),
                              below | (rows.set - below) << 1 | 2ULL << axis};
    Moments moments = find_moments(builder, grouped, true);

    Node *axes = fresh_axes(builder, rows), *channel = item_of(axes, axis);
    Node *group = LIST_OF(QUOTIENT(channel, GREATEST(members, 1)), INDEX(0));
    Node *value = standardize(builder, &moments, element(builder, rows, axes), items_splice(axes, axis, 1, group));
    return finish_norm(builder, axes, scale_and_shift(builder, value, LIST_OF(channel)));
}

/* Batch norm obeys its `scale` and `center`, which the other norms ignore, as in TVM. */
static Node *optional(Builder *builder, const char *name, const char *flag, const Node *axes, int64_t otherwise) {
    Node *value = learned(builder, name, axes);
    return builder_integer(builder, flag) ? value : make_integer(builder->context, value->dtype, otherwise);
}

static Node *moving_average(Builder *builder, const char *name, Node *statistic) {
    double momentum = builder_real(builder, "momentum");
    Node *axes = builder_axes(builder, buffer_shape(statistic));
    Node *value = PLUS(TIMES(learned(builder, name, axes), 1 - momentum),
                       TIMES(builder_load(builder, statistic, axes), momentum));
    return builder_stage(builder, name, axes, CAST(builder_argument(builder, name)->dtype, value));
}

static Node *batch_norm_training(Builder *builder, NormalizedRows rows, int axis) {
    Moments moments = find_moments(builder, rows, true);
    Node *axes = fresh_axes(builder, rows), *channel = LIST_OF(item_of(axes, axis));
    Node *value = standardize(builder, &moments, element(builder, rows, axes), axes);
    value = TIMES(value, optional(builder, "gamma", "scale", channel, 1));
    value = PLUS(value, optional(builder, "beta", "center", channel, 0));
    Node *result = finish_norm(builder, axes, value), *mean = moving_average(builder, "moving_mean", moments.mean);
    return TUPLE_OF(result, mean, moving_average(builder, "moving_var", moments.variance));
}

static Node *batch_norm(Builder *builder) {
    Node *data = read_data(builder);
    int axis = builder_axis(builder, "axis", rank_of(data));
    NormalizedRows rows = {data, ((1ULL << rank_of(data)) - 1) ^ 1ULL << axis};
    if (builder_integer(builder, "training"))
        return batch_norm_training(builder, rows, axis);
    Node *channel = LIST_OF(AXIS("channel", size_of(data, axis)));
    Node *factor = inverse_deviation(builder, learned(builder, "moving_var", channel));
    Node *scale =
        builder_stage(builder, "scale", channel, TIMES(optional(builder, "gamma", "scale", channel, 1), factor));
    channel = LIST_OF(AXIS("channel", size_of(data, axis)));
    Node *offset = TIMES(learned(builder, "moving_mean", channel), builder_load(builder, scale, channel));
    Node *shift =
        builder_stage(builder, "shift", channel, MINUS(optional(builder, "beta", "center", channel, 0), offset));
    Node *axes = fresh_axes(builder, rows);
    Node *value = PLUS(TIMES(element(builder, rows, axes), of_row(builder, rows, scale, axes)),
                       of_row(builder, rows, shift, axes));
    return TUPLE_OF(finish_norm(builder, axes, value), builder_argument(builder, "moving_mean"),
                    builder_argument(builder, "moving_var"));
}

#define NORM_ATTRIBUTES "epsilon:float=1e-05, center:bool=True, scale:bool=True"

const Operator NORMALIZATION_OPERATORS[] = {
    {"nn.softmax", "data, axis:int=-1", .build = softmax},
    {"nn.log_softmax", "data, axis:int=-1", .build = log_softmax},
    {"nn.batch_norm",
     "data, gamma, beta, moving_mean, moving_var, axis:int, " NORM_ATTRIBUTES
     ", momentum:float=0.1, training:bool=True",
     .build = batch_norm},
    {"nn.layer_norm", "data, gamma, beta, axes:ints, " NORM_ATTRIBUTES, .build = layer_norm},
    {"nn.group_norm", "data, gamma, beta, num_groups:int, channel_axis:int, axes:ints, " NORM_ATTRIBUTES,
     .build = group_norm},
    {"nn.instance_norm", "data, gamma, beta, channel_axis:int, axes:ints, " NORM_ATTRIBUTES, .build = instance_norm},
    {"nn.rms_norm", "data, weight, axes:ints=-1, epsilon:float=1e-05", .build = rms_norm},
    {0},
};
