/* On a GPU, a team of threads computes each result of a product with few rows, and it can take two sums as well as one.
 * So such a product is inlined into the next if only that reads it, once for each element. Fusion cannot do this, since
 * a layout is planned for one reduction.
 *
 *     gate[i] = sum(k: x[k] * a[i, k])
 *     y[i] = silu(gate[i]) * sum(k: x[k] * b[i, k])    =>    y[i] = silu(sum(k: ...)) * sum(k: x[k] * b[i, k])
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/walk.h"
#include "core/plan/export/export.h"

#include <math.h>

enum {
    MOST_DEPTH_RATIO = 4, /* The team's size is chosen for one of the sums. */
};

static bool is_thin_product(Context *context, const Value *value) {
    Node *stage = value->stage;
    Contraction contraction;
    bool is_plain = !value->traits.is_irregular && !value->band.whole && !stage_plan(stage, PLAN_WHERE);
    if (!is_plain || may_fail(stage) || !find_contraction(context, stage, stage_reduce(stage), &contraction))
        return false;
    double left = estimate_points(context, contraction.own_axes[LEFT]);
    return fmin(left, estimate_points(context, contraction.own_axes[RIGHT])) < SHORTEST_TILED_SIDE;
}

static bool have_like_work(Context *context, const Node *first, const Node *second) {
    double ratio = estimate_points(context, stage_reduce_axes(context, first)) /
                   estimate_points(context, stage_reduce_axes(context, second));
    return count_points(context, stage_axes(first)) == count_points(context, stage_axes(second)) &&
           fmax(ratio, 1 / ratio) <= MOST_DEPTH_RATIO;
}

/* The user's only LOAD of the value, if each of its points makes that once; or else NULL. */
static Node *find_plain_load(Context *context, const Value *user, const Value *value) {
    Node *expression = stage_value(user->stage), *found = NULL;
    NodeList loads = loads_in(context, expression), guards = node_collect(context, expression, NODE_IF_THEN_ELSE);
    LIST_FOR_EACH (load, &loads) {
        if ((*load)->operands[LOAD_BUFFER] != value->buffer)
            continue;
        if (found || address_of(*load)->summary)
            return NULL;
        found = *load;
    }
    LIST_PUSH(context->arena, &guards, stage_reduce(user->stage));
    return node_uses(context, make_list(context, LIST_ITEMS(&guards)), value->buffer) ? NULL : found;
}

static bool merge_into(Context *context, const Value *value, Value *user) {
    bool may_move = !value->is_pinned && value->segment == user->segment;
    bool are_thin = may_move && is_thin_product(context, value) && is_thin_product(context, user);
    if (!are_thin || !have_like_work(context, value->stage, user->stage))
        return false;
    Node *axes = stage_axes(value->stage), *load = find_plain_load(context, user, value);
    if (!load || address_of(value->stage) != point_number(context, axes))
        return false;
    Node *indices = unflatten_offset(context, extents_of(context, axes), address_of(load));
    Node *inlined = node_substitute(context, stage_value(value->stage), axes->operands, indices->operands, axes->count);
    Node *stage = node_replace(context, user->stage, load, simplify(context, inlined));
    user->stage = node_with(context, stage, STAGE_PLAN, NULL);
    user->traits.is_irregular = true;
    return true;
}

void merge_thin_products(Graph *graph) {
    Step *previous = NULL; /* The last that needs a kernel. */
    for (size_t i = 0; i < graph->steps.count; i++) {
        Step *step = &graph->steps.items[i];
        if (step_needs_no_kernel(step))
            continue;
        bool is_only_reader = previous && previous->value && step->value && previous->value->last_read == i;
        if (is_only_reader && merge_into(graph->context, previous->value, step->value))
            previous->value = NULL;
        previous = step;
    }
    size_t kept = 0;
    LIST_FOR_EACH (step, &graph->steps)
        if (step->value || step->statement || step->bands)
            graph->steps.items[kept++] = *step;
    graph->steps.count = kept;
}
