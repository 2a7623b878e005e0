/* Checks values against types. A size's first appearance in a type defines it, and every other becomes a CHECK:
 *
 *     x: [n, n + 1], y: [n]    =>    n = x.size[0];  CHECK x.size[1] == n + 1;  CHECK y.size[0] == n
 *
 * All sizes are defined before any is compared, so a type may use one that only a later parameter defines. */
#include "core/arithmetic/simplify.h"
#include "core/host/trace.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/relax/types/type.h"

/* A tensor or a shape whose sizes are compared once all variables have been defined. */
typedef struct {
    TracedValue *value;
    Node *shape; /* A SHAPE, or a variable that is one. */
    const char *name;
} ShapeCheck;

typedef struct {
    Trace *trace;
    TenonCheck status;
    LIST(ShapeCheck) comparisons;
} TypeMatcher;

/* Has a step check the rank and the dtype that only the type knows. */
static TracedValue *narrowed(Trace *trace, TracedValue *value, Node *type, const char *name) {
    int rank = type->value.integer != UNKNOWN_RANK ? (int)type->value.integer
               : value->node                       ? (int)value->node->count
                                                   : TENON_ANY;
    size_t spec = spec_create(trace, name, value->kind, dtype_is_void(type->dtype) ? value->dtype : type->dtype, rank);
    event_add_value(trace, trace_event(trace, TENON_ACTION_SET, spec), value);
    TracedValue *result = spec_describe(trace, spec);
    result->storage = value->storage;
    result->offset = value->offset;
    result->is_view = value->is_view;
    if (value->node && (int)value->node->count == rank)
        result->node = value->node;
    else
        trace_begin_segment(trace);
    return result;
}

static void bind_size(void *state, Node *size, Node *value) {
    const TypeMatcher *matcher = state;
    if (value && !trace_knows(matcher->trace, size))
        trace_bind(matcher->trace, size, value_create(matcher->trace, VALUE_IS_SCALAR, value), matcher->status);
}

static TracedValue *match_sized(TypeMatcher *matcher, TracedValue *value, Node *type, const char *name) {
    Trace *trace = matcher->trace;
    int64_t rank = type->value.integer;
    bool rank_is_unproven = rank != UNKNOWN_RANK && (!value->node || value->node->count != rank);
    bool dtype_is_unproven = !dtype_is_void(type->dtype) && !dtype_equal(type->dtype, value->dtype);
    if (rank_is_unproven || dtype_is_unproven)
        value = narrowed(trace, value, type, name);
    Node *shape = type->operands[TYPE_SHAPE];
    if (!shape || !value->node)
        return value;
    value = value_copy(trace, value);
    LIST_PUSH(trace->arena, &matcher->comparisons, (ShapeCheck){value, shape, name});
    if (shape->kind == NODE_SHAPE)
        type_match_sizes(shape, value->node, bind_size, matcher);
    return value;
}

/* Fails the call if it is reached, and gives the rest of the trace a stand-in of the right type. */
static TracedValue *mismatch(const TypeMatcher *matcher, Node *type, const char *name) {
    Trace *trace = matcher->trace;
    Event *check = trace_event(trace, TENON_ACTION_CHECK, matcher->status);
    check->text =
        trace_quote_names(trace, text_format(trace->arena, "`%s` is not %s", name, node_text(trace->context, type)));
    event_add_scalar(trace, check, make_index(trace->context, 0));
    event_add_scalar(trace, check, make_index(trace->context, 1));
    trace_begin_segment(trace);
    return spec_value_of_type(trace, name, type, STORAGE_OWNED);
}

static bool is_of_kind(const TracedValue *value, const Node *type) {
    switch (type->kind) {
    case NODE_TENSOR_TYPE: return value->kind == VALUE_IS_TENSOR;
    case NODE_SHAPE_TYPE: return value->kind == VALUE_IS_SHAPE;
    case NODE_TUPLE_TYPE: return value->kind == VALUE_IS_TUPLE && value->items.count == type->count;
    case NODE_FUNCTION_TYPE: return value_is_callable(value);
    default: return value->kind == VALUE_IS_SCALAR;
    }
}

static TracedValue *match_value(TypeMatcher *matcher, TracedValue *value, Node *type, const char *name) {
    Trace *trace = matcher->trace;
    if (!type || type->kind == NODE_ANY_TYPE)
        return value;
    if (!is_of_kind(value, type))
        value = mismatch(matcher, type, name);
    if (value->kind != VALUE_IS_TUPLE)
        return value_has_sizes(value) ? match_sized(matcher, value, type, name) : value;
    TracedValue *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    for (size_t i = 0; i < type->count; i++) {
        const char *item = text_format(trace->arena, "%s_%zu", name, i);
        LIST_PUSH(trace->arena, &tuple->items, match_value(matcher, value->items.items[i], type->operands[i], item));
    }
    return tuple;
}

/* A size that has been named is a new symbol for the same local. */
static bool is_same_size(const Trace *trace, const Node *a, const Node *b) {
    return a == b || (a->kind == NODE_VARIABLE && b->kind == NODE_VARIABLE &&
                      trace_local_of(trace, a) == trace_local_of(trace, b));
}

/* Checks one dimension, after which the value is known to have the wanted size. The script spells that `stated`. */
static void compare_size(const TypeMatcher *matcher, const ShapeCheck *comparison, size_t axis, Node *stated,
                         Node *wanted) {
    Trace *trace = matcher->trace;
    Context *context = trace->context;
    Node *found = comparison->value->node->operands[axis];
    comparison->value->node = node_with(context, comparison->value->node, axis, wanted);
    if (is_same_size(trace, found, wanted))
        return;
    stated = uncast(stated);
    const char *why =
        stated->kind == NODE_INTEGER ? "" : text_format(trace->arena, " (%s)", node_text(context, stated));
    const char *text = text_format(trace->arena, "dimension %zu of `%s` is {}, but must be {}%s", axis,
                                   trace_quote_names(trace, comparison->name), trace_quote_names(trace, why));
    trace_check(trace, matcher->status, EQUAL(found, wanted), text, NODES(found, wanted));
}

/* Sizes that nothing has given a value are left unchecked. */
static void compare_sizes(const TypeMatcher *matcher, const ShapeCheck *comparison) {
    Trace *trace = matcher->trace;
    Node *shape = comparison->shape;
    if (shape->kind == NODE_SHAPE) {
        for (size_t i = 0; i < shape->count; i++)
            if (trace_knows(trace, shape->operands[i]))
                compare_size(matcher, comparison, i, shape->operands[i], trace_size(trace, shape->operands[i]));
        return;
    }
    const Node *named = trace_knows(trace, shape) ? trace_atom(trace, shape)->node : NULL;
    for (size_t i = 0; named && named->count == comparison->value->node->count && i < named->count; i++)
        compare_size(matcher, comparison, i, shape, named->operands[i]);
}

void trace_match(Trace *trace, TracedValue **values, Node *const *variables, const char *name, size_t count,
                 TenonCheck status) {
    TypeMatcher matcher = {.trace = trace, .status = status};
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

TracedValue *trace_match_type(Trace *trace, TracedValue *value, Node *type, const char *name) {
    TypeMatcher matcher = {.trace = trace, .status = TENON_CHECK_CONDITION};
    value = match_value(&matcher, value, type, name);
    LIST_FOR_EACH (comparison, &matcher.comparisons)
        compare_sizes(&matcher, comparison);
    return value;
}
