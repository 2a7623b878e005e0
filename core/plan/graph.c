/* Making and finding the values of a graph. */
#include "core/plan/graph.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"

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
    value->binding = model->binding;
    value->note = model->note;
    value->segment = model->segment;
    return value;
}

Node *graph_axis(Graph *graph, const char *role, size_t position, Node *extent) {
    Context *context = graph->context;
    Map *axes = &graph->shared->axes;
    Node *key = MAKE(context, NODE_LIST, make_string(context, role), make_index(context, (int64_t)position), extent);
    Node *axis = map_get(axes, key);
    if (!axis)
        map_put(axes, key, axis = make_axis(context, role, extent));
    return axis;
}

Value *graph_source(const Graph *graph, const Node *load) {
    return map_get(&graph->values, load->operands[LOAD_BUFFER]);
}

/* Two weights that can be replaced stay two, even while their values are equal. */
WeightUsage *graph_weight(Graph *graph, const Node *constant) {
    const TensorData *tensor = constant->value.tensor;
    const Hash *key = hash_equal(tensor->role, (Hash){0}) ? &tensor->hash : &tensor->role;
    WeightUsage *weight = map_get_bytes(&graph->shared->weights, key, sizeof *key);
    if (!weight)
        map_put_bytes(&graph->shared->weights, key, sizeof *key,
                      weight = ARENA_NEW(graph->context->arena, WeightUsage, 1));
    return weight;
}

Node *graph_largest_load(const Graph *graph, Node *expression) {
    Context *context = graph->context;
    NodeList loads = loads_in(context, expression);
    Node *largest = NULL;
    int64_t most = -1;
    LIST_FOR_EACH (load, &loads) {
        int64_t size = estimate_size(context, value_size(context, graph_source(graph, *load)));
        if (size > most) {
            most = size;
            largest = *load;
        }
    }
    return largest;
}

Node *graph_origin(Graph *graph, const Value *value) {
    while (value && value->is_constant && value->stage) {
        Node *load = graph_largest_load(graph, stage_value(value->stage));
        value = load ? graph_source(graph, load) : NULL;
    }
    return value && node_is(value->tensor, NODE_CONSTANT) && value->fold.is_from_weights ? value->tensor : NULL;
}

Node *value_at(Context *context, const Value *value, const Node *load) {
    const Node *own = value->stage->operands[STAGE_INDICES];
    Node *axes[MAXIMUM_RANK], *indices[MAXIMUM_RANK];
    size_t count = 0;
    for (size_t i = 0; i < own->count; i++) {
        Node *index = CAST(DTYPE_INDEX, load->operands[LOAD_INDICES + i]);
        if (own->operands[i]->kind == NODE_VARIABLE && index != own->operands[i]) {
            axes[count] = own->operands[i];
            indices[count++] = index;
        }
    }
    return simplify(context, node_substitute(context, stage_value(value->stage), axes, indices, count));
}

Node *value_size(Context *context, const Value *value) {
    return simplify(context, make_product(context, buffer_shape(value->buffer)));
}
