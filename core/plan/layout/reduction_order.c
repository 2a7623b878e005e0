/* Orders a reduction's loops so that they follow the memory which they read, with the longest stride outermost. For
 * a convolution of an image whose channels come last:
 *
 *     sum(c, r, s: x[h + r, w + s, c] * ...)    =>    sum(r, s, c: ...)
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

#include <math.h>

enum { SHORT_LOOP = 5, LONG_LOOP = 16 };

/* The load whose order the loops should follow: the first that is not of a constant. */
static Node *leading_load(Graph *graph, const Node *stage, Node *reduce) {
    Product product;
    bool is_product = stage_is_product(graph->context, stage, &product);
    NodeList loads = loads_in(graph->context, is_product ? product.broadcast : reduce);
    LIST_FOR_EACH (load, &loads)
        if (!graph_source(graph, *load)->is_constant)
            return *load;
    return loads.count ? loads.items[0] : NULL;
}

static bool has_short_run(Context *context, const Node *reduce, Node *load) {
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        if (is_contiguous(context, load, *axis) && estimate_size(context, axis_extent(*axis)) <= SHORT_LOOP)
            return true;
    return false;
}

/* Whether the load's vectors are runs of memory, or for a window with a short stride, are picked from such runs. */
static bool runs_along_taps(Context *context, const Node *stage, Node *load, Node *vector) {
    Node *step = stride_of(context, address_of(load), vector);
    int64_t longest = stage_dot(stage) ? 1 : LONGEST_SHUFFLED_STRIDE;
    return node_is(step, NODE_INTEGER) && step->value.integer >= 1 && step->value.integer <= longest;
}

/* Larger is further out. Loops follow the load's strides, with two exceptions. */
static double loop_rank(Context *context, const Node *stage, Node *load, Node *axis) {
    Node *vector = stage_plan(stage, PLAN_VECTOR), *stride = stride_of(context, address_of(load), axis);
    if (axis == vector)
        return -1;
    /* A tap that moves along the vectors shares no loads with its neighbours, so it goes outermost. That leaves the
     * innermost place to one whose loads neighbouring rows share. */
    if (!stride || (node_is_integer(stride, 1) && runs_along_taps(context, stage, load, vector)))
        return INFINITY;
    /* A product's innermost loop should be long. */
    Product product;
    if (stage_is_product(context, stage, &product) && estimate_size(context, axis_extent(axis)) >= LONG_LOOP &&
        has_short_run(context, product.reduce, load))
        return 0;
    return fabs((double)estimate_size(context, stride));
}

/* A loop stays inside one that its extent depends on. */
static bool belongs_outside(Context *context, const Node *stage, Node *load, Node *axis, Node *other) {
    return !node_uses(context, axis, other) &&
           loop_rank(context, stage, load, axis) > loop_rank(context, stage, load, other);
}

void order_reduction(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *stage = value->stage, *reduce = stage_reduce(stage);
    Node *load = reduce ? leading_load(graph, stage, reduce) : NULL;
    if (!load || reduce_axes(reduce)->count < 2 || stage_plan(stage, PLAN_CODED))
        return;
    const Node *old = reduce_axes(reduce);
    Node **axes = ARENA_NEW(context->arena, Node *, old->count);
    for (size_t i = 0; i < old->count; i++) {
        size_t at = i;
        for (; at > 0 && belongs_outside(context, stage, load, old->operands[i], axes[at - 1]); at--)
            axes[at] = axes[at - 1];
        axes[at] = old->operands[i];
    }
    Node *ordered = node_with(context, reduce, REDUCE_AXES, make_list(context, axes, old->count));
    value->stage = node_replace(context, stage, reduce, ordered);
}
