/* Resize and Upsample, as a pass along each axis that changes. Sizes and source positions come from float32 scales,
 * rounded at the steps where ONNX Runtime rounds; where that cannot show, the positions are exact fractions instead. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

#include <math.h>
#include <string.h>

/* A scale that is a multiple of 1 / FINEST_FRACTION gives sizes by integer arithmetic. */
enum { FINEST_FRACTION = 64, LARGEST_PLAIN_SCALE = 1 << 16 };

typedef enum { NEAREST, LINEAR, CUBIC, BILINEAR } Mode;

typedef struct {
    int axis;
    Node *size, *count; /* Before and after. */
    Node *scale;        /* A float32 vector of one element; NULL if it is exactly `count / size`. */
    Node *region;       /* For a crop, a vector of its start and end. */
} ResizedAxis;

typedef LIST(ResizedAxis) ResizedAxes;

static Mode read_mode(OnnxCall *call) {
    Mode mode = (Mode)onnx_choice(call, "mode", "nearest|linear|cubic|bilinear");
    return mode == BILINEAR ? LINEAR : mode;
}

static const char *read_transformation(OnnxCall *call) {
    return onnx_string(call, "coordinate_transformation_mode", call->opset < 11 ? "asymmetric" : "half_pixel");
}

/* A vector of that length; or NULL if it is left out or empty. */
static Node *read_vector(OnnxCall *call, const char *name, size_t length) {
    Node *vector = onnx_input(call, name);
    if (!vector || node_is_integer(make_product(call->context, tensor_shape(vector)), 0))
        return NULL;
    onnx_require_rank(call, name, vector, 1, 1);
    relax_require(call->builder, EQUAL(tensor_size(vector, 0), length),
                  text_format(call->context->arena, "'%s' must have %zu values", name, length));
    return onnx_reshape(call, vector, LIST_OF(INDEX((int64_t)length)));
}

static Node *as_floats(OnnxCall *call, const Node *sizes) {
    Node *shape = make_shape(call->context, sizes->operands, sizes->count);
    return onnx_cast(call, R("shape_to_tensor", shape), DTYPE_FLOAT(32));
}

/* The size times the scale and then plus `bias`, rounded down. */
static Node *scaled_size(OnnxCall *call, const ResizedAxis *pass, double bias) {
    Node *product = R("multiply", as_floats(call, LIST_OF(pass->size)), pass->scale);
    if (bias != 0)
        product = R("add", product, onnx_like(call, product, bias));
    Node *counts = relax_read_elements(call->builder, onnx_cast(call, product, DTYPE_INDEX));
    return relax_as_size(call->builder, item_of(counts, 0));
}

static void set_constant_scale(OnnxCall *call, ResizedAxis *pass, double scale) {
    if (!(scale > 0))
        ONNX_FAIL(call, "a scale must be positive, but one is %g", scale);
    pass->scale = onnx_literal(call, DTYPE_FLOAT(32), LIST_OF(INDEX(1)), LIST_OF(REAL(scale)));
    double parts = scale * FINEST_FRACTION;
    if (scale > LARGEST_PLAIN_SCALE || parts != floor(parts)) {
        pass->count = scaled_size(call, pass, 0);
        return;
    }
    Node *top = TIMES(pass->size, (int64_t)parts);
    pass->count = simplify(call->context, QUOTIENT(top, FINEST_FRACTION));
    if (prove(call->context, EQUAL(MODULO(top, FINEST_FRACTION), 0)))
        pass->scale = NULL;
}

static void set_scales(OnnxCall *call, ResizedAxes *passes, Node *scales) {
    scales = onnx_cast(call, scales, DTYPE_FLOAT(32));
    Node *known = relax_known_elements(call->builder, scales);
    for (size_t i = 0; i < passes->count; i++) {
        ResizedAxis *pass = &passes->items[i];
        if (node_is(known->operands[i], NODE_FLOAT)) {
            set_constant_scale(call, pass, known->operands[i]->value.real);
        } else {
            pass->scale = onnx_slice(call, scales, 0, INDEX((int64_t)i), INDEX((int64_t)i + 1));
            pass->count = scaled_size(call, pass, 0);
        }
    }
}

static Node *ratio_of(OnnxCall *call, const ResizedAxis *pass) {
    return R("divide", as_floats(call, LIST_OF(pass->count)), as_floats(call, LIST_OF(pass->size)));
}

static bool has_exact_ratio(OnnxCall *call, const ResizedAxis *pass) {
    for (int factor = 1; factor <= FINEST_FRACTION; factor *= 2)
        if (prove_equal(call->context, pass->count, TIMES(pass->size, factor)))
            return true;
    return pass->size->kind == NODE_INTEGER && pass->count->kind == NODE_INTEGER && pass->size->value.integer &&
           pass->count->value.integer % pass->size->value.integer == 0;
}

static void set_sizes(OnnxCall *call, ResizedAxes *passes, const Node *sizes) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = onnx_choice(call, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    Node *common = NULL;
    for (size_t i = 0; i < passes->count; i++) {
        ResizedAxis *pass = &passes->items[i];
        pass->count = relax_as_size(call->builder, sizes->operands[i]);
        if (policy != STRETCH)
            common = common ? R(policy == NOT_LARGER ? "minimum" : "maximum", common, ratio_of(call, pass))
                            : ratio_of(call, pass);
        else if (read_mode(call) == NEAREST && !has_exact_ratio(call, pass))
            pass->scale = ratio_of(call, pass);
    }
    for (size_t i = 0; common && i < passes->count; i++) {
        passes->items[i].scale = common;
        passes->items[i].count = scaled_size(call, &passes->items[i], 0.5);
    }
}

static void set_regions(OnnxCall *call, ResizedAxes *passes) {
    Node *regions = read_vector(call, "roi", 2 * passes->count);
    if (!regions)
        ONNX_FAIL(call, "a crop needs the input 'roi'");
    for (size_t i = 0; i < passes->count; i++) {
        Node *ends = LIST_OF(INDEX((int64_t)i), INDEX((int64_t)(passes->count + i)));
        Node *region = R("take(axis)", regions, onnx_literal(call, DTYPE_INDEX, LIST_OF(INDEX(2)), ends), INDEX(0));
        Node *known = relax_known_elements(call->builder, region), *start = item_of(known, 0), *end = item_of(known, 1);
        bool is_whole = node_is(start, NODE_FLOAT) && node_is(end, NODE_FLOAT) && start->value.real == 0 &&
                        end->value.real == 1 && passes->items[i].size == passes->items[i].count;
        passes->items[i].region = is_whole ? NULL : region;
        passes->items[i].scale = is_whole ? NULL : passes->items[i].scale;
    }
}

static Node *read_scales(OnnxCall *call, size_t count) {
    if (onnx_is_given(onnx_value(call, "scales")) || !onnx_has(call, "scales"))
        return read_vector(call, "scales", count);
    Node *numbers = onnx_constants(call, "scales");
    if (numbers->count != count)
        ONNX_FAIL(call, "'scales' must have %zu values", count);
    return onnx_literal(call, DTYPE_FLOAT(32), LIST_OF(INDEX((int64_t)count)), numbers);
}

static ResizedAxes read_passes(OnnxCall *call, const Node *data) {
    ResizedAxes passes = {0};
    Node *axes = onnx_axes(call, "axes", tensor_rank(data));
    axes = axes && axes->count ? axes : onnx_first_axes(call, tensor_rank(data));
    NODE_FOR_EACH (item, axes) {
        int axis = (int)(*item)->value.integer;
        LIST_PUSH(call->context->arena, &passes, (ResizedAxis){axis, .size = tensor_size(data, axis)});
    }
    Node *scales = read_scales(call, passes.count), *sizes = read_vector(call, "sizes", passes.count);
    if (!scales == !sizes)
        ONNX_FAIL(call, "it needs either 'scales' or 'sizes', and not both");
    if (scales)
        set_scales(call, &passes, scales);
    else if (dtype_is_integer(tensor_dtype(sizes)))
        set_sizes(call, &passes, relax_read_elements(call->builder, sizes));
    else
        ONNX_FAIL(call, "'sizes' must hold integers");
    if (!strcmp(read_transformation(call), "tf_crop_and_resize"))
        set_regions(call, &passes);
    return passes;
}

static Node *resize_along(OnnxCall *call, Node *data, const ResizedAxis *pass) {
    static const char *const METHODS[] = {[NEAREST] = "nearest_neighbor", [LINEAR] = "linear", [CUBIC] = "cubic"};
    if (!pass->scale && !pass->region && prove_equal(call->context, pass->size, pass->count))
        return data;
    onnx_choice(call, "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil");
    const char *rounding =
        onnx_string(call, "nearest_mode", call->opset < 11 ? "ceil_if_shrinking" : "round_prefer_floor");
    return R("image.resize_axis", data, LIST_OF(pass->count), pass->scale, pass->region, INDEX(pass->axis),
             STRING(METHODS[read_mode(call)]), STRING(read_transformation(call)), STRING(rounding),
             REAL(onnx_real(call, "cubic_coeff_a", -0.75)), INDEX(onnx_integer(call, "exclude_outside", 0)),
             REAL(onnx_real(call, "extrapolation_value", 0)), BOOLEAN(onnx_integer(call, "antialias", 0)));
}

/* The pass along the last axis gathers, so it runs while the tensor is smallest. */
static Node *run_passes(OnnxCall *call, Node *data, const ResizedAxes *passes) {
    bool shrinks = false;
    LIST_FOR_EACH (pass, passes)
        shrinks |= pass->size != pass->count && prove(call->context, AT_MOST(pass->count, pass->size));
    for (size_t i = 0; i < passes->count; i++)
        data = resize_along(call, data, &passes->items[shrinks ? i : passes->count - 1 - i]);
    return data;
}

static Node *translate_resize(OnnxCall *call) {
    Node *data = onnx_input(call, "X");
    onnx_require_rank(call, "X", data, 1, MAXIMUM_RANK);
    ResizedAxes passes = read_passes(call, data);
    if (read_mode(call) == NEAREST)
        return run_passes(call, data, &passes);
    DataType dtype = tensor_dtype(data);
    Node *result = run_passes(call, onnx_cast(call, data, DTYPE_FLOAT(dtype.bits == 64 ? 64 : 32)), &passes);
    /* ONNX Runtime truncates integers after a plain linear pass, and otherwise rounds them. */
    bool rounds = !dtype_is_float(dtype) && (read_mode(call) == CUBIC || onnx_integer(call, "antialias", 0));
    return onnx_cast(call, rounds ? R("round", result) : result, dtype);
}

const OnnxOperator ONNX_RESIZE_OPERATORS[] = {
    {"Upsample", 7, "X; mode, scales", translate_resize, NULL},
    {"Upsample", 9, "X, scales; mode", translate_resize, NULL},
    {"Resize", 10, "X, scales; mode", translate_resize, NULL},
    {"Resize", 11,
     "X, roi?, scales?, sizes?; antialias, axes, coordinate_transformation_mode, cubic_coeff_a, exclude_outside, "
     "extrapolation_value, keep_aspect_ratio_policy, mode, nearest_mode",
     translate_resize, NULL},
    {0},
};
