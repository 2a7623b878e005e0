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
    block->address = PLUS(TIMES(block->row, task->width), PLUS(start, block->column));
    block->value = with_earlier(task, sum_over(task, key, weight, value), LOAD(task->sums, block->address), block->row);
}

/* Fills the panel's row of cells for the keys at `place`, and a vector further on for a second term. */
static Node *emit_value_cells(const AttentionTask *task, Node *cell_row, Node *place, Node *start) {
    Context *context = task->context;
    Node *vector = make_axis(context, "vector", make_index(context, task->tile.vectors)), *vectors[MOST_TERMS];
    Node *column = make_axis(context, "column", make_index(context, tile_width(task)));
    VectorRun run = run_from(task, TIMES(vector, task->lanes), NULL);
    for (int i = 0; i < task->terms; i++) {
        Node *key = PLUS(place, (int64_t)i * task->lanes);
        vectors[i] = vector_at(
            &run, column, IF_THEN_ELSE(LESS(key, task->keys.count), value_element(task, key, PLUS(start, column)), 0));
    }
    Node *address = PLUS(TIMES(cell_row, tile_width(task)), TIMES(vector, task->lanes));
    return emit_small_loop(vector, store_vector(task->panel, address, pack_terms(task, vectors, true)));
}

static Node *emit_tiled_sums(const AttentionTask *task) {
    Context *context = task->context;
    int64_t width = tile_width(task), lanes = task->lanes;
    Node *panel = make_axis(context, "panel", count_pieces(context, task->width, width)), *start = TIMES(panel, width);
    Node *cells =
        task->terms > 1 ? TIMES(count_pieces(context, task->keys.count, task->terms * lanes), lanes) : task->keys.count;
    Node *key = make_axis(context, "key", simplify(context, cells));
    Node *place = simplify(context, PLUS(key, TIMES(QUOTIENT(key, lanes), (task->terms - 1) * lanes)));
    Node *fill = emit_value_cells(task, key, place, start);
    TiledProduct block = open_block(task, width);
    add_to_sums(task, &block, start, key, LOAD(task->panel, PLUS(TIMES(key, width), block.column)));
    return emit_loop(panel, NODES(emit_loop(key, &fill, 1), emit_panel_tiles(task, &block, MINUS(task->width, start))));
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
    block.prefetch = emit_fetches(task, task->attention.value, key, task->attention.column_axis, start, width);
    return emit_loop(panel, NODES(emit_tiles(task, &block, tile)));
}

Node *emit_weighted_sums(const AttentionTask *task) {
    return emit_by_rows(task, emit_direct_sums, emit_tiled_sums);
}
