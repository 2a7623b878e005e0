/* A window that reads through padding tests each of its loads. Here a tile makes the test once for a whole pass of the
 * innermost loop, and mostly finds that it needs no other:
 *
 *     for tap: sum += (0 <= y < h and 0 <= x + tap < w ? image[y, x + tap] : 0) * weight[tap]
 *
 * becomes, for a tile of the pixels from x to x + 7 and three taps,
 *
 *     if not 0 <= y < h:          for tap: sum += 0 * weight[tap]
 *     elif 0 <= x and x + 9 < w:  for tap: sum += image[y, x + tap] * weight[tap]
 *     else:                       for tap: sum += (0 <= x + tap < w ? image[y, x + tap] : 0) * weight[tap]
 *
 * Each branch adds the same terms in the same order, so neighbouring tiles that overlap store the same values. */
#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

typedef struct {
    const Schedule *schedule;
    const Points *points;
    Node *inner;
    Node *choice;
    Node *shared, *varying; /* The parts of the guard that all terms of the pass have in common, and the others. */
    Node *everywhere;       /* Whether `varying` holds for all of them. */
} PaddingGuard;

static bool varies_in_pass(const PaddingGuard *guard, Node *node) {
    return node_uses(node->context, node, guard->inner) || varies_in_tile(guard->schedule, node);
}

/* A choice between two loads counts too, if it is the same for the whole pass. */
static WalkStep find_padding(void *state, Node *node) {
    if (node->kind != NODE_IF_THEN_ELSE)
        return node->summary & HAS_LOAD && node->kind != NODE_LOAD ? WALK_CONTINUE : WALK_PRUNE;
    PaddingGuard *guard = state;
    Node *condition = node->operands[CHOICE_CONDITION];
    Node *filler = node->operands[CHOICE_ELSE];
    if (condition->summary || (filler->summary && varies_in_pass(guard, filler) && varies_in_pass(guard, condition)))
        return WALK_PRUNE;
    guard->choice = node;
    return WALK_ABORT;
}

/* The first or the last value that an axis takes in the pass. */
static Node *end_of(const PaddingGuard *guard, Node *axis, bool is_last) {
    Context *context = guard->schedule->context;
    if (axis == guard->inner)
        return is_last ? MINUS(axis_extent(axis), 1) : make_index(context, 0);
    const Point *point = &guard->points->items[is_last ? guard->points->count - 1 : 0];
    Node *lane = point->run.lanes.lane;
    return node_replace(context, at_point(guard->schedule, point, axis), lane,
                        is_last ? MINUS(axis_extent(lane), 1) : make_index(context, 0));
}

/* A condition that implies the comparison throughout the pass: the same at its worst corner. */
static Node *at_worst_corner(const PaddingGuard *guard, Node *comparison) {
    Context *context = guard->schedule->context;
    if (!node_is_in(comparison, KINDS_ORDERING))
        return make_bool(context, false);
    Node *excess = MINUS(comparison->operands[BINARY_LEFT], comparison->operands[BINARY_RIGHT]);
    bool is_upper_limit = comparison->kind == NODE_LESS || comparison->kind == NODE_LESS_EQUAL;
    Node *axes[] = {guard->inner, guard->schedule->row_axis, guard->schedule->column_axis};
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        if (!axes[i] || !node_uses(context, comparison, axes[i]))
            continue;
        Node *stride = is_exact_integer(context, excess) ? stride_of(context, excess, axes[i]) : NULL;
        if (!node_is(stride, NODE_INTEGER))
            return make_bool(context, false);
        bool is_last = (stride->value.integer > 0) == is_upper_limit;
        comparison = node_replace(context, comparison, axes[i], end_of(guard, axes[i], is_last));
    }
    return simplify(context, comparison);
}

static void sort_conditions(PaddingGuard *guard, Node *condition) {
    if (condition->kind == NODE_AND) {
        sort_conditions(guard, condition->operands[BINARY_LEFT]);
        sort_conditions(guard, condition->operands[BINARY_RIGHT]);
    } else if (varies_in_pass(guard, condition)) {
        guard->varying = AND(guard->varying, condition);
        guard->everywhere = AND(guard->everywhere, at_worst_corner(guard, condition));
    } else {
        guard->shared = AND(guard->shared, condition);
    }
}

Node *emit_padded_pass(const Schedule *schedule, const Points *points, const InnerLoop *pass) {
    Context *context = schedule->context;
    Node *source = pass->source, *always = make_bool(context, true);
    PaddingGuard guard = {schedule, points, pass->inner, NULL, always, always, always};
    if (points->count == 1 || node_walk(context, source, find_padding, &guard))
        return pass->emit(pass->state, source);
    Node *padding = guard.choice;
    sort_conditions(&guard, padding->operands[CHOICE_CONDITION]);
    Node *load = padding->operands[CHOICE_THEN], *filler = padding->operands[CHOICE_ELSE];
    Node *inside = NULL, *edge = NULL, *outside = NULL;
    if (!node_is_integer(guard.everywhere, 0))
        inside = pass->emit(pass->state, node_replace(context, source, padding, load));
    if (!node_is_integer(guard.everywhere, 1))
        edge =
            pass->emit(pass->state, node_replace(context, source, padding, IF_THEN_ELSE(guard.varying, load, filler)));
    if (guard.shared != always)
        outside = pass->emit(pass->state, node_replace(context, source, padding, filler));
    Node *within = inside && edge ? make_if(context, guard.everywhere, inside, edge) : inside ? inside : edge;
    return outside ? make_if(context, guard.shared, within, outside) : within;
}
