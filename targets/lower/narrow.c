/* Computes float16 and bfloat16 in float32. Each operation widens its operands and rounds its own result, to nearest
 * with ties to even, so it gives what an instruction for the narrow type would give:
 *
 *     a * b + c   becomes   float16(float32(float16(float32(a) * float32(b))) + float32(c))
 *
 * Where the target has no instruction for a conversion, it is written out in integer operations, so that no library
 * needs a helper from the compiler's runtime. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

typedef struct {
    Context *context;
    const Lowering *lowering;
} NarrowTypeLowering;

static bool is_narrow(DataType dtype) {
    return dtype_is_float(dtype) && dtype.bits == 16;
}

static Node *bits_of(Context *context, Node *value) {
    return make_reinterpret(context, DTYPE_INT(32), value);
}

static Node *float_of(Context *context, Node *bits) {
    return make_reinterpret(context, DTYPE_FLOAT(32), bits);
}

/* No float32 on the way is subnormal, so a mode that flushes those to zero changes nothing. */
static Node *widen_float16_bits(Context *context, Node *bits) {
    Node *sign = MATH(SHIFT_LEFT, MATH(BITWISE_AND, bits, 0x8000), 16);
    Node *rest = MATH(BITWISE_AND, bits, 0x7fff);
    Node *shifted = MATH(SHIFT_LEFT, rest, 13);
    Node *subnormal = bits_of(context, TIMES(CAST(DTYPE_FLOAT(32), rest), 0x1p-24));
    Node *finite = SELECT(LESS(rest, 0x400), subnormal, PLUS(shifted, 112 << 23));
    Node *magnitude = SELECT(LESS(rest, 0x7c00), finite, MATH(BITWISE_OR, shifted, 0x7f800000));
    return MATH(BITWISE_OR, sign, magnitude);
}

static Node *widen(const NarrowTypeLowering *pass, Node *value) {
    Context *context = pass->context;
    if (!is_narrow(value->dtype))
        return value;
    if (value->kind == NODE_BROADCAST)
        return make_broadcast(context, widen(pass, value->operands[UNARY_OPERAND]), value->dtype.lanes);
    if (value->kind == NODE_FLOAT || (value->dtype.code == TYPE_FLOAT && pass->lowering->converts_float16))
        return CAST(DTYPE_FLOAT(32), value);
    Node *bits = CAST(DTYPE_INT(32), make_reinterpret(context, DTYPE_UINT(16), value));
    if (value->dtype.code == TYPE_BFLOAT)
        return float_of(context, MATH(SHIFT_LEFT, bits, 16));
    return float_of(context, widen_float16_bits(context, bits));
}

static Node *shift_rounding(Node *bits, int count) {
    Node *odd = MATH(BITWISE_AND, MATH(SHIFT_RIGHT, bits, count), 1);
    Node *raised = PLUS(PLUS(bits, (1 << (count - 1)) - 1), odd);
    return MATH(SHIFT_RIGHT, raised, count);
}

static Node *float16_bits(Context *context, Node *value) {
    Node *bits = bits_of(context, value), *magnitude = MATH(BITWISE_AND, bits, 0x7fffffff);
    Node *normal = shift_rounding(MINUS(magnitude, 112 << 23), 13);
    /* The last place of one half is the spacing of float16's subnormals, so this sum does their rounding. */
    Node *sum = PLUS(float_of(context, magnitude), make_float(context, DTYPE_FLOAT(32), 0.5));
    Node *subnormal = MINUS(bits_of(context, sum), 126 << 23);
    Node *result = SELECT(LESS(magnitude, 113 << 23), subnormal, LEAST(normal, 0x7c00));
    result = SELECT(MATH(IS_NAN, value), make_integer(context, bits->dtype, 0x7e00), result);
    Node *sign = MATH(BITWISE_AND, MATH(SHIFT_RIGHT, bits, 16), 0x8000);
    return MATH(BITWISE_OR, sign, result);
}

static Node *bfloat16_bits(Context *context, Node *value) {
    return SELECT(MATH(IS_NAN, value), make_integer(context, DTYPE_INT(32), 0x7fc0),
                  shift_rounding(bits_of(context, value), 16));
}

/* Truncates a float64 and sets the last bit if that lost anything, so that a second rounding does no harm. */
static Node *round_to_odd(Context *context, Node *value) {
    Node *nearest = CAST(DTYPE_FLOAT(32), value), *back = CAST(DTYPE_FLOAT(64), nearest);
    Node *grew = GREATER(MATH(ABS, back), MATH(ABS, value));
    Node *truncated = MINUS(bits_of(context, nearest), CAST(DTYPE_INT(32), grew));
    Node *inexact = CAST(DTYPE_INT(32), NOT_EQUAL(back, value));
    return float_of(context, MATH(BITWISE_OR, truncated, inexact));
}

static Node *convert(const NarrowTypeLowering *pass, DataType dtype, Node *value) {
    Context *context = pass->context;
    if (!is_narrow(dtype) || value->kind == NODE_FLOAT)
        return CAST(dtype, value);
    /* An integer that float32 would round is beyond the range of float16, but not of bfloat16. */
    bool would_round_twice =
        dtype_is_float(value->dtype) ? value->dtype.bits == 64 : dtype.code == TYPE_BFLOAT && value->dtype.bits > 16;
    if (would_round_twice)
        value = round_to_odd(context, CAST(DTYPE_FLOAT(64), value));
    value = CAST(DTYPE_FLOAT(32), value);
    if (dtype.code == TYPE_FLOAT && pass->lowering->converts_float16)
        return CAST(dtype, value);
    Node *bits = dtype.code == TYPE_FLOAT ? float16_bits(context, value) : bfloat16_bits(context, value);
    return make_reinterpret(context, dtype, CAST(DTYPE_UINT(16), bits));
}

/* The neighbour in float32 would round back to `from`, so this steps through the narrow type's own bits. */
static Node *next_after(const NarrowTypeLowering *pass, Node *from, Node *toward) {
    Context *context = pass->context;
    Node *a = widen(pass, from), *b = widen(pass, toward);
    Node *bits = make_reinterpret(context, DTYPE_INT(16), from), *rises = LESS(a, b);
    Node *grows = EQUAL(rises, GREATER(a, 0));
    Node *next = SELECT(grows, PLUS(bits, 1), MINUS(bits, 1));
    Node *least = SELECT(rises, make_integer(context, bits->dtype, 1), make_integer(context, bits->dtype, 0x8001));
    next = SELECT(EQUAL(a, 0), least, next);
    Node *moves = OR(rises, GREATER(a, b));
    return SELECT(moves, make_reinterpret(context, from->dtype, next), SELECT(MATH(IS_NAN, a), from, toward));
}

static bool computes(const Node *node) {
    if (node->kind == NODE_INTRINSIC)
        return node->value.integer != INTRINSIC_REINTERPRET && node->value.integer != INTRINSIC_ADDRESS_OF;
    return node_is_in(node, KINDS_ARITHMETIC | KINDS_COMPARISON);
}

static Node *compute_wide(void *state, Node *node) {
    const NarrowTypeLowering *pass = state;
    Context *context = pass->context;
    if (node->kind == NODE_CAST && (is_narrow(node->dtype) || is_narrow(node->operands[UNARY_OPERAND]->dtype)))
        return convert(pass, node->dtype, widen(pass, node->operands[UNARY_OPERAND]));
    if (!computes(node) || !is_narrow(node->operands[FIRST_OPERAND]->dtype))
        return node;
    if (node_is_intrinsic(node, INTRINSIC_NEXTAFTER))
        return next_after(pass, argument_of(node, 0), argument_of(node, 1));
    Node *operands[MOST_LANEWISE_OPERANDS] = {widen(pass, node->operands[FIRST_OPERAND])};
    for (size_t i = 1; i < node->count; i++)
        operands[i] = widen(pass, node->operands[i]);
    DataType dtype = is_narrow(node->dtype) ? operands[FIRST_OPERAND]->dtype : node->dtype;
    return convert(pass, node->dtype, node_create(context, node->kind, dtype, node->value, operands, node->count));
}

Node *lower_narrow_floats(Context *context, Node *function, const Lowering *lowering) {
    return lower_each(context, function, compute_wide, &(NarrowTypeLowering){context, lowering});
}
