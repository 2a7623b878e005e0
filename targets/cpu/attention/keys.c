/* A task's loop over its blocks of keys. */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

static Node *emit_zeros(const AttentionTask *task, Node *buffer, Node *rows, Node *length) {
    Context *context = task->context;
    Node *row = make_axis(context, "row", rows), *column = make_axis(context, "column", length);
    Node *zero = make_float(context, task->dtype, 0);
    return emit_loop(row, NODES(emit_row(task, column, buffer, PLUS(TIMES(row, length), column), zero)));
}

static Node *emit_fresh_start(const AttentionTask *task) {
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

/* Appends the reduction of an expression over the task's rows, in each of which `maximum` is the running one. */
static Node *reduce_rows(const AttentionTask *task, NodeList *statements, NodeKind combiner, Node *expression) {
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

/* The keys that some of the task's rows see. */
static IndexRange find_visible_keys(const AttentionTask *task, NodeList *statements) {
    const Attention *attention = &task->attention;
    Node *keys = axis_extent(attention->key_axis);
    Node *first = reduce_rows(task, statements, NODE_MINIMUM, attention->first_key);
    Node *end = reduce_rows(task, statements, NODE_MAXIMUM, attention->end_key);
    first = name_index(statements, "first_visible", LEAST(GREATEST(first, 0), keys), 0, INT64_MAX);
    return (IndexRange){first,
                        name_index(statements, "visible", GREATEST(MINUS(LEAST(end, keys), first), 0), 0, INT64_MAX)};
}

static Node *has_strips(const AttentionTask *task) {
    Node *may_have = make_bool(task->context, task->strip_rows < task->most_rows);
    return simplify(task->context, AND(may_have, GREATER(task->rows.count, task->strip_rows)));
}

/* Leaves a strip only the keys of the block that it sees, from the start of a panel, unless it `takes_all`. */
static void narrow_keys(AttentionTask *strip, Node *takes_all, NodeList *statements) {
    IndexRange block = strip->keys, visible = find_visible_keys(strip, statements);
    Node *first = SELECT(takes_all, 0, GREATEST(MINUS(visible.first, block.first), 0));
    Node *end = LEAST(MINUS(PLUS(visible.first, visible.count), block.first), block.count);
    Node *panel = name_index(statements, "first_panel", QUOTIENT(first, tile_width(strip)), 0, INT64_MAX);
    strip->strip_key = TIMES(panel, tile_width(strip));
    strip->keys =
        (IndexRange){PLUS(block.first, strip->strip_key), MINUS(SELECT(takes_all, block.count, end), strip->strip_key)};
}

/* The strips go from the last rows to the first. The first to run fills the panels and so can leave out no key, and the
 * last rows tend to see the most keys anyway. `takes_all` is NULL if no key is hidden. */
static Node *emit_strips(AttentionTask strip, Node *takes_all) {
    Context *context = strip.context;
    Node *axis = make_axis(context, "strip", count_pieces(context, strip.rows.count, strip.strip_rows));
    NodeList statements = {0}, phases = {0};
    strip.has_strips = has_strips(&strip);
    strip.fills_panels = simplify(context, EQUAL(axis, 0));
    strip.strip_row =
        name_index(&statements, "strip_row", TIMES(MINUS(MINUS(axis_extent(axis), 1), axis), strip.strip_rows), 0,
                   strip.most_rows - 1);
    Node *rows = LEAST(MINUS(strip.rows.count, strip.strip_row), strip.strip_rows);
    strip.rows = (IndexRange){PLUS(strip.rows.first, strip.strip_row),
                              name_index(&statements, "rows", rows, 1, strip.strip_rows)};
    if (takes_all && !node_is_integer(strip.has_strips, 0))
        narrow_keys(&strip, OR(takes_all, strip.fills_panels), &statements);
    Node *sees_keys = simplify(context, GREATER(strip.keys.count, 0));
    strip.keys.count = name_index(&phases, "keys", strip.keys.count, 1, strip.most_keys);
    node_list_append(context, &phases,
                     MAKE(context, NODE_LIST, emit_dots(&strip), emit_softmax(&strip), emit_weighted_sums(&strip)));
    LIST_PUSH(context->arena, &statements,
              make_if(context, sees_keys, make_sequence(context, LIST_ITEMS(&phases)), NULL));
    return emit_loop(axis, LIST_ITEMS(&statements));
}

static Node *emit_keys(AttentionTask *task, IndexRange keys, Node *takes_all) {
    Context *context = task->context;
    Node *step = SELECT(has_few_rows(task), task->direct_keys, task->most_keys);
    Node *block = make_axis(context, "block", simplify(context, CEILING_QUOTIENT(keys.count, step)));
    task->has_one_block = !takes_all && node_is_integer(axis_extent(block), 1);
    NodeList statements = {0};
    task->keys.first = name_index(&statements, "first_key", PLUS(keys.first, TIMES(block, step)), 0, INT64_MAX);
    task->keys.count =
        name_index(&statements, "keys", LEAST(MINUS(keys.count, TIMES(block, step)), step), 1, task->most_keys);
    Node *last_block = MINUS(axis_extent(task->attention.key_axis), step);
    task->next_key = name_value(&statements, "next_key", LEAST(PLUS(task->keys.first, task->keys.count), last_block));
    LIST_PUSH(context->arena, &statements, emit_key_and_value_scales(task));
    LIST_PUSH(context->arena, &statements, emit_strips(*task, takes_all));
    return make_sequence(context, NODES(emit_fresh_start(task), emit_loop(block, LIST_ITEMS(&statements))));
}

/* The parts share the visible keys. If a row turns out to need all, there is a second attempt, in which the strips
 * leave out nothing, and the first part and the last take in the hidden keys on their side. */
static Node *emit_attempts(AttentionTask *task, IndexRange own, Node *part) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    Node *attempt = make_axis(context, "attempt", make_index(context, 2));
    Node *is_first = EQUAL(part, 0), *is_last = EQUAL(PLUS(part, 1), axis_extent(part));
    Node *end = PLUS(own.first, own.count), *keys = axis_extent(attention->key_axis);
    Node *has_hidden = OR(AND(is_first, GREATER(own.first, 0)), AND(is_last, LESS(end, keys)));
    has_hidden = OR(has_hidden, has_strips(task));
    NodeList statements = {0};
    IndexRange taken = {
        name_index(&statements, "first", SELECT(AND(is_first, GREATER(attempt, 0)), 0, own.first), 0, INT64_MAX), NULL};
    end = SELECT(AND(is_last, GREATER(attempt, 0)), keys, end);
    taken.count = name_index(&statements, "count", MINUS(end, taken.first), 0, INT64_MAX);
    LIST_PUSH(context->arena, &statements, emit_keys(task, taken, GREATER(attempt, 0)));
    Node *is_done =
        NOT(AND(simplify(context, has_hidden), reduce_rows(task, &statements, NODE_OR, attention->needs_all)));
    LIST_PUSH(context->arena, &statements, make_if(context, is_done, make_node(context, NODE_BREAK, NULL, 0), NULL));
    return emit_loop(attempt, LIST_ITEMS(&statements));
}

Node *emit_part_of_keys(AttentionTask *task, Node *part) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    NodeList statements = {0};
    IndexRange all = {make_index(context, 0), axis_extent(attention->key_axis)};
    IndexRange visible = attention->needs_all ? find_visible_keys(task, &statements) : all;
    IndexRange own = take_piece(&statements, visible.count, task->lanes, part, axis_extent(part), INT64_MAX);
    own.first = simplify(context, PLUS(visible.first, own.first));
    LIST_PUSH(context->arena, &statements,
              attention->needs_all ? emit_attempts(task, own, part) : emit_keys(task, own, NULL));
    return make_sequence(context, LIST_ITEMS(&statements));
}
