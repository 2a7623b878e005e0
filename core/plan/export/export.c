/* Turns the graph back into statements. Neighbouring values join a group (group.c), groups join a bundle (bundle.c),
 * and each bundle becomes one INVOKE of a kernel (function.c). A constant becomes a FOLD, which runs at build time.
 *
 *     w = transpose(weight)          w = FOLD(transpose, weight)
 *     p = matmul(x, w)         ->    y = INVOKE(kernel, x, w)      which keeps p's rows in scratch memory
 *     y = softmax(p)
 *
 * Statements keep the order of the steps, except that a step may overtake an open kernel that it does not read. */
#include "core/plan/export/export.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

static Node *constant_tensor(Graph *graph, Value *value);

static Node *flat_type(Context *context, const Value *value) {
    return make_tensor_type(context, value->buffer->dtype, MAKE(context, NODE_SHAPE, value_size(context, value)));
}

static Bundle start_bundle(Context *context, Group group) {
    return (Bundle){.groups = {arena_copy(context->arena, &group, sizeof group), 1, 1}};
}

static Bundle lone_bundle(Context *context, Value **value) {
    return start_bundle(context, (Group){.members = {value, 1, 1}, .block = 1});
}

static bool bundle_has(const Bundle *bundle, const Value *value) {
    LIST_FOR_EACH (group, &bundle->groups)
        if (group_has(group, value))
            return true;
    return false;
}

/* The result is the last operand, and no argument. */
static Node *make_fold(Graph *graph, Value *value, Node *type) {
    Context *context = graph->context;
    Bundle bundle = lone_bundle(context, &value);
    GroupOperands operands = bundle_operands(graph, &bundle);
    NodeList parts = {0};
    LIST_PUSH(context->arena, &parts, type);
    LIST_PUSH(context->arena, &parts, bundle_function(graph, &bundle, &operands));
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

/* The band that is being exported. Outside bands the axis is NULL. */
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
    /* The first band allocates the whole result, and later bands write into it. */
    bool is_later_band = operand->value->band.whole && !node_is_integer(call->band->position, 0);
    is_result &= !is_later_band;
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

/* The member that gives a kernel its name and location: the one that can fail, or else the one with the most work. */
static const Value *chief_member(const Graph *graph, const Group *group) {
    const Value *chief = group->members.items[0];
    double most = -1;
    LIST_FOR_EACH (member, &group->members) {
        if (group->members.count == 1 || may_fail((*member)->stage))
            return *member;
        double cycles = estimate_cycles(graph->context, graph->machine, (*member)->stage);
        if (cycles > most) {
            most = cycles;
            chief = *member;
        }
    }
    return chief;
}

static Node *export_bundle(Graph *graph, const Bundle *bundle, const Band *band) {
    Context *context = graph->context;
    const Value *chief = chief_member(graph, &bundle->groups.items[bundle->has_prologue]);
    context->location = chief->stage->location;
    GroupOperands operands = bundle_operands(graph, bundle);
    Node *function = bundle_function(graph, bundle, &operands);
    function->name = function->name ? function->name : chief->name;
    CallOperands call = {.band = band};
    LIST_FOR_EACH (operand, &operands.list)
        if (operand->parameter)
            pass_operand(graph, operand, bundle_has(bundle, operand->value), &call);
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

bool step_needs_no_kernel(const Step *step) {
    const Node *statement = step->statement;
    if (step->value)
        return step->value->is_constant;
    return node_is(statement, NODE_ASSERT) ||
           (node_is(statement, NODE_MATCH_CAST) && statement->operands[BIND_VALUE]->kind == NODE_SHAPE);
}

static Node *export_alone(Graph *graph, const Step *step, const Band *band) {
    Value *value = step->value;
    if (!value || (value->is_constant && !value->is_pinned))
        return step->statement;
    if (!value->is_constant) {
        Bundle bundle = lone_bundle(graph->context, &value);
        return export_bundle(graph, &bundle, band);
    }
    Node *variable = value->tensor;
    map_put(&graph->shared->folded, variable, value);
    return MAKE(graph->context, NODE_BIND, variable, constant_tensor(graph, value));
}

typedef struct {
    Graph *graph;
    Bundle bundle; /* Still open to later groups. */
    Group group;   /* Still open to later steps. */
    Band band;
    NodeList statements;
} Exporter;

static void add_statement(Exporter *exporter, Node *statement) {
    if (statement)
        LIST_PUSH(exporter->graph->context->arena, &exporter->statements, statement);
}

static void close_bundle(Exporter *exporter) {
    if (exporter->bundle.groups.count)
        add_statement(exporter, export_bundle(exporter->graph, &exporter->bundle, &exporter->band));
    exporter->bundle = (Bundle){0};
}

static void close_group(Exporter *exporter, size_t next_step) {
    Group group = exporter->group;
    group.last_step = next_step - 1;
    exporter->group = (Group){0};
    if (!group.members.count || bundle_join(exporter->graph, &exporter->bundle, &group))
        return;
    close_bundle(exporter);
    exporter->bundle = start_bundle(exporter->graph->context, group);
    if (!exporter->graph->machine->is_gpu)
        close_bundle(exporter);
}

static void close_kernel(Exporter *exporter, size_t next_step) {
    close_group(exporter, next_step);
    close_bundle(exporter);
}

/* Whether the step can go ahead of all that is open, and so leave that open. */
static bool can_overtake(const Exporter *exporter, const Step *step) {
    if (step_needs_no_kernel(step))
        return true;
    if (!step->value || step->value->role != VALUE_COPY)
        return false;
    LIST_FOR_EACH (group, &exporter->bundle.groups)
        if (value_reads_group(exporter->graph, step->value, group))
            return false;
    return !value_reads_group(exporter->graph, step->value, &exporter->group);
}

static void export_step(Exporter *exporter, size_t index) {
    Graph *graph = exporter->graph;
    const Step *step = &graph->steps.items[index];
    if (can_overtake(exporter, step)) {
        add_statement(exporter, export_alone(graph, step, &exporter->band));
    } else if (!step->value) {
        close_kernel(exporter, index);
        add_statement(exporter, step->statement);
    } else if (!group_join(graph, &exporter->group, step->value)) {
        close_group(exporter, index);
        group_join(graph, &exporter->group, step->value);
    }
}

/* Appends the statements of the steps from `first` to `last` for the band at that position. */
static void export_band(Graph *graph, size_t first, size_t last, Band band, NodeList *statements) {
    Exporter exporter = {.graph = graph, .band = band, .statements = *statements};
    for (size_t i = first; i <= last; i++)
        export_step(&exporter, i);
    close_kernel(&exporter, last + 1);
    *statements = exporter.statements;
}

/* A BODY that runs the statements and ends in the value, whose type is an empty tuple. */
static Node *close_body(Context *context, NodeList statements, Node *value) {
    Node *result = make_typed_variable(context, "bands", type_of(context, value));
    LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, result, value));
    return MAKE(context, NODE_BODY, make_node(context, NODE_SEQUENCE, LIST_ITEMS(&statements)), result);
}

/* The statement that takes all bands but the first. */
static Node *loop_over_bands(Graph *graph, size_t first, size_t last, const Bands *bands) {
    Context *context = graph->context;
    Node *nothing = make_node(context, NODE_TUPLE, NULL, 0), *type = type_of(context, nothing);
    Node *done = make_size(context, "band"), *last_position = MINUS(axis_extent(bands->position), 1);
    Node *next = simplify(context, LEAST(PLUS(done, bands->stride), last_position));
    NodeList trip = {0};
    export_band(graph, first, last, (Band){bands->position, next}, &trip);
    Node *again = close_body(context, trip, MAKE(context, NODE_REPEAT, type, MAKE(context, NODE_LIST, next)));
    Node *choice = MAKE(context, NODE_CONDITIONAL, type, simplify(context, LESS(done, last_position)), again,
                        close_body(context, (NodeList){0}, nothing));
    Node *body = close_body(context, (NodeList){0}, choice);
    map_put(&graph->shared->planned, body, body);
    Node *loop = MAKE(context, NODE_LOOP, type, MAKE(context, NODE_LIST, make_index(context, 0)),
                      MAKE(context, NODE_LIST, done), body);
    return MAKE(context, NODE_BIND, make_typed_variable(context, "bands", type), loop);
}

/* Exports the steps after that one for each band, and returns the index of the last. */
static size_t export_bands(Exporter *exporter, size_t index) {
    Graph *graph = exporter->graph;
    const Step *steps = graph->steps.items;
    const Bands *bands = steps[index].bands;
    size_t last = index + 1;
    while (!steps[last].value || !steps[last].value->band.whole)
        last++;
    close_kernel(exporter, index);
    export_band(graph, index + 1, last, (Band){bands->position, make_index(graph->context, 0)}, &exporter->statements);
    add_statement(exporter, loop_over_bands(graph, index + 1, last, bands));
    return last;
}

Node *export_kernels(Graph *graph) {
    Exporter exporter = {.graph = graph};
    if (graph->machine->is_gpu) {
        note_last_reads(graph);
        merge_thin_products(graph);
        gather_sibling_products(graph);
    }
    note_last_reads(graph);
    for (size_t i = 0; i < graph->steps.count; i++) {
        if (graph->steps.items[i].bands)
            i = export_bands(&exporter, i);
        else
            export_step(&exporter, i);
    }
    close_kernel(&exporter, graph->steps.count);
    return make_node(graph->context, NODE_SEQUENCE, LIST_ITEMS(&exporter.statements));
}
