/* Toom and Cook's construction. Let M be the polynomial whose roots are the finite points. The input transform weighs
 * the pixels by the coefficients of M / (x - p) for a point p, and by those of M for infinity. Result j then sums the
 * products, each times p^j. The points p and -p share the even and the odd half of their sums. For F(2, 3), M is x^3 -
 * x:
 *
 *     input    d2 - d0,  d2 + d1,  d2 - d1,  d3 - d1
 *     output   m0 + (m1 + m2),  (m1 - m2) + m3
 */
#include "core/plan/winograd/transforms.h"

#include "core/ir/notation.h"

#include <math.h>

/* The magnitudes are those eighths that amplify rounding least. For F(4, 3), the customary 1 and 2 make the largest
 * error five times as large. The wider windows are used along one side only, where they amplify less than F(4, 3) does
 * along two. */
const Variant WINOGRAD_VARIANTS[VARIANT_COUNT] = {
    {2, 3, {1}},
    {4, 3, {0.625, 1.5}},
    {4, 4, {0.25, 0.875, 1.75}},
    {4, 5, {0.5, 1, 2}},
};

const Variant UNTRANSFORMED = {1, 1, {0}};

enum { NO_PAIR = -1 };

static int count_pairs(const Variant *variant) {
    return (variant_span(variant) - 1) / 2;
}

/* The number of the first point that is not zero. */
static int first_pair(const Variant *variant) {
    return 1 - variant_span(variant) % 2;
}

double variant_point(const Variant *variant, int number) {
    int place = number - first_pair(variant);
    if (place < 0 || place == 2 * count_pairs(variant))
        return 0;
    return place % 2 ? -variant->magnitudes[place / 2] : variant->magnitudes[place / 2];
}

/* One over the product of the point's distances from the other finite points. */
double variant_scale(const Variant *variant, int number) {
    int finite = variant_span(variant) - 1;
    double product = 1;
    for (int other = 0; other < finite && number < finite; other++)
        if (other != number)
            product *= variant_point(variant, number) - variant_point(variant, other);
    return 1 / product;
}

/* The sum may be NULL. */
static Node *add_scaled(Node *sum, double factor, Node *value) {
    if (!sum)
        return factor == 1 ? value : TIMES(value, factor);
    return factor == 1 ? PLUS(sum, value) : factor == -1 ? MINUS(sum, value) : MATH(MULTIPLY_ADD, value, factor, sum);
}

/* Weighs every other input by the coefficients of the product of `x^2 - p^2`, over all pairs but the omitted one. */
static Node *weigh_by_roots(const Variant *variant, int omitted, Node *const *in) {
    double coefficients[MOST_POINT_PAIRS + 1] = {1}; /* The highest comes first. */
    int degree = 0;
    for (int pair = 0; pair < count_pairs(variant); pair++) {
        if (pair == omitted)
            continue;
        for (int i = ++degree; i > 0; i--)
            coefficients[i] -= pow(variant->magnitudes[pair], 2) * coefficients[i - 1];
    }
    Node *sum = NULL;
    for (int i = 0; i <= degree; i++)
        sum = add_scaled(sum, coefficients[i], in[2 * (degree - i)]);
    return sum;
}

/* Sets the results of a pair's two points. */
static void add_and_subtract(const Variant *variant, int pair, Node *shared, Node *signed_part, Node **out) {
    out += first_pair(variant) + 2 * pair;
    out[0] = add_scaled(shared, variant->magnitudes[pair], signed_part);
    out[1] = add_scaled(shared, -variant->magnitudes[pair], signed_part);
}

void input_transform(const Variant *variant, Node *const *in, Node **out) {
    Node *const *shifted = in + first_pair(variant); /* The root at zero multiplies by x. */
    if (first_pair(variant))
        out[0] = weigh_by_roots(variant, NO_PAIR, in);
    for (int pair = 0; pair < count_pairs(variant); pair++)
        add_and_subtract(variant, pair, weigh_by_roots(variant, pair, shifted + 1),
                         weigh_by_roots(variant, pair, shifted), out);
    out[variant_span(variant) - 1] = weigh_by_roots(variant, NO_PAIR, shifted);
}

void filter_transform(const Variant *variant, Node *const *in, Node **out) {
    if (first_pair(variant))
        out[0] = in[0];
    for (int pair = 0; pair < count_pairs(variant); pair++) {
        Node *halves[2] = {NULL, NULL};
        for (int tap = 0; tap < variant->taps; tap++)
            halves[tap % 2] = add_scaled(halves[tap % 2], pow(variant->magnitudes[pair], tap - tap % 2), in[tap]);
        add_and_subtract(variant, pair, halves[0], halves[1], out);
    }
    out[variant_span(variant) - 1] = in[variant->taps - 1];
}

void output_transform(const Variant *variant, Node *const *in, Node **out) {
    for (int result = 0; result < variant->tile; result++) {
        Node *sum = result == variant->tile - 1 ? in[variant_span(variant) - 1] : NULL;
        for (int pair = 0; pair < count_pairs(variant); pair++) {
            Node *const *both = in + first_pair(variant) + 2 * pair;
            Node *joined = result % 2 ? MINUS(both[0], both[1]) : PLUS(both[0], both[1]);
            sum = add_scaled(sum, pow(variant->magnitudes[pair], result), joined);
        }
        out[result] = result == 0 && first_pair(variant) ? PLUS(sum, in[0]) : sum;
    }
}
