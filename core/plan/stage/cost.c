/* Rough sizes and times, from which layouts, tiles and the grain of parallel loops are chosen. */
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"

#include <math.h>

enum { DIVISION_CYCLES = 6 };

/* A size that is expected to be large is seldom smaller than the guess by more than this factor. */
enum { LARGE_SIZE_SPREAD = 4 };

typedef struct SizeGuess {
    Context *context;
    int64_t (*choose)(const struct SizeGuess *guess, const Node *variable);
    int64_t usual; /* It also stands for a size that depends on data. */
} SizeGuess;

static Node *guess_variable(void *state, Node *node) {
    const SizeGuess *guess = state;
    if (node->kind != NODE_VARIABLE || !dtype_is_integer(node->dtype))
        return node->variables ? NULL : node;
    Bounds bounds = bounds_of(guess->context, node);
    int64_t value = integer_maximum(integer_minimum(guess->choose(guess, node), bounds.high), bounds.low);
    return make_integer(guess->context, node->dtype, value);
}

static int64_t evaluate_guess(SizeGuess guess, Node *size) {
    size = simplify(guess.context, node_rewrite(guess.context, size, &(Rewriter){guess_variable, .state = &guess}));
    return size->kind == NODE_INTEGER ? integer_maximum(size->value.integer, 1) : guess.usual;
}

static int64_t choose_usual(const SizeGuess *guess, const Node *variable) {
    (void)variable;
    return guess->usual;
}

/* An axis whose extent is symbolic is taken to be halfway along it. */
static int64_t choose_typical(const SizeGuess *guess, const Node *variable) {
    Node *end = variable->operands[VARIABLE_END];
    if (end && end->variables)
        return (estimate_size(guess->context, end) - 1) / 2;
    int64_t typical = variable->value.integer >> VARIABLE_TYPICAL_SHIFT;
    return typical ? typical : guess->usual;
}

static int64_t choose_least(const SizeGuess *guess, const Node *variable) {
    int64_t typical = variable->value.integer >> VARIABLE_TYPICAL_SHIFT;
    return typical > USUAL_SIZE ? typical / LARGE_SIZE_SPREAD : guess->usual;
}

int64_t guess_size(Context *context, Node *size, int64_t variables) {
    return evaluate_guess((SizeGuess){context, choose_usual, variables}, size);
}

int64_t estimate_size(Context *context, Node *size) {
    if (size->kind == NODE_INTEGER)
        return size->value.integer;
    return evaluate_guess((SizeGuess){context, choose_typical, USUAL_SIZE}, size);
}

int64_t least_size(Context *context, Node *size) {
    return evaluate_guess((SizeGuess){context, choose_least, 1}, size);
}

Node *extents_of(Context *context, const Node *axes) {
    NodeList extents = {0};
    NODE_FOR_EACH (axis, axes)
        LIST_PUSH(context->arena, &extents, axis_extent(*axis));
    return make_shape(context, LIST_ITEMS(&extents));
}

Node *count_points(Context *context, const Node *axes) {
    Node *count = make_index(context, 1);
    NODE_FOR_EACH (axis, axes)
        count = TIMES(count, axis_extent(*axis));
    return simplify(context, count);
}

Node *point_number(Context *context, const Node *axes) {
    Node *number = make_index(context, 0);
    NODE_FOR_EACH (axis, axes)
        number = PLUS(TIMES(number, axis_extent(*axis)), *axis);
    return simplify(context, number);
}

static double multiply_extents(Context *context, const Node *axes, Node *user, bool used) {
    double count = 1;
    NODE_FOR_EACH (axis, axes)
        if (node_uses(context, user, *axis) == used)
            count *= (double)estimate_size(context, axis_extent(*axis));
    return count;
}

double estimate_points(Context *context, const Node *axes) {
    return multiply_extents(context, axes, NULL, false);
}

double estimate_distinct(Context *context, const Node *axes, Node *expression) {
    return multiply_extents(context, axes, expression, true);
}

double estimate_repeats(Context *context, const Node *axes, Node *expression) {
    return multiply_extents(context, axes, expression, false);
}

static WalkStep count_operation(void *state, Node *node) {
    int *cycles = state;
    if (node->kind == NODE_REDUCE || node->kind == NODE_VARIABLE || !node->count)
        return WALK_PRUNE;
    if (node_is_intrinsic_in(node, INTRINSICS_MATH))
        *cycles += TRANSCENDENTAL_CYCLES;
    else if (node->summary & (HAS_LOAD | HAS_REDUCE))
        *cycles += node_is_in(node, KINDS_DIVISION) ? DIVISION_CYCLES : 1;
    return node->kind == NODE_LOAD ? WALK_PRUNE : WALK_CONTINUE;
}

int estimate_operations(Context *context, Node *expression) {
    int cycles = 0;
    node_walk(context, expression, count_operation, &cycles);
    return cycles;
}

int stage_lanes(const Machine *machine, const Node *stage) {
    Node *reduce = stage_reduce(stage);
    DataType dtype = (reduce ? reduce : stage_value(stage))->dtype;
    bool makes_shorts = !reduce && dtype_equal(dtype, DTYPE_INT(16)) && machine->features & FEATURE_SSE2;
    int bytes = dtype.bits > 32 ? 8 : makes_shorts ? 2 : 4;
    return machine->vector_bytes ? machine->vector_bytes / bytes : 1;
}

/* What each result takes, and each term of its reduction. */
typedef struct {
    double result, term;
} Rates;

static Rates rates_of(Context *context, const Machine *machine, const Node *stage) {
    const double operations_per_cycle = 3; /* Those of a reduction overlap. */
    Node *reduce = stage_reduce(stage);
    double lanes = stage_lanes(machine, stage);
    double term = reduce ? 1 + estimate_operations(context, reduce_source(reduce)) / operations_per_cycle : 0;
    if (stage_plan(stage, PLAN_CODED))
        term = 2 * stage_dot(stage)->cost; /* As the count above makes it for float32. */
    return (Rates){(1 + estimate_operations(context, stage_value(stage))) / lanes, term / lanes};
}

double estimate_cycles(Context *context, const Machine *machine, const Node *stage) {
    Rates rates = rates_of(context, machine, stage);
    double terms = estimate_points(context, stage_reduce_axes(context, stage));
    return (rates.result + terms * rates.term) * estimate_points(context, stage_axes(stage));
}

/* Where the number of terms varies, it mostly grows or shrinks from the stage's first point to its last. */
static Node *count_most_terms(Context *context, const Node *stage) {
    Node *terms = count_points(context, stage_reduce_axes(context, stage)), *last = terms;
    NODE_FOR_EACH (axis, stage_axes(stage))
        last = node_replace(context, last, *axis, MINUS(axis_extent(*axis), 1));
    return simplify(context, GREATEST(at_first_point(context, terms, stage_axes(stage)), last));
}

Node *count_cycles(Context *context, const Machine *machine, const Node *stage) {
    DataType real = DTYPE_FLOAT(32);
    Node *results = count_points(context, stage_axes(stage));
    Node *terms = count_most_terms(context, stage);
    if (terms->summary)
        return make_float(context, real, INFINITY);
    if (!results->variables && !terms->variables)
        return make_float(context, real, estimate_cycles(context, machine, stage));
    Rates rates = rates_of(context, machine, stage);
    Node *each = TIMES(CAST(real, terms), make_float(context, real, rates.term));
    each = PLUS(each, make_float(context, real, rates.result));
    return TIMES(each, CAST(real, results));
}

Node *make_shared_loops(Context *context, Node *const *axes, size_t count, Node *cycles, Node *body) {
    for (size_t i = count; i-- > 1;)
        body = make_loop(context, LOOP_SERIAL, axes[i], body);
    Node *tasks = SELECT(LESS(cycles, PARALLEL_CYCLES), 1, CAST(DTYPE_INDEX, TIMES(cycles, 1.0 / SMALLEST_GRAIN)));
    tasks = cycles->variables ? tasks : evaluate_scalar(context, tasks);
    if (node_is_integer(tasks, 1))
        return make_loop(context, LOOP_SERIAL, axes[0], body);
    Node *annotations = make_entry(context, NULL, ANNOTATION_SHARED_LOOPS, make_index(context, (int64_t)count));
    return node_with(context, make_loop(context, LOOP_PARALLEL, axes[0], body), FOR_ANNOTATIONS,
                     make_entry(context, annotations, ANNOTATION_MOST_TASKS, tasks));
}
