/* What convolution and pooling share: a window that slides over the padded spatial dimensions of an image. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_WINDOW_H
#define TENON_CORE_OPERATORS_FAMILIES_WINDOW_H

#include "core/operators/families/layout.h"

/* A tensor that is indexed as (batch, channel, spatial...). */
typedef struct {
    Node *buffer;
    DataLayout layout;
    Node *sizes; /* Canonical. */
} ImageOperand;

typedef struct {
    Node *taps;
    Node *before, *after; /* Padding. A negative amount crops. */
    int64_t stride, dilation;
    Node *positions; /* How many times the window fits, if the padding was derived from that; or NULL. */
    int64_t gap;     /* The padded image leaves out this many pixels after each `dilation`. */
} Slide;

typedef struct {
    int rank;
    Slide slides[MOST_SPATIAL];
} Window;

/* Reads a tensor and the argument that names its layout; see `layout_read`. */
ImageOperand image_read(Builder *builder, const char *tensor, const char *layout, const char *leading, int spatial);
Node *image_load(Builder *builder, const ImageOperand *image, const Node *indices);

/* A stage whose axes came from `layout_axes`. */
ImageOperand image_stage(Builder *builder, const char *name, const DataLayout *layout, Node *axes, Node *value);

/* Reads the arguments `strides`, `padding` and `dilation`, for a window with the LIST of sizes that slides over an
 * image of those canonical sizes. */
Window window_read(Builder *builder, const Node *taps, const Node *sizes);

/* From the first tap to the last, inclusive. */
Node *slide_span(const Slide *slide);

/* How many times the window fits in each spatial dimension, as a LIST. */
Node *window_positions(Builder *builder, const Window *window, const ImageOperand *image);

/* A size with padding on both sides, which must leave it not negative. */
Node *padded_size(Builder *builder, Node *size, Node *before, Node *after);

/* The condition that an index into padded data lies in the data itself; NULL if there is no padding to lie in. */
Node *padding_spares(Builder *builder, Node *index, Node *size, Node *before, Node *after);

/* Where taps lie so far apart that no position reads the padding between them, leaves that out. Only `window_pad` and
 * `window_at` may be given the result. `positions` is what `window_positions` gave. */
Window window_close_gaps(Builder *builder, Window window, const Node *positions);

/* The image with its padding, which holds `fill`. It is the image itself if there is none. */
ImageOperand window_pad(Builder *builder, const Window *window, const ImageOperand *image, Node *fill);

/* New axes over the taps; and the spatial indices in the padded image of those taps, for canonical result indices. */
Node *window_taps(Builder *builder, const Window *window);
Node *window_at(Builder *builder, const Window *window, const Node *indices, const Node *taps);

#endif
