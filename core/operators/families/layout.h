/* Layouts such as "NHWC" and "NCHW16c". An operator thinks in one canonical order of whole dimensions, and a layout
 * translates between that and a tensor's own dimensions. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_LAYOUT_H
#define TENON_CORE_OPERATORS_FAMILIES_LAYOUT_H

#include "core/operators/builder.h"

enum { MOST_SPATIAL = 3, MOST_LETTERS = MOST_SPATIAL + 2 };

/* A letter is a position in the canonical order. */
typedef struct {
    int letter_count, rank;
    int64_t blocks[MOST_LETTERS]; /* The size of each letter's inner part, or 0 if it has none. */
    struct {
        int letter;
        bool is_inner;
    } dimensions[2 * MOST_LETTERS];
} DataLayout;

/* Reads a `str` argument. The canonical order is the two `leading` letters and then the last `spatial` of "DHW". */
DataLayout layout_read(Builder *builder, const char *parameter, const char *leading, int spatial);

/* The canonical order itself. */
DataLayout layout_plain(int spatial);

/* A tensor's sizes, as a canonical LIST. It must have the layout's rank and blocks. */
Node *layout_sizes(Builder *builder, const DataLayout *layout, Node *buffer);

/* For canonical sizes, the LIST of a tensor's own, or new axes over it; and the canonical indices at such axes. */
Node *layout_shape(Builder *builder, const DataLayout *layout, const Node *sizes);
Node *layout_axes(Builder *builder, const DataLayout *layout, const Node *sizes);
Node *layout_indices(Builder *builder, const DataLayout *layout, const Node *axes);

Node *layout_load(Builder *builder, const DataLayout *layout, Node *buffer, const Node *indices);

#endif
