/* A group as a PRIM_FUNC. It gets variables and buffers of its own, made in a fixed order, so that equal layers give
 * equal streams whatever else the module holds. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

/* For the rows that a kernel keeps to itself: on a thread's stack, or in a GPU block's shared memory. */
enum { PRIVATE_BYTES = 240 << 10, GPU_PRIVATE_BYTES = 32 << 10 };

/* Set aside for rows of unknown length. Longer ones go to the workspace. */
enum { HOPEFUL_BYTES = 96 << 10 };

typedef struct {
    Graph *graph;
    const Group *group;
    uint32_t first_serial; /* Older variables are the caller's. */
    Operands operands;
    Map places;                    /* Each value's position among the operands. */
    Node *task;                    /* The loop's variable, or 0. */
    Node *run, *start, *row_count; /* The task's block: which run along the blocked axis, where, and how long. */
    Node *first_row;               /* The task's, as the member in hand counts. */
} Kernel;

static Operand *find_operand(const Kernel *kernel, const Value *value) {
    const size_t *place = map_get(&kernel->places, value);
    return place ? &kernel->operands.items[*place] : NULL;
}

static Operand *add_operand(Kernel *kernel, Value *value, Node *size) {
    Context *context = kernel->graph->context;
    map_put(&kernel->places, value, arena_copy(context->arena, &kernel->operands.count, sizeof(size_t)));
    Node *buffer = make_buffer(context, NULL, value->buffer->dtype, make_shape(context, &size, 1));
    LIST_PUSH(context->arena, &kernel->operands, (Operand){.value = value, .buffer = buffer, .parameter = buffer});
    return &kernel->operands.items[kernel->operands.count - 1];
}

static Node *at_origin(Context *context, const Node *stage, Node *address) {
    Node *reduce = stage_reduce(stage);
    for (int of_reduce = reduce != NULL; of_reduce >= 0; of_reduce--)
        NODE_FOR_EACH (axis, of_reduce ? reduce_axes(reduce) : stage_axes(stage))
            address = node_substitute(context, address, axis, NODES(make_index(context, 0)));
    return simplify(context, address);
}

/* The least address of a load if that is its first and has a plain form, or else 0. */
static Node *first_address(Context *context, const Value *reader, const Value *source, Node *address) {
    Node *zero = make_index(context, 0);
    bool may_be_late = bounds_of(context, address).low > 0 || value_size(context, source)->variables;
    if (!may_be_late || reader->constant || reader->irregular || address->summary)
        return zero;
    Node *first = at_origin(context, reader->stage, address);
    bool divides =
        node_collect(context, first, NODE_FLOOR_DIVIDE).count || node_collect(context, first, NODE_FLOOR_MODULO).count;
    return !divides && bounds_of(context, first).low >= 0 &&
                   prove(context, make_binary(context, NODE_GREATER_EQUAL, address, first))
               ? first
               : zero;
}

/* Layers that read their own slices of one tensor share a kernel if the slice's start is the caller's business. */
static void note_start(Context *context, Operand *operand, const Value *reader, Node *address) {
    if (node_is_integer(operand->start, 0))
        return;
    Node *first = first_address(context, reader, operand->value, address);
    first = operand->start ? simplify(context, make_binary(context, NODE_MINIMUM, first, operand->start)) : first;
    operand->start = first->kind == NODE_MINIMUM ? make_index(context, 0) : first;
}

static void add_inputs(Kernel *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    NodeList loads = loads_in(context, stage_value(member->stage));
    LIST_FOR_EACH (load, &loads) {
        Value *source = graph_source(kernel->graph, *load);
        Operand *operand = find_operand(kernel, source);
        note_start(context, operand ? operand : add_operand(kernel, source, value_size(context, source)), member,
                   address_of(*load));
    }
}

static void add_result(Kernel *kernel, Value *member, size_t last_step, int64_t *room) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    Operand *operand = add_operand(kernel, member, value_size(context, member));
    operand->start = make_index(context, 0);
    if (!group->rows || stage_plan(member->stage, PLAN_WHERE) || member->pinned || member->last_read > last_step ||
        member == group->members.items[group->members.count - 1])
        return;
    Node *length = group_row_length(context, group, member);
    int64_t bytes = dtype_bytes(member->buffer->dtype) * group->block, most = bounds_of(context, length).high;
    bool fits = most <= *room / bytes;
    if (!fits && (length->kind == NODE_INTEGER || *room < HOPEFUL_BYTES || kernel->graph->machine->is_gpu))
        return;
    most = fits ? most : HOPEFUL_BYTES / bytes;
    *room -= most * bytes;
    operand->row_length = length;
    operand->scratch = make_buffer(context, NULL, member->buffer->dtype,
                                   MAKE(context, NODE_SHAPE, make_index(context, most * group->block)));
    operand->parameter = fits ? NULL : operand->parameter;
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
    return simplify(context, make_floor_divide(context, group->rows, group->blocked));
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
    Node *digits =
        unflatten_offset(context, MAKE(context, NODE_LIST, count_runs(context, group), blocks), kernel->task);
    Node *start = make_multiply(context, digits->operands[1], kernel->row_count);
    if (extent->kind == NODE_INTEGER)
        start = make_binary(context, NODE_MINIMUM, start, make_subtract(context, extent, kernel->row_count));
    else
        kernel->row_count = simplify(
            context, make_binary(context, NODE_MINIMUM, make_subtract(context, extent, start), kernel->row_count));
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
        runs[count - 1] = simplify(context, make_floor_divide(context, runs[count - 1], blocked));
    Node *digits = unflatten_offset(context, make_list(context, runs, count), has_blocks ? kernel->run : kernel->task);
    node_list_append(context, positions, digits);
    if (has_blocks)
        positions->items[count - 1] =
            make_add(context, make_multiply(context, positions->items[count - 1], blocked), kernel->start);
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
        renew_axes(context, reduce_axes((*reduce))->operands, reduce_axes((*reduce))->count, &from, &to);
    stage = node_with(context, stage, STAGE_AXES, make_list(context, LIST_ITEMS(&own)));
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

static Node *declare_rows(const Kernel *kernel, Operand *operand) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    Node *allocation = MAKE(context, NODE_ALLOCATE, operand->scratch);
    operand->buffer = operand->scratch;
    if (!operand->parameter)
        return allocation;
    Node *size = make_with_integer(context, NODE_MULTIPLY, operand->row_length, group->block);
    Node *row = group->block == 1
                    ? kernel->task
                    : make_add(context, make_multiply(context, kernel->run, group->blocked), kernel->start);
    Node *shared = make_load(context, operand->parameter,
                             NODES(simplify(context, make_multiply(context, row, operand->row_length))));
    Node *fits = make_binary(context, NODE_LESS_EQUAL, size, buffer_shape(operand->scratch)->operands[0]);
    Node *data =
        make_select(context, fits, make_data(context, operand->scratch), MAKE_INTRINSIC(context, ADDRESS_OF, shared));
    Node *pointer = make_variable(context, "rows", DTYPE_HANDLE);
    operand->buffer =
        node_with(context, make_buffer(context, NULL, operand->scratch->dtype, make_shape(context, &size, 1)),
                  BUFFER_DATA, pointer);
    return make_sequence(context, NODES(allocation, MAKE(context, NODE_BIND, pointer, data),
                                        MAKE(context, NODE_DECLARE, operand->buffer)));
}

static void list_operands(Kernel *kernel, size_t last_step) {
    int64_t room = kernel->graph->machine->is_gpu ? GPU_PRIVATE_BYTES : PRIVATE_BYTES;
    LIST_FOR_EACH (member, &kernel->group->members) {
        add_inputs(kernel, *member);
        add_result(kernel, *member, last_step, &room);
    }
}

static Node *export_body(Kernel *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    bool has_rows = group->rows && !node_is_integer(group->rows, 1);
    kernel->task = has_rows ? make_axis(context, "task", count_tasks(context, group)) : make_index(context, 0);
    place_task(kernel);
    NodeList statements = {0};
    LIST_FOR_EACH (operand, &kernel->operands)
        if (operand->scratch)
            LIST_PUSH(context->arena, &statements, declare_rows(kernel, operand));
    LIST_FOR_EACH (member, &group->members)
        LIST_PUSH(context->arena, &statements, export_stage(kernel, *member));
    Node *body = make_sequence(context, LIST_ITEMS(&statements));
    return has_rows ? make_loop(context, LOOP_PARALLEL, kernel->task, body) : body;
}

static Node *create_function(Kernel *kernel) {
    Context *context = kernel->graph->context;
    NodeList parameters = {0};
    Node *body = export_body(kernel);
    LIST_FOR_EACH (operand, &kernel->operands)
        if (operand->parameter)
            LIST_PUSH(context->arena, &parameters, operand->parameter);
    Node *whole = MAKE(context, NODE_LIST, make_list(context, LIST_ITEMS(&parameters)), body);
    NodeList variables = node_collect(context, whole, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if ((*variable)->serial < kernel->first_serial)
            LIST_PUSH(context->arena, &parameters, *variable);
    return make_prim_func(context, make_list(context, LIST_ITEMS(&parameters)), body);
}

static Node *describe_load(void *state, Node *load) {
    const Kernel *kernel = state;
    Context *context = kernel->graph->context;
    if (load->kind != NODE_LOAD)
        return load;
    const Operand *operand = find_operand(kernel, graph_source(kernel->graph, load));
    Node *address = make_subtract(context, address_of(load), operand->start);
    address = address->summary || node_is_integer(operand->start, 0) ? address : simplify(context, address);
    return node_create(context, NODE_SLOT, load->dtype, INTEGER_VALUE(operand - kernel->operands.items), &address, 1);
}

/* One shared node that decides the function. Equal layers share their axes, so theirs are the same. */
static Node *describe(Kernel *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    NodeList parts = {0};
    LIST_PUSH(context->arena, &parts,
              MAKE(context, NODE_LIST, group->rows, group->blocked, make_index(context, group->block)));
    LIST_FOR_EACH (operand, &kernel->operands)
        LIST_PUSH(context->arena, &parts,
                  MAKE(context, NODE_LIST, make_dtype(context, operand->buffer->dtype), buffer_shape(operand->buffer),
                       operand->scratch ? buffer_shape(operand->scratch) : NULL,
                       make_bool(context, operand->parameter)));
    LIST_FOR_EACH (member, &group->members) {
        const Node *stage = (*member)->stage;
        Node *value =
            node_rewrite(context, stage_value(stage), &(Rewriter){skip_load_free, describe_load, NULL, kernel});
        Node *place = make_index(context, find_operand(kernel, *member) - kernel->operands.items);
        LIST_PUSH(
            context->arena, &parts,
            MAKE(context, NODE_LIST, place, stage_axes(stage), address_of(stage), value, stage->operands[STAGE_PLAN]));
    }
    return make_list(context, LIST_ITEMS(&parts));
}

Node *group_function(Graph *graph, const Group *group, size_t last_step, Operands *operands) {
    Kernel kernel = {graph, group, graph->context->node_count, .places.arena = graph->context->arena};
    list_operands(&kernel, last_step);
    *operands = kernel.operands;
    Node *description = describe(&kernel), *function = map_get(&graph->memory->functions, description);
    if (!function)
        map_put(&graph->memory->functions, description, function = create_function(&kernel));
    return function;
}
