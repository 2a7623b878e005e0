/* Recognizes a softmax in the expanded weights:
 *
 *     exp(score - maximum) * factor(total)   or   exp(score - maximum) / total
 *
 * perhaps under a guard that gives zeros for a row of only minus infinity, or for one that would be NaN. A guard
 * becomes part of the factor. Roundings of the weights to a narrower float are dropped. */
#include "core/arithmetic/evaluate.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/parts.h"

#include <float.h>
#include <math.h>

static Node *without_casts(Node *node) {
    while (node->kind == NODE_CAST && dtype_is_float(node->operands[UNARY_OPERAND]->dtype))
        node = node->operands[UNARY_OPERAND];
    return node;
}

static bool is_zero(const Node *node) {
    return node->kind == NODE_FLOAT && node->value.real == 0;
}

/* The score and its dot */

static bool match_dot(Context *context, Attention *attention) {
    NodeList dots = node_collect(context, attention->score, NODE_REDUCE);
    Node *dot = dots.count == 1 ? dots.items[0] : NULL;
    if (!dot || item_of(reduce_axes(dot), 0) != attention->feature_axis ||
        !dtype_equal(dot->dtype, attention->score->dtype))
        return false;
    Node *left = reduce_source(dot)->operands[BINARY_LEFT], *right = reduce_source(dot)->operands[BINARY_RIGHT];
    bool is_key_left = node_uses(context, left, attention->key_axis);
    if (is_key_left == node_uses(context, right, attention->key_axis))
        return false;
    attention->query = is_key_left ? right : left;
    attention->key = is_key_left ? left : right;
    attention->dot = node_with(context, dot, REDUCE_SOURCE, TIMES(attention->query, attention->key));
    attention->score = node_replace(context, attention->score, dot, attention->dot);
    return true;
}

/* What else `maximum` is the greatest of, beside the row's scores; NULL if it is no such thing. */
static Node *floor_of(const Attention *attention, Node *maximum, const Node *score) {
    if (maximum->kind == NODE_REDUCE) {
        bool is_of_scores = maximum->value.integer == NODE_MAXIMUM && reduce_source(maximum) == score;
        return is_of_scores ? maximum->operands[REDUCE_INITIAL] : NULL;
    }
    if (maximum->kind != NODE_MAXIMUM)
        return NULL;
    Node *other = maximum->operands[BINARY_RIGHT], *floor = floor_of(attention, maximum->operands[BINARY_LEFT], score);
    bool is_of_row = !(other->summary & HAS_REDUCE) && !node_uses(other->context, other, attention->key_axis);
    return floor && is_of_row ? GREATEST(floor, other) : NULL;
}

static bool is_above_minus_infinity(const Node *floor) {
    if (floor->kind == NODE_MAXIMUM)
        return is_above_minus_infinity(floor->operands[BINARY_LEFT]) ||
               is_above_minus_infinity(floor->operands[BINARY_RIGHT]);
    return floor->kind == NODE_FLOAT && floor->value.real > -INFINITY;
}

/* Guards */

/* The term's value for a score that is minus infinity, or for any other; NULL if it depends on more than that. */
static Node *term_for(Context *context, Node *term, Node *score, bool is_hidden) {
    Node *narrow = uncast(score);
    Node *hidden = make_float(context, narrow->dtype, -INFINITY);
    term = node_replace(context, term, EQUAL(narrow, hidden), make_bool(context, is_hidden));
    term = node_replace(context, term, NOT_EQUAL(narrow, hidden), make_bool(context, !is_hidden));
    return evaluate_scalar(context, term);
}

static bool combines_to(const Node *reduce, Node *a, Node *b, const Node *result) {
    return evaluate_scalar(reduce->context, BINARY((NodeKind)reduce->value.integer, a, b)) == result;
}

/* Whether the condition holds just if all of the row's scores are minus infinity. */
static bool tests_empty_row(Context *context, Node *condition, Node *score) {
    NodeList reductions = node_collect(context, condition, NODE_REDUCE);
    Node *reduce = reductions.count ? reductions.items[0] : NULL;
    Node *hidden = reduce ? term_for(context, reduce_source(reduce), score, true) : NULL;
    Node *seen = hidden ? term_for(context, reduce_source(reduce), score, false) : NULL;
    if (!seen)
        return false;
    Node *initial = reduce->operands[REDUCE_INITIAL];
    bool finds_any = combines_to(reduce, initial, hidden, hidden) && combines_to(reduce, initial, seen, seen) &&
                     combines_to(reduce, hidden, hidden, hidden) && combines_to(reduce, hidden, seen, seen) &&
                     combines_to(reduce, seen, seen, seen);
    return finds_any &&
           node_is_integer(evaluate_scalar(context, node_replace(context, condition, reduce, hidden)), 1) &&
           node_is_integer(evaluate_scalar(context, node_replace(context, condition, reduce, seen)), 0);
}

static bool tests_nan(Node *condition, Node *weight) {
    if (node_is_intrinsic(condition, INTRINSIC_IS_NAN))
        return without_casts(argument_of(condition, 0)) == weight;
    return condition->kind == NODE_NOT_EQUAL && without_casts(condition->operands[BINARY_LEFT]) == weight &&
           without_casts(condition->operands[BINARY_RIGHT]) == weight;
}

/* Returns the weight inside a choice between it and zero, and sets the condition under which it is zero. */
static Node *without_guard(Node *weight, Node **guard) {
    weight = without_casts(weight);
    if (!node_is_in(weight, KINDS_CHOICE))
        return weight;
    bool is_zero_first = is_zero(weight->operands[CHOICE_THEN]);
    if (!is_zero_first && !is_zero(weight->operands[CHOICE_ELSE]))
        return weight;
    *guard = is_zero_first ? weight->operands[CHOICE_CONDITION] : NOT(weight->operands[CHOICE_CONDITION]);
    return without_casts(weight->operands[is_zero_first ? CHOICE_ELSE : CHOICE_THEN]);
}

/* The whole */

/* The softmax as it was written. */
typedef struct {
    Node *weight, *guard; /* The second may be NULL. */
    Node *score, *maximum, *floor, *total, *factor;
} WrittenSoftmax;

static bool take_apart(Context *context, const Attention *attention, WrittenSoftmax *softmax) {
    Node *weight = softmax->weight;
    if (weight->kind != NODE_MULTIPLY && weight->kind != NODE_DIVIDE)
        return false;
    Node *power = weight->operands[BINARY_LEFT], *other = weight->operands[BINARY_RIGHT];
    if (!node_is_intrinsic(power, INTRINSIC_EXP) || argument_of(power, 0)->kind != NODE_SUBTRACT ||
        !dtype_equal(power->dtype, attention->value->dtype) || power->dtype.bits < 32)
        return false;
    softmax->factor = weight->kind == NODE_DIVIDE ? OVER(1, other) : other;
    softmax->score = argument_of(power, 0)->operands[BINARY_LEFT];
    softmax->maximum = argument_of(power, 0)->operands[BINARY_RIGHT];
    softmax->floor = floor_of(attention, softmax->maximum, softmax->score);
    softmax->total = REDUCE(NODE_ADD, MAKE(context, NODE_LIST, attention->key_axis), power);
    return softmax->floor;
}

/* The factor with other expressions for the total and the maximum. */
static Node *factor_with(Context *context, const WrittenSoftmax *softmax, Node *total, Node *maximum) {
    return node_replace(context, node_replace(context, softmax->factor, softmax->total, total), softmax->maximum,
                        maximum);
}

/* With a floor, a row of only minus infinity has the total 0 instead of NaN. A reciprocal gives NaN all the same. */
static bool has_usable_factor(Context *context, const Attention *attention, const WrittenSoftmax *softmax) {
    Node *one = make_float(context, softmax->total->dtype, 1), *rest = factor_with(context, softmax, one, one);
    bool is_of_row = !(rest->summary & HAS_REDUCE) && !node_uses(context, rest, attention->key_axis);
    bool is_plain = softmax->factor == OVER(1, softmax->total) && softmax->maximum->kind == NODE_REDUCE;
    bool takes_floor = is_above_minus_infinity(softmax->floor) && !softmax->guard;
    return is_of_row && node_uses(context, softmax->factor, softmax->total) && (is_plain || takes_floor);
}

Node *match_softmax(Context *context, Attention *attention, Node *weights) {
    WrittenSoftmax softmax = {0};
    softmax.weight = without_guard(weights, &softmax.guard);
    if (!take_apart(context, attention, &softmax) || !has_usable_factor(context, attention, &softmax))
        return NULL;
    attention->score = softmax.score;
    attention->drops_nan = softmax.guard && tests_nan(softmax.guard, softmax.weight);
    bool has_other_guard = softmax.guard && !attention->drops_nan;
    if (!match_dot(context, attention) || (has_other_guard && !tests_empty_row(context, softmax.guard, softmax.score)))
        return NULL;
    Node *floor = GREATEST(softmax.floor, softmax.floor->dtype.bits == 64 ? -DBL_MAX : -FLT_MAX);
    Node *maximum = reduce_over_keys(attention, NODE_MAXIMUM, attention->score);
    attention->maximum = node_with(context, maximum, REDUCE_INITIAL, floor);
    Node *total = attention->total = reduce_over_keys(attention, NODE_ADD, attention_power(attention));
    Node *factor = factor_with(context, &softmax, total, attention->maximum);
    if (!softmax.guard)
        return factor;
    return SELECT(attention->drops_nan ? GREATER(total, 0) : NOT_EQUAL(total, 0), factor, 0);
}
