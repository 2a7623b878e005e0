/* Traces both arms of an `if`, and joins their values, as a phi node does in SSA form. Where the arms give different
 * values, each ends with a SET of one new spec, and the code after the `if` reads that spec's locals:
 *
 *     y = a if c else b    =>    IF c: SET s = a    ELSE: SET s = b    END;    y is whatever s holds
 *
 * No tensor is copied. The joined storage stands for either side's, and keeps both alive for as long as it lives. Sizes
 * on which the arms agree stay known. */
#include "core/arithmetic/simplify.h"
#include "core/host/trace.h"
#include "core/ir/notation.h"

static void join_storage(Trace *trace, Storage *joined, int side, TracedValue *value, const Region *arm) {
    Storage *storage = value->storage;
    joined->sides[side].value = value;
    joined->sides[side].region = arm;
    LIST_PUSH(trace->arena, &storage->joins, joined);
    storage->uses.items[storage->uses.count - 1] = arm->end; /* Its SET runs there, and not after the `if`. */
}

static TracedValue *join_leaves(Trace *trace, Region *const arms[2], TracedValue *a, TracedValue *b) {
    bool same_rank = value_has_sizes(a) && a->node && b->node && a->node->count == b->node->count;
    int rank = a->kind == VALUE_IS_SCALAR ? 0 : same_rank ? (int)a->node->count : TENON_ANY;
    DataType dtype = dtype_equal(a->dtype, b->dtype) ? a->dtype : DTYPE_VOID;
    size_t spec = spec_create(trace, "if", a->kind, dtype, rank);
    TracedValue *joined = spec_value(trace, spec, STORAGE_JOINED), *sides[] = {a, b};
    for (int i = 0; same_rank && i < rank; i++)
        if (a->node->operands[i] == b->node->operands[i])
            joined->node = node_with(trace->context, joined->node, i, a->node->operands[i]);
    for (int side = 0; side < 2; side++) {
        Event *set = event_create(trace, TENON_ACTION_SET, spec);
        event_add_value(trace, set, sides[side]);
        LIST_PUSH(trace->arena, &arms[side]->exit, set);
        if (joined->storage)
            join_storage(trace, joined->storage, side, sides[side], arms[side]);
    }
    return joined;
}

/* The value that is `a` after the first arm and `b` after the second. */
static TracedValue *join(Trace *trace, Node *condition, Region *const arms[2], TracedValue *a, TracedValue *b) {
    if (a == b || (a->kind == VALUE_IS_LITERAL && b->kind == VALUE_IS_LITERAL && a->node == b->node))
        return a;
    if (a->kind == b->kind && value_is_leaf(a) && (value_has_sizes(a) || dtype_equal(a->dtype, b->dtype)))
        return join_leaves(trace, arms, a, b);
    if (value_is_callable(a) && value_is_callable(b)) {
        TracedValue *choice = value_create(trace, VALUE_IS_CHOICE, condition);
        LIST_PUSH(trace->arena, &choice->items, a);
        LIST_PUSH(trace->arena, &choice->items, b);
        return choice;
    }
    if (a->kind != VALUE_IS_TUPLE || b->kind != VALUE_IS_TUPLE || a->items.count != b->items.count)
        CONTEXT_FAIL(trace->context, "the arms of this `if` must give the same kind of value: two tensors, two shapes, "
                                     "scalars of one dtype, or tuples of one length");
    TracedValue *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    for (size_t i = 0; i < a->items.count; i++)
        LIST_PUSH(trace->arena, &tuple->items, join(trace, condition, arms, a->items.items[i], b->items.items[i]));
    return tuple;
}

Node *trace_condition(Trace *trace, TracedValue *value) {
    Node *scalar =
        value->kind == VALUE_IS_SCALAR ? value->node : trace_read(trace, value, VALUE_IS_SCALAR, "the condition")->node;
    return CAST(DTYPE_BOOL, scalar);
}

TracedValue *trace_branch(Trace *trace, Node *condition, RegionTracer *trace_arm, void *state) {
    if (prove(trace->context, condition))
        return trace_arm(trace, 0, state);
    if (prove(trace->context, NOT(condition)))
        return trace_arm(trace, 1, state);
    Region *arms[2];
    TracedValue *results[2];
    for (int side = 0; side < 2; side++) {
        arms[side] = trace_open_region(trace, side ? EVENT_ELSE : EVENT_IF);
        event_add_scalar(trace, trace->events.items[arms[side]->start], condition);
        results[side] = trace_arm(trace, side, state);
        trace_close_region(trace);
    }
    arms[0]->construct_end = arms[1]->construct_end = arms[1]->end;
    trace_event(trace, EVENT_END, 0);
    trace->region->repeats = !results[0] && !results[1];
    TracedValue *joined = results[0] ? results[0] : results[1];
    if (results[0] && results[1])
        joined = join(trace, condition, arms, results[0], results[1]);
    trace_begin_segment(trace);
    return joined;
}
