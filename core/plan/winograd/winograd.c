/* Winograd's minimal filtering, for windows with constant weights. With a 3x3 window, a tile of m x m results takes
 * (m + 2)^2 multiplications for each pair of channels instead of 9 m^2. The convolution becomes ordinary stages: a
 * transform of the input, a batched product, and a transform back that fuses with whatever followed. The filters are
 * transformed by the build or by the call (filters.c), as the library's size allows (choice.c).
 *
 * A signal is transformed along its one side. Its window may be long, and is then cut into groups of as many taps as a
 * tile has results. The second group reads the same pixels for one tile as the first does for the next, so the input is
 * transformed once, and the product sums over the groups: 11 taps take 3 * 7 multiplications for 4 results.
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
#include "core/plan/product/coding.h"
#include "core/plan/winograd/convolution.h"

enum { RUN_CHANNELS = 64, MANY_TILES = 32 };

Node *select_by(Node *selector, Node *const choices[LARGEST_SPAN]) {
    Node *choice = NULL;
    for (int i = LARGEST_SPAN; i-- > 0;)
        if (choices[i])
            choice = choice ? SELECT(EQUAL(selector, i), choices[i], choice) : choices[i];
    return choice;
}

static Node *transform_line(const Variant *variant, Transform *transform, Node *const *line, Node *selector) {
    Node *results[LARGEST_SPAN] = {0};
    transform(variant, line, results);
    return select_by(selector, results);
}

Node *transform_grid(const Convolution *convolution, Transform *transform, const Grid *grid, Node *const *selectors) {
    Node *rows[LARGEST_SPAN] = {0};
    for (int i = 0; i < LARGEST_SPAN && grid->cells[i][0]; i++)
        rows[i] =
            transform_line(along_side(convolution, convolution->variant, 1), transform, grid->cells[i], selectors[1]);
    return transform_line(convolution->variant, transform, rows, selectors[0]);
}

Node *reduce_over(NodeKind combiner, Node *const *axes, size_t count, Node *term) {
    Context *context = term->context;
    return REDUCE(combiner, long_axes(context, make_list(context, axes, count)), term);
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
        Node *end = PLUS(axis_extent(convolution->positions[i]), length_of(convolution->taps[i]) - 1);
        inside = AND(inside, LESS(indices[i], end));
    }
    return convolution->has_whole_tiles ? load : IF_THEN_ELSE(inside, load, make_integer(context, load->dtype, 0));
}

bool has_resident_filters(const Convolution *convolution) {
    bool has_many_tiles = !is_signal(convolution) && count_tiles(convolution, convolution->variant) >= MANY_TILES;
    return (convolution->is_stored || convolution->is_exact || has_many_tiles) &&
           transformed_bytes(convolution) <= resident_bytes(convolution->graph->machine);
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
    Node *const *tiles = convolution->tiles, *const *points = convolution->points;
    Node *top = TIMES(tiles[0], tile_along(convolution, 0)), *left = TIMES(tiles[1], tile_along(convolution, 1));
    Grid pixels = {0};
    for (int i = 0; i < length_of(points[0]); i++)
        for (int j = 0; j < length_of(points[1]); j++)
            pixels.cells[i][j] = convolution_pixel(convolution, PLUS(top, i), PLUS(left, j));
    return transform_grid(convolution, input_transform, &pixels, points);
}

Node *add_tiled(const Convolution *convolution, Node *channel, Node *element) {
    Node *axes = tiled_indices(convolution, convolution->tiles, convolution->points, channel);
    const Value *value = convolution_add_stage(convolution, axes->operands, axes->count, element);
    return make_load(convolution->graph->context, value->buffer, axes->operands, axes->count);
}

Node *add_transformed_input(const Convolution *convolution) {
    return add_tiled(convolution, convolution->channel, transform_input(convolution));
}

/* The three that multiply return the buffer of the products. */
static Node *multiply_stored(const Convolution *convolution) {
    Node *filters = store_transformed_filters(convolution);
    Node *input = add_transformed_input(convolution);
    Node *products = add_tiled(convolution, convolution->filter,
                               reduce_over(NODE_ADD, NODES(convolution->channel), TIMES(input, filters)));
    Accuracy *accuracy = &graph_source(convolution->graph, products)->accuracy;
    accuracy->is_transformed = true;
    accuracy->is_amplified = !is_narrowed_small(convolution);
    return products->operands[LOAD_BUFFER];
}

/* The call transforms all pieces of the filters first. */
static Node *multiply_resident(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    FilterPieces pieces = transform_filters_in_call(convolution);
    Node *scale = filter_scale(convolution), *filter = convolution->padded_filter, *width = axis_extent(pieces.column);
    Node *old[] = {pieces.piece, pieces.column, pieces.within};
    Node *filters = node_substitute(context, pieces.element, old,
                                    NODES(QUOTIENT(filter, width), MODULO(filter, width), convolution->channel));
    Node *sum = reduce_over(NODE_ADD, NODES(convolution->channel), TIMES(add_transformed_input(convolution), filters));
    return add_tiled(convolution, filter, TIMES(sum, scale))->operands[LOAD_BUFFER];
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

/* Returns a load of a signal's transformed input, at the tile that the group reads. */
static Node *add_grouped_input(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    Convolution longer = *convolution;
    Node *count = PLUS(axis_extent(convolution->tiles[0]), length_of(convolution->group) - 1);
    longer.tiles[0] = make_axis(context, "tile", simplify(context, count));
    return node_replace(context, add_transformed_input(&longer), longer.tiles[0],
                        PLUS(convolution->tiles[0], convolution->group));
}

Node *order_by_piece(Node *stage, Node *filter, Node *piece, Node *column) {
    Context *context = stage->context;
    stage = stage_replace_axis(context, stage, filter, &column, 1, PLUS(TIMES(piece, axis_extent(column)), column));
    Node *axes = items_join(MAKE(context, NODE_LIST, piece), stage_axes(stage));
    return length_of(piece) > 1 ? node_with(context, stage, STAGE_AXES, axes) : stage;
}

static Node *multiply_by_piece(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    Node *input = is_signal(convolution) ? add_grouped_input(convolution) : add_interleaved_input(convolution);
    Node *scale = filter_scale(convolution);
    FilterPieces pieces = transform_filters_in_call(convolution);
    Node *channel = PLUS(TIMES(pieces.block, axis_extent(pieces.within)), pieces.within);
    input = node_replace(context, input, convolution->channel, channel);
    Node *sum =
        TIMES(reduce_over(NODE_ADD, NODES(convolution->group, pieces.within), TIMES(input, pieces.element)), scale);
    Node *axes = tiled_indices(convolution, convolution->tiles, convolution->points, convolution->padded_filter);
    bool has_blocks = length_of(pieces.block) > 1;
    axes = has_blocks ? items_join(MAKE(context, NODE_LIST, pieces.block), axes) : axes;
    Value *sums = convolution_add_stage(convolution, axes->operands, axes->count, sum);
    sums->stage = order_by_piece(sums->stage, convolution->padded_filter, pieces.piece, pieces.column);
    sums->stage = stage_with_plan(context, sums->stage, PLAN_AHEAD, pieces.ahead);
    if (!has_blocks)
        return sums->buffer;
    Node *total =
        reduce_over(NODE_ADD, NODES(pieces.block), make_load(context, sums->buffer, axes->operands, axes->count));
    return add_tiled(convolution, convolution->padded_filter, total)->operands[LOAD_BUFFER];
}

Node *transform_output(const Convolution *convolution, Node *products) {
    Context *context = convolution->graph->context;
    Node *tiles[2], *within[2];
    for (int i = 0; i < 2; i++) {
        tiles[i] = QUOTIENT(convolution->positions[i], tile_along(convolution, i));
        within[i] = MODULO(convolution->positions[i], tile_along(convolution, i));
    }
    Grid sums = {0};
    for (int i = 0; i < length_of(convolution->points[0]); i++)
        for (int j = 0; j < length_of(convolution->points[1]); j++) {
            Node *point[] = {make_index(context, i), make_index(context, j)};
            Node *indices = tiled_indices(convolution, tiles, point, convolution->filter);
            sums.cells[i][j] = make_load(context, products, indices->operands, indices->count);
        }
    return transform_grid(convolution, output_transform, &sums, within);
}

/* Returns the buffer of a new value that is computed only where the condition holds. */
static Node *add_lazy(const Convolution *convolution, Node *const *axes, size_t count, Node *condition, Node *element) {
    Context *context = convolution->graph->context;
    Value *value = convolution_add_stage(convolution, axes, count, SELECT(condition, element, 0));
    value->stage = stage_with_plan(context, value->stage, PLAN_LAZY, make_bool(context, true));
    return value->buffer;
}

/* Returns a load of the image at a row within a row of tiles, and at a column. Read in place, padding would either be
 * tested for in the innermost loop, or be copied whether or not any row is refused. So unless the image is a copy
 * already, the pixels under each refused row of tiles are copied. */
static Node *refused_pixel(const Convolution *convolution, Node *is_refused, Node *row, Node *column) {
    Context *context = convolution->graph->context;
    Node *batch = convolution->batch, *strip = convolution->tiles[0], *channel = convolution->channel;
    Node *top = TIMES(strip, convolution->variant->tile);
    if (convolution->has_whole_tiles)
        return convolution_pixel(convolution, PLUS(top, row), column);
    Node *width = PLUS(axis_extent(convolution->positions[1]), length_of(convolution->taps[1]) - 1);
    Node *rows = make_axis(context, "row", make_index(context, tile_reach(convolution, 0)));
    Node *columns = make_axis(context, "column", simplify(context, width));
    Node *pixel = convolution_pixel(convolution, PLUS(top, rows), columns);
    Node *copy = add_lazy(convolution, NODES(batch, strip, rows, columns, channel), is_refused, pixel);
    return LOAD(copy, batch, strip, row, column, channel);
}

/* Returns a load of the convolution as it was written, which is computed only for the refused rows of tiles. */
static Node *add_direct_sums(const Convolution *convolution, Node *refusals) {
    Context *context = convolution->graph->context;
    Node *const *positions = convolution->positions, *const *taps = convolution->taps;
    int tile = convolution->variant->tile;
    Node *batch = convolution->batch, *strip = convolution->tiles[0];
    Node *row = make_axis(context, "row", make_index(context, tile)), *is_refused = LOAD(refusals, batch, strip);
    Node *pixel = refused_pixel(convolution, is_refused, PLUS(row, taps[0]), PLUS(positions[1], taps[1]));
    Node *sum = reduce_over(NODE_ADD, NODES(convolution->channel, taps[0], taps[1]), TIMES(pixel, convolution->plain));
    Node *direct =
        add_lazy(convolution, NODES(batch, strip, row, positions[1], convolution->padded_filter), is_refused, sum);
    return LOAD(direct, batch, QUOTIENT(positions[0], tile), MODULO(positions[0], tile), positions[1],
                convolution->filter);
}

/* Adds the stages, and returns the result at the convolution's axes. */
static Node *convolve_in_tiles(Convolution *convolution) {
    if (is_narrowed_small(convolution))
        return transform_output(convolution, multiply_stored(convolution));
    store_plain_filters(convolution);
    Node *refusals = add_contrast_test(convolution), *direct = add_direct_sums(convolution, refusals);
    Node *products = convolution->is_stored              ? multiply_stored(convolution)
                     : has_resident_filters(convolution) ? multiply_resident(convolution)
                                                         : multiply_by_piece(convolution);
    Node *strip = QUOTIENT(convolution->positions[0], convolution->variant->tile);
    return IF_THEN_ELSE(LOAD(refusals, convolution->batch, strip), direct, transform_output(convolution, products));
}

void cut_into_tiles(Convolution *convolution) {
    Context *context = convolution->graph->context;
    const Node *outer = convolution->outer;
    convolution->batch = outer->count ? item_of(outer, 0) : make_axis(context, "batch", make_index(context, 1));
    convolution->group =
        make_axis(context, "group", make_index(context, count_groups(convolution, convolution->variant)));
    for (int i = 0; i < 2; i++) {
        const Variant *variant = along_side(convolution, convolution->variant, i);
        Node *count = CEILING_QUOTIENT(axis_extent(convolution->positions[i]), variant->tile);
        convolution->tiles[i] = make_axis(context, "tile", simplify(context, count));
        convolution->points[i] = make_axis(context, "point", make_index(context, variant_span(variant)));
    }
}

int64_t tile_reach(const Convolution *convolution, int side) {
    int64_t later_groups = side ? 0 : length_of(convolution->group) - 1;
    return length_of(convolution->points[side]) + later_groups * tile_along(convolution, side);
}

Node *covered_pixels(const Convolution *convolution, int side) {
    Context *context = convolution->graph->context;
    Node *last_start = TIMES(MINUS(axis_extent(convolution->tiles[side]), 1), tile_along(convolution, side));
    return make_axis(context, "pixel", simplify(context, PLUS(last_start, tile_reach(convolution, side))));
}

static void rewrite(Convolution *convolution) {
    Context *context = convolution->graph->context;
    Value *value = convolution->value;
    Node *sum;
    if (convolution->needs_folding) {
        Convolution folded = fold_convolution(convolution);
        sum = unfold_result(convolution, &folded, convolve_in_tiles(&folded));
    } else {
        cut_into_tiles(convolution);
        sum = convolve_in_tiles(convolution);
        value->traits.is_ragged = true;
    }
    value->stage = simplify(context, node_replace(context, value->stage, stage_reduce(value->stage), sum));
}

/* What needs folding is rewritten in float32, and so is better left direct if it may be narrowed. */
static bool may_rewrite(Convolution *convolution) {
    if (!match_convolution(convolution) || would_widen_filters(convolution))
        return false;
    Precision precision = precision_of(convolution->graph->precisions, convolution->value->binding);
    return !convolution->needs_folding || precision == PRECISION_FLOAT32;
}

/* Most graphs have no such convolution, and so need not be marked. */
static Convolutions find_convolutions(Graph *graph) {
    Convolutions found = {0};
    bool is_marked = false;
    LIST_FOR_EACH (step, &graph->steps) {
        Convolution convolution = {.graph = graph, .value = step->value};
        if (!step->value || !may_rewrite(&convolution))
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
    Map named_sizes = {.arena = graph->context->arena};
    size_t next = 0;
    bool is_in_band = false; /* Such steps are exported twice, and so can bind no variable. */
    LIST_FOR_EACH (step, &graph->steps) {
        Convolution *convolution =
            next < found.count && found.items[next].value == step->value ? &found.items[next++] : NULL;
        if (convolution && convolution->variant) {
            convolution->steps = &steps;
            convolution->named_sizes = is_in_band ? NULL : &named_sizes;
            rewrite(convolution);
        }
        is_in_band = step->bands || (is_in_band && !(step->value && step->value->band.whole));
        LIST_PUSH(graph->context->arena, &steps, *step);
    }
    graph->steps = steps;
}
