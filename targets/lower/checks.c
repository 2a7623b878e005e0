/* For --checked: each index that cannot be proved to lie inside its dimension is compared with it at run time. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

static Node *checked_index(Context *context, Node *index, Node *size, Node *mask) {
    Node *wide = CAST(DTYPE_INDEX, index);
    Node *inside = AND(AT_LEAST(wide, 0), LESS(wide, CAST(DTYPE_INDEX, size)));
    if (index->dtype.lanes == 1 && prove(context, inside))
        return index;
    if (mask && (mask->dtype.lanes == 1 || inside->dtype.lanes == 1 || mask->dtype.lanes == inside->dtype.lanes))
        inside = OR(inside, NOT(mask));
    return make_require(context, FAILURE_INDEX, inside, index);
}

static Node *check_access(Context *context, Node *access) {
    size_t first = access_first_index(access);
    const Node *shape = buffer_shape(access->operands[LOAD_BUFFER]);
    for (size_t i = 0; i < shape->count; i++) {
        Node *index =
            checked_index(context, access->operands[first + i], shape->operands[i], access->operands[LOAD_MASK]);
        access = node_with(context, access, first + i, index);
    }
    return access;
}

/* An address may lie outside its buffer: it is not an access. */
static Node *uncheck_address(Context *context, Node *address) {
    Node *load = argument_of(address, 0);
    for (size_t i = LOAD_INDICES; i < load->count; i++)
        if (load->operands[i]->kind == NODE_REQUIRE)
            load = node_with(context, load, i, load->operands[i]->operands[REQUIRE_RESULT]);
    return node_with(context, address, FIRST_OPERAND, load);
}

static Node *check(void *state, Node *node) {
    if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        return uncheck_address(state, node);
    if (node->kind == NODE_LOAD || node->kind == NODE_STORE)
        return check_access(state, node);
    return node;
}

Node *lower_checks(Context *context, Node *function) {
    return lower_each(context, function, check, context);
}
