/* Norms. Their statistics are float32 or wider, whatever `stash_type` permits. */
#include "core/onnx/operators/normalization.h"

#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/window.h"

static double read_epsilon(OnnxCall *call) {
    return onnx_real(call, "epsilon", 1e-5);
}

static Node *widened(OnnxCall *call, Node *data) {
    DataType dtype = tensor_dtype(data);
    if (!dtype_is_float(dtype))
        ONNX_FAIL(call, "it needs floats, not %s", dtype_name(dtype).text);
    return onnx_widen(call, data);
}

/* Layer and RMS norms */

static Node *row_axes(OnnxCall *call, const Node *data, const OnnxNorm *norm) {
    return onnx_axis_range(call, onnx_axis(call, norm->axis, tensor_rank(data)), tensor_rank(data));
}

static bool is_within_row(const Node *tensor, const Node *row) {
    return !tensor || tensor_rank(tensor) <= (int)row->count;
}

static Node *broadcast(OnnxCall *call, Node *tensor, Node *sizes) {
    bool is_whole = tensor_rank(tensor) == (int)sizes->count && prove_equal(call->context, tensor_shape(tensor), sizes);
    return is_whole ? tensor : R("broadcast_to", tensor, sizes);
}

Node *onnx_normalize(OnnxCall *call, Node *data, const OnnxNorm *norm) {
    DataType dtype = tensor_dtype(data), result_dtype = tensor_dtype(norm->scale);
    Node *axes = row_axes(call, data, norm), *row = tensor_shape(data);
    row = make_shape(call->context, row->operands + row->count - axes->count, axes->count);
    bool scales = is_within_row(norm->scale, row) && dtype_equal(dtype, result_dtype);
    bool shifts = scales && norm->centres && norm->bias && is_within_row(norm->bias, row);
    Node *scale = scales ? broadcast(call, norm->scale, row) : R("ones", row, DTYPE(dtype)), *result;
    if (norm->centres) {
        Node *bias = shifts ? broadcast(call, norm->bias, row) : R("zeros", row, DTYPE(dtype));
        result = R("nn.layer_norm", data, scale, bias, axes, REAL(norm->epsilon));
    } else {
        result = R("nn.rms_norm", data, scale, axes, REAL(norm->epsilon));
    }
    if (!scales)
        result = R("multiply", onnx_cast(call, result, result_dtype), broadcast(call, norm->scale, tensor_shape(data)));
    return norm->bias && !shifts ? R("add", result, broadcast(call, norm->bias, tensor_shape(data))) : result;
}

Node *onnx_row_mean(OnnxCall *call, Node *data, const OnnxNorm *norm) {
    return R("mean", widened(call, data), row_axes(call, data, norm), BOOLEAN(true));
}

Node *onnx_row_inverse_deviation(OnnxCall *call, Node *data, const OnnxNorm *norm) {
    data = widened(call, data);
    Node *variance = norm->centres ? R("variance", data, row_axes(call, data, norm), BOOLEAN(true))
                                   : onnx_row_mean(call, R("square", data), norm);
    return R("rsqrt", R("add", variance, onnx_like(call, variance, norm->epsilon)));
}

static Node *translate_layer_norm(OnnxCall *call) {
    Node *data = onnx_input(call, "X"), *scale = onnx_input(call, "Scale");
    bool centres = call->row->variant;
    OnnxNorm norm = {scale, onnx_input(call, "B"), onnx_integer(call, "axis", -1), read_epsilon(call), centres};
    const OnnxElement *stash = onnx_element_type(call, "stash_type");
    DataType dtype = stash ? stash->dtype : DTYPE_FLOAT(32);
    size_t deviation_output = centres ? 2 : 1;
    if (centres && onnx_wants(call, 1))
        onnx_output(call, 1, onnx_cast(call, onnx_row_mean(call, data, &norm), dtype));
    if (onnx_wants(call, deviation_output))
        onnx_output(call, deviation_output, onnx_cast(call, onnx_row_inverse_deviation(call, data, &norm), dtype));
    return onnx_normalize(call, data, &norm);
}

/* Norms of channels */

static Node *translate_batch_norm(OnnxCall *call) {
    static const char *const PARAMETERS[] = {"scale", "B", "mean", "var"};
    enum { SCALE, BIAS, MEAN, VARIANCE };
    Node *given = onnx_input(call, "X"), *data = given, *parameters[COUNT_OF(PARAMETERS)];
    onnx_require_rank(call, "X", data, 1, MAXIMUM_RANK);
    bool is_flat = tensor_rank(data) == 1 || !onnx_integer(call, "spatial", 1);
    if (is_flat) {
        Node *features = make_product(call->context, items_slice(tensor_shape(data), 1, tensor_rank(data)));
        data = onnx_reshape(call, data, LIST_OF(tensor_size(data, 0), features));
    }
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++) {
        parameters[i] = onnx_input(call, PARAMETERS[i]);
        if (!dtype_equal(tensor_dtype(parameters[i]), tensor_dtype(data)))
            data = widened(call, data);
    }
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++)
        parameters[i] = onnx_cast(call, is_flat ? R("flatten", parameters[i]) : parameters[i], tensor_dtype(data));
    bool is_training = call->opset < 14 ? onnx_wants(call, 1) : onnx_integer(call, "training_mode", 0);
    Node *momentum = is_training ? REAL(1 - onnx_real(call, "momentum", 0.9)) : NULL;
    Node *results = R("nn.batch_norm(momentum, training)", data, parameters[SCALE], parameters[BIAS], parameters[MEAN],
                      parameters[VARIANCE], INDEX(1), REAL(read_epsilon(call)), momentum, BOOLEAN(is_training));
    Node *mean = onnx_input(call, "mean");
    for (int i = 1; is_training && i < (int)results->count; i++)
        onnx_output(call, (size_t)i,
                    onnx_reshape(call, onnx_cast(call, item_of(results, i), tensor_dtype(mean)), tensor_shape(mean)));
    return onnx_reshape(call, onnx_cast(call, item_of(results, 0), tensor_dtype(given)), tensor_shape(given));
}

static Node *translate_instance_norm(OnnxCall *call) {
    Node *data = onnx_input(call, "input"), *scale = onnx_input(call, "scale"), *bias = onnx_input(call, "B");
    onnx_require_rank(call, "input", data, 3, MAXIMUM_RANK);
    return R("nn.instance_norm", data, scale, bias, INDEX(1), onnx_axis_range(call, 2, tensor_rank(data)),
             REAL(read_epsilon(call)));
}

static Node *translate_group_norm(OnnxCall *call) {
    Node *data = onnx_input(call, "X"), *scale = onnx_input(call, "scale"), *bias = onnx_input(call, "bias");
    onnx_require_rank(call, "X", data, 2, MAXIMUM_RANK - 1);
    int64_t groups = onnx_required_integer(call, "num_groups");
    /* Before opset 21 the channels of a group shared their scale and bias. */
    if (call->opset < 21 && groups > 0) {
        Node *members = QUOTIENT(tensor_size(data, 1), groups), *split = LIST_OF(INDEX(groups), members);
        scale = R("flatten", R("broadcast_to", onnx_along(call, scale, 0, 2), split));
        bias = R("flatten", R("broadcast_to", onnx_along(call, bias, 0, 2), split));
    }
    return R("nn.group_norm", data, scale, bias, INDEX(groups), INDEX(1), onnx_axis_range(call, 2, tensor_rank(data)),
             REAL(read_epsilon(call)));
}

/* The window runs along the channels. */
static Node *translate_local_response(OnnxCall *call) {
    Node *given = onnx_input(call, "X"), *data = widened(call, given);
    onnx_require_rank(call, "X", data, 2, MAXIMUM_RANK);
    int64_t size = onnx_count(call, "size");
    Node *shape = tensor_shape(data), *places = make_product(call->context, items_slice(shape, 2, (int)shape->count));
    Node *squares = onnx_reshape(call, R("square", data), items_join(items_slice(shape, 0, 2), LIST_OF(places)));
    Node *sums = R("nn.sum_pool1d(padding, layout)", squares, INDEX(size), STRING("same_upper"), STRING("NWC"));
    Node *factor = onnx_like(call, data, onnx_real(call, "alpha", 1e-4) / (double)size);
    Node *scaled = R("multiply", onnx_reshape(call, sums, shape), factor);
    Node *base = R("add", scaled, onnx_like(call, data, onnx_real(call, "bias", 1)));
    Node *divisor = R("power", base, onnx_like(call, data, onnx_real(call, "beta", 0.75)));
    return onnx_cast(call, R("divide", data, divisor), tensor_dtype(given));
}

/* Norms without parameters */

static double read_order(OnnxCall *call) {
    int64_t order = onnx_integer(call, "p", 2);
    if (order < 1)
        ONNX_FAIL(call, "'p' must be positive");
    return (double)order;
}

Node *onnx_lp_terms(OnnxCall *call, Node *data) {
    double order = read_order(call);
    data = widened(call, data);
    if (order == 2)
        return R("square", data);
    return order == 1 ? R("abs", data) : R("power", R("abs", data), onnx_like(call, data, order));
}

Node *onnx_lp_root(OnnxCall *call, Node *sums) {
    double order = read_order(call);
    if (order == 2)
        return R("sqrt", sums);
    return order == 1 ? sums : R("power", sums, onnx_like(call, sums, 1 / order));
}

static Node *translate_lp_norm(OnnxCall *call) {
    Node *given = onnx_input(call, "input"), *data = widened(call, given), *zero = onnx_like(call, data, 0);
    int axis = onnx_axis(call, onnx_integer(call, "axis", -1), tensor_rank(data));
    Node *length = onnx_lp_root(call, R("sum", onnx_lp_terms(call, data), INDEX(axis), BOOLEAN(true)));
    Node *is_zero = R("equal", length, zero);
    return onnx_cast(call, R("where", is_zero, zero, R("divide", data, length)), tensor_dtype(given));
}

static Node *translate_mean_variance_norm(OnnxCall *call) {
    Node *given = onnx_input(call, "X"), *data = widened(call, given), *axes = onnx_indices(call, "axes");
    if (!axes)
        axes = LIST_OF(INDEX(0), INDEX(2), INDEX(3));
    axes = axes->count ? axes : NULL;
    Node *centred = R("subtract", data, R("mean", data, axes, BOOLEAN(true)));
    Node *deviation = R("sqrt", R("mean", R("square", centred), axes, BOOLEAN(true)));
    Node *divisor = R("add", deviation, onnx_like(call, data, onnx_real(call, "epsilon", 1e-9)));
    return onnx_cast(call, R("divide", centred, divisor), tensor_dtype(given));
}

/* It was dropped from the standard, but early image models begin with it. */
static Node *translate_image_scaler(OnnxCall *call) {
    Node *image = onnx_input(call, "input"), *biases = onnx_constants(call, "bias");
    onnx_require_rank(call, "input", image, 4, 4);
    Node *scaled = onnx_scale(call, image, onnx_real(call, "scale", 1));
    if (!biases)
        return scaled;
    relax_require(call->builder, EQUAL(tensor_size(image, 1), (int64_t)biases->count),
                  "'bias' must have a number for each channel");
    Node *shape = LIST_OF(INDEX(biases->count), INDEX(1), INDEX(1));
    return R("add", scaled, onnx_literal(call, tensor_dtype(image), shape, biases));
}

#define LAYER_ATTRIBUTES "axis, epsilon, stash_type"

const OnnxOperator ONNX_NORMALIZATION_OPERATORS[] = {
    {"LayerNormalization", 1, "X, Scale, B?; " LAYER_ATTRIBUTES, translate_layer_norm, "centres"},
    {"RMSNormalization", 1, "X, Scale; " LAYER_ATTRIBUTES, translate_layer_norm, NULL},
    {"SimplifiedLayerNormalization", 1, "X, Scale; " LAYER_ATTRIBUTES, translate_layer_norm, NULL},
    {"BatchNormalization", 7, "X, scale, B, mean, var; epsilon, momentum, spatial, training_mode", translate_batch_norm,
     NULL},
    {"InstanceNormalization", 1, "input, scale, B; epsilon", translate_instance_norm, NULL},
    {"GroupNormalization", 18, "X, scale, bias; epsilon, num_groups, stash_type", translate_group_norm, NULL},
    {"LRN", 1, "X; alpha, beta, bias, size", translate_local_response, NULL},
    {"LpNormalization", 1, "input; axis, p", translate_lp_norm, NULL},
    {"MeanVarianceNormalization", 9, "X; axes, epsilon", translate_mean_variance_norm, NULL},
    {"ImageScaler", 1, "input; bias, scale", translate_image_scaler, NULL},
    {0},
};
