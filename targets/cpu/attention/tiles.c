/* What attention's two products share. Both are ordinary tiles against small panels, into which the keys and the values
 * are copied. For a few rows that would not pay, so they read keys and values where they lie. */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

int64_t tile_width(const AttentionTask *task) {
    return (int64_t)task->tile.vectors * task->lanes;
}

Node *emit_tiles(const AttentionTask *task, const TiledProduct *block, Tile tile) {
    Context *context = task->context;
    Node *stage = MAKE(context, NODE_STAGE, block->buffer, MAKE(context, NODE_LIST, block->row, block->column),
                       MAKE(context, NODE_LIST, block->address), block->value, NULL);
    Schedule schedule = {.context = context,
                         .machine = task->machine,
                         .stage = stage,
                         .reduce = stage_reduce(stage),
                         .lanes = task->lanes,
                         .column_axis = block->column,
                         .row_axis = block->row,
                         .tile = tile,
                         .prefetch = block->prefetch};
    Runs runs = {0};
    for (int64_t i = 0; i < tile.vectors; i++)
        LIST_PUSH(context->arena, &runs, run_from(task, make_index(context, i * task->lanes), NULL));
    Node *strip = make_axis(context, "strip", count_pieces(context, task->rows.count, tile.rows));
    return emit_loop(strip, NODES(emit_tile(&schedule, TIMES(strip, tile.rows), &runs)));
}

Node *emit_panel_tiles(const AttentionTask *task, const TiledProduct *block, Node *left) {
    Node *is_wide = simplify(task->context, GREATER(left, task->lanes));
    Node *wide = node_is_integer(is_wide, 0) ? NULL : emit_tiles(task, block, task->tile);
    Node *narrow = node_is_integer(is_wide, 1) ? NULL : emit_tiles(task, block, (Tile){task->tile.rows, 1});
    return make_if(task->context, is_wide, wide, narrow);
}

Node *panel_address(const AttentionTask *task, Node *panel, Node *lines) {
    return TIMES(TIMES(panel, lines), SELECT(task->has_strips, tile_width(task), 0));
}

TiledProduct open_block(const AttentionTask *task, int64_t columns) {
    Context *context = task->context;
    return (TiledProduct){.row = make_axis(context, "row", make_index(context, task->most_rows)),
                          .column = make_axis(context, "column", make_index(context, columns))};
}

Node *sum_over(const AttentionTask *task, Node *axis, Node *left, Node *right) {
    Context *context = task->context;
    Node *term =
        task->terms > 1 ? MATH(DOT_BFLOATS, left, right, make_float(context, task->dtype, 0)) : TIMES(left, right);
    return REDUCE(NODE_ADD, MAKE(context, NODE_LIST, axis), term);
}

/* LLVM loads all of a step's operands before it multiplies any. */
static bool fits_registers(const AttentionTask *task, Tile tile) {
    return tile.rows * tile.vectors + tile.rows + tile.vectors <= task->machine->vector_registers;
}

Tile direct_tile(const AttentionTask *task) {
    Context *context = task->context;
    Node *count = count_points(context, task->attention.row_axes);
    for (int rows = MOST_DIRECT_ROWS; rows > 1; rows--)
        for (int vectors = BUSY_ACCUMULATORS; vectors >= BUSY_ACCUMULATORS / 2; vectors /= 2)
            if (fits_registers(task, (Tile){rows, vectors}) && size_divides(context, make_index(context, rows), count))
                return (Tile){rows, vectors};
    return (Tile){1, BUSY_ACCUMULATORS};
}

Node *emit_fetches(const AttentionTask *task, Node *operand, Node *place, Node *axis, Node *feature, int64_t count) {
    Context *context = task->context;
    NodeList loads = loads_in(context, operand);
    if (loads.count != 1 || task->lanes == 1 || !is_contiguous(context, loads.items[0], axis))
        return NULL;
    place = PLUS(TIMES(MODULO(place, MEMORY_STREAMS), FEW_ROWS_KEYS / MEMORY_STREAMS), QUOTIENT(place, MEMORY_STREAMS));
    Node *load = loads.items[0], *key = PLUS(PLUS(task->keys.first, task->keys.count), place);
    Node *first = at_position(at_position(address_of(load), axis, feature), task->attention.key_axis, key);
    return fetch_lines(context, load, first, integer_ceiling_divide(count * dtype_bytes(load->dtype), CACHE_LINE));
}
