/* The parts of a trace: symbols, events, checks and storages. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/host/hazard.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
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

static bool uses_only_locals_before(const Trace *trace, Node *expression, size_t end) {
    return uses_only(trace->context, expression, (VariableSet){is_in_locals, &(LocalRange){trace, end}});
}

bool trace_is_from_entry(Trace *trace, Node *expression) {
    bool *known = map_get(&trace->from_entry, expression);
    if (!known) {
        known = ARENA_NEW(trace->arena, bool, 1);
        *known = uses_only_locals_before(trace, expression, trace->entry_symbols.count);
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

/* Outside any `if` or loop, what follows from the arguments alone can be settled on entry. */
static Segment *earliest_segment(Trace *trace, Node *expression) {
    bool on_entry = !trace->region->outer && trace_is_from_entry(trace, expression);
    return on_entry ? trace->segments.items[0] : trace_segment(trace);
}

static void check_in(Trace *trace, Segment *segment, TenonCheck status, Node *condition, const char *text,
                     Node *const *shown, size_t count) {
    Context *context = trace->context;
    if (trace_recall(&trace->checked, condition) || prove(context, condition))
        return;
    trace_remember(trace, &trace->checked, condition, condition);

    /* The step compares, so an equality needs no code of its own. */
    bool is_equality = condition->kind == NODE_EQUAL && dtype_is_integer(condition->operands[BINARY_LEFT]->dtype);
    Event *check = event_create(trace, TENON_ACTION_CHECK, status);
    check->text = text;
    event_add_size(trace, check, is_equality ? condition->operands[BINARY_LEFT] : condition);
    event_add_size(trace, check, is_equality ? condition->operands[BINARY_RIGHT] : make_bool(context, true));
    for (size_t i = 0; i < count; i++)
        event_add_value(trace, check, value_create(trace, VALUE_IS_SCALAR, shown[i]));
    LIST_PUSH(trace->arena, &segment->checks, check);
}

void trace_check(Trace *trace, TenonCheck status, Node *condition, const char *text, Node *const *shown, size_t count) {
    Node *all = MAKE(trace->context, NODE_LIST, condition, make_list(trace->context, shown, count));
    check_in(trace, earliest_segment(trace, all), status, condition, text, shown, count);
}

const char *trace_quote(Trace *trace, const char *text) {
    Text quoted = {.arena = trace->arena};
    for (; *text; text++)
        text_write(&quoted, *text == '{' ? "{{" : text, *text == '{' ? 2 : 1);
    return text_string(&quoted);
}

const char *trace_quote_names(Trace *trace, const char *text) {
    return trace_quote(trace, text_printable(trace->arena, text));
}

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
    NODE_FOR_EACH (size, shape)
        if (!prove(context, AT_LEAST(*size, 0)) || (*size)->summary || hazard_absence(context, FAILURE_DIVISION, *size))
            return false;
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
        if (!uses_only_locals_before(trace, shape, region->loop->first_local))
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
    check_in(trace, hoisted ? hoisted : earliest_segment(trace, fits), TENON_CHECK_SIZE | TENON_CHECK_MEASURED, fits,
             "a tensor is too large: the limit is 16 TiB", NULL, 0);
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
                                                   : earliest_segment(trace, bytes);
    LIST_PUSH(trace->arena, &segment->storages, storage);
    return tensor;
}
