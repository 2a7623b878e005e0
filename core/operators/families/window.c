/* A sliding window never tests for the image's edge. Padding is a stage of its own, and the window reads that at
 * `position * stride + tap * dilation`. Three taps with a stride of 2 over 5 pixels, padded by 1 on each side:
 *
 *     padded    _ 0 1 2 3 4 _
 *     windows   [_ 0 1]  [1 2 3]  [3 4 _] */
#include "core/operators/families/window.h"

ImageOperand image_read(Builder *builder, const char *tensor, const char *layout, const char *leading, int spatial) {
    ImageOperand image = {builder_argument(builder, tensor), layout_read(builder, layout, leading, spatial), NULL};
    image.sizes = layout_sizes(builder, &image.layout, image.buffer);
    return image;
}

Node *image_load(Builder *builder, const ImageOperand *image, const Node *indices) {
    return layout_load(builder, &image->layout, image->buffer, indices);
}

ImageOperand image_stage(Builder *builder, const char *name, const DataLayout *layout, Node *axes, Node *value) {
    Node *buffer = builder_stage(builder, name, axes, value);
    return (ImageOperand){buffer, *layout, layout_sizes(builder, layout, buffer)};
}

static int64_t read_step(Builder *builder, const char *name, int dimension) {
    int64_t step = item_of(builder_argument(builder, name), dimension)->value.integer;
    if (step < 1 || step > INT32_MAX)
        builder_fail(builder, "%s must be between 1 and %d", name, INT32_MAX);
    return step;
}

/* Pads so that the window fits once for each stride that starts in the image. */
static void pad_to_same(Builder *builder, Slide *slide, Node *size) {
    enum { SAME_UPPER, SAME_LOWER };
    bool is_lower = builder_choice(builder, "padding", "same_upper|same_lower") == SAME_LOWER;
    slide->positions = simplify(builder->context, CEILING_QUOTIENT(size, slide->stride));
    Node *reach = PLUS(TIMES(MINUS(slide->positions, 1), slide->stride), slide_span(slide));
    Node *total = simplify(builder->context, GREATEST(MINUS(reach, size), 0));
    slide->before = simplify(builder->context, QUOTIENT(PLUS(total, is_lower), 2));
    slide->after = simplify(builder->context, MINUS(total, slide->before));
}

Window window_read(Builder *builder, const Node *taps, const Node *sizes) {
    Window window = {.rank = (int)taps->count};
    Node *padding = builder_argument(builder, "padding");
    for (int i = 0; i < window.rank; i++) {
        builder_require(builder, GREATER(item_of(taps, i), 0), "the window must not be empty");
        Slide *slide = &window.slides[i];
        *slide = (Slide){item_of(taps, i), .stride = read_step(builder, "strides", i),
                         .dilation = read_step(builder, "dilation", i)};
        if (padding->kind == NODE_STRING) {
            pad_to_same(builder, slide, item_of(sizes, i + 2));
        } else {
            slide->before = item_of(padding, i);
            slide->after = item_of(padding, window.rank + i);
        }
    }
    return window;
}

Node *slide_span(const Slide *slide) {
    return PLUS(TIMES(MINUS(slide->taps, 1), slide->dilation), 1);
}

Node *window_positions(Builder *builder, const Window *window, const ImageOperand *image) {
    Node *counts[MOST_SPATIAL];
    for (int i = 0; i < window->rank; i++) {
        const Slide *slide = &window->slides[i];
        Node *padded = PLUS(item_of(image->sizes, i + 2), PLUS(slide->before, slide->after));
        counts[i] =
            slide->positions ? slide->positions : PLUS(QUOTIENT(MINUS(padded, slide_span(slide)), slide->stride), 1);
    }
    return make_list(builder->context, counts, (size_t)window->rank);
}

Node *padding_spares(Builder *builder, Node *index, Node *size, Node *before, Node *after) {
    Node *low = prove(builder->context, AT_MOST(before, 0)) ? NULL : AT_LEAST(index, before);
    Node *high = prove(builder->context, AT_MOST(after, 0)) ? NULL : LESS(index, PLUS(size, before));
    return AND(low, high);
}

static bool is_vast(const Node *width) {
    return width->kind == NODE_INTEGER &&
           (width->value.integer > INT64_MAX / 4 || width->value.integer < INT64_MIN / 4);
}

Node *padded_size(Builder *builder, Node *size, Node *before, Node *after) {
    if (is_vast(before) || is_vast(after))
        builder_fail(builder, "the padding is too large");
    Node *padded = PLUS(size, PLUS(before, after));
    builder_require(builder, AT_LEAST(padded, 0), "negative padding must not crop more than there is");
    return padded;
}

Window window_close_gaps(Builder *builder, Window window, const Node *positions) {
    for (int i = 0; i < window.rank; i++) {
        Slide *slide = &window.slides[i];
        const Node *count = simplify(builder->context, item_of(positions, i));
        bool is_short =
            count->kind == NODE_INTEGER && count->value.integer > 0 && count->value.integer < slide->dilation;
        int64_t reach = is_short ? (count->value.integer - 1) * slide->stride + 1 : slide->dilation;
        if (reach < slide->dilation && prove(builder->context, GREATER(PLUS(slide->before, slide->after), 0))) {
            slide->gap = slide->dilation - reach;
            slide->dilation = reach;
        }
    }
    return window;
}

ImageOperand window_pad(Builder *builder, const Window *window, const ImageOperand *image, Node *fill) {
    Context *context = builder->context;
    Node *sizes = image->sizes, *condition = NULL;
    bool is_padded = false;
    for (int i = 0; i < window->rank; i++) {
        const Slide *slide = &window->slides[i];
        is_padded |= !prove(context, AND(EQUAL(slide->before, 0), EQUAL(slide->after, 0)));
        Node *size = padded_size(builder, item_of(sizes, i + 2), slide->before, slide->after);
        sizes = node_with(context, sizes, (size_t)i + 2, slide->gap ? TIMES(slide->taps, slide->dilation) : size);
    }
    if (!is_padded)
        return *image;
    Node *axes = layout_axes(builder, &image->layout, sizes), *indices = layout_indices(builder, &image->layout, axes);
    for (int i = 0; i < window->rank; i++) {
        const Slide *slide = &window->slides[i];
        Node *index = item_of(indices, i + 2);
        index = slide->gap ? PLUS(index, TIMES(QUOTIENT(index, slide->dilation), slide->gap)) : index;
        condition =
            AND(condition, padding_spares(builder, index, item_of(image->sizes, i + 2), slide->before, slide->after));
        indices = node_with(context, indices, (size_t)i + 2, MINUS(index, slide->before));
    }
    Node *value = image_load(builder, image, indices);
    return image_stage(builder, "padded", &image->layout, axes,
                       condition ? IF_THEN_ELSE(condition, value, fill) : value);
}

Node *window_taps(Builder *builder, const Window *window) {
    Node *taps[MOST_SPATIAL];
    for (int i = 0; i < window->rank; i++)
        taps[i] = AXIS("tap", window->slides[i].taps);
    return make_list(builder->context, taps, (size_t)window->rank);
}

Node *window_at(Builder *builder, const Window *window, const Node *indices, const Node *taps) {
    Node *places[MOST_SPATIAL];
    for (int i = 0; i < window->rank; i++)
        places[i] = PLUS(TIMES(item_of(indices, i + 2), window->slides[i].stride),
                         TIMES(item_of(taps, i), window->slides[i].dilation));
    return make_list(builder->context, places, (size_t)window->rank);
}
