/* When a CPU computes a reduction in parts (stage/parts.c): if it is long, and has too few results to share among
 * threads. The number of parts follows from the length alone, so that the result does not depend on the number of
 * threads. A GPU's schedules decide for themselves, since the number depends on their tiles. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { PARTS = 16, FEW_VECTORS = 8, PART_ALIGNMENT = 16, LONG_SUM = 1 << 18, LONGEST_PART = 1 << 14 };

/* Some tens of microseconds, beside which one more kernel costs little. */
enum { HEAVY_CYCLES = 32 * PARALLEL_CYCLES };

static bool is_lopsided(Graph *graph, const Node *stage, const Node *reduce) {
    Context *context = graph->context;
    Node *results = count_points(context, stage_axes(stage)), *depth = count_points(context, reduce_axes(reduce));
    if (!stage_is_rectangular(context, stage))
        return false;
    int64_t lanes = stage_has_spatial_vector(stage) ? stage_lanes(graph->machine, stage) : 1;
    if (stage_is_product(context, stage, &(Product){0}))
        return false;
    double cycles = estimate_cycles(context, graph->machine, stage);
    if (results->kind == NODE_INTEGER && results->value.integer < FEW_VECTORS * lanes)
        return cycles > 4 * PARALLEL_CYCLES || bounds_of(context, depth).high > LONG_SUM;
    /* Sums of columns offer a task for each few vectors, which is too little for a mean over a large image. */
    int64_t columns = estimate_size(context, results);
    bool has_few_tasks = lanes > 1 && columns < PARTS * FEW_VECTORS * lanes;
    return has_few_tasks && cycles > HEAVY_CYCLES && estimate_size(context, depth) > columns;
}

static Node *count_parts(Context *context, Node *extent) {
    Node *count = CEILING_QUOTIENT(extent, LONGEST_PART);
    return simplify(context, GREATEST(count, PARTS));
}

Value *take_partial_reductions(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *reduce = stage_reduce(value->stage);
    if (!reduce || graph->machine->is_gpu || !is_lopsided(graph, value->stage, reduce))
        return NULL;
    Node *stage = stage_merge_axes(context, value->stage), *reduced = stage_reduce_axes(context, stage);
    int64_t alignment = reduced->count == 1 ? PART_ALIGNMENT : 1;
    if (bounds_of(context, axis_extent(item_of(reduced, 0))).high < PARTS * alignment || reduced->summary)
        return NULL;
    Node *axis = item_of(reduced, 0);
    Cut cut = {axis, count_parts(context, axis_extent(axis)), alignment};
    ReductionParts parts = split_reduction(context, stage, stage_reduce(stage), cut);
    Value *partial = graph_add_stage(graph, value, stage_axes(parts.partial), stage_value(parts.partial));
    partial->role = VALUE_COPY;
    value->stage = node_replace(context, parts.total, parts.buffer, partial->buffer);
    Node *vector = stage_axes(stage)->count ? make_index(context, 0) : parts.part;
    if (!stage_has_spatial_vector(stage))
        value->stage = stage_with_plan(context, value->stage, PLAN_VECTOR, vector);
    return partial;
}
