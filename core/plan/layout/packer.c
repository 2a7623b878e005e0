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

Node *packer_hoist_rows(Packer *packer, Node *expression, const Node *inner_axes) {
    Context *context = packer->graph->context;
    NodeList axes = {0};
    NODE_FOR_EACH (axis, stage_axes(packer->value->stage))
        if (node_uses(context, expression, *axis))
            LIST_PUSH(context->arena, &axes, *axis);
    node_list_append(context, &axes, inner_axes);
    Value *copy = packer_add(packer, &axes, expression);
    copy->is_hoisted = true;
    Node *address =
        flatten_indices(context, buffer_shape(copy->buffer), copy->stage->operands[STAGE_INDICES]->operands);
    return make_load(context, copy->buffer, &address, 1);
}

Node *packer_hoist(Packer *packer, Node *expression) {
    return packer_hoist_rows(packer, expression, make_list(packer->graph->context, NULL, 0));
}
