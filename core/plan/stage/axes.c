/* Splits and joins a stage's axes. A split removes divisions, so that addresses are affine. A join makes one long
 * loop of two that every address steps through as one.
 *
 *     split    i < 32: x[i // 8, i % 8]               =>    a < 4, b < 8: x[a, b]
 *     join     a < 4, b < 8: y[8 a + b] = x[8 a + b]  =>    i < 32: y[i] = x[i]
 *
 * The stage writes the same elements as before. If a split overruns the axis, PLAN_WHERE says which points exist. */
#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/product.h"

enum { MOST_AXES = 16 };

/* The list with `items` in the place of `old`. */
static Node *splice(Context *context, const Node *list, const Node *old, Node *const *items, size_t count) {
    NodeList result = {0};
    NODE_FOR_EACH (item, list) {
        if (*item != old)
            LIST_PUSH(context->arena, &result, *item);
        for (size_t i = 0; *item == old && i < count; i++)
            LIST_PUSH(context->arena, &result, items[i]);
    }
    return make_list(context, LIST_ITEMS(&result));
}

Node *stage_replace_axis(Context *context, Node *stage, Node *axis, Node *const *axes, size_t count, Node *value) {
    if (node_index_of(stage_axes(stage), axis) >= 0) {
        stage = node_with(context, stage, STAGE_AXES, splice(context, stage_axes(stage), axis, axes, count));
    } else {
        Node *reduce = stage_reduce(stage), *spliced = splice(context, reduce_axes(reduce), axis, axes, count);
        stage = node_replace(context, stage, reduce, node_with(context, reduce, REDUCE_AXES, spliced));
    }
    return simplify(context, node_substitute(context, stage, &axis, &value, 1));
}

typedef struct {
    Context *context;
    Node *stage;
    bool ragged;
    Node *axis, *divisor; /* What was found. */
} AxisSplit;

static bool uses_axes(const AxisSplit *split, Node *size) {
    NodeList variables = node_collect(split->context, size, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (stage_has_axis(split->stage, *variable))
            return true;
    return size->summary != 0;
}

/* NULL unless that is exact. */
static Node *divide_size(Context *context, Node *size, Node *divisor) {
    if (node_is_integer(simplify(context, MODULO(size, divisor)), 0))
        return simplify(context, QUOTIENT(size, divisor));
    bool is_algebra = divisor->variables && is_exact_integer(context, size) && is_exact_integer(context, divisor);
    return is_algebra ? exact_quotient(context, simplify(context, size), simplify(context, divisor)) : NULL;
}

bool size_divides(Context *context, Node *divisor, Node *size) {
    return divide_size(context, size, divisor);
}

Node *size_quotient(Context *context, Node *size, Node *divisor) {
    Node *exact = divide_size(context, size, divisor);
    return exact ? exact : simplify(context, QUOTIENT(size, divisor));
}

/* Whether a divisor cannot be negative. A dimension of a tensor never is, whatever its bounds say. */
static bool is_size(const AxisSplit *split, Node *divisor) {
    if (bounds_of(split->context, divisor).low >= 0)
        return true;
    NodeList shapes = node_collect(split->context, split->stage, NODE_SHAPE);
    LIST_FOR_EACH (shape, &shapes)
        if (node_index_of(*shape, divisor) >= 0)
            return true;
    return false;
}

static WalkStep find_split(void *state, Node *node) {
    AxisSplit *split = state;
    if (node->kind != NODE_FLOOR_DIVIDE && node->kind != NODE_FLOOR_MODULO)
        return node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER ? WALK_PRUNE : WALK_CONTINUE;
    Node *axis = node->operands[BINARY_LEFT], *divisor = node->operands[BINARY_RIGHT];
    if (!stage_has_axis(split->stage, axis) || uses_axes(split, divisor) || !is_size(split, divisor))
        return WALK_CONTINUE;
    bool may_overrun = split->ragged && divisor->kind == NODE_INTEGER && divisor->value.integer > 1;
    if (!may_overrun && (node_is_integer(divisor, 0) || !size_divides(split->context, divisor, axis_extent(axis))))
        return WALK_CONTINUE;
    split->axis = axis;
    split->divisor = divisor;
    return WALK_ABORT;
}

typedef struct {
    Context *context;
    Node *axis, *inside;
} AxisGuard;

static Node *guard_load(void *state, Node *node) {
    const AxisGuard *guard = state;
    if (!(node->summary & (HAS_LOAD | HAS_REQUIRE)) || !node_uses(guard->context, node, guard->axis))
        return node;
    if (node->kind != NODE_LOAD && node->kind != NODE_REQUIRE)
        return NULL;
    return IF_THEN_ELSE(guard->inside, node, make_integer(guard->context, node->dtype, 0));
}

/* The points past the extent are computed from zeros, and not stored. */
static Node *guard_overrun(Context *context, Node *stage, Node *low, Node *inside) {
    Rewriter rewriter = {.before = guard_load, .state = &(AxisGuard){context, low, inside}};
    stage = node_with(context, stage, STAGE_VALUE, node_rewrite(context, stage_value(stage), &rewriter));
    return stage_with_plan(context, stage, PLAN_WHERE, AND(stage_plan(stage, PLAN_WHERE), inside));
}

static Node *split_axis(Context *context, Node *stage, Node *axis, Node *divisor) {
    Node *extent = axis_extent(axis);
    bool even = size_divides(context, divisor, extent);
    Node *count = even ? size_quotient(context, extent, divisor) : CEILING_QUOTIENT(extent, divisor);
    Node *high = make_axis(context, axis->name, simplify(context, count));
    Node *low = make_axis(context, axis->name, divisor);
    Node *value = simplify(context, PLUS(TIMES(high, divisor), low));
    if (node_is_integer(axis_extent(high), 1))
        stage = stage_replace_axis(context, stage, axis, NODES(low), value);
    else
        stage = stage_replace_axis(context, stage, axis, NODES(high, low), value);
    return even ? stage : guard_overrun(context, stage, low, LESS(value, extent));
}

Node *stage_split_axes(Context *context, Node *stage, bool ragged) {
    for (int round = 0; round < MOST_AXES && stage_axes(stage)->count < MOST_AXES; round++) {
        AxisSplit split = {.context = context, .stage = stage, .ragged = ragged && !stage_reduce(stage)};
        if (node_walk(context, stage_value(stage), find_split, &split))
            break;
        stage = split_axis(context, stage, split.axis, split.divisor);
    }
    return stage;
}

typedef struct {
    Context *context;
    Node *outer, *inner;
} AxisPair;

static bool steps_as_one(const AxisPair *pair, Node *address) {
    Context *context = pair->context;
    Node *outer = stride_of(context, address, pair->outer);
    Node *inner = outer ? stride_of(context, address, pair->inner) : NULL;
    return inner && prove_equal(context, outer, TIMES(inner, axis_extent(pair->inner)));
}

static WalkStep check_pair(void *state, Node *node) {
    const AxisPair *pair = state;
    if (node == pair->outer || node == pair->inner)
        return WALK_ABORT;
    if (node->kind == NODE_LOAD)
        return steps_as_one(pair, address_of(node)) ? WALK_PRUNE : WALK_ABORT;
    if (node->kind == NODE_LIST && node_index_of(node, pair->inner) >= 0)
        return WALK_PRUNE;
    return node->variables & (pair->outer->variables | pair->inner->variables) ? WALK_CONTINUE : WALK_PRUNE;
}

static bool can_merge(Context *context, Node *stage, Node *outer, Node *inner) {
    AxisPair pair = {context, outer, inner};
    const Dot *dot = stage_dot(stage);
    bool counts_terms = dot && dot->terms > 1 && inner == item_of(stage_reduce_axes(context, stage), -1);
    bool is_kept_by_plan = counts_terms || stage_plan(stage, PLAN_VECTOR) == outer || stage_plan(stage, PLAN_WHERE);
    if (is_kept_by_plan || node_uses(context, axis_extent(inner), outer))
        return false;
    return steps_as_one(&pair, address_of(stage)) && node_walk(context, stage_value(stage), check_pair, &pair);
}

static Node *merge_pair(Context *context, Node *stage, Node *outer, Node *inner) {
    Node *extent = simplify(context, TIMES(axis_extent(outer), axis_extent(inner)));
    Node *both = make_axis(context, inner->name, extent);
    stage = stage_replace_axis(context, stage, outer, NULL, 0, make_index(context, 0));
    return stage_replace_axis(context, stage, inner, &both, 1, both);
}

static Node *axes_of(const Node *stage, bool of_reduce) {
    return of_reduce ? reduce_axes(stage_reduce(stage)) : stage_axes(stage);
}

Node *stage_merge_axes(Context *context, Node *stage) {
    for (int of_reduce = 0; of_reduce <= (stage_reduce(stage) != NULL); of_reduce++)
        for (size_t i = axes_of(stage, of_reduce)->count; i-- > 1;) {
            Node *const *axes = axes_of(stage, of_reduce)->operands;
            if (can_merge(context, stage, axes[i - 1], axes[i]))
                stage = merge_pair(context, stage, axes[i - 1], axes[i]);
        }
    return stage;
}
