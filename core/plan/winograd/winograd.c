/* Winograd's minimal filtering for 3x3 windows with constant weights. A tile of m x m results takes (m + 2)^2
 * multiplications for each pair of channels instead of 9 m^2. The convolution becomes ordinary stages: a transform of
 * the input, a batched product, and a transform back that fuses with whatever followed. The filters
 * are transformed by the build or by the call (filters.c), as the library's size allows (choice.c).
 *
 * It must not show beyond a direct sum's rounding. So it is for learned weights and results that decide nothing
 * (exactness.c), and the call computes a row of tiles directly if its pixels differ vastly in size (contrast.c):
 *
 *     y = conv(x, w)   becomes   refused = contrast(x)
 *                                direct  = conv(x, w), only where refused
 *                                y       = refused ? direct : output(input(x) @ filter(w))
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"

enum { RUN_CHANNELS = 64 };

Node *select_by(Node *selector, Node *const *choices, int count) {
    Node *choice = choices[count - 1];
    for (int i = count - 1; i-- > 0;)
        choice = SELECT(EQUAL(selector, i), choices[i], choice);
    return choice;
}

Node *transform_square(Transform *transform, Node *square[][LARGEST_SPAN], int side, Node *const *selectors,
                       int count) {
    Node *rows[LARGEST_SPAN], *results[LARGEST_SPAN];
    for (int i = 0; i < side; i++) {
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

Node *convolution_pixel(const Convolution *convolution, Node *row, Node *column) {
    Context *context = convolution->graph->context;
    Node *load = convolution->image, *inside = NULL, *indices[] = {row, column};
    for (int i = 0; i < 2; i++) {
        load = node_with(context, load, (size_t)convolution->dimensions[i], indices[i]);
        inside = AND(inside, LESS(indices[i], PLUS(axis_extent(convolution->positions[i]), TAPS - 1)));
    }
    return IF_THEN_ELSE(inside, load, make_integer(context, load->dtype, 0));
}

bool has_resident_filters(const Convolution *convolution) {
    return (convolution->is_stored || convolution->is_exact) &&
           transformed_bytes(convolution) <= convolution->graph->machine->level2_bytes * RESIDENT_SHARE;
}

/* With such filters, a row of tiles goes through all three stages at once. Otherwise each point's
 * filters are fetched once, for all tiles. */
static Node *tiled_indices(const Convolution *convolution, Node *const *tiles, Node *const *points, Node *channel) {
    Context *context = convolution->graph->context;
    if (has_resident_filters(convolution))
        return MAKE(context, NODE_LIST, convolution->batch, tiles[0], points[0], points[1], tiles[1], channel);
    return MAKE(context, NODE_LIST, points[0], points[1], convolution->batch, tiles[0], tiles[1], channel);
}

static Node *transform_input(const Convolution *convolution) {
    Node *const *tiles = convolution->tiles, *square[LARGEST_SPAN][LARGEST_SPAN];
    int tile = convolution->variant->tile;
    for (int i = 0; i < convolution->span; i++)
        for (int j = 0; j < convolution->span; j++)
            square[i][j] =
                convolution_pixel(convolution, PLUS(TIMES(tiles[0], tile), i), PLUS(TIMES(tiles[1], tile), j));
    return transform_square(convolution->variant->input, square, convolution->span, convolution->points,
                            convolution->span);
}

Node *add_tiled(const Convolution *convolution, Node *channel, Node *element) {
    Node *axes = tiled_indices(convolution, convolution->tiles, convolution->points, channel);
    const Value *value = convolution_add_stage(convolution, axes->operands, axes->count, element);
    return make_load(convolution->graph->context, value->buffer, axes->operands, axes->count);
}

Node *add_transformed_input(const Convolution *convolution) {
    return add_tiled(convolution, convolution->channel, transform_input(convolution));
}

static Node *sum_over(Node *axis, Node *term) {
    return REDUCE(NODE_ADD, MAKE(axis->context, NODE_LIST, axis), term);
}

/* Both of these return the buffer of the products. */
static Node *multiply_stored(const Convolution *convolution) {
    Node *filters = store_transformed_filters(convolution);
    Node *input = add_transformed_input(convolution);
    Node *products = add_tiled(convolution, convolution->filter, sum_over(convolution->channel, TIMES(input, filters)));
    Accuracy *accuracy = &graph_source(convolution->graph, products)->accuracy;
    accuracy->is_transformed = true;
    accuracy->is_amplified = !is_narrowed_small(convolution);
    return products->operands[LOAD_BUFFER];
}

/* Returns a load of the transformed input at any channel. A piece's product reads all tiles at a row of points. Far
 * apart, those would crowd into a few sets of the first cache, so they lie side by side for each run of channels. */
static Node *add_interleaved_input(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    Node *const *tiles = convolution->tiles, *const *points = convolution->points;
    Node *channel = convolution->channel, *batch = convolution->batch;
    int64_t channels = length_of(channel), width = channels % RUN_CHANNELS ? channels : RUN_CHANNELS;
    Node *run = make_axis(context, "run", make_index(context, channels / width));
    Node *within = make_axis(context, "channel", make_index(context, width));
    Node *element = node_replace(context, transform_input(convolution), channel, PLUS(TIMES(run, width), within));
    const Value *input = convolution_add_stage(
        convolution, NODES(points[0], run, batch, tiles[0], tiles[1], points[1], within), element);
    return LOAD(input->buffer, points[0], QUOTIENT(channel, width), batch, tiles[0], tiles[1], points[1],
                MODULO(channel, width));
}

Node *order_by_piece(Node *stage, Node *filter, Node *piece, Node *column) {
    Context *context = stage->context;
    stage = stage_replace_axis(context, stage, filter, &column, 1, PLUS(TIMES(piece, axis_extent(column)), column));
    Node *axes = items_join(MAKE(context, NODE_LIST, piece), stage_axes(stage));
    return length_of(piece) > 1 ? node_with(context, stage, STAGE_AXES, axes) : stage;
}

static Node *multiply_by_piece(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    Node *input = add_interleaved_input(convolution), *scale = filter_scale(convolution);
    FilterPieces pieces = transform_filters_in_call(convolution);
    Node *channel = PLUS(TIMES(pieces.block, axis_extent(pieces.within)), pieces.within);
    input = node_replace(context, input, convolution->channel, channel);
    Node *sum = TIMES(sum_over(pieces.within, TIMES(input, pieces.element)), scale);
    Node *axes = tiled_indices(convolution, convolution->tiles, convolution->points, convolution->padded_filter);
    bool has_blocks = length_of(pieces.block) > 1;
    axes = has_blocks ? items_join(MAKE(context, NODE_LIST, pieces.block), axes) : axes;
    Value *sums = convolution_add_stage(convolution, axes->operands, axes->count, sum);
    sums->stage = order_by_piece(sums->stage, convolution->padded_filter, pieces.piece, pieces.column);
    sums->stage = stage_with_plan(context, sums->stage, PLAN_AHEAD, pieces.ahead);
    if (!has_blocks)
        return sums->buffer;
    Node *total = sum_over(pieces.block, make_load(context, sums->buffer, axes->operands, axes->count));
    return add_tiled(convolution, convolution->padded_filter, total)->operands[LOAD_BUFFER];
}

Node *transform_output(const Convolution *convolution, Node *products) {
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
    return transform_square(convolution->variant->output, square, convolution->span, within, tile);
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
    sum = node_replace(context, sum, convolution->weights, convolution->plain);
    Node *batch = convolution->batch;
    Node *direct =
        add_lazy(convolution, NODES(batch, positions[0], positions[1], convolution->padded_filter), is_refused, sum);
    Node *products = convolution->is_stored ? multiply_stored(convolution) : multiply_by_piece(convolution);
    return IF_THEN_ELSE(is_refused, LOAD(direct, batch, positions[0], positions[1], convolution->filter),
                        transform_output(convolution, products));
}

void cut_into_tiles(Convolution *convolution) {
    Context *context = convolution->graph->context;
    int tile = convolution->variant->tile;
    convolution->span = tile + TAPS - 1;
    if (!convolution->batch)
        convolution->batch = make_axis(context, "batch", make_index(context, 1));
    for (int i = 0; i < 2; i++) {
        Node *count = CEILING_QUOTIENT(axis_extent(convolution->positions[i]), tile);
        convolution->tiles[i] = make_axis(context, "tile", simplify(context, count));
        convolution->points[i] = make_axis(context, "point", make_index(context, convolution->span));
    }
}

static void rewrite(Convolution *convolution) {
    Context *context = convolution->graph->context;
    Value *value = convolution->value;
    cut_into_tiles(convolution);
    bool is_tested = !is_narrowed_small(convolution);
    if (is_tested)
        store_plain_filters(convolution);
    Node *sum = is_tested ? direct_if_refused(convolution, add_contrast_test(convolution))
                          : transform_output(convolution, multiply_stored(convolution));
    value->stage = simplify(context, node_replace(context, value->stage, stage_reduce(value->stage), sum));
    value->traits.is_ragged = true;
}

/* Most graphs have no such convolution, and so need not be marked. */
static Convolutions find_convolutions(Graph *graph) {
    Convolutions found = {0};
    bool is_marked = false;
    LIST_FOR_EACH (step, &graph->steps) {
        Convolution convolution = {.graph = graph, .value = step->value};
        if (!step->value || !match_convolution(&convolution) || would_widen_filters(&convolution))
            continue;
        if (!is_marked)
            mark_exactness(graph);
        is_marked = true;
        if (!step->value->accuracy.is_decisive && is_learned(graph, graph_source(graph, convolution.weights)))
            LIST_PUSH(graph->context->arena, &found, convolution);
    }
    return found;
}

void apply_winograd(Graph *graph) {
    Convolutions found = graph->machine->vector_bytes ? find_convolutions(graph) : (Convolutions){0};
    if (!found.count)
        return;
    choose_methods(graph, &found);
    Steps steps = {0};
    size_t next = 0;
    LIST_FOR_EACH (step, &graph->steps) {
        Convolution *convolution =
            next < found.count && found.items[next].value == step->value ? &found.items[next++] : NULL;
        if (convolution && convolution->variant) {
            convolution->steps = &steps;
            rewrite(convolution);
        }
        LIST_PUSH(graph->context->arena, &steps, *step);
    }
    graph->steps = steps;
}
