/* Adds a block of values, times their weights, to the rows' sums. A panel holds some of the values' columns. */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

static Node *value_element(const AttentionTask *task, Node *key, Node *column) {
    const Attention *attention = &task->attention;
    Node *value = at_position(attention->value, attention->key_axis, PLUS(task->keys.first, key));
    return zero_padded(value, attention->column_axis, column);
}

/* Each block is summed on its own, which keeps a long sum accurate. */
static void add_to_sums(const AttentionTask *task, TiledProduct *block, Node *start, Node *key, Node *value) {
    Node *weight = LOAD(task->scores, score_address(task, block->row, key));
    block->buffer = task->sums;
    block->address = PLUS(TIMES(block_row(task, block->row), task->width), PLUS(start, block->column));
    Node *sum = scaled(task, sum_over(task, key, weight, value), &task->weight_scales, block->row);
    block->value = with_earlier(task, sum, LOAD(task->sums, block->address), block->row);
}

/* An axis that counts the cells along the keys. */
static Node *count_key_cells(const AttentionTask *task) {
    Context *context = task->context;
    Node *chunks = count_pieces(context, task->keys.count, (int64_t)task->terms * task->lanes);
    return make_axis(context, "key",
                     task->terms > 1 ? simplify(context, TIMES(chunks, task->lanes)) : task->keys.count);
}

static Node *value_address(const AttentionTask *task, Node *panel, Node *cell, Node *column) {
    Node *start = panel_address(task, panel, make_index(task->context, task->most_keys / task->terms));
    return PLUS(start, PLUS(TIMES(cell, tile_width(task)), column));
}

/* A second term is the key that lies a vector further on. Past the last key, the weights are zero. */
static Node *emit_value_panel(const AttentionTask *task, Node *panel) {
    Context *context = task->context;
    int64_t lanes = task->lanes;
    Node *cell = count_key_cells(task), *vectors[MOST_TERMS], *lines[MOST_TERMS];
    Node *vector = make_axis(context, "vector", make_index(context, task->tile.vectors));
    Node *column = make_axis(context, "column", make_index(context, tile_width(task)));
    VectorRun run = run_from(task, TIMES(vector, lanes), NULL);
    for (int i = 0; i < task->terms; i++) {
        Node *key = PLUS(cell, TIMES(PLUS(TIMES(QUOTIENT(cell, lanes), task->terms - 1), i), lanes));
        lines[i] = kept_inside(&task->keys, key);
        vectors[i] =
            vector_at(&run, column, value_element(task, lines[i], PLUS(TIMES(panel, tile_width(task)), column)));
    }
    Node *address = value_address(task, panel, cell, TIMES(vector, lanes));
    Node *store = store_vector(task->value_panels, address, pack_line(task, vectors, &task->value_scales, lines));
    return emit_loop(cell, NODES(emit_small_loop(vector, store)));
}

static Node *emit_tiled_sums(const AttentionTask *task) {
    Context *context = task->context;
    Node *panel = make_axis(context, "panel", count_pieces(context, task->width, tile_width(task)));
    Node *start = TIMES(panel, tile_width(task)), *key = count_key_cells(task);
    TiledProduct block = open_block(task, tile_width(task));
    Node *address = value_address(task, panel, PLUS(QUOTIENT(task->strip_key, task->terms), key), block.column);
    add_to_sums(task, &block, start, key, LOAD(task->value_panels, address));
    Node *fill = make_if(context, task->fills_panels, emit_value_panel(task, panel), NULL);
    return emit_loop(panel, NODES(fill, emit_panel_tiles(task, &block, MINUS(task->width, start))));
}

static Node *emit_direct_sums(const AttentionTask *task) {
    Context *context = task->context;
    Tile tile = direct_tile(task);
    while (tile.vectors > 1 &&
           !size_divides(context, make_index(context, (int64_t)tile.vectors * task->lanes), task->width))
        tile.vectors--;
    int64_t width = (int64_t)tile.vectors * task->lanes;
    Node *panel = make_axis(context, "panel", count_pieces(context, task->width, width)), *start = TIMES(panel, width);
    Node *key = make_axis(context, "key", task->keys.count);
    TiledProduct block = open_block(task, width);
    add_to_sums(task, &block, start, key, value_element(task, key, PLUS(start, block.column)));
    Node *step = PLUS(TIMES(panel, task->direct_keys), key);
    block.prefetch = emit_fetches(task, SECOND_HALF, step, TIMES(axis_extent(panel), task->direct_keys));
    return emit_loop(panel, NODES(emit_tiles(task, &block, tile)));
}

Node *emit_weighted_sums(const AttentionTask *task) {
    return emit_by_rows(task, emit_direct_sums, emit_tiled_sums);
}
