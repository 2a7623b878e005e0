/* Winograd's minimal filtering for 3x3 windows with constant weights. A tile of m x m results takes (m + 2)^2
 * multiplications for each pair of channels instead of 9 m^2. The convolution becomes ordinary stages: a transform of
 * the input, a batched product, and a transform back that fuses with whatever followed.
 *
 * It must not show beyond a direct sum's rounding. So it is for learned weights and results that decide nothing
 * (exactness.c), and the call computes a row of tiles directly if its pixels differ vastly in size (contrast.c):
 *
 *     y = conv(x, w)   becomes   refused = contrast(x)
 *                                direct  = conv(x, w), only where refused
 *                                y       = refused ? direct : output(input(x) @ filter(w))
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"

#include <math.h>

enum { FEWEST_CHANNELS = 16 };

/* Matching */

/* 0 if it is symbolic. */
static int64_t length_of(const Node *axis) {
    return axis_extent(axis)->kind == NODE_INTEGER ? axis_extent(axis)->value.integer : 0;
}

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
        Node *position = index->operands[tap_first], *tap = index->operands[!tap_first];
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

/* A sum, from zero and over three axes, of the products of two float32 loads. */
static bool sums_loaded_products(Context *context, const Node *reduce) {
    const Node *term = reduce_source(reduce);
    bool is_sum = is_sum_from_zero(context, reduce) && dtype_equal(reduce->dtype, DTYPE_FLOAT(32));
    bool multiplies_loads = term->kind == NODE_MULTIPLY && term->operands[BINARY_LEFT]->kind == NODE_LOAD &&
                            term->operands[BINARY_RIGHT]->kind == NODE_LOAD;
    return is_sum && multiplies_loads && reduce_axes(reduce)->count == 3 && !(reduce->summary & HAS_REQUIRE);
}

static bool match(Convolution *convolution) {
    Graph *graph = convolution->graph;
    const Value *value = convolution->value;
    Node *reduce = stage_reduce(value->stage);
    if (value->constant || value->irregular || !reduce || !sums_loaded_products(graph->context, reduce))
        return false;
    Node *const *factors = reduce_source(reduce)->operands;
    bool weights_first = graph_source(graph, factors[0])->constant;
    convolution->image = factors[weights_first];
    convolution->weights = factors[!weights_first];
    return graph_source(graph, convolution->weights)->constant && match_windows(convolution, reduce) &&
           match_channels(convolution, reduce);
}

/* In multiply-adds, or what takes as long. The transformed weights are larger, and each is fetched once. */
static double variant_cost(const Convolution *convolution, int tile) {
    const double fetch_cost = 9, transform_cost = 7;
    Context *context = convolution->graph->context;
    double tiles = 1, points = (tile + 2) * (tile + 2);
    for (int i = 0; i < 2; i++)
        tiles *= ceil((double)estimate_size(context, axis_extent(convolution->positions[i])) / tile);
    if (convolution->batch && length_of(convolution->batch))
        tiles *= (double)length_of(convolution->batch);
    double inputs = (double)length_of(convolution->channel), outputs = (double)length_of(convolution->filter);
    double products = inputs * outputs * fmax(tiles, fetch_cost);
    double transforms = tile > 1 ? transform_cost * tiles * (inputs + outputs) : 0;
    return points * (products + transforms);
}

/* A tile of 1 is the direct convolution, which a variant must beat clearly. */
static bool choose_variant(Convolution *convolution) {
    double least = 0.8 * variant_cost(convolution, 1);
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++) {
        double cost = variant_cost(convolution, variant->tile);
        if (cost < least) {
            least = cost;
            convolution->variant = variant;
            convolution->span = variant->tile + TAPS - 1;
        }
    }
    return convolution->variant;
}

/* Rewriting */

static Node *select_by(Node *selector, Node *const *choices, int count) {
    Node *choice = choices[count - 1];
    for (int i = count - 1; i-- > 0;)
        choice = SELECT(EQUAL(selector, i), choices[i], choice);
    return choice;
}

/* The result that the two selectors pick, of `count` by `count`. Once they are unrolled, all share their work. */
static Node *transform_square(const Convolution *convolution, Transform *transform, Node *square[][LARGEST_SPAN],
                              Node *const *selectors, int count) {
    Node *rows[LARGEST_SPAN], *results[LARGEST_SPAN];
    for (int i = 0; i < convolution->span; i++) {
        transform(square[i], results);
        rows[i] = select_by(selectors[1], results, count);
    }
    transform(rows, results);
    return select_by(selectors[0], results, count);
}

Value *convolution_add_stage(const Convolution *convolution, Node *const *axes, size_t count, Node *expression) {
    Context *context = convolution->graph->context;
    Value *value = graph_add_stage(convolution->graph, convolution->value, make_list(context, axes, count), expression);
    LIST_PUSH(context->arena, convolution->steps, (Step){.value = value});
    return value;
}

/* Returns a load of the expression, kept apart from its user, which would compute it again for each use. */
static Node *add_constant(const Convolution *convolution, Node *const *axes, size_t count, Node *expression) {
    Value *value = convolution_add_stage(convolution, axes, count, expression);
    value->constant = true;
    return make_load(convolution->graph->context, value->buffer, axes, count);
}

static Node *coefficient(const Convolution *convolution, Node *point, int tap) {
    Context *context = convolution->graph->context;
    Node *choices[LARGEST_SPAN];
    for (int i = 0; i < convolution->span; i++)
        choices[i] = make_float(context, DTYPE_FLOAT(32), convolution->variant->filter[i][tap]);
    return add_constant(convolution, &point, 1, select_by(point, choices, convolution->span));
}

/* The sum over a tap of its coefficient times `element`. */
static Node *filter_along(const Convolution *convolution, Node *point, Node *tap, Node *element) {
    Context *context = convolution->graph->context;
    Node *sum = NULL;
    for (int i = 0; i < TAPS; i++) {
        Node *at_tap = node_substitute(context, element, &tap, NODES(make_index(context, i)));
        Node *term = TIMES(coefficient(convolution, point, i), at_tap);
        sum = sum ? PLUS(sum, term) : term;
    }
    return sum;
}

static Node *transform_weights(const Convolution *convolution, Node *const *points) {
    Node *const *taps = convolution->taps, *filter = convolution->filter, *channel = convolution->channel;
    Node *across = filter_along(convolution, points[1], taps[1], convolution->weights);
    Node *half = add_constant(convolution, NODES(taps[0], points[1], filter, channel), across);
    Node *down = filter_along(convolution, points[0], taps[0], half);
    return add_constant(convolution, NODES(points[0], points[1], filter, channel), down);
}

Node *convolution_pixel(const Convolution *convolution, Node *row, Node *column) {
    Context *context = convolution->graph->context;
    Node *load = convolution->image, *inside = NULL, *indices[] = {row, column};
    for (int i = 0; i < 2; i++) {
        load = node_with(context, load, (size_t)convolution->dimensions[i], indices[i]);
        inside = AND(inside, LESS(indices[i], PLUS(axis_extent(convolution->positions[i]), TAPS - 1)));
    }
    return IF_THEN_ELSE(inside, load, make_float(context, load->dtype, 0));
}

/* With weights that fit the cache, a row of tiles goes through all three stages at once. Otherwise each point's
 * weights are fetched once, for all tiles. */
static Node *tiled_indices(const Convolution *convolution, Node *const *tiles, Node *const *points, Node *channel) {
    Context *context = convolution->graph->context;
    int64_t matrix = length_of(convolution->channel) * length_of(convolution->filter);
    int64_t bytes = matrix * convolution->span * convolution->span * dtype_bytes(convolution->weights->dtype);
    if ((double)bytes <= convolution->graph->machine->level2_bytes * RESIDENT_SHARE)
        return MAKE(context, NODE_LIST, convolution->batch, tiles[0], points[0], points[1], tiles[1], channel);
    return MAKE(context, NODE_LIST, points[0], points[1], convolution->batch, tiles[0], tiles[1], channel);
}

/* Returns a load of the transformed input. */
static Node *transform_input(const Convolution *convolution, Node *const *points) {
    Node *const *tiles = convolution->tiles, *square[LARGEST_SPAN][LARGEST_SPAN];
    int tile = convolution->variant->tile;
    for (int i = 0; i < convolution->span; i++)
        for (int j = 0; j < convolution->span; j++)
            square[i][j] =
                convolution_pixel(convolution, PLUS(TIMES(tiles[0], tile), i), PLUS(TIMES(tiles[1], tile), j));
    Node *element = transform_square(convolution, convolution->variant->input, square, points, convolution->span);
    Node *axes = tiled_indices(convolution, tiles, points, convolution->channel);
    const Value *input = convolution_add_stage(convolution, axes->operands, axes->count, element);
    return make_load(convolution->graph->context, input->buffer, axes->operands, axes->count);
}

/* Returns their buffer. */
static Node *add_products(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    Node *points[2];
    for (int i = 0; i < 2; i++)
        points[i] = make_axis(context, "point", make_index(context, convolution->span));
    Node *weights = transform_weights(convolution, points);
    Node *product = TIMES(transform_input(convolution, points), weights);
    Node *sum = REDUCE(NODE_ADD, MAKE(context, NODE_LIST, convolution->channel), product);
    Node *axes = tiled_indices(convolution, convolution->tiles, points, convolution->filter);
    Value *products = convolution_add_stage(convolution, axes->operands, axes->count, sum);
    products->amplified = true;
    return products->buffer;
}

/* The convolution's result at its own axes. */
static Node *transform_output(const Convolution *convolution, Node *products) {
    Context *context = convolution->graph->context;
    int tile = convolution->variant->tile;
    Node *tiles[2], *within[2], *square[LARGEST_SPAN][LARGEST_SPAN];
    for (int i = 0; i < 2; i++) {
        tiles[i] = QUOTIENT(convolution->positions[i], tile);
        within[i] = MODULO(convolution->positions[i], tile);
    }
    for (int i = 0; i < convolution->span; i++)
        for (int j = 0; j < convolution->span; j++) {
            Node *point[] = {make_index(context, i), make_index(context, j)};
            Node *indices = tiled_indices(convolution, tiles, point, convolution->filter);
            square[i][j] = make_load(context, products, indices->operands, indices->count);
        }
    return transform_square(convolution, convolution->variant->output, square, within, tile);
}

/* Returns the buffer of a new value that is computed only where the condition holds. */
static Node *add_lazy(const Convolution *convolution, Node *const *axes, size_t count, Node *condition, Node *element) {
    Context *context = convolution->graph->context;
    Value *value = convolution_add_stage(convolution, axes, count, SELECT(condition, element, 0));
    value->stage = stage_with_plan(context, value->stage, PLAN_LAZY, make_bool(context, true));
    return value->buffer;
}

/* Returns a load like the image's, from a copy of the pixels under each refused row of tiles. Read in place, padding
 * would either be tested for in the innermost loop, or be copied whether or not any row is refused. */
static Node *copy_refused_pixels(const Convolution *convolution, Node *refusals) {
    Context *context = convolution->graph->context;
    Node *const *positions = convolution->positions, *const *taps = convolution->taps;
    Node *batch = convolution->batch, *strip = convolution->tiles[0], *channel = convolution->channel;
    int tile = convolution->variant->tile;
    Node *row = make_axis(context, "row", make_index(context, convolution->span));
    Node *column = make_axis(context, "column", simplify(context, PLUS(axis_extent(positions[1]), TAPS - 1)));
    Node *pixel = convolution_pixel(convolution, PLUS(TIMES(strip, tile), row), column);
    Node *copy = add_lazy(convolution, NODES(batch, strip, row, column, channel), LOAD(refusals, batch, strip), pixel);
    return LOAD(copy, batch, QUOTIENT(positions[0], tile), PLUS(MODULO(positions[0], tile), taps[0]),
                PLUS(positions[1], taps[1]), channel);
}

/* The convolution as it was written where that is called for, and elsewhere the transformed products. */
static Node *direct_if_refused(const Convolution *convolution, Node *refusals) {
    Context *context = convolution->graph->context;
    Node *const *positions = convolution->positions;
    Node *is_refused = LOAD(refusals, convolution->batch, QUOTIENT(positions[0], convolution->variant->tile));
    Node *sum = node_replace(context, stage_reduce(convolution->value->stage), convolution->image,
                             copy_refused_pixels(convolution, refusals));
    Node *axes[] = {convolution->batch, positions[0], positions[1], convolution->filter};
    Node *direct =
        make_load(context, add_lazy(convolution, axes, COUNT_OF(axes), is_refused, sum), axes, COUNT_OF(axes));
    return IF_THEN_ELSE(is_refused, direct, transform_output(convolution, add_products(convolution)));
}

static void rewrite(Convolution *convolution) {
    Context *context = convolution->graph->context;
    Value *value = convolution->value;
    int tile = convolution->variant->tile;
    if (!convolution->batch)
        convolution->batch = make_axis(context, "batch", make_index(context, 1));
    for (int i = 0; i < 2; i++) {
        Node *count = CEILING_QUOTIENT(axis_extent(convolution->positions[i]), tile);
        convolution->tiles[i] = make_axis(context, "tile", simplify(context, count));
    }
    Node *sum = direct_if_refused(convolution, add_contrast_test(convolution));
    value->stage = simplify(context, node_replace(context, value->stage, stage_reduce(value->stage), sum));
    value->ragged = true;
}

/* Most graphs have no such convolution, so a graph is marked when it first shows one. */
static bool would_show(const Convolution *convolution, bool *is_marked) {
    Graph *graph = convolution->graph;
    if (!*is_marked)
        mark_exactness(graph);
    *is_marked = true;
    return convolution->value->decisive || !is_learned(graph, graph_source(graph, convolution->weights));
}

void apply_winograd(Graph *graph) {
    Steps steps = {0};
    bool is_marked = false;
    LIST_FOR_EACH (step, &graph->steps) {
        Convolution convolution = {.graph = graph, .value = step->value, .steps = &steps};
        bool pays = step->value && graph->machine->vector_bytes && match(&convolution) && choose_variant(&convolution);
        if (pays && !would_show(&convolution, &is_marked))
            rewrite(&convolution);
        LIST_PUSH(graph->context->arena, &steps, *step);
    }
    graph->steps = steps;
}
