/* float16 and bfloat16 are computed in float32. The conversions are inline, so that no library needs a helper from the
 * compiler's runtime; they round to nearest, with ties to even. */
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

typedef struct {
    Context *context;
    const Lowering *lowering;
} Narrowing;

static bool is_narrow(DataType dtype) {
    return dtype_is_float(dtype) && dtype.bits == 16;
}

static Node *bitwise(Context *context, Intrinsic operation, Node *bits, int64_t number) {
    return make_intrinsic(context, operation, NODES(bits, make_integer(context, bits->dtype, number)));
}

static Node *bits_of(Context *context, Node *value) {
    return make_reinterpret(context, DTYPE_INT(32), value);
}

static Node *float_of(Context *context, Node *bits) {
    return make_reinterpret(context, DTYPE_FLOAT(32), bits);
}

/* Scaling rebiases the exponent and normalizes a subnormal in one step. */
static Node *widen_float16_bits(Context *context, Node *bits) {
    Node *sign = bitwise(context, INTRINSIC_SHIFT_LEFT, bitwise(context, INTRINSIC_BITWISE_AND, bits, 0x8000), 16);
    Node *rest = bitwise(context, INTRINSIC_SHIFT_LEFT, bitwise(context, INTRINSIC_BITWISE_AND, bits, 0x7fff), 13);
    Node *finite = make_multiply(context, float_of(context, rest), make_float(context, DTYPE_FLOAT(32), 0x1p112));
    Node *magnitude = make_select(context, make_with_integer(context, NODE_LESS, rest, 0x7c00 << 13),
                                  bits_of(context, finite), bitwise(context, INTRINSIC_BITWISE_OR, rest, 0x7f800000));
    return MAKE_INTRINSIC(context, BITWISE_OR, sign, magnitude);
}

static Node *widen(const Narrowing *narrowing, Node *value) {
    Context *context = narrowing->context;
    if (!is_narrow(value->dtype))
        return value;
    if (value->kind == NODE_BROADCAST)
        return make_broadcast(context, widen(narrowing, value->operands[0]), value->dtype.lanes);
    if (value->kind == NODE_FLOAT || (value->dtype.code == TYPE_FLOAT && narrowing->lowering->converts_float16))
        return make_cast(context, DTYPE_FLOAT(32), value);
    Node *bits = make_cast(context, DTYPE_INT(32), make_reinterpret(context, DTYPE_UINT(16), value));
    if (value->dtype.code == TYPE_BFLOAT)
        return float_of(context, bitwise(context, INTRINSIC_SHIFT_LEFT, bits, 16));
    return float_of(context, widen_float16_bits(context, bits));
}

static Node *shift_rounding(Context *context, Node *bits, int count) {
    Node *odd = bitwise(context, INTRINSIC_BITWISE_AND, bitwise(context, INTRINSIC_SHIFT_RIGHT, bits, count), 1);
    Node *raised = make_add(context, make_with_integer(context, NODE_ADD, bits, (1 << (count - 1)) - 1), odd);
    return bitwise(context, INTRINSIC_SHIFT_RIGHT, raised, count);
}

static Node *float16_bits(Context *context, Node *value) {
    Node *bits = bits_of(context, value), *magnitude = bitwise(context, INTRINSIC_BITWISE_AND, bits, 0x7fffffff);
    Node *normal = shift_rounding(context, make_with_integer(context, NODE_SUBTRACT, magnitude, 112 << 23), 13);
    /* The last place of one half is the spacing of float16's subnormals, so this sum does their rounding. */
    Node *sum = make_add(context, float_of(context, magnitude), make_float(context, DTYPE_FLOAT(32), 0.5));
    Node *subnormal = make_with_integer(context, NODE_SUBTRACT, bits_of(context, sum), 126 << 23);
    Node *result = make_select(context, make_with_integer(context, NODE_LESS, magnitude, 113 << 23), subnormal,
                               make_with_integer(context, NODE_MINIMUM, normal, 0x7c00));
    result = make_select(context, MAKE_INTRINSIC(context, IS_NAN, value), make_integer(context, bits->dtype, 0x7e00),
                         result);
    Node *sign = bitwise(context, INTRINSIC_BITWISE_AND, bitwise(context, INTRINSIC_SHIFT_RIGHT, bits, 16), 0x8000);
    return MAKE_INTRINSIC(context, BITWISE_OR, sign, result);
}

static Node *bfloat16_bits(Context *context, Node *value) {
    return make_select(context, MAKE_INTRINSIC(context, IS_NAN, value), make_integer(context, DTYPE_INT(32), 0x7fc0),
                       shift_rounding(context, bits_of(context, value), 16));
}

/* Truncates a float64 and sets the last bit if that lost anything, so that a second rounding does no harm. */
static Node *round_to_odd(Context *context, Node *value) {
    Node *nearest = make_cast(context, DTYPE_FLOAT(32), value), *back = make_cast(context, DTYPE_FLOAT(64), nearest);
    Node *grew =
        make_binary(context, NODE_GREATER, MAKE_INTRINSIC(context, ABS, back), MAKE_INTRINSIC(context, ABS, value));
    Node *truncated = make_subtract(context, bits_of(context, nearest), make_cast(context, DTYPE_INT(32), grew));
    Node *inexact = make_cast(context, DTYPE_INT(32), make_binary(context, NODE_NOT_EQUAL, back, value));
    return float_of(context, MAKE_INTRINSIC(context, BITWISE_OR, truncated, inexact));
}

static Node *convert(const Narrowing *narrowing, DataType dtype, Node *value) {
    Context *context = narrowing->context;
    if (!is_narrow(dtype) || value->kind == NODE_FLOAT)
        return make_cast(context, dtype, value);
    if (dtype_is_float(value->dtype) ? value->dtype.bits == 64 : dtype.code == TYPE_BFLOAT && value->dtype.bits > 16)
        value = round_to_odd(context, make_cast(context, DTYPE_FLOAT(64), value));
    value = make_cast(context, DTYPE_FLOAT(32), value);
    if (dtype.code == TYPE_FLOAT && narrowing->lowering->converts_float16)
        return make_cast(context, dtype, value);
    Node *bits = dtype.code == TYPE_FLOAT ? float16_bits(context, value) : bfloat16_bits(context, value);
    return make_reinterpret(context, dtype, make_cast(context, DTYPE_UINT(16), bits));
}

/* The neighbour in float32 would round back to `from`, so this steps through the narrow type's own bits. */
static Node *next_after(const Narrowing *narrowing, Node *from, Node *toward) {
    Context *context = narrowing->context;
    Node *a = widen(narrowing, from), *b = widen(narrowing, toward);
    Node *bits = make_reinterpret(context, DTYPE_INT(16), from), *rises = make_binary(context, NODE_LESS, a, b);
    Node *grows = make_binary(context, NODE_EQUAL, rises, make_with_integer(context, NODE_GREATER, a, 0));
    Node *next = make_select(context, grows, make_with_integer(context, NODE_ADD, bits, 1),
                             make_with_integer(context, NODE_SUBTRACT, bits, 1));
    Node *least =
        make_select(context, rises, make_integer(context, bits->dtype, 1), make_integer(context, bits->dtype, 0x8001));
    next = make_select(context, make_with_integer(context, NODE_EQUAL, a, 0), least, next);
    Node *moves = make_binary(context, NODE_OR, rises, make_binary(context, NODE_GREATER, a, b));
    return make_select(context, moves, make_reinterpret(context, from->dtype, next),
                       make_select(context, MAKE_INTRINSIC(context, IS_NAN, a), from, toward));
}

static bool computes(const Node *node) {
    if (node->kind == NODE_INTRINSIC)
        return node->value.integer != INTRINSIC_REINTERPRET && node->value.integer != INTRINSIC_ADDRESS_OF;
    return node->kind >= NODE_ADD && node->kind <= NODE_GREATER_EQUAL;
}

static Node *compute_wide(void *state, Node *node) {
    const Narrowing *narrowing = state;
    Context *context = narrowing->context;
    if (node->kind == NODE_CAST && (is_narrow(node->dtype) || is_narrow(node->operands[0]->dtype)))
        return convert(narrowing, node->dtype, widen(narrowing, node->operands[0]));
    if (!computes(node) || !is_narrow(node->operands[0]->dtype))
        return node;
    if (node_is_intrinsic(node, INTRINSIC_NEXTAFTER))
        return next_after(narrowing, node->operands[0], node->operands[1]);
    Node *operands[3] = {widen(narrowing, node->operands[0])};
    for (size_t i = 1; i < node->count; i++)
        operands[i] = widen(narrowing, node->operands[i]);
    DataType dtype = is_narrow(node->dtype) ? operands[0]->dtype : node->dtype;
    return convert(narrowing, node->dtype, node_create(context, node->kind, dtype, node->value, operands, node->count));
}

Node *lower_narrow_floats(Context *context, Node *function, const Lowering *lowering) {
    return lower_each(context, function, compute_wide, &(Narrowing){context, lowering});
}
