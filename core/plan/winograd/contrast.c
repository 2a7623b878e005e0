/* Finds, during the call, the tiles for which Winograd's transforms would not do. They mix all pixels of a tile, so
 * each result's error is in proportion to the largest of them, where a direct sum's is in proportion to its own window.
 *
 * A pixel's energy is the sum of its channels' squares, so the zeros of a ReLU hardly change it. A tile is refused if
 * its whole energy is not finite, or dwarfs the mean energy of one of its windows. So a border of zeros passes, but a
 * window of zeros beside other pixels does not, since its result must be exactly zero. A filter may ignore some of its
 * taps, so a pixel at the centre of a window must not be dwarfed either, unless it is zero.
 *
 *     0 0 0 0            1 2 1 1e9            0 0 0 1
 *     0 1 2 1  passes    2 1 1  2   fails     0 0 0 2  fails
 *     0 2 1 3            1 3 2  1             0 0 0 1
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"

/* One pixel may be 45 times as large as the others. Photographs in a trained ResNet-18 reach a contrast of 2^8.4. A
 * single pixel is given more leeway than a window, since a ReLU may leave it small by chance. */
static const double GREATEST_CONTRAST = 0x1p11, PIXEL_LEEWAY = 0x1p6;

static Node *add_pixel_energies(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    Node *places[] = {covered_pixels(convolution, 0), covered_pixels(convolution, 1)};
    Node *element = convolution_pixel(convolution, places[0], places[1]);
    Node *energy = REDUCE(NODE_ADD, MAKE(context, NODE_LIST, convolution->channel), TIMES(element, element));
    return convolution_add_stage(convolution, NODES(convolution->batch, places[0], places[1]), energy)->buffer;
}

/* Returns the buffer of a new value that reduces some energies. */
static Node *add_slight(const Convolution *convolution, Node *const *axes, size_t count, Node *reduce) {
    Value *value = convolution_add_stage(convolution, axes, count, reduce);
    value->traits.is_slight = true;
    return value->buffer;
}

static Node *add_tile_energies(const Convolution *convolution, Node *pixels) {
    Context *context = convolution->graph->context;
    Node *const *tiles = convolution->tiles, *offsets[2], *places[2];
    for (int i = 0; i < 2; i++) {
        offsets[i] = make_axis(context, "offset", make_index(context, tile_reach(convolution, i)));
        places[i] = PLUS(TIMES(tiles[i], tile_along(convolution, i)), offsets[i]);
    }
    Node *energy = reduce_over(NODE_ADD, offsets, 2, LOAD(pixels, convolution->batch, places[0], places[1]));
    return add_slight(convolution, NODES(convolution->batch, tiles[0], tiles[1]), energy);
}

/* What the result at a row and a column has to be accurate beside. */
static Node *window_energy(const Convolution *convolution, Node *pixels, Node *row, Node *column) {
    int64_t height = length_of(convolution->taps[0]), width = length_of(convolution->taps[1]);
    Node *sum = NULL;
    for (int64_t i = 0; i < height * width; i++) {
        Node *energy = LOAD(pixels, convolution->batch, PLUS(row, i / width), PLUS(column, i % width));
        sum = sum ? PLUS(sum, energy) : energy;
    }
    Node *centre = LOAD(pixels, convolution->batch, PLUS(row, height / 2), PLUS(column, width / 2));
    Node *mean = TIMES(sum, 1 / (double)(height * width)), *allowed = TIMES(centre, PIXEL_LEEWAY);
    return SELECT(AND(GREATER(centre, 0), LESS(allowed, mean)), allowed, mean);
}

Node *add_contrast_test(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    int tile = convolution->variant->tile;
    Node *pixels = add_pixel_energies(convolution), *tiles = add_tile_energies(convolution, pixels);
    Node *strip = convolution->tiles[0], *offset = make_axis(context, "offset", make_index(context, tile));
    Node *row = PLUS(TIMES(strip, tile), offset), *column = convolution->positions[1];
    Node *whole = LOAD(tiles, convolution->batch, strip, QUOTIENT(column, tile_along(convolution, 1)));
    /* The difference is NaN, and so fails, if both are infinite. */
    Node *excess = MINUS(whole, TIMES(window_energy(convolution, pixels, row, column), GREATEST_CONTRAST));
    Node *fails = AND(LESS(row, axis_extent(convolution->positions[0])), NOT(AT_MOST(excess, 0)));
    Node *any_fails = reduce_over(NODE_OR, NODES(offset, column), fails);
    return add_slight(convolution, NODES(convolution->batch, strip), any_fails);
}
