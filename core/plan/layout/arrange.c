/* Gives each value its layout and each stage its plan. Loads become flat addresses, the stage gets a vector axis,
 * and that axis becomes the last dimension of the result. With vectors along `c`:
 *
 *     y[c, h, w] = f(x[c, h, w])    =>    y[(h * W + w) * C + c] = f(x[address of (c, h, w) in x's layout])
 *
 * Producers go first, so a stage knows its operands' layouts. A value that a statement needs stays row-major. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/attention.h"
#include "core/plan/layout/layout.h"

/* In elements. A smaller result is scattered within the first cache. */
enum { SMALLEST_TURNED = 4096 };

static Node *address_in(Context *context, const Value *value, Node *const *indices) {
    const Node *shape = buffer_shape(value->buffer);
    if (!value->strides)
        return flatten_indices(context, shape, indices);
    Node *address = make_index(context, 0);
    for (size_t i = 0; i < shape->count; i++) {
        Node *index = CAST(DTYPE_INDEX, indices[i]);
        address = PLUS(address, TIMES(index, value->strides->operands[i]));
    }
    return simplify(context, address);
}

static Node *store_address(Context *context, const Value *value) {
    Node *const *indices = value->stage->operands[STAGE_INDICES]->operands;
    if (!value->band.whole)
        return address_in(context, value, indices);
    Node *first = address_in(context, value->band.whole, value->band.origin->operands);
    return simplify(context, PLUS(first, address_in(context, value->band.whole, indices)));
}

static Node *flatten_load(void *state, Node *load) {
    Graph *graph = state;
    Node *address = address_in(graph->context, graph_source(graph, load), load->operands + LOAD_INDICES);
    return make_load(graph->context, load->operands[LOAD_BUFFER], &address, 1);
}

/* This also simplifies the value. Fusion may leave a reduction that then vanishes, as in `y - y` of integers, and that
 * must happen before a plan counts on the reduction. */
static void flatten_loads(Graph *graph, Value *value) {
    Node *flat = rewrite_loads(graph->context, stage_value(value->stage), flatten_load, graph);
    value->stage = node_with(graph->context, value->stage, STAGE_VALUE, simplify(graph->context, flat));
}

static void flatten_store(Context *context, Value *value) {
    Node *indices = MAKE(context, NODE_LIST, store_address(context, value));
    value->stage = node_with(context, value->stage, STAGE_INDICES, indices);
}

/* The other dimensions keep their order. */
static Node *strides_with_last(Context *context, const Node *shape, size_t last) {
    Node *strides[MAXIMUM_RANK], *stride = shape->operands[last];
    strides[last] = make_index(context, 1);
    for (size_t i = shape->count; i-- > 0;) {
        if (i == last)
            continue;
        strides[i] = stride;
        stride = simplify(context, TIMES(stride, shape->operands[i]));
    }
    return make_list(context, strides, shape->count);
}

/* The axes follow the dimensions, so that the stage writes in order. */
static void move_dimension_last(Context *context, Value *value, size_t last) {
    Node *index = value->stage->operands[STAGE_INDICES]->operands[last];
    NodeList axes = {0}, moved = {0};
    NODE_FOR_EACH (axis, stage_axes(value->stage)) {
        NodeList *list = node_uses(context, index, *axis) ? &moved : &axes;
        LIST_PUSH(context->arena, list, *axis);
    }
    LIST_FOR_EACH (axis, &moved)
        LIST_PUSH(context->arena, &axes, *axis);
    value_home(value)->strides = strides_with_last(context, buffer_shape(value_home(value)->buffer), last);
    value->stage = node_with(context, value->stage, STAGE_AXES, make_list(context, LIST_ITEMS(&axes)));
}

static void choose_layout(Graph *graph, Value *value, const Node *vector) {
    if (has_fixed_layout(graph, value))
        return;
    const Node *indices = value->stage->operands[STAGE_INDICES];
    for (size_t i = 0; i + 1 < indices->count; i++)
        if (node_uses(graph->context, indices->operands[i], vector))
            move_dimension_last(graph->context, value, i);
}

static void arrange_value(Graph *graph, Value *value, Steps *steps);

/* A schedule turns plain loads over in registers, but gathers those under a guard or at indices from data. */
static bool has_plain_loads(Context *context, const Node *stage) {
    NodeList loads = loads_in(context, stage_value(stage));
    LIST_FOR_EACH (load, &loads)
        if (is_lookup(*load))
            return false;
    return !node_collect(context, stage_value(stage), NODE_IF_THEN_ELSE).count;
}

/* Scattering results is far slower than storing them as they come and turning them over afterwards. */
static bool would_scatter(Graph *graph, const Value *value, Node *vector) {
    Context *context = graph->context;
    if (!(value->is_pinned || value->role == VALUE_FACTOR) || !graph->machine->vector_bytes ||
        !stage_has_spatial_vector(value->stage))
        return false;
    Node *stride = stride_of(context, store_address(context, value), vector);
    if (node_is_integer(stride, 1) || estimate_size(context, value_size(context, value)) < SMALLEST_TURNED)
        return false;
    if (stage_reduce(value->stage) || value->traits.is_ragged)
        return true;
    bool interleaves = node_is(stride, NODE_INTEGER) && stride->value.integer <= LONGEST_SHUFFLED_STRIDE;
    return value->is_pinned && !interleaves && !has_plain_loads(context, value->stage);
}

/* The stage goes to a new value, whose layout is free, and this one becomes a copy of that. */
static void arrange_through_copy(Graph *graph, Value *value, Steps *steps) {
    Context *context = graph->context;
    Node *shape = buffer_shape(value->buffer);
    Value *inner = graph_add_value(graph, value->buffer->dtype, shape);
    inner->stage = node_with(context, value->stage, STAGE_BUFFER, inner->buffer);
    inner->name = value->name;
    inner->segment = value->segment;
    arrange_value(graph, inner, steps);

    NodeList axes = {0};
    NODE_FOR_EACH (size, shape)
        LIST_PUSH(context->arena, &axes, make_axis(context, "i", *size));
    Node *address = address_in(context, inner, axes.items);
    Node *load = make_load(context, inner->buffer, &address, 1);
    Value *copy = graph_add_stage(graph, value, make_list(context, LIST_ITEMS(&axes)), load);
    value->stage = node_with(context, copy->stage, STAGE_BUFFER, value->buffer);
    value->traits.is_ragged = false;
    arrange_value(graph, value, steps);
}

/* Splits the stage's axes, and returns the one that its plan then names; NULL if there is none. */
static Node *plan_vector_axis(Graph *graph, Value *value) {
    Context *context = graph->context;
    if (stage_attends(value->stage))
        arrange_attention(graph, value);
    if (value->is_constant || value->traits.is_irregular)
        return NULL;
    value->stage = stage_split_axes(context, value->stage, value->traits.is_ragged);
    Node *vector = choose_vector_axis(graph, value);
    value->stage = stage_with_plan(context, value->stage, PLAN_VECTOR, vector ? vector : make_index(context, 0));
    plan_product(graph, value);
    return vector;
}

/* Adds the steps that the stage is faster with: tables, partial reductions, and packed copies of its operands. */
static void arrange_helpers(Graph *graph, Value *value, Steps *steps) {
    if (value->role == VALUE_COPY)
        return;
    Values tables = tabulate_indices(graph, value);
    LIST_FOR_EACH (table, &tables)
        arrange_value(graph, *table, steps);
    Value *partial = take_partial_reductions(graph, value);
    if (partial)
        arrange_value(graph, partial, steps);
    Values copies = pack_operands(graph, value);
    LIST_FOR_EACH (copy, &copies)
        arrange_value(graph, *copy, steps);
}

/* The value's loads are flat already. */
static void arrange_value(Graph *graph, Value *value, Steps *steps) {
    Context *context = graph->context;
    Node *vector = plan_vector_axis(graph, value);
    if (!vector) {
        flatten_store(context, value);
    } else if (would_scatter(graph, value, vector)) {
        arrange_through_copy(graph, value, steps);
        return;
    } else {
        choose_layout(graph, value, vector);
        flatten_store(context, value);
        order_rows(graph, value);
        order_reduction(graph, value);
        arrange_helpers(graph, value, steps);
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
