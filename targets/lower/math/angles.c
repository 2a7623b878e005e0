/* The inverse trigonometric functions. Each is an angle of a right triangle whose legs it knows. */
#include "targets/lower/math/formulas.h"

#include <math.h>

/* atan(t) / t in powers of t^2, by Taylor, for angles up to pi / 8. */
static const double ARCTANGENT[] = {1,        -1 / 3.0,  1 / 5.0,  -1 / 7.0,  1 / 9.0, -1 / 11.0,
                                    1 / 13.0, -1 / 15.0, 1 / 17.0, -1 / 19.0, 1 / 21.0};

/* Compared with any float32, these float64s are as good as zero and infinity. Unlike those, each gives 1 when it is
 * divided by itself. */
#define TINY 0x1p-500
#define VAST 0x1p500

/* The angle that faces the first of two legs, which are not negative, nor both zero or infinite. The triangle is
 * mirrored so that its angle is at most pi / 4, and turned by pi / 4 if it is over half of that. */
static Node *angle_of(Node *opposite, Node *adjacent) {
    Node *is_steep = GREATER(opposite, adjacent);
    Node *low = SELECT(is_steep, adjacent, opposite), *high = SELECT(is_steep, opposite, adjacent);
    Node *turns = GREATER(low, TIMES(high, M_SQRT2 - 1));
    Node *t = OVER(SELECT(turns, MINUS(low, high), low), SELECT(turns, PLUS(low, high), high));
    Node *angle = MATH(MULTIPLY_ADD, t, polynomial(TIMES(t, t), ARCTANGENT, COUNT_OF(ARCTANGENT)),
                       SELECT(turns, M_PI_4, number_like(t, 0)));
    return SELECT(is_steep, MINUS(M_PI_2, angle), angle);
}

static Node *leg_of(Node *coordinate) {
    return LEAST(MATH(ABS, coordinate), VAST);
}

static Node *other_leg(Node *x) {
    return MATH(SQRT, MINUS(1, TIMES(x, x)));
}

Node *wide_asin(Node *x) {
    return MATH(COPYSIGN, angle_of(MATH(ABS, x), other_leg(x)), x);
}

Node *wide_acos(Node *x) {
    Node *angle = angle_of(other_leg(x), MATH(ABS, x));
    return SELECT(LESS(x, 0), MINUS(M_PI, angle), angle);
}

Node *wide_atan(Node *x) {
    return MATH(COPYSIGN, angle_of(MATH(ABS, x), number_like(x, 1)), x);
}

Node *wide_atan2(Node *y, Node *x) {
    Node *angle = angle_of(leg_of(y), PLUS(leg_of(x), TINY));
    Node *is_left = LESS(MATH(COPYSIGN, 1, x), 0);
    return MATH(COPYSIGN, SELECT(is_left, MINUS(M_PI, angle), angle), y);
}

/* An infinite leg decides even beside NaN. */
Node *wide_hypot(Node *x, Node *y) {
    Node *is_infinite = OR(EQUAL(MATH(ABS, x), INFINITY), EQUAL(MATH(ABS, y), INFINITY));
    return SELECT(is_infinite, INFINITY, MATH(SQRT, PLUS(TIMES(x, x), TIMES(y, y))));
}
