/* Chooses each convolution's variant, and where its filters are transformed. Stored, they are up to four times as large
 * as the plain ones, so the module has a budget for them, which goes to those that save the most time for each byte.
 * Those are the shallow layers: a deep one has large filters, and few tiles to use them on.
 *
 * The choice never depends on the machine, so that the CPUs of one library share what is stored. */
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"
#include "core/support/integer.h"

#include <math.h>
#include <stdlib.h>

/* A library may be 1.3 times its weights, and a megabyte. The rest of that is for code and padding. */
static const double SPARE_SHARE = 0.25, SPARE_BYTES = 400e3;

/* In multiply-adds, or what takes as long: fetching a weight, and transforming an element of an image or a filter. */
static const double FETCH_COST = 9, IMAGE_COST = 7, FILTER_COST = 5;

/* A method must beat the direct convolution clearly. */
static const double DIRECT_BONUS = 0.8;

/* From this many channels on, a product with stored filters takes 16 bits if its precision permits. */
enum { NARROWED_CHANNELS = 64 };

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
        tiles *=
            ceil((double)estimate_size(convolution->graph->context, axis_extent(convolution->positions[i])) / tile);
    return tiles;
}

/* What is left of the time and the bytes of a product with stored filters, once it has been narrowed. */
static double narrowed_share(const Convolution *convolution) {
    bool may_narrow = precision_of(convolution->graph->precisions, convolution->value->binding) != PRECISION_FLOAT32;
    int64_t channels = integer_minimum(length_of(convolution->channel), length_of(convolution->filter));
    return may_narrow && channels >= NARROWED_CHANNELS ? 0.5 : 1;
}

/* A tile of 1, with stored filters, is the direct convolution. */
static double estimate_cost(const Convolution *convolution, int tile, bool is_stored) {
    double tiles = count_tiles(convolution, tile);
    double inputs = (double)length_of(convolution->channel), outputs = (double)length_of(convolution->filter);
    double per_weight = is_stored ? fmax(tiles, FETCH_COST) * narrowed_share(convolution) : tiles + FILTER_COST;
    double transforms = tile > 1 ? IMAGE_COST * tiles * (inputs + outputs) : 0;
    return span_of(tile) * span_of(tile) * (inputs * outputs * per_weight + transforms);
}

/* Chooses the best method that stores only the plain filters, and returns its cost. */
static double choose_without_storing(Convolution *convolution) {
    double least = DIRECT_BONUS * estimate_cost(convolution, 1, true);
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++) {
        double cost = estimate_cost(convolution, variant->tile, false);
        if (cost < least) {
            least = cost;
            convolution->variant = variant;
        }
    }
    return least;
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
    const Variant *variant;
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
        double saving = cost - estimate_cost(convolution, variant->tile, true);
        double bytes = (double)transformed_bytes(convolution, variant) * narrowed_share(convolution);
        if (saving > 0)
            LIST_PUSH(convolution->graph->context->arena, offers,
                      (Offer){offers->count, convolution, variant, saving, bytes + freed_bytes(convolution)});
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
        offer->convolution->variant = offer->variant;
        offer->convolution->is_stored = true;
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
