/* Moves the accesses of a buffer into a smaller one. With a window of 4 that starts at `4 * i`:
 *
 *     A[4 * i + j]    =>    shrunk[j]
 */
#include "targets/lower/window.h"

#include "core/ir/notation.h"
#include "targets/lower/common.h"

Node *access_index(Context *context, const Node *access, size_t dimension) {
    return simplify(context, CAST(DTYPE_INDEX, access->operands[access_first_index(access) + dimension]));
}

bool exposes_buffer(const Node *node, const Node *buffer) {
    if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        return is_access_to(argument_of(node, 0), buffer);
    return !is_access_to(node, buffer) && node_index_of(node, buffer) >= 0;
}

Node *window_shape(Context *context, const Node *buffer, const IndexWindow *windows) {
    Node *shape = buffer_shape(buffer);
    for (size_t i = 0; i < shape->count; i++)
        if (windows[i].start)
            shape = node_with(context, shape, i, make_index(context, windows[i].size));
    return shape;
}

typedef struct {
    Context *context;
    Node *buffer, *shrunk;
    const IndexWindow *windows;
} Redirection;

static Node *redirect(void *state, Node *node) {
    const Redirection *redirection = state;
    Context *context = redirection->context;
    if (node->kind == NODE_ALLOCATE && node->operands[ALLOCATE_BUFFER] == redirection->buffer)
        return node_with(context, node, ALLOCATE_BUFFER, redirection->shrunk);
    if (!is_access_to(node, redirection->buffer))
        return node;
    for (size_t i = 0; i < buffer_shape(redirection->buffer)->count; i++)
        if (redirection->windows[i].start) {
            Node *index = MINUS(access_index(context, node, i), redirection->windows[i].start);
            node = node_with(context, node, access_first_index(node) + i, simplify(context, index));
        }
    return node_with(context, node, LOAD_BUFFER, redirection->shrunk);
}

Node *window_redirect(Context *context, Node *root, Node *buffer, Node *shrunk, const IndexWindow *windows) {
    return lower_each(context, root, redirect, &(Redirection){context, buffer, shrunk, windows});
}
