/* The memory plan. Tensors whose lives overlap get disjoint places in their segment's area. Places are chosen for
 * typical sizes, each tensor going as low as it fits; that fixes which lies above which, and so gives offsets that are
 * right for all sizes. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"

#include <stdlib.h>

/* While more than this many tensors live, the longest-lived get places of their own, which keeps the time linear. */
enum { MOST_SHARING = 256 };
enum { DEEPEST_OFFSET = 16, MOST_HEIGHTS = 8, MOST_TRIES = 16 };
#define GOOD_ENOUGH 1.05

typedef struct Piece {
    Storage *storage;
    size_t index;
    Node *bytes; /* Aligned. */
    double size, place, best_place, priority;
    bool is_placed, is_apart;
    LIST(struct Piece *) neighbours;
    Node *end;
} Piece;

typedef LIST(Piece *) PieceList;

typedef struct {
    Trace *trace;
    Segment *segment;
    Map symbols; /* By the expression that they name. */
    Map typical; /* By aligned size. */
} Planner;

/* Lifetimes */

static void extend(Storage *storage, size_t last) {
    storage->last = last > storage->last ? last : storage->last;
}

static void extend_joined(const StorageList *storages) {
    for (size_t i = storages->count; i--;)
        for (int side = 0; side < 2 && storages->items[i]->kind == STORAGE_JOINED; side++)
            extend(storages->items[i]->either[side]->storage, storages->items[i]->last);
}

/* A tensor that starts as a copy of one that is needed no more takes its place instead. */
static void take_over_source(Trace *trace, Storage *storage) {
    Storage *source = storage->source->storage;
    Node *offset = storage->source->offset;
    if (source->inside) {
        offset = simplify(trace->context, make_add(trace->context, offset, source->offset));
        source = source->inside;
    }
    if (source->kind != STORAGE_PLANNED || source->last != storage->first)
        return;
    if (storage->result >= 0) {
        if (source->arm != storage->arm || source->bytes != storage->bytes || !node_is_integer(offset, 0))
            return;
        source->result = storage->result;
    }
    storage->inside = source;
    storage->offset = offset;
    extend(source, storage->last);
}

/* If that source is an argument, the caller may do the same. */
static void offer_argument(Trace *trace, const Storage *storage) {
    const Storage *source = storage->source->storage;
    if (storage->inside || storage->result < 0 || storage->arm->outer || source->kind != STORAGE_PARAMETER ||
        source->last != storage->first || !node_is_integer(storage->source->offset, 0))
        return;
    trace->function->results.items[storage->result].flags |= TENON_PATTERN_REUSES;
    trace->function->results.items[storage->result].argument = source->pattern;
}

/* Typical places */

static void find_neighbours(Arena *arena, const PieceList *pieces) {
    Piece *live[MOST_SHARING + 1];
    size_t count = 0;
    LIST_FOR_EACH (piece, pieces) {
        size_t kept = 0, longest = 0;
        for (size_t i = 0; i < count; i++)
            if (live[i]->storage->last >= (*piece)->storage->first)
                live[kept++] = live[i];
        for (size_t i = 0; i < kept; i++) {
            LIST_PUSH(arena, &live[i]->neighbours, *piece);
            LIST_PUSH(arena, &(*piece)->neighbours, live[i]);
        }
        live[kept] = *piece;
        count = kept + 1;
        if (count <= MOST_SHARING)
            continue;
        for (size_t i = 1; i < count; i++)
            longest = live[i]->storage->last > live[longest]->storage->last ? i : longest;
        live[longest]->is_apart = true;
        live[longest] = live[--count];
    }
}

static int by_priority(const void *first, const void *second) {
    const Piece *a = *(Piece *const *)first, *b = *(Piece *const *)second;
    return a->priority != b->priority ? (a->priority < b->priority) * 2 - 1
                                      : (a->index > b->index) - (a->index < b->index);
}

static int by_place(const void *first, const void *second) {
    const Piece *a = *(Piece *const *)first, *b = *(Piece *const *)second;
    return a->place != b->place ? (a->place > b->place) * 2 - 1 : (a->index > b->index) - (a->index < b->index);
}

static void sort_pieces(PieceList *pieces, int (*compare)(const void *, const void *)) {
    if (pieces->items)
        qsort(pieces->items, pieces->count, sizeof(Piece *), compare);
}

static void place_lowest(Arena *arena, Piece *piece, PieceList *placed) {
    placed->count = 0;
    LIST_FOR_EACH (other, &piece->neighbours)
        if ((*other)->is_placed)
            LIST_PUSH(arena, placed, *other);
    sort_pieces(placed, by_place);
    piece->place = 0;
    LIST_FOR_EACH (other, placed)
        if ((*other)->place < piece->place + piece->size && (*other)->place + (*other)->size > piece->place)
            piece->place = (*other)->place + (*other)->size;
    piece->is_placed = true;
}

/* The most that lives at once: when some tensor is born. */
static double largest_live_set(const PieceList *pieces) {
    double largest = 0;
    LIST_FOR_EACH (piece, pieces) {
        double live = (*piece)->size;
        LIST_FOR_EACH (other, &(*piece)->neighbours)
            live += (*other)->index < (*piece)->index && !(*other)->is_apart ? (*other)->size : 0;
        largest = live > largest ? live : largest;
    }
    return largest;
}

static double place_by_priority(Arena *arena, PieceList *pieces) {
    LIST_FOR_EACH (piece, pieces)
        (*piece)->is_placed = false;
    sort_pieces(pieces, by_priority);
    PieceList placed = {0};
    double total = 0;
    LIST_FOR_EACH (piece, pieces) {
        place_lowest(arena, *piece, &placed);
        total = (*piece)->place + (*piece)->size > total ? (*piece)->place + (*piece)->size : total;
    }
    return total;
}

/* Has the piece placed earlier in the next try, and its neighbours in another order. */
static void shake(Piece *piece, uint32_t *seed) {
    piece->priority *= 2;
    LIST_FOR_EACH (other, &piece->neighbours) {
        *seed = *seed * 1664525 + 1013904223;
        (*other)->priority *= 0.5 + (*seed >> 24) / 200.0;
    }
}

/* The largest go first, and further tries mend what ends up above the least possible total. The pieces are left sorted
 * by their places in the best try. */
static void place_all(Arena *arena, PieceList *pieces) {
    double least = largest_live_set(pieces), best = 0;
    uint32_t seed = 0;
    LIST_FOR_EACH (piece, pieces)
        (*piece)->priority = (*piece)->size;
    for (int tries = 0; tries < MOST_TRIES && (!tries || best > least * GOOD_ENOUGH); tries++) {
        double total = place_by_priority(arena, pieces);
        bool is_best = !tries || total < best;
        best = is_best ? total : best;
        LIST_FOR_EACH (piece, pieces) {
            (*piece)->best_place = is_best ? (*piece)->place : (*piece)->best_place;
            if ((*piece)->place + (*piece)->size > least * GOOD_ENOUGH)
                shake(*piece, &seed);
        }
    }
    LIST_FOR_EACH (piece, pieces)
        (*piece)->place = (*piece)->best_place;
    sort_pieces(pieces, by_place);
}

/* Offsets */

static Node *named(Planner *planner, Node *size) {
    Node *symbol = map_get(&planner->symbols, size);
    if (!symbol) {
        symbol = trace_define(planner->trace, planner->segment, size, make_index(planner->trace->context, 0));
        map_put(&planner->symbols, size, symbol);
    }
    return symbol;
}

static Node *aligned(Planner *planner, Node *bytes) {
    Context *context = planner->trace->context;
    Node *unit = make_index(context, TENON_ALIGNMENT);
    if (bytes->variables && node_is_integer(simplify(context, make_floor_modulo(context, bytes, unit)), 0))
        return bytes;
    Node *rounded = make_multiply(context, make_ceiling_divide(context, bytes, unit), unit);
    return rounded->kind == NODE_INTEGER ? rounded : named(planner, rounded);
}

static Node *sum(Planner *planner, Node *a, Node *b) {
    Node *total = simplify(planner->trace->context, make_add(planner->trace->context, a, b));
    return total->depth > DEEPEST_OFFSET ? named(planner, total) : total;
}

static bool is_at_least(Planner *planner, Node *a, Node *b) {
    Context *context = planner->trace->context;
    if (a->kind == NODE_INTEGER && b->kind == NODE_INTEGER)
        return a->value.integer >= b->value.integer;
    return a == b || node_is_integer(b, 0) || prove(context, make_binary(context, NODE_GREATER_EQUAL, a, b));
}

/* The offsets that may each be the highest of some. */
typedef struct {
    Node *items[MOST_HEIGHTS];
    size_t count;
} Heights;

static Node *highest_of(Planner *planner, const Heights *heights) {
    Node *highest = heights->count ? heights->items[0] : make_index(planner->trace->context, 0);
    for (size_t i = 1; i < heights->count; i++)
        highest = make_binary(planner->trace->context, NODE_MAXIMUM, highest, heights->items[i]);
    return heights->count > 1 ? named(planner, highest) : highest;
}

static void add_height(Planner *planner, Heights *heights, Node *height) {
    size_t kept = 0;
    for (size_t i = 0; i < heights->count; i++)
        if (is_at_least(planner, heights->items[i], height))
            return;
    for (size_t i = 0; i < heights->count; i++)
        if (!is_at_least(planner, height, heights->items[i]))
            heights->items[kept++] = heights->items[i];
    heights->count = kept;
    if (kept == MOST_HEIGHTS)
        *heights = (Heights){{highest_of(planner, heights)}, 1};
    heights->items[heights->count++] = height;
}

static bool overlap(const Storage *a, const Storage *b) {
    return a->first <= b->last && b->first <= a->last;
}

/* Just above all neighbours that typically lie lower. The highest of them is itself above those that it meets. */
static Node *offset_of(Planner *planner, const Piece *piece) {
    const Piece *highest = NULL;
    LIST_FOR_EACH (other, &piece->neighbours)
        if ((*other)->end && (!highest || (*other)->place > highest->place))
            highest = *other;
    Heights below = {{highest ? highest->end : NULL}, highest != NULL};
    LIST_FOR_EACH (other, &piece->neighbours)
        if (highest && (*other)->end && !overlap((*other)->storage, highest->storage))
            add_height(planner, &below, (*other)->end);
    return highest_of(planner, &below);
}

static Piece *piece_of(Planner *planner, Storage *storage, size_t index) {
    Piece *piece = ARENA_NEW(planner->trace->arena, Piece, 1);
    const Piece *like = map_get(&planner->typical, storage->bytes);
    *piece = (Piece){.storage = storage, .index = index};
    piece->bytes = like ? like->bytes : aligned(planner, storage->bytes);
    /* Never zero, so that any two neighbours lie one above the other. */
    piece->size = like ? like->size : typical_size(planner->trace->context, storage->bytes) + 1;
    map_put(&planner->typical, storage->bytes, piece);
    return piece;
}

/* The area ends with the highest of the tensors that have no neighbour above them. */
static bool is_on_top(const Piece *piece) {
    LIST_FOR_EACH (other, &piece->neighbours)
        if (!(*other)->is_apart && (*other)->place > piece->place)
            return false;
    return true;
}

static Node *assign_offsets(Planner *planner, const PieceList *pieces) {
    Arena *arena = planner->trace->arena;
    PieceList sharing = {0};
    LIST_FOR_EACH (piece, pieces)
        if (!(*piece)->is_apart)
            LIST_PUSH(arena, &sharing, *piece);
    place_all(arena, &sharing);

    Heights tops = {0};
    LIST_FOR_EACH (piece, &sharing) {
        (*piece)->storage->offset = offset_of(planner, *piece);
        (*piece)->end = sum(planner, (*piece)->storage->offset, (*piece)->bytes);
        if (is_on_top(*piece))
            add_height(planner, &tops, (*piece)->end);
    }
    Node *total = highest_of(planner, &tops);
    LIST_FOR_EACH (piece, pieces) {
        if (!(*piece)->is_apart)
            continue;
        (*piece)->storage->offset = total;
        total = sum(planner, total, (*piece)->bytes);
    }
    return total;
}

static void plan_segment(Trace *trace, Segment *segment) {
    Planner planner = {trace, segment, {.arena = trace->arena}, {.arena = trace->arena}};
    PieceList pieces = {0};
    LIST_FOR_EACH (storage, &segment->storages)
        if (!(*storage)->inside && (*storage)->result < 0)
            LIST_PUSH(trace->arena, &pieces, piece_of(&planner, *storage, pieces.count));
    if (!pieces.count)
        return;
    /* Each is at most MAXIMUM_TENSOR_BYTES, so no sum of fewer than this can overflow. */
    if (pieces.count >= (size_t)(INT64_MAX / MAXIMUM_TENSOR_BYTES))
        CONTEXT_FAIL(trace->context, "`%s` has more than %d tensors", trace->function->name,
                     (int)(INT64_MAX / MAXIMUM_TENSOR_BYTES));
    find_neighbours(trace->arena, &pieces);

    Storage *area = segment->area = trace_storage(trace, STORAGE_OWNED);
    area->word = trace_words(trace, 1);
    area->first = area->last = pieces.items[0]->storage->first;
    area->bytes = assign_offsets(&planner, &pieces);
    LIST_FOR_EACH (piece, &pieces) {
        (*piece)->storage->inside = area;
        extend(area, (*piece)->storage->last);
    }
    trace->function->allocates |= segment != trace->segments.items[0];
}

void trace_plan_memory(Trace *trace) {
    extend_joined(&trace->storages);
    LIST_FOR_EACH (storage, &trace->storages)
        if ((*storage)->source)
            take_over_source(trace, *storage);
    LIST_FOR_EACH (storage, &trace->storages) {
        if ((*storage)->source)
            offer_argument(trace, *storage);
        if ((*storage)->inside)
            (*storage)->source = NULL;
    }
    LIST_FOR_EACH (segment, &trace->segments)
        plan_segment(trace, *segment);
}
