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
    Node *places[2];
    for (int i = 0; i < 2; i++) {
        Node *covered = PLUS(TIMES(axis_extent(convolution->tiles[i]), convolution->variant->tile), TAPS - 1);
        places[i] = make_axis(context, "pixel", simplify(context, covered));
    }
    Node *element = convolution_pixel(convolution, places[0], places[1]);
    Node *energy = REDUCE(NODE_ADD, MAKE(context, NODE_LIST, convolution->channel), TIMES(element, element));
    return convolution_add_stage(convolution, NODES(convolution->batch, places[0], places[1]), energy)->buffer;
}

static Node *add_tile_energies(const Convolution *convolution, Node *pixels) {
    Context *context = convolution->graph->context;
    Node *const *tiles = convolution->tiles, *offsets[2], *places[2];
    for (int i = 0; i < 2; i++) {
        offsets[i] = make_axis(context, "offset", make_index(context, convolution->span));
        places[i] = PLUS(TIMES(tiles[i], convolution->variant->tile), offsets[i]);
    }
    Node *energy =
        REDUCE(NODE_ADD, make_list(context, offsets, 2), LOAD(pixels, convolution->batch, places[0], places[1]));
    return convolution_add_stage(convolution, NODES(convolution->batch, tiles[0], tiles[1]), energy)->buffer;
}

/* What the result at a row and a column has to be accurate beside. */
static Node *window_energy(const Convolution *convolution, Node *pixels, Node *row, Node *column) {
    Node *sum = NULL;
    for (int i = 0; i < TAPS * TAPS; i++) {
        Node *energy = LOAD(pixels, convolution->batch, PLUS(row, i / TAPS), PLUS(column, i % TAPS));
        sum = sum ? PLUS(sum, energy) : energy;
    }
    Node *centre = LOAD(pixels, convolution->batch, PLUS(row, TAPS / 2), PLUS(column, TAPS / 2));
    Node *mean = TIMES(sum, 1.0 / (TAPS * TAPS)), *allowed = TIMES(centre, PIXEL_LEEWAY);
    return SELECT(AND(GREATER(centre, 0), LESS(allowed, mean)), allowed, mean);
}

Node *add_contrast_test(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    int tile = convolution->variant->tile;
    Node *pixels = add_pixel_energies(convolution), *tiles = add_tile_energies(convolution, pixels);
    Node *strip = convolution->tiles[0], *offset = make_axis(context, "offset", make_index(context, tile));
    Node *row = PLUS(TIMES(strip, tile), offset), *column = convolution->positions[1];
    Node *whole = LOAD(tiles, convolution->batch, strip, QUOTIENT(column, tile));
    /* The difference is NaN, and so fails, if both are infinite. */
    Node *excess = MINUS(whole, TIMES(window_energy(convolution, pixels, row, column), GREATEST_CONTRAST));
    Node *fails = AND(LESS(row, axis_extent(convolution->positions[0])), NOT(AT_MOST(excess, 0)));
    Node *any_fails = REDUCE(NODE_OR, MAKE(context, NODE_LIST, offset, column), fails);
    return convolution_add_stage(convolution, NODES(convolution->batch, strip), any_fails)->buffer;
}
