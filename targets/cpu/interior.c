/* Solves the guard of a stage's padding for the columns, so that a loop over them needs no tests. For a strip of seven
 * rows from `y`, and a window of three by three:
 *
 *     0 <= i + r - 1 < h and 0 <= j + s - 1 < w    =>    if 1 <= y and y + 7 < h:  columns 1 up to w - 1
 */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

static Node *at_worst_of(Context *context, Node *test, Node *axis, Node *first, Node *count) {
    if (!test || !node_uses(context, test, axis))
        return test;
    return at_worst_end(context, test, axis, first, MINUS(PLUS(first, count), 1));
}

/* A test that holds only if the given one does throughout a column of the strip; NULL if there is none. */
static Node *throughout_column(const StripSpan *span, Node *test) {
    const Schedule *schedule = span->schedule;
    Context *context = schedule->context;
    const Node *terms = stage_reduce_axes(context, schedule->stage);
    for (size_t i = terms->count; i-- > 0;)
        test = at_worst_of(context, test, terms->operands[i], make_index(context, 0), axis_extent(terms->operands[i]));
    if (!schedule->row_axis)
        return test;
    return at_worst_of(context, test, schedule->row_axis, span->first_row, make_index(context, schedule->tile.rows));
}

/* Leaves only the columns that pass a test. False if those may not be one range. */
static bool limit_columns(Interior *interior, Node *test) {
    Context *context = test->context;
    Node *column = interior->schedule.column_axis, *slack = comparison_slack(context, test);
    Node *step = slack ? stride_of(context, slack, column) : NULL;
    if (!node_is(step, NODE_INTEGER) || !step->value.integer)
        return false;
    slack = node_replace(context, slack, column, make_index(context, 0));
    if (step->value.integer > 0)
        interior->first = GREATEST(interior->first, CEILING_QUOTIENT(MINUS(0, slack), step));
    else
        interior->end = LEAST(interior->end, PLUS(QUOTIENT(slack, -step->value.integer), 1));
    return true;
}

static bool limit_interior(const StripSpan *span, Interior *interior, Node *guard) {
    if (guard->kind == NODE_AND)
        return limit_interior(span, interior, guard->operands[BINARY_LEFT]) &&
               limit_interior(span, interior, guard->operands[BINARY_RIGHT]);
    Node *test = throughout_column(span, guard);
    if (!test)
        return false;
    if (node_uses(test->context, test, span->schedule->column_axis))
        return limit_columns(interior, test);
    interior->exists = AND(interior->exists, test);
    return true;
}

Interior find_interior(const StripSpan *span) {
    const Schedule *schedule = span->schedule;
    Context *context = schedule->context;
    Interior whole = {*schedule, span->first, span->end, make_bool(context, true), NULL}, interior = whole;
    Node *value = schedule->reduce ? reduce_source(schedule->reduce) : stage_value(schedule->stage);
    Node *padding = interior.padding = find_padding(context, value);
    if (!padding || !limit_interior(span, &interior, padding->operands[CHOICE_CONDITION]))
        return whole;
    /* A sum keeps its term, so that its steps are chosen as for the tiles at the edges, which may overlap these. */
    if (schedule->reduce)
        interior.schedule.avoids_padding = true;
    else
        interior.schedule.stage = node_replace(context, schedule->stage, padding, padding->operands[CHOICE_THEN]);
    return interior;
}
