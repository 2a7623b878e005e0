/* Goes along a row of symbolic length. Most of it is taken by a loop as tight as a fixed length would give: its panels
 * neither step back nor test for padding. Single vectors, which do both, take what is left at either end:
 *
 *     y[j] = 3 <= j < n + 3 ? x[j - 3] : 0    =>    for j in range(8, n + 3 - 15, 16): y[j:j + 16] = x[j - 3:j + 13]
 *                                                   for j in 0 and the rest: y[j:j + 8] = masked(x[j - 3:j + 5])
 *
 * A task takes whole rows, unless those are too few to share out. They are then cut into spans. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum { AMPLE_SPANS = 32, SMALLEST_SPAN_POINTS = 1024 };

bool can_sweep(const Schedule *schedule) {
    if (schedule->product || schedule->branch || schedule->lanes == 1 || !schedule->column_axis ||
        !axis_extent(schedule->column_axis)->variables)
        return false;
    return schedule->tile.rows > 1 ? schedule->has_whole_panel : !schedule->reduce && !schedule->selectors.count;
}

static Node *name_count(NodeList *statements, const char *name, Node *value, int64_t least) {
    Context *context = value->context;
    Node *variable = make_bounded(context, name, DTYPE_INDEX, make_index(context, least), NULL);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, variable, simplify(context, value)));
    return variable;
}

Node *choose_span(const Schedule *schedule, Node *strips, NodeList *statements) {
    Node *extent = GREATEST(axis_extent(schedule->column_axis), 1);
    Node *wanted = CEILING_QUOTIENT(make_index(schedule->context, AMPLE_SPANS), GREATEST(strips, 1));
    Node *spans = GREATEST(LEAST(wanted, QUOTIENT(extent, SMALLEST_SPAN_POINTS / schedule->tile.rows)), 1);
    Node *panels = CEILING_QUOTIENT(extent, TIMES(spans, panel_width(schedule)));
    return TIMES(name_count(statements, "span_panels", panels, 1), panel_width(schedule));
}

/* The columns at which a strip passes a guard, in all its rows and with all terms of its reduction. */
typedef struct {
    const Schedule *schedule;
    Node *first_row;
    Node *span_first, *span_end; /* The task's. */
    Node *first, *end;
    Node *exists; /* The part of the guard that no column decides. */
} Interior;

static Node *at_worst_of(Context *context, Node *test, Node *axis, Node *first, Node *count) {
    if (!test || !node_uses(context, test, axis))
        return test;
    return at_worst_end(context, test, axis, first, MINUS(PLUS(first, count), 1));
}

/* A test that holds only if the given one does throughout a column of the strip; NULL if there is none. */
static Node *throughout_column(const Interior *interior, Node *test) {
    const Schedule *schedule = interior->schedule;
    Context *context = schedule->context;
    const Node *terms = stage_reduce_axes(context, schedule->stage);
    for (size_t i = terms->count; i-- > 0;)
        test = at_worst_of(context, test, terms->operands[i], make_index(context, 0), axis_extent(terms->operands[i]));
    LIST_FOR_EACH (selector, &schedule->selectors)
        test = at_worst_of(context, test, *selector, make_index(context, 0), axis_extent(*selector));
    if (!schedule->row_axis)
        return test;
    return at_worst_of(context, test, schedule->row_axis, interior->first_row,
                       make_index(context, schedule->tile.rows));
}

/* Leaves only the columns that pass a test. False if those may not be one range. */
static bool limit_columns(Interior *interior, Node *test) {
    Context *context = interior->schedule->context;
    Node *column = interior->schedule->column_axis, *slack = comparison_slack(context, test);
    Node *step = slack ? stride_of(context, slack, column) : NULL;
    int64_t stride = node_is(step, NODE_INTEGER) ? step->value.integer : 0;
    slack = node_replace(context, slack, column, make_index(context, 0));
    if (stride > 0)
        interior->first = GREATEST(interior->first, CEILING_QUOTIENT(MINUS(0, slack), stride));
    else if (stride < 0)
        interior->end = LEAST(interior->end, PLUS(QUOTIENT(slack, -stride), 1));
    return stride != 0;
}

static bool limit_interior(Interior *interior, Node *guard) {
    if (guard->kind == NODE_AND)
        return limit_interior(interior, guard->operands[BINARY_LEFT]) &&
               limit_interior(interior, guard->operands[BINARY_RIGHT]);
    Node *test = throughout_column(interior, guard);
    if (!test)
        return false;
    if (node_uses(test->context, test, interior->schedule->column_axis))
        return limit_columns(interior, test);
    interior->exists = AND(interior->exists, test);
    return true;
}

/* Narrows the columns to those in which the stage meets no padding, and returns the schedule for them. */
static Schedule find_interior(Interior *interior) {
    Schedule inner = *interior->schedule;
    Context *context = inner.context;
    Node *padding = find_padding(context, inner.reduce ? reduce_source(inner.reduce) : stage_value(inner.stage));
    Interior narrowed = *interior;
    if (!padding || !limit_interior(&narrowed, padding->operands[CHOICE_CONDITION]))
        return inner;
    *interior = narrowed;
    if (inner.reduce)
        inner.avoids_padding = true;
    else
        inner.stage = node_replace(context, inner.stage, padding, padding->operands[CHOICE_THEN]);
    return inner;
}

/* A loop of whole tiles, each of which begins at that column. */
static Node *emit_tiles(const Schedule *schedule, Node *first_row, Node *counter, Node *column) {
    Context *context = schedule->context;
    Node *room = MINUS(axis_extent(schedule->column_axis), panel_width(schedule) - 1);
    Node *first = make_axis(context, "first", simplify(context, room));
    Node *binding = MAKE(context, NODE_BIND, first, simplify(context, column));
    return make_loop(context, LOOP_SERIAL, counter,
                     make_sequence(context, NODES(binding, emit_whole_panel(schedule, first_row, first))));
}

/* The tight loop, and then the single vectors. */
static Node *emit_interior_and_ends(const Schedule *schedule, Node *first_row, Node *begin, Node *end) {
    Context *context = schedule->context;
    int lanes = schedule->lanes;
    Interior interior = {schedule, first_row, begin, end, begin, end, make_bool(context, true)};
    Schedule inner = find_interior(&interior), edge = *schedule;
    edge.tile.vectors = 1;
    edge.always_masks = inner.stage != schedule->stage && can_mask_loads(schedule);

    NodeList statements = {0};
    Node *head = simplify(context, CEILING_QUOTIENT(MINUS(interior.first, begin), lanes));
    Node *first = PLUS(begin, TIMES(head, lanes));
    Node *fitting = QUOTIENT(GREATEST(MINUS(interior.end, first), 0), panel_width(schedule));
    Node *panels = name_count(&statements, "panels", SELECT(interior.exists, fitting, 0), 0);
    Node *panel = make_axis(context, "panel", panels), *done = TIMES(panels, schedule->tile.vectors);
    LIST_PUSH(context->arena, &statements,
              emit_tiles(&inner, first_row, panel, PLUS(first, TIMES(panel, panel_width(schedule)))));

    Node *left = MINUS(count_pieces(context, MINUS(end, begin), lanes), done);
    Node *vector = make_axis(context, "vector", simplify(context, left));
    Node *place = PLUS(begin, TIMES(PLUS(vector, SELECT(LESS(vector, head), 0, done)), lanes));
    place = LEAST(place, MINUS(axis_extent(schedule->column_axis), lanes));
    LIST_PUSH(context->arena, &statements, emit_tiles(&edge, first_row, vector, place));
    return make_sequence(context, LIST_ITEMS(&statements));
}

/* One loop of panels, of which the last steps back. */
static Node *emit_stepping_panels(const Schedule *schedule, Node *first_row, Node *begin, Node *end) {
    Context *context = schedule->context;
    int64_t width = panel_width(schedule);
    Node *panel = make_axis(context, "panel", count_pieces(context, MINUS(end, begin), width));
    Node *place = LEAST(PLUS(begin, TIMES(panel, width)), MINUS(axis_extent(schedule->column_axis), width));
    return emit_tiles(schedule, first_row, panel, place);
}

static Schedule with_one_lane(Schedule schedule) {
    schedule.lanes = schedule.tile.vectors = 1;
    return schedule;
}

/* The interior takes the first arm of the padding, and single elements take the second, which no vector could load. */
static Node *emit_interior_and_border(const Interior *interior, const Schedule *inner, Node *padding) {
    Context *context = inner->context;
    int64_t width = panel_width(inner);
    NodeList statements = {0};
    Node *length = SELECT(interior->exists, GREATEST(MINUS(interior->end, interior->first), 0), 0);
    length = name_count(&statements, "inside", length, 0);
    Schedule single = with_one_lane(*inner), border = with_one_lane(*interior->schedule);
    Node *panel = make_axis(context, "panel", count_pieces(context, length, width));
    Node *element = make_axis(context, "element", length);
    Node *place = PLUS(interior->first, LEAST(TIMES(panel, width), MINUS(length, width)));
    LIST_PUSH(context->arena, &statements,
              make_if(context, usually(AT_LEAST(length, width)), emit_tiles(inner, interior->first_row, panel, place),
                      emit_tiles(&single, interior->first_row, element, PLUS(interior->first, element))));

    border.stage = node_replace(context, border.stage, padding, padding->operands[CHOICE_ELSE]);
    element = make_axis(context, "element",
                        simplify(context, MINUS(MINUS(interior->span_end, interior->span_first), length)));
    place = PLUS(interior->span_first, element);
    place = PLUS(place, SELECT(LESS(place, interior->first), 0, length));
    LIST_PUSH(context->arena, &statements, emit_tiles(&border, interior->first_row, element, place));
    return make_sequence(context, LIST_ITEMS(&statements));
}

Node *emit_sweep(const Schedule *schedule, Node *first_row, Node *span) {
    Context *context = schedule->context;
    Node *extent = axis_extent(schedule->column_axis);
    Node *begin = schedule->span ? TIMES(span, schedule->span) : make_index(context, 0);
    Node *end = schedule->span ? LEAST(PLUS(begin, schedule->span), extent) : extent;
    if (schedule->has_whole_panel)
        return (schedule->tile.rows > 1 ? emit_interior_and_ends : emit_stepping_panels)(schedule, first_row, begin,
                                                                                         end);
    Node *padding = find_padding(context, stage_value(schedule->stage));
    if (is_cheap_value(schedule) && padding && has_slow_border(context, padding, schedule->column_axis)) {
        Interior interior = {schedule, first_row, begin, end, begin, end, make_bool(context, true)};
        Schedule inner = find_interior(&interior);
        if (inner.stage != schedule->stage)
            return emit_interior_and_border(&interior, &inner, padding);
    }
    /* Beside expensive work a loop's own cost is hidden, and not worth another copy of the code. */
    bool is_cheap = is_cheap_value(schedule);
    Schedule narrowest = *schedule;
    narrowest.tile.vectors = is_cheap ? 1 : schedule->tile.vectors;
    Node *fits = simplify(context, AT_LEAST(extent, panel_width(&narrowest)));
    return EITHER(context, fits,
                  (is_cheap ? emit_interior_and_ends : emit_stepping_panels)(schedule, first_row, begin, end),
                  emit_short_row(&narrowest, first_row, make_index(context, 0)));
}
