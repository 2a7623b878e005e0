#include "core/arithmetic/dot.h"

#include "core/ir/notation.h"

enum { WORD_BITS = 32, HALF_BITS = 16, BYTE_BITS = 8 };

/* The element of that dtype at a position in each word, as an int32. */
static Node *element_of(Node *words, DataType dtype, int position) {
    Node *raised =
        MATH(SHIFT_LEFT, CAST(((DataType){dtype.code, WORD_BITS, 1}), words), WORD_BITS - dtype.bits * (position + 1));
    return CAST(DTYPE_INT(WORD_BITS), MATH(SHIFT_RIGHT, raised, WORD_BITS - dtype.bits));
}

static Node *product_at(const Node *dot, DataType first, DataType second, int position) {
    return TIMES(element_of(argument_of(dot, 0), first, position), element_of(argument_of(dot, 1), second, position));
}

static Node *sum_of_integers(const Node *dot, DataType first, DataType second) {
    Node *sum = argument_of(dot, 2);
    for (int i = 0; i < WORD_BITS / first.bits; i++)
        sum = PLUS(sum, product_at(dot, first, second, i));
    return sum;
}

/* One half of the result, in the high bits of a word. */
static Node *sum_of_pair(const Node *dot, int half) {
    DataType first = DTYPE_UINT(BYTE_BITS), second = DTYPE_INT(BYTE_BITS);
    Node *pair = PLUS(product_at(dot, first, second, 2 * half), product_at(dot, first, second, 2 * half + 1));
    Node *sum =
        PLUS(element_of(argument_of(dot, 2), DTYPE_INT(HALF_BITS), half), LEAST(GREATEST(pair, INT16_MIN), INT16_MAX));
    return MATH(SHIFT_LEFT, CAST(DTYPE_UINT(WORD_BITS), sum), HALF_BITS);
}

static Node *bfloat_at(Node *words, int position) {
    Node *bits = make_reinterpret(words->context, DTYPE_UINT(WORD_BITS), words);
    bits = MATH(SHIFT_LEFT, position ? MATH(SHIFT_RIGHT, bits, HALF_BITS) : bits, HALF_BITS);
    return make_reinterpret(words->context, DTYPE_FLOAT(WORD_BITS), bits);
}

static Node *sum_of_bfloats(const Node *dot) {
    Node *sum = argument_of(dot, 2);
    for (int i = 0; i < 2; i++)
        sum = MATH(MULTIPLY_ADD, bfloat_at(argument_of(dot, 0), i), bfloat_at(argument_of(dot, 1), i), sum);
    return sum;
}

Node *dot_definition(const Node *node) {
    if (node->kind != NODE_INTRINSIC)
        return NULL;
    switch (node->value.integer) {
    case INTRINSIC_DOT_BYTES: return sum_of_integers(node, DTYPE_UINT(BYTE_BITS), DTYPE_INT(BYTE_BITS));
    case INTRINSIC_DOT_SIGNED_BYTES: return sum_of_integers(node, DTYPE_INT(BYTE_BITS), DTYPE_INT(BYTE_BITS));
    case INTRINSIC_DOT_SHORTS: return sum_of_integers(node, DTYPE_INT(HALF_BITS), DTYPE_INT(HALF_BITS));
    case INTRINSIC_DOT_BFLOATS: return sum_of_bfloats(node);
    case INTRINSIC_DOT_BYTE_PAIRS:
        return CAST(DTYPE_INT(WORD_BITS),
                    MATH(BITWISE_OR, MATH(SHIFT_RIGHT, sum_of_pair(node, 0), HALF_BITS), sum_of_pair(node, 1)));
    default: return NULL;
    }
}
