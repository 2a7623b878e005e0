/* Strides, and row-major offsets. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

static Node *derivative(Context *context, Node *index, Node *variable) {
    if (index == variable || !node_uses(context, index, variable))
        return make_integer(context, index->dtype, index == variable);
    if (!node_is_in(index, KINDS_POLYNOMIAL))
        return NULL;
    Node *a = index->operands[BINARY_LEFT], *b = index->operands[BINARY_RIGHT];
    Node *of_a = derivative(context, a, variable), *of_b = of_a ? derivative(context, b, variable) : NULL;
    if (!of_b || index->kind != NODE_MULTIPLY)
        return of_b ? BINARY(index->kind, of_a, of_b) : NULL;
    if (node_is_integer(of_a, 0))
        return TIMES(a, of_b);
    return node_is_integer(of_b, 0) ? TIMES(of_a, b) : NULL;
}

Node *stride_of(Context *context, Node *index, Node *variable) {
    return simplify(context, derivative(context, simplify(context, index), variable));
}

Node *flatten_indices(Context *context, const Node *shape, Node *const *indices) {
    Node *offset = make_index(context, 0);
    for (size_t i = 0; i < shape->count; i++) {
        offset = TIMES(offset, CAST(DTYPE_INDEX, shape->operands[i]));
        offset = PLUS(offset, CAST(DTYPE_INDEX, indices[i]));
    }
    return simplify(context, offset);
}

Node *unflatten_offset(Context *context, const Node *shape, Node *offset) {
    Node **indices = ARENA_NEW(context->arena, Node *, shape->count), *rest = CAST(DTYPE_INDEX, offset);
    size_t first = 0;
    while (first + 1 < shape->count && node_is_integer(shape->operands[first], 1))
        first++;
    for (size_t i = shape->count; i-- > 0;) {
        Node *size = CAST(DTYPE_INDEX, shape->operands[i]);
        /* An empty array has no offsets, and its size must not become a divisor. */
        if (i < first || node_is_integer(size, 0)) {
            indices[i] = make_index(context, 0);
            continue;
        }
        indices[i] = simplify(context, i == first ? rest : MODULO(rest, size));
        rest = QUOTIENT(rest, size);
    }
    return make_list(context, indices, shape->count);
}
