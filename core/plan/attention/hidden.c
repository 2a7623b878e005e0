/* Which keys a row can leave out. A comparison of the key's position hides keys if one of its outcomes makes the score
 * minus infinity, or adds a vast negative number to it:
 *
 *     dot * 0.125 + (j <= i ? 0 : -1e9)   gives   end_key = i + 1
 *
 * Leaving them out would show if a hidden value were not finite, since zero times that is NaN; or if a hidden score
 * came near the row's maximum, as in a row that sees no key. So new stages find the greatest magnitudes among the
 * operands, and a row needs all keys unless those prove that the hidden ones add exactly nothing.
 *
 * For a few queries those stages would cost as much as the hidden keys. They take the hidden operands to be ordinary
 * numbers instead, and so leave out only what a mask hides from any such. */
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/parts.h"

#include <math.h>

/* The exponential of this is zero, even in float64. */
enum { VANISHING_EXPONENT = -750, HIDING_SCORE = -2000 };

enum { FEWEST_CHECKING_QUERIES = 97, FEWEST_UNCHECKED_KEYS = 257 };

/* The greatest dot of ordinary numbers. */
#define ORDINARY_DOT 1e30

static Node *fold_logic(void *state, Node *node) {
    (void)state;
    bool is_and = node_is_intrinsic(node, INTRINSIC_BITWISE_AND), is_or = node_is_intrinsic(node, INTRINSIC_BITWISE_OR);
    if (node->dtype.code == TYPE_BOOL && (is_and || is_or))
        return BINARY(is_and ? NODE_AND : NODE_OR, argument_of(node, 0), argument_of(node, 1));
    Node *constant = node->count && !node->variables && node_is_in(node, KINDS_OPERATION)
                         ? evaluate_scalar(node->context, node)
                         : NULL;
    return constant ? constant : simplify(node->context, node);
}

static Node *stop_at_operands(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_LOAD || node->kind == NODE_REDUCE || node->kind == NODE_VARIABLE ? node : NULL;
}

/* Whether it only rises or only falls with the dot, and depends on nothing else. */
static bool is_monotonic(const Node *score, const Node *dot) {
    if (score == dot || !score->variables)
        return true;
    if (score->kind == NODE_CAST || node_is_intrinsic(score, INTRINSIC_TANH))
        return dtype_is_float(score->dtype) && is_monotonic(score->operands[FIRST_OPERAND], dot);
    if (!node_is_in(score, KINDS_POLYNOMIAL) && score->kind != NODE_DIVIDE)
        return false;
    const Node *left = score->operands[BINARY_LEFT], *right = score->operands[BINARY_RIGHT];
    return right->variables ? !left->variables && score->kind != NODE_DIVIDE && is_monotonic(right, dot)
                            : is_monotonic(left, dot);
}

static bool hides_at(const Attention *attention, Node *score, double dot) {
    Context *context = score->context;
    Node *literal = make_float(context, attention->dot->dtype, dot);
    const Node *value = evaluate_scalar(context, node_replace(context, score, attention->dot, literal));
    return value && value->value.real <= HIDING_SCORE;
}

/* The score of the keys for which the comparison has that outcome; NULL unless that hides them. */
static Node *hidden_score(Context *context, const Attention *attention, Node *comparison, bool outcome) {
    Node *score = node_replace(context, attention->score, comparison, make_bool(context, outcome));
    score = node_rewrite(context, score, &(Rewriter){.before = stop_at_operands, .after = fold_logic});
    return is_monotonic(score, attention->dot) && hides_at(attention, score, 0) ? score : NULL;
}

typedef struct {
    AttentionMatch *candidate;
    Steps *steps;
    Node *is_checked;  /* The condition under which magnitudes are found. */
    Node *largest_dot; /* Once it is needed. */
    Node *ceiling;     /* No score that is left out is greater. NaN if one may be NaN, and NULL if there is none. */
} Bounding;

/* The factor's greatest magnitude in the row's batch; minus infinity unless that is to be checked. */
static Node *greatest_magnitude(const Bounding *bounding, Node *factor) {
    const AttentionMatch *candidate = bounding->candidate;
    const Attention *attention = &candidate->attention;
    Context *context = factor->context;
    NodeList axes = {0}, kept = {0}, reduced = {0};
    LIST_PUSH(context->arena, &axes, attention->key_axis);
    node_list_append(context, &axes, stage_axes(candidate->result->stage));
    LIST_PUSH(context->arena, &axes, attention->feature_axis);
    LIST_FOR_EACH (axis, &axes) {
        if (!node_uses(context, factor, *axis))
            continue;
        if (*axis != attention->key_axis && node_uses(context, attention->key, *axis) &&
            node_uses(context, attention->value, *axis)) {
            LIST_PUSH(context->arena, &kept, *axis);
            continue;
        }
        Node *extent = reduced.count ? axis_extent(*axis) : SELECT(bounding->is_checked, axis_extent(*axis), 0);
        LIST_PUSH(context->arena, &reduced, make_axis(context, (*axis)->name, extent));
        factor = node_replace(context, factor, *axis, reduced.items[reduced.count - 1]);
    }
    if (!reduced.count)
        return MATH(ABS, factor);
    Node *greatest = REDUCE(NODE_MAXIMUM, make_list(context, LIST_ITEMS(&reduced)), MATH(ABS, factor));
    if (candidate->graph->machine->is_gpu) /* A stage would be a launch. */
        return greatest;
    Value *value =
        graph_add_stage(candidate->graph, candidate->result, make_list(context, LIST_ITEMS(&kept)), greatest);
    LIST_PUSH(context->arena, bounding->steps, (Step){.value = value});
    return make_load(context, value->buffer, LIST_ITEMS(&kept));
}

static Node *ceiling_of(Bounding *bounding, Node *score) {
    const Attention *attention = &bounding->candidate->attention;
    Context *context = score->context;
    if (!score->variables)
        return score;
    if (!bounding->largest_dot) {
        const double rounding_margin = 2;
        Node *term =
            TIMES(greatest_magnitude(bounding, attention->query), greatest_magnitude(bounding, attention->key));
        Node *terms = CAST(term->dtype, axis_extent(attention->feature_axis));
        bounding->largest_dot = SELECT(bounding->is_checked, TIMES(term, TIMES(terms, rounding_margin)), ORDINARY_DOT);
    }
    return GREATEST(node_replace(context, score, attention->dot, bounding->largest_dot),
                    node_replace(context, score, attention->dot, MATH(NEGATE, bounding->largest_dot)));
}

static Node *count_queries(Context *context, const AttentionMatch *candidate) {
    Node *count = make_index(context, 1);
    NODE_FOR_EACH (axis, stage_axes(candidate->result->stage))
        if (!node_uses(context, candidate->attention.value, *axis))
            count = TIMES(count, axis_extent(*axis));
    return count;
}

static Node *has_many_keys(const Attention *attention) {
    return AT_LEAST(axis_extent(attention->key_axis), FEWEST_UNCHECKED_KEYS);
}

/* Narrows the range by a comparison, if that outcome of it hides keys. */
static void apply_limit(Bounding *bounding, const KeyLimit *limit, bool outcome) {
    Context *context = limit->limit->context;
    Attention *attention = &bounding->candidate->attention;
    Node *score = hidden_score(context, attention, limit->comparison, outcome);
    if (!score)
        return;
    bool always_hides = hides_at(attention, score, ORDINARY_DOT) && hides_at(attention, score, -ORDINARY_DOT);
    Node *applies =
        simplify(context, always_hides ? OR(bounding->is_checked, has_many_keys(attention)) : bounding->is_checked);
    if (node_is_integer(applies, 0))
        return;
    if (limit->is_end != outcome)
        attention->end_key = LEAST(attention->end_key, SELECT(applies, limit->limit, axis_extent(attention->key_axis)));
    else
        attention->first_key = GREATEST(attention->first_key, SELECT(applies, limit->limit, 0));
    Node *ceiling = ceiling_of(bounding, score);
    ceiling = always_hides ? ceiling : SELECT(applies, ceiling, -INFINITY);
    bounding->ceiling = bounding->ceiling ? GREATEST(bounding->ceiling, ceiling) : ceiling;
}

void limit_keys(AttentionMatch *candidate, Steps *steps) {
    Context *context = candidate->graph->context;
    Attention *attention = &candidate->attention;
    Node *is_checked = simplify(context, AT_LEAST(count_queries(context, candidate), FEWEST_CHECKING_QUERIES));
    Bounding bounding = {candidate, steps, .is_checked = is_checked};
    attention->first_key = make_index(context, 0);
    attention->end_key = axis_extent(attention->key_axis);
    KeyLimits limits = find_key_limits(context, attention->score, attention->key_axis);
    LIST_FOR_EACH (limit, &limits)
        for (int outcome = false; outcome <= true; outcome++)
            apply_limit(&bounding, limit, outcome);
    if (!bounding.ceiling)
        return;
    Node *largest_value = greatest_magnitude(&bounding, attention->value);
    Node *zero_or_nan = SELECT(is_checked, MINUS(largest_value, largest_value), 0);
    Node *exponent = simplify(context, PLUS(MINUS(bounding.ceiling, attention->maximum), zero_or_nan));
    attention->needs_all = NOT(LESS(exponent, VANISHING_EXPONENT));
    attention->first_key = simplify(context, attention->first_key);
    attention->end_key = simplify(context, attention->end_key);
}

SkipTest skip_test_given(const Attention *attention, Node *maximum, Node *factors, Node *values) {
    Context *context = maximum->context;
    Node *needs_all = node_replace(context, attention->needs_all, attention->maximum, maximum);
    Node *takes_bounds = make_bool(context, false);
    NodeList bounds = node_collect(context, needs_all, NODE_REDUCE);
    LIST_FOR_EACH (bound, &bounds) {
        takes_bounds = OR(takes_bounds, GREATER(axis_extent(item_of(reduce_axes(*bound), 0)), 0));
        needs_all = node_replace(context, needs_all, MINUS(*bound, *bound), MINUS(values, values));
        needs_all = node_replace(context, needs_all, *bound, factors);
    }
    return (SkipTest){needs_all, simplify(context, takes_bounds)};
}
