/* Small pieces of code that all parts of attention's schedule are made of. */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

enum { MOST_UNROLLED_TRIPS = 8 };

Node *at_row(const AttentionTask *task, Node *expression, Node *row) {
    Context *context = task->context;
    const Node *axes = task->attention.row_axes;
    const Node *digits = unflatten_offset(context, extents_of(context, axes), PLUS(task->rows.first, row));
    return simplify(context, node_substitute(context, expression, axes->operands, digits->operands, axes->count));
}

Node *at_position(Node *expression, Node *axis, Node *position) {
    return simplify(axis->context, node_substitute(axis->context, expression, &axis, &position, 1));
}

Node *kept_inside(const IndexRange *span, Node *place) {
    return LEAST(place, MINUS(span->count, 1));
}

Node *block_row(const AttentionTask *task, Node *row) {
    return PLUS(task->strip_row, row);
}

Node *query_address(const AttentionTask *task, Node *row, Node *cell) {
    return PLUS(TIMES(block_row(task, row), QUOTIENT(task->depth, task->terms)), cell);
}

Node *score_address(const AttentionTask *task, Node *row, Node *place) {
    return PLUS(TIMES(row, task->most_keys), place);
}

Node *padded(Node *size, int64_t multiple) {
    return simplify(size->context, TIMES(CEILING_QUOTIENT(size, multiple), multiple));
}

Node *name_index(NodeList *statements, const char *name, Node *index, int64_t least, int64_t most) {
    Context *context = index->context;
    index = simplify(context, index);
    if (index->kind == NODE_INTEGER)
        return index;
    Node *end = most == INT64_MAX ? NULL : make_index(context, most + 1);
    Node *variable = make_bounded(context, name, DTYPE_INDEX, make_index(context, least), end);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, variable, index));
    return variable;
}

IndexRange take_piece(NodeList *statements, Node *length, int64_t unit, Node *piece, Node *count, int64_t most) {
    Node *units = CEILING_QUOTIENT(length, unit), *pieces = GREATEST(count, 1);
    if (node_is_integer(pieces, 1))
        return (IndexRange){make_index(length->context, 0), length};
    Node *first = name_index(statements, "first", TIMES(QUOTIENT(TIMES(piece, units), pieces), unit), 0, INT64_MAX);
    Node *end = LEAST(TIMES(QUOTIENT(TIMES(PLUS(piece, 1), units), pieces), unit), length);
    return (IndexRange){first, name_index(statements, "count", MINUS(end, first), 0, most)};
}

VectorRun run_from(const AttentionTask *task, Node *start, Node *end) {
    return make_run(&(Schedule){.context = task->context, .machine = task->machine}, start, task->lanes, end);
}

Node *vector_at(const VectorRun *run, Node *axis, Node *expression) {
    return vectorize_value(&run->lanes, at_position(expression, axis, run->position));
}

Node *load_vector(const AttentionTask *task, Node *buffer, Node *address) {
    return LOAD(buffer, make_consecutive(task->context, simplify(task->context, address), task->lanes));
}

Node *store_vector(Node *buffer, Node *address, Node *value) {
    Context *context = buffer->context;
    return make_store(context, buffer, value,
                      NODES(make_consecutive(context, simplify(context, address), value->dtype.lanes)));
}

Node *count_vectors_in(const AttentionTask *task, Node *length) {
    return make_axis(task->context, "vector", count_pieces(task->context, length, task->lanes));
}

Node *emit_loop(Node *axis, Node *const *statements, size_t count) {
    Context *context = axis->context;
    if (node_is_integer(axis_extent(axis), 0))
        return make_nothing(context);
    return make_loop(context, LOOP_SERIAL, axis, make_sequence(context, statements, count));
}

Node *emit_small_loop(Node *axis, Node *statement) {
    const Node *trips = axis_extent(axis);
    bool is_short = trips->kind == NODE_INTEGER && trips->value.integer <= MOST_UNROLLED_TRIPS;
    return make_loop(axis->context, is_short ? LOOP_UNROLLED : LOOP_SERIAL, axis, statement);
}

static Node *store_run(const VectorRun *run, Node *axis, Node *buffer, Node *address, Node *value) {
    return vectorize_store(&run->lanes, buffer, at_position(address, axis, run->position), vector_at(run, axis, value),
                           NULL);
}

Node *emit_row(const AttentionTask *task, Node *axis, Node *buffer, Node *address, Node *value) {
    Context *context = task->context;
    Node *length = axis_extent(axis);
    Node *vector = make_axis(context, "vector", simplify(context, QUOTIENT(length, task->lanes)));
    Node *done = simplify(context, TIMES(axis_extent(vector), task->lanes));
    VectorRun whole = run_from(task, TIMES(vector, task->lanes), NULL), last = run_from(task, done, length);
    Node *wholes = emit_small_loop(vector, store_run(&whole, axis, buffer, address, value));
    Node *has_rest = simplify(context, LESS(done, length));
    if (node_is_integer(has_rest, 0))
        return wholes;
    Node *rest = make_if(context, has_rest, store_run(&last, axis, buffer, address, value), NULL);
    return make_sequence(context, NODES(wholes, rest));
}

Node *zero_padded(Node *expression, Node *axis, Node *position) {
    Node *is_inside = simplify(axis->context, LESS(position, axis_extent(axis)));
    return IF_THEN_ELSE(is_inside, at_position(expression, axis, position), 0);
}

Node *contiguous_load(const AttentionTask *task, Node *operand, Node *axis) {
    NodeList loads = loads_in(task->context, operand);
    Node *found = NULL;
    LIST_FOR_EACH (load, &loads) {
        if (!node_uses(task->context, *load, axis))
            continue;
        if (found || !is_contiguous(task->context, *load, axis))
            return NULL;
        found = *load;
    }
    return found;
}

Node *features_at(const AttentionTask *task, Node *expression, Node *axis, Node *vector) {
    VectorRun run = run_from(task, TIMES(vector, task->lanes), NULL);
    return vectorize_value(&run.lanes, zero_padded(expression, axis, run.position));
}

Node *sum_each(Context *context, Node **vectors, int count) {
    int low[MOST_WIDENED_LANES], high[MOST_WIDENED_LANES], lanes = vectors[0]->dtype.lanes;
    for (int bit = 1; bit < count; bit *= 2) {
        for (int lane = 0; lane < lanes; lane++) {
            low[lane] = lane & bit ? lanes + lane : lane;
            high[lane] = low[lane] ^ bit;
        }
        for (int i = 0; i < count / bit; i += 2)
            vectors[i / 2] = PLUS(make_shuffle(context, vectors + i, 2, low, lanes),
                                  make_shuffle(context, vectors + i, 2, high, lanes));
    }
    for (int half = lanes / 2; half >= count; half /= 2)
        vectors[0] = PLUS(make_lanes(context, vectors, 1, 0, half), make_lanes(context, vectors, 1, half, half));
    return vectors[0];
}

Node *carry_on(const Accumulator *carried, Node *value) {
    return store_vector(carried->registers, make_index(value->context, 0), value);
}

Accumulator carry(const AttentionTask *task, NodeList *statements, Node *initial) {
    Context *context = task->context;
    Accumulator carried = {make_registers(context, task->dtype, task->lanes), NULL};
    carried.value = load_vector(task, carried.registers, make_index(context, 0));
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, carried.registers));
    LIST_PUSH(context->arena, statements, carry_on(&carried, make_broadcast(context, initial, task->lanes)));
    return carried;
}

Node *has_few_rows(const AttentionTask *task) {
    return simplify(task->context, AT_MOST(count_points(task->context, task->attention.row_axes), MOST_FEW_ROWS));
}

Node *emit_by_rows(const AttentionTask *task, Phase *for_few, Phase *for_many) {
    if (for_few == for_many && task->terms == 1)
        return for_many(task);
    AttentionTask plain = *task;
    plain.terms = 1;
    Node *are_few = has_few_rows(task);
    return make_if(task->context, are_few, node_is_integer(are_few, 0) ? NULL : for_few(&plain),
                   node_is_integer(are_few, 1) ? NULL : for_many(task));
}
