/* Attention's tasks, and the loops of each.
 *
 *     parallel for batch, block of rows, part of the keys:
 *         for block of keys that some row sees:
 *             dots; scores; maxima rise; weights; sums = sums * decays + weights @ values
 *         result = sums / totals
 *
 * There is one part unless the rows are too few to give every thread a task. Then each task leaves its sums, totals and
 * maxima, and those are merged in order. The number of parts follows from the sizes alone, and so does the result. */
#include "targets/cpu/attention/schedule.h"

#include "core/arithmetic/evaluate.h"
#include "core/host/steps.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

enum { MOST_ROWS = 144, MOST_KEYS = 128, FEW_ROWS_KEYS = 64, TILE_VECTORS = 2, MOST_TILE_ROWS = 8 };
enum { FEWEST_ROUNDING_ROWS = 32 };

/* Taller blocks copy each key less often, but make fewer tasks and take more hidden keys. */
enum { SHORT_BLOCK_ROWS = 96, MANY_ROWS = 768 };

enum { WANTED_TASKS = 24, FEWEST_PART_KEYS = 64 };

/* The calling thread holds the parts beside a task's own buffers, which leave room for a panel. */
enum { PART_BYTES = TENON_SCRATCH_BYTES / 5, ROW_BYTES = TENON_SCRATCH_BYTES * 5 / 8 };

static Node *allocate(const Task *task, NodeList *statements, const char *name, Node *count) {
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
static int choose_terms(const Task *task) {
    const Attention *attention = &task->attention;
    bool has_many_rows =
        bounds_of(task->context, count_points(task->context, attention->row_axes)).high >= FEWEST_ROUNDING_ROWS;
    return has_many_rows && attention->dot && keys_run_along_features(task) ? attention->instruction->terms : 1;
}

static Task open_task(Context *context, const Machine *machine, Node *stage) {
    Task task = {context, machine, stage, attention_of(context, stage), .lanes = 1};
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

static void allocate_buffers(Task *task, NodeList *statements) {
    Node *rows = make_index(task->context, task->most_rows), *statistics = padded(rows, task->lanes);
    Node *panel_rows = GREATEST(task->depth, task->most_keys);
    task->queries = allocate(task, statements, "queries", TIMES(rows, task->depth));
    task->scores = allocate(task, statements, "scores", TIMES(rows, task->most_keys));
    task->panel = allocate(task, statements, "panel", TIMES(panel_rows, (int64_t)task->tile.vectors * task->lanes));
    task->sums = allocate(task, statements, "sums", TIMES(rows, task->width));
    task->totals = allocate(task, statements, "totals", TIMES(rows, task->lanes));
    task->maxima = allocate(task, statements, "maxima", statistics);
    task->risen_maxima = allocate(task, statements, "risen_maxima", statistics);
    task->decays = allocate(task, statements, "decays", statistics);
}

/* One task's keys */

static Node *emit_zeros(const Task *task, Node *buffer, Node *rows, Node *length) {
    Context *context = task->context;
    Node *row = make_axis(context, "row", rows), *column = make_axis(context, "column", length);
    Node *zero = make_float(context, task->dtype, 0);
    return emit_loop(row, NODES(emit_row(task, column, buffer, PLUS(TIMES(row, length), column), zero)));
}

static Node *emit_fresh_start(const Task *task) {
    Context *context = task->context;
    Node *row = make_axis(context, "row", task->rows.count);
    Node *floor = at_row(task, task->attention.maximum->operands[REDUCE_INITIAL], row);
    Node *floors = emit_loop(row, NODES(store_vector(task->maxima, row, floor)));
    if (task->has_one_block)
        return floors;
    Node *rows = padded(task->rows.count, task->tile.rows), *vectors = count_pieces(context, rows, task->lanes);
    Node *lanes = make_index(context, task->lanes);
    return make_sequence(context, NODES(emit_zeros(task, task->sums, rows, task->width),
                                        emit_zeros(task, task->totals, task->rows.count, lanes),
                                        emit_zeros(task, task->maxima, vectors, lanes),
                                        emit_zeros(task, task->risen_maxima, vectors, lanes), floors));
}

/* A few rows read a block's values once each, so their blocks are short enough for the first cache. */
static Node *emit_keys(Task *task, Span keys) {
    Context *context = task->context;
    Node *step = SELECT(has_few_rows(task), integer_minimum(FEW_ROWS_KEYS, task->most_keys), task->most_keys);
    Node *block = make_axis(context, "block", simplify(context, CEILING_QUOTIENT(keys.count, step)));
    task->has_one_block = node_is_integer(axis_extent(block), 1);
    NodeList statements = {0};
    task->keys.first = name_index(&statements, "first_key", PLUS(keys.first, TIMES(block, step)), 0, INT64_MAX);
    task->keys.count =
        name_index(&statements, "keys", LEAST(MINUS(keys.count, TIMES(block, step)), step), 1, task->most_keys);
    Node *body = make_sequence(context, NODES(make_sequence(context, LIST_ITEMS(&statements)), emit_dots(task),
                                              emit_softmax(task), emit_weighted_sums(task)));
    return make_sequence(context, NODES(emit_fresh_start(task), emit_loop(block, &body, 1)));
}

/* Appends the reduction of an expression over the task's rows, in each of which `maximum` is the running one. */
static Node *reduce_rows(const Task *task, NodeList *statements, NodeKind combiner, Node *expression) {
    Context *context = task->context;
    Node *result = make_registers(context, expression->dtype, 1), *zero = make_index(context, 0);
    Node *row = make_axis(context, "row", task->rows.count);
    Node *term = at_row(task, node_replace(context, expression, task->attention.maximum, LOAD(task->maxima, row)), row);
    Node *step = store_vector(result, zero, BINARY(combiner, LOAD(result, zero), term));
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, result));
    LIST_PUSH(context->arena, statements, store_vector(result, zero, make_identity(context, combiner, term->dtype)));
    LIST_PUSH(context->arena, statements, emit_loop(row, &step, 1));
    return LOAD(result, zero);
}

/* The first attempt takes the keys that some row sees. A second takes all, if the first has shown that it must. */
static Node *emit_visible_keys(Task *task, Span all) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    if (!attention->needs_all)
        return emit_keys(task, all);
    Node *attempt = make_axis(context, "attempt", make_index(context, 2)), *end_of_all = PLUS(all.first, all.count);
    NodeList statements = {0};
    Node *first = reduce_rows(task, &statements, NODE_MINIMUM, attention->first_key);
    Node *end = reduce_rows(task, &statements, NODE_MAXIMUM, attention->end_key);
    first = SELECT(EQUAL(attempt, 0), LEAST(GREATEST(first, all.first), end_of_all), all.first);
    Span visible = {name_index(&statements, "first_visible", first, 0, INT64_MAX), NULL};
    end = SELECT(EQUAL(attempt, 0), GREATEST(LEAST(end, end_of_all), visible.first), end_of_all);
    visible.count = name_index(&statements, "visible", MINUS(end, visible.first), 0, INT64_MAX);
    LIST_PUSH(context->arena, &statements, emit_keys(task, visible));
    Node *is_done =
        OR(EQUAL(visible.count, all.count), NOT(reduce_rows(task, &statements, NODE_OR, attention->needs_all)));
    LIST_PUSH(context->arena, &statements, make_if(context, is_done, make_node(context, NODE_BREAK, NULL, 0), NULL));
    return emit_loop(attempt, LIST_ITEMS(&statements));
}

/* Results */

/* Where the tasks leave their rows if there are several parts: [batch, row, part], and for the sums a column. */
typedef struct {
    Node *count; /* Of parts. */
    Node *sums, *totals, *maxima;
} Parts;

/* Stores a row of the result. `sum` is in terms of the column axis. */
static Node *emit_result(const Task *task, Node *row, Node *sum, Node *total, Node *maximum) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    NodeList statements = {0};
    Node *value = node_replace(context, stage_value(task->stage), attention->sum, sum);
    value = node_replace(context, value, attention->total, name_value(&statements, "total", total));
    value = node_replace(context, value, attention->maximum, name_value(&statements, "maximum", maximum));
    LIST_PUSH(context->arena, &statements,
              emit_row(task, attention->column_axis, task->stage->operands[STAGE_BUFFER],
                       at_row(task, address_of(task->stage), row), at_row(task, value, row)));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *slot_of(const Task *task, const Parts *parts, Node *row, Node *part) {
    Context *context = task->context;
    Node *rows = count_points(context, task->attention.row_axes),
         *batch = point_number(context, task->attention.batch_axes);
    return simplify(context, PLUS(TIMES(PLUS(TIMES(batch, rows), PLUS(task->rows.first, row)), parts->count), part));
}

static Node *emit_task_results(const Task *task, const Parts *parts, Node *part) {
    Context *context = task->context;
    Node *row = make_axis(context, "row", task->rows.count), *maximum = LOAD(task->maxima, row);
    Node *total = vectorize_fold(context, NODE_ADD, load_vector(task, task->totals, TIMES(row, task->lanes)));
    Node *column = task->attention.column_axis, *sum = LOAD(task->sums, PLUS(TIMES(row, task->width), column));
    Node *results = emit_loop(row, NODES(emit_result(task, row, sum, total, maximum)));
    if (!parts->sums)
        return results;
    Node *slot = slot_of(task, parts, row, part);
    Node *kept =
        emit_loop(row, NODES(emit_row(task, column, parts->sums, PLUS(TIMES(slot, task->width), column), sum),
                             store_vector(parts->totals, slot, total), store_vector(parts->maxima, slot, maximum)));
    return make_if(context, EQUAL(parts->count, 1), results, kept);
}

/* Each later part is merged into the first, as one more block of keys would be. */
static Node *emit_merge(Task task, const Parts *parts) {
    Context *context = task.context;
    const Attention *attention = &task.attention;
    task.rows.first = make_index(context, 0);
    Node *row = make_axis(context, "row", count_points(context, attention->row_axes)), *column = attention->column_axis;
    Node *part = make_axis(context, "part", simplify(context, MINUS(parts->count, 1)));
    Node *slots[] = {slot_of(&task, parts, row, task.rows.first), slot_of(&task, parts, row, PLUS(part, 1))};
    NodeList steps = {0};
    Node *maximum =
        name_value(&steps, "maximum", GREATEST(LOAD(parts->maxima, slots[0]), LOAD(parts->maxima, slots[1])));
    Node *sums[2], *totals[2], *address = PLUS(TIMES(slots[0], task.width), column);
    for (int i = 0; i < 2; i++) {
        Node *decay = name_value(&steps, "decay", decay_between(&task, LOAD(parts->maxima, slots[i]), maximum));
        sums[i] = TIMES(LOAD(parts->sums, PLUS(TIMES(slots[i], task.width), column)), decay);
        totals[i] = TIMES(LOAD(parts->totals, slots[i]), decay);
    }
    LIST_PUSH(context->arena, &steps, emit_row(&task, column, parts->sums, address, PLUS(sums[0], sums[1])));
    LIST_PUSH(context->arena, &steps, store_vector(parts->totals, slots[0], PLUS(totals[0], totals[1])));
    LIST_PUSH(context->arena, &steps, store_vector(parts->maxima, slots[0], maximum));
    Node *result = emit_result(&task, row, LOAD(parts->sums, address), LOAD(parts->totals, slots[0]),
                               LOAD(parts->maxima, slots[0]));
    Node *rows = emit_loop(row, NODES(emit_loop(part, LIST_ITEMS(&steps)), result));
    Node *batches = emit_serial_loops(context, attention->batch_axes->operands, attention->batch_axes->count, rows);
    return make_if(context, GREATER(parts->count, 1), batches, NULL);
}

/* Tasks */

static Parts choose_parts(const Task *task, Node *tasks, NodeList *statements) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    Node *rows = TIMES(count_points(context, attention->batch_axes), count_points(context, attention->row_axes));
    Node *slots =
        make_index(context, PART_BYTES / dtype_bytes(task->dtype) / (estimate_size(context, task->width) + 2));
    Node *count = LEAST(CEILING_QUOTIENT(make_index(context, WANTED_TASKS), GREATEST(tasks, 1)),
                        QUOTIENT(slots, GREATEST(rows, 1)));
    count = GREATEST(LEAST(count, QUOTIENT(axis_extent(attention->key_axis), FEWEST_PART_KEYS)), 1);
    Parts parts = {.count = name_index(statements, "parts", count, 1, WANTED_TASKS)};
    if (node_is_integer(parts.count, 1))
        return parts;
    parts.sums = allocate(task, statements, "part_sums", TIMES(slots, task->width));
    parts.totals = allocate(task, statements, "part_totals", slots);
    parts.maxima = allocate(task, statements, "part_maxima", slots);
    return parts;
}

/* The `piece`th of the nearly equal pieces of a length, which begin at multiples of `unit`. */
static Span take_piece(NodeList *statements, Node *length, int64_t unit, Node *piece, int64_t most) {
    Node *units = CEILING_QUOTIENT(length, unit), *pieces = GREATEST(axis_extent(piece), 1);
    if (node_is_integer(pieces, 1))
        return (Span){make_index(length->context, 0), length};
    Node *first = name_index(statements, "first", TIMES(QUOTIENT(TIMES(piece, units), pieces), unit), 0, INT64_MAX);
    Node *end = LEAST(TIMES(QUOTIENT(TIMES(PLUS(piece, 1), units), pieces), unit), length);
    return (Span){first, name_index(statements, "count", MINUS(end, first), 0, most)};
}

static Node *count_attention_cycles(const Task *task) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    Node *factors[] = {count_points(context, attention->batch_axes), count_points(context, attention->row_axes),
                       axis_extent(attention->key_axis), PLUS(task->depth, task->width)};
    Node *cycles = make_float(context, DTYPE_FLOAT(32), 1.0 / task->lanes);
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        cycles = TIMES(cycles, CAST(cycles->dtype, simplify(context, factors[i])));
    return cycles->variables ? cycles : evaluate_scalar(context, cycles);
}

static Node *emit_tasks(const Task *task, Node *axes, Node *body) {
    Node *cycles = count_attention_cycles(task);
    if (cycles->kind == NODE_FLOAT && cycles->value.real < PARALLEL_CYCLES)
        return emit_serial_loops(task->context, axes->operands, axes->count, body);
    return emit_fused_loops(task->context, axes, cycles, body);
}

Node *schedule_attention(Context *context, const Machine *machine, Node *stage) {
    context->location = stage->location;
    Task task = open_task(context, machine, stage);
    const Attention *attention = &task.attention;
    Node *rows = count_points(context, attention->row_axes);
    Node *height = SELECT(LESS(rows, MANY_ROWS), integer_minimum(SHORT_BLOCK_ROWS, task.most_rows), task.most_rows);
    Node *block = make_axis(context, "block", simplify(context, CEILING_QUOTIENT(rows, height)));
    Node *axes = items_join(attention->batch_axes, MAKE(context, NODE_LIST, block));
    NodeList statements = {0}, body = {0};
    Parts parts = choose_parts(&task, count_points(context, axes), &statements);
    Node *part = make_axis(context, "part", parts.count);

    task.rows = take_piece(&body, rows, task.tile.rows, block, task.most_rows);
    Span keys = take_piece(&body, axis_extent(attention->key_axis), task.lanes, part, INT64_MAX);
    allocate_buffers(&task, &body);
    LIST_PUSH(context->arena, &body, attention->dot ? emit_query_copy(&task) : NULL);
    LIST_PUSH(context->arena, &body, emit_visible_keys(&task, keys));
    LIST_PUSH(context->arena, &body, emit_task_results(&task, &parts, part));

    axes = items_join(axes, MAKE(context, NODE_LIST, part));
    LIST_PUSH(context->arena, &statements, emit_tasks(&task, axes, make_sequence(context, LIST_ITEMS(&body))));
    LIST_PUSH(context->arena, &statements, parts.sums ? emit_merge(task, &parts) : NULL);
    return make_sequence(context, LIST_ITEMS(&statements));
}
