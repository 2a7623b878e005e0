/* Making, finding and dropping the values of a graph. */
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

NodeList loads_of(Context *context, const Value *reader, const Value *value) {
    NodeList loads = loads_in(context, stage_value(reader->stage)), own = {loads.items, 0, loads.capacity};
    LIST_FOR_EACH (load, &loads)
        if ((*load)->operands[LOAD_BUFFER] == value->buffer)
            own.items[own.count++] = *load;
    return own;
}

Map graph_find_readers(const Graph *graph) {
    Arena *arena = graph->context->arena;
    Map readers = {.arena = arena};
    LIST_FOR_EACH (step, &graph->steps) {
        NodeList loads = loads_in(graph->context, step->value ? stage_value(step->value->stage) : NULL);
        LIST_FOR_EACH (load, &loads) {
            const Value *source = graph_source(graph, *load);
            Values *own = map_get(&readers, source);
            if (!own)
                map_put(&readers, source, own = ARENA_NEW(arena, Values, 1));
            LIST_PUSH(arena, own, step->value);
        }
    }
    return readers;
}

Values readers_of(const Map *readers, const Value *value) {
    const Values *own = map_get(readers, value);
    return own ? *own : (Values){0};
}

/* Dropping */

static void add_assertion(Context *context, Steps *steps, Node *condition, const char *message) {
    if (!prove(context, condition))
        LIST_PUSH(context->arena, steps,
                  (Step){.statement = MAKE(context, NODE_ASSERT, condition, make_string(context, message))});
}

/* Nothing will be allocated for a value that has been dropped, and so nothing would notice that its size is negative or
 * overflows. The latter takes a symbolic axis along which it only repeats. */
void check_sizes(Context *context, const Value *value, Steps *steps) {
    bool repeats = false;
    context->location = value->stage->location;
    NODE_FOR_EACH (axis, stage_axes(value->stage)) {
        Node *extent = axis_extent(*axis);
        if (extent->variables) {
            repeats |= !node_uses(context, stage_value(value->stage), *axis);
            add_assertion(context, steps, AT_LEAST(extent, 0), "a size is negative");
        }
    }
    if (repeats)
        add_assertion(context, steps, LESS(value_size(context, value), INT64_MAX / 2), "a size is too large");
}

void graph_keep_values(Graph *graph, bool (*is_needed)(void *state, Value *value), void *state) {
    Context *context = graph->context;
    Steps old = graph->steps;
    bool *is_kept = ARENA_NEW(context->arena, bool, old.count);
    for (size_t i = old.count; i-- > 0;)
        is_kept[i] = !old.items[i].value || is_needed(state, old.items[i].value);
    graph->steps = (Steps){0};
    for (size_t i = 0; i < old.count; i++) {
        if (is_kept[i])
            LIST_PUSH(context->arena, &graph->steps, old.items[i]);
        else
            check_sizes(context, old.items[i].value, &graph->steps);
    }
}

/* `read` is the set of buffers that the live values after this one load from. */
static bool is_live(void *read, Value *value) {
    if (!value->is_pinned && !map_get(read, value->buffer))
        return false;
    NodeList loads = loads_in(value->stage->context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads)
        map_put(read, (*load)->operands[LOAD_BUFFER], *load);
    return true;
}

void drop_dead_values(Graph *graph) {
    graph_keep_values(graph, is_live, &(Map){.arena = graph->context->arena});
}
