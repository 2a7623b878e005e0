/* Traces the calls that extend.c leaves. */
#include "core/arithmetic/simplify.h"
#include "core/host/extend.h"
#include "core/host/trace.h"
#include "core/ir/notation.h"

#include <string.h>

struct Room {
    Event *start;
    const Storage *argument;
    size_t axis;
    Node *length;
};

static Value *start_room(Trace *trace, Value *const *arguments) {
    Context *context = trace->context;
    const Value *old = arguments[0];
    size_t pattern = pattern_create(trace, "room", VALUE_IS_TENSOR, old->dtype, (int)old->node->count);
    Room room = {trace_event(trace, TENON_ACTION_EXTEND, pattern), old->storage,
                 (size_t)arguments[1]->node->value.integer, value_index(trace, arguments[2])};
    event_add_scalar(trace, room.start, make_index(context, -1)); /* The result's number, once it is known. */
    event_add_scalar(trace, room.start, arguments[1]->node);
    event_add_size(trace, room.start, room.length);
    event_add_value(trace, room.start, old);

    Value *value = pattern_value(trace, pattern, STORAGE_OWNED);
    value->node = node_with(context, old->node, room.axis, value->node->operands[room.axis]);
    value->storage->room = arena_copy(trace->arena, &room, sizeof room);
    trace_begin_segment(trace);
    return value;
}

static Node *product_of(Context *context, const Node *shape, size_t first, size_t end) {
    return make_product(context, make_shape(context, shape->operands + first, end - first));
}

static Value *append_rows(Trace *trace, Value *const *arguments) {
    Context *context = trace->context;
    Value *room = arguments[0], *rows = arguments[1];
    size_t axis = room->storage->room->axis, own_axis = axis - (room->node->count - rows->node->count);
    Node *row = TIMES(product_of(context, room->node, axis + 1, room->node->count), value_element_bytes(trace, room));
    Node *runs = product_of(context, rows->node, 0, own_axis);
    Node *pitch = TIMES(room->node->operands[axis], row);
    Node *part = value_index(trace, arguments[2]), *first_row = value_index(trace, arguments[3]);
    Node *part_start = TIMES(TIMES(runs, part), pitch);
    Node *offset = PLUS(part_start, TIMES(first_row, row));

    Event *copy = trace_event(trace, TENON_ACTION_SPREAD, 0);
    event_add_address(trace, copy, room->storage, simplify(context, offset));
    event_add_address(trace, copy, rows->storage, rows->offset);
    event_add_scalar(trace, copy, simplify(context, TIMES(rows->node->operands[own_axis], row)));
    event_add_scalar(trace, copy, simplify(context, runs));
    event_add_scalar(trace, copy, simplify(context, pitch));
    return room;
}

static Value *trim_room(Trace *trace, Value *const *arguments) {
    Value *result = value_copy(trace, arguments[0]);
    const Room *room = result->storage->room;
    result->node = node_with(trace->context, result->node, room->axis, room->length);
    return result;
}

static bool is_room(const Value *value) {
    return storage_room(value->storage);
}

static bool is_known_tensor(const Value *value) {
    return value->storage && value->node && !dtype_is_void(value->dtype);
}

/* A script may call an external function of one of these names too, with anything. */
static bool can_start(Value *const *values, size_t count) {
    if (count != 3 || !is_known_tensor(values[0]) || values[0]->storage->kind != STORAGE_PARAMETER)
        return false;
    const Node *axis = values[1]->node;
    return node_is(axis, NODE_INTEGER) && (uint64_t)axis->value.integer < values[0]->node->count &&
           values[2]->kind == VALUE_IS_SCALAR;
}

static bool can_append(Value *const *values, size_t count) {
    if (count != 4 || !is_room(values[0]) || !is_known_tensor(values[1]))
        return false;
    uint32_t extra_dimensions = values[0]->node->count - values[1]->node->count;
    return extra_dimensions <= values[0]->storage->room->axis && values[2]->kind == VALUE_IS_SCALAR &&
           values[3]->kind == VALUE_IS_SCALAR;
}

Value *trace_room(Trace *trace, const char *name, ValueList arguments) {
    if (!strcmp(name, EXTEND_START) && can_start(LIST_ITEMS(&arguments)))
        return start_room(trace, arguments.items);
    if (!strcmp(name, EXTEND_APPEND) && can_append(LIST_ITEMS(&arguments)))
        return append_rows(trace, arguments.items);
    if (!strcmp(name, EXTEND_FINISH) && arguments.count == 1 && is_room(arguments.items[0]))
        return trim_room(trace, arguments.items);
    return NULL;
}

void trace_return_room(Trace *trace, const Room *room, size_t index) {
    ProgramPattern *result = &trace->function->results.items[index];
    room->start->operands.items[0].value = make_index(trace->context, (int64_t)index);

    result->argument = room->argument->pattern;
    /* If kernels read the argument too, they need it compact and as it was. */
    if (room->argument->uses.count == 1) {
        result->flags |= TENON_PATTERN_REUSES | TENON_PATTERN_STRIDED;
        trace->function->patterns.items[result->argument].flags |= TENON_PATTERN_STRIDED;
    }
}
