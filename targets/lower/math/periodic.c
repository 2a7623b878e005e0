/* The functions that take whole periods off their argument, such as the sine. In float64 that is exact while the
 * periods are few, and a short polynomial does the rest. Larger arguments go to libm.
 *
 *     sin(10)  =  sin(3 pi + 0.575)  =  -sin(0.575) */
#include "targets/lower/math/formulas.h"

#include <math.h>

/* sin(r) / r in powers of r^2, by Taylor. In float64 it is within a fiftieth of float32's last place up to pi / 2. */
static const double SINE[] = {1, -1 / 6.0, 1 / 120.0, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0, 1 / 6227020800.0};

/* Pi in two parts. Below the limit, the first one's product with a count of half turns is exact. */
#define PI_HIGH 0x1.921fb544p1
#define PI_LOW 0x1.0b4611a626331p-33
enum { LARGEST_ANGLE = 1 << 16 };

/* Below this, a whole quotient's product with a float32 fits a float64. */
#define LARGEST_QUOTIENT 0x1p28

/* libm is called only for a vector in which some lane is not small. */
static Node *or_libm(Node *is_small, Node *formula, Node *call) {
    Node *are_small = NULL;
    for (int lane = 0; lane < is_small->dtype.lanes; lane++)
        are_small =
            AND(are_small, is_small->dtype.lanes == 1 ? is_small : make_shuffle(call->context, &is_small, 1, &lane, 1));
    return SELECT(is_small, formula, IF_THEN_ELSE(are_small, number_like(call, 0), call));
}

/* A float64, and a uint32 whose lowest bit says whether to negate it. */
typedef struct {
    Node *value, *negates;
} Wave;

/* With x = n pi + r, sin(x) is sin(r) or its negative. For a cosine, n is half more than a whole number. */
static Wave wave_of_small(Node *x, bool is_cosine) {
    const double magic = 0x1.8p23;
    Node *shifted = PLUS(MATH(MULTIPLY_ADD, x, M_1_PI, number_like(x, is_cosine ? 0.5 : 0)), magic);
    Node *whole = MINUS(shifted, magic), *n = CAST(DTYPE_FLOAT(64), is_cosine ? MINUS(whole, 0.5) : whole);
    Node *r = MATH(MULTIPLY_ADD, n, -PI_LOW, MATH(MULTIPLY_ADD, n, -PI_HIGH, CAST(DTYPE_FLOAT(64), x)));
    return (Wave){TIMES(r, polynomial(TIMES(r, r), SINE, COUNT_OF(SINE))), bits_of_float(shifted)};
}

Node *expand_wave(Node *call) {
    Node *x = argument_of(call, 0);
    Wave wave = wave_of_small(x, node_is_intrinsic(call, INTRINSIC_COS));
    if (node_is_intrinsic(call, INTRINSIC_TAN)) {
        Wave cosine = wave_of_small(x, true);
        wave = (Wave){OVER(wave.value, cosine.value), MATH(BITWISE_XOR, wave.negates, cosine.negates)};
    }
    Node *bits = MATH(BITWISE_XOR, bits_of_float(CAST(x->dtype, wave.value)), MATH(SHIFT_LEFT, wave.negates, 31));
    return or_libm(LESS(MATH(ABS, x), LARGEST_ANGLE), float_of_bits(bits), call);
}

Node *expand_remainder(Node *a, Node *b) {
    const double magic = 0x1p52;
    Node *dividend = CAST(DTYPE_FLOAT(64), MATH(ABS, a)), *divisor = CAST(DTYPE_FLOAT(64), MATH(ABS, b));
    Node *nearest = MINUS(PLUS(OVER(dividend, divisor), magic), magic);
    Node *rest = MINUS(dividend, TIMES(nearest, divisor));
    rest = CAST(a->dtype, SELECT(LESS(rest, 0), PLUS(rest, divisor), rest));
    Node *is_small = AND(LESS(MATH(ABS, a), TIMES(MATH(ABS, b), LARGEST_QUOTIENT)), LESS(MATH(ABS, b), INFINITY));
    return or_libm(is_small, MATH(COPYSIGN, rest, a), MATH(FMOD, a, b));
}
