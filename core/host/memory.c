/* The second half of the memory plan: it gives each tensor an offset in its segment's area.
 *
 * A tensor lives for an interval of events. Two whose intervals overlap are *neighbours*, and must not share memory.
 * placement.c puts all tensors in one order, their *rank*. Here each tensor, by rising rank, starts where the last of
 * its lower neighbours ends. So neighbours lie apart whatever values the sizes have, and a poor order only wastes
 * memory:
 *
 *     a = f(x); b = g(a); c = h(b)    =>    b at 0;  a and c both at bytes(b)
 *
 * Offsets are expressions in the symbols, which host code computes at the start of the segment. */
#include "core/arithmetic/simplify.h"
#include "core/host/placement.h"
#include "core/ir/notation.h"
#include "core/plan/kernel.h"

/* To keep expressions small, an offset gets a symbol if it is deeper than this, and so does a maximum of more terms. */
enum { DEEPEST_OFFSET = 16, MOST_CANDIDATES = 8 };

/* The order is chosen to make the area small when all symbols have one of these values. */
static const int64_t SAMPLES[MOST_SAMPLES] = {128, 16, 1024};

typedef struct {
    Trace *trace;
    Segment *segment;
    Map symbols;   /* By the expression that they name. */
    Map intervals; /* By size in bytes: one to copy the aligned size and the samples from. */
    bool is_symbolic;
} AreaPlanner;

static Node *named(AreaPlanner *planner, Node *size) {
    Node *symbol = map_get(&planner->symbols, size);
    if (!symbol) {
        symbol = trace_define(planner->trace, planner->segment, size, make_index(planner->trace->context, 0));
        map_put(&planner->symbols, size, symbol);
    }
    return symbol;
}

static Node *aligned(AreaPlanner *planner, Node *bytes) {
    Context *context = planner->trace->context;
    Node *unit = make_index(context, TENON_ALIGNMENT);
    if (bytes->variables && node_is_integer(simplify(context, MODULO(bytes, unit)), 0))
        return bytes;
    Node *rounded = TIMES(CEILING_QUOTIENT(bytes, unit), unit);
    return rounded->kind == NODE_INTEGER ? rounded : named(planner, rounded);
}

static Node *sum(AreaPlanner *planner, Node *a, Node *b) {
    Node *total = simplify(planner->trace->context, PLUS(a, b));
    return total->depth > DEEPEST_OFFSET ? named(planner, total) : total;
}

static bool is_at_least(AreaPlanner *planner, Node *a, Node *b) {
    Context *context = planner->trace->context;
    if (a->kind == NODE_INTEGER && b->kind == NODE_INTEGER)
        return a->value.integer >= b->value.integer;
    return a == b || node_is_integer(b, 0) || prove(context, AT_LEAST(a, b));
}

/* The terms of a maximum of offsets. None of them is provably below another. */
typedef struct {
    Node *items[MOST_CANDIDATES];
    size_t count;
} OffsetCandidates;

static Node *highest_of(AreaPlanner *planner, const OffsetCandidates *candidates) {
    Node *highest = candidates->count ? candidates->items[0] : make_index(planner->trace->context, 0);
    for (size_t i = 1; i < candidates->count; i++)
        highest = GREATEST(highest, candidates->items[i]);
    return candidates->count > 1 ? named(planner, highest) : highest;
}

static void add_candidate(AreaPlanner *planner, OffsetCandidates *candidates, Node *offset) {
    size_t kept = 0;
    for (size_t i = 0; i < candidates->count; i++)
        if (is_at_least(planner, candidates->items[i], offset))
            return;
    for (size_t i = 0; i < candidates->count; i++)
        if (!is_at_least(planner, offset, candidates->items[i]))
            candidates->items[kept++] = candidates->items[i];
    candidates->count = kept;
    if (kept == MOST_CANDIDATES)
        *candidates = (OffsetCandidates){{highest_of(planner, candidates)}, 1};
    candidates->items[candidates->count++] = offset;
}

static bool overlap(const Storage *a, const Storage *b) {
    return a->first <= b->last && b->first <= a->last;
}

/* A tensor starts where the last of its placed neighbours ends. With symbolic sizes that is a maximum, which is kept
 * short: a neighbour that overlaps the one of highest rank lies below that one, and so need not be compared. */
static Node *offset_of(AreaPlanner *planner, const Interval *interval) {
    const Interval *highest = NULL;
    LIST_FOR_EACH (other, &interval->neighbours)
        if ((*other)->end && (!highest || (*other)->rank > highest->rank))
            highest = *other;
    if (!highest)
        return make_index(planner->trace->context, 0);
    OffsetCandidates below = {{highest->end}, 1};
    LIST_FOR_EACH (other, &interval->neighbours)
        if ((*other)->end && !overlap((*other)->storage, highest->storage))
            add_candidate(planner, &below, (*other)->end);
    return highest_of(planner, &below);
}

static Interval *interval_of(AreaPlanner *planner, Storage *storage) {
    Arena *arena = planner->trace->arena;
    const Interval *like = map_get(&planner->intervals, storage->bytes);
    Interval *interval = like ? arena_copy(arena, like, sizeof *like) : ARENA_NEW(arena, Interval, 1);
    interval->storage = storage;
    if (like)
        return interval;
    interval->bytes = aligned(planner, storage->bytes);
    for (int sample = 0; sample < MOST_SAMPLES; sample++)
        interval->sizes[sample] = (double)guess_size(planner->trace->context, storage->bytes, SAMPLES[sample]);
    planner->is_symbolic |= storage->bytes->kind != NODE_INTEGER;
    map_put(&planner->intervals, storage->bytes, interval);
    return interval;
}

/* Whether no neighbour lies above it. Only such a tensor can be the one that ends last in the area. */
static bool is_on_top(const Interval *interval) {
    LIST_FOR_EACH (other, &interval->neighbours)
        if (!(*other)->is_apart && (*other)->rank > interval->rank)
            return false;
    return true;
}

/* Returns the size of the area. */
static Node *assign_offsets(AreaPlanner *planner, const IntervalList *intervals) {
    IntervalList sharing = place_intervals(planner->trace->arena, intervals, planner->is_symbolic ? MOST_SAMPLES : 1);
    OffsetCandidates tops = {0};
    LIST_FOR_EACH (interval, &sharing) {
        (*interval)->storage->offset = offset_of(planner, *interval);
        (*interval)->end = sum(planner, (*interval)->storage->offset, (*interval)->bytes);
        if (is_on_top(*interval))
            add_candidate(planner, &tops, (*interval)->end);
    }
    Node *total = highest_of(planner, &tops);
    LIST_FOR_EACH (interval, intervals) {
        if (!(*interval)->is_apart)
            continue;
        (*interval)->storage->offset = total;
        total = sum(planner, total, (*interval)->bytes);
    }
    return total;
}

static Storage *create_area(Trace *trace, const Segment *segment) {
    const Loop *loop = segment->region->loop;
    if (loop) {
        Storage *area = trace_growing_storage(trace, loop, trace_locals(trace, TENON_BUFFER_FIELDS));
        area->last = loop->outermost->region->end;
        return area;
    }
    Storage *area = trace_storage(trace, STORAGE_OWNED);
    area->local = trace_locals(trace, 1);
    area->first = area->last = segment->start;
    return area;
}

static void plan_segment(Trace *trace, Segment *segment) {
    AreaPlanner planner = {trace, segment, .symbols.arena = trace->arena, .intervals.arena = trace->arena};
    IntervalList intervals = {0};
    LIST_FOR_EACH (storage, &segment->storages)
        if (!(*storage)->inside && (*storage)->result < 0)
            LIST_PUSH(trace->arena, &intervals, interval_of(&planner, *storage));
    if (!intervals.count)
        return;
    /* Each is at most MAXIMUM_TENSOR_BYTES, so no sum of fewer than this can overflow. */
    if (intervals.count >= (size_t)(INT64_MAX / MAXIMUM_TENSOR_BYTES))
        CONTEXT_FAIL(trace->context, "`%s` has more than %d tensors", trace->function->name,
                     (int)(INT64_MAX / MAXIMUM_TENSOR_BYTES));

    Storage *area = segment->area = create_area(trace, segment);
    area->bytes = assign_offsets(&planner, &intervals);
    LIST_FOR_EACH (interval, &intervals) {
        (*interval)->storage->inside = area;
        area->last = (*interval)->storage->last > area->last ? (*interval)->storage->last : area->last;
    }
    trace->function->allocates |= segment != trace->segments.items[0];
}

void trace_plan_memory(Trace *trace) {
    LIST_FOR_EACH (segment, &trace->segments)
        plan_segment(trace, *segment);
}
