/* A long reduction with few results would keep one thread busy. It becomes partial ones, and a sum of those. Their
 * number follows from the length alone, so that the result does not depend on the number of threads. */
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

/* The stage's REDUCE over one part of its first axis only. Parts begin at multiples of the alignment. */
static Node *reduce_part(Context *context, Node *stage, Node *part, int64_t alignment) {
    Node *reduce = stage_reduce(stage), *axis = item_of(reduce_axes(reduce), 0), *extent = axis_extent(axis);
    Node *units = CEILING_QUOTIENT(extent, TIMES(axis_extent(part), alignment));
    Node *length = TIMES(units, alignment);
    Node *start = TIMES(part, length);
    Node *left = GREATEST(MINUS(extent, start), 0);
    Node *inner = make_axis(context, axis->name, simplify(context, LEAST(length, left)));
    Node *piece = stage_reduce(stage_replace_axis(context, stage, axis, &inner, 1, PLUS(start, inner)));
    Node *identity = make_identity(context, (NodeKind)reduce->value.integer, reduce->dtype);
    return node_with(context, piece, REDUCE_INITIAL, identity);
}

/* The stage with a reduction of `term` over the parts in place of its own. */
static Node *combine_parts(Context *context, Node *stage, Node *part, Node *term) {
    Node *reduce = stage_reduce(stage);
    Node *total = node_with(context, reduce, REDUCE_AXES, MAKE(context, NODE_LIST, part));
    stage = node_replace(context, stage, reduce, node_with(context, total, REDUCE_SOURCE, term));
    if (stage_has_spatial_vector(stage))
        return stage;
    return stage_with_plan(context, stage, PLAN_VECTOR, stage_axes(stage)->count ? make_index(context, 0) : part);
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
    Node *part = make_axis(context, "part", count_parts(context, axis_extent(item_of(reduced, 0))));
    Node *piece = reduce_part(context, stage, part, alignment);
    NodeList axes = {0};
    LIST_PUSH(context->arena, &axes, part);
    node_list_append(context, &axes, stage_axes(stage));
    Value *partial = graph_add_stage(graph, value, make_list(context, LIST_ITEMS(&axes)), piece);
    partial->role = VALUE_COPY;
    Node *address = flatten_indices(context, buffer_shape(partial->buffer), axes.items);
    value->stage = combine_parts(context, stage, part, make_load(context, partial->buffer, &address, 1));
    return partial;
}
