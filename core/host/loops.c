/* Traces a LOOP and its REPEATs.
 *
 * Each variable of the loop has locals, which one step assigns before the first trip and at each REPEAT. A tensor also
 * has two buffers. A trip reads the current one and computes the next value in the other, and the REPEAT swaps them:
 *
 *     h = LOOP(h = x): ...           current = copy of x
 *         y = tanh(h @ w)      =>    while ...: kernel(current, w, next); swap(current, next)
 *         REPEAT(y)
 *
 * The memory plan (aliases.c) decides which values are computed there, or in the current buffer itself. Any other is
 * copied. If the tensor's size is the same on every trip, both buffers are planned. Otherwise they grow as needed. */
#include "core/host/trace.h"

#include "core/ir/notation.h"

static void assign(Trace *trace, Event *event, int32_t local, Node *value) {
    event_add_scalar(trace, event, make_index(trace->context, local));
    event_add_scalar(trace, event, value);
}

/* Assigns what the variable's type leaves open. */
static void assign_value(Trace *trace, Event *event, const Carried *carried, const TracedValue *value) {
    const ProgramSpec *spec = &trace->function->specs.items[carried->spec];
    int32_t local = spec->local;
    if (spec->kind == TENON_KIND_SCALAR) {
        assign(trace, event, local + TENON_VALUE_DATA, value->node);
        return;
    }
    if (dtype_is_void(spec->dtype))
        assign(trace, event, local + TENON_VALUE_DTYPE, value_dtype(trace, value));
    if (spec->rank == TENON_ANY) {
        assign(trace, event, local + TENON_VALUE_RANK, value_rank(trace, value));
        assign(trace, event, local + TENON_VALUE_SIZES, trace_local_address(trace, local + TENON_VALUE_FIELDS));
        assign(trace, event, local + TENON_VALUE_COUNT, value_count(trace, value));
    }
    int rank = value->node ? (int)value->node->count : spec->rank == TENON_ANY ? TENON_MAXIMUM_RANK : spec->rank;
    for (int axis = 0; !carried->shape && axis < rank; axis++)
        assign(trace, event, local + TENON_VALUE_FIELDS + axis, value_dimension(trace, value, axis));
}

/* Gives the loop's variables their values. On entry, planned buffers have theirs already. */
static void pass_values(Trace *trace, const Loop *loop, TracedValue *const *values, bool is_entry) {
    Event *carry = NULL;
    for (size_t i = 0; i < loop->carried.count; i++) {
        const Carried *carried = &loop->carried.items[i];
        if (!carried->local || (is_entry && carried->bytes))
            continue;
        carry = carry ? carry : trace_event(trace, TENON_ACTION_CARRY, 0);
        event_add_scalar(trace, carry, make_index(trace->context, carried->local));
        event_add_address(trace, carry, values[i]->storage, values[i]->offset);
        event_add_scalar(trace, carry, carried->bytes ? carried->bytes : value_bytes(trace, values[i]));
    }
    Event *assignment = trace_event(trace, TENON_ACTION_ASSIGN, 0);
    for (size_t i = 0; i < loop->carried.count; i++)
        assign_value(trace, assignment, &loop->carried.items[i], values[i]);
}

/* Buffers */

static int32_t buffer_local(const Carried *carried, int side) {
    return carried->local + side * TENON_BUFFER_FIELDS;
}

static void plan_buffers(Trace *trace, Carried *carried, DataType dtype, TracedValue *initial) {
    Node *shape = trace_atom(trace, carried->shape)->node;
    for (int side = 0; side < 2; side++)
        carried->buffers[side] = trace_allocate(trace, dtype, shape, side ? NULL : initial)->storage;
    carried->bytes = carried->buffers[0]->bytes;
    Event *assignment = trace_event(trace, TENON_ACTION_ASSIGN, 0);
    for (int side = 0; side < 2; side++) {
        int32_t local = buffer_local(carried, side);
        event_add_scalar(trace, assignment, make_index(trace->context, local + TENON_BUFFER_ADDRESS));
        event_add_address(trace, assignment, carried->buffers[side], make_index(trace->context, 0));
        assign(trace, assignment, local + TENON_BUFFER_CAPACITY, carried->bytes);
    }
}

static Carried prepare_variable(Trace *trace, const Loop *loop, Node *variable, TracedValue *initial) {
    Node *type = type_of(trace->context, variable);
    Carried carried = {.spec = spec_of_type(trace, variable->name ? variable->name : "value", type)};
    carried.shape = type_shape(type);
    if (type->kind != NODE_TENSOR_TYPE)
        return carried;
    carried.local = trace_locals(trace, 2 * TENON_BUFFER_FIELDS);
    if (carried.shape && !dtype_is_void(type->dtype) && trace_knows(trace, carried.shape)) {
        plan_buffers(trace, &carried, type->dtype, initial);
        return carried;
    }
    for (int side = 0; side < 2; side++)
        carried.buffers[side] = trace_growing_storage(trace, loop, buffer_local(&carried, side));
    return carried;
}

/* The trips */

static Storage *carried_storage(Trace *trace, Storage *storage, const Carried *carried, int side) {
    storage->local = buffer_local(carried, side);
    storage->carried = carried;
    storage->offset = make_index(trace->context, 0);
    return storage;
}

static void bind_variable(Trace *trace, Carried *carried, Node *variable) {
    TracedValue *value = spec_value(trace, carried->spec, STORAGE_CARRIED);
    if (carried->shape)
        value->node = trace_atom(trace, carried->shape)->node;
    if (value->storage) {
        carried->current = carried_storage(trace, value->storage, carried, 0);
        carried->next = carried_storage(trace, trace_storage(trace, STORAGE_CARRIED), carried, 1);
    }
    trace_bind(trace, variable, value, TENON_CHECK_CONDITION);
}

TracedValue *trace_loop(Trace *trace, const Node *node) {
    const Node *variables = node->operands[LOOP_VARIABLES];
    TracedValue **initial = trace_atom(trace, node->operands[LOOP_INITIAL])->items.items;
    Loop *loop = ARENA_NEW(trace->arena, Loop, 1);
    *loop = (Loop){.outermost = trace->region->loop ? trace->region->loop->outermost : loop,
                   .entry = trace->events.count - 1,
                   .segment_before = trace_segment(trace),
                   .first_local = trace->function->local_count};
    for (size_t i = 0; i < variables->count; i++)
        LIST_PUSH(trace->arena, &loop->carried, prepare_variable(trace, loop, variables->operands[i], initial[i]));
    pass_values(trace, loop, initial, true);

    Region *region = loop->region = trace_open_region(trace, EVENT_LOOP);
    region->loop = loop;
    region->runs_each_trip = true;
    for (size_t i = 0; i < variables->count; i++)
        bind_variable(trace, &loop->carried.items[i], variables->operands[i]);
    TracedValue *result = trace_body(trace, node->operands[LOOP_BODY]);
    trace_close_region(trace);
    region->construct_end = region->end;
    trace_event(trace, EVENT_END, 0);
    LIST_PUSH(trace->arena, &trace->loops, loop);
    trace_begin_segment(trace);
    /* What follows an endless loop is never reached, but must still be traced. */
    return result ? result : spec_value_of_type(trace, "result", node->operands[LOOP_TYPE], STORAGE_OWNED);
}

void trace_repeat(Trace *trace, const Node *node) {
    Loop *loop = trace->region->loop;
    Repeat repeat = {trace->region, trace_atom(trace, node->operands[REPEAT_VALUES])->items.items};
    LIST_PUSH(trace->arena, &loop->repeats, repeat);
    pass_values(trace, loop, repeat.values, false);
    trace_event(trace, EVENT_REPEAT, 0);
    trace->region->repeats = true;
}
