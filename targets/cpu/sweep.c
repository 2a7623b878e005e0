/* Goes along a row of symbolic length. Most of it is taken by a loop as tight as a fixed length would give: its panels
 * neither step back nor test for padding. Single vectors, which do both, take what is left at either end:
 *
 *     y[j] = 3 <= j < n + 3 ? x[j - 3] : 0    =>    for j in range(8, n + 3 - 15, 16): y[j:j + 16] = x[j - 3:j + 13]
 *                                                   for j in 0 and the rest: y[j:j + 8] = masked(x[j - 3:j + 5])
 *
 * A task takes whole rows, unless those are too few to share out. They are then cut into spans. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

#include <math.h>

enum { AMPLE_SPANS = 32, FEWEST_SPAN_TERMS = 512 };

bool can_sweep(const Schedule *schedule) {
    bool has_plain_tiles = !schedule->product && !schedule->branch && !schedule->selectors.count;
    if (!has_plain_tiles || schedule->lanes == 1 || !schedule->column_axis)
        return false;
    bool has_symbolic_rows = axis_extent(schedule->column_axis)->variables;
    return has_symbolic_rows && (schedule->tile.rows > 1 ? schedule->has_whole_panel : !schedule->reduce);
}

Node *choose_span(const Schedule *schedule, Node *strips, NodeList *statements) {
    Context *context = schedule->context;
    Node *extent = GREATEST(axis_extent(schedule->column_axis), 1);
    double terms = estimate_points(context, stage_reduce_axes(context, schedule->stage)) * schedule->tile.rows;
    int64_t fewest_columns = integer_maximum((int64_t)(FEWEST_SPAN_TERMS / fmax(terms, 1)), 1);
    Node *wanted = CEILING_QUOTIENT(make_index(context, AMPLE_SPANS), GREATEST(strips, 1));
    Node *spans = GREATEST(LEAST(wanted, QUOTIENT(extent, fewest_columns)), 1);
    Node *panels = simplify(context, CEILING_QUOTIENT(extent, TIMES(spans, panel_width(schedule))));
    return TIMES(name_count(statements, "span_panels", panels, 1), panel_width(schedule));
}

/* A whole tile that begins at the column, which is known to leave room for it. */
static Node *emit_tile_at(const Schedule *schedule, const StripSpan *span, Node *column) {
    Context *context = schedule->context;
    Node *places = MINUS(axis_extent(schedule->column_axis), panel_width(schedule) - 1);
    Node *first = make_axis(context, "first", simplify(context, places));
    Node *binding = MAKE(context, NODE_BIND, first, simplify(context, column));
    return make_sequence(context, NODES(binding, emit_whole_panel(schedule, span->first_row, first)));
}

/* That many tiles side by side, from a column on. */
static Node *emit_tiles(const Schedule *schedule, const StripSpan *span, Node *first, Node *count) {
    Node *panel = make_axis(schedule->context, "panel", count);
    Node *tile = emit_tile_at(schedule, span, PLUS(first, TIMES(panel, panel_width(schedule))));
    return make_loop(schedule->context, LOOP_SERIAL, panel, tile);
}

/* Tiles for all the span but the `done` columns from `gap` on. The last one steps back at the end of the row. */
static Node *emit_around(const Schedule *schedule, const StripSpan *span, Node *gap, Node *done) {
    Context *context = schedule->context;
    int64_t width = panel_width(schedule);
    Node *tile = make_axis(context, "panel", count_pieces(context, MINUS(MINUS(span->end, span->first), done), width));
    Node *column = PLUS(span->first, TIMES(tile, width));
    column = PLUS(column, SELECT(LESS(column, gap), 0, done));
    column = width > 1 ? LEAST(column, MINUS(axis_extent(schedule->column_axis), width)) : column;
    return make_loop(context, LOOP_SERIAL, tile, emit_tile_at(schedule, span, column));
}

static Node *emit_stepping_panels(const StripSpan *span) {
    return emit_around(span->schedule, span, span->end, make_index(span->schedule->context, 0));
}

/* The tight loop, and then the single vectors. */
static Node *emit_interior_and_ends(const StripSpan *span) {
    Schedule edge = *span->schedule;
    Context *context = edge.context;
    int64_t width = panel_width(&edge);
    Interior interior = find_interior(span);
    edge.tile.vectors = 1;
    edge.always_masks = interior.padding && can_mask_loads(&edge);

    NodeList statements = {0};
    Node *skipped = count_pieces(context, MINUS(interior.first, span->first), edge.lanes);
    Node *first = PLUS(span->first, TIMES(skipped, edge.lanes));
    Node *panels = SELECT(interior.exists, QUOTIENT(GREATEST(MINUS(interior.end, first), 0), width), 0);
    panels = name_count(&statements, "panels", simplify(context, panels), 0);
    LIST_PUSH(context->arena, &statements, emit_tiles(&interior.schedule, span, first, panels));
    LIST_PUSH(context->arena, &statements, emit_around(&edge, span, first, TIMES(panels, width)));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Schedule with_one_lane(Schedule schedule) {
    schedule.lanes = schedule.tile.vectors = 1;
    return schedule;
}

/* The interior takes the first arm of the padding, and single elements take the second, which no vector could load. */
static Node *emit_interior_and_border(const StripSpan *span, const Interior *interior) {
    Context *context = span->schedule->context;
    const Schedule *inner = &interior->schedule;
    Schedule single = with_one_lane(*inner), border = with_one_lane(*span->schedule);
    border.stage = node_replace(context, border.stage, interior->padding, interior->padding->operands[CHOICE_ELSE]);

    NodeList statements = {0};
    int64_t width = panel_width(inner);
    Node *length = SELECT(interior->exists, GREATEST(MINUS(interior->end, interior->first), 0), 0);
    length = name_count(&statements, "inside", simplify(context, length), 0);
    Node *most = emit_tiles(inner, span, interior->first, simplify(context, QUOTIENT(MINUS(length, 1), width)));
    Node *last = emit_tile_at(inner, span, PLUS(interior->first, MINUS(length, width)));
    LIST_PUSH(context->arena, &statements,
              make_if(context, AT_LEAST(length, width), make_sequence(context, NODES(most, last)),
                      emit_tiles(&single, span, interior->first, length)));
    LIST_PUSH(context->arena, &statements, emit_around(&border, span, interior->first, length));
    return make_sequence(context, LIST_ITEMS(&statements));
}

/* Beside expensive work a loop's own cost is hidden, and not worth another copy of the code. */
static Node *emit_elementwise_row(const StripSpan *span) {
    Schedule narrowest = *span->schedule;
    Context *context = narrowest.context;
    bool is_cheap = is_cheap_value(&narrowest);
    Interior interior = find_interior(span);
    if (is_cheap && interior.padding && has_slow_border(context, interior.padding, narrowest.column_axis))
        return emit_interior_and_border(span, &interior);
    narrowest.tile.vectors = is_cheap ? 1 : narrowest.tile.vectors;
    Node *fits = simplify(context, AT_LEAST(axis_extent(narrowest.column_axis), panel_width(&narrowest)));
    return EITHER(context, fits, is_cheap ? emit_interior_and_ends(span) : emit_stepping_panels(span),
                  emit_short_row(&narrowest, span->first_row, make_index(context, 0)));
}

Node *emit_sweep(const Schedule *schedule, Node *first_row, Node *counter) {
    StripSpan span = {schedule, first_row, make_index(schedule->context, 0), axis_extent(schedule->column_axis)};
    if (schedule->span) {
        span.first = TIMES(counter, schedule->span);
        span.end = LEAST(PLUS(span.first, schedule->span), span.end);
    }
    if (!schedule->has_whole_panel)
        return emit_elementwise_row(&span);
    return schedule->tile.rows > 1 ? emit_interior_and_ends(&span) : emit_stepping_panels(&span);
}
