/* A recurrent model takes its state, and returns the next one beside its output. So where a function has several
 * results, and as many of them as of its arguments have one type, they are paired in order. Here all symbolic sizes
 * count as equal:
 *
 *     step(x: [n], h: [8], c: [8]) -> y: [4], next_h: [8], next_c: [8]      next_h may lie in h, and next_c in c
 *
 * Any pairing gives the right values, since a result that is begun while its argument is still needed is computed
 * elsewhere, and copied at the end. */
#include "core/host/trace.h"

/* The arguments and results of one type. */
typedef struct {
    StorageList arguments;
    LIST(ProgramSpec *) results;
} TypeGroup;

typedef struct {
    Trace *trace;
    Map groups; /* By type. */
    LIST(TypeGroup *) list;
} Pairing;

/* NULL unless the spec is a tensor of known rank and dtype that is free to pair. */
static TypeGroup *group_of(Pairing *pairing, const ProgramSpec *spec) {
    Context *context = pairing->trace->context;
    if (spec->kind != TENON_KIND_TENSOR || spec->rank < 0 || dtype_is_void(spec->dtype) || spec->flags)
        return NULL;
    Node *parts[TENON_MAXIMUM_RANK + 1] = {make_dtype(context, spec->dtype)};
    for (int i = 0; i < spec->rank; i++)
        parts[i + 1] = node_is(spec->sizes[i], NODE_INTEGER) ? spec->sizes[i] : NULL;
    Node *type = make_list(context, parts, (size_t)spec->rank + 1);
    TypeGroup *group = map_get(&pairing->groups, type);
    if (!group) {
        map_put(&pairing->groups, type, group = ARENA_NEW(context->arena, TypeGroup, 1));
        LIST_PUSH(context->arena, &pairing->list, group);
    }
    return group;
}

/* For each parameter, whether a result has been offered its memory, or lies in it. */
static bool *find_taken(const Trace *trace) {
    const ProgramFunction *function = trace->function;
    bool *is_taken = ARENA_NEW(trace->arena, bool, function->parameter_count);
    for (size_t i = 0; i < function->results.count; i++) {
        const Storage *storage = trace->results.items[i]->storage;
        if (function->results.items[i].flags)
            is_taken[function->results.items[i].argument] = true;
        if (storage && storage->kind == STORAGE_PARAMETER)
            is_taken[storage->spec] = true;
    }
    return is_taken;
}

static void gather_groups(Pairing *pairing) {
    Trace *trace = pairing->trace;
    const bool *is_taken = find_taken(trace);
    LIST_FOR_EACH (storage, &trace->storages) {
        /* An argument that an `if` passes on may become a result. */
        bool may_be_returned = (*storage)->joins.count;
        bool is_free = (*storage)->kind == STORAGE_PARAMETER && !is_taken[(*storage)->spec] && !may_be_returned;
        TypeGroup *group = is_free ? group_of(pairing, &trace->function->specs.items[(*storage)->spec]) : NULL;
        if (group)
            LIST_PUSH(trace->arena, &group->arguments, *storage);
    }
    LIST_FOR_EACH (result, &trace->function->results) {
        /* An EXTEND writes to the caller's memory at once, when a paired argument might still be needed. */
        bool is_extended = storage_extension(trace->results.items[result - trace->function->results.items]->storage);
        TypeGroup *group = is_extended ? NULL : group_of(pairing, result);
        if (group)
            LIST_PUSH(trace->arena, &group->results, result);
    }
}

/* For each result, the first event that may write to it. */
static size_t *find_beginnings(const Trace *trace) {
    size_t *beginnings = ARENA_NEW(trace->arena, size_t, trace->results.count);
    for (size_t i = 0; i < trace->results.count; i++)
        beginnings[i] = SIZE_MAX;
    LIST_FOR_EACH (each, &trace->storages) {
        const Storage *storage = *each;
        if (storage->kind == STORAGE_PLANNED && storage->result >= 0 && storage->first < beginnings[storage->result])
            beginnings[storage->result] = storage->first;
    }
    return beginnings;
}

void trace_offer_states(Trace *trace) {
    if (trace->results.count < 2 || trace->function->is_kernel)
        return;
    Pairing pairing = {trace, .groups.arena = trace->arena};
    gather_groups(&pairing);
    const size_t *beginnings = find_beginnings(trace);
    LIST_FOR_EACH (each, &pairing.list) {
        const TypeGroup *group = *each;
        for (size_t i = 0; i < group->results.count && group->results.count == group->arguments.count; i++) {
            ProgramSpec *result = group->results.items[i];
            bool is_late = beginnings[result - trace->function->results.items] <= group->arguments.items[i]->last;
            result->flags = TENON_SPEC_REUSES | (is_late ? TENON_SPEC_LATE : 0);
            result->argument = group->arguments.items[i]->spec;
        }
    }
}
