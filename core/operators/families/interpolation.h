/* An image's value between its pixels, as a weighted sum of neighbours. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_INTERPOLATION_H
#define TENON_CORE_OPERATORS_FAMILIES_INTERPOLATION_H

#include "core/operators/families/window.h"

enum { MOST_NEIGHBOURS = 4 };

/* The pixels that contribute along one dimension. */
typedef struct {
    int count;
    Node *indices[MOST_NEIGHBOURS]; /* They may lie outside the image. */
    Node *weights[MOST_NEIGHBOURS];
} Neighbours;

/* Around the point that is a `fraction` past the pixel `whole`. The cubic is Keys's, with that slope at distance 1. */
Neighbours neighbours_linear(Node *whole, Node *fraction);
Neighbours neighbours_cubic(Node *whole, Node *fraction, double slope);

/* Moves those outside a dimension of the size onto its nearer end. */
void neighbours_clamp(Neighbours *neighbours, Node *size);

/* The weighted sum, or maximum, over every combination of neighbours, which are given for each spatial dimension;
 * `leading` is a LIST of the batch and the channel. If `has_margin`, a pixel outside the image is zero; otherwise there
 * must be none. */
Node *interpolate(Builder *builder, const ImageOperand *image, const Node *leading, const Neighbours *neighbours,
                  bool has_margin, NodeKind combiner);

#endif
