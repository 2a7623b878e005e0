/* A convolution's filters. The library holds them once as they came, in panels that are the same on every machine, and
 * both the direct sums and the call's transform read those. A transform goes down the rows of taps with the
 * coefficients of one point, and then across:
 *
 *     half[tap] = w[0, tap] + point * w[1, tap] + point^2 * w[2, tap]
 *     filters   = filter_transform(half)
 *
 * A signal has one column of taps, so the first step is all, once for each group.
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"
#include "core/support/integer.h"

#include <math.h>

enum { FEW_TILES = 8, PIECE_BYTES = 24 << 10 };

static Value *add_constant(const Convolution *convolution, Node *const *axes, size_t count, Node *expression) {
    Value *value = convolution_add_stage(convolution, axes, count, expression);
    value->is_constant = true;
    return value;
}

DataType narrowest_dtype(const Convolution *convolution) {
    const Node *stage = graph_source(convolution->graph, convolution->weights)->stage;
    const Node *cast = stage && stage_value(stage)->kind == NODE_CAST ? stage_value(stage) : NULL;
    DataType dtype = cast ? cast->operands[UNARY_OPERAND]->dtype : convolution->weights->dtype;
    return dtype.bits < convolution->weights->dtype.bits ? dtype : convolution->weights->dtype;
}

bool would_widen_filters(const Convolution *convolution) {
    return graph_source(convolution->graph, convolution->weights)->traits.is_inflated &&
           dtype_equal(narrowest_dtype(convolution), convolution->weights->dtype);
}

void store_plain_filters(Convolution *convolution) {
    Context *context = convolution->graph->context;
    Node *const *taps = convolution->taps, *channel = convolution->channel;
    int64_t filters = length_of(convolution->filter), panels = integer_ceiling_divide(filters, PANEL_WIDTH);
    Node *panel = make_axis(context, "panel", make_index(context, panels));
    Node *column = make_axis(context, "column", make_index(context, PANEL_WIDTH));
    Node *position = PLUS(TIMES(panel, PANEL_WIDTH), column);
    Node *weight = node_replace(context, convolution->weights, convolution->filter, position);
    Node *element = IF_THEN_ELSE(LESS(position, filters), CAST(plain_dtype(convolution), weight), 0);
    Value *plain = add_constant(convolution, NODES(panel, channel, taps[0], taps[1], column), element);
    plain->role = VALUE_COPY;

    Node *filter = convolution->padded_filter = make_axis(context, "filter", make_index(context, panels * PANEL_WIDTH));
    Node *load =
        LOAD(plain->buffer, QUOTIENT(filter, PANEL_WIDTH), channel, taps[0], taps[1], MODULO(filter, PANEL_WIDTH));
    convolution->plain = CAST(convolution->weights->dtype, load);
}

/* A load from a table with a power of a number for each point. As a formula, it would have the points unrolled. */
static Node *look_up(const Convolution *convolution, double (*number)(const Variant *variant, int point), int power,
                     Node *point) {
    Node *choices[LARGEST_SPAN] = {0};
    for (int i = 0; i < length_of(point); i++)
        choices[i] = make_float(point->context, DTYPE_FLOAT(32), pow(number(convolution->variant, i), power));
    Value *table = add_constant(convolution, &point, 1, select_by(point, choices));
    table->role = VALUE_COPY;
    return LOAD(table->buffer, point);
}

/* The element at a tap of the convolution's group. The last group is filled up with zeros. */
static Node *at_tap(const Convolution *convolution, Node *element, Node *tap, Node *within) {
    Context *context = convolution->graph->context;
    Node *number = simplify(context, PLUS(TIMES(convolution->group, convolution->variant->taps), within));
    Node *exists = simplify(context, LESS(number, axis_extent(tap)));
    return IF_THEN_ELSE(exists, node_replace(context, element, tap, number), 0);
}

/* The polynomial whose coefficients `element` gives along a tap, at a point. At infinity the last tap comes first. */
static Node *evaluate_along(const Convolution *convolution, Node *element, Node *tap, Node *point) {
    Context *context = convolution->graph->context;
    int taps = convolution->variant->taps;
    Node *sum = at_tap(convolution, element, tap, TIMES(QUOTIENT(point, length_of(point) - 1), taps - 1));
    for (int power = 1; power < taps; power++)
        sum = MATH(MULTIPLY_ADD, at_tap(convolution, element, tap, make_index(context, power)),
                   look_up(convolution, variant_point, power, point), sum);
    return sum;
}

Node *filter_scale(const Convolution *convolution) {
    Node *of_row = look_up(convolution, variant_scale, 1, convolution->points[0]);
    return is_signal(convolution) ? of_row
                                  : TIMES(of_row, look_up(convolution, variant_scale, 1, convolution->points[1]));
}

Node *store_transformed_filters(const Convolution *convolution) {
    Node *const *taps = convolution->taps, *const *points = convolution->points;
    Node *filter = convolution->filter, *channel = convolution->channel;
    Node *down = evaluate_along(convolution, convolution->weights, taps[0], points[0]);
    const Value *half = add_constant(convolution, NODES(points[0], taps[1], filter, channel), down);
    Node *across =
        evaluate_along(convolution, LOAD(half->buffer, points[0], taps[1], filter, channel), taps[1], points[1]);
    Node *element = TIMES(across, filter_scale(convolution));
    const Value *whole = add_constant(convolution, NODES(points[0], points[1], filter, channel), element);
    return LOAD(whole->buffer, points[0], points[1], filter, channel);
}

/* The points of a row share their work once they are unrolled. */
static Node *transform_plain(const Convolution *convolution, Node *plain) {
    Context *context = convolution->graph->context;
    Node *down = evaluate_along(convolution, plain, convolution->taps[0], convolution->points[0]);
    Node *half[LARGEST_SPAN] = {0}, *row[LARGEST_SPAN] = {0};
    for (int i = 0; i < length_of(convolution->taps[1]); i++)
        half[i] = node_replace(context, down, convolution->taps[1], make_index(context, i));
    filter_transform(along_side(convolution, convolution->variant, 1), half, row);
    return select_by(convolution->points[1], row);
}

/* Two vectors, as a product's tile wants, if that is a whole number of panels and divides them. */
static int64_t piece_width(const Convolution *convolution) {
    int64_t pair = 2 * convolution->graph->machine->vector_bytes / dtype_bytes(convolution->weights->dtype);
    return pair % PANEL_WIDTH || length_of(convolution->padded_filter) % pair ? PANEL_WIDTH : pair;
}

/* Few tiles leave little to hide the writing of a piece behind, so it must fit the first cache. For more tiles, the
 * sums of each block would be more to write than that saves. */
static int64_t count_blocks(const Convolution *convolution, int64_t width) {
    int64_t channels = length_of(convolution->channel), blocks = 1;
    int64_t rows = length_of(convolution->points[1]) * length_of(convolution->group);
    int64_t row_bytes = rows * width * dtype_bytes(convolution->weights->dtype);
    bool has_few_tiles = count_tiles(convolution, convolution->variant) <= FEW_TILES;
    while (has_few_tiles && channels / blocks * row_bytes > PIECE_BYTES && channels / blocks % 2 == 0)
        blocks *= 2;
    return blocks;
}

/* Each step of the product fetches its share of the plain filters of the next piece, which lie right after its own. */
static Node *next_piece(const Convolution *convolution, const FilterPieces *pieces) {
    Context *context = convolution->graph->context;
    Node *load = loads_in(context, convolution->plain).items[0], *const *points = convolution->points;
    Node *steps = MAKE(context, NODE_LIST, points[0], points[1], convolution->group, pieces->within);
    int64_t size = length_of(pieces->column) * length_of(pieces->within) * count_taps(convolution);
    Node *share = simplify(context, CEILING_QUOTIENT(make_index(context, size), count_points(context, steps)));
    Node *number = point_number(context, MAKE(context, NODE_LIST, pieces->piece, pieces->block));
    Node *first = PLUS(TIMES(PLUS(number, 1), size), TIMES(point_number(context, steps), share));
    return MAKE(context, NODE_LIST, make_load(context, load->operands[LOAD_BUFFER], NODES(simplify(context, first))),
                share);
}

/* Returns a load of them. A piece that stays in the first cache is written in one stream, and any other is read so. */
static Node *add_pieces(const Convolution *convolution, const FilterPieces *pieces, Node *element) {
    Node *const *points = convolution->points, *inner[] = {points[1], pieces->within};
    bool has_blocks = length_of(pieces->block) > 1;
    Node *axes[] = {pieces->piece,     pieces->block,      points[0],     convolution->group,
                    inner[has_blocks], inner[!has_blocks], pieces->column};
    Value *value = convolution_add_stage(convolution, axes, COUNT_OF(axes), element);
    value->role = VALUE_FACTOR;
    return make_load(convolution->graph->context, value->buffer, axes, COUNT_OF(axes));
}

FilterPieces transform_filters_in_call(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    int64_t width = piece_width(convolution), blocks = count_blocks(convolution, width);
    int64_t depth = length_of(convolution->channel) / blocks;
    FilterPieces pieces = {
        .piece = make_axis(context, "piece", make_index(context, length_of(convolution->padded_filter) / width)),
        .column = make_axis(context, "column", make_index(context, width)),
        .block = make_axis(context, "block", make_index(context, blocks)),
        .within = make_axis(context, "channel", make_index(context, depth))};
    Node *places[] = {PLUS(TIMES(pieces.piece, width), pieces.column), PLUS(TIMES(pieces.block, depth), pieces.within)};
    Node *old[] = {convolution->padded_filter, convolution->channel};
    Node *element = transform_plain(convolution, node_substitute(context, convolution->plain, old, places, 2));
    pieces.element = add_pieces(convolution, &pieces, element);
    pieces.ahead = next_piece(convolution, &pieces);
    return pieces;
}
