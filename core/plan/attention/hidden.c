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

enum { SHORTEST_CHUNK = 16, MOST_CHUNKS = 64, LONGEST_UNCHUNKED = 512 };

/* The greatest dot or bias of ordinary numbers: this, or that many times the greatest score that the row sees. */
#define ORDINARY_DOT 1e8
#define ORDINARY_SPREAD 1e4

typedef struct {
    AttentionMatch *candidate;
    Steps *steps;
    Node *is_checked;  /* The condition under which magnitudes are found. */
    Node *largest_dot; /* Once it is needed. */
    Map biases;        /* Their bounds. */
    Node *ceiling;     /* No score that is left out is greater. NaN if one may be NaN, and NULL if there is none. */
} Bounding;

/* Adds a stage over the axes, and returns a load of it. */
static Node *add_stage(const Bounding *bounding, const NodeList *axes, Node *expression) {
    const AttentionMatch *candidate = bounding->candidate;
    Context *context = expression->context;
    Value *value =
        graph_add_stage(candidate->graph, candidate->result, make_list(context, LIST_ITEMS(axes)), expression);
    LIST_PUSH(context->arena, bounding->steps, (Step){.value = value});
    return make_load(context, value->buffer, LIST_ITEMS(axes));
}

/* The heads are too few to keep threads busy, so a long maximum is first taken over chunks of its first axis. The last
 * element stands in for those past it. */
static Node *maximum_of_chunks(const Bounding *bounding, NodeList kept, NodeList reduced, Node *term) {
    Context *context = term->context;
    Node *axis = reduced.items[0], *extent = axis_extent(axis);
    Node *chunks = simplify(context, LEAST(CEILING_QUOTIENT(extent, SHORTEST_CHUNK), MOST_CHUNKS));
    Node *length = simplify(context, GREATEST(CEILING_QUOTIENT(extent, MOST_CHUNKS), SHORTEST_CHUNK));
    Node *chunk = make_axis(context, "chunk", chunks), *again = make_axis(context, "chunk", chunks);
    reduced.items[0] = make_axis(context, axis->name, length);
    Node *position = LEAST(PLUS(TIMES(chunk, length), reduced.items[0]), MINUS(extent, 1));
    term = node_replace(context, term, axis, position);
    LIST_PUSH(context->arena, &kept, chunk);
    Node *each = add_stage(bounding, &kept, REDUCE(NODE_MAXIMUM, make_list(context, LIST_ITEMS(&reduced)), term));
    return REDUCE(NODE_MAXIMUM, MAKE(context, NODE_LIST, again), node_replace(context, each, chunk, again));
}

/* The term's greatest value in the row's batch; minus infinity unless that is to be checked. */
static Node *greatest_in_batch(const Bounding *bounding, Node *term) {
    const AttentionMatch *candidate = bounding->candidate;
    const Attention *attention = &candidate->attention;
    Context *context = term->context;
    NodeList axes = {0}, kept = {0}, reduced = {0};
    LIST_PUSH(context->arena, &axes, attention->key_axis);
    node_list_append(context, &axes, stage_axes(candidate->result->stage));
    LIST_PUSH(context->arena, &axes, attention->feature_axis);
    LIST_FOR_EACH (axis, &axes) {
        if (!node_uses(context, term, *axis))
            continue;
        if (*axis != attention->key_axis && node_uses(context, attention->key, *axis) &&
            node_uses(context, attention->value, *axis)) {
            LIST_PUSH(context->arena, &kept, *axis);
            continue;
        }
        Node *extent = reduced.count ? axis_extent(*axis) : SELECT(bounding->is_checked, axis_extent(*axis), 0);
        LIST_PUSH(context->arena, &reduced, make_axis(context, (*axis)->name, extent));
        term = node_replace(context, term, *axis, reduced.items[reduced.count - 1]);
    }
    if (!reduced.count)
        return term;
    Node *greatest = REDUCE(NODE_MAXIMUM, make_list(context, LIST_ITEMS(&reduced)), term);
    if (candidate->graph->machine->is_gpu) /* A stage would be a launch. */
        return greatest;
    bool may_be_long = reduced.count > 1 && bounds_of(context, axis_extent(reduced.items[0])).high > LONGEST_UNCHUNKED;
    return add_stage(bounding, &kept, may_be_long ? maximum_of_chunks(bounding, kept, reduced, term) : greatest);
}

static Node *greatest_magnitude(const Bounding *bounding, Node *factor) {
    return greatest_in_batch(bounding, MATH(ABS, factor));
}

/* What a hidden dot or bias is taken not to exceed if nothing is checked. */
static Node *ordinary_bound(const Bounding *bounding, DataType dtype) {
    Node *maximum = CAST(dtype, MATH(ABS, bounding->candidate->attention.maximum));
    return GREATEST(TIMES(maximum, ORDINARY_SPREAD), ORDINARY_DOT);
}

static Node *bound_dot(void *state) {
    const double rounding_margin = 2;
    Bounding *bounding = state;
    const Attention *attention = &bounding->candidate->attention;
    if (bounding->largest_dot)
        return bounding->largest_dot;
    Node *term = TIMES(greatest_magnitude(bounding, attention->query), greatest_magnitude(bounding, attention->key));
    Node *terms = CAST(term->dtype, axis_extent(attention->feature_axis));
    return bounding->largest_dot = SELECT(bounding->is_checked, TIMES(term, TIMES(terms, rounding_margin)),
                                          ordinary_bound(bounding, term->dtype));
}

static Node *bound_bias(void *state, Node *bias) {
    Bounding *bounding = state;
    if (!map_get(&bounding->biases, bias))
        map_put(&bounding->biases, bias,
                SELECT(bounding->is_checked, greatest_in_batch(bounding, bias), ordinary_bound(bounding, bias->dtype)));
    return map_get(&bounding->biases, bias);
}

static Node *assumed_dot(void *state) {
    return state;
}

static Node *assumed_bias(void *state, Node *bias) {
    return CAST(bias->dtype, (Node *)state);
}

/* A bias is bounded over all keys. So it must not have lost a guard, as it would if that held the comparison. A GPU
 * has only its own bounds on the operands. */
static bool can_bound_biases(const AttentionMatch *candidate, Node *comparison) {
    Context *context = comparison->context;
    NodeList choices = node_collect(context, candidate->attention.score, NODE_IF_THEN_ELSE);
    LIST_FOR_EACH (choice, &choices)
        if ((*choice)->summary & HAS_LOAD && node_uses(context, (*choice)->operands[CHOICE_CONDITION], comparison))
            return false;
    return !candidate->graph->machine->is_gpu;
}

/* Whether the score hides its keys if no dot or bias is above `largest`. */
static bool hides_at(const AttentionMatch *candidate, const KeyLimit *limit, Node *score, double largest) {
    Context *context = score->context;
    Node *dot = candidate->attention.dot;
    ScoreBounds assumed = {dot, assumed_dot, can_bound_biases(candidate, limit->comparison) ? assumed_bias : NULL,
                           make_float(context, dot->dtype, largest)};
    Node *ceiling = score_ceiling(&assumed, score);
    const Node *value = ceiling ? evaluate_scalar(context, ceiling) : NULL;
    return value && value->value.real <= HIDING_SCORE;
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
    Node *score = score_given(attention, limit->comparison, outcome);
    if (!hides_at(bounding->candidate, limit, score, 0))
        return;
    bool always_hides = hides_at(bounding->candidate, limit, score, ORDINARY_DOT);
    Node *applies =
        simplify(context, always_hides ? OR(bounding->is_checked, has_many_keys(attention)) : bounding->is_checked);
    if (node_is_integer(applies, 0))
        return;
    if (limit->is_end != outcome)
        attention->end_key = LEAST(attention->end_key, SELECT(applies, limit->limit, axis_extent(attention->key_axis)));
    else
        attention->first_key = GREATEST(attention->first_key, SELECT(applies, limit->limit, 0));
    Node *ceiling = score_ceiling(&(ScoreBounds){attention->dot, bound_dot, bound_bias, bounding}, score);
    ceiling = always_hides ? ceiling : SELECT(applies, ceiling, -INFINITY);
    bounding->ceiling = bounding->ceiling ? GREATEST(bounding->ceiling, ceiling) : ceiling;
}

void limit_keys(AttentionMatch *candidate, Steps *steps) {
    Context *context = candidate->graph->context;
    Attention *attention = &candidate->attention;
    Node *is_checked = simplify(context, AT_LEAST(count_queries(context, candidate), FEWEST_CHECKING_QUERIES));
    Bounding bounding = {candidate, steps, .is_checked = is_checked, .biases.arena = context->arena};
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
