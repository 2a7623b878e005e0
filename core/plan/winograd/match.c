/* Finds a 3x3 convolution with constant filters in a stage, whatever its layout. */
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"

enum { FEWEST_CHANNELS = 16 };

static bool match_windows(Convolution *convolution, const Node *reduce) {
    const Node *image = convolution->image, *axes = stage_axes(convolution->value->stage);
    int found = 0;
    for (int i = LOAD_INDICES; i < (int)image->count; i++) {
        const Node *index = image->operands[i];
        if (index->kind == NODE_INTEGER || index->kind == NODE_VARIABLE)
            continue;
        if (index->kind != NODE_ADD || found == 2)
            return false;
        bool tap_first = node_index_of(axes, index->operands[BINARY_LEFT]) < 0;
        Node *position = index->operands[tap_first ? BINARY_RIGHT : BINARY_LEFT];
        Node *tap = index->operands[tap_first ? BINARY_LEFT : BINARY_RIGHT];
        if (node_index_of(axes, position) < 0 || node_index_of(reduce_axes(reduce), tap) < 0 ||
            length_of(tap) != TAPS || node_uses(convolution->graph->context, convolution->weights, position))
            return false;
        convolution->dimensions[found] = i;
        convolution->positions[found] = position;
        convolution->taps[found++] = tap;
    }
    return found == 2 && convolution->taps[0] != convolution->taps[1] &&
           convolution->positions[0] != convolution->positions[1];
}

static bool match_channels(Convolution *convolution, const Node *reduce) {
    Context *context = convolution->graph->context;
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        if (*axis != convolution->taps[0] && *axis != convolution->taps[1])
            convolution->channel = *axis;
    NODE_FOR_EACH (axis, stage_axes(convolution->value->stage)) {
        if (*axis == convolution->positions[0] || *axis == convolution->positions[1])
            continue;
        bool of_weights = node_uses(context, convolution->weights, *axis);
        Node **role = of_weights ? &convolution->filter : &convolution->batch;
        if (*role || of_weights == node_uses(context, convolution->image, *axis))
            return false;
        *role = *axis;
    }
    for (size_t i = LOAD_INDICES; i < convolution->image->count; i++) {
        const Node *index = convolution->image->operands[i];
        if (index->kind == NODE_VARIABLE && index != convolution->channel && index != convolution->batch)
            return false;
    }
    return convolution->filter && length_of(convolution->filter) >= FEWEST_CHANNELS &&
           length_of(convolution->channel) >= FEWEST_CHANNELS;
}

bool match_axes(Convolution *convolution) {
    const Node *reduce = stage_reduce(convolution->value->stage);
    convolution->filter = convolution->batch = NULL;
    return convolution->image->kind == NODE_LOAD && convolution->weights->kind == NODE_LOAD &&
           reduce_axes(reduce)->count == 3 && match_windows(convolution, reduce) && match_channels(convolution, reduce);
}

Node *find_origin(Graph *graph, const Node *weights) {
    const Value *filters = graph_source(graph, weights);
    Node *origin = graph_origin(graph, filters);
    return origin ? origin : filters->buffer;
}

/* A sum, from zero, of the products of two float32 loads. */
static bool sums_loaded_products(Context *context, const Node *reduce) {
    const Node *term = reduce_source(reduce);
    bool is_sum = is_sum_from_zero(context, reduce) && dtype_equal(reduce->dtype, DTYPE_FLOAT(32));
    bool multiplies_loads = term->kind == NODE_MULTIPLY && term->operands[BINARY_LEFT]->kind == NODE_LOAD &&
                            term->operands[BINARY_RIGHT]->kind == NODE_LOAD;
    return is_sum && multiplies_loads && !(reduce->summary & HAS_REQUIRE);
}

bool match_convolution(Convolution *convolution) {
    Graph *graph = convolution->graph;
    const Value *value = convolution->value;
    Node *reduce = stage_reduce(value->stage);
    if (value->is_constant || value->traits.is_irregular || !reduce || !sums_loaded_products(graph->context, reduce))
        return false;
    Node *const *factors = reduce_source(reduce)->operands;
    bool weights_first = graph_source(graph, factors[0])->is_constant;
    convolution->image = factors[weights_first];
    convolution->weights = factors[!weights_first];
    convolution->origin = find_origin(graph, convolution->weights);
    return graph_source(graph, convolution->weights)->is_constant && match_axes(convolution);
}
