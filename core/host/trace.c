/* Traces a Relax function: its statements, calls, parameters and results. Each Relax variable is bound to a description
 * of its value, and whatever must happen at run time is appended as an event, in the order in which it will run:
 *
 *     def main(x: [n]):              SEGMENT                     x arrives in a spec, and n is its first size
 *         y = INVOKE(exp, x)    =>   BIRTH y, KERNEL exp(x, y)   y is a storage of 4 * n bytes, with no place yet
 *         return y                   FINISH y
 *
 * Tuples, shapes and functions exist only in the trace, and cost nothing at run time. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/print.h"

#include <stdlib.h>

static void trace_assert(Trace *trace, const Node *statement) {
    Node *condition = simplify(trace->context, trace_atom(trace, statement->operands[ASSERT_CONDITION])->node);
    const char *text = trace_quote(trace, statement->operands[ASSERT_MESSAGE]->value.text);
    TenonCheck status = trace->function->is_kernel ? TENON_CHECK_ARGUMENT : TENON_CHECK_CONDITION;
    trace_check(trace, status, condition, text, NULL, 0);
}

static bool may_repeat(const Node *body) {
    NODE_FOR_EACH (statement, body->operands[BODY_STATEMENTS]) {
        const Node *value = (*statement)->kind == NODE_BIND ? (*statement)->operands[BIND_VALUE] : NULL;
        if (node_is(value, NODE_REPEAT))
            return true;
        if (node_is(value, NODE_CONDITIONAL) &&
            (may_repeat(value->operands[CONDITIONAL_THEN]) || may_repeat(value->operands[CONDITIONAL_ELSE])))
            return true;
    }
    return false;
}

static TracedValue *trace_conditional_arm(Trace *trace, int side, void *conditional) {
    Node *body = ((Node *)conditional)->operands[side ? CONDITIONAL_ELSE : CONDITIONAL_THEN];
    trace->region->runs_each_trip |= trace->region->loop && may_repeat(body);
    return trace_body(trace, body);
}

static bool has_layout_of(const TracedValue *value, const Node *type) {
    if (!node_is(type, NODE_TUPLE_TYPE))
        return value_is_leaf(value);
    for (size_t i = 0; i < type->count; i++)
        if (value->items.count != type->count || !has_layout_of(value->items.items[i], type->operands[i]))
            return false;
    return value->kind == VALUE_IS_TUPLE;
}

static TracedValue *call_function(Trace *trace, Node *global, const Node *function, TracedValues arguments,
                                  Node *type) {
    Context *context = trace->context;
    TracedValues leaves = {0}, results = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        Node *parameter = function->operands[FUNCTION_PARAMETERS]->operands[i];
        value_flatten(trace, arguments.items[i], &leaves);
        if (!has_layout_of(arguments.items[i], parameter->operands[VARIABLE_TYPE]))
            CONTEXT_FAIL(context, "`%s` is called recursively, so the type of `%s` must spell out the tuples in it",
                         global->value.text, node_text(context, parameter));
    }
    Event *call = trace_event(trace, TENON_ACTION_CALL, assembly_function(trace->assembly, global));
    event_add_scalar(trace, call, make_index(context, (int64_t)trace->function->specs.count));
    LIST_FOR_EACH (leaf, &leaves)
        event_add_value(trace, call, *leaf);
    TracedValue *result = spec_value_of_type(trace, "result", function->operands[FUNCTION_RESULT], STORAGE_OWNED);
    call->text = value_flatten(trace, result, &results);
    LIST_PUSH(trace->arena, &trace->assembly->calls, call);
    trace->function->allocates = true;
    trace_begin_segment(trace);
    return trace_match_type(trace, result, type, "result");
}

typedef struct {
    TracedValue *choice;
    TracedValues arguments;
    Node *type;
} ChosenCall;

static TracedValue *trace_chosen_call(Trace *trace, int side, void *state) {
    const ChosenCall *call = state;
    return trace_call(trace, call->choice->items.items[side], call->arguments, call->type);
}

TracedValue *trace_call(Trace *trace, TracedValue *callee, TracedValues given, Node *type) {
    if (callee->kind == VALUE_IS_CHOICE)
        return trace_branch(trace, callee->node, trace_chosen_call, &(ChosenCall){callee, given, type});
    if (callee->kind != VALUE_IS_FUNCTION)
        CONTEXT_FAIL(trace->context, "the callee is not a function of this module");
    TracedValues arguments = {0};
    for (size_t i = 0; i < given.count + callee->items.count; i++)
        LIST_PUSH(trace->arena, &arguments, i < given.count ? given.items[i] : callee->items.items[i - given.count]);
    const char *name = callee->node->value.text;
    if (callee->node->kind == NODE_EXTERN)
        return trace_external(trace, name, arguments, type, NULL);

    Node *function = map_get(&trace->assembly->definitions, callee->node);
    if (!node_is(function, NODE_FUNCTION))
        CONTEXT_FAIL(trace->context, "`%s` is not a Relax function; call a PrimFunc through R.call_tir", name);
    if (function->operands[FUNCTION_PARAMETERS]->count != arguments.count)
        CONTEXT_FAIL(trace->context, "`%s` takes %u arguments, but is given %zu", name,
                     function->operands[FUNCTION_PARAMETERS]->count, arguments.count);
    return call_function(trace, callee->node, function, arguments, type);
}

/* NULL if the value is never given, because the loop repeats. */
static TracedValue *trace_value(Trace *trace, Node *value) {
    if (value->kind == NODE_REPEAT) {
        trace_repeat(trace, value);
        return NULL;
    }
    if (value->kind == NODE_LOOP)
        return trace_loop(trace, value);
    if (value->kind == NODE_EXTEND)
        return trace_extend(trace, value);
    if (value->kind == NODE_TRIM)
        return trace_trim(trace, value);
    if (value->kind == NODE_CONDITIONAL)
        return trace_branch(trace, trace_condition(trace, trace_atom(trace, value->operands[CONDITIONAL_CONDITION])),
                            trace_conditional_arm, value);
    if (value->kind != NODE_APPLY)
        return trace_atom(trace, value);
    if (value->operands[APPLY_CALLEE]->kind == NODE_OPERATOR)
        return trace_builtin(trace, value);
    Node *arguments = make_list(trace->context, value->operands + APPLY_ARGUMENTS, value->count - APPLY_ARGUMENTS);
    return trace_call(trace, trace_atom(trace, value->operands[APPLY_CALLEE]), trace_atom(trace, arguments)->items,
                      value->operands[APPLY_TYPE]);
}

static void trace_statement(Trace *trace, Node *statement) {
    if (trace->region->repeats)
        return;
    trace->new_values = 0;
    if (statement->location)
        trace->context->location = statement->location;
    TracedValue *value;
    switch (statement->kind) {
    case NODE_INVOKE: trace_invoke(trace, statement); break;
    case NODE_ASSERT: trace_assert(trace, statement); break;
    case NODE_BIND:
        value = trace_value(trace, statement->operands[BIND_VALUE]);
        if (value)
            trace_bind(trace, statement->operands[BIND_VARIABLE], value, TENON_CHECK_CONDITION);
        break;
    case NODE_MATCH_CAST:
        value = trace_value(trace, statement->operands[BIND_VALUE]);
        trace_match(trace, &value, statement->operands, "match_cast", 1, TENON_CHECK_CONDITION);
        break;
    default: /* A SEQUENCE. */ NODE_FOR_EACH (inner, statement) trace_statement(trace, *inner);
    }
}

TracedValue *trace_body(Trace *trace, Node *body) {
    Location location = trace->context->location;
    trace_statement(trace, body->operands[BODY_STATEMENTS]);
    TracedValue *result = trace->region->repeats ? NULL : trace_value(trace, body->operands[BODY_RESULT]);
    trace->context->location = location;
    return result;
}

/* The runtime has checked each argument against its spec and put it in locals. */
static void trace_parameters(Trace *trace, const Node *parameters) {
    ProgramFunction *function = trace->function;
    TracedValue *tuple = value_create(trace, VALUE_IS_TUPLE, NULL);
    NODE_FOR_EACH (parameter, parameters) {
        Node *type = type_of(trace->context, *parameter);
        const char *name = (*parameter)->name ? (*parameter)->name : "argument";
        LIST_PUSH(trace->arena, &tuple->items, spec_value_of_type(trace, name, type, STORAGE_PARAMETER));
    }
    function->parameter_count = function->specs.count;
    function->parameter_layout = value_flatten(trace, tuple, &(TracedValues){0});
    while (trace->entry_symbols.count < function->local_count)
        LIST_PUSH(trace->arena, &trace->entry_symbols, NULL);
    trace_match(trace, tuple->items.items, parameters->operands, NULL, parameters->count, TENON_CHECK_ARGUMENT);
    trace->has_started = true;

    TracedValues leaves = {0};
    value_flatten(trace, trace_atom(trace, (Node *)parameters), &leaves);
    for (size_t i = 0; i < leaves.count; i++)
        for (int axis = 0; axis < function->specs.items[i].rank; axis++)
            function->specs.items[i].sizes[axis] = leaves.items[i]->node->operands[axis];
}

static ProgramSpec result_spec(Trace *trace, const TracedValue *value, const char *name) {
    ProgramSpec spec = {.name = name, .kind = (TenonKind)value->kind, .dtype = value->dtype};
    spec.rank = !value_has_sizes(value) ? 0 : value->node ? (int)value->node->count : TENON_ANY;
    spec.sizes = ARENA_NEW(trace->arena, Node *, spec.rank > 0 ? spec.rank : 0);
    for (int i = 0; i < spec.rank; i++)
        spec.sizes[i] = trace_is_from_entry(trace, value->node->operands[i]) ? value->node->operands[i] : NULL;
    if (value->is_view && value->storage->kind == STORAGE_PARAMETER) {
        spec.flags = TENON_SPEC_VIEW;
        spec.argument = value->storage->spec;
    }
    return spec;
}

typedef struct {
    size_t birth, result;
} Finish;

static int newest_first(const void *first, const void *second) {
    const Finish *a = first, *b = second;
    return (a->birth != b->birth ? a->birth < b->birth : a->result < b->result) ? 1 : -1;
}

/* The runtime looks for a result's memory starting from the newest, so in this order it finds each at once. */
static void finish_results(Trace *trace, const TracedValues *results) {
    Finish *order = ARENA_NEW(trace->arena, Finish, results->count);
    for (size_t i = 0; i < results->count; i++)
        order[i] = (Finish){results->items[i]->storage ? results->items[i]->storage->first : 0, i};
    qsort(order, results->count, sizeof *order, newest_first);
    for (const Finish *next = order; next < order + results->count; next++)
        event_add_value(trace, trace_event(trace, TENON_ACTION_FINISH, next->result), results->items[next->result]);
}

static const char *result_name(Trace *trace, const Node *attributes, size_t position, size_t count) {
    const Node *names = node_lookup(attributes, ATTRIBUTE_RESULT_NAMES);
    if (node_is(names, NODE_LIST) && position < names->count && node_is(names->operands[position], NODE_STRING))
        return names->operands[position]->value.text;
    return count == 1 ? "result" : text_format(trace->arena, "result_%zu", position);
}

static void trace_results(Trace *trace, const Node *attributes, TracedValue *result) {
    ProgramFunction *function = trace->function;
    TracedValues leaves = {0};
    function->result_layout = value_flatten(trace, result, &leaves);
    for (size_t i = 0; i < leaves.count; i++) {
        const char *name = result_name(trace, attributes, i, leaves.count);
        LIST_PUSH(trace->arena, &function->results, result_spec(trace, leaves.items[i], name));
    }
    trace->results = leaves;
    finish_results(trace, &leaves);
    for (size_t i = 0; i < leaves.count; i++)
        if (storage_extension(leaves.items[i]->storage))
            trace_return_extension(trace, leaves.items[i]->storage->extension, i);
}

void trace_function(Trace *trace, Node *global) {
    const Node *function = map_get(&trace->assembly->definitions, global);
    trace->region = ARENA_NEW(trace->arena, Region, 1);
    *trace->region = (Region){.end = SIZE_MAX, .is_open = true};
    trace->function->is_kernel = function->value.integer & FUNCTION_KERNEL_ENTRY;
    trace_begin_segment(trace);
    trace_parameters(trace, function->operands[FUNCTION_PARAMETERS]);
    TracedValue *result = trace_body(trace, function->operands[FUNCTION_BODY]);
    trace_results(trace, function->operands[FUNCTION_ATTRIBUTES],
                  trace_match_type(trace, result, function->operands[FUNCTION_RESULT], "result"));
}
