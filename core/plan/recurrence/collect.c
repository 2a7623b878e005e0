/* A loop that collects a row on each trip computes that row where it is to lie:
 *
 *     row[i] = f(i)
 *     rows[trip * 64 + i] = row[i]      =>      rows[trip * 64 + i] = f(i)
 *
 * Otherwise one thread would fetch what all have computed, on every trip. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/kernel.h"
#include "core/plan/recurrence/counted.h"

typedef struct {
    Node *row, *rows, *offset;
} CollectedRow;

/* Whether the statement copies all of a buffer, in order, into another. */
static bool copies_whole(Context *context, Node *stage, CollectedRow *found) {
    Node *load = stage->kind == NODE_STAGE ? stage_value(stage) : NULL;
    if (!node_is(load, NODE_LOAD) || address_of(stage)->summary || stage_plan(stage, PLAN_WHERE))
        return false;
    const Node *axes = stage_axes(stage);
    *found = (CollectedRow){load->operands[LOAD_BUFFER], stage->operands[STAGE_BUFFER],
                            simplify(context, MINUS(address_of(stage), address_of(load)))};
    return address_of(load) == point_number(context, axes) &&
           at_first_point(context, found->offset, axes) == found->offset &&
           prove_equal(context, count_points(context, axes), item_of(buffer_shape(found->row), 0));
}

static Node *move_access(void *state, Node *node) {
    const CollectedRow *collected = state;
    Context *context = node->context;
    if ((node->kind != NODE_LOAD && node->kind != NODE_STAGE) || node->operands[ACCESS_BUFFER] != collected->row)
        return node;
    Node *address = simplify(context, PLUS(address_of(node), collected->offset));
    if (node->kind == NODE_LOAD)
        return LOAD(collected->rows, address);
    node = node_with(context, node, STAGE_INDICES, MAKE(context, NODE_LIST, address));
    return node_with(context, node, STAGE_BUFFER, collected->rows);
}

Node *collect_in_place(Context *context, Node *trip, const Map *temporaries) {
    for (size_t i = trip->count; trip->kind == NODE_SEQUENCE && i-- > 0;) {
        CollectedRow collected;
        if (!copies_whole(context, trip->operands[i], &collected) || !map_get(temporaries, collected.row))
            continue;
        Node *others = node_with(context, trip, i, make_node(context, NODE_SEQUENCE, NULL, 0));
        if (!node_uses(context, others, collected.rows))
            trip = node_rewrite(context, others, &(Rewriter){.after = move_access, .state = &collected});
    }
    return make_sequence(context, &trip, 1);
}
