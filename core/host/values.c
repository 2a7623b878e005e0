/* What a trace knows of values, and the values of Relax atoms. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/relax/plain.h"

/* A scalar's expression is cut at this depth by giving it a local. */
enum { DEEPEST_SCALAR = 64 };

void value_limit(Trace *trace, size_t count) {
    if (count > MAXIMUM_FLATTENED)
        CONTEXT_FAIL(trace->context, "this involves more than %d values, counting all those in tuples",
                     MAXIMUM_FLATTENED);
}

TracedValue *value_create(Trace *trace, ValueClass kind, Node *node) {
    value_limit(trace, ++trace->new_values);
    TracedValue *value = ARENA_NEW(trace->arena, TracedValue, 1);
    value->kind = kind;
    value->node = node;
    value->dtype = kind == VALUE_IS_SCALAR ? node->dtype : kind == VALUE_IS_SHAPE ? DTYPE_INDEX : DTYPE_VOID;
    value->offset = kind == VALUE_IS_TENSOR ? make_index(trace->context, 0) : NULL;
    return value;
}

TracedValue *value_copy(Trace *trace, const TracedValue *value) {
    return arena_copy(trace->arena, value, sizeof *value);
}

Node *value_rank(Trace *trace, const TracedValue *value) {
    if (value->node)
        return make_index(trace->context, value->node->count);
    return trace_local(trace, value->record + TENON_VALUE_RANK);
}

Node *value_dtype(Trace *trace, const TracedValue *value) {
    if (dtype_is_void(value->dtype))
        return trace_local(trace, value->record + TENON_VALUE_DTYPE);
    return make_index(trace->context, dtype_packed(value->dtype));
}

Node *value_dimension(Trace *trace, const TracedValue *value, int axis) {
    return value->node ? value->node->operands[axis] : trace_local(trace, value->record + TENON_VALUE_FIELDS + axis);
}

Node *value_dtype_field(Trace *trace, const TracedValue *value, DataTypeField field) {
    static const struct {
        int shift, bits;
    } FIELDS[] = {[DTYPE_FIELD_CODE] = {0, 8}, [DTYPE_FIELD_BITS] = {8, 8}, [DTYPE_FIELD_LANES] = {16, 16}};
    Node *shifted = OVER(value_dtype(trace, value), 1 << FIELDS[field].shift);
    return BINARY(NODE_REMAINDER, shifted, 1 << FIELDS[field].bits);
}

Node *value_element_bytes(Trace *trace, const TracedValue *tensor) {
    Context *context = trace->context;
    if (!dtype_is_void(tensor->dtype))
        return make_index(context, dtype_bytes(tensor->dtype));
    Node *bits = value_dtype_field(trace, tensor, DTYPE_FIELD_BITS);
    Node *all_bits = TIMES(bits, value_dtype_field(trace, tensor, DTYPE_FIELD_LANES));
    return CEILING_QUOTIENT(all_bits, 8);
}

Node *value_index(Trace *trace, const TracedValue *scalar) {
    return simplify(trace->context, CAST(DTYPE_INDEX, scalar->node));
}

Node *value_count(Trace *trace, const TracedValue *tensor) {
    return tensor->node ? make_product(trace->context, tensor->node)
                        : trace_local(trace, tensor->record + TENON_VALUE_COUNT);
}

Node *value_bytes(Trace *trace, const TracedValue *tensor) {
    return simplify(trace->context, TIMES(value_count(trace, tensor), value_element_bytes(trace, tensor)));
}

static void flatten(Trace *trace, TracedValue *value, TracedValues *leaves, Text *layout) {
    if (value_is_leaf(value)) {
        LIST_PUSH(trace->arena, leaves, value);
        text_append(layout, ".");
    } else if (value->kind == VALUE_IS_TUPLE) {
        text_append(layout, "(");
        LIST_FOR_EACH (item, &value->items)
            flatten(trace, *item, leaves, layout);
        text_append(layout, ")");
    } else if (value_is_none(value)) {
        text_append(layout, "-");
    } else {
        CONTEXT_FAIL(trace->context,
                     "only tensors, shapes, scalars and tuples of them can pass in and out of a public "
                     "or a recursive function, or one that an `if` chooses; this is %s",
                     value->kind == VALUE_IS_LITERAL ? node_text(trace->context, value->node) : "a function");
    }
    value_limit(trace, layout->size);
}

const char *value_flatten(Trace *trace, TracedValue *value, TracedValues *leaves) {
    Text layout = {.arena = trace->arena};
    flatten(trace, value, leaves, &layout);
    return text_string(&layout);
}

static TracedValue *variable_value(Trace *trace, Node *variable) {
    TracedValue *value = trace_recall(&trace->values, variable);
    if (!value)
        CONTEXT_FAIL(trace->context,
                     "nothing gives `%s` a value before it is used; a size must be a whole dimension "
                     "of a parameter or of a match_cast",
                     node_text(trace->context, variable));
    return value;
}

static Node *substitute_scalar(void *state, Node *node) {
    if (node->kind == NODE_VARIABLE)
        return variable_value(state, node)->node;
    return node->variables ? NULL : node;
}

static WalkStep find_unknown(void *state, Node *node) {
    const Trace *trace = state;
    if (node->kind == NODE_VARIABLE)
        return trace_recall(&trace->values, node) ? WALK_PRUNE : WALK_ABORT;
    return node->variables ? WALK_CONTINUE : WALK_PRUNE;
}

bool trace_knows(Trace *trace, Node *node) {
    return node_walk(trace->context, node, find_unknown, trace);
}

Node *trace_size(Trace *trace, Node *expression) {
    return value_index(trace, trace_atom(trace, expression));
}

static TracedValue *shape_value(Trace *trace, const Node *shape) {
    if (shape->count > TENON_MAXIMUM_RANK)
        CONTEXT_FAIL(trace->context, "a shape may have at most %d sizes", TENON_MAXIMUM_RANK);
    Node *sizes[TENON_MAXIMUM_RANK];
    for (size_t i = 0; i < shape->count; i++)
        sizes[i] = trace_size(trace, shape->operands[i]);
    return value_create(trace, VALUE_IS_SHAPE, make_shape(trace->context, sizes, shape->count));
}

static TracedValue *weight_value(Trace *trace, Node *constant) {
    Node *type = constant->operands[RESULT_TYPE];
    TracedValue *tensor = value_create(trace, VALUE_IS_TENSOR, trace_atom(trace, type_shape(type))->node);
    tensor->dtype = type->dtype;
    tensor->storage = trace_storage(trace, STORAGE_WEIGHT);
    tensor->storage->constant = constant;
    return tensor;
}

static TracedValue *compound_value(Trace *trace, Node *atom) {
    Context *context = trace->context;
    TracedValue *value;
    switch (atom->kind) {
    case NODE_VARIABLE: return variable_value(trace, atom);
    case NODE_CONSTANT:
    case NODE_FOLD: return weight_value(trace, atom);
    case NODE_SHAPE: return shape_value(trace, atom);
    case NODE_STRING:
    case NODE_DTYPE: return value_create(trace, VALUE_IS_LITERAL, atom);
    case NODE_GLOBAL:
    case NODE_EXTERN: return value_create(trace, VALUE_IS_FUNCTION, atom);
    case NODE_LIST:
    case NODE_TUPLE:
        value = value_create(trace, VALUE_IS_TUPLE, NULL);
        NODE_FOR_EACH (item, atom)
            LIST_PUSH(trace->arena, &value->items, trace_atom(trace, *item));
        return value;
    case NODE_FIELD:
        value = trace_atom(trace, atom->operands[FIELD_TUPLE]);
        if (value->kind != VALUE_IS_TUPLE || (size_t)atom->value.integer >= value->items.count)
            CONTEXT_FAIL(context, "this is not a tuple with an item %d", (int)atom->value.integer);
        return value->items.items[atom->value.integer];
    case NODE_VIEW:
        value = value_copy(trace, trace_atom(trace, atom->operands[VIEW_TENSOR]));
        value->offset = simplify(context, PLUS(value->offset, trace_size(trace, atom->operands[VIEW_OFFSET])));
        return value;
    default:
        if (atom->dtype.lanes != 1 || atom->summary & (HAS_LOAD | HAS_CALL))
            CONTEXT_FAIL(context, "%s cannot be computed outside a PrimFunc", node_text(context, atom));
        return value_create(trace, VALUE_IS_SCALAR,
                            node_rewrite(context, atom, &(Rewriter){.before = substitute_scalar, .state = trace}));
    }
}

TracedValue *trace_atom(Trace *trace, Node *atom) {
    if (!atom)
        return value_create(trace, VALUE_IS_LITERAL, NULL);
    TracedValue *value = trace_recall(&trace->values, atom);
    if (!value)
        trace_remember(trace, &trace->values, atom, value = compound_value(trace, atom));
    return value;
}

static void check_bound(Trace *trace, Node *variable, Node *number, NodeKind comparison, Node *bound,
                        TenonCheck status) {
    Context *context = trace->context;
    Node *condition = BINARY(comparison, number, bound);
    if (prove(context, condition))
        return;
    const char *text = text_format(trace->arena, "`%s` is {}, but must be at %s {}",
                                   trace_quote_names(trace, node_text(context, variable)),
                                   comparison == NODE_LESS_EQUAL ? "most" : "least");
    trace_check(trace, status == TENON_CHECK_ARGUMENT ? status | TENON_CHECK_MEASURED : status, condition, text,
                NODES(number, bound));
}

/* A symbol for the same local that has the variable's name, and those of the bounds that are constant. */
static Node *name_symbol(Trace *trace, Node *unnamed, const Node *variable, Node *low, Node *end) {
    int32_t local = trace_local_of(trace, unnamed);
    low = node_is(low, NODE_INTEGER) ? low : unnamed->operands[VARIABLE_LOW];
    Node *symbol =
        trace_symbol(trace, local, variable->name, DTYPE_INDEX, low, node_is(end, NODE_INTEGER) ? end : NULL);
    if ((size_t)local < trace->entry_symbols.count && !trace->has_started)
        trace->entry_symbols.items[local] = symbol;
    return symbol;
}

/* Checks a value against the variable's bounds, on which proofs have relied, and against its width, on which kernels
 * rely. Returns the value, as a symbol with those bounds where it can. */
static Node *bounded_integer(Trace *trace, Node *variable, Node *value, TenonCheck status) {
    Context *context = trace->context;
    Node *number = CAST(DTYPE_INDEX, value);
    Node *low = variable->operands[VARIABLE_LOW], *end = variable->operands[VARIABLE_END];
    low = low ? trace_size(trace, low) : NULL;
    end = end ? trace_size(trace, end) : NULL;
    if (low)
        check_bound(trace, variable, number, NODE_GREATER_EQUAL, low, status);
    if (end)
        check_bound(trace, variable, number, NODE_LESS_EQUAL, MINUS(end, 1), status);
    if (variable->dtype.bits < value->dtype.bits) {
        Node *greatest = CAST(DTYPE_INDEX, make_identity(context, NODE_MINIMUM, variable->dtype));
        check_bound(trace, variable, number, NODE_LESS_EQUAL, greatest, status);
    }
    /* A long size gets a symbol, or it would be worked out again in every offset and check that follows. */
    bool is_long = value->kind != NODE_VARIABLE && !size_is_plain(number);
    if (node_is(low, NODE_INTEGER) && is_long && !trace_is_from_entry(trace, number))
        return trace_define(trace, trace_segment(trace), GREATEST(number, low), low);
    bool is_unnamed = value->kind == NODE_VARIABLE && value->name == UNNAMED_SYMBOL;
    return is_unnamed ? name_symbol(trace, value, variable, low, end) : value;
}

void trace_bind(Trace *trace, Node *variable, TracedValue *value, TenonCheck status) {
    if (!dtype_is_void(variable->dtype)) {
        if (value->kind != VALUE_IS_SCALAR)
            CONTEXT_FAIL(trace->context, "`%s` must be a scalar", node_text(trace->context, variable));
        Node *scalar = value->node;
        if (scalar->depth > DEEPEST_SCALAR)
            scalar = trace_define(trace, trace_segment(trace), scalar, NULL);
        if (dtype_is_integer(variable->dtype))
            scalar = bounded_integer(trace, variable, scalar, status);
        value = value_create(trace, VALUE_IS_SCALAR, CAST(variable->dtype, scalar));
    }
    trace_remember(trace, &trace->values, variable, value);
}
