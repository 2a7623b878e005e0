/* Packed calls, as calls of C functions that the user links. program.h describes their signatures. */
#include "core/host/trace.h"
#include "core/ir/notation.h"

typedef struct {
    Trace *trace;
    Event *call; /* Appended once its tensors have been described. */
    Text signature;
    TracedValues tensors;
    EventList adoptions;
} ExternalCall;

static void pass_address(ExternalCall *external, const char *letter, int32_t local) {
    Trace *trace = external->trace;
    text_append(&external->signature, letter);
    event_add_scalar(trace, external->call,
                     make_reinterpret(trace->context, DTYPE_HANDLE, trace_local_address(trace, local)));
}

static void pass_sized(ExternalCall *external, const char *letter, TracedValue *value) {
    Trace *trace = external->trace;
    int32_t local =
        trace_locals(trace, TENON_TENSOR_WORDS + (value->node ? value->node->count + 1 : TENON_MAXIMUM_RANK + 1));
    event_add_value(trace, trace_event(trace, TENON_ACTION_DESCRIBE, local), value);
    pass_address(external, letter, local);
    if (value->storage)
        LIST_PUSH(trace->arena, &external->tensors, value);
}

static void pass_input(ExternalCall *external, TracedValue *value) {
    Trace *trace = external->trace;
    Context *context = trace->context;
    value_limit(trace, ++trace->new_values);
    if (value->kind == VALUE_IS_TUPLE) {
        LIST_FOR_EACH (item, &value->items)
            pass_input(external, *item);
    } else if (value_has_sizes(value)) {
        pass_sized(external, "t", value);
    } else if (value->kind == VALUE_IS_SCALAR) {
        bool is_float = dtype_is_float(value->dtype), is_handle = value->dtype.code == TYPE_HANDLE;
        text_append(&external->signature, is_float ? "f" : "i");
        event_add_scalar(trace, external->call,
                         is_handle ? make_reinterpret(context, DTYPE_INDEX, value->node)
                                   : CAST(is_float ? DTYPE_FLOAT(64) : DTYPE_INDEX, value->node));
    } else if (value->kind != VALUE_IS_LITERAL) {
        CONTEXT_FAIL(context, "a function cannot be passed to a C function");
    } else if (!value->node) {
        text_append(&external->signature, "t");
        event_add_scalar(trace, external->call, make_integer(context, DTYPE_HANDLE, 0));
    } else {
        bool is_dtype = value->node->kind == NODE_DTYPE;
        text_append(&external->signature, "s");
        event_add_scalar(trace, external->call,
                         is_dtype ? make_string(context, dtype_name(value->node->dtype).text) : value->node);
    }
}

static TracedValue *pass_output(ExternalCall *external, Node *type) {
    Trace *trace = external->trace;
    if (type->kind == NODE_TUPLE_TYPE) {
        TracedValue *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
        NODE_FOR_EACH (item, type)
            LIST_PUSH(trace->arena, &tuple->items, pass_output(external, *item));
        return tuple;
    }
    Node *shape = type_shape(type);
    if (type->kind == NODE_TENSOR_TYPE && shape && !dtype_is_void(type->dtype) && trace_knows(trace, shape)) {
        TracedValue *tensor = trace_allocate(trace, type->dtype, trace_atom(trace, shape)->node, NULL);
        pass_sized(external, "T", tensor);
        return tensor;
    }
    size_t spec = trace->function->specs.count;
    TracedValue *value = spec_value_of_type(trace, "result", type, STORAGE_OWNED);
    if (value->kind == VALUE_IS_SCALAR) {
        pass_address(external, dtype_is_float(value->dtype) ? "F" : "I",
                     trace->function->specs.items[spec].local + TENON_VALUE_DATA);
        return value;
    }
    int32_t local = trace_locals(trace, TENON_TENSOR_WORDS);
    Event *adoption = event_create(trace, TENON_ACTION_ADOPT, spec);
    adoption->storage = value->storage;
    event_add_scalar(trace, adoption, trace_local_address(trace, local));
    LIST_PUSH(trace->arena, &external->adoptions, adoption);
    pass_address(external, "N", local);
    trace->function->allocates = true;
    return value;
}

/* Passes the arguments, with a copy in place of each that becomes a result, and then the results that are new. */
static TracedValue *pass_in_place(ExternalCall *external, TracedValues arguments, Node *type, const Node *indices) {
    Trace *trace = external->trace;
    TracedValue *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    NODE_FOR_EACH (index, indices)
        LIST_PUSH(trace->arena, &tuple->items, NULL);
    for (size_t i = 0; i < arguments.count; i++) {
        TracedValue *value = arguments.items[i];
        int result = node_index_of(indices, make_index(trace->context, (int64_t)i));
        if (result < 0) {
            pass_input(external, value);
            continue;
        }
        if (value->kind != VALUE_IS_TENSOR || !value->node || dtype_is_void(value->dtype))
            CONTEXT_FAIL(trace->context, "an argument that is changed in place needs a known rank and dtype");
        pass_sized(external, "T", tuple->items.items[result] = trace_allocate(trace, value->dtype, value->node, value));
    }
    bool is_tuple = type->kind == NODE_TUPLE_TYPE && type->count == indices->count;
    for (size_t i = 0; i < indices->count; i++)
        if (!tuple->items.items[i])
            tuple->items.items[i] = pass_output(external, is_tuple ? type->operands[i] : type);
    return is_tuple || indices->count != 1 ? tuple : tuple->items.items[0];
}

TracedValue *trace_external(Trace *trace, const char *name, TracedValues arguments, Node *type, const Node *in_place) {
    int32_t status = trace_locals(trace, 1);
    ExternalCall external = {trace, event_create(trace, EVENT_EXTERNAL, status), .signature.arena = trace->arena};
    for (size_t i = 0; !in_place && i < arguments.count; i++)
        pass_input(&external, arguments.items[i]);
    TracedValue *result = in_place ? pass_in_place(&external, arguments, type, in_place) : pass_output(&external, type);
    external.call->text = assembly_external(trace->assembly, name, text_string(&external.signature));
    LIST_PUSH(trace->arena, &trace->events, external.call);

    Event *check = trace_event(trace, TENON_ACTION_CHECK, TENON_CHECK_CONDITION);
    check->text = text_format(trace->arena, "`%s` returned {}", trace_quote_names(trace, name));
    event_add_scalar(trace, check, trace_local(trace, status));
    event_add_scalar(trace, check, make_index(trace->context, 0));
    event_add_value(trace, check, value_create(trace, VALUE_IS_SCALAR, trace_local(trace, status)));
    LIST_FOR_EACH (adoption, &external.adoptions) {
        if ((*adoption)->storage)
            (*adoption)->storage->first = (*adoption)->storage->last = trace->events.count;
        LIST_PUSH(trace->arena, &trace->events, *adoption);
    }
    /* A result that the function describes may lie in one of its arguments. */
    LIST_FOR_EACH (tensor, &external.tensors)
        storage_use(trace, (*tensor)->storage);
    trace_begin_segment(trace);
    return trace_match_type(trace, result, type, "result");
}
