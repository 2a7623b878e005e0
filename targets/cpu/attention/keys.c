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

/* A few rows read a block's values once each, so their blocks are short enough for the first cache. */
static Node *emit_keys(AttentionTask *task, IndexRange keys) {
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

/* The parts share the visible keys. If a row turns out to need all, the first part and the last make a second attempt,
 * which takes in the hidden keys on their side. */
static Node *emit_attempts(AttentionTask *task, IndexRange own, Node *part) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    Node *attempt = make_axis(context, "attempt", make_index(context, 2));
    Node *is_first = EQUAL(part, 0), *is_last = EQUAL(PLUS(part, 1), axis_extent(part));
    Node *end = PLUS(own.first, own.count), *keys = axis_extent(attention->key_axis);
    Node *has_hidden = OR(AND(is_first, GREATER(own.first, 0)), AND(is_last, LESS(end, keys)));
    NodeList statements = {0};
    IndexRange taken = {
        name_index(&statements, "first", SELECT(AND(is_first, GREATER(attempt, 0)), 0, own.first), 0, INT64_MAX), NULL};
    end = SELECT(AND(is_last, GREATER(attempt, 0)), keys, end);
    taken.count = name_index(&statements, "count", MINUS(end, taken.first), 0, INT64_MAX);
    LIST_PUSH(context->arena, &statements, emit_keys(task, taken));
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
    IndexRange own = take_piece(&statements, visible.count, task->lanes, part, INT64_MAX);
    own.first = simplify(context, PLUS(visible.first, own.first));
    LIST_PUSH(context->arena, &statements,
              attention->needs_all ? emit_attempts(task, own, part) : emit_keys(task, own));
    return make_sequence(context, LIST_ITEMS(&statements));
}
