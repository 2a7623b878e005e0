/* Traces the buffer of a result that is an argument with more rows, such as a KV cache (caches.c finds those).
 *
 * An EXTEND asks the runtime for the buffer. If the caller supplies the result in the argument's own memory, with spare
 * rows, nothing is copied. The buffer's size along the axis is thus a capacity, known only at run time, and a TRIM
 * gives the result its true length. */
#include "core/host/trace.h"

struct Extension {
    Event *start;
    const Storage *argument;
    size_t axis;
    Node *length;
};

TracedValue *trace_extend(Trace *trace, const Node *node) {
    Context *context = trace->context;
    const TracedValue *old = trace_atom(trace, node->operands[EXTEND_ARGUMENT]);
    size_t spec = spec_create(trace, "extension", VALUE_IS_TENSOR, old->dtype, (int)old->node->count);
    Extension extension = {trace_event(trace, TENON_ACTION_EXTEND, spec), old->storage,
                           (size_t)node->operands[EXTEND_AXIS]->value.integer,
                           trace_size(trace, node->operands[EXTEND_LENGTH])};
    event_add_scalar(trace, extension.start, make_index(context, -1)); /* The result's number, once it is known. */
    event_add_scalar(trace, extension.start, node->operands[EXTEND_AXIS]);
    event_add_size(trace, extension.start, extension.length);
    event_add_value(trace, extension.start, old);

    TracedValue *value = spec_value(trace, spec, STORAGE_OWNED);
    value->node = node_with(context, old->node, extension.axis, value->node->operands[extension.axis]);
    value->storage->extension = arena_copy(trace->arena, &extension, sizeof extension);
    trace_begin_segment(trace);
    return value;
}

TracedValue *trace_trim(Trace *trace, const Node *trim) {
    TracedValue *result = value_copy(trace, trace_atom(trace, trim->operands[TRIM_BUFFER]));
    const Extension *extension = result->storage->extension;
    result->node = node_with(trace->context, result->node, extension->axis, extension->length);
    return result;
}

void trace_return_extension(Trace *trace, const Extension *extension, size_t index) {
    ProgramSpec *result = &trace->function->results.items[index];
    extension->start->operands.items[0].value = make_index(trace->context, (int64_t)index);

    result->argument = extension->argument->spec;
    /* If kernels read the argument too, they need it compact and as it was. */
    if (extension->argument->uses.count == 1) {
        result->flags |= TENON_SPEC_REUSES | TENON_SPEC_STRIDED;
        trace->function->specs.items[result->argument].flags |= TENON_SPEC_STRIDED;
    }
}
