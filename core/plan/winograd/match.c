/* Finds a convolution with constant filters in a stage, whatever its layout. Its window is 3x3, or has one side only.
 * Along a side the image is indexed by `position + dilation * tap`, and neither of those axes is used anywhere else. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"

enum { FEWEST_CHANNELS = 16, SQUARE_TAPS = 3, MOST_TAPS = 32 };

/* With fewer positions for each step of a dilation, most of a window is padding, which a direct sum leaves out. */
enum { FEWEST_DILATED_STEPS = 8 };

/* The one of those axes that an index uses; NULL if there are none or several. */
static Node *only_axis(Context *context, const Node *axes, Node *index) {
    Node *found = NULL;
    NODE_FOR_EACH (axis, axes)
        if (node_uses(context, index, *axis)) {
            if (found)
                return NULL;
            found = *axis;
        }
    return found;
}

/* Whether a window slides along the image's index at that place. If so, this sets that side. */
static bool match_side(Convolution *convolution, int side, size_t place) {
    Context *context = convolution->graph->context;
    const Node *stage = convolution->value->stage;
    Node *index = convolution->image->operands[place];
    Node *position = only_axis(context, stage_axes(stage), index);
    Node *tap = only_axis(context, stage_reduce_axes(context, stage), index);
    if (!position || !tap || !node_is_integer(stride_of(context, index, position), 1))
        return false;
    const Node *dilation = stride_of(context, index, tap);
    Node *others = node_with(context, convolution->image, place, make_index(context, 0));
    if (!node_is(dilation, NODE_INTEGER) || dilation->value.integer < 1 || node_uses(context, others, position) ||
        node_uses(context, others, tap) || node_uses(context, convolution->weights, position))
        return false;
    convolution->dimensions[side] = (int)place;
    convolution->positions[side] = position;
    convolution->taps[side] = tap;
    convolution->dilations[side] = dilation->value.integer;
    convolution->needs_folding |= index != PLUS(position, tap) && index != PLUS(tap, position);
    return dilation->value.integer == 1 ||
           estimate_size(context, axis_extent(position)) / FEWEST_DILATED_STEPS >= dilation->value.integer;
}

/* A signal gets a second side, of one position and one tap. */
static bool match_window(Convolution *convolution, const Node *reduce) {
    Context *context = convolution->graph->context;
    int found = 0, wanted = (int)reduce_axes(reduce)->count - 1;
    for (size_t i = LOAD_INDICES; i < convolution->image->count && found < 2; i++)
        found += match_side(convolution, found, i);
    if (!found || found != wanted)
        return false;
    if (found == 2)
        return length_of(convolution->taps[0]) == SQUARE_TAPS && length_of(convolution->taps[1]) == SQUARE_TAPS;
    convolution->positions[1] = make_axis(context, "position", make_index(context, 1));
    convolution->taps[1] = make_axis(context, "tap", make_index(context, 1));
    convolution->dilations[1] = 1;
    convolution->needs_folding = true;
    return length_of(convolution->taps[0]) >= SQUARE_TAPS && length_of(convolution->taps[0]) <= MOST_TAPS;
}

static bool match_channels(Convolution *convolution, const Node *reduce) {
    Context *context = convolution->graph->context;
    NodeList outer = {0};
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        if (*axis != convolution->taps[0] && *axis != convolution->taps[1])
            convolution->channel = *axis;
    NODE_FOR_EACH (axis, stage_axes(convolution->value->stage)) {
        if (*axis == convolution->positions[0] || *axis == convolution->positions[1])
            continue;
        bool of_weights = node_uses(context, convolution->weights, *axis);
        if (of_weights == node_uses(context, convolution->image, *axis) || (of_weights && convolution->filter))
            return false;
        if (of_weights)
            convolution->filter = *axis;
        else
            LIST_PUSH(context->arena, &outer, *axis);
    }
    convolution->outer = make_list(context, LIST_ITEMS(&outer));
    convolution->needs_folding |= outer.count > 1;
    return convolution->filter && length_of(convolution->filter) >= FEWEST_CHANNELS &&
           length_of(convolution->channel) >= FEWEST_CHANNELS;
}

/* Whether the build could work out the indices of a load. */
static bool is_indexed_by_axes(Context *context, const Node *stage, Node *load) {
    NodeList variables = node_collect(context, load, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (!stage_has_axis(stage, *variable))
            return false;
    return !is_lookup(load);
}

bool match_axes(Convolution *convolution) {
    const Node *stage = convolution->value->stage, *reduce = stage_reduce(stage);
    convolution->filter = NULL;
    convolution->needs_folding = false;
    if (convolution->image->kind != NODE_LOAD || convolution->weights->kind != NODE_LOAD)
        return false;
    return reduce_axes(reduce)->count > 1 && !is_lookup(convolution->image) && match_window(convolution, reduce) &&
           match_channels(convolution, reduce) &&
           is_indexed_by_axes(convolution->graph->context, stage, convolution->weights);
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
