/* Between an image and its patches. Patches are (batch, channel and tap, positions...), where the taps of a channel
 * are adjacent and in row-major order. */
#include "core/operators/families.h"
#include "core/operators/families/interpolation.h"

static Window read_window(Builder *builder, const Node *taps, const Node *sizes) {
    int rank = (int)taps->count;
    if (rank < 1 || rank > MOST_SPATIAL || (int)sizes->count != rank + 2)
        builder_fail(builder, "kernel_size must have a value for each of one to three spatial dimensions");
    Node *padding = builder_argument(builder, "padding");
    if ((int)builder_argument(builder, "strides")->count != rank ||
        (int)builder_argument(builder, "dilation")->count != rank || (int)padding->count != 2 * rank)
        builder_fail(builder, "strides and dilation must have %d values, and padding twice as many", rank);
    return window_read(builder, taps, sizes);
}

/* Adds each element of each patch, whose positions are flattened, to the pixel under it. */
static Node *fold(Builder *builder) {
    Context *context = builder->context;
    Node *data = builder_argument(builder, "data"), *kernel = builder_argument(builder, "kernel_size");
    builder_require_rank(builder, data, 3);
    Node *tap_count = make_product(context, kernel), *channels = QUOTIENT(size_of(data, 1), GREATEST(tap_count, 1));
    ImageOperand image = {
        .sizes = items_join(LIST_OF(size_of(data, 0), channels), builder_argument(builder, "output_size"))};
    Window window = read_window(builder, kernel, image.sizes);
    Node *positions = window_positions(builder, &window, &image), *axes = builder_axes(builder, image.sizes);
    builder_require(builder, EQUAL(TIMES(channels, tap_count), size_of(data, 1)),
                    "each channel must have a row for every tap");
    builder_require(builder, EQUAL(make_product(context, positions), size_of(data, 2)),
                    "there must be a column for every position of the window");
    Node *taps = window_taps(builder, &window), *places[MOST_SPATIAL], *is_covered = NULL;
    for (int i = 0; i < window.rank; i++) {
        const Slide *slide = &window.slides[i];
        Node *start = MINUS(PLUS(item_of(axes, i + 2), slide->before), TIMES(item_of(taps, i), slide->dilation));
        places[i] = QUOTIENT(start, slide->stride);
        is_covered =
            AND(is_covered, AND(EQUAL(MODULO(start, slide->stride), 0), INSIDE(places[i], item_of(positions, i))));
    }
    Node *row = PLUS(TIMES(item_of(axes, 1), tap_count), flatten_indices(context, kernel, taps->operands));
    Node *element = builder_widen(LOAD(data, item_of(axes, 0), row, flatten_indices(context, positions, places)));
    Node *sum = REDUCE(NODE_ADD, taps, IF_THEN_ELSE(is_covered, element, 0));
    return builder_stage(builder, "folded", axes, CAST(data->dtype, sum));
}

/* Samples each tap where an offset moves it. The offsets are (batch, group of channels, tap, dimension, positions...).
 */
static Node *deformed_unfold(Builder *builder) {
    Context *context = builder->context;
    Node *data = builder_argument(builder, "data"), *offsets = builder_argument(builder, "offsets");
    Node *kernel = builder_argument(builder, "kernel_size");
    builder_require_float(builder, data);
    builder_require_same_dtype(builder, data, offsets);
    Window window = read_window(builder, kernel, buffer_shape(data));
    ImageOperand image = {data, layout_plain(window.rank), buffer_shape(data)};
    builder_require_rank(builder, offsets, window.rank + 4);
    Node *positions = window_positions(builder, &window, &image), *tap_count = make_product(context, kernel);
    Node *groups = size_of(offsets, 1), *members = QUOTIENT(size_of(data, 1), GREATEST(groups, 1));
    builder_require(builder, EQUAL(TIMES(members, groups), size_of(data, 1)), "the groups must divide the channels");
    builder_require_sizes(builder, offsets,
                          items_join(LIST_OF(size_of(data, 0), groups, tap_count, INDEX(window.rank)), positions),
                          "there must be an offset for each tap, dimension and position");
    Node *axes =
        builder_axes(builder, items_join(LIST_OF(size_of(data, 0), TIMES(size_of(data, 1), tap_count)), positions));
    Node *channel = QUOTIENT(item_of(axes, 1), tap_count), *tap = MODULO(item_of(axes, 1), tap_count);
    Node *places = window_at(builder, &window, axes, builder_unflatten(builder, kernel, tap));
    Neighbours near[MOST_SPATIAL];
    for (int i = 0; i < window.rank; i++) {
        Node *at = items_splice(axes, 1, 1, LIST_OF(QUOTIENT(channel, GREATEST(members, 1)), tap, INDEX(i)));
        Node *offset = builder_widen(builder_load(builder, offsets, at));
        Node *x = PLUS(CAST(offset->dtype, MINUS(item_of(places, i), window.slides[i].before)), offset);
        near[i] = neighbours_linear(CAST(DTYPE_INDEX, MATH(FLOOR, x)), MINUS(x, MATH(FLOOR, x)));
    }
    Node *value = interpolate(builder, &image, LIST_OF(item_of(axes, 0), channel), near, true, NODE_ADD);
    return builder_stage(builder, "patches", axes, CAST(data->dtype, value));
}

#define STEPS "strides:ints, padding:ints, dilation:ints"

const Operator PATCH_OPERATORS[] = {
    {"nn.fold", "data, output_size:shape, kernel_size:shape, " STEPS, .build = fold},
    {"nn.deformed_unfold", "data, offsets, kernel_size:shape, " STEPS, .build = deformed_unfold},
    {0},
};
