/* Strides, and row-major offsets. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"

static Node *derivative(Context *context, Node *index, Node *variable) {
    if (index == variable || !node_uses(context, index, variable))
        return make_integer(context, index->dtype, index == variable);
    if (index->kind < NODE_ADD || index->kind > NODE_MULTIPLY)
        return NULL;
    Node *a = index->operands[0], *b = index->operands[1];
    Node *of_a = derivative(context, a, variable), *of_b = of_a ? derivative(context, b, variable) : NULL;
    if (!of_b || index->kind != NODE_MULTIPLY)
        return of_b ? make_binary(context, index->kind, of_a, of_b) : NULL;
    if (node_is_integer(of_a, 0))
        return make_multiply(context, a, of_b);
    return node_is_integer(of_b, 0) ? make_multiply(context, of_a, b) : NULL;
}

Node *stride_of(Context *context, Node *index, Node *variable) {
    return simplify(context, derivative(context, simplify(context, index), variable));
}

Node *flatten_indices(Context *context, const Node *shape, Node *const *indices) {
    Node *offset = make_index(context, 0);
    for (size_t i = 0; i < shape->count; i++) {
        offset = make_multiply(context, offset, make_cast(context, DTYPE_INDEX, shape->operands[i]));
        offset = make_add(context, offset, make_cast(context, DTYPE_INDEX, indices[i]));
    }
    return simplify(context, offset);
}

Node *unflatten_offset(Context *context, const Node *shape, Node *offset) {
    Node **indices = ARENA_NEW(context->arena, Node *, shape->count), *rest = make_cast(context, DTYPE_INDEX, offset);
    size_t first = 0;
    while (first + 1 < shape->count && node_is_integer(shape->operands[first], 1))
        first++;
    for (size_t i = shape->count; i-- > 0;) {
        Node *size = make_cast(context, DTYPE_INDEX, shape->operands[i]);
        /* An empty array has no offsets, and its size must not become a divisor. */
        if (i < first || node_is_integer(size, 0)) {
            indices[i] = make_index(context, 0);
            continue;
        }
        indices[i] = simplify(context, i == first ? rest : make_floor_modulo(context, rest, size));
        rest = make_floor_divide(context, rest, size);
    }
    return make_list(context, indices, shape->count);
}
