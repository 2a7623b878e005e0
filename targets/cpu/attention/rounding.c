/* Factors of 16 bits, two to a cell. A bfloat16 is just the upper half of a float. Integers need scales: each query,
 * key and value gets one from its length, and so does each row of a block's weights.
 *
 *     dot[r, j]  = query_scale[r] * key_scale[j] * sum(f: query[r, f] * key[j, f])
 *     sums[r, c] = weight_scale[r] * sum(j: weight[r, j] * value[j, c])
 *
 * A value's scale goes into its weights before those are rounded. So a large value that a row does not see takes no
 * digits from those that it does. */
#include "core/ir/notation.h"
#include "core/plan/product/coding.h"
#include "targets/cpu/attention/task.h"

#include <math.h>

enum { HALF_BITS = 16 };

/* Rows of lengths a and b have a product of at most a * b, so these keep the sums within 32 bits. */
enum { QUERY_LENGTH = INT16_MAX, KEY_LENGTH = INT16_MAX, WEIGHTS_LENGTH = INT16_MAX / 2 };

/* A column has one element of each of the block's values. Rounding lengthens both factors a little. */
static double value_length(const AttentionTask *task) {
    const double margin = 0.99;
    return fmin(margin * INT32_MAX / WEIGHTS_LENGTH / sqrt((double)task->most_keys), INT16_MAX);
}

bool takes_integers(const AttentionTask *task) {
    return task->terms > 1 && dtype_is_integer(task->attention.instruction->sum);
}

/* Cells */

static Node *bits_of(Node *vector) {
    return make_reinterpret(vector->context, DTYPE_UINT(32), vector);
}

/* In the upper half. Ties go away from zero, which takes one addition. */
static Node *round_to_bfloat(Node *vector, bool keeps_nan) {
    enum { HALF_OF_LAST_PLACE = 0x8000, QUIET_NAN = 0x7fc00000 };
    Node *bits = PLUS(bits_of(vector), HALF_OF_LAST_PLACE);
    return keeps_nan ? SELECT(MATH(IS_NAN, vector), QUIET_NAN, bits) : bits;
}

Node *pack_terms(const AttentionTask *task, Node *const *vectors, bool keeps_nan) {
    if (task->terms == 1)
        return vectors[0];
    Node *low = MATH(SHIFT_RIGHT, round_to_bfloat(vectors[0], keeps_nan), HALF_BITS);
    Node *high = MATH(BITWISE_AND, round_to_bfloat(vectors[1], keeps_nan), 0xffff0000);
    return make_reinterpret(task->context, task->dtype, MATH(BITWISE_OR, low, high));
}

Node *pack_line(const AttentionTask *task, Node *const *vectors, const Scales *scales, Node *const *lines) {
    if (!takes_integers(task))
        return pack_terms(task, vectors, true);
    Node *rounder = make_float(task->context, task->dtype, ROUNDER), *bits[MOST_TERMS];
    for (int i = 0; i < MOST_TERMS; i++)
        bits[i] = bits_of(MATH(MULTIPLY_ADD, vectors[i], LOAD(scales->inverses, lines[i]), rounder));
    Node *cells = MATH(BITWISE_OR, MATH(BITWISE_AND, bits[0], 0xffff), MATH(SHIFT_LEFT, bits[1], HALF_BITS));
    return make_reinterpret(task->context, task->dtype, cells);
}

Node *sum_over(const AttentionTask *task, Node *axis, Node *left, Node *right) {
    Context *context = task->context;
    Node *axes = MAKE(context, NODE_LIST, axis);
    if (task->terms == 1)
        return REDUCE(NODE_ADD, axes, TIMES(left, right));
    const Dot *dot = task->attention.instruction;
    if (takes_integers(task)) {
        left = make_reinterpret(context, dot->sum, left);
        right = make_reinterpret(context, dot->sum, right);
    }
    Node *term = notation_intrinsic(dot->intrinsic, NODES(left, right, make_integer(context, dot->sum, 0)));
    return CAST(task->dtype, REDUCE(NODE_ADD, axes, term));
}

/* Scales */

Node *scaled(const AttentionTask *task, Node *value, const Scales *scales, Node *line) {
    return takes_integers(task) ? TIMES(value, LOAD(scales->scales, line)) : value;
}

static Scales allocate_scales(const AttentionTask *task, NodeList *statements, int64_t lines) {
    Node *count = padded(make_index(task->context, lines), task->lanes);
    Node *scales = allocate_cells(task, statements, "scales", count);
    return (Scales){scales, allocate_cells(task, statements, "inverse_scales", count)};
}

void allocate_all_scales(AttentionTask *task, NodeList *statements) {
    if (!takes_integers(task))
        return;
    task->query_scales = allocate_scales(task, statements, task->most_rows);
    task->key_scales = allocate_scales(task, statements, task->most_keys);
    task->value_scales = allocate_scales(task, statements, task->most_keys);
    task->weight_scales = allocate_scales(task, statements, task->strip_rows);
    Node *lines = padded(make_index(task->context, task->strip_rows), task->lanes);
    task->squares = allocate_cells(task, statements, "squares", TIMES(lines, task->lanes));
}

/* Sets the scales of a vector of lines from their `squares`, which begin at the line `first`. */
static Node *emit_scale_vector(const AttentionTask *task, const Scales *scales, Node *line, Node *first,
                               double length) {
    Node *squares[MOST_WIDENED_LANES];
    for (int i = 0; i < task->lanes; i++)
        squares[i] = load_vector(task, task->squares, TIMES(PLUS(first, i), task->lanes));
    NodeList statements = {0};
    Node *sums = PLUS(sum_each(task->context, squares, task->lanes), TINY * TINY);
    Node *scale = name_value(&statements, "scale", TIMES(MATH(SQRT, sums), 1 / length));
    LIST_PUSH(task->context->arena, &statements, store_vector(scales->scales, line, scale));
    LIST_PUSH(task->context->arena, &statements, store_vector(scales->inverses, line, OVER(1, scale)));
    return make_sequence(task->context, LIST_ITEMS(&statements));
}

/* Queries, keys or values: `element` is in terms of the axis `line`, which counts them, and of `feature`. */
typedef struct {
    Node *line, *feature, *element;
    double length;
} Lines;

/* The last line stands in for those past it. */
static Node *emit_scales(const AttentionTask *task, const Scales *scales, Lines lines) {
    Context *context = task->context;
    Node *count = axis_extent(lines.line), *group = count_vectors_in(task, count), *first = TIMES(group, task->lanes);
    Node *member = make_axis(context, "line", make_index(context, task->lanes));
    Node *vector = count_vectors_in(task, axis_extent(lines.feature));
    NodeList statements = {0}, step = {0};
    Node *line = name_index(&statements, "line", LEAST(PLUS(first, member), MINUS(count, 1)), 0, INT64_MAX);
    Accumulator sum = carry(task, &statements, make_float(context, task->dtype, 0));
    Node *elements = features_at(task, at_position(lines.element, lines.line, line), lines.feature, vector);
    elements = name_value(&step, "elements", elements);
    LIST_PUSH(context->arena, &step, carry_on(&sum, MATH(MULTIPLY_ADD, elements, elements, sum.value)));
    LIST_PUSH(context->arena, &statements, emit_small_loop(vector, make_sequence(context, LIST_ITEMS(&step))));
    LIST_PUSH(context->arena, &statements, store_vector(task->squares, TIMES(member, task->lanes), sum.value));
    Node *finish = emit_scale_vector(task, scales, first, make_index(context, 0), lines.length);
    return emit_loop(group, NODES(emit_loop(member, LIST_ITEMS(&statements)), finish));
}

Node *emit_query_scales(const AttentionTask *task) {
    const Attention *attention = &task->attention;
    if (!takes_integers(task))
        return NULL;
    Node *row = make_axis(task->context, "row", task->rows.count);
    Lines queries = {row, attention->feature_axis, at_row(task, attention->query, row), QUERY_LENGTH};
    return emit_scales(task, &task->query_scales, queries);
}

Node *emit_key_and_value_scales(const AttentionTask *task) {
    const Attention *attention = &task->attention;
    if (!takes_integers(task))
        return NULL;
    Node *place = make_axis(task->context, "key", task->keys.count), *key = PLUS(task->keys.first, place);
    Lines keys = {place, attention->feature_axis, at_position(attention->key, attention->key_axis, key), KEY_LENGTH};
    Lines values = {place, attention->column_axis, at_position(attention->value, attention->key_axis, key),
                    value_length(task)};
    Node *both = make_sequence(task->context, NODES(emit_scales(task, &task->key_scales, keys),
                                                    emit_scales(task, &task->value_scales, values)));
    return make_if(task->context, NOT(has_few_rows(task)), both, NULL);
}

Node *emit_rounded_weights(const AttentionTask *task) {
    Context *context = task->context;
    if (!takes_integers(task))
        return NULL;
    Node *group = count_vectors_in(task, task->rows.count), *first = TIMES(group, task->lanes);
    Node *scales = emit_loop(group, NODES(emit_scale_vector(task, &task->weight_scales, first, first, WEIGHTS_LENGTH)));
    Node *row = make_axis(context, "row", task->rows.count), *weights[MOST_TERMS];
    Node *pair = make_axis(context, "pair", count_pieces(context, task->keys.count, (int64_t)MOST_TERMS * task->lanes));
    for (int i = 0; i < MOST_TERMS; i++) {
        Node *place = TIMES(PLUS(TIMES(pair, MOST_TERMS), i), task->lanes);
        weights[i] = load_vector(task, task->scores, score_address(task, row, place));
    }
    Node *cells = pack_line(task, weights, &task->weight_scales, (Node *[]){row, row});
    Node *store = store_vector(task->scores, score_address(task, row, TIMES(pair, task->lanes)), cells);
    return make_sequence(context, NODES(scales, emit_loop(row, NODES(emit_loop(pair, &store, 1)))));
}
