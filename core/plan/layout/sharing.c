/* A weight stands once in a library, however it is used. All its products agree on its dtype, and a lookup in it, as in
 * an embedding that is tied to the last layer, reads the copy that a product has packed:
 *
 *     weight[token * 768 + i]   becomes   packed[(token // 24 * 768 + i) * 24 + token % 24]
 *
 * A function may find that an earlier one has chosen otherwise. The module is then planned again. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum {
    SMALLEST_SHARED = 1 << 14, /* In elements. Smaller weights stay in the cache, and cost little twice. */
    MEMORY_BOUND_REREADS = 24, /* With more uses of each weight, widening it costs more than fetching it. */
};

WeightUsage *large_weight(Graph *graph, const Value *value) {
    bool is_large = value->is_constant && node_is(value->tensor, NODE_CONSTANT) &&
                    value_size(graph->context, value)->value.integer >= SMALLEST_SHARED;
    return is_large ? graph_weight(graph, value->tensor) : NULL;
}

/* Dtypes */

static DataType narrowest_dtype(const Machine *machine, const Value *source) {
    DataType dtype = source->buffer->dtype, exact = source->tensor->value.tensor->exact_in;
    bool widens_cheaply =
        exact.code == TYPE_BFLOAT || (exact.code == TYPE_FLOAT && machine_of_weights(machine)->widens_float16);
    return dtype_equal(dtype, DTYPE_FLOAT(32)) && widens_cheaply ? exact : dtype;
}

static bool is_memory_bound(Context *context, const Node *stage, Node *load) {
    double rereads = 1;
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (!node_uses(context, load, *axis))
            rereads *= (double)bounds_of(context, axis_extent(*axis)).low;
    return rereads <= MEMORY_BOUND_REREADS;
}

DataType choose_stored_dtype(Graph *graph, const Node *stage, Node *load) {
    const Value *source = graph_source(graph, load);
    WeightUsage *weight = large_weight(graph, source);
    DataType narrow = weight ? narrowest_dtype(graph->machine, source) : load->dtype;
    if (dtype_equal(narrow, load->dtype) || address_of(load)->summary)
        return narrow;
    weight->is_narrow |= is_memory_bound(graph->context, stage, load);
    weight->is_wide |= !weight->is_narrow;
    graph->shared->has_duplicate |= weight->is_narrow && weight->is_wide;
    return weight->is_narrow ? narrow : load->dtype;
}

/* Lookups */

/* The axis whose step is that many elements, or NULL. */
static Node *axis_of_stride(Context *context, const NodeList *axes, Node *address, int64_t stride) {
    LIST_FOR_EACH (axis, axes)
        if (node_is_integer(stride_of(context, address, *axis), stride) && node_is(axis_extent(*axis), NODE_INTEGER) &&
            axis_extent(*axis)->value.integer > 1)
            return *axis;
    return NULL;
}

Node *invert_address(Context *context, Node *old_address, Node *place, Node *address) {
    NodeList axes = node_collect(context, old_address, NODE_VARIABLE);
    int64_t stride = 1;
    for (size_t i = 0; i < axes.count; i++) {
        Node *axis = axis_of_stride(context, &axes, old_address, stride);
        if (!axis)
            return NULL;
        place = node_replace(context, place, axis, MODULO(QUOTIENT(address, stride), axis_extent(axis)));
        stride *= axis_extent(axis)->value.integer;
    }
    return node_is_integer(axis_extent(address), stride) ? place : NULL;
}

void note_packed_copy(Graph *graph, Node *load, const Value *copy, Node *address) {
    Value *source = graph_source(graph, load);
    WeightUsage *weight = large_weight(graph, source);
    if (!weight && !(source->is_constant && source->role == VALUE_FACTOR))
        return;
    if (weight && weight->packed && weight->packed->fold.packing->copy->buffer->dtype.bits <= copy->buffer->dtype.bits)
        return;
    Node *variable = make_axis(graph->context, "address", value_size(graph->context, source));
    Packing packing = {copy, variable, invert_address(graph->context, address_of(load), address, variable)};
    if (!packing.place)
        return;
    source->fold.packing = arena_copy(graph->context->arena, &packing, sizeof packing);
    if (weight) {
        weight->packed = source;
        graph->shared->has_duplicate |= weight->is_looked_up_in_full;
    }
}

/* The copy as a value of this graph. One from an earlier graph has become a FOLD. */
static const Value *own_copy(Graph *graph, const Value *copy) {
    Value *own = map_get(&graph->values, copy->buffer);
    if (own)
        return own;
    own = ARENA_NEW(graph->context->arena, Value, 1);
    *own = (Value){.buffer = copy->buffer, .tensor = copy->tensor, .is_constant = true, .role = VALUE_COPY};
    map_put(&graph->values, own->buffer, own);
    return own;
}

Node *load_stored(Graph *graph, const Value *constant, Node *address) {
    Context *context = graph->context;
    const Packing *packing = constant->fold.packing;
    if (packing)
        address = simplify(context, node_replace(context, packing->place, packing->address, address));
    return make_load(context, own_copy(graph, packing ? packing->copy : constant)->buffer, &address, 1);
}

/* NULL if the weight has no other form that could serve. */
static Node *look_up_elsewhere(Graph *graph, const WeightUsage *weight, DataType dtype, Node *address) {
    if (weight->packed && dtype_equal(weight->packed->buffer->dtype, dtype))
        return load_stored(graph, weight->packed, address);
    return weight->codes ? load_from_codes(graph, weight->codes, dtype, address) : NULL;
}

static Node *redirect_lookup(void *state, Node *load) {
    Graph *graph = state;
    const Value *source = graph_source(graph, load);
    source = source->converted ? source->converted : source;
    WeightUsage *weight = address_of(load)->summary ? large_weight(graph, source) : NULL;
    if (!weight)
        return load;
    Node *element = look_up_elsewhere(graph, weight, source->buffer->dtype, address_of(load));
    weight->is_looked_up_in_full |= !element;
    return element ? CAST(load->dtype, element) : load;
}

void redirect_lookups(Graph *graph) {
    LIST_FOR_EACH (step, &graph->steps) {
        Value *value = step->value;
        if (value && !value->is_constant && !value->traits.is_irregular)
            value->stage = rewrite_loads(graph->context, value->stage, redirect_lookup, graph);
    }
}
