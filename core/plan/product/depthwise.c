/* Quantized sums in which each column has factors of its own, as in a depthwise convolution. No instruction takes
 * several of their terms at once, but the sums can still be exact, with the scales and the zero point outside:
 *
 *     sum(t: (inside ? (q[x + t, c] - z) * s : 0) * ((w[c, t] - p) * u[c]))
 *
 * becomes, with W = w - p and O[c] = -z * sum(t: W[c, t]) made by the build,
 *
 *     (sum(t: (inside ? q[x + t, c] : z) * W[c, t]) + O[c]) * (s * u[c])
 *
 * The stage is then planned like any window. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"

/* This many products of two bytes sum to less than 2^22, so that a float32 holds them, and ROUNDER gives their bits. */
enum { MOST_TERMS = 64 };

/* The factor is left in terms of the product's own axes. */
static bool read_side(const Coding *coding, Node *operand, Factor *factor) {
    Context *context = coding->context;
    Node *taps = reduce_axes(coding->reduce);
    *factor = (Factor){used_axes(context, items_join(stage_axes(coding->value->stage), taps), operand),
                       .channel = coding->channel, .value = operand};
    factor->indices = factor->axes;
    read_codes(coding, factor);
    return factor->codes && !used_axes(context, taps, MAKE(context, NODE_LIST, factor->scale, factor->zero))->count;
}

static bool is_within_byte(Bounds bounds) {
    return bounds.low >= -UINT8_MAX && bounds.high <= UINT8_MAX;
}

static bool read_sides(Coding *coding, const Contraction *contraction) {
    Context *context = coding->context;
    coding->channel = coding_axis(coding, "channel", 0, make_index(context, 1));
    coding->channels = 1;
    const Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    if (estimate_points(context, reduce_axes(coding->reduce)) > MOST_TERMS)
        return false;
    bool has_coded_weight =
        read_side(coding, contraction->factors[RIGHT], &coding->factors[RIGHT]) && right->is_constant && !right->inside;
    if (!has_coded_weight || !read_side(coding, contraction->factors[LEFT], &coding->factors[LEFT]))
        return false;
    return is_within_byte(left->range) && is_within_byte(bounds_of(context, left->zero));
}

/* An instruction that multiplies and adds shorts gets one term in the low half of each lane. Without one, floats are
 * faster than integers. */
static Node *write_term(const Coding *coding, Node *weight, DataType dtype) {
    const Factor *left = &coding->factors[LEFT];
    Node *element = CAST(dtype, left->codes), *zero = make_integer(coding->context, dtype, 0);
    element = left->inside ? IF_THEN_ELSE(left->inside, element, CAST(dtype, left->zero)) : element;
    const Node *axes = coding->factors[RIGHT].axes;
    if (dtype_is_float(dtype))
        return MATH(MULTIPLY_ADD, element, coding_add_over(coding, axes, CAST(dtype, weight)), zero);
    Node *low_half = MATH(BITWISE_AND, weight, make_integer(coding->context, dtype, UINT16_MAX));
    return MATH(DOT_SHORTS, element, coding_add_over(coding, axes, low_half), zero);
}

static Node *write_sum(const Coding *coding) {
    const Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    const Dot *dot = find_dot(coding->graph->machine, DTYPE_INT(SHORT_BITS), DTYPE_INT(SHORT_BITS));
    DataType dtype = dot && !dot->adds_apart ? dot->sum : DTYPE_FLOAT(32);
    Node *taps = reduce_axes(coding->reduce), *weight = MINUS(right->codes, right->zero);
    Node *sum = REDUCE(NODE_ADD, taps, write_term(coding, weight, dtype));
    if (dtype_is_float(dtype) && dtype_is_integer(coding->reduce->dtype))
        sum = MINUS(rounded_bits(sum), ROUNDER_BITS);
    if (!node_is_integer(left->zero, 0)) {
        Node *total = coding_add_over(coding, stage_axes(coding->value->stage), REDUCE(NODE_ADD, taps, weight));
        sum = MINUS(sum, TIMES(CAST(sum->dtype, total), CAST(sum->dtype, left->zero)));
    }
    return scale_sum(coding, sum);
}

void rewrite_depthwise(Coding *coding, const Contraction *contraction) {
    if (!coding->graph->machine->is_gpu && read_sides(coding, contraction))
        replace_sum(coding, write_sum(coding));
}
