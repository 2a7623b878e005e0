/* Handles the edges, where tiles do not divide a stage. A tile steps back over its neighbour where it can, and is
 * narrowed or masked where it cannot. With tiles of 8:
 *
 *     20 columns    0..7, 8..15 and 12..19, which stores four values again
 *     5 columns     0..4, with three lanes masked
 *
 * A value that is stored twice must be the same both times, since two threads may store it. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum { MANY_PANELS = 16 };

/* A row by itself takes about that many times as long as its share of a tile. */
enum { SINGLE_ROW_COST = 3 };

/* The runs that cover `length` columns from `start`. A short last one steps back over its neighbour if it may. */
static Runs static_runs(const Schedule *schedule, Node *start, int64_t length, bool may_step_back) {
    Context *context = schedule->context;
    Runs runs = {0};
    for (int64_t offset = 0; offset < length; offset += schedule->lanes) {
        int64_t used = length - offset < schedule->lanes ? length - offset : schedule->lanes;
        bool stays_in_panel = offset && !stage_plan(schedule->stage, PLAN_SHARED);
        int64_t back = may_step_back || stays_in_panel ? schedule->lanes - used : 0;
        Node *first = PLUS(start, offset - back);
        LIST_PUSH(context->arena, &runs, make_run(schedule, first, (int)(used + back), NULL));
    }
    return runs;
}

Node *emit_whole_panel(const Schedule *schedule, Node *first_row, Node *start) {
    Runs runs = static_runs(schedule, start, panel_width(schedule), false);
    Node *fetches = stage_plan(schedule->stage, PLAN_BATCH) ? fetch_addends(schedule, first_row, start) : NULL;
    return make_sequence(schedule->context, NODES(fetches, emit_tile(schedule, first_row, &runs)));
}

/* Doing a little twice is better than a second copy of the code, or than masks. */
static bool steps_back(const Schedule *schedule) {
    Node *extent = axis_extent(schedule->column_axis);
    bool wastes_little =
        schedule->tile.vectors == 1 || bounds_of(schedule->context, extent).low >= MANY_PANELS * panel_width(schedule);
    return (wastes_little || extent->variables) && !stage_plan(schedule->stage, PLAN_PANEL);
}

/* Where a tile of that size begins along an axis that it fits, if it steps back at the end. With a symbolic extent that
 * is a variable, whose bounds prove as many guards as fixed sizes would. Its BIND goes to `binding`. */
static Node *step_back(Context *context, Node *start, const Node *axis, int64_t size, Node **binding) {
    Node *last = MINUS(axis_extent(axis), size), *first = simplify(context, LEAST(start, last));
    if (!last->variables || first->kind != NODE_MINIMUM)
        return first;
    Node *variable = make_axis(context, "first", simplify(context, PLUS(last, 1)));
    *binding = MAKE(context, NODE_BIND, variable, first);
    return variable;
}

static Node *emit_last_panel(const Schedule *schedule, Node *first_row, Node *start) {
    Context *context = schedule->context;
    Node *extent = axis_extent(schedule->column_axis);
    Node *length = simplify(context, MINUS(extent, start));
    if (length->kind == NODE_INTEGER) {
        /* Another panel's code may sum in another order, and two threads must not store different values. */
        bool may_step_back = !schedule->reduce && bounds_of(context, start).low >= schedule->lanes;
        Runs runs = static_runs(schedule, start, length->value.integer, may_step_back);
        return emit_tile(schedule, first_row, &runs);
    }
    /* Saying that there are fewer vectors than in a panel keeps a packed operand's address affine. */
    Node *vector = make_axis(context, "vector", make_index(context, schedule->tile.vectors));
    Node *first = PLUS(start, TIMES(vector, schedule->lanes));
    VectorRun run = make_run(schedule, first, schedule->lanes, extent);
    if (schedule->tile.vectors > 1 && !masks_are_cheap(schedule->machine))
        run.lanes.is_whole = simplify(context, AT_MOST(PLUS(first, schedule->lanes), extent));
    Node *count = count_pieces(context, length, schedule->lanes);
    return make_for(context, LOOP_SERIAL, vector, make_index(context, 0), count,
                    emit_tile(schedule, first_row, &(Runs){&run, 1, 1}));
}

/* Single vectors, of which the last steps back. They need a mask only if there is no whole one. */
Node *emit_short_row(const Schedule *schedule, Node *first_row, Node *start) {
    Context *context = schedule->context;
    Node *extent = axis_extent(schedule->column_axis), *length = simplify(context, MINUS(extent, start));
    VectorRun run = make_run(schedule, start, schedule->lanes, extent);
    if (schedule->tile.vectors == 1)
        return make_if(context, GREATER(length, 0), emit_tile(schedule, first_row, &(Runs){&run, 1, 1}), NULL);
    Node *vector = make_axis(context, "vector", make_index(context, schedule->tile.vectors));
    Node *offset = LEAST(TIMES(vector, schedule->lanes), GREATEST(MINUS(length, schedule->lanes), 0));
    run.position = simplify(context, PLUS(offset, run.position));
    if (!masks_are_cheap(schedule->machine))
        run.lanes.is_whole = simplify(context, AT_LEAST(length, schedule->lanes));
    Node *count = count_pieces(context, length, schedule->lanes);
    return make_for(context, LOOP_SERIAL, vector, make_index(context, 0), count,
                    emit_tile(schedule, first_row, &(Runs){&run, 1, 1}));
}

static Node *emit_stepping_panel(const Schedule *schedule, Node *first_row, Node *start) {
    Context *context = schedule->context;
    int64_t width = panel_width(schedule);
    Node *extent = axis_extent(schedule->column_axis), *zero = make_index(context, 0);
    if (schedule->lacks_columns)
        return emit_short_row(schedule, first_row, zero);
    Node *binding = NULL, *first = step_back(context, start, schedule->column_axis, width, &binding);
    Node *stepped = make_sequence(context, NODES(binding, emit_whole_panel(schedule, first_row, first)));
    Node *fits = simplify(context, AT_LEAST(extent, width));
    if (schedule->has_whole_panel || node_is_integer(fits, 1))
        return stepped;
    if (!schedule->product || schedule->tile.vectors == 1)
        return make_if(context, usually(fits), stepped, emit_short_row(schedule, first_row, zero));
    /* The code for too few columns also takes a product's last panel, if that has only one vector. */
    fits = AND(fits, GREATER(MINUS(extent, start), schedule->lanes));
    return make_if(context, usually(fits), stepped, emit_short_row(schedule, first_row, start));
}

static Node *emit_panel(const Schedule *schedule, Node *first_row, Node *panel) {
    Context *context = schedule->context;
    if (!schedule->column_axis) {
        VectorRun run = make_run(schedule, make_index(context, 0), 1, NULL);
        return emit_tile(schedule, first_row, &(Runs){&run, 1, 1});
    }
    if (schedule->sweeps)
        return emit_sweep(schedule, first_row, panel);
    int64_t width = panel_width(schedule);
    Node *extent = axis_extent(schedule->column_axis), *start = simplify(context, TIMES(panel, width));
    Node *whole = simplify(context, QUOTIENT(extent, width));
    if (prove_equal(context, whole, axis_extent(panel)))
        return emit_whole_panel(schedule, first_row, start);
    if (node_is_integer(whole, 0))
        return emit_last_panel(schedule, first_row, start);
    if (steps_back(schedule))
        return emit_stepping_panel(schedule, first_row, start);
    Node *inner = make_axis(context, "panel", whole);
    Node *first = emit_whole_panel(schedule, first_row, TIMES(inner, width));
    Node *last_start = whole->kind == NODE_INTEGER ? TIMES(whole, width) : start;
    Node *last = emit_last_panel(schedule, first_row, last_start);
    panel = simplify(context, panel);
    return make_if(context, whole->variables ? usually(LESS(panel, whole)) : LESS(panel, whole),
                   make_sequence(context, NODES(MAKE(context, NODE_BIND, inner, panel), first)), last);
}

/* Strips of nearly equal height, which repeat nothing: with tiles of 6, 16 rows go as 5, 5 and 6. */
static Node *emit_even_strip(Schedule schedule, Node *strip, Node *panel) {
    Context *context = schedule.context;
    Node *extent = axis_extent(schedule.row_axis), *first = make_axis(context, "first", extent);
    Node *strips = GREATEST(count_pieces(context, extent, schedule.tile.rows), 1);
    Node *height = make_variable(context, "height", DTYPE_INDEX), *tiles = NULL;
    for (int most = schedule.tile.rows, rows = 1; rows <= most; rows++) {
        schedule.tile.rows = rows;
        Node *tile = emit_panel(&schedule, first, panel);
        tiles = tiles ? make_if(context, EQUAL(height, rows), tile, tiles) : tile;
    }
    Node *start = simplify(context, QUOTIENT(TIMES(strip, extent), strips));
    Node *end = simplify(context, QUOTIENT(TIMES(PLUS(strip, 1), extent), strips));
    return make_sequence(context, NODES(MAKE(context, NODE_BIND, first, start),
                                        MAKE(context, NODE_BIND, height, MINUS(end, first)), tiles));
}

/* The last strip steps back over its neighbour, and stores the same values again. Rows too few for that go singly.
 * Where the code for those is there anyway, it also takes a last strip that would mostly repeat its neighbour. */
Node *emit_strip(const Schedule *schedule, Node *strip, Node *panel) {
    Context *context = schedule->context;
    int rows = schedule->tile.rows;
    Node *first_row = TIMES(strip, rows);
    if (rows == 1 || schedule->lacks_rows)
        return emit_panel(schedule, rows == 1 ? first_row : make_index(context, 0), panel);
    Node *extent = axis_extent(schedule->row_axis);
    if (extent->variables && stage_plan(schedule->stage, PLAN_BATCH))
        return emit_even_strip(*schedule, strip, panel);
    Node *binding = NULL;
    bool is_only_strip = bounds_of(context, extent).high <= rows;
    first_row =
        is_only_strip ? make_index(context, 0) : step_back(context, first_row, schedule->row_axis, rows, &binding);
    Node *whole = make_sequence(context, NODES(binding, emit_panel(schedule, first_row, panel)));
    Node *fits = simplify(context, AT_LEAST(extent, rows));
    if (schedule->has_whole_strip || node_is_integer(fits, 1))
        return whole;
    Schedule single = *schedule;
    single.tile.rows = 1;
    bool streams = schedule->prefetch && !stage_plan(schedule->stage, PLAN_AHEAD);
    single.prefetch = streams ? emit_prefetch(&single, schedule->product, panel, make_list(context, NULL, 0)) : NULL;
    single.transposed = single.lookups = (NodeList){0};
    Node *row = make_axis(context, "row", extent), *start = simplify(context, TIMES(strip, rows));
    Node *left = MINUS(extent, start);
    if (schedule->product || schedule->sweeps)
        fits = AND(fits, GREATER(left, rows / SINGLE_ROW_COST));
    return make_if(context, usually(fits), whole,
                   make_for(context, LOOP_SERIAL, row, start, left, emit_panel(&single, row, panel)));
}
