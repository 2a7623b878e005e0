/* Writes out each trip of a loop that is marked as unrolled, with the loop's variable folded into it. A loop that
 * would grow too large, has no constant length, is left early, or allocates a large buffer stays a loop. */
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

enum { MOST_UNROLLED_NODES = 20000, MOST_UNROLLED_ELEMENTS = 1024 };

/* Each trip's copy of a buffer would live until the last trip ends. */
static WalkStep find_large_buffer(void *state, Node *node) {
    (void)state;
    if (node->kind != NODE_ALLOCATE)
        return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
    const Node *size = item_of(buffer_shape(node->operands[ALLOCATE_BUFFER]), 0);
    return size->kind == NODE_INTEGER && size->value.integer <= MOST_UNROLLED_ELEMENTS ? WALK_PRUNE : WALK_ABORT;
}

static bool can_unroll(Context *context, Node *body, const Node *trips) {
    return trips->kind == NODE_INTEGER && trips->value.integer <= MOST_UNROLLED_NODES / statement_size(context, body) &&
           !body_cuts_trip(context, body) && node_walk(context, body, find_large_buffer, NULL);
}

/* An inner loop that has been unrolled is a SEQUENCE, and what that binds outlasts it. */
static void list_bound(Context *context, Node *statement, NodeList *variables) {
    if (statement->kind == NODE_BIND)
        LIST_PUSH(context->arena, variables, statement->operands[BIND_VARIABLE]);
    if (statement->kind == NODE_ALLOCATE)
        LIST_PUSH(context->arena, variables, statement->operands[ALLOCATE_BUFFER]->operands[BUFFER_DATA]);
    if (statement->kind == NODE_SEQUENCE)
        NODE_FOR_EACH (item, statement)
            list_bound(context, *item, variables);
}

/* The copies follow each other in one sequence, so each binds variables of its own. */
static Node *with_own_variables(Context *context, Node *copy) {
    NodeList old = {0}, own = {0};
    list_bound(context, copy, &old);
    LIST_FOR_EACH (variable, &old)
        LIST_PUSH(context->arena, &own, node_rebuild(context, *variable, (*variable)->operands, (*variable)->count));
    return old.count ? node_substitute(context, copy, old.items, own.items, old.count) : copy;
}

static Node *unroll(void *state, Node *loop) {
    Context *context = state;
    if (loop->kind != NODE_FOR || loop->value.integer != LOOP_UNROLLED)
        return loop;
    Node *trips = simplify(context, loop_trips(loop)), *body = loop->operands[FOR_BODY];
    if (loop->operands[FOR_START]->summary || !can_unroll(context, body, trips))
        return make_serial(context, loop);
    NodeList copies = {0};
    for (int64_t trip = 0; trip < trips->value.integer; trip++) {
        Node *value = loop_value(loop, make_index(context, trip));
        Node *copy = lower_specialize(context, body, loop->operands[FOR_VARIABLE], value);
        LIST_PUSH(context->arena, &copies, trip ? with_own_variables(context, copy) : copy);
    }
    return make_sequence(context, LIST_ITEMS(&copies));
}

Node *lower_unrolled_loops(Context *context, Node *function) {
    return lower_each(context, function, unroll, context);
}
