/* A product's tile takes its rows along the last axis that its panel does not depend on. If that is short, and cannot
 * be joined with those before it, each tile has a row or two and waits for its loads. So such an axis goes first. With
 * a small batch `b` and a long sequence `s`:
 *
 *     for s, b, j: y[s, b, j] = sum(k: x[b, s, k] * w[k, j])    =>    for b, s, j: the same
 */
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { FEW_ROWS = 4, MANY_ROWS = 16 };

static bool has_few_rows(Context *context, Node *stage) {
    Product product;
    return stage_is_product(context, stage, &product) && product.row_axis &&
           estimate_size(context, axis_extent(product.row_axis)) <= FEW_ROWS;
}

static Node *with_axis_first(Context *context, Node *stage, Node *first) {
    NodeList axes = {0};
    LIST_PUSH(context->arena, &axes, first);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (*axis != first)
            LIST_PUSH(context->arena, &axes, *axis);
    return node_with(context, stage, STAGE_AXES, make_list(context, LIST_ITEMS(&axes)));
}

void order_rows(Graph *graph, Value *value) {
    Context *context = graph->context;
    Product product;
    /* A lazy stage's condition must be the same for all rows of a tile. */
    if (graph->machine->is_gpu || stage_plan(value->stage, PLAN_LAZY))
        return;
    if (!has_few_rows(context, value->stage) || !has_few_rows(context, stage_merge_axes(context, value->stage)))
        return;
    stage_is_product(context, value->stage, &product);
    Node *ordered = with_axis_first(context, value->stage, product.row_axis);
    bool has_rows = stage_is_product(context, stage_merge_axes(context, ordered), &product) && product.row_axis;
    if (has_rows && estimate_size(context, axis_extent(product.row_axis)) >= MANY_ROWS)
        value->stage = ordered;
}
