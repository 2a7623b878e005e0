/* One block of keys' share of the softmax, with vectors along the keys. Each row keeps a running maximum and total,
 * and scales its total down whenever the maximum rises:
 *
 *     risen   = max(maximum, scores)
 *     decay   = exp(maximum - risen)
 *     weights = exp(scores - risen)
 *     total   = total * decay + sum(weights)
 *
 * After any block, the total is that of all keys so far, measured from the maximum so far. The three passes each
 * take all rows, so that the long latencies of neighbouring rows overlap. */
#include "core/ir/notation.h"
#include "targets/cpu/attention/task.h"
#include "targets/lower/lower.h"

#include <math.h>

Node *decay_between(const AttentionTask *task, Node *maximum, Node *risen) {
    return attention_weight(&task->attention, exp_of_negative(MINUS(maximum, risen)));
}

/* A maximum that loses a NaN in `a`, and so takes fewer instructions. */
static Node *greater_of(Node *a, Node *b) {
    return SELECT(GREATER(a, b), a, b);
}

static Node *greatest_lane(Context *context, Node *vector) {
    for (int half = vector->dtype.lanes / 2; half; half /= 2)
        vector = greater_of(make_lanes(context, &vector, 1, 0, half), make_lanes(context, &vector, 1, half, half));
    return vector;
}

/* One row's score, in terms of a key's place in the block. */
typedef struct {
    Node *row, *place;
    Node *narrow_place; /* The same in 32 bits, in which a vector is compared by one instruction. */
    Node *score;
    Accumulator greatest;
} Scoring;

static void narrow_comparisons(const AttentionTask *task, Scoring *scoring, NodeList *statements) {
    KeyLimits limits = find_key_limits(task->context, scoring->score, task->attention.key_axis);
    LIST_FOR_EACH (limit, &limits) {
        Node *place = MINUS(GREATEST(at_row(task, limit->limit, scoring->row), task->keys.first), task->keys.first);
        place = name_value(statements, "limit", CAST(DTYPE_INT(32), LEAST(place, task->most_keys)));
        Node *narrow = BINARY(limit->is_end ? NODE_LESS : NODE_GREATER_EQUAL, scoring->narrow_place, place);
        scoring->score = node_replace(task->context, scoring->score, limit->comparison, narrow);
    }
}

/* A NaN may be lost from the maximum, since it reaches the total anyway. */
static Node *emit_score_vector(const AttentionTask *task, const Scoring *scoring, Node *start, Node *end) {
    Context *context = task->context;
    VectorRun run = run_from(task, start, end);
    Node *narrow = PLUS(CAST(DTYPE_INT(32), run.lanes.lane), CAST(DTYPE_INT(32), start));
    Node *score = vector_at(&run, scoring->place, node_replace(context, scoring->score, scoring->narrow_place, narrow));
    NodeList statements = {0};
    score = name_value(&statements, "score", run.lanes.mask ? SELECT(run.lanes.mask, score, -INFINITY) : score);
    Node *greatest = scoring->greatest.value;
    LIST_PUSH(context->arena, &statements, store_vector(task->scores, score_address(task, scoring->row, start), score));
    LIST_PUSH(context->arena, &statements, carry_on(&scoring->greatest, greater_of(score, greatest)));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *emit_scores(const AttentionTask *task) {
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
    scoring.greatest = carry(task, &statements, LOAD(task->maxima, block_row(task, row)));

    Node *vector = make_axis(context, "vector", simplify(context, QUOTIENT(count, task->lanes)));
    Node *done = simplify(context, TIMES(axis_extent(vector), task->lanes));
    Node *whole = emit_small_loop(vector, emit_score_vector(task, &scoring, TIMES(vector, task->lanes), NULL));
    Node *rest =
        make_if(context, simplify(context, LESS(done, count)), emit_score_vector(task, &scoring, done, count), NULL);
    Node *risen = store_vector(task->has_one_block ? task->maxima : task->risen_maxima, block_row(task, row),
                               greatest_lane(context, scoring.greatest.value));
    return emit_loop(row, NODES(make_sequence(context, LIST_ITEMS(&statements)), whole, rest, risen));
}

static Node *emit_decays(const AttentionTask *task) {
    Node *vector = count_vectors_in(task, padded(task->rows.count, task->tile.rows));
    Node *row = block_row(task, TIMES(vector, task->lanes)), *risen = load_vector(task, task->risen_maxima, row);
    Node *decay = decay_between(task, load_vector(task, task->maxima, row), risen);
    return emit_loop(vector, NODES(store_vector(task->decays, row, decay), store_vector(task->maxima, row, risen)));
}

/* One row's way from scores to weights. */
typedef struct {
    Node *row, *maximum;
    Accumulator total, squares; /* The second only if the weights are to be integers. */
    NodeList statements;
} Weighing;

/* Appends the stores of `count` vectors of weights, from the `first` on. A zero follows them in `weights`. */
static void store_packed(const AttentionTask *task, Weighing *weighing, Node *first, Node **weights, int count) {
    for (int i = 0; i < count; i += task->terms) {
        Node *cells = score_address(task, weighing->row, TIMES(QUOTIENT(PLUS(first, i), task->terms), task->lanes));
        LIST_PUSH(task->context->arena, &weighing->statements,
                  store_vector(task->scores, cells, pack_terms(task, weights + i, false)));
    }
}

/* The same for weights that can only be rounded once their row's length is known. They take in the values' scales. */
static void store_unrounded(const AttentionTask *task, Weighing *weighing, Node *first, Node **weights, int count) {
    Context *context = task->context;
    Node *squares = weighing->squares.value;
    for (int i = 0; i < count + count % task->terms; i++) {
        Node *place = TIMES(PLUS(first, i), task->lanes), *weight = weights[count];
        if (i < count) {
            Node *scales = load_vector(task, task->value_scales.scales, PLUS(task->strip_key, place));
            weight = name_value(&weighing->statements, "weight", TIMES(weights[i], scales));
            squares = MATH(MULTIPLY_ADD, weight, weight, squares);
        }
        LIST_PUSH(context->arena, &weighing->statements,
                  store_vector(task->scores, score_address(task, weighing->row, place), weight));
    }
    LIST_PUSH(context->arena, &weighing->statements, carry_on(&weighing->squares, squares));
}

/* Turns `count` vectors of a row's scores, from the `first` on, into weights. */
static Node *emit_power_vectors(const AttentionTask *task, Weighing weighing, Node *first, int count) {
    Context *context = task->context;
    int lanes = task->lanes;
    weighing.statements = (NodeList){0};
    Node *address = simplify(context, score_address(task, weighing.row, TIMES(first, lanes)));
    Node *scores = LOAD(task->scores, make_consecutive(context, address, count * lanes));
    Node *powers = name_value(&weighing.statements, "powers", exp_of_negative(MINUS(scores, weighing.maximum)));
    Node *weights[ACTIVATIONS_AT_ONCE + 1], *sum = NULL;
    for (int i = 0; i < count; i++) {
        Node *power = make_lanes(context, &powers, 1, i * lanes, lanes);
        sum = sum ? PLUS(sum, power) : power;
        weights[i] = attention_weight(&task->attention, power);
    }
    weights[count] = make_float(context, sum->dtype, 0);
    (takes_integers(task) ? store_unrounded : store_packed)(task, &weighing, first, weights, count);
    LIST_PUSH(context->arena, &weighing.statements, carry_on(&weighing.total, PLUS(weighing.total.value, sum)));
    return make_sequence(context, LIST_ITEMS(&weighing.statements));
}

static Node *emit_powers(const AttentionTask *task) {
    Context *context = task->context;
    Node *row = make_axis(context, "row", task->rows.count), *cell = TIMES(block_row(task, row), task->lanes);
    Node *zero = make_float(context, task->dtype, 0);
    Weighing weighing = {.row = row};
    NodeList *statements = &weighing.statements;
    weighing.maximum = name_value(statements, "maximum", LOAD(task->maxima, block_row(task, row)));
    weighing.total = carry(task, statements, zero);
    if (takes_integers(task))
        weighing.squares = carry(task, statements, zero);
    Node *vectors = count_pieces(context, task->keys.count, task->lanes), *done = make_index(context, 0);
    for (int count = task->lanes > 1 ? ACTIVATIONS_AT_ONCE : 1; count; count /= 2) {
        Node *pass = make_axis(context, "pass", simplify(context, QUOTIENT(MINUS(vectors, done), count)));
        Node *first = PLUS(done, TIMES(pass, count));
        LIST_PUSH(context->arena, statements, emit_loop(pass, NODES(emit_power_vectors(task, weighing, first, count))));
        done = PLUS(done, TIMES(axis_extent(pass), count));
    }
    Node *all = with_earlier(task, weighing.total.value, load_vector(task, task->totals, cell), row);
    LIST_PUSH(context->arena, statements, store_vector(task->totals, cell, all));
    if (takes_integers(task))
        LIST_PUSH(context->arena, statements,
                  store_vector(task->squares, TIMES(row, task->lanes), weighing.squares.value));
    return make_sequence(context, NODES(emit_loop(row, LIST_ITEMS(statements)), emit_rounded_weights(task)));
}

Node *with_earlier(const AttentionTask *task, Node *sum, Node *earlier, Node *row) {
    return task->has_one_block ? sum : MATH(MULTIPLY_ADD, earlier, LOAD(task->decays, block_row(task, row)), sum);
}

Node *emit_softmax(const AttentionTask *task) {
    Node *decays = task->has_one_block ? NULL : emit_decays(task);
    return make_sequence(task->context, NODES(emit_scores(task), decays, emit_by_rows(task, emit_powers, emit_powers)));
}
