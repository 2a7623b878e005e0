/* The parts of a trace: symbols, events, checks and storages. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"

typedef struct {
    const Arm *arm;
    void *value;
} Memo;

void trace_remember(Trace *trace, Map *map, const void *key, void *value) {
    map_put(map, key, arena_copy(trace->arena, &(Memo){trace->arm, value}, sizeof(Memo)));
}

void *trace_recall(const Map *map, const void *key) {
    const Memo *memo = map_get(map, key);
    return memo && memo->arm->is_open ? memo->value : NULL;
}

int32_t trace_words(Trace *trace, size_t count) {
    trace->function->word_count += count;
    return (int32_t)(trace->function->word_count - count);
}

Node *trace_symbol(Trace *trace, int32_t word, const char *name, DataType dtype, Node *low, Node *end) {
    Node *symbol = make_bounded(trace->context, name, dtype, low, end);
    map_put(&trace->words, symbol, arena_copy(trace->arena, &word, sizeof word));
    return symbol;
}

Node *trace_word(Trace *trace, int32_t word) {
    return trace_symbol(trace, word, "word", DTYPE_INDEX, NULL, NULL);
}

Node *trace_word_address(Trace *trace, int32_t word) {
    return PLUS(trace_word(trace, TENON_WORD_SELF), word * dtype_bytes(DTYPE_INDEX));
}

int32_t trace_word_of(const Trace *trace, const Node *symbol) {
    return *(const int32_t *)map_get(&trace->words, symbol);
}

Node *trace_define(Trace *trace, Segment *segment, Node *value, Node *low) {
    DataType wide = dtype_is_float(value->dtype) ? DTYPE_FLOAT(64) : DTYPE_INDEX;
    Node *symbol = trace_symbol(trace, trace_words(trace, 1), "size", wide, low, NULL);
    LIST_PUSH(trace->arena, &segment->definitions, symbol);
    LIST_PUSH(trace->arena, &segment->definitions, value);
    return CAST(value->dtype, symbol);
}

static WalkStep find_later_symbol(void *state, Node *node) {
    const Trace *trace = state;
    if (node->kind != NODE_VARIABLE)
        return node->variables ? WALK_CONTINUE : WALK_PRUNE;
    return (size_t)trace_word_of(trace, node) < trace->entry_symbols.count ? WALK_PRUNE : WALK_ABORT;
}

bool trace_is_from_entry(Trace *trace, Node *expression) {
    bool *known = map_get(&trace->from_entry, expression);
    if (!known) {
        known = ARENA_NEW(trace->arena, bool, 1);
        *known = node_walk(trace->context, expression, find_later_symbol, trace);
        map_put(&trace->from_entry, expression, known);
    }
    return *known;
}

Event *event_create(Trace *trace, int kind, size_t target) {
    Event event = {.kind = kind, .target = target, .location = trace->context->location};
    event.function = trace->activation->global->value.text;
    return arena_copy(trace->arena, &event, sizeof event);
}

Event *trace_event(Trace *trace, int kind, size_t target) {
    Event *event = event_create(trace, kind, target);
    LIST_PUSH(trace->arena, &trace->events, event);
    return event;
}

void storage_use(Trace *trace, Storage *storage) {
    storage->last = trace->events.count - 1;
    storage->uses++;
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

void event_add_value(Trace *trace, Event *event, const Value *value) {
    Node *zero = make_index(trace->context, 0);
    bool is_scalar = value->kind == VALUE_IS_SCALAR;
    event_add_scalar(trace, event, make_index(trace->context, value->kind));
    if (value->kind == VALUE_IS_TENSOR)
        event_add_address(trace, event, value->storage, value->offset);
    else
        event_add_scalar(trace, event, is_scalar ? value->node : zero);
    event_add_scalar(trace, event, value_dtype(trace, value));
    event_add_scalar(trace, event, is_scalar ? zero : value_rank(trace, value));
    event_add_scalar(trace, event, value->node ? zero : trace_word(trace, value->record + TENON_VALUE_SIZES));
    if (value->node && !is_scalar)
        NODE_FOR_EACH (size, value->node)
            event_add_size(trace, event, *size);
}

void trace_begin_segment(Trace *trace) {
    Segment *segment = ARENA_NEW(trace->arena, Segment, 1);
    trace_event(trace, EVENT_SEGMENT, 0)->segment = segment;
    LIST_PUSH(trace->arena, &trace->segments, segment);
}

/* Outside any `if`, what follows from the arguments alone can be settled on entry. */
static Segment *earliest_segment(Trace *trace, Node *expression) {
    bool on_entry = !trace->arm->outer && trace_is_from_entry(trace, expression);
    return trace->segments.items[on_entry ? 0 : trace->segments.count - 1];
}

void trace_check(Trace *trace, TenonCheck status, Node *condition, const char *text, Node *const *shown, size_t count) {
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
    Segment *segment = earliest_segment(trace, MAKE(context, NODE_LIST, condition, make_list(context, shown, count)));
    LIST_PUSH(trace->arena, &segment->checks, check);
}

const char *trace_quote(Trace *trace, const char *text) {
    Text quoted = {.arena = trace->arena};
    for (; *text; text++)
        text_write(&quoted, *text == '{' ? "{{" : text, *text == '{' ? 2 : 1);
    return text_string(&quoted);
}

Storage *trace_storage(Trace *trace, StorageKind kind) {
    size_t now = trace->events.count - 1;
    Storage *storage = ARENA_NEW(trace->arena, Storage, 1);
    *storage = (Storage){.kind = kind, .first = now, .last = now, .arm = trace->arm, .result = -1};
    LIST_PUSH(trace->arena, &trace->storages, storage);
    return storage;
}

static Node *checked_bytes(Trace *trace, const Value *tensor) {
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
    trace_check(trace, TENON_CHECK_SIZE | TENON_CHECK_MEASURED, fits, "a tensor is too large: the limit is 16 TiB",
                NULL, 0);
    trace_remember(trace, &trace->tensor_bytes, type, bytes);
    return bytes;
}

Value *trace_allocate(Trace *trace, DataType dtype, Node *shape, Value *source) {
    Value *tensor = value_create(trace, VALUE_IS_TENSOR, shape);
    tensor->dtype = dtype;
    Node *bytes = checked_bytes(trace, tensor);
    if (source)
        trace_check(trace, TENON_CHECK_CONDITION, EQUAL(bytes, value_bytes(trace, source)),
                    "a result that is computed in place differs in size from its argument", NULL, 0);

    Event *birth = trace_event(trace, EVENT_BIRTH, 0);
    Storage *storage = tensor->storage = birth->storage = trace_storage(trace, STORAGE_PLANNED);
    storage->bytes = bytes;
    storage->source = source;
    if (source)
        storage_use(trace, source->storage);
    Segment *segment = bytes->kind == NODE_INTEGER ? trace->segments.items[0] : earliest_segment(trace, bytes);
    LIST_PUSH(trace->arena, &segment->storages, storage);
    return tensor;
}
