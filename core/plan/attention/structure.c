/* Writing attention's sum, and reading its parts back. The sum's term is
 *
 *     if (first_key <= j and j < end_key) or needs_all: weight(j) * value[j], else 0
 *
 * without the condition if no key can be left out. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/parts.h"

Node *attention_weight(const Attention *attention, Node *power) {
    return attention->drops_nan ? SELECT(MATH(IS_NAN, power), 0, power) : power;
}

Node *reduce_over_keys(const Attention *attention, NodeKind combiner, Node *term) {
    Context *context = term->context;
    Node *axis = make_axis(context, "key", axis_extent(attention->key_axis));
    return REDUCE(combiner, MAKE(context, NODE_LIST, axis), node_replace(context, term, attention->key_axis, axis));
}

Node *attention_power(const Attention *attention) {
    return MATH(EXP, MINUS(attention->score, attention->maximum));
}

Node *make_weighted_sum(const Attention *attention) {
    Node *key = attention->key_axis, *power = attention_power(attention);
    Node *term = TIMES(attention_weight(attention, power), attention->value);
    if (attention->needs_all) {
        Node *is_visible = AND(AT_LEAST(key, attention->first_key), LESS(key, attention->end_key));
        term = IF_THEN_ELSE(OR(is_visible, attention->needs_all), term, 0);
    }
    return reduce_over_keys(attention, NODE_ADD, term);
}

/* Limits */

/* The comparison is `excess < 0`. */
static Node *excess_of(const Node *comparison) {
    Node *left = CAST(DTYPE_INDEX, comparison->operands[BINARY_LEFT]);
    Node *right = CAST(DTYPE_INDEX, comparison->operands[BINARY_RIGHT]);
    bool is_less = comparison->kind == NODE_LESS || comparison->kind == NODE_LESS_EQUAL;
    bool is_strict = comparison->kind == NODE_LESS || comparison->kind == NODE_GREATER;
    return MINUS(is_less ? MINUS(left, right) : MINUS(right, left), is_strict ? 0 : 1);
}

typedef struct {
    Node *key_axis;
    KeyLimits limits;
} LimitSearch;

static WalkStep note_limit(void *state, Node *node) {
    LimitSearch *search = state;
    Context *context = node->context;
    if (node->kind == NODE_LOAD || node->kind == NODE_REDUCE || node->kind == NODE_VARIABLE)
        return WALK_PRUNE;
    if (!node_is_in(node, KINDS_ORDERING) || node->operands[BINARY_LEFT]->dtype.code != TYPE_INT)
        return node->kind == NODE_IF_THEN_ELSE && node->summary & HAS_LOAD ? WALK_PRUNE : WALK_CONTINUE;
    Node *excess = simplify(context, excess_of(node)), *stride = stride_of(context, excess, search->key_axis);
    Node *at_zero = node_replace(context, excess, search->key_axis, make_index(context, 0));
    bool is_end = node_is_integer(stride, 1);
    if (is_end || node_is_integer(stride, -1)) {
        Node *limit = simplify(context, is_end ? MINUS(0, at_zero) : PLUS(at_zero, 1));
        LIST_PUSH(context->arena, &search->limits, (KeyLimit){node, limit, is_end});
    }
    return WALK_PRUNE;
}

KeyLimits find_key_limits(Context *context, Node *expression, Node *key_axis) {
    LimitSearch search = {.key_axis = key_axis};
    node_walk(context, expression, note_limit, &search);
    return search.limits;
}

/* Reading */

static WalkStep note_outer_reduce(void *state, Node *node) {
    Attention *attention = state;
    if (node->kind != NODE_REDUCE)
        return node->summary & HAS_REDUCE ? WALK_CONTINUE : WALK_PRUNE;
    if (node_is_intrinsic(reduce_source(node), INTRINSIC_EXP))
        attention->total = node;
    else if (node->value.integer == NODE_ADD)
        attention->sum = node;
    return WALK_PRUNE;
}

/* The range may have been simplified away. */
static void read_range(Context *context, Attention *attention, const Node *condition) {
    attention->first_key = make_index(context, 0);
    attention->end_key = axis_extent(attention->key_axis);
    if (!node_is(condition, NODE_OR))
        return;
    attention->needs_all = condition->operands[BINARY_RIGHT];
    KeyLimits limits = find_key_limits(context, condition->operands[BINARY_LEFT], attention->key_axis);
    LIST_FOR_EACH (limit, &limits)
        *(limit->is_end ? &attention->end_key : &attention->first_key) = limit->limit;
}

static void read_product(Context *context, Attention *attention, const Node *product) {
    const Node *weight = product->operands[BINARY_LEFT];
    attention->value = product->operands[BINARY_RIGHT];
    attention->drops_nan = weight->kind == NODE_SELECT;
    const Node *difference = argument_of(attention->drops_nan ? weight->operands[CHOICE_ELSE] : weight, 0);
    attention->score = difference->operands[BINARY_LEFT];
    attention->maximum = difference->operands[BINARY_RIGHT];
    NodeList dots = node_collect(context, attention->score, NODE_REDUCE);
    if (!dots.count) /* A mask has turned out to hide everything. */
        return;
    attention->dot = dots.items[0];
    attention->feature_axis = item_of(reduce_axes(attention->dot), 0);
    attention->query = reduce_source(attention->dot)->operands[BINARY_LEFT];
    attention->key = reduce_source(attention->dot)->operands[BINARY_RIGHT];
}

/* The longest row axis goes first, so that neighbouring rows see much the same keys. */
static void sort_axes(Context *context, Attention *attention, const Node *axes) {
    NodeList batches = {0}, rows = {0};
    NODE_FOR_EACH (axis, axes)
        if (!node_uses(context, attention->total, *axis) && !node_uses(context, attention->needs_all, *axis))
            attention->column_axis = *axis;
    NODE_FOR_EACH (axis, axes) {
        bool is_shared = !node_uses(context, attention->key, *axis) && !node_uses(context, attention->value, *axis);
        if (*axis != attention->column_axis)
            LIST_PUSH(context->arena, is_shared ? &rows : &batches, *axis);
    }
    for (Node **row = rows.items; row && row < rows.items + rows.count; row++)
        if (estimate_size(context, axis_extent(*row)) > estimate_size(context, axis_extent(rows.items[0]))) {
            Node *longer = *row;
            *row = rows.items[0];
            rows.items[0] = longer;
        }
    attention->batch_axes = make_list(context, LIST_ITEMS(&batches));
    attention->row_axes = make_list(context, LIST_ITEMS(&rows));
    if (!attention->column_axis)
        attention->column_axis = make_axis(context, "column", make_index(context, 1));
}

Attention attention_of(Context *context, const Node *stage) {
    Attention attention = {.instruction = dot_named(stage_plan(stage, PLAN_ATTENTION)->value.text)};
    node_walk(context, stage_value(stage), note_outer_reduce, &attention);
    attention.key_axis = item_of(reduce_axes(attention.sum), 0);
    const Node *term = reduce_source(attention.sum);
    bool is_guarded = term->kind == NODE_IF_THEN_ELSE;
    read_range(context, &attention, is_guarded ? term->operands[CHOICE_CONDITION] : NULL);
    read_product(context, &attention, is_guarded ? term->operands[CHOICE_THEN] : term);
    sort_axes(context, &attention, stage_axes(stage));
    return attention;
}
