/* The symbols, events, segments and regions of a trace. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/relax/types/type.h"

typedef struct {
    const Region *region;
    void *value;
} Memo;

void trace_remember(Trace *trace, Map *map, const void *key, void *value) {
    map_put(map, key, arena_copy(trace->arena, &(Memo){trace->region, value}, sizeof(Memo)));
}

void *trace_recall(const Map *map, const void *key) {
    const Memo *memo = map_get(map, key);
    return memo && memo->region->is_open ? memo->value : NULL;
}

int32_t trace_locals(Trace *trace, size_t count) {
    trace->function->local_count += count;
    return (int32_t)(trace->function->local_count - count);
}

Node *trace_symbol(Trace *trace, int32_t local, const char *name, DataType dtype, Node *low, Node *end) {
    Node *symbol = make_bounded(trace->context, name, dtype, low, end);
    map_put(&trace->locals, symbol, arena_copy(trace->arena, &local, sizeof local));
    return symbol;
}

Node *trace_local(Trace *trace, int32_t local) {
    return trace_symbol(trace, local, "local", DTYPE_INDEX, NULL, NULL);
}

Node *trace_local_address(Trace *trace, int32_t local) {
    return PLUS(trace_local(trace, TENON_LOCAL_SELF), local * dtype_bytes(DTYPE_INDEX));
}

int32_t trace_local_of(const Trace *trace, const Node *symbol) {
    return *(const int32_t *)map_get(&trace->locals, symbol);
}

Node *trace_define(Trace *trace, Segment *segment, Node *value, Node *low) {
    DataType wide = dtype_is_float(value->dtype) ? DTYPE_FLOAT(64) : DTYPE_INDEX;
    Node *symbol = trace_symbol(trace, trace_locals(trace, 1), "size", wide, low, NULL);
    LIST_PUSH(trace->arena, &segment->definitions, (SymbolDefinition){symbol, value});
    return CAST(value->dtype, symbol);
}

typedef struct {
    const Trace *trace;
    size_t end;
} LocalRange;

static bool is_in_locals(const void *state, const Node *symbol) {
    const LocalRange *range = state;
    return (size_t)trace_local_of(range->trace, symbol) < range->end;
}

bool trace_uses_only_locals_before(const Trace *trace, Node *expression, size_t end) {
    return uses_only(trace->context, expression, (VariableSet){is_in_locals, &(LocalRange){trace, end}});
}

bool trace_is_from_entry(Trace *trace, Node *expression) {
    bool *known = map_get(&trace->from_entry, expression);
    if (!known) {
        known = ARENA_NEW(trace->arena, bool, 1);
        *known = trace_uses_only_locals_before(trace, expression, trace->entry_symbols.count);
        map_put(&trace->from_entry, expression, known);
    }
    return *known;
}

Event *event_create(Trace *trace, int kind, size_t target) {
    Event event = {.kind = kind, .target = target, .location = trace->context->location};
    event.function = trace->function->name;
    return arena_copy(trace->arena, &event, sizeof event);
}

Event *trace_event(Trace *trace, int kind, size_t target) {
    Event *event = event_create(trace, kind, target);
    LIST_PUSH(trace->arena, &trace->events, event);
    return event;
}

void storage_use(Trace *trace, Storage *storage) {
    storage->last = trace->events.count - 1;
    LIST_PUSH(trace->arena, &storage->uses, storage->last);
    /* The next trip needs it again. */
    for (const Loop *loop = trace->region->loop; loop && storage->first < loop->region->start;
         loop = loop->region->outer->loop)
        storage->spanned_loop = loop;
}

void event_add_scalar(Trace *trace, Event *event, Node *scalar) {
    LIST_PUSH(trace->arena, &event->operands, (Operand){.value = scalar});
}

void event_add_size(Trace *trace, Event *event, Node *size) {
    LIST_PUSH(trace->arena, &event->operands, (Operand){.value = size, .is_size = true});
}

void event_add_address(Trace *trace, Event *event, Storage *storage, Node *offset) {
    storage_use(trace, storage);
    LIST_PUSH(trace->arena, &event->operands, (Operand){.storage = storage, .value = offset});
}

void event_add_value(Trace *trace, Event *event, const TracedValue *value) {
    Node *zero = make_index(trace->context, 0);
    bool is_scalar = value->kind == VALUE_IS_SCALAR;
    event_add_scalar(trace, event, make_index(trace->context, value->kind));
    if (value->kind == VALUE_IS_TENSOR)
        event_add_address(trace, event, value->storage, value->offset);
    else
        event_add_scalar(trace, event, is_scalar ? value->node : zero);
    event_add_scalar(trace, event, value_dtype(trace, value));
    event_add_scalar(trace, event, is_scalar ? zero : value_rank(trace, value));
    event_add_scalar(trace, event, value->node ? zero : trace_local(trace, value->record + TENON_VALUE_SIZES));
    if (value->node && !is_scalar)
        NODE_FOR_EACH (size, value->node)
            event_add_size(trace, event, *size);
}

void trace_begin_segment(Trace *trace) {
    Segment *segment =
        arena_copy(trace->arena, &(Segment){.region = trace->region, .start = trace->events.count}, sizeof(Segment));
    trace_event(trace, EVENT_SEGMENT, 0)->segment = segment;
    LIST_PUSH(trace->arena, &trace->segments, segment);
}

Segment *trace_segment(const Trace *trace) {
    return trace->segments.items[trace->segments.count - 1];
}

Region *trace_open_region(Trace *trace, int event) {
    Region region = {trace->region, trace->region->loop, trace->events.count, SIZE_MAX, .is_open = true};
    trace->region = arena_copy(trace->arena, &region, sizeof region);
    trace_event(trace, event, 0)->region = trace->region;
    trace_begin_segment(trace);
    return trace->region;
}

void trace_close_region(Trace *trace) {
    trace->region->is_open = false;
    trace->region->end = trace->events.count;
    trace->region = trace->region->outer;
}
