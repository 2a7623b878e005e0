/* The functions that models spend time in, as short polynomials for any number of lanes. The
 * coefficients are mostly minimax fits of the relative error; they do not rely on `fma` being fused. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

#include <float.h>
#include <math.h>

/* exp(r) for |r| <= ln(2) / 2. */
static const double EXP[] = {1, 0.999999702, 0.499991506, 0.166676372, 0.0418979786, 0.00829030667};

/* (log(1 + f) - f) / f^2 for 1 + f within a factor of sqrt(2) of 1. */
static const double LOG[] = {-0.499999911, 0.333339512, -0.250017554, 0.199620724,
                             -0.16570507,  0.149179772, -0.143075347, 0.0873485059};

/* An odd function that tends to 1: x * numerator(x^2) / denominator(x^2), for x^2 up to the limit. */
typedef struct {
    double limit;
    size_t count;
    double numerator[6], denominator[6];
} Rational;

static const Rational TANH = {
    81,
    5,
    {1, 0.133839801, 0.00349899591, 2.06612604e-05, 1.34198181e-08},
    {1, 0.46717301, 0.0258902051, 0.000329103816, 7.8047276e-07},
};

static const Rational ERF = {
    15.5,
    6,
    {1.12837923, 0.188287973, 0.0524572954, 0.00367167173, 0.000282213819, 2.05894048e-06},
    {1, 0.500199378, 0.113222845, 0.0147817256, 0.00113871472, 3.80443053e-05},
};

/* sin(r) / r in powers of r^2, by Taylor. In float64 it is within a fiftieth of float32's last place up to pi / 2. */
static const double SINE[] = {1, -1 / 6.0, 1 / 120.0, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0, 1 / 6227020800.0};

/* Pi in two parts. Below the limit, the first one's product with a count of half turns is exact. */
#define PI_HIGH 0x1.921fb544p1
#define PI_LOW 0x1.0b4611a626331p-33
enum { LARGEST_ANGLE = 1 << 16 };

/* Beyond these, float32's exp is infinite or zero. */
enum { EXP_OVERFLOWS = 89, EXP_UNDERFLOWS = -104 };
enum { FRACTION_BITS = FLT_MANT_DIG - 1, EXPONENT_BIAS = FLT_MAX_EXP - 1 };

/* ln(2) in two parts. The first is so short that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1
#define LN2_LOW (M_LN2 - LN2_HIGH)

typedef struct {
    Context *context;
    const Lowering *lowering;
} Expansion;

static Node *with_real(Context *context, NodeKind kind, Node *a, double number) {
    return BINARY(kind, a, make_float(context, a->dtype, number));
}

static Node *multiply_add(Context *context, Node *a, double factor, Node *addend) {
    return MATH(MULTIPLY_ADD, a, make_float(context, a->dtype, factor), addend);
}

static Node *shift(Context *context, Intrinsic direction, Node *bits, int count) {
    return notation_intrinsic(direction, NODES(bits, make_integer(context, bits->dtype, count)));
}

static Node *polynomial(Context *context, Node *x, const double *coefficients, size_t count) {
    Node *sum = make_float(context, x->dtype, coefficients[count - 1]);
    for (size_t i = count - 1; i--;)
        sum = MATH(MULTIPLY_ADD, sum, x, make_float(context, x->dtype, coefficients[i]));
    return sum;
}

static Node *power_of_two(Context *context, Node *biased_exponent) {
    return make_reinterpret(context, DTYPE_FLOAT(32),
                            shift(context, INTRINSIC_SHIFT_LEFT, biased_exponent, FRACTION_BITS));
}

/* 2^n * exp(x - n ln 2), for x <= EXP_OVERFLOWS or NaN. */
static Node *exp_below_overflow(const Expansion *expansion, Node *x) {
    Context *context = expansion->context;
    x = with_real(context, NODE_MAXIMUM, x, EXP_UNDERFLOWS);
    /* Adding this rounds to a whole number, and leaves n plus twice the exponent's bias in the low bits. */
    Node *magic = make_float(context, x->dtype, 0x1.8p23 + 2 * EXPONENT_BIAS);
    Node *shifted = multiply_add(context, x, M_LOG2E, magic), *n = MINUS(shifted, magic);
    Node *r = multiply_add(context, n, -LN2_LOW, multiply_add(context, n, -LN2_HIGH, x));
    Node *fraction = polynomial(context, r, EXP, COUNT_OF(EXP));
    if (expansion->lowering->scales_floats && x->dtype.lanes == 16)
        return MATH(LDEXP, fraction, n);
    /* Two factors, as 2^n alone may be out of range when the result is not. */
    Node *exponents = make_reinterpret(context, DTYPE_UINT(32), shifted);
    Node *half = shift(context, INTRINSIC_SHIFT_RIGHT, exponents, 1);
    Node *scaled = TIMES(fraction, power_of_two(context, half));
    return TIMES(scaled, power_of_two(context, MINUS(exponents, half)));
}

/* n ln 2 + log(1 + f), where x = 2^n (1 + f). */
static Node *expand_log(Context *context, Node *x) {
    enum { ROOT_OF_HALF = 0x3f3504f3 };
    Node *is_subnormal = with_real(context, NODE_LESS, x, FLT_MIN);
    Node *normal = SELECT(is_subnormal, with_real(context, NODE_MULTIPLY, x, 0x1p23), x);
    Node *bits = make_reinterpret(context, DTYPE_INT(32), normal);
    Node *exponent = shift(context, INTRINSIC_SHIFT_RIGHT, MINUS(bits, ROOT_OF_HALF), FRACTION_BITS);
    Node *mantissa = MINUS(bits, shift(context, INTRINSIC_SHIFT_LEFT, exponent, FRACTION_BITS));
    Node *f = with_real(context, NODE_SUBTRACT, make_reinterpret(context, DTYPE_FLOAT(32), mantissa), 1);
    Node *n = CAST(DTYPE_FLOAT(32), exponent);
    n = SELECT(is_subnormal, with_real(context, NODE_SUBTRACT, n, FRACTION_BITS), n);
    Node *near = MATH(MULTIPLY_ADD, polynomial(context, f, LOG, COUNT_OF(LOG)), TIMES(f, f),
                      multiply_add(context, n, LN2_LOW, f));
    Node *result = SELECT(with_real(context, NODE_LESS, x, INFINITY), multiply_add(context, n, LN2_HIGH, near), x);
    Node *undefined = SELECT(with_real(context, NODE_EQUAL, x, 0), make_float(context, x->dtype, -INFINITY),
                             make_float(context, x->dtype, NAN));
    return SELECT(with_real(context, NODE_GREATER, x, 0), result, undefined);
}

/* Past the limit the formula grows with x, so that clamping it gives exactly 1. */
static Node *expand_rational(Context *context, Node *x, const Rational *rational) {
    Node *square = with_real(context, NODE_MINIMUM, TIMES(x, x), rational->limit);
    Node *numerator = TIMES(x, polynomial(context, square, rational->numerator, rational->count));
    Node *denominator = polynomial(context, square, rational->denominator, rational->count);
    Node *quotient = OVER(numerator, denominator);
    return with_real(context, NODE_MINIMUM, with_real(context, NODE_MAXIMUM, quotient, -1), 1);
}

/* The exponential never overflows, so tiny results are not lost. */
static Node *expand_sigmoid(const Expansion *expansion, Node *x) {
    Context *context = expansion->context;
    Node *negative = MATH(NEGATE, MATH(ABS, x));
    Node *small = x->dtype.bits == 32 ? exp_below_overflow(expansion, negative) : MATH(EXP, negative);
    Node *numerator = SELECT(with_real(context, NODE_LESS, x, 0), small, make_float(context, x->dtype, 1));
    return OVER(numerator, with_real(context, NODE_ADD, small, 1));
}

/* With x = n pi + r, sin(x) is sin(r) or its negative. For a cosine, n is half more than a whole number. */
static Node *wave_of_small(Context *context, Node *x, bool is_cosine) {
    Node *magic = make_float(context, x->dtype, 0x1.8p23);
    Node *shifted = PLUS(multiply_add(context, x, M_1_PI, make_float(context, x->dtype, is_cosine ? 0.5 : 0)), magic);
    Node *whole = MINUS(shifted, magic), *n = CAST(DTYPE_FLOAT(64), is_cosine ? MINUS(whole, 0.5) : whole);
    Node *r = multiply_add(context, n, -PI_LOW, multiply_add(context, n, -PI_HIGH, CAST(DTYPE_FLOAT(64), x)));
    Node *sine = CAST(DTYPE_FLOAT(32), TIMES(r, polynomial(context, TIMES(r, r), SINE, COUNT_OF(SINE))));
    Node *sign = shift(context, INTRINSIC_SHIFT_LEFT, make_reinterpret(context, DTYPE_UINT(32), shifted), 31);
    return make_reinterpret(context, DTYPE_FLOAT(32),
                            MATH(BITWISE_XOR, make_reinterpret(context, DTYPE_UINT(32), sine), sign));
}

/* libm is called only for a vector that has a larger angle. */
static Node *expand_wave(Context *context, Node *wave) {
    Node *x = argument_of(wave, 0), *is_small = with_real(context, NODE_LESS, MATH(ABS, x), LARGEST_ANGLE),
         *are_small = NULL;
    for (int lane = 0; lane < x->dtype.lanes; lane++)
        are_small = AND(are_small, x->dtype.lanes == 1 ? is_small : make_shuffle(context, &is_small, 1, &lane, 1));
    return SELECT(is_small, wave_of_small(context, x, node_is_intrinsic(wave, INTRINSIC_COS)),
                  IF_THEN_ELSE(are_small, x, wave));
}

static Node *reciprocal(Context *context, Node *x) {
    return OVER(make_float(context, x->dtype, 1), x);
}

static Node *expand_power(Context *context, Node *power) {
    Node *x = argument_of(power, 0), *literal = uniform_literal(argument_of(power, 1));
    double exponent = literal ? literal->value.real : NAN;
    if (exponent == 0.5 || exponent == -0.5) {
        /* Unlike sqrt, pow has no sign at -0 and is a number at minus infinity. */
        Node *base = SELECT(with_real(context, NODE_EQUAL, x, -INFINITY), make_float(context, x->dtype, INFINITY), x);
        Node *root = MATH(ABS, MATH(SQRT, base));
        return exponent > 0 ? root : reciprocal(context, root);
    }
    if (exponent != trunc(exponent) || exponent == 0 || fabs(exponent) > 4)
        return power;
    Node *factor = exponent > 0 ? x : reciprocal(context, x), *product = factor;
    for (int i = 1; i < (int)fabs(exponent); i++)
        product = TIMES(product, factor);
    return product;
}

/* libm's ldexp takes an int. */
static Node *expand_ldexp(Context *context, Node *node) {
    Node *exponent = CAST(DTYPE_INT(32), argument_of(node, 1));
    return node_with(context, node, SECOND_OPERAND, exponent);
}

static Node *expand(void *state, Node *node) {
    const Expansion *expansion = state;
    Context *context = expansion->context;
    if (node->kind != NODE_INTRINSIC || !dtype_is_float(node->dtype))
        return node;
    Node *x = argument_of(node, 0);
    bool is_single = node->dtype.bits == 32;
    bool is_for_vectors = expansion->lowering->has_vectors && !expansion->lowering->runs_on_device;
    switch (node->value.integer) {
    case INTRINSIC_EXP:
        return is_single ? exp_below_overflow(expansion, with_real(context, NODE_MINIMUM, x, EXP_OVERFLOWS)) : node;
    case INTRINSIC_LOG: return is_single ? expand_log(context, x) : node;
    case INTRINSIC_TANH: return is_single ? expand_rational(context, x, &TANH) : node;
    case INTRINSIC_ERF: return is_single ? expand_rational(context, x, &ERF) : node;
    case INTRINSIC_SIN:
    case INTRINSIC_COS: return is_single && is_for_vectors ? expand_wave(context, node) : node;
    case INTRINSIC_SIGMOID: return expand_sigmoid(expansion, x);
    case INTRINSIC_RSQRT: return reciprocal(context, MATH(SQRT, x));
    case INTRINSIC_EXP10: return MATH(POW, make_float(context, x->dtype, 10), x);
    case INTRINSIC_POW: return expand_power(context, node);
    case INTRINSIC_LDEXP: return expand_ldexp(context, node);
    default: return node;
    }
}

Node *lower_math(Context *context, Node *function, const Lowering *lowering) {
    return lower_each(context, function, expand, &(Expansion){context, lowering});
}
