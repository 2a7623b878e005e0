/* Finds the windows whose padding adds nothing. Such a term is zero times a weight, so if the weights are finite,
 * leaving it out changes no bit of the sum. The plan then has PLAN_SKIPS. In
 *
 *     padded[i] = 36 <= i < 56 ? x[i - 36] : 0
 *     y[i]      = sum(tap < 3: padded[i + 36 * tap] * w[tap])
 *
 * that is two terms of three. A schedule can tell which they are once fuse.c has inlined the padding. */
#include "core/plan/graph.h"
#include "core/plan/product/product.h"

/* Whether a factor reads learned weights, which are finite, through nothing but moves and casts. */
static bool is_finite(Graph *graph, Node *factor) {
    for (factor = uncast(factor); factor->kind == NODE_LOAD && dtype_is_float(factor->dtype);) {
        const Value *source = graph_source(graph, factor);
        if (!source->is_constant || !source->stage)
            return source->is_constant && is_learned(graph, source);
        factor = uncast(stage_value(source->stage));
    }
    return false;
}

static bool loads_padding(const Graph *graph, Node *factor) {
    const Value *source = uncast(factor)->kind == NODE_LOAD ? graph_source(graph, uncast(factor)) : NULL;
    return source && source->stage && pads_with_zeros(stage_value(source->stage));
}

static bool has_idle_padding(Graph *graph, const Node *stage) {
    Contraction sum;
    if (!find_contraction(graph->context, stage, stage_reduce(stage), &sum) ||
        !is_sum_from_zero(graph->context, sum.reduce))
        return false;
    Node *left = sum.factors[LEFT], *right = sum.factors[RIGHT];
    return (loads_padding(graph, left) && is_finite(graph, right)) ||
           (loads_padding(graph, right) && is_finite(graph, left));
}

void mark_idle_padding(Graph *graph) {
    LIST_FOR_EACH (step, &graph->steps) {
        Value *value = step->value;
        if (!value || value->is_constant || value->traits.is_irregular || stage_plan(value->stage, PLAN_CODED))
            continue;
        if (has_idle_padding(graph, value->stage))
            value->stage = stage_with_plan(graph->context, value->stage, PLAN_SKIPS, make_bool(graph->context, true));
    }
}
