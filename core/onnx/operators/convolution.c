/* Convolutions. */
#include "core/onnx/families.h"
#include "core/onnx/operators/activations.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/window.h"

#include <string.h>

static OnnxWindow read_window(OnnxCall *call, const Node *image, const Node *weight) {
    int rank = onnx_spatial_rank(call, image);
    onnx_require_rank(call, "W", weight, rank + 2, rank + 2);
    Node *stated = onnx_steps(call, "kernel_shape", rank, -1);
    for (int i = 0; i < rank && !node_is_integer(item_of(stated, i), -1); i++)
        relax_require(call->builder, EQUAL(tensor_size(weight, i + 2), item_of(stated, i)),
                      "kernel_shape must match the weight");
    return onnx_window(call, rank);
}

static Node *add_bias(OnnxCall *call, Node *image, Node *bias) {
    if (!bias)
        return image;
    onnx_require_rank(call, "B", bias, 1, 1);
    relax_require(call->builder, EQUAL(tensor_size(bias, 0), tensor_size(image, 1)),
                  "the bias must have one element for each channel");
    return R("add", image, onnx_along(call, bias, 1, tensor_rank(image)));
}

Node *onnx_convolve(OnnxCall *call, Node *image, Node *weight, Node *bias) {
    OnnxWindow window = read_window(call, image, weight);
    Node *result = R(text_format(call->context->arena, "nn.conv%dd", window.rank), image, weight, window.strides,
                     window.padding, window.dilations, INDEX(onnx_integer(call, "group", 1)));
    return add_bias(call, result, bias);
}

static Node *translate_convolution(OnnxCall *call) {
    Node *image = onnx_input(call, "X"), *weight = onnx_input(call, "W");
    return onnx_convolve(call, image, weight, onnx_input(call, "B"));
}

static Node *translate_fused(OnnxCall *call) {
    Node *result = translate_convolution(call), *addend = onnx_input(call, "Z");
    result = addend ? R("add", result, addend) : result;
    if (!onnx_has(call, "activation"))
        return result;
    const OnnxActivation *activation = onnx_activation(call, onnx_string(call, "activation", ""));
    const OnnxAttribute *given = onnx_attribute(call, "activation_params", ONNX_FLOATS);
    double parameters[] = {activation->defaults[0], activation->defaults[1]};
    for (size_t i = 0; given && i < given->floats.count && (int)i < activation->parameter_count; i++)
        parameters[i] = given->floats.items[i];
    return onnx_activate(call, activation, result, parameters[0], parameters[1]);
}

/* Patches */

static Node *mask_patches(OnnxCall *call, Node *patches, Node *mask, const Node *offsets) {
    Node *sizes = tensor_shape(offsets), *members = QUOTIENT(tensor_size(onnx_input(call, "X"), 1), item_of(sizes, 1));
    Node *shared = items_splice(items_splice(sizes, 3, 1, NULL), 2, 0, LIST_OF(INDEX(1)));
    Node *grouped = onnx_reshape(call, patches, items_splice(shared, 2, 1, LIST_OF(members)));
    return R("multiply", grouped, onnx_reshape(call, mask, shared));
}

static Node *read_groups(OnnxCall *call, const char *name) {
    return INDEX(onnx_in_range(call, name, onnx_integer(call, name, 1), 1, INT32_MAX));
}

/* A convolution of the sampled patches, with a window of one tap. */
static Node *translate_deformed(OnnxCall *call) {
    Node *image = onnx_input(call, "X"), *weight = onnx_input(call, "W"), *offsets = onnx_input(call, "offset");
    OnnxWindow window = read_window(call, image, weight);
    int rank = window.rank;
    onnx_require_rank(call, "offset", offsets, rank + 2, rank + 2);
    Node *kernel = items_slice(tensor_shape(weight), 2, rank + 2), *taps = make_product(call->context, kernel);
    Node *split = LIST_OF(read_groups(call, "offset_group"), taps, INDEX(rank));
    offsets = onnx_reshape(call, offsets, items_splice(tensor_shape(offsets), 1, 1, split));
    Node *patches = R("nn.deformed_unfold", image, offsets, kernel, window.strides, window.padding, window.dilations);
    Node *mask = onnx_input(call, "mask");
    if (mask)
        patches = onnx_reshape(call, mask_patches(call, patches, mask, offsets), tensor_shape(patches));
    Node *sizes = LIST_OF(tensor_size(weight, 0), TIMES(tensor_size(weight, 1), taps));
    weight = onnx_reshape(call, weight, items_join(sizes, items_repeat(INDEX(1), rank)));
    const char *spelling = text_format(call->context->arena, "nn.conv%dd(groups)", rank);
    Node *result = R(spelling, patches, weight, read_groups(call, "group"));
    return add_bias(call, result, onnx_input(call, "B"));
}

static Node *translate_fold(OnnxCall *call) {
    Node *size = onnx_sizes(call, onnx_indices(call, "image_shape"));
    Node *kernel = onnx_sizes(call, onnx_indices(call, "block_shape"));
    OnnxWindow window = onnx_window(call, (int)size->count);
    return R("nn.fold", onnx_input(call, "input"), size, kernel, window.strides, window.padding, window.dilations);
}

/* The transpose */

/* How much is cut from each end of the whole result along one dimension. A negative amount adds zeros. */
typedef struct {
    Node *before, *after, *size;
} Trim;

/* For a node that states the result's size, or has the strides imply it. */
static Trim find_trim(OnnxCall *call, const OnnxWindow *window, const Node *extra, int dimension) {
    Node *size = tensor_size(onnx_input(call, "X"), dimension + 2), *stride = item_of(window->strides, dimension);
    Node *taps = tensor_size(onnx_input(call, "W"), dimension + 2);
    Node *span = PLUS(TIMES(MINUS(taps, 1), item_of(window->dilations, dimension)), 1);
    Node *whole = PLUS(PLUS(TIMES(MINUS(size, 1), stride), span), item_of(extra, dimension));
    Trim trim = {.size = TIMES(size, stride)};
    const OnnxAttribute *stated = onnx_attribute(call, "output_shape", ONNX_INTEGERS);
    if (stated && stated->integers.count) {
        int skipped = stated->integers.count == (size_t)window->rank + 2 ? 2 : 0;
        trim.size = item_of(onnx_steps(call, "output_shape", window->rank + skipped, 0), dimension + skipped);
    }
    Node *total = MINUS(whole, trim.size);
    bool is_upper = !strcmp(onnx_string(call, "auto_pad", ""), "SAME_UPPER");
    trim.before = simplify(call->context, QUOTIENT(PLUS(GREATEST(total, 0), !is_upper), 2));
    trim.after = simplify(call->context, MINUS(total, trim.before));
    return trim;
}

static Node *convolve_transposed(OnnxCall *call, const OnnxWindow *window, Node *extra) {
    Node *image = onnx_input(call, "X"), *weight = onnx_input(call, "W");
    return R(text_format(call->context->arena, "nn.conv%dd_transpose", window->rank), image, weight, window->strides,
             window->padding, extra, window->dilations, INDEX(onnx_integer(call, "group", 1)));
}

/* Padding must be constant. Where the trim is not, the result is made a stride too long, and then sliced. */
static Node *convolve_and_trim(OnnxCall *call, OnnxWindow window, Node *extra) {
    Trim *trims = ARENA_NEW(call->context->arena, Trim, (size_t)window.rank);
    Node *befores = EMPTY_LIST, *afters = EMPTY_LIST;
    for (int i = 0; i < window.rank; i++) {
        trims[i] = find_trim(call, &window, extra, i);
        bool is_constant = trims[i].before->kind == NODE_INTEGER && trims[i].after->kind == NODE_INTEGER;
        befores = items_join(befores, LIST_OF(is_constant ? trims[i].before : INDEX(0)));
        afters = items_join(afters, LIST_OF(is_constant ? trims[i].after : MINUS(0, item_of(window.strides, i))));
    }
    window.padding = items_join(befores, afters);
    Node *result = convolve_transposed(call, &window, extra);
    for (int i = 0; i < window.rank; i++) {
        if (trims[i].after == item_of(afters, i) && trims[i].before == item_of(befores, i))
            continue;
        Node *start = relax_as_size(call->builder, trims[i].before);
        result = onnx_slice(call, result, i + 2, start, PLUS(start, trims[i].size));
    }
    return result;
}

static Node *translate_transposed(OnnxCall *call) {
    Node *image = onnx_input(call, "X");
    OnnxWindow window = read_window(call, image, onnx_input(call, "W"));
    Node *extra = onnx_steps(call, "output_padding", window.rank, 0);
    const OnnxAttribute *stated = onnx_attribute(call, "output_shape", ONNX_INTEGERS);
    bool is_trimmed = (stated && stated->integers.count) || window.padding->kind == NODE_STRING;
    Node *result = is_trimmed ? convolve_and_trim(call, window, extra) : convolve_transposed(call, &window, extra);
    return add_bias(call, result, onnx_input(call, "B"));
}

const OnnxOperator ONNX_CONVOLUTION_OPERATORS[] = {
    {"Conv", 1, "X, W, B?; group, " ONNX_WINDOW_ATTRIBUTES, translate_convolution, NULL},
    {"ConvTranspose", 1, "X, W, B?; group, output_padding, output_shape, " ONNX_WINDOW_ATTRIBUTES, translate_transposed,
     NULL},
    {"com.microsoft.FusedConv", 1, "X, W, B?, Z?; activation, activation_params, group, " ONNX_WINDOW_ATTRIBUTES,
     translate_fused, NULL},
    {"DeformConv", 19, "X, W, offset, B?, mask?; dilations, group, kernel_shape, offset_group, pads, strides",
     translate_deformed, NULL},
    {"Col2Im", 18, "input, image_shape, block_shape; dilations, pads, strides", translate_fold, NULL},
    {0},
};
