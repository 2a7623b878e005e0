/* The one notation for expressions: `SELECT(LESS(i, n), TIMES(LOAD(x, i), 0.5), 0)`.
 *
 * A node knows its context, so none is passed. One of two operands may be a C number, which takes the other's dtype.
 * A scalar beside a vector is broadcast. Integer and bool constants and identities are folded (`x + 0`, `x * 1`, a
 * constant condition), but floats never are. Operands must suit each other: the callers check users' input. */
#ifndef TENON_CORE_IR_NOTATION_H
#define TENON_CORE_IR_NOTATION_H

#include "core/ir/make.h"

/* Integers wrap. But in an operator's row (see `Context.sized_operator`), PLUS, MINUS and TIMES of constant indices are
 * sizes, and their overflow is an error. */
#define BINARY(kind, a, b) notation_binary(kind, NODE_OR_NUMBER(a), NODE_OR_NUMBER(b))
#define PLUS(a, b) SIZED(NODE_ADD, a, b)
#define MINUS(a, b) SIZED(NODE_SUBTRACT, a, b)
#define TIMES(a, b) SIZED(NODE_MULTIPLY, a, b)
#define OVER(a, b) BINARY(NODE_DIVIDE, a, b)
#define QUOTIENT(a, b) BINARY(NODE_FLOOR_DIVIDE, a, b)
#define CEILING_QUOTIENT(a, b) notation_ceiling_quotient(a, NODE_OR_NUMBER(b))
#define MODULO(a, b) BINARY(NODE_FLOOR_MODULO, a, b)
#define LEAST(a, b) BINARY(NODE_MINIMUM, a, b)
#define GREATEST(a, b) BINARY(NODE_MAXIMUM, a, b)

#define EQUAL(a, b) BINARY(NODE_EQUAL, a, b)
#define NOT_EQUAL(a, b) BINARY(NODE_NOT_EQUAL, a, b)
#define LESS(a, b) BINARY(NODE_LESS, a, b)
#define AT_MOST(a, b) BINARY(NODE_LESS_EQUAL, a, b)
#define GREATER(a, b) BINARY(NODE_GREATER, a, b)
#define AT_LEAST(a, b) BINARY(NODE_GREATER_EQUAL, a, b)
#define INSIDE(index, size) AND(AT_LEAST(index, 0), LESS(index, size))

#define AND(a, b) notation_and(a, b) /* Either may be NULL, meaning true. */
#define OR(a, b) BINARY(NODE_OR, a, b)
#define NOT(a) notation_not(a)

/* If both branches are C numbers, the result is an index or a float64. */
#define CHOICE(kind, condition, a, b) notation_choice(kind, condition, NODE_OR_NUMBER(a), NODE_OR_NUMBER(b))
#define SELECT(condition, a, b) CHOICE(NODE_SELECT, condition, a, b)
#define IF_THEN_ELSE(condition, a, b) CHOICE(NODE_IF_THEN_ELSE, condition, a, b)

#define CAST(element, a) notation_cast(element, a) /* It keeps the value's lanes. */
#define LOAD(buffer, ...) notation_load(buffer, NODES(__VA_ARGS__))
#define REDUCE(combiner, axes, source) notation_reduce(combiner, axes, source) /* From the combiner's identity. */

/* An intrinsic of one to three operands: `MATH(SHIFT_LEFT, bits, 16)`. C numbers take the first node's dtype. */
#define MATH(name, ...) MATH_COUNTED(INTRINSIC_##name, __VA_ARGS__, 3, 2, 1, 0)

/* What the macros are made of. */

typedef struct {
    Node *node;
    bool is_real;
    double real;
    int64_t integer;
} NodeOrNumber;

static inline NodeOrNumber notation_node(Node *node) {
    return (NodeOrNumber){.node = node};
}

static inline NodeOrNumber notation_real(double real) {
    return (NodeOrNumber){.is_real = true, .real = real};
}

static inline NodeOrNumber notation_integer(int64_t integer) {
    return (NodeOrNumber){.integer = integer};
}

#define NODE_OR_NUMBER(x) \
    _Generic((x), Node *: notation_node, double: notation_real, float: notation_real, default: notation_integer)(x)

#define SIZED(kind, a, b) notation_sized(kind, NODE_OR_NUMBER(a), NODE_OR_NUMBER(b))
#define MATH_COUNTED(intrinsic, a, b, c, count, ...) \
    notation_math(intrinsic, (NodeOrNumber[]){NODE_OR_NUMBER(a), NODE_OR_NUMBER(b), NODE_OR_NUMBER(c)}, count)

Node *notation_sized(NodeKind kind, NodeOrNumber left, NodeOrNumber right);
Node *notation_binary(NodeKind kind, NodeOrNumber left, NodeOrNumber right);
Node *notation_ceiling_quotient(Node *a, NodeOrNumber b);
Node *notation_and(Node *a, Node *b);
Node *notation_not(Node *a);
Node *notation_choice(NodeKind kind, Node *condition, NodeOrNumber if_true, NodeOrNumber if_false);
Node *notation_cast(DataType element, Node *value);
Node *notation_intrinsic(Intrinsic intrinsic, Node *const *arguments, size_t count);
Node *notation_math(Intrinsic intrinsic, const NodeOrNumber *arguments, size_t count);
Node *notation_load(Node *buffer, Node *const *indices, size_t count);
Node *notation_reduce(NodeKind combiner, Node *axes, Node *source);

#endif
