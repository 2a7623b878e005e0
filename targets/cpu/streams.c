/* A product with one strip of rows uses each weight once, so it waits for memory. A core fetches 1.5 times as fast
 * from several places as from one, so such a tile takes panels that lie far apart. The next tile goes on where each of
 * them ended:
 *
 *     tile 0: panels 0, 12, 24        tile 1: panels 1, 13, 25        ...        tile 11: panels 11, 23, 35 */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum { FEWEST_TILES = 8, FEWEST_WEIGHTS = 1 << 17 };

static bool has_large_packed_matrix(const Schedule *schedule) {
    Context *context = schedule->context;
    const Product *product = schedule->product;
    bool has_panels = product && stage_plan(schedule->stage, PLAN_PANEL) && !stage_plan(schedule->stage, PLAN_AHEAD);
    bool has_plain_tiles = !schedule->selectors.count && !schedule->branch && schedule->lanes > 1;
    if (!has_panels || !has_plain_tiles)
        return false;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (*axis != schedule->column_axis && node_uses(context, product->panel, *axis))
            return false;
    const Node *columns = axis_extent(schedule->column_axis);
    return columns->kind == NODE_INTEGER &&
           (double)columns->value.integer * product_depth(context, product) >= FEWEST_WEIGHTS;
}

static Node *count_rows(const Schedule *schedule) {
    return schedule->row_axis ? axis_extent(schedule->row_axis) : make_index(schedule->context, 1);
}

/* Rows too few for a tile go singly. */
static int rows_at_once(const Schedule *schedule) {
    return count_rows(schedule)->kind == NODE_INTEGER ? schedule->tile.rows : 1;
}

/* One fewer is better if two threads then share the panels evenly. */
static int count_streams(const Schedule *schedule) {
    int64_t columns = axis_extent(schedule->column_axis)->value.integer, width = panel_width(schedule);
    int64_t accumulators = schedule->machine->vector_registers * 3 / 4;
    if (sums_in_halves(schedule)) /* Each also keeps its bytes in a register, for their high nibbles. */
        accumulators /= 2;
    int64_t most = integer_minimum(accumulators / rows_at_once(schedule) / schedule->tile.vectors,
                                   integer_minimum(columns / width / FEWEST_TILES, MEMORY_STREAMS));
    bool prefers_fewer = most > 2 && columns % (2 * most * width) && !(columns % (2 * (most - 1) * width));
    return (int)most - prefers_fewer;
}

Node *when_to_stream(const Schedule *schedule) {
    Context *context = schedule->context;
    if (!has_large_packed_matrix(schedule) || count_streams(schedule) < 2)
        return make_bool(context, false);
    Node *rows = count_rows(schedule);
    int64_t most = rows->kind == NODE_INTEGER ? schedule->tile.rows : integer_maximum(schedule->tile.rows - 1, 1);
    return simplify(context, AT_MOST(rows, most));
}

static Node *emit_streamed_tile(Schedule schedule, Node *first_row, Node *tile) {
    Context *context = schedule.context;
    Runs runs = {0};
    NodeList fetches = {0};
    for (int64_t stream = 0; stream < schedule.streams; stream++) {
        Node *panel = PLUS(tile, TIMES(axis_extent(tile), stream));
        for (int64_t column = 0; column < panel_width(&schedule); column += schedule.lanes)
            LIST_PUSH(context->arena, &runs,
                      make_run(&schedule, PLUS(TIMES(panel, panel_width(&schedule)), column), schedule.lanes, NULL));
        LIST_PUSH(context->arena, &fetches,
                  emit_prefetch(&schedule, schedule.product, panel, make_list(context, NULL, 0)));
    }
    schedule.prefetch = make_sequence(context, LIST_ITEMS(&fetches));
    return emit_tile(&schedule, first_row, &runs);
}

/* The tasks that follow the tiles of several streams take one of the remaining panels each. */
static Node *emit_task(const Schedule *schedule, Node *strip, Node **task) {
    Context *context = schedule->context;
    int64_t columns = axis_extent(schedule->column_axis)->value.integer, width = panel_width(schedule);
    int64_t tiles = columns / width / schedule->streams, streamed = tiles * schedule->streams;
    int64_t panels = integer_ceiling_divide(columns, width);
    Node *tile = make_axis(context, "tile", make_index(context, tiles));
    Node *whole = emit_streamed_tile(*schedule, simplify(context, TIMES(strip, schedule->tile.rows)), tile);
    *task = streamed == panels ? tile : make_axis(context, "task", make_index(context, tiles + panels - streamed));
    if (*task == tile)
        return whole;
    Node *panel = make_axis(context, "panel", make_index(context, panels));
    Node *rest = make_sequence(context, NODES(MAKE(context, NODE_BIND, panel, PLUS(*task, streamed - tiles)),
                                              emit_strip(schedule, strip, panel)));
    return make_if(context, LESS(*task, tiles),
                   make_sequence(context, NODES(MAKE(context, NODE_BIND, tile, *task), whole)), rest);
}

Node *emit_streams(Schedule schedule, NodeList *loops) {
    Context *context = schedule.context;
    schedule.streams = count_streams(&schedule);
    schedule.tile.rows = rows_at_once(&schedule);
    Node *strip = make_axis(context, "strip", count_pieces(context, count_rows(&schedule), schedule.tile.rows)), *task;
    Node *body = emit_task(&schedule, strip, &task);
    LIST_PUSH(context->arena, loops, task);
    NODE_FOR_EACH (axis, stage_axes(schedule.stage))
        if (*axis != schedule.column_axis && *axis != schedule.row_axis)
            LIST_PUSH(context->arena, loops, *axis);
    return emit_serial_loops(context, &strip, !node_is_integer(axis_extent(strip), 1), body);
}
