/* The one-dimensional transforms of Winograd's F(2, 3) and F(4, 3). */
#ifndef TENON_CORE_PLAN_WINOGRAD_TRANSFORMS_H
#define TENON_CORE_PLAN_WINOGRAD_TRANSFORMS_H

#include "core/ir/node.h"

enum { TAPS = 3, LARGEST_SPAN = 6, VARIANT_COUNT = 2 };

/* Builds the expressions of its results from `tile + 2` inputs, or from a filter's taps. */
typedef void Transform(Node *const *in, Node **out);

/* `tile` results are output(input(image) * filter(taps) * scales). `filter` takes the taps as a polynomial, and
 * evaluates it at the points. The last is infinity, where that gives the last tap; it is listed as zero. */
typedef struct {
    int tile;
    Transform *input, *filter, *output;
    double points[LARGEST_SPAN], scales[LARGEST_SPAN];
} Variant;

extern const Variant WINOGRAD_VARIANTS[VARIANT_COUNT];

#endif
