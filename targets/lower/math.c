/* Chooses a formula from math/ for each float function that has one. The others stay calls of libm. */
#include "targets/lower/common.h"
#include "targets/lower/math/formulas.h"

#include <math.h>

static const struct {
    Node *(*of_one)(Node *x);
    Node *(*of_two)(Node *x, Node *y);
} WIDE_FORMULAS[INTRINSIC_COUNT] = {
    [INTRINSIC_EXP2] = {wide_exp2},
    [INTRINSIC_EXPM1] = {wide_expm1},
    [INTRINSIC_LOG2] = {wide_log2},
    [INTRINSIC_LOG10] = {wide_log10},
    [INTRINSIC_LOG1P] = {wide_log1p},
    [INTRINSIC_POW] = {.of_two = wide_pow},
    [INTRINSIC_SINH] = {wide_sinh},
    [INTRINSIC_COSH] = {wide_cosh},
    [INTRINSIC_ASINH] = {wide_asinh},
    [INTRINSIC_ACOSH] = {wide_acosh},
    [INTRINSIC_ATANH] = {wide_atanh},
    [INTRINSIC_ASIN] = {wide_asin},
    [INTRINSIC_ACOS] = {wide_acos},
    [INTRINSIC_ATAN] = {wide_atan},
    [INTRINSIC_ATAN2] = {.of_two = wide_atan2},
    [INTRINSIC_HYPOT] = {.of_two = wide_hypot},
};

static Node *expand_in_float64(const Lowering *lowering, Node *node) {
    Intrinsic intrinsic = (Intrinsic)node->value.integer;
    if (!gains_from_float64(lowering, node->dtype))
        return node;
    if (intrinsic == INTRINSIC_SIN || intrinsic == INTRINSIC_COS || intrinsic == INTRINSIC_TAN)
        return expand_wave(node);
    Node *x = CAST(DTYPE_FLOAT(64), argument_of(node, 0));
    if (WIDE_FORMULAS[intrinsic].of_two)
        return CAST(node->dtype, WIDE_FORMULAS[intrinsic].of_two(x, CAST(x->dtype, argument_of(node, 1))));
    return WIDE_FORMULAS[intrinsic].of_one ? CAST(node->dtype, WIDE_FORMULAS[intrinsic].of_one(x)) : node;
}

static Node *expand_power(const Lowering *lowering, Node *power) {
    Node *x = argument_of(power, 0), *literal = uniform_literal(argument_of(power, 1));
    double exponent = literal ? literal->value.real : NAN;
    if (exponent == 0.5 || exponent == -0.5) {
        /* Unlike sqrt, pow has no sign at -0 and is a number at minus infinity. */
        Node *root = MATH(ABS, MATH(SQRT, SELECT(EQUAL(x, -INFINITY), INFINITY, x)));
        return exponent > 0 ? root : OVER(1, root);
    }
    if (exponent != trunc(exponent) || exponent == 0 || fabs(exponent) > 4)
        return expand_in_float64(lowering, power);
    Node *factor = exponent > 0 ? x : OVER(1, x), *product = factor;
    for (int i = 1; i < (int)fabs(exponent); i++)
        product = TIMES(product, factor);
    return product;
}

/* libm's ldexp takes an int. */
static Node *expand_ldexp(Node *node) {
    return node_with(node->context, node, SECOND_OPERAND, CAST(DTYPE_INT(32), argument_of(node, 1)));
}

static Node *expand(void *state, Node *node) {
    const Lowering *lowering = state;
    if (node->kind != NODE_INTRINSIC || !dtype_is_float(node->dtype))
        return node;
    Node *x = argument_of(node, 0);
    bool is_single = node->dtype.bits == 32;
    switch (node->value.integer) {
    case INTRINSIC_EXP: return is_single ? expand_exp(lowering, x) : node;
    case INTRINSIC_LOG: return is_single ? expand_log(x) : node;
    case INTRINSIC_TANH: return is_single ? expand_tanh(x) : node;
    case INTRINSIC_ERF: return is_single ? expand_erf(x) : node;
    case INTRINSIC_SIGMOID: return expand_sigmoid(x);
    case INTRINSIC_RSQRT: return OVER(1, MATH(SQRT, x));
    case INTRINSIC_EXP10: return expand_power(lowering, MATH(POW, 10, x));
    case INTRINSIC_POW: return expand_power(lowering, node);
    case INTRINSIC_LDEXP: return expand_ldexp(node);
    case INTRINSIC_REINTERPRET: return node;
    default: return expand_in_float64(lowering, node);
    }
}

Node *lower_math(Context *context, Node *function, const Lowering *lowering) {
    return lower_each(context, function, expand, (void *)lowering);
}
