/* Traces the call of a kernel. */
#include "core/arithmetic/simplify.h"
#include "core/host/trace.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

static Cost traced_cost(Trace *trace, Cost cost, Node *parameters, Node *const *arguments) {
    Context *context = trace->context;
    if (!cost.scale)
        return cost;
    Node *scale = node_substitute(context, cost.scale, parameters->operands, arguments, parameters->count);
    return (Cost){cost.factor, simplify(context, scale)};
}

static TracedValue *allocate_scratch(Trace *trace, const Node *buffer, Node *parameters, Node *const *arguments) {
    Context *context = trace->context;
    Node *shape = node_substitute(context, buffer_shape(buffer), parameters->operands, arguments, parameters->count);
    for (size_t i = 0; i < shape->count; i++)
        shape = node_with(context, shape, i, simplify(context, CAST(DTYPE_INDEX, shape->operands[i])));
    return trace_allocate(trace, buffer->dtype, shape, NULL);
}

static void define_outputs(Trace *trace, const Node *invoke) {
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS], *sources = invoke->operands[INVOKE_SOURCES];
    for (size_t i = 0; i < outputs->count; i++) {
        Node *output = outputs->operands[i], *type = output->operands[VARIABLE_TYPE];
        if (!dtype_is_void(output->dtype))
            continue;
        TracedValue *source = sources && sources->operands[i] ? trace_atom(trace, sources->operands[i]) : NULL;
        TracedValue *tensor = trace_allocate(trace, type->dtype, trace_atom(trace, type_shape(type))->node, source);
        trace_bind(trace, output, tensor, TENON_CHECK_CONDITION);
    }
}

/* Marks the specs through which a kernel's write may reach a storage. If a weight arrives in one, through an `if` or a
 * recursive call, the runtime copies it first. */
static void note_written(Trace *trace, const Storage *storage) {
    trace->function->allocates |= storage->kind == STORAGE_WEIGHT;
    if (storage->kind != STORAGE_PARAMETER && storage->kind != STORAGE_JOINED)
        return;
    ProgramSpec *spec = &trace->function->specs.items[storage->spec];
    if (spec->flags & TENON_SPEC_WRITTEN)
        return;
    spec->flags |= TENON_SPEC_WRITTEN;
    for (int side = 0; side < 2 && storage->kind == STORAGE_JOINED; side++)
        note_written(trace, storage->sides[side].value->storage);
}

static TracedValue *kernel_argument(Trace *trace, Node *argument, Node *parameter, bool is_written) {
    TracedValue *value = trace_atom(trace, argument);
    if (value->kind == VALUE_IS_SCALAR && parameter->kind == NODE_VARIABLE && parameter->dtype.code != TYPE_HANDLE)
        return value_create(trace, VALUE_IS_SCALAR, CAST(parameter->dtype, value->node));
    if (value->kind != VALUE_IS_TENSOR && value->kind != VALUE_IS_SCALAR)
        CONTEXT_FAIL(trace->context, "a PrimFunc takes only tensors and scalars");
    if (!is_written || !value->storage)
        return value;
    if (value->storage->kind == STORAGE_WEIGHT)
        return trace_allocate(trace, value->dtype, value->node, value);
    note_written(trace, value->storage);
    return value;
}

/* A PrimFunc's own result comes back through a local. */
static void take_scalar_result(Trace *trace, Event *event, const Node *outputs) {
    NODE_FOR_EACH (output, outputs) {
        if (dtype_is_void((*output)->dtype))
            continue;
        size_t spec = spec_create(trace, "result", VALUE_IS_SCALAR, (*output)->dtype, 0);
        int32_t local = trace->function->specs.items[spec].local + TENON_VALUE_DATA;
        event_add_scalar(trace, event, trace_local_address(trace, local));
        trace_begin_segment(trace);
        trace_bind(trace, *output, spec_value(trace, spec, STORAGE_OWNED), TENON_CHECK_CONDITION);
    }
}

void trace_invoke(Trace *trace, Node *invoke) {
    Node *arguments = invoke->operands[INVOKE_ARGUMENTS], *kernel = invoke->operands[INVOKE_FUNCTION];
    Node *parameters = kernel->operands[FUNCTION_PARAMETERS];
    const KernelFacts *facts = kernel_facts(trace->assembly, kernel, !trace->function->is_kernel);
    define_outputs(trace, invoke);

    TracedValues values = {0};
    Node **scalars = ARENA_NEW(trace->arena, Node *, parameters->count);
    for (size_t i = 0; i < arguments->count; i++) {
        TracedValue *value = kernel_argument(trace, arguments->operands[i], parameters->operands[i], facts->writes[i]);
        scalars[i] = value->kind == VALUE_IS_SCALAR ? value->node : parameters->operands[i];
        LIST_PUSH(trace->arena, &values, value);
        if (value->storage && value->storage->kind == STORAGE_WEIGHT && (facts->scans[i] || !facts->is_planned))
            map_put(&trace->assembly->program->scanned, value->storage->constant, value);
    }
    LIST_FOR_EACH (buffer, &facts->scratch)
        LIST_PUSH(trace->arena, &values, allocate_scratch(trace, *buffer, parameters, scalars));

    Event *event = trace_event(trace, TENON_ACTION_KERNEL, assembly_kernel(trace->assembly, facts->function));
    trace_use_scratch(trace, scratch_bytes(trace->assembly, facts->function));
    event->operations = traced_cost(trace, facts->operations, parameters, scalars);
    event->bytes = traced_cost(trace, facts->bytes, parameters, scalars);
    LIST_FOR_EACH (value, &values) {
        if ((*value)->storage)
            event_add_address(trace, event, (*value)->storage, (*value)->offset);
        else
            event_add_scalar(trace, event, (*value)->node);
    }
    take_scalar_result(trace, event, invoke->operands[INVOKE_OUTPUTS]);
}
