/* A machine without mask registers keeps a mask in a vector, of which it reads the signs. LLVM packs a vector of bools
 * into 16-bit lanes wherever it outlives a block, and takes three instructions to unpack it. So tests are combined as
 * integers, and become bools only where they are used:
 *
 *     ramp < n and broadcast(c)    =>    (select(ramp < n, -1, 0) & broadcast(select(c, -1, 0))) < 0
 */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

/* The mask as 32-bit lanes of all ones or zeros; NULL if it holds a test of another width. */
static Node *as_integers(Node *mask) {
    Context *context = mask->context;
    DataType dtype = dtype_with_lanes(DTYPE_INT(32), mask->dtype.lanes);
    if (mask->kind == NODE_BROADCAST)
        return make_broadcast(context, as_integers(mask->operands[UNARY_OPERAND]), dtype.lanes);
    if (dtype.lanes == 1 || (node_is_in(mask, KINDS_COMPARISON) && mask->operands[BINARY_LEFT]->dtype.bits == 32))
        return SELECT(mask, make_integer(context, dtype, -1), make_integer(context, dtype, 0));
    if (mask->kind == NODE_NOT) {
        Node *operand = as_integers(mask->operands[UNARY_OPERAND]);
        return operand ? MATH(BITWISE_NOT, operand) : NULL;
    }
    if (mask->kind != NODE_AND && mask->kind != NODE_OR)
        return NULL;
    Node *left = as_integers(mask->operands[BINARY_LEFT]), *right = as_integers(mask->operands[BINARY_RIGHT]);
    if (!left || !right)
        return NULL;
    return mask->kind == NODE_AND ? MATH(BITWISE_AND, left, right) : MATH(BITWISE_OR, left, right);
}

static Node *combine_as_integers(void *state, Node *node) {
    (void)state;
    if (node->kind == NODE_VARIABLE)
        return node;
    bool is_mask = node->dtype.code == TYPE_BOOL && node->dtype.lanes > 1 && !node->summary;
    Node *integers = is_mask && node->variables ? as_integers(node) : NULL;
    return integers ? LESS(integers, 0) : NULL;
}

Node *lower_masks(Context *context, Node *function) {
    return node_rewrite(context, function, &(Rewriter){.before = combine_as_integers});
}
