/* From the graph back to statements: an INVOKE for each group, and a FOLD for each constant. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/plan/graph.h"

static Node *constant_tensor(Graph *graph, Value *value);

static Node *flat_type(Context *context, const Value *value) {
    return make_tensor_type(context, value->buffer->dtype, MAKE(context, NODE_SHAPE, value_size(context, value)));
}

static Node *make_fold(Graph *graph, Value *value, Node *type) {
    Context *context = graph->context;
    Operands operands;
    NodeList parts = {0};
    LIST_PUSH(context->arena, &parts, type);
    LIST_PUSH(context->arena, &parts,
              group_function(graph, &(Group){.members = {&value, 1, 1}, .block = 1}, 0, &operands));
    for (size_t i = 0; i + 1 < operands.count; i++)
        LIST_PUSH(context->arena, &parts, constant_tensor(graph, operands.items[i].value));
    return make_node(context, NODE_FOLD, LIST_ITEMS(&parts));
}

static Node *constant_tensor(Graph *graph, Value *value) {
    value = value->owner ? value->owner : value;
    if (value->stage && !node_is(value->tensor, NODE_FOLD))
        value->tensor = make_fold(
            graph, value, value->tensor ? type_of(graph->context, value->tensor) : flat_type(graph->context, value));
    return value->tensor;
}

typedef struct {
    NodeList arguments, outputs;
} Call;

static void pass_operand(Graph *graph, const Operand *operand, bool is_result, Call *call) {
    Context *context = graph->context;
    Value *value = operand->value->owner ? operand->value->owner : operand->value;
    if (is_result && !value->pinned)
        value->tensor =
            make_typed_variable(context, value->tensor ? value->tensor->name : NULL, flat_type(context, value));
    if (is_result && !value->borrowed)
        LIST_PUSH(context->arena, &call->outputs, value->tensor);
    Node *argument = value->constant ? constant_tensor(graph, value) : value->tensor;
    if (!node_is_integer(operand->start, 0)) {
        Node *bytes = make_with_integer(context, NODE_MULTIPLY, operand->start, dtype_bytes(operand->buffer->dtype));
        argument = MAKE(context, NODE_VIEW, argument, simplify(context, bytes));
    }
    LIST_PUSH(context->arena, &call->arguments, argument);
}

/* The member that can fail, or else the one with the most work. */
static const Value *chief_member(const Graph *graph, const Group *group) {
    const Value *chief = group->members.items[0];
    for (size_t i = 1; i < group->members.count && !(chief->stage->summary & HAS_REQUIRE); i++) {
        const Value *member = group->members.items[i];
        if (member->stage->summary & HAS_REQUIRE || estimate_cycles(graph->context, graph->machine, member->stage) >
                                                        estimate_cycles(graph->context, graph->machine, chief->stage))
            chief = member;
    }
    return chief;
}

static Node *export_group(Graph *graph, const Group *group, size_t last_step) {
    Context *context = graph->context;
    const Value *chief = chief_member(graph, group);
    context->location = chief->stage->location;
    Operands operands;
    Node *function = group_function(graph, group, last_step, &operands);
    function->name = function->name ? function->name : chief->name;
    Call call = {0};
    LIST_FOR_EACH (operand, &operands)
        if (operand->parameter)
            pass_operand(graph, operand, group_has(group, operand->value), &call);
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        if ((*parameter)->kind == NODE_VARIABLE)
            LIST_PUSH(context->arena, &call.arguments, *parameter);
    return MAKE(context, NODE_INVOKE, function, make_list(context, LIST_ITEMS(&call.arguments)),
                make_list(context, LIST_ITEMS(&call.outputs)), NULL);
}

static void note_last_reads(Graph *graph) {
    for (size_t i = 0; i < graph->steps.count; i++) {
        const Value *value = graph->steps.items[i].value;
        NodeList loads = loads_in(graph->context, value ? stage_value(value->stage) : NULL);
        LIST_FOR_EACH (load, &loads) {
            Value *source = graph_source(graph, *load);
            (source->owner ? source->owner : source)->last_read = i;
        }
    }
}

static bool reads_group(Graph *graph, const Group *group, const Value *value) {
    NodeList loads = loads_in(graph->context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads)
        if (group_has(group, graph_source(graph, *load)))
            return true;
    return false;
}

/* Whether the step can go ahead of the open group, and so leave it open. */
static bool can_overtake(Graph *graph, const Group *group, const Step *step) {
    if (!step->value)
        return node_is(step->statement, NODE_ASSERT);
    return step->value->constant || (step->value->is_copy && !reads_group(graph, group, step->value));
}

static Node *export_alone(Graph *graph, const Step *step) {
    Value *value = step->value;
    if (!value || (value->constant && !value->pinned))
        return step->statement;
    if (!value->constant)
        return export_group(graph, &(Group){.members = {&value, 1, 1}, .block = 1}, 0);
    Node *variable = value->tensor;
    return MAKE(graph->context, NODE_BIND, variable, constant_tensor(graph, value));
}

Node *export_kernels(Graph *graph) {
    Context *context = graph->context;
    NodeList statements = {0};
    Group group = {0};
    note_last_reads(graph);
    for (size_t i = 0; i <= graph->steps.count; i++) {
        Step step = i < graph->steps.count ? graph->steps.items[i] : (Step){0};
        bool is_early = can_overtake(graph, &group, &step);
        if (!is_early && step.value && group_join(graph, &group, step.value))
            continue;
        if (!is_early && group.members.count) {
            LIST_PUSH(context->arena, &statements, export_group(graph, &group, i - 1));
            group = (Group){0};
        }
        Node *statement = is_early ? export_alone(graph, &step) : step.statement;
        if (statement)
            LIST_PUSH(context->arena, &statements, statement);
        if (!is_early && step.value)
            group_join(graph, &group, step.value);
    }
    return make_node(context, NODE_SEQUENCE, LIST_ITEMS(&statements));
}
