/* The dots of a block of rows with a block of keys, in one of two ways. Many rows multiply by a panel of keys that
 * have been turned over, so that its vectors run along the keys. A few rows would not repay that copy, so they take
 * vectors along the features and add up their lanes:
 *
 *     many rows    scores[r, j:j + 8] += query[r, f] * panel[f, j:j + 8]
 *     few rows     scores[r, j] = add_lanes(sum(f: query[r, f:f + 8] * key[j, f:f + 8]))
 */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

/* An axis that counts the vectors of cells that hold a query or a key. */
static Node *count_chunks(const AttentionTask *task) {
    return count_vectors_in(task, QUOTIENT(task->depth, task->terms));
}

/* The `chunk`th of those vectors, for a line of the block. */
static Node *chunk_of(const AttentionTask *task, Node *factor, const Scales *scales, Node *line, Node *chunk) {
    Node *vectors[MOST_TERMS];
    for (int i = 0; i < task->terms; i++)
        vectors[i] = features_at(task, factor, task->attention.feature_axis, PLUS(TIMES(chunk, task->terms), i));
    return pack_line(task, vectors, scales, (Node *[]){line, line});
}

static Node *emit_query_rows(const AttentionTask *task) {
    Node *row = make_axis(task->context, "row", padded(task->rows.count, task->tile.rows)), *chunk = count_chunks(task);
    Node *line = kept_inside(&task->rows, row);
    Node *cells = chunk_of(task, at_row(task, task->attention.query, line), &task->query_scales, line, chunk);
    Node *store = store_vector(task->queries, query_address(task, row, TIMES(chunk, task->lanes)), cells);
    return make_sequence(task->context,
                         NODES(emit_query_scales(task), emit_loop(row, NODES(emit_small_loop(chunk, store)))));
}

Node *emit_query_copy(const AttentionTask *task) {
    return emit_by_rows(task, emit_query_rows, emit_query_rows);
}

bool keys_run_along_features(const AttentionTask *task) {
    return contiguous_load(task, task->attention.key, task->attention.feature_axis);
}

static Node *key_features(const AttentionTask *task, Node *place, Node *chunk) {
    const Attention *attention = &task->attention;
    Node *key = at_position(attention->key, attention->key_axis, PLUS(task->keys.first, place));
    return chunk_of(task, key, &task->key_scales, place, chunk);
}

/* Where a cell of a panel's key lies. */
static Node *key_address(const AttentionTask *task, Node *panel, Node *cell, Node *column) {
    Node *start = panel_address(task, panel, QUOTIENT(task->depth, task->terms));
    return PLUS(start, PLUS(TIMES(cell, tile_width(task)), column));
}

/* Fills a vector's width of a panel, from `column` on. */
static Node *emit_turned_keys(const AttentionTask *task, Node *panel, Node *column) {
    Context *context = task->context;
    Node *chunk = count_chunks(task), *square[MOST_WIDENED_LANES];
    Node *place = PLUS(TIMES(panel, tile_width(task)), column);
    NodeList statements = {0};
    for (int i = 0; i < task->lanes; i++)
        square[i] = name_value(&statements, "key", key_features(task, kept_inside(&task->keys, PLUS(place, i)), chunk));
    vectorize_transpose(context, square, task->lanes);
    for (int i = 0; i < task->lanes; i++)
        square[i] = name_value(&statements, "feature", square[i]);
    for (int i = 0; i < task->lanes; i++) {
        Node *address = key_address(task, panel, PLUS(TIMES(chunk, task->lanes), i), column);
        LIST_PUSH(context->arena, &statements, store_vector(task->key_panels, address, square[i]));
    }
    return emit_loop(chunk, LIST_ITEMS(&statements));
}

/* The same for keys that lie in any other order. */
static Node *emit_copied_keys(const AttentionTask *task, Node *panel, Node *column) {
    const Attention *attention = &task->attention;
    Node *place = PLUS(TIMES(panel, tile_width(task)), column);
    VectorRun run = run_from(task, PLUS(task->keys.first, place), PLUS(task->keys.first, task->keys.count));
    Node *address = key_address(task, panel, attention->feature_axis, column);
    Node *keys = vector_at(&run, attention->key_axis, attention->key);
    return emit_loop(attention->feature_axis, NODES(store_vector(task->key_panels, address, keys)));
}

static Node *emit_tiled_dots(const AttentionTask *task) {
    Context *context = task->context;
    int64_t width = tile_width(task);
    Node *panel = make_axis(context, "panel", count_pieces(context, task->keys.count, width));
    Node *start = TIMES(panel, width), *left = MINUS(task->keys.count, start);
    Node *vector = count_vectors_in(task, LEAST(left, width)), *column = TIMES(vector, task->lanes);
    Node *fill = (keys_run_along_features(task) ? emit_turned_keys : emit_copied_keys)(task, panel, column);
    fill = make_if(context, task->fills_panels, emit_loop(vector, &fill, 1), NULL);

    TiledProduct block = open_block(task, width);
    Node *cells = task->terms > 1 ? QUOTIENT(task->depth, task->terms) : axis_extent(task->attention.feature_axis);
    Node *feature = make_axis(context, "feature", simplify(context, cells));
    block.buffer = task->scores;
    block.address = score_address(task, block.row, PLUS(start, block.column));
    Node *key = key_address(task, PLUS(QUOTIENT(task->strip_key, width), panel), feature, block.column);
    block.value = sum_over(task, feature, LOAD(task->queries, query_address(task, block.row, feature)),
                           LOAD(task->key_panels, key));
    block.value = scaled(task, block.value, &task->key_scales, PLUS(task->strip_key, PLUS(start, block.column)));
    block.value = scaled(task, block.value, &task->query_scales, block_row(task, block.row));
    return emit_loop(panel, NODES(fill, emit_panel_tiles(task, &block, left)));
}

/* The dots of a tile's rows with `tile.vectors` keys. Each has an accumulator that runs along the features. */
static Node *emit_dot_tile(const AttentionTask *task, Tile tile, Node *first_row, Node *place, bool is_whole) {
    Context *context = task->context;
    int lanes = task->lanes, count = tile.rows * tile.vectors;
    Node *registers = make_registers(context, task->dtype, (int64_t)count * lanes);
    Node *chunk = count_chunks(task), *queries[MOST_DIRECT_ROWS];
    Node **partials = ARENA_NEW(context->arena, Node *, count);
    NodeList statements = {0}, steps = {0};
    LIST_PUSH(context->arena, &statements, MAKE(context, NODE_ALLOCATE, registers));
    for (int row = 0; row < tile.rows; row++) {
        Node *address = query_address(task, PLUS(first_row, row), TIMES(chunk, lanes));
        queries[row] = name_value(&steps, "query", load_vector(task, task->queries, address));
    }
    for (int i = 0; i < tile.vectors; i++) {
        Node *key = is_whole ? PLUS(place, i) : kept_inside(&task->keys, PLUS(place, i));
        key = name_value(&steps, "key", key_features(task, key, chunk));
        for (int row = 0; row < tile.rows; row++) {
            Node *cell = make_index(context, (int64_t)(row * tile.vectors + i) * lanes);
            Node *partial = partials[row * tile.vectors + i] = load_vector(task, registers, cell);
            LIST_PUSH(context->arena, &statements, store_vector(registers, cell, make_float(context, key->dtype, 0)));
            LIST_PUSH(context->arena, &steps,
                      store_vector(registers, cell, MATH(MULTIPLY_ADD, queries[row], key, partial)));
        }
    }
    Node *chunks = axis_extent(chunk), *step = PLUS(TIMES(QUOTIENT(place, tile.vectors), chunks), chunk);
    if (is_whole)
        LIST_PUSH(context->arena, &steps,
                  emit_fetches(task, FIRST_HALF, step, TIMES(chunks, task->direct_keys / tile.vectors)));
    Node *body = make_sequence(context, LIST_ITEMS(&steps));
    LIST_PUSH(context->arena, &statements, is_whole ? emit_small_loop(chunk, body) : emit_loop(chunk, &body, 1));
    for (int row = 0; row < tile.rows; row++) {
        Node *dots = sum_each(context, partials + (size_t)row * tile.vectors, tile.vectors);
        LIST_PUSH(context->arena, &statements,
                  store_vector(task->scores, score_address(task, PLUS(first_row, row), place), dots));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *emit_direct_dots(const AttentionTask *task) {
    Context *context = task->context;
    Tile tile = direct_tile(task);
    tile.vectors = (int)integer_minimum(tile.vectors, task->lanes);
    Node *group = make_axis(context, "group", count_pieces(context, task->keys.count, tile.vectors));
    Node *strip = make_axis(context, "strip", count_pieces(context, task->rows.count, tile.rows));
    Node *place = TIMES(group, tile.vectors), *first_row = TIMES(strip, tile.rows);
    Node *is_whole = simplify(context, AT_MOST(PLUS(place, tile.vectors), task->keys.count));
    Node *dots = make_if(context, is_whole, emit_dot_tile(task, tile, first_row, place, true),
                         emit_dot_tile(task, tile, first_row, place, false));
    return emit_loop(group, NODES(emit_loop(strip, &dots, 1)));
}

Node *emit_dots(const AttentionTask *task) {
    if (!task->attention.dot)
        return NULL;
    return keys_run_along_features(task) ? emit_by_rows(task, emit_direct_dots, emit_tiled_dots)
                                         : emit_tiled_dots(task);
}
