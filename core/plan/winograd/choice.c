/* Chooses each convolution's variant, and where its filters are transformed. Stored, they are up to four times as large
 * as the plain ones, so the module has a budget for them, which goes to those that save the most time for each byte.
 * Those are the shallow layers: a deep one has large filters, and few tiles to use them on.
 * A narrowed F(2, 3) needs no plain filters beside its own, so it may even give bytes back.
 *
 * The choice is the same for all CPUs of one library, so that they share what is stored. */
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/product/product.h"
#include "core/plan/winograd/convolution.h"
#include "core/support/integer.h"

#include <math.h>
#include <stdlib.h>

/* A library may be 1.3 times its weights, and a megabyte. Its code takes some of that, and unless it is small, so does
 * the gap that puts the weights on a huge page. */
static const double SPARE_SHARE = 0.28, GAP_BYTES = 1.4e6, SMALL_BYTES = 3e6, SMALL_SPARE_BYTES = 0.5e6;

/* In multiply-adds, or what takes as long: fetching a weight, and transforming an element of an image or a filter. */
static const double FETCH_COST = 9, IMAGE_COST = 7, FILTER_COST = 5, EXACT_FILTER_COST = 12;

/* The points of a signal's filters are transformed apart, so each reads all of the taps. */
static const double SIGNAL_FILTER_COST = 16;

/* For the further passes over an element of a folded image or of its result. */
static const double FOLDING_COST = 30;

/* A method must beat the direct convolution clearly. */
static const double DIRECT_BONUS = 0.8;

/* From this many channels on, a product with stored filters is narrowed if its precision permits. */
enum { NARROWED_CHANNELS = 64 };

static int count_tile_points(const Convolution *convolution, const Variant *variant) {
    return variant_span(variant) * variant_span(along_side(convolution, variant, 1));
}

int64_t count_groups(const Convolution *convolution, const Variant *variant) {
    return integer_ceiling_divide(length_of(convolution->taps[0]), variant->taps);
}

/* A signal's filters are never stored: it has many tiles for each of them, or else stays as it is. */
static bool variant_suits(const Convolution *convolution, const Variant *variant, bool is_stored) {
    int64_t taps = length_of(convolution->taps[0]);
    bool takes_groups = taps > variant->taps && variant->taps == variant->tile;
    return (taps == variant->taps || takes_groups) && !(is_stored && is_signal(convolution)) &&
           (!convolution->is_exact || variant->tile == SMALL_TILE);
}

static double count_pairs(const Convolution *convolution) {
    return (double)(length_of(convolution->channel) * length_of(convolution->filter));
}

static Precision precision_for(const Convolution *convolution) {
    return precision_of(convolution->graph->precisions, convolution->value->binding);
}

/* The instruction of a product with stored filters. A tile of 1 is the direct convolution. */
static const Dot *dot_for(const Convolution *convolution, int tile) {
    int64_t channels = integer_minimum(length_of(convolution->channel), length_of(convolution->filter));
    if (convolution->is_exact || (tile > 1 && channels < NARROWED_CHANNELS))
        return plain_dot();
    return dot_for_rounding(convolution->graph->machine, precision_for(convolution), tile > SMALL_TILE);
}

bool is_narrowed_small(const Convolution *convolution) {
    return convolution->is_stored && convolution->variant->tile == SMALL_TILE &&
           dot_for(convolution, SMALL_TILE) != plain_dot();
}

DataType plain_dtype(const Convolution *convolution) {
    DataType dtype = narrowest_dtype(convolution);
    bool may_round = dot_for(convolution, SMALL_TILE + 1) != plain_dot() && dtype.bits > DTYPE_BFLOAT16.bits;
    return may_round ? DTYPE_BFLOAT16 : dtype;
}

double transformed_bytes(const Convolution *convolution) {
    int tile = convolution->variant->tile, points = count_tile_points(convolution, convolution->variant);
    DataType dtype = convolution->is_stored ? dot_for(convolution, tile)->right : convolution->image->dtype;
    return points * count_pairs(convolution) * (double)dtype_bytes(dtype);
}

/* A signal of symbolic length is often much shorter than the guess, and would then not repay its filters. */
double count_tiles(const Convolution *convolution, const Variant *variant) {
    double tiles = 1;
    NODE_FOR_EACH (axis, convolution->outer)
        tiles *= fmax((double)length_of(*axis), 1);
    for (int i = 0; i < 2; i++) {
        Node *extent = axis_extent(convolution->positions[i]);
        double length = (double)estimate_size(convolution->graph->context, extent);
        double phases = variant == &UNTRANSFORMED ? 1 : (double)convolution->dilations[i];
        if (is_signal(convolution) && extent->variables)
            length /= 2;
        tiles *= phases * ceil(length / phases / along_side(convolution, variant, i)->tile);
    }
    return tiles;
}

static double estimate_direct_cost(const Convolution *convolution) {
    double per_weight = fmax(count_tiles(convolution, &UNTRANSFORMED), FETCH_COST) * dot_for(convolution, 1)->cost;
    return (double)count_taps(convolution) * count_pairs(convolution) * per_weight;
}

static double filter_cost(const Convolution *convolution) {
    if (convolution->is_exact)
        return EXACT_FILTER_COST;
    return is_signal(convolution) ? SIGNAL_FILTER_COST : FILTER_COST;
}

static double estimate_cost(const Convolution *convolution, const Variant *variant, bool is_stored) {
    if (!variant_suits(convolution, variant, is_stored))
        return INFINITY;
    double tiles = count_tiles(convolution, variant);
    double weights = (double)count_groups(convolution, variant) * count_pairs(convolution);
    double channels = (double)(length_of(convolution->channel) + length_of(convolution->filter));
    double in_call = tiles + filter_cost(convolution);
    double per_weight = is_stored ? fmax(tiles, FETCH_COST) * dot_for(convolution, variant->tile)->cost : in_call;
    double folded = convolution->needs_folding ? count_tiles(convolution, &UNTRANSFORMED) * channels : 0;
    return count_tile_points(convolution, variant) * (weights * per_weight + IMAGE_COST * tiles * channels) +
           FOLDING_COST * folded;
}

/* Of the method that it has so far. */
static double current_cost(const Convolution *convolution) {
    return convolution->variant ? estimate_cost(convolution, convolution->variant, convolution->is_stored)
                                : DIRECT_BONUS * estimate_direct_cost(convolution);
}

/* The weight that the filters come from, or NULL. */
static WeightUsage *weight_of(const Convolution *convolution) {
    return convolution->origin->kind == NODE_CONSTANT ? graph_weight(convolution->graph, convolution->origin) : NULL;
}

/* Chooses the best method that stores only the plain filters. A direct convolution has a layout of its own, and so is
 * no choice for filters that another has in panels. */
static void choose_without_storing(Convolution *convolution) {
    const WeightUsage *weight = weight_of(convolution);
    double least = weight && weight->is_in_panels ? INFINITY : current_cost(convolution);
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++) {
        double cost = estimate_cost(convolution, variant, false);
        if (cost < least) {
            least = cost;
            convolution->variant = variant;
        }
    }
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

/* The forms in which a weight may be stored. Transformed filters go by their tile. */
enum { AS_IT_CAME = -1, IN_PANELS, FOR_DIRECT_SUMS };

/* How many convolutions use that form. */
static int *users_of(const Convolution *convolution, int form) {
    Context *context = convolution->graph->context;
    Map *forms = &convolution->graph->shared->filters;
    int bits = form == AS_IT_CAME  ? 0
               : form == IN_PANELS ? plain_dtype(convolution).bits
                                   : dot_for(convolution, form)->right.bits;
    Node *key = MAKE(context, NODE_LIST, convolution->origin, make_index(context, form), make_index(context, bits));
    if (!map_get(forms, key))
        map_put(forms, key, ARENA_NEW(context->arena, int, 1));
    return map_get(forms, key);
}

/* Adds a user to a form, or takes one away. Its bytes are spent as long as it has any. */
static void use_form(const Convolution *convolution, int form, double bytes, int change) {
    int *users = users_of(convolution, form), before = *users;
    *users += change;
    convolution->graph->shared->spent_bytes += bytes * ((*users > 0) - (before > 0));
}

/* Of the plain filters in that dtype, or as they came if that is narrower. */
static double plain_bytes(const Convolution *convolution, DataType dtype) {
    DataType own = weight_of(convolution) ? type_of(convolution->graph->context, convolution->origin)->dtype : dtype;
    int64_t window_bytes = count_taps(convolution) * integer_minimum(dtype_bytes(own), dtype_bytes(dtype));
    return count_pairs(convolution) * (double)window_bytes;
}

static void use_forms(const Convolution *convolution, int change) {
    if (!convolution->variant)
        use_form(convolution, FOR_DIRECT_SUMS, plain_bytes(convolution, dot_for(convolution, 1)->right), change);
    else if (!is_narrowed_small(convolution))
        use_form(convolution, IN_PANELS, plain_bytes(convolution, plain_dtype(convolution)), change);
    if (convolution->is_stored)
        use_form(convolution, convolution->variant->tile, transformed_bytes(convolution), change);
}

static Convolution with_stored(const Convolution *convolution, const Variant *variant) {
    Convolution stored = *convolution;
    stored.variant = variant;
    stored.is_stored = true;
    return stored;
}

/* Changes the budget's accounts from one method to another, and returns the bytes that this adds. */
static double exchange(const Convolution *old, const Convolution *new) {
    double before = old->graph->shared->spent_bytes;
    use_forms(old, -1);
    use_forms(new, 1);
    return old->graph->shared->spent_bytes - before;
}

/* The method that must be stored whatever the budget. Filters that stand only in their transformed form stay so. */
static void choose_needed_method(Convolution *convolution) {
    Convolution small = with_stored(convolution, WINOGRAD_VARIANTS);
    if (is_narrowed_small(&small) && *users_of(convolution, SMALL_TILE))
        *convolution = small;
    else
        choose_without_storing(convolution);
    use_form(convolution, AS_IT_CAME, -plain_bytes(convolution, convolution->weights->dtype), 1);
    use_forms(convolution, 1);
}

/* The time saved for each byte by storing one convolution's filters for a variant. */
typedef struct {
    size_t number;
    Convolution *convolution;
    Convolution offered;
    double worth;
} Offer;

typedef LIST(Offer) Offers;

/* For its fastest variant, or its fastest that needs no plain filters. */
static void add_offer(Convolution *convolution, bool keeps_plain, Offers *offers) {
    Convolution best = *convolution;
    for (const Variant *variant = WINOGRAD_VARIANTS; variant < WINOGRAD_VARIANTS + VARIANT_COUNT; variant++) {
        Convolution stored = with_stored(convolution, variant);
        if (is_narrowed_small(&stored) != keeps_plain && current_cost(&stored) < current_cost(&best))
            best = stored;
    }
    double saving = current_cost(convolution) - current_cost(&best), bytes = exchange(convolution, &best);
    exchange(&best, convolution);
    if (saving > 0)
        LIST_PUSH(convolution->graph->context->arena, offers,
                  (Offer){offers->count, convolution, best, saving / fmax(bytes, 1)});
}

static int compare_offers(const void *left, const void *right) {
    const Offer *a = left, *b = right;
    double difference = b->worth - a->worth;
    return difference ? (difference > 0) - (difference < 0) : (a->number > b->number) - (a->number < b->number);
}

static void take_offers(Graph *graph, Convolutions *convolutions, bool keeps_plain) {
    SharedPlan *shared = graph->shared;
    Offers offers = {0};
    LIST_FOR_EACH (convolution, convolutions)
        add_offer(convolution, keeps_plain, &offers);
    if (!offers.count)
        return;
    if (!shared->spare_bytes)
        shared->spare_bytes = count_spare_bytes(graph);
    qsort(offers.items, offers.count, sizeof *offers.items, compare_offers);
    LIST_FOR_EACH (offer, &offers)
        if (exchange(offer->convolution, &offer->offered) > 0 && shared->spent_bytes > shared->spare_bytes)
            exchange(&offer->offered, offer->convolution);
        else
            *offer->convolution = offer->offered;
}

static void note_layout(const Convolution *convolution) {
    WeightUsage *weight = weight_of(convolution);
    if (!weight || is_narrowed_small(convolution))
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
    int tile = convolution->variant->tile;
    note->method = plain_dot()->name;
    if (is_signal(convolution))
        note->method = text_format(convolution->graph->context->arena, "Winograd %d, %s", tile, note->method);
    else
        note->winograd_tile = tile;
    note->cost = current_cost(convolution);
}

void choose_methods(Graph *graph, Convolutions *convolutions) {
    LIST_FOR_EACH (convolution, convolutions)
        choose_needed_method(convolution);
    take_offers(graph, convolutions, false);
    take_offers(graph, convolutions, true);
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
