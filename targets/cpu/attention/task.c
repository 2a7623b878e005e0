/* The sizes of a task's tiles and blocks, and its buffers. */
#include "targets/cpu/attention/task.h"

#include "core/ir/notation.h"

enum { MOST_ROWS = 144, MOST_KEYS = 128, TILE_VECTORS = 2, MOST_TILE_ROWS = 8, FEWEST_ROUNDING_ROWS = 32 };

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
    task.most_keys = capacity_for(axis_extent(attention->key_axis), MOST_KEYS, chunk);
    int64_t row_length = estimate_size(context, task.depth) + estimate_size(context, task.width) + task.most_keys;
    int64_t fitting =
        ROW_BYTES / ((row_length + task.lanes) * dtype_bytes(task.dtype)) / task.tile.rows * task.tile.rows;
    task.most_rows =
        capacity_for(count_points(context, attention->row_axes), integer_minimum(fitting, MOST_ROWS), task.tile.rows);
    return task;
}

void allocate_buffers(AttentionTask *task, NodeList *statements) {
    Node *rows = make_index(task->context, task->most_rows), *statistics = padded(rows, task->lanes);
    Node *panel_rows = GREATEST(task->depth, task->most_keys);
    task->queries = allocate_cells(task, statements, "queries", TIMES(rows, task->depth));
    task->scores = allocate_cells(task, statements, "scores", TIMES(rows, task->most_keys));
    task->panel =
        allocate_cells(task, statements, "panel", TIMES(panel_rows, (int64_t)task->tile.vectors * task->lanes));
    task->sums = allocate_cells(task, statements, "sums", TIMES(rows, task->width));
    task->totals = allocate_cells(task, statements, "totals", TIMES(rows, task->lanes));
    task->maxima = allocate_cells(task, statements, "maxima", statistics);
    task->risen_maxima = allocate_cells(task, statements, "risen_maxima", statistics);
    task->decays = allocate_cells(task, statements, "decays", statistics);
}
