/* The second half of the memory plan: offsets in each segment's area.
 *
 * A tensor is an interval of events, and two whose intervals overlap are neighbours, which must lie apart. placement.c
 * ranks the tensors, and each is put above its neighbours of lower rank. That is right for all values of the sizes:
 *
 *     a = f(x); b = g(a); c = h(b)    =>    b at 0;  a and c both at bytes(b)
 */
#include "core/arithmetic/simplify.h"
#include "core/host/placement.h"
#include "core/ir/notation.h"
#include "core/plan/kernel.h"

/* A deeper offset, or the highest of more, gets a symbol, so that expressions stay small. */
enum { DEEPEST_OFFSET = 16, MOST_HEIGHTS = 8 };

/* The values of the symbols for which an area is kept small. */
static const int64_t SAMPLES[MOST_SAMPLES] = {128, 16, 1024};

typedef struct {
    Trace *trace;
    Segment *segment;
    Map symbols;   /* By the expression that they name. */
    Map intervals; /* The first of each size. */
    bool is_symbolic;
} Planner;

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
    if (bytes->variables && node_is_integer(simplify(context, MODULO(bytes, unit)), 0))
        return bytes;
    Node *rounded = TIMES(CEILING_QUOTIENT(bytes, unit), unit);
    return rounded->kind == NODE_INTEGER ? rounded : named(planner, rounded);
}

static Node *sum(Planner *planner, Node *a, Node *b) {
    Node *total = simplify(planner->trace->context, PLUS(a, b));
    return total->depth > DEEPEST_OFFSET ? named(planner, total) : total;
}

static bool is_at_least(Planner *planner, Node *a, Node *b) {
    Context *context = planner->trace->context;
    if (a->kind == NODE_INTEGER && b->kind == NODE_INTEGER)
        return a->value.integer >= b->value.integer;
    return a == b || node_is_integer(b, 0) || prove(context, AT_LEAST(a, b));
}

/* The offsets that may each be the highest of some. */
typedef struct {
    Node *items[MOST_HEIGHTS];
    size_t count;
} Heights;

static Node *highest_of(Planner *planner, const Heights *heights) {
    Node *highest = heights->count ? heights->items[0] : make_index(planner->trace->context, 0);
    for (size_t i = 1; i < heights->count; i++)
        highest = GREATEST(highest, heights->items[i]);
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

/* A tensor starts where the last of its placed neighbours ends. With symbolic sizes that is a maximum, which is kept
 * short: a neighbour that overlaps the one of highest rank lies below that one, and so need not be compared. */
static Node *offset_of(Planner *planner, const Interval *interval) {
    const Interval *highest = NULL;
    LIST_FOR_EACH (other, &interval->neighbours)
        if ((*other)->end && (!highest || (*other)->rank > highest->rank))
            highest = *other;
    if (!highest)
        return make_index(planner->trace->context, 0);
    Heights below = {{highest->end}, 1};
    LIST_FOR_EACH (other, &interval->neighbours)
        if ((*other)->end && !overlap((*other)->storage, highest->storage))
            add_height(planner, &below, (*other)->end);
    return highest_of(planner, &below);
}

static Interval *interval_of(Planner *planner, Storage *storage) {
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

/* The area ends with the highest of the tensors that have no neighbour above them. */
static bool is_on_top(const Interval *interval) {
    LIST_FOR_EACH (other, &interval->neighbours)
        if (!(*other)->is_apart && (*other)->rank > interval->rank)
            return false;
    return true;
}

/* Returns the size of the area. */
static Node *assign_offsets(Planner *planner, const IntervalList *intervals) {
    IntervalList sharing = place_intervals(planner->trace->arena, intervals, planner->is_symbolic ? MOST_SAMPLES : 1);
    Heights tops = {0};
    LIST_FOR_EACH (interval, &sharing) {
        (*interval)->storage->offset = offset_of(planner, *interval);
        (*interval)->end = sum(planner, (*interval)->storage->offset, (*interval)->bytes);
        if (is_on_top(*interval))
            add_height(planner, &tops, (*interval)->end);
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
    Planner planner = {trace, segment, .symbols.arena = trace->arena, .intervals.arena = trace->arena};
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
