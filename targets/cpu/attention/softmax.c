/* A block's share of the softmax, with vectors along the keys. Its three passes each take all rows, so that the long
 * latencies of neighbouring rows overlap. */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"

#include <math.h>

Node *weight_of(const Task *task, Node *power) {
    return task->attention.drops_nan ? SELECT(MATH(IS_NAN, power), 0, power) : power;
}

/* A vector that stays in a register through a loop. */
typedef struct {
    Node *registers, *value;
} Carried;

static Node *carry_on(const Carried *carried, Node *value) {
    return store_vector(carried->registers, make_index(value->context, 0), value);
}

static Carried carry(const Task *task, NodeList *statements, Node *initial) {
    Context *context = task->context;
    Carried carried = {make_registers(context, task->dtype, task->lanes), NULL};
    carried.value = load_vector(task, carried.registers, make_index(context, 0));
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, carried.registers));
    LIST_PUSH(context->arena, statements, carry_on(&carried, make_broadcast(context, initial, task->lanes)));
    return carried;
}

static Node *score_address(const Task *task, Node *row, Node *place) {
    return PLUS(TIMES(row, task->most_keys), place);
}

/* One row's score, in terms of a key's place in the block. */
typedef struct {
    Node *row, *place;
    Node *narrow_place; /* The same in 32 bits, in which a vector is compared by one instruction. */
    Node *score;
    Carried greatest;
} Scoring;

static void narrow_comparisons(const Task *task, Scoring *scoring, NodeList *statements) {
    KeyLimits limits = find_key_limits(task->context, scoring->score, task->attention.key_axis);
    LIST_FOR_EACH (limit, &limits) {
        Node *place = MINUS(GREATEST(at_row(task, limit->limit, scoring->row), task->keys.first), task->keys.first);
        place = name_value(statements, "limit", CAST(DTYPE_INT(32), LEAST(place, task->most_keys)));
        Node *narrow = BINARY(limit->is_end ? NODE_LESS : NODE_GREATER_EQUAL, scoring->narrow_place, place);
        scoring->score = node_replace(task->context, scoring->score, limit->comparison, narrow);
    }
}

/* A NaN may be lost from the maximum, since it reaches the total anyway. */
static Node *emit_score_vector(const Task *task, const Scoring *scoring, Node *start, Node *end) {
    Context *context = task->context;
    Run run = run_from(task, start, end);
    Node *narrow = PLUS(CAST(DTYPE_INT(32), run.lanes.lane), CAST(DTYPE_INT(32), start));
    Node *score = vector_at(&run, scoring->place, node_replace(context, scoring->score, scoring->narrow_place, narrow));
    NodeList statements = {0};
    score = name_value(&statements, "score", run.lanes.mask ? SELECT(run.lanes.mask, score, -INFINITY) : score);
    Node *greatest = scoring->greatest.value;
    LIST_PUSH(context->arena, &statements, store_vector(task->scores, score_address(task, scoring->row, start), score));
    LIST_PUSH(context->arena, &statements,
              carry_on(&scoring->greatest, SELECT(GREATER(score, greatest), score, greatest)));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *emit_scores(const Task *task) {
    Context *context = task->context;
    const Attention *attention = &task->attention;
    Node *count = task->keys.count, *row = make_axis(context, "row", task->rows.count);
    Scoring scoring = {row, make_axis(context, "key", count), make_variable(context, "key", DTYPE_INT(32)), NULL, {0}};
    Node *dot = LOAD(task->scores, score_address(task, row, scoring.place));
    scoring.score = attention->dot ? node_replace(context, attention->score, attention->dot, dot) : attention->score;
    NodeList statements = {0};
    narrow_comparisons(task, &scoring, &statements);
    scoring.score = at_position(scoring.score, attention->key_axis, PLUS(task->keys.first, scoring.place));
    scoring.score = at_row(task, scoring.score, row);
    scoring.greatest = carry(task, &statements, LOAD(task->maxima, row));

    Node *vector = make_axis(context, "vector", simplify(context, QUOTIENT(count, task->lanes)));
    Node *done = simplify(context, TIMES(axis_extent(vector), task->lanes));
    Node *whole = emit_loop(vector, NODES(emit_score_vector(task, &scoring, TIMES(vector, task->lanes), NULL)));
    Node *rest =
        make_if(context, simplify(context, LESS(done, count)), emit_score_vector(task, &scoring, done, count), NULL);
    Node *risen = store_vector(task->risen_maxima, row, vectorize_fold(context, NODE_MAXIMUM, scoring.greatest.value));
    return emit_loop(row, NODES(make_sequence(context, LIST_ITEMS(&statements)), whole, rest, risen));
}

static Node *emit_decays(const Task *task) {
    Node *vector = count_vectors_in(task, padded(task->rows.count, task->tile.rows));
    Node *row = TIMES(vector, task->lanes), *risen = load_vector(task, task->risen_maxima, row);
    Node *decay = weight_of(task, MATH(EXP, MINUS(load_vector(task, task->maxima, row), risen)));
    return emit_loop(vector, NODES(store_vector(task->decays, row, decay), store_vector(task->maxima, row, risen)));
}

static Node *emit_powers(const Task *task) {
    Context *context = task->context;
    Node *row = make_axis(context, "row", task->rows.count), *vector = count_vectors_in(task, task->keys.count);
    Node *address = score_address(task, row, TIMES(vector, task->lanes)), *cell = TIMES(row, task->lanes);
    NodeList statements = {0}, steps = {0};
    Node *maximum = name_value(&statements, "maximum", LOAD(task->maxima, row));
    Carried total = carry(task, &statements, make_float(context, task->dtype, 0));
    Node *power = name_value(&steps, "power", MATH(EXP, MINUS(load_vector(task, task->scores, address), maximum)));
    LIST_PUSH(context->arena, &steps, store_vector(task->scores, address, weight_of(task, power)));
    LIST_PUSH(context->arena, &steps, carry_on(&total, PLUS(total.value, power)));
    LIST_PUSH(context->arena, &statements, emit_loop(vector, LIST_ITEMS(&steps)));
    Node *all = MATH(MULTIPLY_ADD, load_vector(task, task->totals, cell), LOAD(task->decays, row), total.value);
    LIST_PUSH(context->arena, &statements, store_vector(task->totals, cell, all));
    return emit_loop(row, LIST_ITEMS(&statements));
}

Node *emit_softmax(const Task *task) {
    return make_sequence(task->context, NODES(emit_scores(task), emit_decays(task), emit_powers(task)));
}
