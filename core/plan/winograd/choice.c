/* Chooses each convolution's variant, and where its filters are transformed. Stored, they are up to four times as large
 * as the plain ones, so the module has a budget for them, which goes to those that save the most time for each byte.
 * Those are the shallow layers: a deep one has large filters, and few tiles to use them on.
 *
 * The choice never depends on the machine, so that the CPUs of one library share what is stored. */
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/product/dot.h"
#include "core/plan/winograd/convolution.h"
#include "core/support/integer.h"

#include <math.h>
#include <stdlib.h>

/* A library may be 1.3 times its weights, and a megabyte. Its code takes some of that, and unless it is small, so does
 * the gap that puts the weights on a huge page. */
static const double SPARE_SHARE = 0.28, GAP_BYTES = 1.4e6, SMALL_BYTES = 3e6, SMALL_SPARE_BYTES = 0.5e6;

/* In multiply-adds, or what takes as long: fetching a weight, and transforming an element of an image or a filter. */
static const double FETCH_COST = 9, IMAGE_COST = 7, FILTER_COST = 5, EXACT_FILTER_COST = 12;

/* A method must beat the direct convolution clearly. */
static const double DIRECT_BONUS = 0.8;

/* From this many channels on, a product with stored filters takes 16 bits if its precision permits. */
enum { NARROWED_CHANNELS = 64 };

static int span_of(int tile) {
    return tile + TAPS - 1;
}

int64_t transformed_bytes(const Convolution *convolution, const Variant *variant) {
    int64_t span = span_of(variant->tile), matrix = length_of(convolution->channel) * length_of(convolution->filter);
    return span * span * matrix * dtype_bytes(convolution->image->dtype);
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
    double in_call = tiles + (convolution->is_exact ? EXACT_FILTER_COST : FILTER_COST);
    double per_weight = is_stored ? fmax(tiles, FETCH_COST) * narrowed_share(convolution) : in_call;
    double transforms = tile > 1 ? IMAGE_COST * tiles * (inputs + outputs) : 0;
    return span_of(tile) * span_of(tile) * (inputs * outputs * per_weight + transforms);
}

/* The weight that the filters come from, or NULL. */
static WeightUsage *weight_of(const Convolution *convolution) {
    return convolution->origin->kind == NODE_CONSTANT ? graph_weight(convolution->graph, convolution->origin) : NULL;
}

/* Chooses the best method that stores only the plain filters, and returns its cost. A direct convolution has a layout
 * of its own, and so is no choice for filters that another has in panels. */
static double choose_without_storing(Convolution *convolution) {
    const WeightUsage *weight = weight_of(convolution);
    double least = weight && weight->is_in_panels ? INFINITY : DIRECT_BONUS * estimate_cost(convolution, 1, true);
    const Variant *end = WINOGRAD_VARIANTS + (convolution->is_exact ? 1 : VARIANT_COUNT);
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < end; variant++) {
        double cost = estimate_cost(convolution, variant->tile, false);
        if (cost < least) {
            least = cost;
            convolution->variant = variant;
        }
    }
    return least;
}

/* The budget */

static double count_spare_bytes(Graph *graph) {
    NodeList constants = node_collect(graph->context, graph->shared->module, NODE_CONSTANT);
    Map counted = {.arena = graph->context->arena};
    double bytes = 0;
    LIST_FOR_EACH (constant, &constants) {
        const WeightUsage *weight = graph_weight(graph, *constant);
        bytes += map_get(&counted, weight) ? 0 : (double)(*constant)->value.tensor->bytes.size;
        map_put(&counted, weight, *constant);
    }
    return bytes < SMALL_BYTES ? SMALL_SPARE_BYTES : fmax(SPARE_SHARE * bytes - GAP_BYTES, 1);
}

/* The time saved and the bytes spent by storing one convolution's filters for its fastest variant. */
typedef struct {
    size_t number;
    Convolution *convolution;
    const Variant *variant;
    double saving, bytes;
} Offer;

typedef LIST(Offer) Offers;

/* The bytes that a direct convolution saves by narrowing its filters. Winograd's keeps its plain filters whole. */
static double freed_bytes(const Convolution *convolution) {
    double weights = (double)(length_of(convolution->channel) * length_of(convolution->filter) * TAPS * TAPS);
    const WeightUsage *weight = weight_of(convolution);
    bool came_wide = weight && type_of(convolution->graph->context, convolution->origin)->dtype.bits == 32;
    double share = convolution->variant || !came_wide ? 1 : narrowed_share(convolution);
    return (1 - share) * weights * (double)dtype_bytes(convolution->weights->dtype);
}

static void add_offer(Convolution *convolution, double cost, Offers *offers) {
    Offer best = {offers->count, convolution, .saving = 0};
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++) {
        double saving = cost - estimate_cost(convolution, variant->tile, true);
        double bytes = (double)transformed_bytes(convolution, variant) * narrowed_share(convolution);
        if (saving > best.saving)
            best = (Offer){best.number, convolution, variant, saving, bytes + freed_bytes(convolution)};
    }
    if (best.variant)
        LIST_PUSH(convolution->graph->context->arena, offers, best);
}

static int compare_offers(const void *left, const void *right) {
    const Offer *a = left, *b = right;
    double difference = b->saving / b->bytes - a->saving / a->bytes;
    return difference ? (difference > 0) - (difference < 0) : (a->number > b->number) - (a->number < b->number);
}

static Node *stored_key(const Offer *offer) {
    Context *context = offer->convolution->graph->context;
    return MAKE(context, NODE_LIST, offer->convolution->origin, make_index(context, offer->variant->tile));
}

/* Whether the budget allows it. What is stored for another convolution already is free. */
static bool pay_for(SharedPlan *shared, const Offer *offer) {
    if (map_get(&shared->filters, stored_key(offer)))
        return true;
    if (shared->spent_bytes + offer->bytes > shared->spare_bytes)
        return false;
    shared->spent_bytes += offer->bytes;
    map_put(&shared->filters, stored_key(offer), shared);
    return true;
}

static void take_offers(Graph *graph, Offers *offers) {
    if (!graph->shared->spare_bytes)
        graph->shared->spare_bytes = count_spare_bytes(graph);
    qsort(offers->items, offers->count, sizeof *offers->items, compare_offers);
    LIST_FOR_EACH (offer, offers)
        if (pay_for(graph->shared, offer)) {
            offer->convolution->variant = offer->variant;
            offer->convolution->is_stored = true;
        }
}

static void note_layout(const Convolution *convolution) {
    WeightUsage *weight = weight_of(convolution);
    if (!weight)
        return;
    weight->is_in_panels |= convolution->variant != NULL;
    weight->is_direct |= !convolution->variant;
    convolution->graph->shared->has_duplicate |= weight->is_in_panels && weight->is_direct;
}

/* Its product is in float32 until it is encoded. */
static void amend_note(const Convolution *convolution) {
    ProductNote *note = convolution->value->note;
    if (!note || !convolution->variant)
        return;
    note->method = plain_dot()->name;
    note->winograd_tile = convolution->variant->tile;
    note->cost = estimate_cost(convolution, note->winograd_tile, convolution->is_stored);
}

void choose_methods(Graph *graph, Convolutions *convolutions) {
    SharedPlan *shared = graph->shared;
    Offers offers = {0};
    LIST_FOR_EACH (convolution, convolutions) {
        add_offer(convolution, choose_without_storing(convolution), &offers);
        shared->spent_bytes -= map_get(&shared->filters, convolution->origin) ? 0 : freed_bytes(convolution);
        map_put(&shared->filters, convolution->origin, shared);
    }
    if (offers.count)
        take_offers(graph, &offers);
    LIST_FOR_EACH (convolution, convolutions) {
        note_layout(convolution);
        amend_note(convolution);
    }
}

bool choose_exact_method(Convolution *convolution) {
    convolution->is_exact = true;
    choose_without_storing(convolution);
    note_layout(convolution);
    return convolution->variant;
}
