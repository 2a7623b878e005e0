/* Making and finding the values of a graph. */
#include "core/plan/graph.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"

Value *graph_add_value(Graph *graph, DataType dtype, Node *shape) {
    Value *value = ARENA_NEW(graph->context->arena, Value, 1);
    value->buffer = make_buffer(graph->context, NULL, dtype, shape);
    map_put(&graph->values, value->buffer, value);
    return value;
}

Value *graph_add_stage(Graph *graph, const Value *model, Node *axes, Node *expression) {
    Context *context = graph->context;
    NodeList long_axes = {0}, indices = {0};
    NODE_FOR_EACH (axis, axes) {
        LIST_PUSH(context->arena, &indices, simplify(context, *axis));
        if (indices.items[indices.count - 1] == *axis)
            LIST_PUSH(context->arena, &long_axes, *axis);
    }
    Value *value = graph_add_value(graph, expression->dtype, extents_of(context, axes));
    value->stage = MAKE(context, NODE_STAGE, value->buffer, make_list(context, LIST_ITEMS(&long_axes)),
                        make_list(context, LIST_ITEMS(&indices)), simplify(context, expression), NULL);
    value->stage->location = model->stage->location;
    value->name = model->name;
    value->segment = model->segment;
    return value;
}

Value *graph_source(const Graph *graph, const Node *load) {
    return map_get(&graph->values, load->operands[LOAD_BUFFER]);
}

Node *value_size(Context *context, const Value *value) {
    return simplify(context, make_product(context, buffer_shape(value->buffer)));
}
