/* Which expressions are plain sizes, and how int32 arithmetic on sizes is widened to make them so. */
#include "core/relax/plain.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

enum { LONGEST_PLAIN_SIZE = 60 };

/* What is left of `room` once the expression is written out in full; negative if it does not fit. */
static int room_after(const Node *expression, int room) {
    room--;
    for (size_t i = 0; expression->kind != NODE_VARIABLE && i < expression->count && room >= 0; i++)
        room = room_after(expression->operands[i], room);
    return room;
}

bool expression_is_short(const Node *expression, int most_nodes) {
    return room_after(expression, most_nodes) >= 0;
}

static Node *widen(void *state, Node *node) {
    Context *context = state;
    if (node->kind == NODE_VARIABLE || !dtype_equal(node->dtype, DTYPE_INT(32)))
        return node;
    if (node->kind == NODE_CAST && !dtype_is_float(node->operands[UNARY_OPERAND]->dtype))
        return CAST(DTYPE_INDEX, node->operands[UNARY_OPERAND]);
    return node_create(context, node->kind, DTYPE_INDEX, node->value, node->operands, node->count);
}

/* Only arithmetic is widened: any other int32 is cast as a whole. */
static Node *widen_whole(void *state, Node *node) {
    (void)state;
    bool is_cast_of_float = node->kind == NODE_CAST && dtype_is_float(node->operands[UNARY_OPERAND]->dtype);
    if (node_is_in(node, KINDS_LANEWISE) && !is_cast_of_float)
        return NULL;
    return dtype_equal(node->dtype, DTYPE_INT(32)) ? CAST(DTYPE_INDEX, node) : node;
}

Node *element_as_index(Context *context, Node *element, Node **assumed) {
    Node *exact = simplify(context, CAST(DTYPE_INDEX, element));
    Node *wide = simplify(context, node_rewrite(context, exact, &(Rewriter){widen_whole, widen, .state = context}));
    *assumed = wide == exact ? make_bool(context, true) : EQUAL(exact, wide);
    return wide;
}

static bool is_integer_arithmetic(const Node *size) {
    if (size->kind == NODE_VARIABLE)
        return dtype_is_integer(size->dtype) && bounds_of(size->context, (Node *)size).low >= 0;
    if (size->kind == NODE_INTEGER)
        return true;
    NODE_FOR_EACH (operand, size)
        if (!is_integer_arithmetic(*operand))
            return false;
    return node_is_in(size, KINDS_ARITHMETIC) || size->kind == NODE_CAST;
}

bool size_is_plain(const Node *size) {
    return expression_is_short(size, LONGEST_PLAIN_SIZE) && is_integer_arithmetic(size);
}
