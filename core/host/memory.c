/* The memory plan. Tensors whose lives overlap get disjoint places in their segment's area. placement.c says which lies
 * above which, and that gives offsets that are right for all sizes. */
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
    Map symbols; /* By the expression that they name. */
    Map tenants; /* The first of each size. */
    bool is_symbolic;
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
        offset = simplify(trace->context, PLUS(offset, source->offset));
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

/* Just above all neighbours of lower rank. The highest of them is itself above those that it meets. */
static Node *offset_of(Planner *planner, const Tenant *tenant) {
    const Tenant *highest = NULL;
    LIST_FOR_EACH (other, &tenant->neighbours)
        if ((*other)->end && (!highest || (*other)->rank > highest->rank))
            highest = *other;
    if (!highest)
        return make_index(planner->trace->context, 0);
    Heights below = {{highest->end}, 1};
    LIST_FOR_EACH (other, &tenant->neighbours)
        if ((*other)->end && !overlap((*other)->storage, highest->storage))
            add_height(planner, &below, (*other)->end);
    return highest_of(planner, &below);
}

static Tenant *tenant_of(Planner *planner, Storage *storage) {
    Arena *arena = planner->trace->arena;
    const Tenant *like = map_get(&planner->tenants, storage->bytes);
    Tenant *tenant = like ? arena_copy(arena, like, sizeof *like) : ARENA_NEW(arena, Tenant, 1);
    tenant->storage = storage;
    if (like)
        return tenant;
    tenant->bytes = aligned(planner, storage->bytes);
    for (int sample = 0; sample < MOST_SAMPLES; sample++)
        tenant->sizes[sample] = (double)guess_size(planner->trace->context, storage->bytes, SAMPLES[sample]);
    planner->is_symbolic |= storage->bytes->kind != NODE_INTEGER;
    map_put(&planner->tenants, storage->bytes, tenant);
    return tenant;
}

/* The area ends with the highest of the tensors that have no neighbour above them. */
static bool is_on_top(const Tenant *tenant) {
    LIST_FOR_EACH (other, &tenant->neighbours)
        if (!(*other)->is_apart && (*other)->rank > tenant->rank)
            return false;
    return true;
}

/* Returns the size of the area. */
static Node *assign_offsets(Planner *planner, const TenantList *tenants) {
    TenantList sharing = place_tenants(planner->trace->arena, tenants, planner->is_symbolic ? MOST_SAMPLES : 1);
    Heights tops = {0};
    LIST_FOR_EACH (tenant, &sharing) {
        (*tenant)->storage->offset = offset_of(planner, *tenant);
        (*tenant)->end = sum(planner, (*tenant)->storage->offset, (*tenant)->bytes);
        if (is_on_top(*tenant))
            add_height(planner, &tops, (*tenant)->end);
    }
    Node *total = highest_of(planner, &tops);
    LIST_FOR_EACH (tenant, tenants) {
        if (!(*tenant)->is_apart)
            continue;
        (*tenant)->storage->offset = total;
        total = sum(planner, total, (*tenant)->bytes);
    }
    return total;
}

static void plan_segment(Trace *trace, Segment *segment) {
    Planner planner = {trace, segment, .symbols.arena = trace->arena, .tenants.arena = trace->arena};
    TenantList tenants = {0};
    LIST_FOR_EACH (storage, &segment->storages)
        if (!(*storage)->inside && (*storage)->result < 0)
            LIST_PUSH(trace->arena, &tenants, tenant_of(&planner, *storage));
    if (!tenants.count)
        return;
    /* Each is at most MAXIMUM_TENSOR_BYTES, so no sum of fewer than this can overflow. */
    if (tenants.count >= (size_t)(INT64_MAX / MAXIMUM_TENSOR_BYTES))
        CONTEXT_FAIL(trace->context, "`%s` has more than %d tensors", trace->function->name,
                     (int)(INT64_MAX / MAXIMUM_TENSOR_BYTES));

    Storage *area = segment->area = trace_storage(trace, STORAGE_OWNED);
    area->word = trace_words(trace, 1);
    area->first = area->last = tenants.items[0]->storage->first;
    area->bytes = assign_offsets(&planner, &tenants);
    LIST_FOR_EACH (tenant, &tenants) {
        (*tenant)->storage->inside = area;
        extend(area, (*tenant)->storage->last);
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
