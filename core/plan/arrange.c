/* Gives each value its layout and each stage its plan. Producers go first, so a stage knows its operands' layouts. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

#include <math.h>

enum { SMALLEST_TURNED = 4096, SHORT_LOOP = 5, LONG_LOOP = 16 };

static Node *address_in(Context *context, const Value *value, Node *const *indices) {
    const Node *shape = buffer_shape(value->buffer);
    if (!value->strides)
        return flatten_indices(context, shape, indices);
    Node *address = make_index(context, 0);
    for (size_t i = 0; i < shape->count; i++)
        address =
            make_add(context, address,
                     make_multiply(context, make_cast(context, DTYPE_INDEX, indices[i]), value->strides->operands[i]));
    return simplify(context, address);
}

static Node *flatten_load(void *state, Node *load) {
    Graph *graph = state;
    if (load->kind != NODE_LOAD)
        return load;
    Node *address = address_in(graph->context, graph_source(graph, load), load->operands + LOAD_INDICES);
    return make_load(graph->context, load->operands[LOAD_BUFFER], &address, 1);
}

static void flatten_loads(Graph *graph, Value *value) {
    Node *flat =
        node_rewrite(graph->context, stage_value(value->stage), &(Rewriter){skip_load_free, flatten_load, NULL, graph});
    value->stage = node_with(graph->context, value->stage, STAGE_VALUE, flat);
}

static void flatten_store(Context *context, Value *value) {
    Node *address = address_in(context, value, value->stage->operands[STAGE_INDICES]->operands);
    value->stage = node_with(context, value->stage, STAGE_INDICES, make_list(context, &address, 1));
}

/* The other dimensions keep their order. The axes follow the dimensions, so that the stage writes in order. */
static void move_dimension_last(Context *context, Value *value, size_t last) {
    const Node *shape = buffer_shape(value->buffer);
    Node *strides[MAXIMUM_RANK], *stride = shape->operands[last],
                                 *index = value->stage->operands[STAGE_INDICES]->operands[last];
    strides[last] = make_index(context, 1);
    for (size_t i = shape->count; i-- > 0;)
        if (i != last) {
            strides[i] = stride;
            stride = simplify(context, make_multiply(context, stride, shape->operands[i]));
        }
    value->strides = make_list(context, strides, shape->count);
    NodeList axes = {0};
    for (int moved = 0; moved < 2; moved++)
        NODE_FOR_EACH (axis, stage_axes(value->stage))
            if (node_uses(context, index, *axis) == moved)
                LIST_PUSH(context->arena, &axes, *axis);
    value->stage = node_with(context, value->stage, STAGE_AXES, make_list(context, LIST_ITEMS(&axes)));
}

static void choose_layout(Graph *graph, Value *value, const Node *vector) {
    const Node *indices = value->stage->operands[STAGE_INDICES];
    for (size_t i = 0; i + 1 < indices->count && !value->pinned && !value->is_copy && !graph->machine->is_gpu; i++)
        if (node_uses(graph->context, indices->operands[i], vector))
            move_dimension_last(graph->context, value, i);
}

/* The load whose order the loops should follow: the first that is not of a constant. */
static Node *leading_load(Graph *graph, const Node *stage, Node *reduce) {
    Product product;
    NodeList loads =
        loads_in(graph->context, stage_is_product(graph->context, stage, &product) ? product.broadcast : reduce);
    LIST_FOR_EACH (load, &loads)
        if (!graph_source(graph, *load)->constant)
            return *load;
    return loads.count ? loads.items[0] : NULL;
}

static bool has_short_run(Context *context, const Node *reduce, Node *load) {
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        if (node_is_integer(stride_of(context, address_of(load), *axis), 1) &&
            estimate_size(context, axis_extent(*axis)) <= SHORT_LOOP)
            return true;
    return false;
}

/* Larger is further out. Loops follow the load's strides, with two exceptions. */
static double loop_rank(Context *context, const Node *stage, Node *load, Node *axis) {
    Node *vector = stage_plan(stage, PLAN_VECTOR), *stride = stride_of(context, address_of(load), axis);
    if (axis == vector)
        return -1;
    /* Taps along the vectors share no loads, so the others get the innermost place, where neighbouring rows do. */
    if (!stride || (node_is_integer(stride, 1) && node_is_integer(stride_of(context, address_of(load), vector), 1)))
        return INFINITY;
    /* A product's innermost loop should be long. */
    Product product;
    if (stage_is_product(context, stage, &product) && estimate_size(context, axis_extent(axis)) >= LONG_LOOP &&
        has_short_run(context, product.reduce, load))
        return 0;
    return fabs((double)estimate_size(context, stride));
}

static void order_reduction(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *reduce = stage_reduce(value->stage), *load = reduce ? leading_load(graph, value->stage, reduce) : NULL;
    if (!load || reduce_axes(reduce)->count < 2)
        return;
    const Node *old = reduce_axes(reduce);
    Node **axes = ARENA_NEW(context->arena, Node *, old->count);
    for (size_t i = 0; i < old->count; i++) {
        size_t at = i;
        for (; at > 0 && !node_uses(context, old->operands[i], axes[at - 1]) &&
               loop_rank(context, value->stage, load, axes[at - 1]) <
                   loop_rank(context, value->stage, load, old->operands[i]);
             at--)
            axes[at] = axes[at - 1];
        axes[at] = old->operands[i];
    }
    Node *ordered = node_with(context, reduce, REDUCE_AXES, make_list(context, axes, old->count));
    value->stage = node_replace(context, value->stage, reduce, ordered);
}

static void arrange_value(Graph *graph, Value *value, Steps *steps);

/* Scattering a tile's results is far slower than storing them as they come and turning them over afterwards. */
static bool would_scatter(Graph *graph, const Value *value, Node *vector) {
    Context *context = graph->context;
    Node *address = address_in(context, value, value->stage->operands[STAGE_INDICES]->operands);
    return value->pinned && (stage_reduce(value->stage) || value->ragged) && graph->machine->vector_bytes &&
           node_index_of(stage_axes(value->stage), vector) >= 0 &&
           !node_is_integer(stride_of(context, address, vector), 1) &&
           estimate_size(context, value_size(context, value)) >= SMALLEST_TURNED;
}

static void arrange_through_copy(Graph *graph, Value *value, Steps *steps) {
    Context *context = graph->context;
    Value *inner = graph_add_value(graph, value->buffer->dtype, buffer_shape(value->buffer));
    Node *buffer = inner->buffer;
    *inner = (Value){buffer, .stage = node_with(context, value->stage, STAGE_BUFFER, buffer), .name = value->name,
                     .segment = value->segment};
    arrange_value(graph, inner, steps);
    NodeList axes = {0};
    NODE_FOR_EACH (size, buffer_shape(buffer))
        LIST_PUSH(context->arena, &axes, make_axis(context, "i", *size));
    Node *load = make_load(context, buffer, NODES(address_in(context, inner, axes.items)));
    Value *copy = graph_add_stage(graph, value, make_list(context, LIST_ITEMS(&axes)), load);
    value->stage = node_with(context, copy->stage, STAGE_BUFFER, value->buffer);
    value->ragged = false;
    arrange_value(graph, value, steps);
}

/* The value's loads are flat already. */
static void arrange_value(Graph *graph, Value *value, Steps *steps) {
    Context *context = graph->context;
    Node *vector = NULL;
    if (!value->constant && !value->irregular) {
        value->stage = stage_split_axes(context, value->stage, value->ragged);
        vector = choose_vector_axis(graph, value);
        value->stage = stage_with_plan(context, value->stage, PLAN_VECTOR, vector ? vector : make_index(context, 0));
    }
    if (vector && would_scatter(graph, value, vector)) {
        arrange_through_copy(graph, value, steps);
        return;
    }
    if (vector)
        choose_layout(graph, value, vector);
    flatten_store(context, value);
    if (vector) {
        order_reduction(graph, value);
        Value *partial = take_partial_reductions(graph, value);
        if (partial)
            arrange_value(graph, partial, steps);
        Values copies = value->is_copy ? (Values){0} : pack_operands(graph, value);
        LIST_FOR_EACH (copy, &copies)
            arrange_value(graph, *copy, steps);
    }
    LIST_PUSH(context->arena, steps, (Step){.value = value});
}

void arrange_stages(Graph *graph) {
    Steps steps = {0};
    LIST_FOR_EACH (step, &graph->steps) {
        if (step->value) {
            flatten_loads(graph, step->value);
            arrange_value(graph, step->value, &steps);
        } else {
            LIST_PUSH(graph->context->arena, &steps, *step);
        }
    }
    graph->steps = steps;
}
