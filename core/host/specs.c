/* Values that are known only at run time, such as arguments. Each gets a spec (steps.h), and the trace describes it by
 * symbols for that spec's locals. A tensor of shape (n, 4) has a symbol for its first size, and the constant 4. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"

const char UNNAMED_SYMBOL[] = "size";

static ProgramSpec *spec_at(const Trace *trace, size_t spec) {
    return &trace->function->specs.items[spec];
}

size_t spec_create(Trace *trace, const char *name, ValueClass kind, DataType dtype, int rank) {
    if (rank > TENON_MAXIMUM_RANK)
        CONTEXT_FAIL(trace->context, "a shape may have at most %d sizes", TENON_MAXIMUM_RANK);
    ProgramSpec spec = {.name = name, .kind = (TenonKind)kind, .dtype = dtype, .rank = rank};
    spec.sizes = ARENA_NEW(trace->arena, Node *, rank > 0 ? rank : 0);
    spec.local = trace_locals(trace, rank == TENON_ANY ? TENON_VALUE_COUNT + 1 : TENON_VALUE_FIELDS + rank);
    LIST_PUSH(trace->arena, &trace->function->specs, spec);
    return trace->function->specs.count - 1;
}

static TracedValue *scalar_in(Trace *trace, int32_t local, DataType dtype) {
    Context *context = trace->context;
    Node *symbol =
        trace_symbol(trace, local, UNNAMED_SYMBOL, dtype_is_float(dtype) ? DTYPE_FLOAT(64) : DTYPE_INDEX, NULL, NULL);
    bool is_handle = dtype.code == TYPE_HANDLE;
    return value_create(trace, VALUE_IS_SCALAR,
                        is_handle ? make_reinterpret(context, dtype, symbol) : CAST(dtype, symbol));
}

TracedValue *spec_describe(Trace *trace, size_t index) {
    Context *context = trace->context;
    const ProgramSpec *spec = spec_at(trace, index);
    if (spec->kind == TENON_KIND_SCALAR)
        return scalar_in(trace, spec->local + TENON_VALUE_DATA, spec->dtype);

    Node *sizes[TENON_MAXIMUM_RANK];
    for (int i = 0; i < spec->rank; i++)
        sizes[i] = spec->sizes[i] ? spec->sizes[i]
                                  : trace_symbol(trace, spec->local + TENON_VALUE_FIELDS + i, UNNAMED_SYMBOL,
                                                 DTYPE_INDEX, make_index(context, 0), NULL);
    Node *shape = spec->rank == TENON_ANY ? NULL : make_shape(context, sizes, spec->rank);
    TracedValue *value = value_create(trace, (ValueClass)spec->kind, shape);
    value->dtype = spec->dtype;
    value->record = spec->local;
    return value;
}

TracedValue *spec_value(Trace *trace, size_t index, StorageKind storage) {
    TracedValue *value = spec_describe(trace, index);
    if (value->kind == VALUE_IS_TENSOR) {
        value->storage = trace_storage(trace, storage);
        value->storage->local = spec_at(trace, index)->local + TENON_VALUE_DATA;
        value->storage->spec = index;
    }
    return value;
}

/* A value of any type is taken to be a tensor. */
size_t spec_of_type(Trace *trace, const char *name, Node *type) {
    if (type->kind == NODE_PRIM_TYPE || type->kind == NODE_POINTER_TYPE)
        return spec_create(trace, name, VALUE_IS_SCALAR, type->kind == NODE_PRIM_TYPE ? type->dtype : DTYPE_HANDLE, 0);
    if (type->kind == NODE_FUNCTION_TYPE)
        CONTEXT_FAIL(trace->context,
                     "`%s` is a function, which cannot pass in or out of a public or a recursive function", name);
    bool is_shape = type->kind == NODE_SHAPE_TYPE;
    int rank = type->kind == NODE_ANY_TYPE ? TENON_ANY : (int)type->value.integer;
    size_t spec = spec_create(trace, name, is_shape ? VALUE_IS_SHAPE : VALUE_IS_TENSOR,
                              is_shape ? DTYPE_INDEX : type->dtype, rank);
    Node *shape = type_shape(type);
    for (int i = 0; shape && i < rank; i++)
        if (shape->operands[i]->kind == NODE_INTEGER)
            spec_at(trace, spec)->sizes[i] = CAST(DTYPE_INDEX, shape->operands[i]);
    return spec;
}

TracedValue *spec_value_of_type(Trace *trace, const char *name, Node *type, StorageKind storage) {
    if (type->kind != NODE_TUPLE_TYPE)
        return spec_value(trace, spec_of_type(trace, name, type), storage);

    TracedValue *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    for (size_t i = 0; i < type->count; i++) {
        const char *item = text_format(trace->arena, "%s_%zu", name, i);
        LIST_PUSH(trace->arena, &tuple->items, spec_value_of_type(trace, item, type->operands[i], storage));
    }
    return tuple;
}

TracedValue *trace_read(Trace *trace, TracedValue *tensor, ValueClass kind, const char *name) {
    if (tensor->kind != VALUE_IS_TENSOR)
        CONTEXT_FAIL(trace->context, "%s must be a tensor", name);
    Node *count = tensor->node ? simplify(trace->context, make_product(trace->context, tensor->node)) : NULL;
    bool is_known = node_is(count, NODE_INTEGER) && (uint64_t)count->value.integer <= TENON_MAXIMUM_RANK;
    int rank = kind == VALUE_IS_SCALAR ? 0 : is_known ? (int)count->value.integer : TENON_ANY;
    size_t spec = spec_create(trace, name, kind, DTYPE_INDEX, rank);
    event_add_value(trace, trace_event(trace, TENON_ACTION_READ, spec), tensor);
    trace_begin_segment(trace);
    return spec_value(trace, spec, STORAGE_OWNED);
}
