/* Powers, logarithms and the hyperbolic functions. All come from one exponential and one logarithm, which stay accurate
 * near zero and near one. The coefficients are Taylor's. */
#include "targets/lower/math/formulas.h"

#include <float.h>
#include <math.h>

/* (exp(r) - 1) / r for |r| <= ln(2) / 2. */
static const double EXPM1[] = {1,         1 / 2.0,    1 / 6.0,     1 / 24.0,    1 / 120.0,
                               1 / 720.0, 1 / 5040.0, 1 / 40320.0, 1 / 362880.0};

/* log((1 + s) / (1 - s)) / s in powers of s^2. A power multiplies its error by up to a hundred, so it is longer. */
static const double LOGARITHM[] = {2, 2 / 3.0, 2 / 5.0, 2 / 7.0, 2 / 9.0, 2 / 11.0, 2 / 13.0, 2 / 15.0};

enum { FRACTION_BITS = DBL_MANT_DIG - 1, EXPONENT_BIAS = DBL_MAX_EXP - 1 };

/* Arguments are clamped to this. exp(200) is far beyond float32, and even its square is well within float64. */
enum { LARGEST_EXPONENT = 200 };

/* Adding this leaves a whole number in the low bits. */
#define MAGIC 0x1p52

/* exp(x) - offset, which is 0 or 1. With x = n ln 2 + r, that is 2^n * (exp(r) - 1) + (2^n - offset). */
static Node *exponential(Node *x, double offset) {
    x = LEAST(GREATEST(x, -LARGEST_EXPONENT), LARGEST_EXPONENT);
    Node *magic = number_like(x, MAGIC + EXPONENT_BIAS), *shifted = MATH(MULTIPLY_ADD, x, M_LOG2E, magic);
    Node *r = MATH(MULTIPLY_ADD, MINUS(shifted, magic), -M_LN2, x);
    Node *power = float_of_bits(MATH(SHIFT_LEFT, bits_of_float(shifted), FRACTION_BITS));
    Node *rise = TIMES(r, polynomial(r, EXPM1, COUNT_OF(EXPM1)));
    return MATH(MULTIPLY_ADD, rise, power, offset ? MINUS(power, offset) : power);
}

/* log(x), as n ln 2 + log(1 + f) where x = 2^n (1 + f). `excess` is x - 1 before x was rounded, or NULL. */
static Node *logarithm(Node *x, Node *excess) {
    const int64_t one = (int64_t)EXPONENT_BIAS << FRACTION_BITS, root_of_half = 0x3fe6a09e667f3bcd;
    const int64_t magic = one + ((int64_t)FRACTION_BITS << FRACTION_BITS);
    Node *bits = bits_of_float(x), *biased = MATH(SHIFT_RIGHT, PLUS(bits, one - root_of_half), FRACTION_BITS);
    Node *n = MINUS(float_of_bits(PLUS(biased, magic)), MAGIC + EXPONENT_BIAS);
    Node *f = MINUS(float_of_bits(PLUS(MINUS(bits, MATH(SHIFT_LEFT, biased, FRACTION_BITS)), one)), 1);
    f = excess ? SELECT(EQUAL(n, 0), excess, f) : f;
    Node *s = OVER(f, PLUS(f, 2));
    Node *result = MATH(MULTIPLY_ADD, n, M_LN2, TIMES(s, polynomial(TIMES(s, s), LOGARITHM, COUNT_OF(LOGARITHM))));
    result = SELECT(LESS(x, INFINITY), result, x);
    return SELECT(GREATER(x, 0), result, SELECT(EQUAL(x, 0), -INFINITY, number_like(x, NAN)));
}

static Node *logarithm_past_one(Node *excess) {
    return logarithm(PLUS(excess, 1), excess);
}

Node *wide_exp2(Node *x) {
    return exponential(TIMES(x, M_LN2), 0);
}

Node *wide_expm1(Node *x) {
    return MATH(COPYSIGN, exponential(x, 1), x);
}

Node *wide_log2(Node *x) {
    return TIMES(logarithm(x, NULL), M_LOG2E);
}

Node *wide_log10(Node *x) {
    return TIMES(logarithm(x, NULL), M_LOG10E);
}

Node *wide_log1p(Node *x) {
    return MATH(COPYSIGN, logarithm_past_one(x), x);
}

/* An odd exponent keeps the base's sign, and a fraction makes no number of a finite negative base. */
Node *wide_pow(Node *x, Node *y) {
    const double even_from = 0x1p24;
    Node *base = MATH(ABS, x), *is_one = OR(EQUAL(y, 0), EQUAL(base, 1));
    Node *size = exponential(SELECT(is_one, 0, TIMES(y, logarithm(base, NULL))), 0);
    Node *count = LEAST(MATH(ABS, y), even_from), *shifted = PLUS(count, MAGIC);
    Node *sign = MATH(BITWISE_AND, MATH(SHIFT_LEFT, bits_of_float(shifted), 63), bits_of_float(x));
    Node *of_whole = float_of_bits(MATH(BITWISE_OR, bits_of_float(size), sign));
    Node *of_fraction = SELECT(AND(LESS(x, 0), GREATER(x, -INFINITY)), NAN, size);
    return SELECT(EQUAL(MINUS(shifted, MAGIC), count), of_whole, of_fraction);
}

Node *wide_sinh(Node *x) {
    Node *rise = exponential(MATH(ABS, x), 1);
    return MATH(COPYSIGN, TIMES(PLUS(rise, OVER(rise, PLUS(rise, 1))), 0.5), x);
}

Node *wide_cosh(Node *x) {
    Node *power = exponential(x, 0);
    return TIMES(PLUS(power, OVER(1, power)), 0.5);
}

Node *wide_asinh(Node *x) {
    Node *root = MATH(SQRT, PLUS(TIMES(x, x), 1));
    return MATH(COPYSIGN, logarithm_past_one(PLUS(MATH(ABS, x), MINUS(root, 1))), x);
}

Node *wide_acosh(Node *x) {
    return SELECT(LESS(x, 1), NAN, logarithm(PLUS(x, MATH(SQRT, MINUS(TIMES(x, x), 1))), NULL));
}

Node *wide_atanh(Node *x) {
    Node *size = MATH(ABS, x);
    return MATH(COPYSIGN, TIMES(logarithm_past_one(OVER(PLUS(size, size), MINUS(1, size))), 0.5), x);
}
