/* Rough sizes and times, from which layouts, tiles and the grain of parallel loops are chosen. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/kernel.h"

/* What a symbolic size is taken to be, if its bounds allow. */
enum { TYPICAL_SIZE = 64, TRANSCENDENTAL_CYCLES = 12, DIVISION_CYCLES = 6 };

typedef struct {
    Context *context;
    int64_t value;
} Guess;

static Node *guess_variable(void *state, Node *node) {
    const Guess *guess = state;
    if (node->kind != NODE_VARIABLE || !dtype_is_integer(node->dtype))
        return node->variables ? NULL : node;
    Bounds bounds = bounds_of(guess->context, node);
    int64_t value = bounds.high < guess->value ? bounds.high : bounds.low > guess->value ? bounds.low : guess->value;
    return make_integer(guess->context, node->dtype, value);
}

int64_t guess_size(Context *context, Node *size, int64_t variables) {
    Rewriter rewriter = {.before = guess_variable, .state = &(Guess){context, variables}};
    size = simplify(context, node_rewrite(context, size, &rewriter));
    return size->kind == NODE_INTEGER && size->value.integer > 0 ? size->value.integer : variables;
}

int64_t estimate_size(Context *context, Node *size) {
    return size->kind == NODE_INTEGER ? size->value.integer : guess_size(context, size, TYPICAL_SIZE);
}

int64_t least_size(Context *context, Node *size) {
    return guess_size(context, size, 1);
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
        count = make_multiply(context, count, axis_extent(*axis));
    return simplify(context, count);
}

Node *point_number(Context *context, const Node *axes) {
    Node *number = make_index(context, 0);
    NODE_FOR_EACH (axis, axes)
        number = make_add(context, make_multiply(context, number, axis_extent(*axis)), *axis);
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
    if (node->kind == NODE_INTRINSIC && node->value.integer >= INTRINSIC_SQRT && node->value.integer <= INTRINSIC_LDEXP)
        *cycles += TRANSCENDENTAL_CYCLES;
    else if (node->summary & (HAS_LOAD | HAS_REDUCE))
        *cycles += node_kind_divides(node->kind) ? DIVISION_CYCLES : 1;
    return node->kind == NODE_LOAD ? WALK_PRUNE : WALK_CONTINUE;
}

int estimate_operations(Context *context, Node *expression) {
    int cycles = 0;
    node_walk(context, expression, count_operation, &cycles);
    return cycles;
}

int stage_lanes(const Machine *machine, const Node *stage) {
    Node *reduce = stage_reduce(stage);
    int bytes = (reduce ? reduce : stage_value(stage))->dtype.bits > 32 ? 8 : 4;
    return machine->vector_bytes ? machine->vector_bytes / bytes : 1;
}

double estimate_cycles(Context *context, const Machine *machine, const Node *stage) {
    Node *reduce = stage_reduce(stage);
    double each = 1 + estimate_operations(context, stage_value(stage));
    if (reduce)
        each += estimate_points(context, reduce_axes(reduce)) *
                (1 + estimate_operations(context, reduce_source(reduce)) / 3.0);
    return each * estimate_points(context, stage_axes(stage)) / stage_lanes(machine, stage);
}
