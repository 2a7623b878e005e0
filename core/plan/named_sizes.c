/* A size that is not plain has a name, which hides what it is made from. So typical.c takes it for any other size. This
 * gives it the guess at its expression, where that is larger:
 *
 *     length = 20 * frames if 20 * frames != 1 else others      frames is guessed to be 64, and so length to be 1,280
 */
#include "core/ir/walk.h"
#include "core/plan/graph.h"

typedef struct {
    Context *context;
    NodeList old, guessed;
} NamedSizes;

static Node *with_guesses(const NamedSizes *sizes, Node *node) {
    return node_substitute(sizes->context, node, sizes->old.items, LIST_ITEMS(&sizes->guessed));
}

static WalkStep note_binding(void *state, Node *node) {
    NamedSizes *sizes = state;
    Context *context = sizes->context;
    if (node->kind != NODE_BIND)
        return node->kind == NODE_INVOKE || node->kind == NODE_PRIM_FUNC ? WALK_PRUNE : WALK_CONTINUE;
    Node *variable = node->operands[BIND_VARIABLE], *value = node->operands[BIND_VALUE];
    bool is_size = dtype_equal(variable->dtype, DTYPE_INDEX) && dtype_equal(value->dtype, DTYPE_INDEX);
    if (!is_size || value->summary || variable->depth > 1)
        return WALK_CONTINUE;
    int64_t guess = estimate_size(context, with_guesses(sizes, value));
    if (guess > estimate_size(context, variable) && guess <= INT32_MAX) {
        LIST_PUSH(context->arena, &sizes->old, variable);
        LIST_PUSH(context->arena, &sizes->guessed, size_with_typical(context, variable, guess));
    }
    return WALK_PRUNE;
}

Node *guess_named_sizes(Context *context, Node *function) {
    NamedSizes sizes = {.context = context};
    node_walk(context, function, note_binding, &sizes);
    return sizes.old.count ? with_guesses(&sizes, function) : function;
}
