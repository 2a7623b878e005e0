/* The one-dimensional transforms of Winograd's F(tile, taps), which gives `tile` results of a window of `taps` from
 * `tile + taps - 1` multiplications, its span:
 *
 *     results = output(input(pixels) * filter(taps) * scales)
 */
#ifndef TENON_CORE_PLAN_WINOGRAD_TRANSFORMS_H
#define TENON_CORE_PLAN_WINOGRAD_TRANSFORMS_H

#include "core/ir/node.h"

enum { MOST_POINT_PAIRS = 3, LARGEST_SPAN = 2 * MOST_POINT_PAIRS + 2, VARIANT_COUNT = 4 };

/* `filter` takes the taps as a polynomial, and evaluates it at as many points as the span. They are zero if the span is
 * even, then each magnitude with both signs, and last infinity, where the polynomial gives its last tap. */
typedef struct {
    int tile, taps;
    double magnitudes[MOST_POINT_PAIRS];
} Variant;

/* The first only adds and subtracts, and so suits integers too. */
extern const Variant WINOGRAD_VARIANTS[VARIANT_COUNT];

/* F(1, 1), whose transforms change nothing. */
extern const Variant UNTRANSFORMED;

static inline int variant_span(const Variant *variant) {
    return variant->tile + variant->taps - 1;
}

double variant_point(const Variant *variant, int number); /* Zero stands for infinity too. */
double variant_scale(const Variant *variant, int number);

/* Builds the expressions of its results. */
typedef void Transform(const Variant *variant, Node *const *in, Node **out);
Transform input_transform, filter_transform, output_transform;

#endif
