/* From the graph back to statements: an INVOKE for each group, and a FOLD for each constant. A kernel gets variables
 * and buffers of its own, made in a fixed order, so that equal layers give equal streams. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

/* For the rows that a kernel keeps to itself: on a thread's stack, or in a GPU block's shared memory. */
enum { PRIVATE_BYTES = 240 << 10, GPU_PRIVATE_BYTES = 32 << 10 };

typedef struct {
    Value *value;
    Node *buffer;
    Node *start;      /* Of a parameter: the first element that it covers. */
    Node *row_length; /* Of a private buffer, which holds one task's rows. */
} Operand;

typedef struct {
    Graph *graph;
    const Group *group;
    uint32_t first_serial; /* Older variables are the caller's. */
    LIST(Operand) operands;
    Map places;      /* Each value's position among the operands. */
    Node *task;      /* The loop's variable, or 0. */
    Node *run, *start, *row_count; /* The task's block: which run along the blocked axis, where, and how long. */
    Node *first_row; /* The task's, as the member in hand counts. */
} Kernel;

static Node *constant_tensor(Graph *graph, Value *value);

static Operand *find_operand(const Kernel *kernel, const Value *value) {
    const size_t *place = map_get(&kernel->places, value);
    return place ? &kernel->operands.items[*place] : NULL;
}

static Operand *add_operand(Kernel *kernel, Value *value, Node *size) {
    Context *context = kernel->graph->context;
    map_put(&kernel->places, value, arena_copy(context->arena, &kernel->operands.count, sizeof(size_t)));
    Node *buffer = make_buffer(context, NULL, value->buffer->dtype, make_shape(context, &size, 1));
    LIST_PUSH(context->arena, &kernel->operands, (Operand){.value = value, .buffer = buffer});
    return &kernel->operands.items[kernel->operands.count - 1];
}

static Node *at_origin(Context *context, const Node *stage, Node *address) {
    Node *reduce = stage_reduce(stage);
    for (int of_reduce = reduce != NULL; of_reduce >= 0; of_reduce--)
        NODE_FOR_EACH (axis, of_reduce ? reduce->operands[REDUCE_AXES] : stage_axes(stage))
            address = node_substitute(context, address, axis, NODES(make_index(context, 0)));
    return simplify(context, address);
}

/* Layers that read their own slices of one tensor share a kernel if the slice's start is the caller's business. */
static void note_start(Kernel *kernel, Operand *operand, const Value *reader, Node *address) {
    Context *context = kernel->graph->context;
    Node *zero = make_index(context, 0);
    if (!operand->start) {
        bool may_be_late = bounds_of(context, address).low > 0 || value_size(context, operand->value)->variables;
        bool is_plain = !reader->constant && !reader->irregular && !address->summary;
        operand->start = may_be_late && is_plain ? at_origin(context, reader->stage, address) : zero;
        if (node_collect(context, operand->start, NODE_FLOOR_DIVIDE).count ||
            node_collect(context, operand->start, NODE_FLOOR_MODULO).count ||
            bounds_of(context, operand->start).low < 0)
            operand->start = zero;
    }
    if (operand->start != zero && !prove(context, make_binary(context, NODE_GREATER_EQUAL, address, operand->start)))
        operand->start = zero;
}

static void add_inputs(Kernel *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    NodeList loads = loads_in(context, stage_value(member->stage));
    LIST_FOR_EACH (load, &loads) {
        Value *source = graph_source(kernel->graph, *load);
        Operand *operand = find_operand(kernel, source);
        note_start(kernel, operand ? operand : add_operand(kernel, source, value_size(context, source)), member,
                   address_of(*load));
    }
}

static void add_result(Kernel *kernel, Value *member, size_t last_step, int64_t *room) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    Node *length =
        group->rows && !stage_plan(member->stage, PLAN_WHERE) ? group_row_length(context, group, member) : NULL;
    int64_t most = length ? bounds_of(context, length).high : INT64_MAX,
            bytes = dtype_bytes(member->buffer->dtype) * group->block;
    bool is_private = !member->pinned && member->last_read <= last_step && most <= *room / bytes &&
                      member != group->members.items[group->members.count - 1];
    Operand *operand = add_operand(kernel, member,
                                   is_private ? make_index(context, most * group->block) : value_size(context, member));
    operand->start = make_index(context, 0);
    operand->row_length = is_private ? length : NULL;
    *room -= is_private ? most * bytes : 0;
}

static Node *own_address(const Kernel *kernel, const Operand *operand, Node *address) {
    Context *context = kernel->graph->context;
    Node *start = operand->row_length ? make_multiply(context, kernel->first_row, operand->row_length) : operand->start;
    return simplify(context, make_subtract(context, address, start));
}

static Node *redirect_load(void *state, Node *load) {
    const Kernel *kernel = state;
    if (load->kind != NODE_LOAD)
        return load;
    const Operand *operand = find_operand(kernel, graph_source(kernel->graph, load));
    return make_load(kernel->graph->context, operand->buffer, NODES(own_address(kernel, operand, address_of(load))));
}

static void renew_axes(Context *context, Node *const *axes, size_t count, NodeList *from, NodeList *to) {
    for (size_t i = 0; i < count; i++) {
        Node *extent = node_substitute(context, axis_extent(axes[i]), from->items, to->items, from->count);
        LIST_PUSH(context->arena, from, axes[i]);
        LIST_PUSH(context->arena, to, make_axis(context, axes[i]->name, simplify(context, extent)));
    }
}

static Node *count_runs(Context *context, const Group *group) {
    return simplify(context, make_binary(context, NODE_FLOOR_DIVIDE, group->rows, group->blocked));
}

/* The task's first row and the number of its rows. The last block steps back over its neighbour if its length is
 * fixed, and is cut short otherwise. */
static void place_task(Kernel *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    
    kernel->row_count = make_index(context, group->block);
    if (group->block == 1)
        return;
    Node *extent = group->blocked, *blocks = simplify(context, make_ceiling_divide(context, extent, kernel->row_count));
    Node *digits = unflatten_offset(context, MAKE(context, NODE_LIST, count_runs(context, group), blocks), kernel->task);
    Node *start = make_multiply(context, digits->operands[1], kernel->row_count);
    if (extent->kind == NODE_INTEGER)
        start = make_binary(context, NODE_MINIMUM, start, make_subtract(context, extent, kernel->row_count));
    else
        kernel->row_count = simplify(context, make_binary(context, NODE_MINIMUM, make_subtract(context, extent, start), kernel->row_count));
    kernel->run = digits->operands[0];
    kernel->start = simplify(context, start);
}

/* Appends where the task begins along each of a member's shared axes, and returns that row's number. */
static Node *place_rows(const Kernel *kernel, Node *const *axes, size_t count, NodeList *positions) {
    Context *context = kernel->graph->context;
    bool has_blocks = kernel->group->block > 1;
    Node *extents[MAXIMUM_RANK], *runs[MAXIMUM_RANK], *blocked = kernel->group->blocked;
    for (size_t i = 0; i < count; i++)
        extents[i] = runs[i] = axis_extent(axes[i]);
    if (has_blocks)
        runs[count - 1] = simplify(context, make_binary(context, NODE_FLOOR_DIVIDE, runs[count - 1], blocked));
    Node *digits = unflatten_offset(context, make_list(context, runs, count), has_blocks ? kernel->run : kernel->task);
    NODE_FOR_EACH (digit, digits)
        LIST_PUSH(context->arena, positions, *digit);
    if (has_blocks)
        positions->items[count - 1] = make_add(context, make_multiply(context, positions->items[count - 1], blocked), kernel->start);
    return flatten_indices(context, make_list(context, extents, count), positions->items);
}

/* Returns the stage in terms of the task and of new axes. */
static Node *localize(Kernel *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    Node *stage = member->stage, *axes = stage_axes(stage);
    size_t shared = kernel->group->rows ? group_shared_axes(context, kernel->group, member) : 0;
    NodeList from = {0}, to = {0}, own = {0};
    kernel->first_row = place_rows(kernel, axes->operands, shared, &to);
    for (size_t i = 0; i < shared; i++)
        LIST_PUSH(context->arena, &from, axes->operands[i]);
    if (kernel->group->block > 1) {
        LIST_PUSH(context->arena, &own, make_axis(context, "row", kernel->row_count));
        to.items[shared - 1] = make_add(context, to.items[shared - 1], own.items[0]);
    }
    renew_axes(context, axes->operands + shared, axes->count - shared, &from, &to);
    for (size_t i = shared; i < axes->count; i++)
        LIST_PUSH(context->arena, &own, to.items[i]);
    NodeList reductions = stage->summary & HAS_REDUCE ? node_collect(context, stage, NODE_REDUCE) : (NodeList){0};
    LIST_FOR_EACH (reduce, &reductions)
        renew_axes(context, (*reduce)->operands[REDUCE_AXES]->operands, (*reduce)->operands[REDUCE_AXES]->count, &from,
                   &to);
    stage = node_with(context, stage, STAGE_AXES, make_list(context, own.items, own.count));
    return node_substitute(context, stage, from.items, to.items, from.count);
}

static Node *export_stage(Kernel *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    Node *stage =
        node_rewrite(context, localize(kernel, member), &(Rewriter){skip_load_free, redirect_load, NULL, kernel});
    const Operand *result = find_operand(kernel, member);
    Node *indices = MAKE(context, NODE_LIST, own_address(kernel, result, address_of(stage)));
    return simplify(
        context, node_with(context, node_with(context, stage, STAGE_INDICES, indices), STAGE_BUFFER, result->buffer));
}

static Node *count_tasks(Context *context, const Group *group) {
    if (group->block == 1)
        return group->rows;
    Node *blocks = make_ceiling_divide(context, group->blocked, make_index(context, group->block));
    return simplify(context, make_multiply(context, count_runs(context, group), blocks));
}

static Node *export_body(Kernel *kernel, size_t last_step) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    int64_t room = kernel->graph->machine->is_gpu ? GPU_PRIVATE_BYTES : PRIVATE_BYTES;
    LIST_FOR_EACH (member, &group->members) {
        add_inputs(kernel, *member);
        add_result(kernel, *member, last_step, &room);
    }
    bool has_rows = group->rows && !node_is_integer(group->rows, 1);
    kernel->task = has_rows ? make_axis(context, "task", count_tasks(context, group)) : make_index(context, 0);
    place_task(kernel);
    NodeList statements = {0};
    LIST_FOR_EACH (operand, &kernel->operands)
        if (operand->row_length)
            LIST_PUSH(context->arena, &statements, MAKE(context, NODE_ALLOCATE, operand->buffer));
    LIST_FOR_EACH (member, &group->members)
        LIST_PUSH(context->arena, &statements, export_stage(kernel, *member));
    Node *body = make_sequence(context, statements.items, statements.count);
    return has_rows ? make_loop(context, LOOP_PARALLEL, kernel->task, body) : body;
}

static Kernel start_kernel(Graph *graph, const Group *group) {
    return (Kernel){graph, group, graph->context->node_count, .places.arena = graph->context->arena};
}

static Node *flat_type(Context *context, const Value *value) {
    return make_tensor_type(context, value->buffer->dtype, MAKE(context, NODE_SHAPE, value_size(context, value)));
}

static Node *make_fold(Graph *graph, Value *value, Node *type) {
    Context *context = graph->context;
    Kernel kernel = start_kernel(graph, &(Group){.members = {&value, 1, 1}, .block = 1});
    Node *body = export_body(&kernel, 0);
    NodeList parameters = {0}, operands = {0};
    LIST_FOR_EACH (operand, &kernel.operands)
        LIST_PUSH(context->arena, &parameters, operand->buffer);
    LIST_PUSH(context->arena, &operands, type);
    LIST_PUSH(context->arena, &operands,
              make_prim_func(context, make_list(context, parameters.items, parameters.count), body));
    for (size_t i = 0; i + 1 < kernel.operands.count; i++)
        LIST_PUSH(context->arena, &operands, constant_tensor(graph, kernel.operands.items[i].value));
    return make_node(context, NODE_FOLD, operands.items, operands.count);
}

static Node *constant_tensor(Graph *graph, Value *value) {
    value = value->owner ? value->owner : value;
    if (value->stage && !node_is(value->tensor, NODE_FOLD))
        value->tensor = make_fold(
            graph, value, value->tensor ? type_of(graph->context, value->tensor) : flat_type(graph->context, value));
    return value->tensor;
}

typedef struct {
    NodeList parameters, arguments, outputs;
} Call;

static void pass_operand(const Kernel *kernel, const Operand *operand, bool is_result, Call *call) {
    Context *context = kernel->graph->context;
    Value *value = operand->value->owner ? operand->value->owner : operand->value;
    if (is_result && !value->pinned)
        value->tensor =
            make_typed_variable(context, value->tensor ? value->tensor->name : NULL, flat_type(context, value));
    if (is_result && !value->borrowed)
        LIST_PUSH(context->arena, &call->outputs, value->tensor);
    Node *argument = value->constant ? constant_tensor(kernel->graph, value) : value->tensor;
    if (!node_is_integer(operand->start, 0)) {
        Node *bytes = make_with_integer(context, NODE_MULTIPLY, operand->start, dtype_bytes(operand->buffer->dtype));
        argument = MAKE(context, NODE_VIEW, argument, simplify(context, bytes));
    }
    LIST_PUSH(context->arena, &call->parameters, operand->buffer);
    LIST_PUSH(context->arena, &call->arguments, argument);
}

static void pass_sizes(const Kernel *kernel, Node *body, Call *call) {
    Context *context = kernel->graph->context;
    Node *whole = MAKE(context, NODE_LIST, make_list(context, call->parameters.items, call->parameters.count), body);
    NodeList variables = node_collect(context, whole, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if ((*variable)->serial < kernel->first_serial) {
            LIST_PUSH(context->arena, &call->parameters, *variable);
            LIST_PUSH(context->arena, &call->arguments, *variable);
        }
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
    Kernel kernel = start_kernel(graph, group);
    Node *body = export_body(&kernel, last_step);
    Call call = {0};
    LIST_FOR_EACH (operand, &kernel.operands)
        if (!operand->row_length)
            pass_operand(&kernel, operand, group_has(group, operand->value), &call);
    pass_sizes(&kernel, body, &call);
    Node *function = make_prim_func(context, make_list(context, call.parameters.items, call.parameters.count), body);
    function->name = chief->name;
    return MAKE(context, NODE_INVOKE, function, make_list(context, call.arguments.items, call.arguments.count),
                make_list(context, call.outputs.items, call.outputs.count), NULL);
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
    return make_node(context, NODE_SEQUENCE, statements.items, statements.count);
}
