/* A few rows times a large matrix that is not packed wait for memory, and a tile would take a few lines from each of
 * the matrix's rows. Memory is twice as fast in long runs, so this goes along eight rows at a time, and keeps the sums
 * in the result:
 *
 *     for span of columns:                                    in parallel
 *         y[i, span] = 0
 *         for k in steps of 8: y[i, span] += x[i, k] * w[k, span] + ... + x[i, k + 7] * w[k + 7, span]
 *         y[i, span] = f(y[i, span])
 *
 * No element is touched by two tasks, or twice in a pass. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum {
    PASS_TERMS = 8,
    MOST_LENGTHWISE_ROWS = 5,
    FEWEST_LENGTHWISE_COLUMNS = 128,
    SHORT_SPAN = 512, /* If the spans are all the tasks that there are. */
    LONG_SPAN = 2048,
    AMPLE_BATCHES = 16,
};

typedef struct {
    const Schedule *schedule;
    Node *first, *end; /* Of the task's columns. */
    Node *total;       /* The LOAD of a point's result. */
} ColumnSpan;

/* Whether the result can hold the sums. Where an address is not affine, two points may share it. */
static bool can_sum_in_result(const Schedule *schedule) {
    Context *context = schedule->context;
    Node *stage = schedule->stage;
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (!stride_of(context, address_of(stage), *axis))
            return false;
    DataType dtype = schedule->reduce->dtype;
    bool holds_sums =
        dtype_is_float(dtype) && dtype.bits >= 32 && dtype_equal(stage->operands[STAGE_BUFFER]->dtype, dtype);
    bool stores_whole_rows = is_contiguous(context, stage, schedule->column_axis) && !stage_plan(stage, PLAN_WHERE);
    return holds_sums && stores_whole_rows && starts_afresh(context, schedule->reduce);
}

Node *when_to_go_lengthwise(const Schedule *schedule) {
    Context *context = schedule->context;
    Node *matrix = schedule->product->panel;
    matrix = matrix->kind == NODE_CAST ? matrix->operands[UNARY_OPERAND] : matrix;
    if (matrix->kind != NODE_LOAD || !is_contiguous(context, matrix, schedule->column_axis) ||
        !can_sum_in_result(schedule))
        return make_bool(context, false);
    Node *elements = item_of(buffer_shape(matrix->operands[LOAD_BUFFER]), 0);
    Node *depth =
        at_first_point(context, count_points(context, reduce_axes(schedule->reduce)), stage_axes(schedule->stage));
    Node *is_large = GREATER(elements, schedule->machine->level2_bytes / dtype_bytes(matrix->dtype));
    Node *is_wide = AT_LEAST(axis_extent(schedule->column_axis), FEWEST_LENGTHWISE_COLUMNS);
    Node *has_few_rows = schedule->row_axis ? AT_MOST(axis_extent(schedule->row_axis), MOST_LENGTHWISE_ROWS) : NULL;
    Node *stays_accurate = AT_MOST(depth, PASS_TERMS * DEEPEST_WHOLE_PRODUCT);
    Node *condition = AND(AND(is_large, is_wide), AND(has_few_rows, stays_accurate));
    return condition->summary ? make_bool(context, false) : simplify(context, condition);
}

static Node *store_run(const Schedule *schedule, VectorRun run, Node *value) {
    Point point = {.run = run};
    place_point(schedule->context, &point, schedule->column_axis, run.position);
    return vectorize_store(&run.lanes, schedule->stage->operands[STAGE_BUFFER],
                           at_point(schedule, &point, address_of(schedule->stage)),
                           vectorize_value(&run.lanes, at_point(schedule, &point, value)), NULL);
}

/* Stores the value at each of the task's points. */
static Node *emit_pass(const ColumnSpan *span, Node *value) {
    const Schedule *schedule = span->schedule;
    Context *context = schedule->context;
    int lanes = schedule->lanes;
    Node *vector = make_axis(context, "vector", simplify(context, QUOTIENT(MINUS(span->end, span->first), lanes)));
    Node *whole = store_run(schedule, make_run(schedule, PLUS(span->first, TIMES(vector, lanes)), lanes, NULL), value);
    Node *body = make_loop(context, LOOP_SERIAL, vector, whole);
    if (!size_divides(context, make_index(context, lanes), axis_extent(schedule->column_axis))) {
        Node *rest = PLUS(span->first, TIMES(axis_extent(vector), lanes));
        Node *last = store_run(schedule, make_run(schedule, rest, lanes, span->end), value);
        body = make_sequence(context, NODES(body, make_if(context, LESS(rest, span->end), last, NULL)));
    }
    return emit_serial_loops(context, &schedule->row_axis, schedule->row_axis != NULL, body);
}

/* That many passes, each of which adds `terms` terms to the results. The first begins at `start`. */
static Node *emit_terms(const ColumnSpan *span, Node *start, Node *passes, int terms) {
    Context *context = span->schedule->context;
    const Product *product = span->schedule->product;
    Node *pass = make_axis(context, "pass", simplify(context, passes)), *sum = NULL;
    if (node_is_integer(axis_extent(pass), 0))
        return NULL;
    for (int i = 0; i < terms; i++) {
        Node *depth = item_of(reduce_axes(product->reduce), 0), *place = PLUS(PLUS(start, TIMES(pass, terms)), i);
        Node *left = node_replace(context, product->broadcast, depth, place);
        Node *right = node_replace(context, product->panel, depth, place);
        sum = sum ? MATH(MULTIPLY_ADD, left, right, sum) : TIMES(left, right);
    }
    return make_loop(context, LOOP_SERIAL, pass, emit_pass(span, PLUS(span->total, sum)));
}

static Node *emit_span(const ColumnSpan *span) {
    const Schedule *schedule = span->schedule;
    Context *context = schedule->context;
    Node *depth = GREATEST(count_points(context, reduce_axes(schedule->reduce)), 0);
    Node *passes = QUOTIENT(depth, PASS_TERMS), *done = TIMES(passes, PASS_TERMS);
    Node *value = node_replace(context, stage_value(schedule->stage), schedule->reduce, span->total);
    Node *zeros = emit_pass(span, make_integer(context, span->total->dtype, 0));
    Node *most = emit_terms(span, make_index(context, 0), passes, PASS_TERMS);
    Node *rest = emit_terms(span, done, MINUS(depth, done), 1);
    return make_sequence(context, NODES(zeros, most, rest, value == span->total ? NULL : emit_pass(span, value)));
}

Node *emit_lengthwise(const Schedule *schedule) {
    Context *context = schedule->context;
    NodeList tasks = {0};
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (*axis != schedule->column_axis && *axis != schedule->row_axis)
            LIST_PUSH(context->arena, &tasks, *axis);
    Node *others = count_points(context, make_list(context, LIST_ITEMS(&tasks)));
    Node *width = SELECT(AT_LEAST(others, AMPLE_BATCHES), LONG_SPAN, SHORT_SPAN);
    Node *columns = axis_extent(schedule->column_axis);
    Node *counter = make_axis(context, "span", simplify(context, CEILING_QUOTIENT(columns, width)));
    LIST_PUSH(context->arena, &tasks, counter);
    ColumnSpan span = {schedule, TIMES(counter, width), LEAST(TIMES(PLUS(counter, 1), width), columns),
                       LOAD(schedule->stage->operands[STAGE_BUFFER], address_of(schedule->stage))};
    return emit_fused_loops(context, make_list(context, LIST_ITEMS(&tasks)),
                            count_cycles(context, schedule->machine, schedule->stage), emit_span(&span));
}
