/* Values that are known only at run time: how they reach words, and how they are checked against types. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/print.h"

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
                        is_handle ? make_reinterpret(context, dtype, symbol) : make_cast(context, dtype, symbol));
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
static size_t pattern_of_type(Trace *trace, const char *name, Node *type) {
    if (type->kind == NODE_PRIM_TYPE || type->kind == NODE_POINTER_TYPE)
        return pattern_create(trace, name, VALUE_IS_SCALAR, type->kind == NODE_PRIM_TYPE ? type->dtype : DTYPE_HANDLE,
                              0);
    if (type->kind == NODE_FUNCTION_TYPE)
        CONTEXT_FAIL(trace->context,
                     "`%s` is a function, which cannot pass in or out of a public or a recursive "
                     "function",
                     name);
    bool is_shape = type->kind == NODE_SHAPE_TYPE;
    int rank = type->kind == NODE_ANY_TYPE ? TENON_ANY : (int)type->value.integer;
    size_t pattern = pattern_create(trace, name, is_shape ? VALUE_IS_SHAPE : VALUE_IS_TENSOR,
                                    is_shape ? DTYPE_INDEX : type->dtype, rank);
    Node *shape = type_shape(type);
    for (int i = 0; shape && i < rank; i++)
        if (shape->operands[i]->kind == NODE_INTEGER)
            pattern_at(trace, pattern)->sizes[i] = make_cast(trace->context, DTYPE_INDEX, shape->operands[i]);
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

/* A tensor or a shape whose sizes are compared once all variables have been defined. */
typedef struct {
    Value *value;
    Node *shape; /* A SHAPE, or a variable that is one. */
    const char *name;
} Comparison;

typedef struct {
    Trace *trace;
    TenonCheck status;
    LIST(Comparison) comparisons;
} Matcher;

/* Has a step check the rank and the dtype that only the type knows. */
static Value *narrowed(Trace *trace, Value *value, Node *type, const char *name) {
    int rank = type->value.integer != UNKNOWN_RANK ? (int)type->value.integer
               : value->node                       ? (int)value->node->count
                                                   : TENON_ANY;
    size_t pattern =
        pattern_create(trace, name, value->kind, dtype_is_void(type->dtype) ? value->dtype : type->dtype, rank);
    event_add_value(trace, trace_event(trace, TENON_ACTION_SET, pattern), value);
    Value *result = pattern_value(trace, pattern, STORAGE_PARAMETER);
    result->storage = value->storage;
    result->offset = value->offset;
    result->is_view = value->is_view;
    if (value->node && (int)value->node->count == rank)
        result->node = value->node;
    else
        trace_begin_segment(trace);
    return result;
}

static Value *match_sized(Matcher *matcher, Value *value, Node *type, const char *name) {
    Trace *trace = matcher->trace;
    int64_t rank = type->value.integer;
    if ((rank != UNKNOWN_RANK && (!value->node || value->node->count != rank)) ||
        (!dtype_is_void(type->dtype) && !dtype_equal(type->dtype, value->dtype)))
        value = narrowed(trace, value, type, name);
    Node *shape = type->operands[0];
    if (!shape || !value->node)
        return value;
    value = value_copy(trace, value);
    LIST_PUSH(trace->arena, &matcher->comparisons, (Comparison){value, shape, name});
    for (size_t i = 0; shape->kind == NODE_SHAPE && i < shape->count; i++) {
        Node *size = shape->operands[i]->kind == NODE_CAST ? shape->operands[i]->operands[0] : shape->operands[i];
        if (size->kind == NODE_VARIABLE && !trace_knows(trace, size))
            trace_bind(trace, size, value_create(trace, VALUE_IS_SCALAR, value->node->operands[i]), matcher->status);
    }
    return value;
}

static Value *match_value(Matcher *matcher, Value *value, Node *type, const char *name) {
    Trace *trace = matcher->trace;
    if (!type || type->kind == NODE_ANY_TYPE || (type->kind == NODE_FUNCTION_TYPE && value->kind >= VALUE_IS_FUNCTION))
        return value;
    if ((type->kind == NODE_TENSOR_TYPE && value->kind == VALUE_IS_TENSOR) ||
        (type->kind == NODE_SHAPE_TYPE && value->kind == VALUE_IS_SHAPE))
        return match_sized(matcher, value, type, name);
    if (value->kind == VALUE_IS_SCALAR && (type->kind == NODE_PRIM_TYPE || type->kind == NODE_POINTER_TYPE))
        return value;
    if (type->kind == NODE_TUPLE_TYPE && value->kind == VALUE_IS_TUPLE && value->items.count == type->count) {
        Value *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
        for (size_t i = 0; i < type->count; i++) {
            const char *item = text_format(trace->arena, "%s_%zu", name, i);
            LIST_PUSH(trace->arena, &tuple->items,
                      match_value(matcher, value->items.items[i], type->operands[i], item));
        }
        return tuple;
    }
    /* This fails only if it is reached, so the rest of the trace needs a stand-in. */
    Event *check = trace_event(trace, TENON_ACTION_CHECK, matcher->status);
    check->text =
        trace_quote(trace, text_format(trace->arena, "`%s` is not %s", name, node_text(trace->context, type)));
    event_add_scalar(trace, check, make_index(trace->context, 0));
    event_add_scalar(trace, check, make_index(trace->context, 1));
    trace_begin_segment(trace);
    return match_value(matcher, pattern_value_of_type(trace, name, type, STORAGE_OWNED), type, name);
}

static void compare_sizes(const Matcher *matcher, const Comparison *comparison) {
    Trace *trace = matcher->trace;
    Context *context = trace->context;
    Node *shape = comparison->shape, *sizes = comparison->value->node;
    if (shape->kind == NODE_VARIABLE) {
        Value *named = trace_knows(trace, shape) ? trace_atom(trace, shape) : NULL;
        if (!named || !named->node || named->node->count != sizes->count)
            return;
        shape = named->node;
    }
    for (size_t i = 0; i < shape->count; i++) {
        Node *stated = shape->operands[i], *found = sizes->operands[i];
        if (shape == comparison->shape && !trace_knows(trace, stated))
            continue;
        Node *wanted = shape == comparison->shape ? trace_size(trace, stated) : stated;
        sizes = node_with(context, sizes, i, wanted);
        if (wanted == found || (wanted->kind == NODE_VARIABLE && found->kind == NODE_VARIABLE &&
                                trace_word_of(trace, wanted) == trace_word_of(trace, found)))
            continue;
        const char *why =
            stated->kind == NODE_INTEGER ? "" : text_format(trace->arena, " (%s)", node_text(context, stated));
        const char *text = text_format(trace->arena, "dimension %zu of `%s` is {}, but must be {}%s", i,
                                       trace_quote(trace, comparison->name), trace_quote(trace, why));
        trace_check(trace, matcher->status, make_binary(context, NODE_EQUAL, found, wanted), text,
                    NODES(found, wanted));
    }
    comparison->value->node = sizes;
}

void trace_match(Trace *trace, Value **values, Node *const *variables, const char *name, size_t count,
                 TenonCheck status) {
    Matcher matcher = {.trace = trace, .status = status};
    /* A scalar may be a size of a value that stands before it. */
    for (size_t i = 0; i < count; i++)
        if (!dtype_is_void(variables[i]->dtype))
            trace_bind(trace, variables[i], values[i], status);
    for (size_t i = 0; i < count; i++) {
        if (!dtype_is_void(variables[i]->dtype))
            continue;
        Node *type = variables[i]->operands[VARIABLE_TYPE];
        trace_bind(trace, variables[i], match_value(&matcher, values[i], type, name ? name : variables[i]->name),
                   status);
    }
    LIST_FOR_EACH (comparison, &matcher.comparisons)
        compare_sizes(&matcher, comparison);
}

Value *trace_match_type(Trace *trace, Value *value, Node *type, const char *name) {
    Matcher matcher = {.trace = trace, .status = TENON_CHECK_CONDITION};
    value = match_value(&matcher, value, type, name);
    LIST_FOR_EACH (comparison, &matcher.comparisons)
        compare_sizes(&matcher, comparison);
    return value;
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

static Value *join_leaves(Trace *trace, Arm *const arms[2], Value *a, Value *b) {
    bool same_rank = a->kind != VALUE_IS_SCALAR && a->node && b->node && a->node->count == b->node->count;
    int rank = a->kind == VALUE_IS_SCALAR ? 0 : same_rank ? (int)a->node->count : TENON_ANY;
    DataType dtype = dtype_equal(a->dtype, b->dtype) ? a->dtype : DTYPE_VOID;
    size_t pattern = pattern_create(trace, "if", a->kind, dtype, rank);
    Value *joined = pattern_value(trace, pattern, STORAGE_JOINED), *sides[] = {a, b};
    for (int i = 0; same_rank && i < rank; i++)
        if (a->node->operands[i] == b->node->operands[i])
            joined->node = node_with(trace->context, joined->node, i, a->node->operands[i]);
    for (int side = 0; side < 2; side++) {
        Event *set = event_create(trace, TENON_ACTION_SET, pattern);
        event_add_value(trace, set, sides[side]);
        LIST_PUSH(trace->arena, &arms[side]->exit, set);
        if (joined->storage) {
            joined->storage->either[side] = sides[side];
            joined->storage->arms[side] = arms[side];
        }
    }
    return joined;
}

Value *trace_join(Trace *trace, Node *condition, Arm *const arms[2], Value *a, Value *b) {
    if (a == b || (a->kind == VALUE_IS_LITERAL && b->kind == VALUE_IS_LITERAL && a->node == b->node))
        return a;
    if (a->kind == b->kind &&
        (a->kind < VALUE_IS_SCALAR || (a->kind == VALUE_IS_SCALAR && dtype_equal(a->dtype, b->dtype))))
        return join_leaves(trace, arms, a, b);
    if (a->kind >= VALUE_IS_FUNCTION && b->kind >= VALUE_IS_FUNCTION) {
        Value *choice = value_create(trace, VALUE_IS_CHOICE, condition);
        LIST_PUSH(trace->arena, &choice->items, a);
        LIST_PUSH(trace->arena, &choice->items, b);
        return choice;
    }
    if (a->kind != VALUE_IS_TUPLE || b->kind != VALUE_IS_TUPLE || a->items.count != b->items.count)
        CONTEXT_FAIL(trace->context, "the arms of this `if` must give the same kind of value: two tensors, two shapes, "
                                     "scalars of one dtype, or tuples of one length");
    Value *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    for (size_t i = 0; i < a->items.count; i++)
        LIST_PUSH(trace->arena, &tuple->items,
                  trace_join(trace, condition, arms, a->items.items[i], b->items.items[i]));
    return tuple;
}
