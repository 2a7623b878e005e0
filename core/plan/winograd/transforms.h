/* The one-dimensional transforms of Winograd's F(2, 3) and F(4, 3). */
#ifndef TENON_CORE_PLAN_WINOGRAD_TRANSFORMS_H
#define TENON_CORE_PLAN_WINOGRAD_TRANSFORMS_H

#include "core/ir/node.h"

enum { TAPS = 3, LARGEST_SPAN = 6, VARIANT_COUNT = 2 };

/* Builds the expressions of its results from `tile + 2` inputs. */
typedef void Transform(Node *const *in, Node **out);

/* `tile` results are output(input(image) * (filter x taps)). */
typedef struct {
    int tile;
    Transform *input, *output;
    double filter[LARGEST_SPAN][TAPS];
} Variant;

extern const Variant WINOGRAD_VARIANTS[VARIANT_COUNT];

#endif
