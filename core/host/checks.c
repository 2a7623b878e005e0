/* Checks of sizes that the call makes. A check belongs to a segment and runs at its start, before any memory is taken
 * for the segment's tensors. One that can be proved, or that has been made already, is left out. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"

/* Outside any `if` or loop, what follows from the arguments alone can be settled on entry. */
Segment *trace_earliest_segment(Trace *trace, Node *expression) {
    bool on_entry = !trace->region->outer && trace_is_from_entry(trace, expression);
    return on_entry ? trace->segments.items[0] : trace_segment(trace);
}

void trace_check_in(Trace *trace, Segment *segment, TenonCheck status, Node *condition, const char *text,
                    Node *const *shown, size_t count) {
    Context *context = trace->context;
    if (trace_recall(&trace->checked, condition) || prove(context, condition))
        return;
    trace_remember(trace, &trace->checked, condition, condition);

    /* The step compares, so an equality needs no code of its own. */
    bool is_equality = condition->kind == NODE_EQUAL && dtype_is_integer(condition->operands[BINARY_LEFT]->dtype);
    Event *check = event_create(trace, TENON_ACTION_CHECK, status);
    check->text = text;
    event_add_size(trace, check, is_equality ? condition->operands[BINARY_LEFT] : condition);
    event_add_size(trace, check, is_equality ? condition->operands[BINARY_RIGHT] : make_bool(context, true));
    for (size_t i = 0; i < count; i++)
        event_add_value(trace, check, value_create(trace, VALUE_IS_SCALAR, shown[i]));
    LIST_PUSH(trace->arena, &segment->checks, check);
}

void trace_check(Trace *trace, TenonCheck status, Node *condition, const char *text, Node *const *shown, size_t count) {
    Node *all = MAKE(trace->context, NODE_LIST, condition, make_list(trace->context, shown, count));
    trace_check_in(trace, trace_earliest_segment(trace, all), status, condition, text, shown, count);
}

const char *trace_quote(Trace *trace, const char *text) {
    Text quoted = {.arena = trace->arena};
    for (; *text; text++)
        text_write(&quoted, *text == '{' ? "{{" : text, *text == '{' ? 2 : 1);
    return text_string(&quoted);
}

const char *trace_quote_names(Trace *trace, const char *text) {
    return trace_quote(trace, text_printable(trace->arena, text));
}
