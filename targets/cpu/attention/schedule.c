/* Attention's tasks, and the loops of each.
 *
 *     parallel for batch, block of rows, part of the keys:
 *         for block of keys that some row sees:
 *             for strip of rows that sees some of them:
 *                 dots; scores; maxima rise; weights; sums = sums * decays + weights @ values
 *         result = sums / totals
 *
 * There is one part unless the rows are too few to give every thread a task. Then each task leaves its sums, totals and
 * maxima, and those are merged in order. The number of parts follows from the sizes alone, and so does the result. */
#include "targets/cpu/attention/schedule.h"

#include "core/arithmetic/evaluate.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

/* Taller blocks copy each key less often, but make fewer tasks. Blocks of only a few tiles are for heavy work that
 * would otherwise leave threads idle. */
enum { WANTED_BLOCKS = 16, SHORT_BLOCK_ROWS = 32, SHORTEST_BLOCK_ROWS = 12, HEAVY_CYCLES = 300000 };

static Node *count_attention_cycles(const AttentionTask *task) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    Node *factors[] = {count_points(context, attention->batch_axes), count_points(context, attention->row_axes),
                       axis_extent(attention->key_axis), PLUS(task->depth, task->width)};
    Node *cycles = make_float(context, DTYPE_FLOAT(32), 1.0 / task->lanes);
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        cycles = TIMES(cycles, CAST(cycles->dtype, simplify(context, factors[i])));
    return cycles->variables ? cycles : evaluate_scalar(context, cycles);
}

static Node *count_blocks(const AttentionTask *task, Node *rows) {
    Context *context = task->context;
    Node *batches = GREATEST(count_points(context, task->attention.batch_axes), 1);
    Node *wanted = CEILING_QUOTIENT(make_index(context, WANTED_BLOCKS), batches);
    Node *usual = GREATEST(CEILING_QUOTIENT(rows, task->most_rows), LEAST(wanted, QUOTIENT(rows, SHORT_BLOCK_ROWS)));
    Node *needed = CEILING_QUOTIENT(wanted, count_possible_parts(task));
    Node *most = QUOTIENT(rows, SHORTEST_BLOCK_ROWS);
    Node *cycles = count_attention_cycles(task), *is_heavy = GREATER(cycles, HEAVY_CYCLES);
    is_heavy = cycles->variables ? is_heavy : evaluate_scalar(context, is_heavy);
    return simplify(context, GREATEST(usual, SELECT(is_heavy, LEAST(needed, most), 0)));
}

static Node *emit_tasks(const AttentionTask *task, Node *axes, Node *body) {
    Node *cycles = count_attention_cycles(task);
    if (cycles->kind == NODE_FLOAT && cycles->value.real < PARALLEL_CYCLES)
        return emit_serial_loops(task->context, axes->operands, axes->count, body);
    return emit_fused_loops(task->context, axes, cycles, body);
}

Node *schedule_attention(Context *context, const Machine *machine, Node *stage) {
    context->location = stage->location;
    AttentionTask task = open_task(context, machine, stage);
    const Attention *attention = &task.attention;
    Node *rows = count_points(context, attention->row_axes);
    NodeList statements = {0}, body = {0};
    Node *blocks = name_index(&statements, "blocks", count_blocks(&task, rows), 0, INT64_MAX);
    Node *block = make_axis(context, "block", blocks);
    Node *axes = items_join(attention->batch_axes, MAKE(context, NODE_LIST, block));
    PartialRows parts = choose_parts(&task, count_points(context, axes), &statements);
    Node *part = make_axis(context, "part", parts.count);

    /* Later rows tend to see more keys, and threads finish together if the longest tasks come first. */
    task.rows = take_piece(&body, rows, task.tile.rows, MINUS(MINUS(blocks, 1), block), blocks, task.most_rows);
    allocate_buffers(&task, blocks, &body);
    LIST_PUSH(context->arena, &body, attention->dot ? emit_query_copy(&task) : NULL);
    LIST_PUSH(context->arena, &body, emit_part_of_keys(&task, part));
    LIST_PUSH(context->arena, &body, emit_task_results(&task, &parts, part));

    axes = items_join(axes, MAKE(context, NODE_LIST, part));
    LIST_PUSH(context->arena, &statements, emit_tasks(&task, axes, make_sequence(context, LIST_ITEMS(&body))));
    LIST_PUSH(context->arena, &statements, parts.sums ? emit_merge(task, &parts) : NULL);
    return make_sequence(context, LIST_ITEMS(&statements));
}
