/* Traces the memory of a result that extends an argument. */
#include "core/host/trace.h"

struct Room {
    Event *start;
    const Storage *argument;
    size_t axis;
    Node *length;
};

Value *trace_room(Trace *trace, const Node *node) {
    Context *context = trace->context;
    const Value *old = trace_atom(trace, node->operands[ROOM_ARGUMENT]);
    size_t pattern = pattern_create(trace, "room", VALUE_IS_TENSOR, old->dtype, (int)old->node->count);
    Room room = {trace_event(trace, TENON_ACTION_EXTEND, pattern), old->storage,
                 (size_t)node->operands[ROOM_AXIS]->value.integer, trace_size(trace, node->operands[ROOM_LENGTH])};
    event_add_scalar(trace, room.start, make_index(context, -1)); /* The result's number, once it is known. */
    event_add_scalar(trace, room.start, node->operands[ROOM_AXIS]);
    event_add_size(trace, room.start, room.length);
    event_add_value(trace, room.start, old);

    Value *value = pattern_value(trace, pattern, STORAGE_OWNED);
    value->node = node_with(context, old->node, room.axis, value->node->operands[room.axis]);
    value->storage->room = arena_copy(trace->arena, &room, sizeof room);
    trace_begin_segment(trace);
    return value;
}

Value *trace_trim(Trace *trace, const Node *trim) {
    Value *result = value_copy(trace, trace_atom(trace, trim->operands[TRIM_ROOM]));
    const Room *room = result->storage->room;
    result->node = node_with(trace->context, result->node, room->axis, room->length);
    return result;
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
