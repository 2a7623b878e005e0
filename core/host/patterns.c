/* Values that are known only at run time: the patterns in whose words they arrive. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"

const char UNNAMED_SYMBOL[] = "size";

static ProgramPattern *pattern_at(const Trace *trace, size_t pattern) {
    return &trace->function->patterns.items[pattern];
}

size_t pattern_create(Trace *trace, const char *name, ValueClass kind, DataType dtype, int rank) {
    if (rank > TENON_MAXIMUM_RANK)
        CONTEXT_FAIL(trace->context, "a shape may have at most %d sizes", TENON_MAXIMUM_RANK);
    ProgramPattern pattern = {.name = name, .kind = (TenonKind)kind, .dtype = dtype, .rank = rank};
    pattern.sizes = ARENA_NEW(trace->arena, Node *, rank > 0 ? rank : 0);
    pattern.word = trace_words(trace, rank == TENON_ANY ? TENON_VALUE_COUNT + 1 : TENON_VALUE_FIELDS + rank);
    LIST_PUSH(trace->arena, &trace->function->patterns, pattern);
    return trace->function->patterns.count - 1;
}

static Value *scalar_in(Trace *trace, int32_t word, DataType dtype) {
    Context *context = trace->context;
    Node *symbol =
        trace_symbol(trace, word, UNNAMED_SYMBOL, dtype_is_float(dtype) ? DTYPE_FLOAT(64) : DTYPE_INDEX, NULL, NULL);
    bool is_handle = dtype.code == TYPE_HANDLE;
    return value_create(trace, VALUE_IS_SCALAR,
                        is_handle ? make_reinterpret(context, dtype, symbol) : CAST(dtype, symbol));
}

Value *pattern_value(Trace *trace, size_t index, StorageKind storage) {
    Context *context = trace->context;
    const ProgramPattern *pattern = pattern_at(trace, index);
    if (pattern->kind == TENON_KIND_SCALAR)
        return scalar_in(trace, pattern->word + TENON_VALUE_DATA, pattern->dtype);

    Node *sizes[TENON_MAXIMUM_RANK];
    for (int i = 0; i < pattern->rank; i++)
        sizes[i] = pattern->sizes[i] ? pattern->sizes[i]
                                     : trace_symbol(trace, pattern->word + TENON_VALUE_FIELDS + i, UNNAMED_SYMBOL,
                                                    DTYPE_INDEX, make_index(context, 0), NULL);
    Node *shape = pattern->rank == TENON_ANY ? NULL : make_shape(context, sizes, pattern->rank);
    Value *value = value_create(trace, (ValueClass)pattern->kind, shape);
    value->dtype = pattern->dtype;
    value->record = pattern->word;
    if (value->kind == VALUE_IS_TENSOR) {
        value->storage = trace_storage(trace, storage);
        value->storage->word = pattern->word + TENON_VALUE_DATA;
        value->storage->pattern = index;
    }
    return value;
}

/* A value of any type is taken to be a tensor. */
size_t pattern_of_type(Trace *trace, const char *name, Node *type) {
    if (type->kind == NODE_PRIM_TYPE || type->kind == NODE_POINTER_TYPE)
        return pattern_create(trace, name, VALUE_IS_SCALAR, type->kind == NODE_PRIM_TYPE ? type->dtype : DTYPE_HANDLE,
                              0);
    if (type->kind == NODE_FUNCTION_TYPE)
        CONTEXT_FAIL(trace->context,
                     "`%s` is a function, which cannot pass in or out of a public or a recursive function", name);
    bool is_shape = type->kind == NODE_SHAPE_TYPE;
    int rank = type->kind == NODE_ANY_TYPE ? TENON_ANY : (int)type->value.integer;
    size_t pattern = pattern_create(trace, name, is_shape ? VALUE_IS_SHAPE : VALUE_IS_TENSOR,
                                    is_shape ? DTYPE_INDEX : type->dtype, rank);
    Node *shape = type_shape(type);
    for (int i = 0; shape && i < rank; i++)
        if (shape->operands[i]->kind == NODE_INTEGER)
            pattern_at(trace, pattern)->sizes[i] = CAST(DTYPE_INDEX, shape->operands[i]);
    return pattern;
}

Value *pattern_value_of_type(Trace *trace, const char *name, Node *type, StorageKind storage) {
    if (type->kind != NODE_TUPLE_TYPE)
        return pattern_value(trace, pattern_of_type(trace, name, type), storage);

    Value *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    for (size_t i = 0; i < type->count; i++) {
        const char *item = text_format(trace->arena, "%s_%zu", name, i);
        LIST_PUSH(trace->arena, &tuple->items, pattern_value_of_type(trace, item, type->operands[i], storage));
    }
    return tuple;
}

Value *trace_read(Trace *trace, Value *tensor, ValueClass kind, const char *name) {
    if (tensor->kind != VALUE_IS_TENSOR)
        CONTEXT_FAIL(trace->context, "%s must be a tensor", name);
    Node *count = tensor->node ? simplify(trace->context, make_product(trace->context, tensor->node)) : NULL;
    bool is_known = node_is(count, NODE_INTEGER) && (uint64_t)count->value.integer <= TENON_MAXIMUM_RANK;
    int rank = kind == VALUE_IS_SCALAR ? 0 : is_known ? (int)count->value.integer : TENON_ANY;
    size_t pattern = pattern_create(trace, name, kind, DTYPE_INDEX, rank);
    event_add_value(trace, trace_event(trace, TENON_ACTION_READ, pattern), tensor);
    trace_begin_segment(trace);
    return pattern_value(trace, pattern, STORAGE_OWNED);
}
