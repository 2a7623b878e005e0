/* Chooses each convolution's variant, and where its filters are transformed. Stored, they are up to four times as large
 * as the plain ones, so the module has a budget for them, which goes to those that save the most time for each byte.
 * Those are the shallow layers: a deep one has large filters, and few tiles to use them on.
 *
 * What is stored never depends on the machine, so that the CPUs of one library share it. */
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"
#include "core/support/integer.h"

#include <math.h>
#include <stdlib.h>

/* A library may be 1.3 times its weights, and a megabyte. The rest of that is for code and padding. */
static const double SPARE_SHARE = 0.25, SPARE_BYTES = 400e3;

/* In multiply-adds, or what takes as long: fetching a weight, transforming an element of the input or the output,
 * making an element of a piece of the filters, and making a row of them in registers. */
static const double FETCH_COST = 9, TRANSFORM_COST = 7, PIECE_COST = 8, ROW_COST = 14;

/* A method must beat the direct convolution clearly. */
static const double DIRECT_BONUS = 0.8;

enum { REFERENCE_REGISTERS = 32 };

/* From this many channels on, a product with stored filters takes 16 bits if its precision permits. */
enum { NARROWED_CHANNELS = 64 };

typedef struct {
    const Variant *variant;
    FilterPlace place;
    double cost;
} Method;

static int span_of(int tile) {
    return tile + TAPS - 1;
}

int64_t transformed_bytes(const Convolution *convolution, const Variant *variant) {
    int64_t span = span_of(variant->tile), matrix = length_of(convolution->channel) * length_of(convolution->filter);
    return span * span * matrix * dtype_bytes(convolution->weights->dtype);
}

double count_tiles(const Convolution *convolution, int tile) {
    double tiles = convolution->batch && length_of(convolution->batch) ? (double)length_of(convolution->batch) : 1;
    for (int i = 0; i < 2; i++)
        tiles *= ceil((double)estimate_size(convolution->graph->context, axis_extent(convolution->positions[i])) / tile);
    return tiles;
}

/* What is left of the time and the bytes of a product with stored filters, once it has been narrowed. */
static double narrowed_share(const Convolution *convolution) {
    bool may_narrow = precision_of(convolution->graph->precisions, convolution->value->binding) != PRECISION_FLOAT32;
    int64_t channels = integer_minimum(length_of(convolution->channel), length_of(convolution->filter));
    return may_narrow && channels >= NARROWED_CHANNELS ? 0.5 : 1;
}

/* For one point and one pair of channels. */
static double product_cost(FilterPlace place, double tiles, int span, int registers) {
    if (place != IN_REGISTERS)
        return place == STORED ? fmax(tiles, FETCH_COST) : tiles + KNOB("W_COST", PIECE_COST);
    double strips = ceil(tiles / most_selecting_rows(registers, span));
    return strips * (ceil(tiles / strips) + ROW_COST / span);
}

/* A tile of 1 is the direct convolution. */
static double estimate_cost(const Convolution *convolution, int tile, FilterPlace place, int registers) {
    int span = span_of(tile);
    double tiles = count_tiles(convolution, tile);
    double inputs = (double)length_of(convolution->channel), outputs = (double)length_of(convolution->filter);
    double products = inputs * outputs * product_cost(place, tiles, span, registers);
    products *= place == STORED ? narrowed_share(convolution) : 1;
    double transforms = tile > 1 ? TRANSFORM_COST * tiles * (inputs + outputs) : 0;
    return span * span * (products + transforms);
}

/* The best of those that store nothing but the plain filters. */
static Method best_in_call(const Convolution *convolution, int registers) {
    Method best = {.cost = INFINITY};
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++)
        for (FilterPlace place = IN_PIECES; place <= IN_REGISTERS; place++) {
            double cost = estimate_cost(convolution, variant->tile, place, registers);
            if (cost < best.cost)
                best = (Method){variant, place, cost};
        }
    return best;
}

static void take_method(Convolution *convolution, Method method) {
    convolution->variant = method.variant;
    convolution->place = method.place;
}

/* Returns its cost. A direct convolution has another layout, so whether to stay one is the same for all machines. */
static double choose_without_storing(Convolution *convolution) {
    double direct = DIRECT_BONUS * estimate_cost(convolution, 1, STORED, REFERENCE_REGISTERS);
    double in_call = best_in_call(convolution, REFERENCE_REGISTERS).cost;
    if (in_call < direct)
        take_method(convolution, best_in_call(convolution, convolution->graph->machine->vector_registers));
    return fmin(direct, in_call);
}

/* The budget */

static double count_spare_bytes(Context *context, Node *module) {
    NodeList constants = node_collect(context, module, NODE_CONSTANT);
    Map counted = {.arena = context->arena};
    double bytes = 0;
    LIST_FOR_EACH (constant, &constants) {
        const TensorData *tensor = (*constant)->value.tensor;
        if (!map_get_bytes(&counted, &tensor->hash, sizeof tensor->hash))
            bytes += (double)tensor->bytes.size;
        map_put_bytes(&counted, &tensor->hash, sizeof tensor->hash, *constant);
    }
    return SPARE_BYTES + SPARE_SHARE * bytes;
}

/* To store one convolution's filters for one variant. */
typedef struct {
    size_t number;
    Convolution *convolution;
    Method method;
    double saving, bytes;
} Offer;

typedef LIST(Offer) Offers;

/* By how much a convolution that stays direct is smaller than it came. Any other keeps its plain filters whole. */
static double freed_bytes(const Convolution *convolution) {
    double weights = (double)(length_of(convolution->channel) * length_of(convolution->filter) * TAPS * TAPS);
    double share = convolution->variant ? 1 : narrowed_share(convolution);
    return (1 - share) * weights * (double)dtype_bytes(convolution->weights->dtype);
}

static void add_offers(Convolution *convolution, double cost, Offers *offers) {
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++) {
        Method method = {variant, STORED, estimate_cost(convolution, variant->tile, STORED, REFERENCE_REGISTERS)};
        double bytes = (double)transformed_bytes(convolution, variant) * narrowed_share(convolution) + freed_bytes(convolution);
        if (method.cost < cost)
            LIST_PUSH(convolution->graph->context->arena, offers,
                      (Offer){offers->count, convolution, method, cost - method.cost, bytes});
    }
}

static int compare_offers(const void *left, const void *right) {
    const Offer *a = left, *b = right;
    double difference = b->saving / b->bytes - a->saving / a->bytes;
    return difference ? (difference > 0) - (difference < 0) : (a->number > b->number) - (a->number < b->number);
}

/* A later offer for the same convolution takes the place of an earlier one if it saves more in all. */
static void take_offers(Graph *graph, const Offers *offers) {
    Memory *memory = graph->memory;
    Map taken = {.arena = graph->context->arena};
    LIST_FOR_EACH (offer, offers) {
        const Offer *earlier = map_get(&taken, offer->convolution);
        double bytes = offer->bytes - (earlier ? earlier->bytes : 0);
        if ((earlier && earlier->saving >= offer->saving) || memory->spent_bytes + bytes > memory->spare_bytes)
            continue;
        memory->spent_bytes += bytes;
        map_put(&taken, offer->convolution, offer);
        take_method(offer->convolution, offer->method);
    }
}

void choose_methods(Graph *graph, Convolutions *convolutions) {
    Offers offers = {0};
    LIST_FOR_EACH (convolution, convolutions) {
        add_offers(convolution, choose_without_storing(convolution), &offers);
        graph->memory->spent_bytes -= freed_bytes(convolution);
    }
    if (!offers.count)
        return;
    if (!graph->memory->spare_bytes)
        graph->memory->spare_bytes = count_spare_bytes(graph->context, graph->memory->module);
    qsort(offers.items, offers.count, sizeof *offers.items, compare_offers);
    take_offers(graph, &offers);
}
