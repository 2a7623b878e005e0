/* Float functions as formulas for any number of lanes. None relies on `fma` being fused. */
#ifndef TENON_TARGETS_LOWER_MATH_FORMULAS_H
#define TENON_TARGETS_LOWER_MATH_FORMULAS_H

#include "core/ir/notation.h"
#include "targets/lower/lower.h"

/* A literal of the same dtype. */
static inline Node *number_like(const Node *x, double number) {
    return make_float(x->context, x->dtype, number);
}

static inline Node *bits_of_float(Node *x) {
    return make_reinterpret(x->context, DTYPE_UINT(x->dtype.bits), x);
}

static inline Node *float_of_bits(Node *bits) {
    return make_reinterpret(bits->context, DTYPE_FLOAT(bits->dtype.bits), bits);
}

/* The constant coefficient comes first. */
static inline Node *polynomial(Node *x, const double *coefficients, size_t count) {
    Node *sum = number_like(x, coefficients[count - 1]);
    for (size_t i = count - 1; i--;)
        sum = MATH(MULTIPLY_ADD, sum, x, coefficients[i]);
    return sum;
}

/* Whether to use the formulas that work in float64. One element at a time, libm is as quick. */
static inline bool gains_from_float64(const Lowering *lowering, DataType dtype) {
    return dtype.bits == 32 && lowering->has_vectors && !lowering->runs_on_device;
}

/* activations.c: in float32, and within a few units in its last place. A sigmoid may have any dtype. */

Node *expand_exp(const Lowering *lowering, Node *x);
Node *expand_log(Node *x);
Node *expand_tanh(Node *x);
Node *expand_erf(Node *x);
Node *expand_sigmoid(Node *x);

/* periodic.c: in float32. A vector that has a huge argument goes to libm. */

Node *expand_wave(Node *wave); /* SIN, COS or TAN. */
Node *expand_remainder(Node *a, Node *b);

/* The rest take float32 values that have been widened to float64. They are good to about 32 bits, so that nearly every
 * result rounds to the nearest float32, and they give what C's functions give for zeros, infinities and NaN. */

/* powers.c */

Node *wide_exp2(Node *x);
Node *wide_expm1(Node *x);
Node *wide_log2(Node *x);
Node *wide_log10(Node *x);
Node *wide_log1p(Node *x);
Node *wide_pow(Node *x, Node *y);
Node *wide_sinh(Node *x);
Node *wide_cosh(Node *x);
Node *wide_asinh(Node *x);
Node *wide_acosh(Node *x);
Node *wide_atanh(Node *x);

/* angles.c */

Node *wide_asin(Node *x);
Node *wide_acos(Node *x);
Node *wide_atan(Node *x);
Node *wide_atan2(Node *y, Node *x);
Node *wide_hypot(Node *x, Node *y);

#endif
