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

/* LLVM loads all of a step's operands before it multiplies any. */
static bool fits_registers(const AttentionTask *task, Tile tile) {
    return tile.rows * tile.vectors + tile.rows + tile.vectors <= task->machine->vector_registers;
}

Tile direct_tile(const AttentionTask *task) {
    Context *context = task->context;
    Node *count = count_points(context, task->attention.row_axes);
    int64_t sharers = MOST_FEW_ROWS;
    while (sharers > 1 && !size_divides(context, make_index(context, sharers), count))
        sharers--;
    Tile tile = {even_share(sharers, MOST_DIRECT_ROWS), BUSY_ACCUMULATORS};
    while (tile.vectors > 1 && !fits_registers(task, tile))
        tile.vectors /= 2;
    return tile;
}

static Node *fetch_operand(const AttentionTask *task, Node *operand, Node *axis, BlockHalf half, Node *step,
                           int64_t steps) {
    Context *context = task->context;
    Node *load = contiguous_load(task, operand, axis), *key_axis = task->attention.key_axis;
    if (!load)
        return NULL;
    int64_t line_length = CACHE_LINE / dtype_bytes(load->dtype);
    int64_t key_lines = integer_ceiling_divide(estimate_size(context, axis_extent(axis)), line_length);
    int64_t lines = task->direct_keys / 2 * key_lines;
    NodeList statements = {0};
    for (int64_t i = 0; i < integer_ceiling_divide(lines, steps); i++) {
        Node *line = PLUS(QUOTIENT(TIMES(step, lines), steps), (half == SECOND_HALF ? lines : 0) + i);
        Node *address = at_position(address_of(load), axis, TIMES(MODULO(line, key_lines), line_length));
        address = at_position(address, key_axis, PLUS(task->next_key, QUOTIENT(line, key_lines)));
        LIST_PUSH(context->arena, &statements, fetch_lines(context, load, address, 1));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

Node *emit_fetches(const AttentionTask *task, BlockHalf half, Node *step, Node *steps) {
    const Attention *attention = &task->attention;
    int64_t count = estimate_size(task->context, steps);
    if (task->lanes == 1)
        return NULL;
    Node *keys =
        attention->dot ? fetch_operand(task, attention->key, attention->feature_axis, half, step, count) : NULL;
    Node *values = fetch_operand(task, attention->value, attention->column_axis, half, step, count);
    return make_sequence(task->context, NODES(keys, values));
}
