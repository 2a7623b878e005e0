/* Activations, losses, and the other small layers of networks. */
#include "core/operators/families.h"

#include <math.h>

typedef enum { LEAKY_RELU, GELU, GELU_TANH, SELU, SILU, SOFTPLUS } Activation;

static Node *softplus(Builder *builder, Node *x) {
    double beta = builder_real(builder, "beta");
    Node *scaled = beta == 1 ? x : TIMES(x, beta);
    Node *smooth = PLUS(GREATEST(scaled, 0), MATH(LOG1P, MATH(EXP, MATH(NEGATE, MATH(ABS, scaled)))));
    return SELECT(GREATER(scaled, builder_real(builder, "threshold")), x, beta == 1 ? smooth : OVER(smooth, beta));
}

static Node *activate(Builder *builder, Node *x) {
    /* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. */
    const double twice = 2 * M_2_SQRTPI * M_SQRT1_2;
    const double selu_scale = 1.0507009873554805, selu_alpha = 1.6732632423543772;
    switch ((Activation)builder->row->variant) {
    case LEAKY_RELU: return SELECT(GREATER(x, 0), x, TIMES(x, builder_real(builder, "alpha")));
    case GELU: return TIMES(x, PLUS(TIMES(MATH(ERF, TIMES(x, M_SQRT1_2)), 0.5), 0.5));
    case GELU_TANH: return TIMES(x, MATH(SIGMOID, TIMES(x, PLUS(TIMES(TIMES(x, x), twice * 0.044715), twice))));
    case SELU: return SELECT(GREATER(x, 0), TIMES(x, selu_scale), TIMES(MATH(EXPM1, x), selu_scale * selu_alpha));
    case SILU: return TIMES(x, MATH(SIGMOID, x));
    default: return softplus(builder, x);
    }
}

static Node *activation(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *axes = builder_axes(builder, buffer_shape(data));
    builder_require_float(builder, data);
    Node *value = activate(builder, builder_widen(builder_load(builder, data, axes)));
    return builder_stage(builder, "activation", axes, CAST(data->dtype, value));
}

static Node *relu(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *axes = builder_axes(builder, buffer_shape(data));
    return builder_stage(builder, "relu", axes, GREATEST(builder_load(builder, data, axes), 0));
}

static Node *respell_relu6(Builder *builder) {
    return operator_call(builder->context, "clip", NODES(builder_argument(builder, "data"), INDEX(0), INDEX(6)));
}

static Node *prelu(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *alpha = builder_argument(builder, "alpha");
    builder_require_float(builder, data);
    builder_require_same_dtype(builder, data, alpha);
    builder_require_rank(builder, alpha, 1);
    int axis = builder_axis(builder, "axis", rank_of(data));
    Node *axes = builder_axes(builder, buffer_shape(data)), *x = builder_load(builder, data, axes);
    Node *slope = builder_load_expanded(builder, alpha, LIST_OF(size_of(data, axis)), LIST_OF(item_of(axes, axis)),
                                        "alpha must have one element, or one for each channel");
    return builder_stage(builder, "prelu", axes, SELECT(GREATER(x, 0), x, TIMES(x, slope)));
}

static Node *dropout(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *axes = builder_axes(builder, buffer_shape(data));
    return TUPLE_OF(data, builder_stage(builder, "mask", axes, make_integer(builder->context, data->dtype, 1)));
}

static Node *batch_flatten(Builder *builder) {
    Node *data = builder_argument(builder, "data");
    if (rank_of(data) < 2)
        builder_fail(builder, "the data must have at least two dimensions");
    Node *rest = make_product(builder->context, items_slice(buffer_shape(data), 1, rank_of(data)));
    return builder_reshape(builder, "flattened", data, LIST_OF(size_of(data, 0), rest));
}

static Node *pixel_shuffle(Builder *builder) {
    Node *data = builder_argument(builder, "data");
    int64_t factor = builder_integer(builder, "upscale_factor");
    int first = rank_of(data) - 3;
    if (first < 0 || factor < 1 || factor > INT32_MAX)
        builder_fail(builder, "it needs at least three dimensions and a positive upscale_factor");
    builder_require(builder, EQUAL(MODULO(size_of(data, -3), factor * factor), 0),
                    "the square of the factor must divide the channels");
    Node *sizes = LIST_OF(QUOTIENT(size_of(data, -3), factor * factor), TIMES(size_of(data, -2), factor),
                          TIMES(size_of(data, -1), factor));
    Node *axes = builder_axes(builder, items_splice(buffer_shape(data), first, 3, sizes));
    Node *y = item_of(axes, -2), *x = item_of(axes, -1);
    Node *channel = PLUS(TIMES(PLUS(TIMES(item_of(axes, -3), factor), MODULO(y, factor)), factor), MODULO(x, factor));
    Node *indices = items_splice(axes, first, 3, LIST_OF(channel, QUOTIENT(y, factor), QUOTIENT(x, factor)));
    return builder_stage(builder, "shuffled", axes, builder_load(builder, data, indices));
}

static Node *cross_entropy(Builder *builder) {
    Node *predictions = builder_argument(builder, "predictions"), *labels = builder_argument(builder, "labels");
    builder_require_same_dtype(builder, predictions, labels);
    builder_require_sizes(builder, labels, buffer_shape(predictions), "the labels must have the predictions' shape");
    Node *axes = builder_axes(builder, buffer_shape(predictions));
    Node *product = TIMES(builder_widen(builder_load(builder, predictions, axes)),
                          builder_widen(builder_load(builder, labels, axes)));
    Node *loss = MATH(NEGATE, REDUCE(NODE_ADD, axes, product));
    if (rank_of(predictions) > 1)
        loss = OVER(loss, CAST(loss->dtype, size_of(predictions, 0)));
    return builder_stage(builder, "loss", EMPTY_LIST, CAST(predictions->dtype, loss));
}

/* The weight of the target at the axes, or its weighted loss; zero if it is ignored. */
static Node *likelihood_term(Builder *builder, const Node *axes, int class_axis, bool is_loss) {
    Node *predictions = builder_argument(builder, "predictions"), *weights = builder_argument(builder, "weights");
    Node *target = CAST(DTYPE_INDEX, builder_load(builder, builder_argument(builder, "targets"), axes));
    Node *class = builder_checked_index(builder, target, size_of(predictions, class_axis));
    Node *term = weights ? LOAD(weights, class) : make_integer(builder->context, predictions->dtype, 1);
    term = builder_widen(term);
    if (is_loss) {
        Node *chosen = builder_load(builder, predictions, items_splice(axes, class_axis, 0, LIST_OF(class)));
        term = TIMES(MATH(NEGATE, builder_widen(chosen)), term);
    }
    return IF_THEN_ELSE(EQUAL(target, builder_integer(builder, "ignore_index")), 0, term);
}

static Node *negative_log_likelihood(Builder *builder) {
    enum { NONE, SUM, MEAN };
    Node *predictions = builder_argument(builder, "predictions"), *targets = builder_argument(builder, "targets");
    Node *weights = builder_argument(builder, "weights");
    int reduction = builder_choice(builder, "reduction", "none|sum|mean");
    int class_axis = builder_wrap_axis(builder, rank_of(predictions) > 1, rank_of(predictions));
    builder_require_float(builder, predictions);
    builder_require_integer(builder, targets);
    builder_require_sizes(builder, targets, items_splice(buffer_shape(predictions), class_axis, 1, NULL),
                          "the targets must have the predictions' shape without the classes");
    if (weights) {
        builder_require_same_dtype(builder, predictions, weights);
        builder_require_sizes(builder, weights, LIST_OF(size_of(predictions, class_axis)),
                              "there must be one weight for each class");
    }
    Node *axes = builder_axes(builder, buffer_shape(targets)), *loss = likelihood_term(builder, axes, class_axis, true);
    if (reduction == NONE)
        return builder_stage(builder, "loss", axes, CAST(predictions->dtype, loss));
    loss = REDUCE(NODE_ADD, axes, loss);
    if (reduction == MEAN) {
        axes = builder_axes(builder, buffer_shape(targets));
        Node *total = REDUCE(NODE_ADD, axes, likelihood_term(builder, axes, class_axis, false));
        loss = OVER(loss, builder_load(builder, builder_stage(builder, "total_weight", EMPTY_LIST, total), EMPTY_LIST));
    }
    return builder_stage(builder, "loss", EMPTY_LIST, CAST(predictions->dtype, loss));
}

const Operator NETWORK_OPERATORS[] = {
    {"nn.relu", "data", .build = relu},
    {"nn.relu6", "data", .flags = OPERATOR_ABBREVIATION, .respell = respell_relu6},
    {"nn.leakyrelu", "data, alpha:float=0.01", .build = activation, .variant = LEAKY_RELU},
    {"nn.prelu", "data, alpha, axis:int=1", .build = prelu},
    {"nn.gelu", "data", .build = activation, .variant = GELU},
    {"nn.gelu_tanh", "data", .build = activation, .variant = GELU_TANH},
    {"nn.selu", "data", .build = activation, .variant = SELU},
    {"nn.silu", "data", .build = activation, .variant = SILU},
    {"nn.softplus", "data, beta:float=1.0, threshold:float=20.0", .build = activation, .variant = SOFTPLUS},
    {"nn.dropout", "data, rate:float=0.5", .build = dropout},
    {"nn.batch_flatten", "data", .build = batch_flatten},
    {"nn.pixel_shuffle", "data, upscale_factor:int", .build = pixel_shuffle},
    {"nn.cross_entropy_with_logits", "predictions, labels", .build = cross_entropy},
    {"nn.nll_loss", "predictions, targets, weights=None, reduction:str='mean', ignore_index:int=-100",
     .build = negative_log_likelihood},
    {0},
};
