/* Where a machine's operation is undefined, or differs from what programs mean, this spells the meaning out. It
 * leaves out each part that the operands' bounds show to be needless:
 *
 *     a // b     =>    a / require(b != 0, b) - (a % b < 0)     if a may be negative, and b may only be 0 or more
 *     a // 8     =>    a >> 3                                   if a may be negative
 *     a << n     =>    (a << (n & 31)) if uint32(n) < 32 else 0
 */
#include "core/arithmetic/dot.h"
#include "core/ir/notation.h"
#include "core/plan/product/dot.h"
#include "targets/lower/common.h"
#include "targets/lower/math/formulas.h"

#include <float.h>
#include <math.h>

typedef struct {
    Bounds a, b;
} OperandBounds;

typedef struct {
    Context *context;
    const Lowering *lowering;

    /* A stack with the bounds of each division that is being rewritten. They are noted on the way down, since less
     * can be proved about operands that have been lowered. */
    LIST(OperandBounds) divisions;
} Arithmetic;

static Node *is_negative(Node *a) {
    return LESS(a, 0);
}

static Node *zero_like(Context *context, const Node *a) {
    return make_integer(context, a->dtype, 0);
}

static Node *negate(Context *context, Node *a) {
    return MINUS(zero_like(context, a), a);
}

/* Whether a truncating division's remainder shows that it rounded up. */
static Node *rounded_up(Node *remainder, Node *divisor) {
    Node *signs_differ = NOT_EQUAL(is_negative(remainder), is_negative(divisor));
    return AND(NOT_EQUAL(remainder, 0), signs_differ);
}

static Node *floor_by_power_of_two(bool wants_quotient, Node *a, int64_t divisor) {
    if (wants_quotient)
        return MATH(SHIFT_RIGHT, a, __builtin_ctzll((uint64_t)divisor));
    return MATH(BITWISE_AND, a, divisor - 1);
}

static Node *divide_integers(Context *context, NodeKind kind, Node *a, Node *b, OperandBounds bounds) {
    bool is_signed = a->dtype.code == TYPE_INT, wants_quotient = kind == NODE_DIVIDE || kind == NODE_FLOOR_DIVIDE;
    bool may_be_negative = is_signed && (bounds.a.low < 0 || bounds.b.low < 0);
    bool floors = may_be_negative && (kind == NODE_FLOOR_DIVIDE || kind == NODE_FLOOR_MODULO);
    int64_t least = bounds.b.low;
    bool is_constant = least == bounds.b.high && !b->summary, is_power_of_two = least > 0 && !(least & (least - 1));
    if (floors && is_constant && is_power_of_two)
        return floor_by_power_of_two(wants_quotient, a, least);
    if (least == 0 && bounds.b.high == 0)
        return make_require(context, FAILURE_DIVISION, make_bool(context, false), a);
    Node *divisor = b;
    /* The machine traps on the lowest number over -1. */
    if (is_signed && bounds_hold(bounds.b, -1) && bounds.a.low < 0) {
        Node *is_minus_one = EQUAL(b, -1);
        divisor = SELECT(is_minus_one, make_integer(context, b->dtype, 1), b);
        a = SELECT(is_minus_one, negate(context, a), a);
    }
    if (bounds_hold(bounds.b, 0))
        divisor = make_require(context, FAILURE_DIVISION, NOT_EQUAL(b, 0), divisor);
    Node *result = BINARY(wants_quotient ? NODE_DIVIDE : NODE_REMAINDER, a, divisor);
    if (!floors)
        return result;
    Node *remainder = BINARY(NODE_REMAINDER, a, divisor);
    Node *corrects = least >= 0 ? is_negative(remainder) : rounded_up(remainder, b);
    if (wants_quotient)
        return MINUS(result, CAST(a->dtype, corrects));
    return PLUS(result, SELECT(corrects, b, zero_like(context, b)));
}

static Node *divide_floats(const Lowering *lowering, NodeKind kind, Node *a, Node *b) {
    if (kind == NODE_DIVIDE || kind == NODE_FLOOR_DIVIDE)
        return kind == NODE_DIVIDE ? OVER(a, b) : MATH(FLOOR, OVER(a, b));
    Node *remainder = gains_from_float64(lowering, a->dtype) ? expand_remainder(a, b) : MATH(FMOD, a, b);
    if (kind == NODE_REMAINDER)
        return remainder;
    Node *floored = SELECT(rounded_up(remainder, b), PLUS(remainder, b), remainder);
    return MATH(COPYSIGN, floored, b);
}

/* x86's maximum is `a > b ? a : b`, which passes on a NaN in b alone. */
static Node *float_extreme(Context *context, NodeKind kind, Node *a, Node *b) {
    Node *literal = uniform_literal(b);
    if (literal && !isnan(literal->value.real) && !uniform_literal(a))
        return float_extreme(context, kind, b, a);
    Node *a_wins = BINARY(kind == NODE_MAXIMUM ? NODE_GREATER : NODE_LESS, a, b);
    Node *extreme = SELECT(a_wins, a, b);
    literal = uniform_literal(a);
    if (literal && !isnan(literal->value.real))
        return extreme;
    return SELECT(MATH(IS_NAN, a), a, extreme);
}

/* Clamps to the floats that the integer holds. If its greatest value is no float, that is put in afterwards. */
static Node *saturating_cast(Context *context, DataType dtype, Node *x) {
    int digits = dtype.bits - (dtype.code == TYPE_INT), precision = x->dtype.bits == 32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    double end = ldexp(1, digits), below_end = end - ldexp(1, digits > precision ? digits - precision : 0);
    Node *zero = zero_like(context, x), *inside = SELECT(GREATER(x, 0), x, zero); /* NaN is not greater. */
    if (dtype.code == TYPE_INT)
        inside =
            float_extreme(context, NODE_MAXIMUM, SELECT(MATH(IS_NAN, x), zero, x), make_float(context, x->dtype, -end));
    inside = float_extreme(context, NODE_MINIMUM, inside, make_float(context, x->dtype, below_end));
    Node *result = CAST(dtype, inside);
    if (digits <= precision)
        return result;
    Node *too_large = AT_LEAST(x, make_float(context, x->dtype, end));
    return SELECT(too_large, make_identity(context, NODE_MINIMUM, dtype), result);
}

static Node *lower_cast(Context *context, Node *cast) {
    Node *x = cast->operands[UNARY_OPERAND];
    if (cast->dtype.code == TYPE_BOOL)
        return NOT_EQUAL(x, 0);
    return dtype_is_integer(cast->dtype) && dtype_is_float(x->dtype) ? saturating_cast(context, cast->dtype, x) : cast;
}

static Node *lower_shift(Context *context, Node *shift) {
    Node *a = argument_of(shift, 0), *count = argument_of(shift, 1);
    Node *last = make_integer(context, count->dtype, a->dtype.bits - 1);
    Bounds bounds = lane_bounds(context, count);
    if (bounds.low >= 0 && bounds.high < a->dtype.bits)
        return shift;
    Node *is_valid = LESS(CAST(DTYPE_UINT(count->dtype.bits), count), a->dtype.bits);
    if (shift->value.integer == INTRINSIC_SHIFT_RIGHT && a->dtype.code == TYPE_INT)
        return node_with(context, shift, SECOND_OPERAND, SELECT(is_valid, count, last));
    Node *shifted = node_with(context, shift, SECOND_OPERAND, MATH(BITWISE_AND, count, last));
    return SELECT(is_valid, shifted, zero_like(context, a));
}

/* By squaring. A negative exponent gives the truncated reciprocal. */
static Node *integer_power(Context *context, Node *base, Node *exponent) {
    Bounds bounds = lane_bounds(context, exponent);
    bool is_signed = base->dtype.code == TYPE_INT;
    uint64_t largest = !is_signed && bounds.low < 0 ? UINT64_MAX : bounds.high > 0 ? (uint64_t)bounds.high : 1;
    Node *one = make_integer(context, base->dtype, 1), *product = one, *square = base;
    for (uint64_t bit = 1; bit && bit <= largest; bit <<= 1, square = TIMES(square, square)) {
        Node *picked = MATH(BITWISE_AND, exponent, make_integer(context, base->dtype, (int64_t)bit));
        Node *is_set =
            uniform_literal(exponent) ? make_bool(context, (uint64_t)bounds.low & bit) : NOT_EQUAL(picked, 0);
        product = TIMES(product, SELECT(is_set, square, one));
    }
    if (!is_signed || bounds.low >= 0)
        return product;
    Node *is_unit = EQUAL(MATH(ABS, base), 1);
    Node *vanishes = AND(is_negative(exponent), NOT(is_unit));
    return SELECT(vanishes, zero_like(context, base), product);
}

static Node *integer_intrinsic(Context *context, Node *node) {
    Node **operands = node->operands;
    if (node_is_intrinsic_in(node, INTRINSICS_ROUNDING))
        return operands[FIRST_OPERAND];
    switch (node->value.integer) {
    case INTRINSIC_ABS: return node->dtype.code == TYPE_INT ? node : operands[FIRST_OPERAND];
    case INTRINSIC_NEGATE: return negate(context, operands[FIRST_OPERAND]);
    case INTRINSIC_IS_NAN: return zero_like(context, node);
    case INTRINSIC_MULTIPLY_ADD:
        return PLUS(TIMES(operands[FIRST_OPERAND], operands[SECOND_OPERAND]), operands[THIRD_OPERAND]);
    case INTRINSIC_POW: return integer_power(context, operands[FIRST_OPERAND], operands[SECOND_OPERAND]);
    case INTRINSIC_SHIFT_LEFT:
    case INTRINSIC_SHIFT_RIGHT: return lower_shift(context, node);
    default: return node;
    }
}

static bool divides(const Node *node) {
    return node_is_in(node, KINDS_DIVISION) || node_is_intrinsic(node, INTRINSIC_FMOD);
}

static Node *lower_operation(const Arithmetic *arithmetic, Node *node, OperandBounds bounds) {
    Context *context = arithmetic->context;
    Node *a = node->operands[FIRST_OPERAND];
    bool is_float = dtype_is_float(a->dtype);
    if (divides(node)) {
        NodeKind kind = node->kind == NODE_INTRINSIC ? NODE_REMAINDER : node->kind;
        return is_float ? divide_floats(arithmetic->lowering, kind, a, node->operands[SECOND_OPERAND])
                        : divide_integers(context, kind, a, node->operands[BINARY_RIGHT], bounds);
    }
    if ((node->kind == NODE_MINIMUM || node->kind == NODE_MAXIMUM) && is_float && !arithmetic->lowering->orders_floats)
        return float_extreme(context, node->kind, a, node->operands[BINARY_RIGHT]);
    return node->kind == NODE_INTRINSIC && !is_float ? integer_intrinsic(context, node) : node;
}

/* Arithmetic on bool is done on 0 and 1, and its result is true unless it is zero. */
static Node *compute_bool(const Arithmetic *arithmetic, Node *node) {
    Context *context = arithmetic->context;
    Node *operands[MOST_LANEWISE_OPERANDS] = {node->operands[FIRST_OPERAND],
                                              node->count > 1 ? node->operands[SECOND_OPERAND] : NULL};
    if (node_is_intrinsic(node, INTRINSIC_BITWISE_NOT))
        return NOT(operands[FIRST_OPERAND]);
    if (node_is_intrinsic(node, INTRINSIC_BITWISE_AND) || node->kind == NODE_MULTIPLY || node->kind == NODE_MINIMUM)
        return AND(operands[FIRST_OPERAND], operands[SECOND_OPERAND]);
    if (node_is_intrinsic(node, INTRINSIC_BITWISE_OR) || node->kind == NODE_ADD || node->kind == NODE_MAXIMUM)
        return OR(operands[FIRST_OPERAND], operands[SECOND_OPERAND]);
    for (size_t i = 0; i < node->count; i++)
        operands[i] = CAST(DTYPE_UINT(8), node->operands[i]);
    DataType dtype = node_is_intrinsic(node, INTRINSIC_IS_NAN) ? node->dtype : operands[FIRST_OPERAND]->dtype;
    Node *counted = node_create(context, node->kind, dtype, node->value, operands, node->count);
    counted = lower_operation(arithmetic, counted, (OperandBounds){{0, 1}, {0, 1}});
    return NOT_EQUAL(counted, 0);
}

static Node *note_bounds(void *state, Node *node) {
    Arithmetic *arithmetic = state;
    Context *context = arithmetic->context;
    if (divides(node))
        LIST_PUSH(context->arena, &arithmetic->divisions,
                  (OperandBounds){lane_bounds(context, node->operands[FIRST_OPERAND]),
                                  lane_bounds(context, node->operands[SECOND_OPERAND])});
    return node->kind == NODE_VARIABLE ? node : NULL;
}

static bool is_native_dot(const Machine *machine, const Node *node) {
    enum { FEWEST_LANES = 4 };
    int lanes = node->dtype.lanes;
    bool fills_register =
        machine && lanes >= FEWEST_LANES && !(lanes & (lanes - 1)) && dtype_bytes(node->dtype) <= machine->vector_bytes;
    return fills_register && node->kind == NODE_INTRINSIC &&
           machine_has_intrinsic(machine, (Intrinsic)node->value.integer);
}

static Node *lower_node(void *state, Node *node) {
    Arithmetic *arithmetic = state;
    OperandBounds bounds =
        divides(node) ? arithmetic->divisions.items[--arithmetic->divisions.count] : (OperandBounds){0};
    if (node->kind == NODE_CAST)
        return lower_cast(arithmetic->context, node);
    if (node_is_intrinsic(node, INTRINSIC_LIKELY))
        return dtype_equal(node->dtype, DTYPE_BOOL) && !arithmetic->lowering->writes_c ? node : argument_of(node, 0);
    if (node_is_intrinsic(node, INTRINSIC_COARSE))
        return argument_of(node, 0);
    Node *definition = is_native_dot(arithmetic->lowering->machine, node) ? NULL : dot_definition(node);
    if (definition)
        return definition;
    bool is_operation = node_is_in(node, KINDS_ARITHMETIC) || node->kind == NODE_INTRINSIC;
    if (!is_operation || node_is_intrinsic(node, INTRINSIC_REINTERPRET) ||
        node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        return node;
    if (node->operands[FIRST_OPERAND]->dtype.code == TYPE_BOOL)
        return compute_bool(arithmetic, node);
    return lower_operation(arithmetic, node, bounds);
}

Node *lower_arithmetic(Context *context, Node *function, const Lowering *lowering) {
    Arithmetic arithmetic = {.context = context, .lowering = lowering};
    return node_rewrite(context, function,
                        &(Rewriter){.before = note_bounds, .after = lower_node, .state = &arithmetic});
}
