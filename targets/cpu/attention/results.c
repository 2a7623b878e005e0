/* From the sums to the result. A task that has seen all of its rows' keys stores the result itself. Otherwise it leaves
 * its sums, total and maximum, and the parts are merged in order:
 *
 *     maximum = max(m0, m1)
 *     sums    = s0 * exp(m0 - maximum) + s1 * exp(m1 - maximum), and the total likewise
 */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

enum { WANTED_TASKS = 24, FEWEST_PART_KEYS = 64, MOST_SLOTS = 1024 };

/* How many rows of all parts there is room for. */
static int64_t count_slots(const AttentionTask *task) {
    int64_t row_cells = estimate_size(task->context, task->width) + 2;
    int64_t cells = PART_BYTES / dtype_bytes(task->dtype) + task->spare_cells;
    return integer_minimum(cells / row_cells, MOST_SLOTS);
}

static Node *count_all_rows(const AttentionTask *task) {
    return TIMES(count_points(task->context, task->attention.batch_axes),
                 count_points(task->context, task->attention.row_axes));
}

Node *count_possible_parts(const AttentionTask *task) {
    Node *fitting = QUOTIENT(make_index(task->context, count_slots(task)), GREATEST(count_all_rows(task), 1));
    Node *fewest_keys = SELECT(has_few_rows(task), FEWEST_PART_KEYS, 2 * FEWEST_PART_KEYS); /* One thread merges. */
    return GREATEST(LEAST(fitting, QUOTIENT(axis_extent(task->attention.key_axis), fewest_keys)), 1);
}

PartialRows choose_parts(const AttentionTask *task, Node *tasks, NodeList *statements) {
    Node *wanted = CEILING_QUOTIENT(make_index(task->context, WANTED_TASKS), GREATEST(tasks, 1));
    Node *count = LEAST(wanted, count_possible_parts(task));
    PartialRows parts = {.count = name_index(statements, "parts", count, 1, WANTED_TASKS)};
    if (node_is_integer(parts.count, 1))
        return parts;
    Node *slots = SELECT(GREATER(parts.count, 1), GREATEST(TIMES(count_all_rows(task), parts.count), 1), 1);
    parts.sums = allocate_cells(task, statements, "part_sums", TIMES(slots, task->width));
    parts.totals = allocate_cells(task, statements, "part_totals", slots);
    parts.maxima = allocate_cells(task, statements, "part_maxima", slots);
    return parts;
}

/* Stores a row of the result. `sum` is in terms of the column axis. */
static Node *emit_result(const AttentionTask *task, Node *row, Node *sum, Node *total, Node *maximum) {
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

static Node *slot_of(const AttentionTask *task, const PartialRows *parts, Node *row, Node *part) {
    Context *context = task->context;
    Node *rows = count_points(context, task->attention.row_axes),
         *batch = point_number(context, task->attention.batch_axes);
    return simplify(context, PLUS(TIMES(PLUS(TIMES(batch, rows), PLUS(task->rows.first, row)), parts->count), part));
}

Node *emit_task_results(const AttentionTask *task, const PartialRows *parts, Node *part) {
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
Node *emit_merge(AttentionTask task, const PartialRows *parts) {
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
