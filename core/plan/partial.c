/* A long reduction with few results would keep one thread busy. It becomes a fixed number of partial ones, and a sum of
 * those: fixed, so that the result does not depend on the number of threads. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

enum { PARTS = 16, FEW_VECTORS = 8, PART_ALIGNMENT = 16, LONG_SUM = 1 << 18 };

static bool is_lopsided(Graph *graph, const Node *stage, const Node *reduce) {
    Context *context = graph->context;
    Node *results = count_points(context, stage_axes(stage)), *depth = count_points(context, reduce_axes(reduce));
    int lanes =
        node_index_of(stage_axes(stage), stage_plan(stage, PLAN_VECTOR)) >= 0 ? stage_lanes(graph->machine, stage) : 1;
    Product product;
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (node_uses(context, depth, *axis))
            return false;
    return results->kind == NODE_INTEGER && results->value.integer < (int64_t)FEW_VECTORS * lanes &&
           !stage_is_product(context, stage, &product) &&
           (estimate_cycles(context, graph->machine, stage) > 4 * PARALLEL_CYCLES ||
            bounds_of(context, depth).high > LONG_SUM);
}

Value *take_partial_reductions(Graph *graph, Value *value) {
    Context *context = graph->context;
    if (!stage_reduce(value->stage) || value->is_copy || graph->machine->is_gpu ||
        !is_lopsided(graph, value->stage, stage_reduce(value->stage)))
        return NULL;
    Node *stage = stage_merge_axes(context, value->stage), *reduce = stage_reduce(stage);
    Node *axis = reduce_axes(reduce)->operands[0], *extent = axis_extent(axis);
    int64_t alignment = reduce_axes(reduce)->count == 1 ? PART_ALIGNMENT : 1;
    if (bounds_of(context, extent).high < PARTS * alignment || reduce_axes(reduce)->summary)
        return NULL;
    Node *part = make_axis(context, "part", make_index(context, PARTS));
    Node *length =
        make_with_integer(context, NODE_MULTIPLY,
                          make_ceiling_divide(context, extent, make_index(context, PARTS * alignment)), alignment);
    Node *start = make_multiply(context, part, length),
         *left = make_with_integer(context, NODE_MAXIMUM, make_subtract(context, extent, start), 0);
    Node *inner = make_axis(context, axis->name, simplify(context, make_binary(context, NODE_MINIMUM, length, left)));
    Node *piece = stage_reduce(stage_replace_axis(context, stage, axis, &inner, 1, make_add(context, start, inner)));
    piece = node_with(context, piece, REDUCE_INITIAL,
                      make_identity(context, (NodeKind)reduce->value.integer, reduce->dtype));

    NodeList axes = {0};
    LIST_PUSH(context->arena, &axes, part);
    node_list_append(context, &axes, stage_axes(stage));
    Value *partial = graph_add_stage(graph, value, make_list(context, LIST_ITEMS(&axes)), piece);
    partial->is_copy = true;
    Node *load =
        make_load(context, partial->buffer, NODES(flatten_indices(context, buffer_shape(partial->buffer), axes.items)));
    Node *total = node_with(context, node_with(context, reduce, REDUCE_AXES, MAKE(context, NODE_LIST, part)),
                            REDUCE_SOURCE, load);
    value->stage = node_replace(context, stage, reduce, total);
    if (node_index_of(stage_axes(stage), stage_plan(stage, PLAN_VECTOR)) < 0)
        value->stage = stage_with_plan(context, value->stage, PLAN_VECTOR,
                                       stage_axes(stage)->count ? make_index(context, 0) : part);
    return partial;
}
