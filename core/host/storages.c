/* Makes the storages of a trace. A new tensor gets no place yet. It is listed in the earliest segment that knows its
 * size, and memory.c later places it in that segment's area:
 *
 *     a size that is constant or follows from the arguments    the first segment, and so the workspace
 *     a size that is the same on every trip of a loop          the segment before that loop
 *     any other                                                the current segment
 */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/host/hazard.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/relax/types/type.h"

Storage *trace_storage(Trace *trace, StorageKind kind) {
    size_t now = trace->events.count - 1;
    Storage *storage = ARENA_NEW(trace->arena, Storage, 1);
    storage->kind = kind;
    storage->first = storage->last = now;
    storage->region = trace->region;
    if (kind == STORAGE_PLANNED)
        storage->result = -1;
    LIST_PUSH(trace->arena, &trace->storages, storage);
    return storage;
}

Storage *trace_growing_storage(Trace *trace, const Loop *loop, int32_t local) {
    Storage *storage = trace_storage(trace, STORAGE_GROWING);
    storage->local = local;
    storage->first = loop->outermost->entry;
    storage->spanned_loop = loop->outermost;
    trace->function->allocates = true;
    return storage;
}

/* Whether computing and checking these sizes cannot fail. Only then may it be done before a loop that might never
 * make the tensor. */
static bool is_harmless(Context *context, Node *shape) {
    NODE_FOR_EACH (size, shape) {
        bool may_fail = (*size)->summary || hazard_absence(context, FAILURE_DIVISION, *size);
        if (may_fail || !prove(context, AT_LEAST(*size, 0)))
            return false;
    }
    return true;
}

/* A tensor that has the same shape on every trip is planned before its loop. NULL for any other. */
static Segment *segment_before_loops(Trace *trace, Node *shape) {
    const Region *region = trace->region;
    Segment *segment = NULL;
    if (!region->runs_each_trip || !is_harmless(trace->context, shape))
        return NULL;
    for (; region->runs_each_trip; region = region->outer) {
        if (region != region->loop->region)
            continue;
        if (!trace_uses_only_locals_before(trace, shape, region->loop->first_local))
            return segment;
        segment = region->loop->segment_before;
    }
    return !region->outer && trace_is_from_entry(trace, shape) ? trace->segments.items[0] : segment;
}

/* `hoisted` is the segment that needs the size, or NULL for the usual one. */
static Node *checked_bytes(Trace *trace, const TracedValue *tensor, Segment *hoisted) {
    Context *context = trace->context;
    Node *type = make_tensor_type(context, tensor->dtype, tensor->node);
    Node *bytes = trace_recall(&trace->tensor_bytes, type);
    if (bytes)
        return bytes;
    double least = (double)dtype_bytes(tensor->dtype);
    NODE_FOR_EACH (size, tensor->node) {
        least *= (*size)->kind == NODE_INTEGER ? (double)(*size)->value.integer : 1;
        trace_check(trace, TENON_CHECK_CONDITION, AT_LEAST(*size, 0), "a tensor would have the negative size {}", size,
                    1);
    }
    if (least > (double)MAXIMUM_TENSOR_BYTES)
        CONTEXT_FAIL(context, "a tensor of shape %s is larger than the limit of 16 TiB",
                     node_text(context, tensor->node));
    bytes = least < 0 ? make_index(context, 0) : value_bytes(trace, tensor);
    Node *fits = AND(AT_LEAST(bytes, 0), AT_MOST(bytes, MAXIMUM_TENSOR_BYTES));
    trace_check_in(trace, hoisted ? hoisted : trace_earliest_segment(trace, fits),
                   TENON_CHECK_SIZE | TENON_CHECK_MEASURED, fits, "a tensor is too large: the limit is 16 TiB", NULL,
                   0);
    trace_remember(trace, &trace->tensor_bytes, type, bytes);
    return bytes;
}

TracedValue *trace_allocate(Trace *trace, DataType dtype, Node *shape, TracedValue *source) {
    TracedValue *tensor = value_create(trace, VALUE_IS_TENSOR, shape);
    tensor->dtype = dtype;
    Segment *hoisted = segment_before_loops(trace, shape);
    Node *bytes = checked_bytes(trace, tensor, hoisted);
    if (source)
        trace_check(trace, TENON_CHECK_CONDITION, EQUAL(bytes, value_bytes(trace, source)),
                    "a result that is computed in place differs in size from its argument", NULL, 0);

    Event *birth = trace_event(trace, EVENT_BIRTH, 0);
    Storage *storage = tensor->storage = birth->storage = trace_storage(trace, STORAGE_PLANNED);
    storage->bytes = bytes;
    storage->source = source;
    if (source)
        storage_use(trace, source->storage);
    Segment *segment = bytes->kind == NODE_INTEGER ? trace->segments.items[0]
                       : hoisted                   ? hoisted
                                                   : trace_earliest_segment(trace, bytes);
    LIST_PUSH(trace->arena, &segment->storages, storage);
    return tensor;
}
