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
 * Each branch adds the same terms in the same order, so neighbouring tiles that overlap store the same values.
 * Under PLAN_SKIPS the first branch is empty, and is also taken if the whole tile lies left or right of the image. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

typedef struct {
    const Schedule *schedule;
    const Points *points;
    Node *inner;
    Node *choice;
    Node *shared, *varying; /* The parts of the guard that all terms of the pass have in common, and the others. */
    Node *everywhere;       /* Whether `varying` holds for all of them. */
    Node *somewhere;        /* False only if it holds for none. */
} PaddingGuard;

static bool varies_in_pass(const PaddingGuard *guard, Node *node) {
    return node_uses(node->context, node, guard->inner) || varies_in_tile(guard->schedule, node);
}

/* What lies outside may be a load too, as in a reflection or a concatenation. */
static WalkStep note_padding(void *found, Node *node) {
    if (node->kind != NODE_IF_THEN_ELSE)
        return node->summary & HAS_LOAD && node->kind != NODE_LOAD ? WALK_CONTINUE : WALK_PRUNE;
    if (node->operands[CHOICE_CONDITION]->summary)
        return WALK_PRUNE;
    *(Node **)found = node;
    return WALK_ABORT;
}

Node *find_padding(Context *context, Node *expression) {
    Node *found = NULL;
    node_walk(context, expression, note_padding, &found);
    return found;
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

/* The comparison at the corner of the pass where it is least or most likely to hold. If it holds at the worst, it does
 * throughout, and if it fails at the best, it does throughout. Where corners say nothing, so does the result. */
static Node *at_corner(const PaddingGuard *guard, Node *comparison, bool is_best) {
    Context *context = guard->schedule->context;
    const Schedule *schedule = guard->schedule;
    Node *axes[] = {guard->inner, schedule->row_axis, schedule->column_axis,
                    schedule->selectors.count ? schedule->selectors.items[0] : NULL};
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        if (!axes[i] || !node_uses(context, comparison, axes[i]))
            continue;
        Node *first = end_of(guard, axes[i], is_best), *last = end_of(guard, axes[i], !is_best);
        comparison = at_worst_end(context, comparison, axes[i], first, last);
        if (!comparison)
            return make_bool(context, is_best);
    }
    return simplify(context, comparison);
}

static void sort_conditions(PaddingGuard *guard, Node *condition) {
    if (condition->kind == NODE_AND) {
        sort_conditions(guard, condition->operands[BINARY_LEFT]);
        sort_conditions(guard, condition->operands[BINARY_RIGHT]);
    } else if (varies_in_pass(guard, condition)) {
        guard->varying = AND(guard->varying, condition);
        guard->everywhere = AND(guard->everywhere, at_corner(guard, condition, false));
        guard->somewhere = AND(guard->somewhere, at_corner(guard, condition, true));
    } else {
        guard->shared = AND(guard->shared, condition);
    }
}

static bool adds_nothing(const Schedule *schedule, Node *term, const Node *padding) {
    if (!stage_plan(schedule->stage, PLAN_SKIPS) || term->kind != NODE_MULTIPLY || !pads_with_zeros(padding))
        return false;
    return uncast(term->operands[BINARY_LEFT]) == padding || uncast(term->operands[BINARY_RIGHT]) == padding;
}

static Node *emit_testing(const PaddingGuard *guard, const InnerLoop *pass) {
    Context *context = guard->schedule->context;
    Node *tested = node_with(context, guard->choice, CHOICE_CONDITION, guard->varying);
    return pass->emit(pass->state, node_replace(context, pass->source, guard->choice, tested));
}

/* Whether each row of the tile is padding for the whole pass or not at all, and reads forward through the image. */
static bool can_discard_rows(const PaddingGuard *guard, const InnerLoop *pass) {
    Context *context = guard->schedule->context;
    Node *load = guard->choice->operands[CHOICE_THEN], *column = guard->schedule->column_axis;
    bool is_plain_load = load->kind == NODE_LOAD && !address_of(load)->summary;
    bool varies_in_row =
        node_uses(context, guard->varying, guard->inner) || (column && node_uses(context, guard->choice, column));
    if (!pass->sums.count || !is_plain_load || varies_in_row)
        return false;
    Node *stride = stride_of(context, address_of(load), guard->inner);
    return node_is(stride, NODE_INTEGER) && stride->value.integer > 0;
}

/* Runs the body, and gives the register that `sum` loads its old value again unless the condition holds. */
static Node *undo_unless(Node *condition, Node *sum, Node *body) {
    Context *context = sum->context;
    Node *old = make_variable(context, "old", sum->dtype), *cell = address_of(sum);
    Node *undo = make_store(context, sum->operands[LOAD_BUFFER], SELECT(condition, sum, old), &cell, 1);
    return make_sequence(context, NODES(MAKE(context, NODE_BIND, old, sum), body, undo));
}

/* Tests in a product's loop would halve its speed. So a row in the padding reads the start of the image instead, and
 * gets its old sums back afterwards. That much of the image exists, since some other row reads as much. */
static Node *emit_discarding(const PaddingGuard *guard, const InnerLoop *pass) {
    const Schedule *schedule = guard->schedule;
    Context *context = schedule->context;
    Node *load = guard->choice->operands[CHOICE_THEN], *address = address_of(load);
    Node *first = node_replace(context, address, guard->inner, make_index(context, 0));
    address = PLUS(SELECT(guard->varying, first, 0), TIMES(guard->inner, stride_of(context, address, guard->inner)));
    Node *source = node_replace(context, pass->source, guard->choice, LOAD(load->operands[LOAD_BUFFER], address));
    Node *body = pass->emit(pass->state, source), *any_inside = make_bool(context, false);
    for (size_t i = 0; i < guard->points->count; i++) {
        Node *is_inside = at_point(schedule, &guard->points->items[i], guard->varying);
        body = undo_unless(is_inside, pass->sums.items[i], body);
        any_inside = OR(any_inside, is_inside);
    }
    return make_if(context, simplify(context, any_inside), body, NULL);
}

Node *emit_padded_pass(const Schedule *schedule, const Points *points, const InnerLoop *pass) {
    Context *context = schedule->context;
    Node *source = pass->source, *always = make_bool(context, true);
    Node *padding = find_padding(context, source);
    if (points->count == 1 || !padding)
        return pass->emit(pass->state, source);
    if (schedule->avoids_padding)
        return pass->emit(pass->state, node_replace(context, source, padding, padding->operands[CHOICE_THEN]));
    PaddingGuard guard = {schedule, points, pass->inner, padding, always, always, always, always};
    sort_conditions(&guard, padding->operands[CHOICE_CONDITION]);
    Node *load = padding->operands[CHOICE_THEN], *filler = padding->operands[CHOICE_ELSE];
    Node *inside = NULL, *edge = NULL, *outside = NULL;
    if (!node_is_integer(guard.everywhere, 0))
        inside = pass->emit(pass->state, node_replace(context, source, padding, load));
    bool skips = adds_nothing(schedule, source, padding);
    if (!node_is_integer(guard.everywhere, 1))
        edge = skips && can_discard_rows(&guard, pass) ? emit_discarding(&guard, pass) : emit_testing(&guard, pass);
    if (guard.shared != always && !skips)
        outside = pass->emit(pass->state, node_replace(context, source, padding, filler));
    Node *within = inside && edge ? make_if(context, guard.everywhere, inside, edge) : inside ? inside : edge;
    if (skips)
        return make_if(context, simplify(context, AND(guard.shared, guard.somewhere)), within, NULL);
    return outside ? make_if(context, guard.shared, within, outside) : within;
}
