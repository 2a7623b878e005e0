/* The most that a score can be, given bounds on the dot and on whatever else it reads:
 *
 *     max(dot * 0.125 + bias[i, j] + -1e9, lowest)   is at most   max(largest * 0.125 + greatest_bias + -1e9, lowest)
 *
 * Where a bound is NaN, so is the ceiling. */
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/parts.h"

#include <math.h>

/* Folding */

static Node *fold_constant(Node *node) {
    bool is_constant = node->count && !node->variables && node_is_in(node, KINDS_OPERATION);
    Node *constant = is_constant ? evaluate_scalar(node->context, node) : NULL;
    return constant ? constant : simplify(node->context, node);
}

static bool selects_constants(const Node *node) {
    return node->kind == NODE_SELECT && !node->operands[CHOICE_THEN]->variables &&
           !node->operands[CHOICE_ELSE]->variables;
}

/* The operand that selects between constants, if the others are constants; or NULL. */
static Node *only_selection(const Node *node) {
    Node *selection = NULL;
    NODE_FOR_EACH (operand, node) {
        if ((*operand)->variables && (selection || !selects_constants(*operand)))
            return NULL;
        selection = (*operand)->variables ? *operand : selection;
    }
    return selection;
}

/* Arithmetic on a mask is done for each of its two values, which shows that `0 * (c ? 1 : 0)` is zero. */
static Node *fold_mask(void *state, Node *node) {
    (void)state;
    Context *context = node->context;
    bool is_and = node_is_intrinsic(node, INTRINSIC_BITWISE_AND), is_or = node_is_intrinsic(node, INTRINSIC_BITWISE_OR);
    if (node->dtype.code == TYPE_BOOL && (is_and || is_or))
        return BINARY(is_and ? NODE_AND : NODE_OR, argument_of(node, 0), argument_of(node, 1));
    if (node->kind == NODE_CAST && node->variables && node->operands[UNARY_OPERAND]->dtype.code == TYPE_BOOL)
        return SELECT(node->operands[UNARY_OPERAND], make_integer(context, node->dtype, 1), 0);
    Node *selection = node_is_in(node, KINDS_OPERATION) ? only_selection(node) : NULL;
    if (!selection)
        return fold_constant(node);
    Node *then = fold_constant(node_replace(context, node, selection, selection->operands[CHOICE_THEN]));
    Node *otherwise = fold_constant(node_replace(context, node, selection, selection->operands[CHOICE_ELSE]));
    return then == otherwise ? then : SELECT(selection->operands[CHOICE_CONDITION], then, otherwise);
}

static Node *stop_at_operands(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_LOAD || node->kind == NODE_REDUCE || node->kind == NODE_VARIABLE ? node : NULL;
}

Node *score_given(const Attention *attention, Node *comparison, bool outcome) {
    Context *context = comparison->context;
    Node *score = node_replace(context, attention->score, comparison, make_bool(context, outcome));
    return node_rewrite(context, score, &(Rewriter){.before = stop_at_operands, .after = fold_mask});
}

/* Bounding */

static Node *bound_of(const ScoreBounds *bounds, Node *node, bool is_upper);

/* The node with bounds in the place of its operands; NULL if one has none. */
static Node *bound_pair(const ScoreBounds *bounds, Node *node, bool left_is_upper, bool right_is_upper) {
    Node *left = bound_of(bounds, node->operands[BINARY_LEFT], left_is_upper);
    Node *right = bound_of(bounds, node->operands[BINARY_RIGHT], right_is_upper);
    return left && right ? BINARY(node->kind, left, right) : NULL;
}

/* The factor or divisor of a node that only scales, unless it is zero or not finite; or NULL. */
static const Node *constant_scale(const Node *node) {
    if (node->kind != NODE_MULTIPLY && node->kind != NODE_DIVIDE)
        return NULL;
    const Node *left = node->operands[BINARY_LEFT], *right = node->operands[BINARY_RIGHT];
    const Node *scale = node->kind == NODE_MULTIPLY && left->kind == NODE_FLOAT ? left : right;
    return scale->kind == NODE_FLOAT && isnormal(scale->value.real) ? scale : NULL;
}

static Node *bound_selection(const ScoreBounds *bounds, const Node *node, bool is_upper) {
    Node *then = bound_of(bounds, node->operands[CHOICE_THEN], is_upper);
    Node *otherwise = bound_of(bounds, node->operands[CHOICE_ELSE], is_upper);
    return then && otherwise ? BINARY(is_upper ? NODE_MAXIMUM : NODE_MINIMUM, then, otherwise) : NULL;
}

static Node *bound_of(const ScoreBounds *bounds, Node *node, bool is_upper) {
    Context *context = node->context;
    if (!node->variables)
        return node;
    if (node == bounds->dot) {
        Node *largest = bounds->largest_dot(bounds->state);
        return is_upper ? largest : MATH(NEGATE, largest);
    }
    bool is_choice = node->kind == NODE_SELECT || (node->kind == NODE_IF_THEN_ELSE && !(node->summary & HAS_LOAD));
    if (is_choice)
        return bound_selection(bounds, node, is_upper);
    if (node->kind == NODE_ADD || node->kind == NODE_SUBTRACT || node->kind == NODE_MAXIMUM)
        return bound_pair(bounds, node, is_upper, is_upper != (node->kind == NODE_SUBTRACT));
    const Node *scale = constant_scale(node);
    if (scale) {
        bool takes_upper = is_upper == (scale->value.real > 0);
        return bound_pair(bounds, node, takes_upper, takes_upper);
    }
    bool rises = node->kind == NODE_CAST || node_is_intrinsic(node, INTRINSIC_TANH);
    if (rises && dtype_is_float(node->operands[FIRST_OPERAND]->dtype)) {
        Node *operand = bound_of(bounds, node->operands[FIRST_OPERAND], is_upper);
        return operand ? node_with(context, node, FIRST_OPERAND, operand) : NULL;
    }
    bool is_bias = bounds->greatest_bias && !(node->summary & HAS_REDUCE);
    if (!is_bias)
        return NULL;
    return is_upper ? bounds->greatest_bias(bounds->state, node)
                    : MATH(NEGATE, bounds->greatest_bias(bounds->state, MATH(NEGATE, node)));
}

Node *score_ceiling(const ScoreBounds *bounds, Node *score) {
    return bound_of(bounds, score, true);
}
