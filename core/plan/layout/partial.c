/* When a CPU computes a reduction in parts (stage/parts.c): if it is long, and has too few results to share among
 * threads. The number of parts follows from the length alone, so that the result does not depend on the number of
 * threads. A GPU's schedules decide for themselves, since the number depends on their tiles. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { PARTS = 16, FEW_VECTORS = 8, PART_ALIGNMENT = 16, LONG_SUM = 1 << 18, LONGEST_PART = 1 << 14 };

/* Some microseconds, beside which one more kernel costs little. */
enum { HEAVY_CYCLES = 8 * PARALLEL_CYCLES };

enum { FEWEST_PART_TERMS = 8, SMALLEST_PART_ELEMENTS = 1 << 14 };

/* A product's parts must have far fewer results than its matrix has elements. */
enum { MOST_PRODUCT_RESULTS = 1 << 13, FEWEST_PRODUCT_TERMS = 1 << 10, PRODUCT_PART_TERMS = 128 };

/* A deep product whose matrix stays as it lies. A part of that fits the cache, or is at least read from end to end. */
static bool is_deep_product(Graph *graph, const Node *stage, const Product *product) {
    Context *context = graph->context;
    Node *results = count_points(context, stage_axes(stage)),
         *depth = count_points(context, reduce_axes(product->reduce));
    bool has_fixed_sizes = results->kind == NODE_INTEGER && depth->kind == NODE_INTEGER;
    bool is_computed = product->panel->kind == NODE_LOAD && !graph_source(graph, product->panel)->is_constant;
    if (!has_fixed_sizes || !is_computed || stage_plan(stage, PLAN_CODED))
        return false;
    double bytes = estimate_distinct(context, stage_axes(stage), product->panel) * (double)depth->value.integer *
                   (double)dtype_bytes(product->panel->dtype);
    bool is_deep = results->value.integer <= MOST_PRODUCT_RESULTS && depth->value.integer >= FEWEST_PRODUCT_TERMS;
    if (!is_deep || bytes <= graph->machine->level2_bytes)
        return false;
    return is_contiguous(context, product->panel, product->column_axis) &&
           node_is_integer(when_to_pack_in_call(graph, stage, product->panel), 0);
}

static bool has_few_results(Graph *graph, const Node *stage) {
    Node *results = count_points(graph->context, stage_axes(stage));
    int64_t lanes = stage_has_spatial_vector(stage) ? stage_lanes(graph->machine, stage) : 1;
    return results->kind == NODE_INTEGER && results->value.integer < FEW_VECTORS * lanes;
}

/* Sums of columns offer a task for each few vectors, which is too little for a mean over a large image. */
static bool has_few_columns(Graph *graph, const Node *stage) {
    int64_t lanes = stage_has_spatial_vector(stage) ? stage_lanes(graph->machine, stage) : 1;
    return lanes > 1 && axis_extent(stage_plan(stage, PLAN_VECTOR))->kind == NODE_INTEGER &&
           least_size(graph->context, count_points(graph->context, stage_axes(stage))) < PARTS * FEW_VECTORS * lanes;
}

static bool is_lopsided(Graph *graph, const Node *stage, const Node *reduce) {
    Context *context = graph->context;
    Product product;
    if (!stage_is_rectangular(context, stage))
        return false;
    if (stage_is_product(context, stage, &product))
        return is_deep_product(graph, stage, &product);
    double cycles = estimate_cycles(context, graph->machine, stage);
    int64_t most_terms = bounds_of(context, count_points(context, reduce_axes(reduce))).high;
    if (has_few_results(graph, stage))
        return cycles > 4 * PARALLEL_CYCLES || most_terms > LONG_SUM;
    return has_few_columns(graph, stage) && most_terms >= PARTS * FEWEST_PART_TERMS &&
           (cycles > HEAVY_CYCLES || most_terms > LONG_SUM);
}

/* Columns that turn out short are one part. */
static Node *count_parts(Graph *graph, const Node *stage, Node *extent) {
    Context *context = graph->context;
    if (stage_is_product(context, stage, &(Product){0}))
        return simplify(context, GREATEST(CEILING_QUOTIENT(extent, PRODUCT_PART_TERMS), PARTS));
    if (extent->kind == NODE_INTEGER || has_few_results(graph, stage))
        return simplify(context, GREATEST(CEILING_QUOTIENT(extent, LONGEST_PART), PARTS));
    Node *terms = count_points(context, stage_reduce_axes(context, stage));
    Node *elements = TIMES(terms, least_size(context, count_points(context, stage_axes(stage))));
    return simplify(context, GREATEST(LEAST(QUOTIENT(elements, SMALLEST_PART_ELEMENTS), PARTS), 1));
}

Value *take_partial_reductions(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *reduce = stage_reduce(value->stage);
    if (!reduce || graph->machine->is_gpu || !is_lopsided(graph, value->stage, reduce))
        return NULL;
    Node *stage = stage_merge_axes(context, value->stage), *reduced = stage_reduce_axes(context, stage);
    int64_t alignment = reduced->count == 1 && !stage_has_spatial_vector(stage) ? PART_ALIGNMENT : 1;
    if (bounds_of(context, axis_extent(item_of(reduced, 0))).high < PARTS * alignment || reduced->summary)
        return NULL;
    Node *axis = item_of(reduced, 0);
    Cut cut = {axis, count_parts(graph, stage, axis_extent(axis)), alignment};
    ReductionParts parts = split_reduction(context, stage, stage_reduce(stage), cut);
    Value *partial = graph_add_stage(graph, value, stage_axes(parts.partial), stage_value(parts.partial));
    partial->role = VALUE_COPY;
    value->stage = stage_with_dot(context, node_replace(context, parts.total, parts.buffer, partial->buffer), NULL);
    Node *vector = stage_axes(stage)->count ? make_index(context, 0) : parts.part;
    if (!stage_has_spatial_vector(stage))
        value->stage = stage_with_plan(context, value->stage, PLAN_VECTOR, vector);
    return partial;
}
