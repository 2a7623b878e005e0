/* From the graph back to statements: an INVOKE for each group, and a FOLD for each constant. */
#include "core/plan/export/export.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/support/integer.h"

static Node *constant_tensor(Graph *graph, Value *value);

static Node *flat_type(Context *context, const Value *value) {
    return make_tensor_type(context, value->buffer->dtype, MAKE(context, NODE_SHAPE, value_size(context, value)));
}

static Group lone_group(Value **value) {
    return (Group){.members = {value, 1, 1}, .block = 1};
}

/* The result is the last operand, and no argument. */
static Node *make_fold(Graph *graph, Value *value, Node *type) {
    Context *context = graph->context;
    Group group = lone_group(&value);
    GroupOperands operands = group_operands(graph, &group, 0);
    NodeList parts = {0};
    LIST_PUSH(context->arena, &parts, type);
    LIST_PUSH(context->arena, &parts, group_function(graph, &group, &operands));
    for (size_t i = 0; i + 1 < operands.list.count; i++)
        LIST_PUSH(context->arena, &parts, constant_tensor(graph, operands.list.items[i].value));
    return make_node(context, NODE_FOLD, LIST_ITEMS(&parts));
}

static Node *constant_tensor(Graph *graph, Value *value) {
    if (value->stage && !node_is(value->tensor, NODE_FOLD)) {
        Node *type = value->tensor ? type_of(graph->context, value->tensor) : flat_type(graph->context, value);
        value->tensor = make_fold(graph, value, type);
    }
    return value->tensor;
}

/* The band in hand, if the axis is not NULL. */
typedef struct {
    Node *axis, *position;
} Band;

static Node *in_band(const Band *band, Node *scalar) {
    return band->axis ? node_replace(scalar->context, scalar, band->axis, band->position) : scalar;
}

typedef struct {
    NodeList arguments, outputs;
    const Band *band;
} CallOperands;

static void pass_operand(Graph *graph, const GroupOperand *operand, bool is_result, CallOperands *call) {
    Context *context = graph->context;
    Value *value = value_home(operand->value);
    is_result &=
        !operand->value->band.whole || node_is_integer(call->band->position, 0); /* Later bands find it made. */
    if (is_result && !value->is_pinned)
        value->tensor =
            make_typed_variable(context, value->tensor ? value->tensor->name : NULL, flat_type(context, value));
    if (is_result && !value->is_borrowed)
        LIST_PUSH(context->arena, &call->outputs, value->tensor);
    Node *argument = value->is_constant ? constant_tensor(graph, value) : value->tensor;
    if (!node_is_integer(operand->start, 0)) {
        Node *bytes = TIMES(in_band(call->band, operand->start), dtype_bytes(operand->buffer->dtype));
        argument = MAKE(context, NODE_VIEW, argument, simplify(context, bytes));
    }
    LIST_PUSH(context->arena, &call->arguments, argument);
}

/* The member that can fail, or else the one with the most work. */
static const Value *chief_member(const Graph *graph, const Group *group) {
    const Value *chief = group->members.items[0];
    double most = -1;
    LIST_FOR_EACH (member, &group->members) {
        if (group->members.count == 1 || (*member)->stage->summary & HAS_REQUIRE)
            return *member;
        double cycles = estimate_cycles(graph->context, graph->machine, (*member)->stage);
        if (cycles > most) {
            most = cycles;
            chief = *member;
        }
    }
    return chief;
}

static Node *export_group(Graph *graph, const Group *group, size_t last_step, const Band *band) {
    Context *context = graph->context;
    const Value *chief = chief_member(graph, group);
    context->location = chief->stage->location;
    GroupOperands operands = group_operands(graph, group, last_step);
    Node *function = group_function(graph, group, &operands);
    function->name = function->name ? function->name : chief->name;
    CallOperands call = {.band = band};
    LIST_FOR_EACH (operand, &operands.list)
        if (operand->parameter)
            pass_operand(graph, operand, group_has(group, operand->value), &call);
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        if ((*parameter)->kind == NODE_VARIABLE)
            LIST_PUSH(context->arena, &call.arguments, in_band(band, *parameter));
    return MAKE(context, NODE_INVOKE, function, make_list(context, LIST_ITEMS(&call.arguments)),
                make_list(context, LIST_ITEMS(&call.outputs)), NULL);
}

static void note_last_reads(Graph *graph) {
    for (size_t i = 0; i < graph->steps.count; i++) {
        const Value *value = graph->steps.items[i].value;
        NodeList loads = loads_in(graph->context, value ? stage_value(value->stage) : NULL);
        LIST_FOR_EACH (load, &loads)
            graph_source(graph, *load)->last_read = i;
    }
}

static bool reads_group(Graph *graph, const Group *group, const Value *value) {
    NodeList loads = loads_in(graph->context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads)
        if (group_has(group, graph_source(graph, *load)))
            return true;
    return false;
}

static bool concerns_only_sizes(const Node *statement) {
    return node_is(statement, NODE_ASSERT) ||
           (node_is(statement, NODE_MATCH_CAST) && statement->operands[BIND_VALUE]->kind == NODE_SHAPE);
}

/* Whether the step can go ahead of the open group, and so leave it open. */
static bool can_overtake(Graph *graph, const Group *group, const Step *step) {
    if (!step->value)
        return concerns_only_sizes(step->statement);
    const Value *value = step->value;
    return value->is_constant || (value->role == VALUE_COPY && !reads_group(graph, group, value));
}

static Node *export_alone(Graph *graph, const Step *step, const Band *band) {
    Value *value = step->value;
    if (!value || (value->is_constant && !value->is_pinned))
        return step->statement;
    if (!value->is_constant) {
        Group group = lone_group(&value);
        return export_group(graph, &group, 0, band);
    }
    Node *variable = value->tensor;
    map_put(&graph->shared->folded, variable, value);
    return MAKE(graph->context, NODE_BIND, variable, constant_tensor(graph, value));
}

typedef struct {
    Graph *graph;
    Group group; /* Still open to later steps. */
    Band band;
    NodeList statements;
} Exporter;

static void add_statement(Exporter *exporter, Node *statement) {
    if (statement)
        LIST_PUSH(exporter->graph->context->arena, &exporter->statements, statement);
}

static void close_group(Exporter *exporter, size_t next_step) {
    if (exporter->group.members.count)
        add_statement(exporter, export_group(exporter->graph, &exporter->group, next_step - 1, &exporter->band));
    exporter->group = (Group){0};
}

static void export_step(Exporter *exporter, size_t index) {
    Graph *graph = exporter->graph;
    const Step *step = &graph->steps.items[index];
    if (can_overtake(graph, &exporter->group, step)) {
        add_statement(exporter, export_alone(graph, step, &exporter->band));
    } else if (!step->value) {
        close_group(exporter, index);
        add_statement(exporter, step->statement);
    } else if (!group_join(graph, &exporter->group, step->value)) {
        close_group(exporter, index);
        group_join(graph, &exporter->group, step->value);
    }
}

/* Exports the steps after that one for each band, and returns the index of the last. */
static size_t export_bands(Exporter *exporter, size_t index) {
    const Step *steps = exporter->graph->steps.items;
    const Bands *bands = steps[index].bands;
    size_t last = index + 1;
    while (!steps[last].value || !steps[last].value->band.whole)
        last++;
    close_group(exporter, index);
    int64_t last_position = axis_extent(bands->position)->value.integer - 1;
    for (int64_t position = 0; position < last_position + bands->stride; position += bands->stride) {
        exporter->band =
            (Band){bands->position, make_index(exporter->graph->context, integer_minimum(position, last_position))};
        for (size_t i = index + 1; i <= last; i++)
            export_step(exporter, i);
        close_group(exporter, last + 1);
    }
    exporter->band = (Band){0};
    return last;
}

Node *export_kernels(Graph *graph) {
    Exporter exporter = {.graph = graph};
    note_last_reads(graph);
    for (size_t i = 0; i < graph->steps.count; i++) {
        if (graph->steps.items[i].bands)
            i = export_bands(&exporter, i);
        else
            export_step(&exporter, i);
    }
    close_group(&exporter, graph->steps.count);
    return make_node(graph->context, NODE_SEQUENCE, LIST_ITEMS(&exporter.statements));
}
