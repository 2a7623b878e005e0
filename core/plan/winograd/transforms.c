#include "core/plan/winograd/transforms.h"

#include "core/ir/notation.h"

/* F(2, 3) interpolates at 0, 1, -1 and infinity. */

static void small_input(Node *const *in, Node **out) {
    out[0] = MINUS(in[0], in[2]);
    out[1] = PLUS(in[1], in[2]);
    out[2] = MINUS(in[2], in[1]);
    out[3] = MINUS(in[1], in[3]);
}

static void small_filter(Node *const *in, Node **out) {
    Node *even = PLUS(in[0], in[2]);
    out[0] = in[0];
    out[1] = PLUS(even, in[1]);
    out[2] = MINUS(even, in[1]);
    out[3] = in[2];
}

static void small_output(Node *const *in, Node **out) {
    out[0] = PLUS(PLUS(in[1], in[2]), in[0]);
    out[1] = MINUS(MINUS(in[1], in[2]), in[3]);
}

/* F(4, 3) interpolates at 0, infinity and these, with both signs. The customary 1 and 2 make the largest error
 * five times as large. */
#define NEAR 0.625
#define FAR 1.5
#define NEAR_SQUARED (NEAR * NEAR)
#define FAR_SQUARED (FAR * FAR)

static Node *scaled(double factor, Node *value) {
    return TIMES(value, factor);
}

static Node *add_scaled(Node *sum, double factor, Node *value) {
    return MATH(MULTIPLY_ADD, value, factor, sum);
}

/* From every other input. */
static Node *end_point(Node *const *in) {
    Node *sum = add_scaled(in[4], -(NEAR_SQUARED + FAR_SQUARED), in[2]);
    return add_scaled(sum, NEAR_SQUARED * FAR_SQUARED, in[0]);
}

static void point_pair(Node *const *in, double point, double other, Node **out) {
    Node *even = add_scaled(in[4], -other * other, in[2]);
    Node *odd = add_scaled(in[3], -other * other, in[1]);
    out[0] = add_scaled(even, point, odd);
    out[1] = add_scaled(even, -point, odd);
}

static void large_input(Node *const *in, Node **out) {
    out[0] = end_point(in);
    point_pair(in, NEAR, FAR, &out[1]);
    point_pair(in, FAR, NEAR, &out[3]);
    out[5] = end_point(in + 1);
}

static void filter_pair(Node *const *in, double point, Node **out) {
    Node *even = add_scaled(in[0], point * point, in[2]);
    out[0] = add_scaled(even, point, in[1]);
    out[1] = add_scaled(even, -point, in[1]);
}

static void large_filter(Node *const *in, Node **out) {
    out[0] = in[0];
    filter_pair(in, NEAR, &out[1]);
    filter_pair(in, FAR, &out[3]);
    out[5] = in[2];
}

static void large_output(Node *const *in, Node **out) {
    Node *near_even = PLUS(in[1], in[2]), *near_odd = MINUS(in[1], in[2]);
    Node *far_even = PLUS(in[3], in[4]), *far_odd = MINUS(in[3], in[4]);
    out[0] = PLUS(PLUS(near_even, far_even), in[0]);
    out[1] = add_scaled(scaled(NEAR, near_odd), FAR, far_odd);
    out[2] = add_scaled(scaled(NEAR_SQUARED, near_even), FAR_SQUARED, far_even);
    out[3] = add_scaled(add_scaled(in[5], NEAR * NEAR_SQUARED, near_odd), FAR * FAR_SQUARED, far_odd);
}

/* One over the product of a point's distances from the other finite points. */
#define SCALE(square, other) (1 / (2 * (square) * ((square) - (other))))
#define NEAR_SCALE SCALE(NEAR_SQUARED, FAR_SQUARED)
#define FAR_SCALE SCALE(FAR_SQUARED, NEAR_SQUARED)

const Variant WINOGRAD_VARIANTS[VARIANT_COUNT] = {
    {2, small_input, small_filter, small_output, {0, 1, -1, 0}, {1, 0.5, 0.5, 1}},
    {4,
     large_input,
     large_filter,
     large_output,
     {0, NEAR, -NEAR, FAR, -FAR, 0},
     {1 / (NEAR_SQUARED * FAR_SQUARED), NEAR_SCALE, NEAR_SCALE, FAR_SCALE, FAR_SCALE, 1}},
};
