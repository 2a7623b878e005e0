/* The first half of the memory plan: which tensors can lie where others do, so that nothing is copied.
 *
 * - A tensor that starts as a copy of another takes its place, if that one is dead on every path from there.
 * - A tensor that a REPEAT passes on is computed in the loop's next buffer.
 * - A tensor that the function returns is computed in the result.
 *
 *     b = scatter(a, ...)          a, b and c lie in the result,
 *     c = scatter(b, ...)    =>    and only `a` is ever filled whole
 *     return c
 *
 * A storage lies only inside an older one. So one backward pass then makes each live as long as all that it holds. */
#include "core/arithmetic/simplify.h"
#include "core/host/trace.h"
#include "core/ir/notation.h"

/* Past so many joins of `if`s in a row, a tensor is copied. */
enum { MOST_JOINS = 8 };

/* Liveness */

/* Whether the event `later` can run after an event of the region, on the same trip. It cannot if it is in the other arm
 * of an `if` around the region, or if a REPEAT comes between the two. */
static bool can_follow(const Region *region, size_t later) {
    for (; later > region->end; region = region->outer)
        if (region->repeats || later <= region->construct_end)
            return false;
    return true;
}

/* Whether anything may read the storage after the birth of `copy`. */
static bool is_live_after(const Storage *storage, const Storage *copy, int joins_left) {
    const Loop *loop = copy->region->loop;
    if (!joins_left || (loop && storage->first < loop->region->start))
        return true;
    for (size_t i = storage->uses.count; i-- > 0;)
        if (storage->uses.items[i] > copy->first && can_follow(copy->region, storage->uses.items[i]))
            return true;
    LIST_FOR_EACH (join, &storage->joins)
        if ((*join)->first < copy->first && is_live_after(*join, copy, joins_left - 1))
            return true;
    return false;
}

/* Whether `copy` may take the storage's place. Only the function's own memory may be written, and only once it is dead.
 */
static bool can_overwrite(const Storage *storage, const Storage *copy, int joins_left) {
    if (storage->kind != STORAGE_JOINED)
        return (storage->kind == STORAGE_PLANNED || storage->kind == STORAGE_CARRIED) &&
               !is_live_after(storage, copy, MOST_JOINS);
    return joins_left && can_overwrite(storage->sides[0].value->storage, copy, joins_left - 1) &&
           can_overwrite(storage->sides[1].value->storage, copy, joins_left - 1);
}

static void take_over_source(Storage *storage) {
    if (!can_overwrite(storage->source->storage, storage, MOST_JOINS))
        return;
    Storage *source = storage->source->storage;
    Node *offset = storage->source->offset;
    /* A long chain of updates stays one step from the first tensor. */
    storage->inside = source->inside ? source->inside : source;
    storage->offset = source->inside ? simplify(offset->context, PLUS(offset, source->offset)) : offset;
    storage->source = NULL;
}

/* Destinations */

/* The outermost storage at whose start the tensor lies, or NULL if it lies further in. */
static Storage *container_of(const TracedValue *tensor) {
    Storage *storage = node_is_integer(tensor->offset, 0) ? tensor->storage : NULL;
    while (storage && storage->inside)
        storage = node_is_integer(storage->offset, 0) ? storage->inside : NULL;
    return storage;
}

/* One of the function's results, or else a loop's next buffer. */
typedef struct {
    int result;
    const Carried *carried;
} Destination;

/* A result's memory is claimed only once, so a tensor that each trip of a loop makes cannot lie in it. A loop's buffer
 * of fixed size is written before any check runs, so it takes only a tensor that is known to have that size. */
static bool suits(const Storage *storage, Destination destination) {
    if (!destination.carried)
        return !storage->region->loop;
    return !destination.carried->bytes || destination.carried->bytes == storage->bytes;
}

/* Places a tensor in its destination, so that it need not be copied there. For the value of an `if`, it does that for
 * each arm's tensor, but only if the arm itself makes it: an older one is computed even when the other arm is taken. */
static void compute_in(Trace *trace, Destination destination, const TracedValue *tensor, size_t born_after) {
    Storage *storage = container_of(tensor);
    if (!storage || storage->first < born_after)
        return;
    for (int side = 0; side < 2 && storage->kind == STORAGE_JOINED; side++)
        compute_in(trace, destination, storage->sides[side].value, storage->sides[side].region->start);
    bool is_free = storage->kind == STORAGE_PLANNED && storage->result < 0;
    if (!is_free || storage->bytes != value_bytes(trace, tensor) || !suits(storage, destination))
        return;
    storage->result = destination.result;
    storage->inside = destination.carried ? destination.carried->next : NULL;
    storage->offset = make_index(trace->context, 0);
}

/* Whether the tensor starts where `wanted` does, whichever arms its `if`s take. */
static bool lies_in(const TracedValue *tensor, const Storage *wanted, int joins_left) {
    const Storage *storage = container_of(tensor);
    if (!storage || storage->kind != STORAGE_JOINED)
        return storage == wanted;
    return joins_left && lies_in(storage->sides[0].value, wanted, joins_left - 1) &&
           lies_in(storage->sides[1].value, wanted, joins_left - 1);
}

/* A tensor that is only ever updated in place needs one buffer. */
static void plan_carried(Trace *trace, const Loop *loop, size_t position) {
    const Carried *carried = &loop->carried.items[position];
    bool stays = carried->bytes;
    LIST_FOR_EACH (repeat, &loop->repeats) {
        /* With several REPEATs, a tensor from before their branches may be passed on as another variable by each. */
        const Region *region = loop->repeats.count == 1 ? loop->region : repeat->region;
        stays = stays && lies_in(repeat->values[position], carried->current, MOST_JOINS);
        compute_in(trace, (Destination){-1, carried}, repeat->values[position], region->start);
    }
    if (!stays)
        return;
    carried->current->inside = carried->buffers[1]->inside = carried->buffers[0];
    carried->buffers[1]->offset = carried->current->offset;
}

/* Lifetimes */

static void keep_until(Storage *storage, size_t last) {
    storage->last = last > storage->last ? last : storage->last;
}

static void extend_lifetimes(const StorageList *storages) {
    for (size_t i = storages->count; i-- > 0;) {
        Storage *storage = storages->items[i];
        if (storage->spanned_loop)
            keep_until(storage, storage->spanned_loop->region->end);
        if (storage->inside)
            keep_until(storage->inside, storage->last);
        for (int side = 0; side < 2 && storage->kind == STORAGE_JOINED; side++)
            keep_until(storage->sides[side].value->storage, storage->last);
        for (int side = 0; side < 2 && storage->kind == STORAGE_CARRIED; side++) {
            keep_until(storage->carried->buffers[side], storage->last);
            keep_until(storage->carried->buffers[side], storage->region->end);
        }
    }
}

/* If a result starts as a copy of an argument that is then dead, the caller may supply it in that argument's place. */
static void offer_argument(Trace *trace, const Storage *storage) {
    const Storage *source = storage->source->storage;
    bool is_always_result = storage->result >= 0 && !storage->region->outer;
    bool copies_argument = source->kind == STORAGE_PARAMETER && node_is_integer(storage->source->offset, 0);
    bool is_last_use = source->last == storage->first;
    if (!is_always_result || !copies_argument || !is_last_use)
        return;
    trace->function->results.items[storage->result].flags |= TENON_SPEC_REUSES;
    trace->function->results.items[storage->result].argument = source->spec;
}

static bool starts_as_copy(const Storage *storage) {
    return storage->kind == STORAGE_PLANNED && storage->source;
}

void trace_find_aliases(Trace *trace) {
    LIST_FOR_EACH (storage, &trace->storages)
        if (starts_as_copy(*storage))
            take_over_source(*storage);
    LIST_FOR_EACH (loop, &trace->loops)
        for (size_t i = 0; i < (*loop)->carried.count; i++)
            if ((*loop)->carried.items[i].current)
                plan_carried(trace, *loop, i);
    for (size_t i = 0; i < trace->results.count; i++)
        compute_in(trace, (Destination){(int)i, NULL}, trace->results.items[i], 0);
    extend_lifetimes(&trace->storages);
    LIST_FOR_EACH (storage, &trace->storages)
        if (starts_as_copy(*storage))
            offer_argument(trace, *storage);
}
