/* The sizes of a task's tiles and blocks, and its buffers. */
#include "targets/cpu/attention/task.h"

#include "core/ir/notation.h"

enum { MOST_ROWS = 384, MOST_KEYS = 256, TILE_VECTORS = 2, MOST_TILE_ROWS = 8, FEWEST_STRIP_ROWS = 16 };
enum { FEWEST_ROUNDING_ROWS = 32, FEWEST_KEPT_KEYS = 64, FEWEST_DIRECT_KEYS = 16 };
enum { STATISTICS = 3 };  /* A row's maximum, its risen maximum and its decay. */
enum { SCALE_CELLS = 2 }; /* A scale and its reciprocal. */

/* Keys are divided only among few rows, whose blocks are then no taller than this. */
enum { MOST_ROWS_IN_PARTS = 72 };

Node *allocate_cells(const AttentionTask *task, NodeList *statements, const char *name, Node *count) {
    Context *context = task->context;
    Node *buffer = make_buffer(context, name, task->dtype, MAKE(context, NODE_SHAPE, simplify(context, count)));
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, buffer));
    return buffer;
}

/* The least multiple that holds the size, or `most` of it. */
static int64_t capacity_for(Node *size, int64_t most, int64_t multiple) {
    int64_t needed = integer_maximum(integer_minimum(bounds_of(size->context, size).high, most), 1);
    return integer_ceiling_divide(needed, multiple) * multiple;
}

/* As many rows as the registers hold, or fewer if that saves much padding. */
static Tile choose_tile(const Machine *machine, const Node *rows) {
    const double tolerated_padding = 1.1;
    int64_t fitting = (machine->vector_registers - TILE_VECTORS - 1) / TILE_VECTORS;
    int64_t fewest = BUSY_ACCUMULATORS / TILE_VECTORS,
            most = integer_maximum(integer_minimum(fitting, MOST_TILE_ROWS), fewest);
    int64_t count = rows->kind == NODE_INTEGER ? rows->value.integer : 0;
    bool is_wasteful = (double)(integer_ceiling_divide(count, most) * most) > tolerated_padding * (double)count;
    return (Tile){(int)(is_wasteful && count % fewest == 0 ? fewest : most), TILE_VECTORS};
}

/* Rounding a key or a value pays only if many rows then use it. */
static int choose_terms(const AttentionTask *task) {
    const Attention *attention = &task->attention;
    bool has_many_rows =
        bounds_of(task->context, count_points(task->context, attention->row_axes)).high >= FEWEST_ROUNDING_ROWS;
    return has_many_rows && attention->dot && keys_run_along_features(task) ? attention->instruction->terms : 1;
}

/* Whole tiles, and whole vectors of the rows' maxima. */
static int64_t choose_strip(const AttentionTask *task) {
    int64_t rows = task->tile.rows;
    while (rows < FEWEST_STRIP_ROWS || rows % task->lanes)
        rows += task->tile.rows;
    return rows;
}

/* The cells of the panels for the keys, and of those for the values. */
static Node *count_key_panel_cells(const AttentionTask *task) {
    return TIMES(task->depth, (task->keeps_panels ? task->most_keys : tile_width(task)) / task->terms);
}

static Node *count_value_panel_cells(const AttentionTask *task) {
    Node *columns = task->keeps_panels ? task->width : make_index(task->context, 1);
    return TIMES(padded(columns, tile_width(task)), task->most_keys / task->terms);
}

/* Panels that are kept get up to a third of the memory. */
static void choose_key_block(AttentionTask *task) {
    int64_t key_bytes =
        estimate_size(task->context, PLUS(task->depth, task->width)) / task->terms * dtype_bytes(task->dtype);
    int64_t fitting = TASK_BYTES / 3 / key_bytes / tile_width(task) * tile_width(task);
    task->keeps_panels = fitting >= FEWEST_KEPT_KEYS;
    int64_t most = task->keeps_panels ? integer_minimum(fitting, MOST_KEYS) : MOST_KEYS / 2;
    task->most_keys = capacity_for(axis_extent(task->attention.key_axis), most, tile_width(task));
    task->direct_keys = integer_minimum(integer_maximum(tile_width(task), FEWEST_DIRECT_KEYS), task->most_keys);
}

/* The rows get the rest. */
static void choose_row_block(AttentionTask *task) {
    Context *context = task->context;
    int64_t strip = choose_strip(task), cells = TASK_BYTES / dtype_bytes(task->dtype);
    cells -= estimate_size(context, PLUS(count_key_panel_cells(task), count_value_panel_cells(task)));
    int64_t scale_cells = takes_integers(task) ? SCALE_CELLS : 0;
    cells -= 2 * task->most_keys * scale_cells;
    int64_t query_and_sum = estimate_size(context, PLUS(QUOTIENT(task->depth, task->terms), task->width));
    int64_t row = query_and_sum + task->lanes + STATISTICS + scale_cells;
    int64_t strip_row = task->most_keys + (takes_integers(task) ? task->lanes + scale_cells : 0);
    int64_t fitting = task->keeps_panels ? (cells - strip * strip_row) / row : cells / (row + strip_row);
    task->spare_cells = integer_maximum(fitting - MOST_ROWS_IN_PARTS, 0) * query_and_sum;
    int64_t most = integer_minimum(fitting, MOST_ROWS) / task->tile.rows * task->tile.rows;
    task->most_rows = capacity_for(count_points(context, task->attention.row_axes), most, task->tile.rows);
    task->strip_rows = task->keeps_panels ? integer_minimum(strip, task->most_rows) : task->most_rows;
}

AttentionTask open_task(Context *context, const Machine *machine, Node *stage) {
    AttentionTask task = {context, machine, stage, attention_of(context, stage), .lanes = 1};
    const Attention *attention = &task.attention;
    task.dtype = attention->sum->dtype;
    task.lanes = (int)integer_maximum(machine->vector_bytes / dtype_bytes(task.dtype), 1);
    task.tile = choose_tile(machine, count_points(context, attention->row_axes));
    task.terms = choose_terms(&task);
    int64_t chunk = (int64_t)task.lanes * task.terms;
    task.depth = attention->dot ? padded(axis_extent(attention->feature_axis), chunk) : make_index(context, 1);
    task.width = padded(axis_extent(attention->column_axis), task.lanes);
    task.strip_row = task.strip_key = make_index(context, 0);
    choose_key_block(&task);
    choose_row_block(&task);
    return task;
}

/* The two largest buffers are only as tall as the call needs, which leaves room for the parts. */
void allocate_buffers(AttentionTask *task, Node *blocks, NodeList *statements) {
    Context *context = task->context;
    Node *rows = make_index(context, task->most_rows), *statistics = padded(rows, task->lanes);
    Node *tiles = count_pieces(context, count_points(context, task->attention.row_axes), task->tile.rows);
    Node *height = TIMES(GREATEST(CEILING_QUOTIENT(tiles, GREATEST(blocks, 1)), 1), task->tile.rows);
    Node *query_cells = SELECT(has_few_rows(task), task->depth, QUOTIENT(task->depth, task->terms));
    task->queries = allocate_cells(task, statements, "queries", TIMES(height, query_cells));
    task->scores = allocate_cells(task, statements, "scores", make_index(context, task->strip_rows * task->most_keys));
    task->key_panels = allocate_cells(task, statements, "key_panels", count_key_panel_cells(task));
    task->value_panels = allocate_cells(task, statements, "value_panels", count_value_panel_cells(task));
    task->sums = allocate_cells(task, statements, "sums", TIMES(height, task->width));
    task->totals = allocate_cells(task, statements, "totals", TIMES(rows, task->lanes));
    task->maxima = allocate_cells(task, statements, "maxima", statistics);
    task->risen_maxima = allocate_cells(task, statements, "risen_maxima", statistics);
    task->decays = allocate_cells(task, statements, "decays", statistics);
    allocate_all_scales(task, statements);
}
