/* Moves divisions by sizes out of the loops that do not change them. A GPU has no instruction for one, and takes
 * dozens. LLVM leaves such a division under its guard, because it does not know that the divisor is positive.
 *
 *     for k:                                      q = row // n
 *         if row < m: ... x[row // n, k]    =>    for k:
 *                                                     if row < m: ... x[q, k]
 */
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "targets/cuda/device.h"

typedef struct {
    Context *context;
    NodeList inner; /* The variables that the loop binds. */
    Code before;
} DivisionMover;

static bool is_safe_division(Context *context, const Node *node) {
    bool divides = node_is_in(node, KINDS_DIVISION) && dtype_equal(node->dtype, DTYPE_INDEX) && !node->summary;
    Node *divisor = divides ? node->operands[BINARY_RIGHT] : NULL;
    return divisor && divisor->kind != NODE_INTEGER && bounds_of(context, divisor).low > 0;
}

static Node *name_division(void *state, Node *node) {
    DivisionMover *mover = state;
    Context *context = mover->context;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        return node;
    if (!is_safe_division(context, node))
        return NULL;
    NodeList variables = node_free_variables(context, node);
    LIST_FOR_EACH (variable, &variables)
        if (node_list_has(&mover->inner, *variable))
            return NULL;
    Bounds bounds = bounds_of(context, node);
    Node *variable =
        make_bounded(context, "digit", node->dtype, bounds.low > INT32_MIN ? make_index(context, bounds.low) : NULL,
                     bounds.high < INT32_MAX ? make_index(context, bounds.high + 1) : NULL);
    code_add(&mover->before, MAKE(context, NODE_BIND, variable, node));
    return variable;
}

static Node *leave_loop(void *state, Node *node) {
    Context *context = state;
    if (!is_loop(node))
        return is_statement(node) || node->kind == NODE_PRIM_FUNC ? NULL : node;
    DivisionMover mover = {context, node_bound_variables(context, node), {.context = context}};
    Node *body = node_rewrite(context, item_of(node, -1), &(Rewriter){.before = name_division, .state = &mover});
    code_add(&mover.before, node_with(context, node, node->count - 1, hoist_divisions(context, body)));
    return code_sequence(&mover.before);
}

Node *hoist_divisions(Context *context, Node *root) {
    return node_rewrite(context, root, &(Rewriter){.before = leave_loop, .state = context});
}
