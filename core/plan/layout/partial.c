/* When a CPU computes a reduction in parts (stage/parts.c): if it is long, and has too few results to share among
 * threads. The number of parts follows from the length alone, so that the result does not depend on the number of
 * threads. A GPU's schedules decide for themselves, since the number depends on their tiles. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { PARTS = 16, FEW_VECTORS = 8, PART_ALIGNMENT = 16, LONG_SUM = 1 << 18, LONGEST_PART = 1 << 14 };

/* With that many, a large matrix is packed. */
enum { FEWEST_ROWS_TO_PACK = 48 };

/* Some microseconds, beside which one more kernel costs little. */
enum { HEAVY_CYCLES = 32000 };

enum { FEWEST_PART_TERMS = 8, SMALLEST_PART_ELEMENTS = 1 << 14 };

/* A product's parts must have far fewer results than its matrix has elements. */
enum { MOST_PRODUCT_RESULTS = 1 << 13, FEWEST_PRODUCT_TERMS = 1 << 10, PRODUCT_PART_TERMS = 128 };

/* The condition under which a product is deep, and its matrix stays as it lies. A part of that fits the cache, or is at
 * least read from end to end. */
static Node *when_deep(Graph *graph, const Node *stage, const Product *product) {
    Context *context = graph->context;
    bool is_computed = product->panel->kind == NODE_LOAD && !graph_source(graph, product->panel)->is_constant;
    if (!is_computed || stage_plan(stage, PLAN_CODED) || !is_contiguous(context, product->panel, product->column_axis))
        return make_bool(context, false);
    Node *depth = count_points(context, reduce_axes(product->reduce));
    Node *elements = depth, *rows = make_index(context, 1);
    NODE_FOR_EACH (axis, stage_axes(stage)) {
        Node **count = node_uses(context, product->panel, *axis) ? &elements : &rows;
        *count = TIMES(*count, axis_extent(*axis));
    }
    Node *is_large = GREATER(elements, graph->machine->level2_bytes / dtype_bytes(product->panel->dtype));
    Node *has_few_results = AT_MOST(count_points(context, stage_axes(stage)), MOST_PRODUCT_RESULTS);
    Node *is_deep = AND(AT_LEAST(depth, FEWEST_PRODUCT_TERMS), has_few_results);
    return simplify(context, AND(AND(is_deep, is_large), LESS(rows, FEWEST_ROWS_TO_PACK)));
}

static Node *count_product_parts(Node *depth) {
    return simplify(depth->context, GREATEST(CEILING_QUOTIENT(depth, PRODUCT_PART_TERMS), PARTS));
}

/* If only the call can tell whether a product is deep, its schedule makes the parts, in scratch memory. */
static void leave_parts_to_schedule(Graph *graph, Value *value) {
    Context *context = graph->context;
    Product product;
    if (!stage_is_rectangular(context, value->stage) || !stage_is_product(context, value->stage, &product) ||
        reduce_axes(product.reduce)->count != 1)
        return;
    Node *is_deep = when_deep(graph, value->stage, &product);
    if (!is_deep->variables || is_deep->summary)
        return;
    Node *results = GREATEST(count_points(context, stage_axes(value->stage)), 1);
    Node *room = QUOTIENT(make_index(context, PARTS_BYTES / dtype_bytes(product.reduce->dtype)), results);
    Node *count = LEAST(count_product_parts(count_points(context, reduce_axes(product.reduce))), room);
    value->stage = stage_with_plan(context, value->stage, PLAN_PARTS, SELECT(is_deep, simplify(context, count), 1));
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
        return node_is_integer(when_deep(graph, stage, &product), 1);
    double cycles = estimate_cycles(context, graph->machine, stage);
    int64_t most_terms = bounds_of(context, count_points(context, reduce_axes(reduce))).high;
    if (has_few_results(graph, stage))
        return 2 * cycles > HEAVY_CYCLES || most_terms > LONG_SUM;
    return has_few_columns(graph, stage) && most_terms >= PARTS * FEWEST_PART_TERMS &&
           (cycles > HEAVY_CYCLES || most_terms > LONG_SUM);
}

/* Columns that turn out short are one part. */
static Node *count_parts(Graph *graph, const Node *stage, Node *extent) {
    Context *context = graph->context;
    if (stage_is_product(context, stage, &(Product){0}))
        return count_product_parts(extent);
    if (extent->kind == NODE_INTEGER || has_few_results(graph, stage))
        return simplify(context, GREATEST(CEILING_QUOTIENT(extent, LONGEST_PART), PARTS));
    Node *terms = count_points(context, stage_reduce_axes(context, stage));
    Node *elements = TIMES(terms, least_size(context, count_points(context, stage_axes(stage))));
    return simplify(context, GREATEST(LEAST(QUOTIENT(elements, SMALLEST_PART_ELEMENTS), PARTS), 1));
}

Value *take_partial_reductions(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *reduce = stage_reduce(value->stage);
    if (!reduce || graph->machine->is_gpu)
        return NULL;
    leave_parts_to_schedule(graph, value);
    if (!is_lopsided(graph, value->stage, reduce))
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
