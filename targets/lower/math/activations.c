/* The functions that models spend time in, as short polynomials. The coefficients are minimax fits of the relative
 * error. */
#include "targets/lower/common.h"
#include "targets/lower/math/formulas.h"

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

/* Beyond these, float32's exp is infinite or zero. */
enum { EXP_OVERFLOWS = 89, EXP_UNDERFLOWS = -104 };
enum { SCALED_LANES = 16 }; /* See `Lowering.scales_floats`. */
enum { FRACTION_BITS = FLT_MANT_DIG - 1, EXPONENT_BIAS = FLT_MAX_EXP - 1 };

/* ln(2) in two parts. The first is so short that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1
#define LN2_LOW (M_LN2 - LN2_HIGH)

static Node *power_of_two(Node *biased_exponent) {
    return float_of_bits(MATH(SHIFT_LEFT, biased_exponent, FRACTION_BITS));
}

/* exp(x) is 2^n * fraction. The low bits of `exponents` are n plus a bias. */
typedef struct {
    Node *n, *fraction, *exponents;
} Power;

static Power split_exp(Node *x, int bias) {
    Node *magic = number_like(x, 0x1.8p23 + bias); /* Adding this rounds to a whole number. */
    Node *shifted = MATH(MULTIPLY_ADD, x, M_LOG2E, magic), *n = MINUS(shifted, magic);
    Node *r = MATH(MULTIPLY_ADD, n, -LN2_LOW, MATH(MULTIPLY_ADD, n, -LN2_HIGH, x));
    return (Power){n, polynomial(r, EXP, COUNT_OF(EXP)), bits_of_float(shifted)};
}

Node *exp_of_negative(Node *x) {
    if (x->dtype.bits != 32)
        return MATH(EXP, x);
    Power power = split_exp(GREATEST(x, -EXPONENT_BIAS * M_LN2), EXPONENT_BIAS);
    return TIMES(power.fraction, power_of_two(power.exponents));
}

/* The instruction takes one register, so a longer vector goes in pieces. */
static Node *scale_registers(Power power) {
    Context *context = power.n->context;
    NodeList pieces = {0};
    for (int first = 0; first < power.n->dtype.lanes; first += SCALED_LANES)
        LIST_PUSH(context->arena, &pieces,
                  MATH(LDEXP, make_lanes(context, &power.fraction, 1, first, SCALED_LANES),
                       make_lanes(context, &power.n, 1, first, SCALED_LANES)));
    return make_concatenation(context, LIST_ITEMS(&pieces));
}

Node *expand_exp(const Lowering *lowering, Node *x) {
    Power power = split_exp(GREATEST(LEAST(x, EXP_OVERFLOWS), EXP_UNDERFLOWS), 2 * EXPONENT_BIAS);
    if (lowering->scales_floats && x->dtype.lanes % SCALED_LANES == 0)
        return scale_registers(power);
    /* 2^n is applied in two halves, since it may be out of range alone when the result is not. */
    Node *half = MATH(SHIFT_RIGHT, power.exponents, 1);
    return TIMES(TIMES(power.fraction, power_of_two(half)), power_of_two(MINUS(power.exponents, half)));
}

/* n ln 2 + log(1 + f), where x = 2^n (1 + f). */
Node *expand_log(Node *x) {
    enum { ROOT_OF_HALF = 0x3f3504f3 };
    Node *is_subnormal = LESS(x, FLT_MIN);
    Node *bits = make_reinterpret(x->context, DTYPE_INT(32), SELECT(is_subnormal, TIMES(x, 0x1p23), x));
    Node *exponent = MATH(SHIFT_RIGHT, MINUS(bits, ROOT_OF_HALF), FRACTION_BITS);
    Node *f = MINUS(float_of_bits(MINUS(bits, MATH(SHIFT_LEFT, exponent, FRACTION_BITS))), 1);
    Node *n = CAST(DTYPE_FLOAT(32), exponent);
    n = SELECT(is_subnormal, MINUS(n, FRACTION_BITS), n);
    Node *near = MATH(MULTIPLY_ADD, polynomial(f, LOG, COUNT_OF(LOG)), TIMES(f, f), MATH(MULTIPLY_ADD, n, LN2_LOW, f));
    Node *result = SELECT(LESS(x, INFINITY), MATH(MULTIPLY_ADD, n, LN2_HIGH, near), x);
    return SELECT(GREATER(x, 0), result, SELECT(EQUAL(x, 0), -INFINITY, number_like(x, NAN)));
}

/* Past the limit the formula grows with x, so that clamping it gives exactly 1. */
static Node *expand_rational(Node *x, const Rational *rational) {
    Node *square = LEAST(TIMES(x, x), rational->limit);
    Node *numerator = TIMES(x, polynomial(square, rational->numerator, rational->count));
    return LEAST(GREATEST(OVER(numerator, polynomial(square, rational->denominator, rational->count)), -1), 1);
}

Node *expand_tanh(Node *x) {
    return expand_rational(x, &TANH);
}

Node *expand_erf(Node *x) {
    return expand_rational(x, &ERF);
}

/* exp(x) / (exp(x) + 1). In float32 both are scaled up, so that only the quotient can be subnormal. */
Node *expand_sigmoid(Node *x) {
    enum { ROUNDS_TO_ONE = 40, SCALE_BITS = 32 };
    x = LEAST(x, ROUNDS_TO_ONE);
    if (x->dtype.bits != 32)
        return OVER(MATH(EXP, x), PLUS(MATH(EXP, x), 1));
    Power power = split_exp(GREATEST(x, EXP_UNDERFLOWS), EXPONENT_BIAS + SCALE_BITS);
    Node *scaled = TIMES(power.fraction, power_of_two(power.exponents));
    return OVER(scaled, PLUS(scaled, ldexp(1, SCALE_BITS)));
}
