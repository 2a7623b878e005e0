/* Values that are made on the side, for one stage to read. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

Value *packer_add(Packer *packer, const NodeList *axes, Node *expression) {
    Graph *graph = packer->graph;
    Value *copy = graph_add_stage(graph, packer->value, make_list(graph->context, LIST_ITEMS(axes)), expression);
    copy->name = "pack";
    copy->is_copy = copy->constant = true;
    NodeList loads = loads_in(graph->context, expression);
    LIST_FOR_EACH (load, &loads)
        copy->constant &= graph_source(graph, *load)->constant;
    LIST_PUSH(graph->context->arena, &packer->copies, copy);
    return copy;
}

/* Gives the value one last dimension, with padding, for all of the inner axes. */
static void join_row(Graph *graph, Value *value, const Node *inner_axes, int64_t padding) {
    Context *context = graph->context;
    NodeList sizes = {0}, indices = {0};
    node_list_append(context, &sizes, buffer_shape(value->buffer));
    node_list_append(context, &indices, value->stage->operands[STAGE_INDICES]);
    indices.count = sizes.count -= inner_axes->count;
    LIST_PUSH(context->arena, &sizes, PLUS(count_points(context, inner_axes), padding));
    LIST_PUSH(context->arena, &indices, point_number(context, inner_axes));
    value->buffer = node_with(context, value->buffer, BUFFER_SHAPE, make_shape(context, LIST_ITEMS(&sizes)));
    value->stage = node_with(context, value->stage, STAGE_BUFFER, value->buffer);
    value->stage = node_with(context, value->stage, STAGE_INDICES, make_list(context, LIST_ITEMS(&indices)));
    map_put(&graph->values, value->buffer, value);
}

Node *packer_hoist_rows(Packer *packer, Node *expression, const Node *inner_axes, int64_t padding) {
    Context *context = packer->graph->context;
    NodeList axes = {0};
    NODE_FOR_EACH (axis, stage_axes(packer->value->stage))
        if (node_uses(context, expression, *axis))
            LIST_PUSH(context->arena, &axes, *axis);
    node_list_append(context, &axes, inner_axes);
    Value *copy = packer_add(packer, &axes, expression);
    copy->is_hoisted = true;
    if (padding)
        join_row(packer->graph, copy, inner_axes, padding);
    Node *address =
        flatten_indices(context, buffer_shape(copy->buffer), copy->stage->operands[STAGE_INDICES]->operands);
    return make_load(context, copy->buffer, &address, 1);
}

Node *packer_hoist(Packer *packer, Node *expression) {
    return packer_hoist_rows(packer, expression, make_list(packer->graph->context, NULL, 0), 0);
}
