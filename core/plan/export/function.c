/* Builds the PRIM_FUNC of a bundle. The axes that a group's members share become one parallel loop over tasks, and
 * each task runs every member for its own rows:
 *
 *     m[i] = max(x[i, k] for k)                  for task in parallel(n):
 *     y[i, j] = x[i, j] - m[i]             ->        m[0] = max(x[task, k] for k)
 *                                                    y[task, j] = x[task, j] - m[0]
 *
 * The function gets variables and buffers of its own, made in a fixed order. Equal layers therefore give equal
 * kernels with equal cache keys, whatever else the module holds. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/export/export.h"

/* A group is a parallel loop over tasks, and a task is a row or a block of rows. Blocks do not straddle runs: a run is
 * the rows of one pass along the group's `blocked` extent. */
typedef struct {
    Graph *graph;
    const Group *group;
    GroupOperands *operands;
    Node *block;                   /* The rows of a whole block. */
    Node *task;                    /* The loop's variable, or 0. */
    Node *run, *start, *row_count; /* The task's block: which run, where in it, and how long. */
    Node *first_row;               /* The task's, as the member in hand counts. */
    Map digits;                    /* The variables that stand for parts of its position, by their values. */
    NodeList statements;           /* Of a task. */
} KernelBuilder;

/* Tasks */

static Node *count_runs(Context *context, const Group *group) {
    return size_quotient(context, group->rows, group->blocked);
}

/* Sets `block`. Returns the statement that names it, if the call works it out. */
static Node *name_block(KernelBuilder *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    kernel->block = make_index(context, group->block);
    if (group->block == 1 || !group->block_rows->variables)
        return NULL;
    kernel->block = make_bounded(context, "block", DTYPE_INDEX, make_index(context, 1), PLUS(kernel->block, 1));
    return MAKE(context, NODE_BIND, kernel->block, group->block_rows);
}

static Node *count_blocks_in_run(const KernelBuilder *kernel) {
    return simplify(kernel->graph->context, CEILING_QUOTIENT(kernel->group->blocked, kernel->block));
}

static Node *count_tasks(const KernelBuilder *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    if (group->block == 1)
        return group->rows;
    return simplify(context, TIMES(count_runs(context, group), count_blocks_in_run(kernel)));
}

/* The task's position among extents, from its number there. A digit that takes a division by a symbolic size gets a
 * variable, or the innermost loops would divide again. */
static Node *task_digits(KernelBuilder *kernel, Node *extents, Node *number) {
    Context *context = kernel->graph->context;
    Node *digits = unflatten_offset(context, extents, number);
    for (size_t i = 0; i < digits->count && extents->variables && !kernel->graph->machine->is_gpu; i++) {
        Node *digit = digits->operands[i], *variable = map_get(&kernel->digits, digit);
        if (!node_is_in(digit, KINDS_DIVISION))
            continue;
        if (!variable) {
            map_put(&kernel->digits, digit, variable = make_axis(context, "digit", extents->operands[i]));
            LIST_PUSH(context->arena, &kernel->statements, MAKE(context, NODE_BIND, variable, digit));
        }
        digits = node_with(context, digits, i, variable);
    }
    return digits;
}

/* Whether a run is sure to have a whole block. Short rows go several at a time only if there are many. */
static bool fits_in_run(const Group *group) {
    return !group->block_rows->variables ? group->blocked->kind == NODE_INTEGER
                                         : group->block_rows->kind == NODE_SELECT;
}

/* The stages would each work it out again. */
static Node *name_start(KernelBuilder *kernel, Node *start) {
    Context *context = kernel->graph->context;
    if (!kernel->block->variables)
        return start;
    Node *variable = make_axis(context, "start", kernel->group->blocked);
    LIST_PUSH(context->arena, &kernel->statements, MAKE(context, NODE_BIND, variable, start));
    return variable;
}

/* The last block steps back over its neighbour if it can, and is cut short otherwise. */
static void place_task(KernelBuilder *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    if (group->block == 1)
        return;
    Node *block = kernel->row_count = kernel->block;
    Node *counts = MAKE(context, NODE_LIST, count_runs(context, group), count_blocks_in_run(kernel));
    Node *digits = task_digits(kernel, counts, kernel->task);
    Node *start = TIMES(item_of(digits, 1), block);
    if (fits_in_run(group)) {
        start = name_start(kernel, simplify(context, LEAST(start, MINUS(group->blocked, block))));
    } else {
        Node *left = MINUS(group->blocked, start);
        kernel->row_count = simplify(context, LEAST(left, block));
    }
    kernel->run = item_of(digits, 0);
    kernel->start = simplify(context, start);
}

/* The row at which the task's block begins, given the number of its run. */
static Node *block_start(const KernelBuilder *kernel, Node *run) {
    return PLUS(TIMES(run, kernel->group->blocked), kernel->start);
}

/* A LIST: where the task begins along each of a member's shared axes, whose extents are given. */
static Node *task_position(KernelBuilder *kernel, Node *extents) {
    Context *context = kernel->graph->context;
    if (kernel->group->block == 1)
        return task_digits(kernel, extents, kernel->task);
    size_t last = extents->count - 1;
    Node *runs = size_quotient(context, extents->operands[last], kernel->group->blocked);
    Node *digits = task_digits(kernel, node_with(context, extents, last, runs), kernel->run);
    return node_with(context, digits, last, block_start(kernel, digits->operands[last]));
}

/* Stages */

/* What the axes of a member's stage become in the kernel. */
typedef struct {
    NodeList old, replacements;
} AxisMapping;

static Node *renamed(Context *context, const AxisMapping *mapping, Node *node) {
    return node_substitute(context, node, mapping->old.items, LIST_ITEMS(&mapping->replacements));
}

static Node *renew_axis(Context *context, AxisMapping *mapping, Node *axis) {
    Node *extent = simplify(context, renamed(context, mapping, axis_extent(axis)));
    Node *fresh = make_axis(context, axis->name, extent);
    LIST_PUSH(context->arena, &mapping->old, axis);
    LIST_PUSH(context->arena, &mapping->replacements, fresh);
    return fresh;
}

/* The first `shared` axes give way to the task's position. Sets `first_row` too. */
static AxisMapping pin_shared_axes(KernelBuilder *kernel, const Node *axes, size_t shared) {
    Context *context = kernel->graph->context;
    AxisMapping mapping = {0};
    Node *leading = make_list(context, axes->operands, shared);
    node_list_append(context, &mapping.old, leading);
    Node *extents = extents_of(context, leading), *position = task_position(kernel, extents);
    node_list_append(context, &mapping.replacements, position);
    kernel->first_row = flatten_indices(context, extents, position->operands);
    return mapping;
}

/* Returns the stage in terms of the task and of new axes. */
static Node *localize(KernelBuilder *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    Node *stage = member->stage, *axes = stage_axes(stage);
    size_t shared = kernel->group->rows ? group_shared_axes(context, kernel->group, member) : 0;
    AxisMapping mapping = pin_shared_axes(kernel, axes, shared);
    NodeList own = {0};
    if (kernel->group->block > 1) {
        Node *row = make_axis(context, "row", kernel->row_count), **last = &mapping.replacements.items[shared - 1];
        *last = PLUS(*last, row);
        LIST_PUSH(context->arena, &own, row);
    }
    for (size_t i = shared; i < axes->count; i++)
        LIST_PUSH(context->arena, &own, renew_axis(context, &mapping, axes->operands[i]));
    NodeList reductions = node_collect(context, stage, NODE_REDUCE);
    LIST_FOR_EACH (reduce, &reductions)
        NODE_FOR_EACH (axis, reduce_axes(*reduce))
            renew_axis(context, &mapping, *axis);
    stage = node_with(context, stage, STAGE_AXES, make_list(context, LIST_ITEMS(&own)));
    return renamed(context, &mapping, stage);
}

static const GroupOperand *loaded_operand(const KernelBuilder *kernel, const Node *load) {
    return operands_find(kernel->operands, graph_source(kernel->graph, load));
}

/* An address in a value, as one in its operand's buffer. */
static Node *own_address(const KernelBuilder *kernel, const GroupOperand *operand, Node *address) {
    Context *context = kernel->graph->context;
    Node *start = operand->row_length ? TIMES(kernel->first_row, operand->row_length) : operand->start;
    return simplify(context, MINUS(address, start));
}

static Node *redirect_load(void *state, Node *load) {
    const KernelBuilder *kernel = state;
    const GroupOperand *operand = loaded_operand(kernel, load);
    Node *address = own_address(kernel, operand, address_of(load));
    return make_load(kernel->graph->context, operand->buffer, &address, 1);
}

static Node *export_stage(KernelBuilder *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    Node *stage = rewrite_loads(context, localize(kernel, member), redirect_load, kernel);
    const GroupOperand *result = operands_find(kernel->operands, member);
    Node *address = own_address(kernel, result, address_of(stage));
    stage = node_with(context, stage, STAGE_INDICES, make_list(context, &address, 1));
    return simplify(context, node_with(context, stage, STAGE_BUFFER, result->buffer));
}

/* The function */

/* The address of the task's rows: in the scratch if their `size` fits it, and otherwise in the parameter. */
static Node *choose_rows(const KernelBuilder *kernel, const GroupOperand *operand, Node *size) {
    Context *context = kernel->graph->context;
    Node *row = kernel->group->block == 1 ? kernel->task : block_start(kernel, kernel->run);
    Node *offset = simplify(context, TIMES(row, operand->row_length));
    Node *in_parameter = MATH(ADDRESS_OF, make_load(context, operand->parameter, &offset, 1));
    Node *fits = AT_MOST(size, item_of(buffer_shape(operand->scratch), 0));
    return SELECT(fits, make_data(context, operand->scratch), in_parameter);
}

/* Returns the statements that define the buffer of an operand with scratch. */
static Node *declare_rows(const KernelBuilder *kernel, GroupOperand *operand) {
    Context *context = kernel->graph->context;
    Node *allocation = MAKE(context, NODE_ALLOCATE, operand->scratch);
    operand->buffer = operand->scratch;
    if (!operand->parameter)
        return allocation;
    Node *size = TIMES(operand->row_length, kernel->block);
    Node *pointer = make_variable(context, "rows", DTYPE_HANDLE);
    Node *binding = MAKE(context, NODE_BIND, pointer, choose_rows(kernel, operand, size));
    Node *rows = make_buffer(context, NULL, operand->scratch->dtype, make_shape(context, &size, 1));
    operand->buffer = node_with(context, rows, BUFFER_DATA, pointer);
    return make_sequence(context, NODES(allocation, binding, MAKE(context, NODE_DECLARE, operand->buffer)));
}

static Node *loop_over_tasks(const KernelBuilder *kernel, Node *body) {
    Context *context = kernel->graph->context;
    const Machine *machine = kernel->graph->machine;
    if (machine->is_gpu)
        return make_loop(context, LOOP_PARALLEL, kernel->task, body);
    Node *cycles = make_float(context, DTYPE_FLOAT(32), 0);
    LIST_FOR_EACH (member, &kernel->group->members)
        cycles = PLUS(cycles, count_cycles(context, machine, (*member)->stage));
    /* Threads would also have to pass a recurrent state to each other on every step. */
    return make_shared_loops(context, &kernel->task, 1,
                             group_last(kernel->group)->traits.is_gate ? TIMES(cycles, 0.5) : cycles, body);
}

static Node *export_body(KernelBuilder *kernel) {
    Context *context = kernel->graph->context;
    const Group *group = kernel->group;
    bool has_rows = group->rows && !node_is_integer(group->rows, 1);
    Node *naming = name_block(kernel);
    kernel->task = has_rows ? make_axis(context, "task", count_tasks(kernel)) : make_index(context, 0);
    place_task(kernel);
    LIST_FOR_EACH (operand, &kernel->operands->list)
        if (operand->scratch && group_has(group, operand->value))
            LIST_PUSH(context->arena, &kernel->statements, declare_rows(kernel, operand));
    LIST_FOR_EACH (member, &group->members)
        LIST_PUSH(context->arena, &kernel->statements, export_stage(kernel, *member));
    Node *body = make_sequence(context, LIST_ITEMS(&kernel->statements));
    return has_rows ? make_sequence(context, NODES(naming, loop_over_tasks(kernel, body))) : body;
}

static KernelBuilder start_group(Graph *graph, const Group *group, GroupOperands *operands) {
    return (KernelBuilder){graph, group, operands, .digits.arena = graph->context->arena};
}

/* Variables that are older than `first_serial` are the caller's. */
static Node *make_function(Context *context, const GroupOperands *operands, Node *body, uint32_t first_serial) {
    NodeList parameters = {0};
    LIST_FOR_EACH (operand, &operands->list)
        if (operand->parameter)
            LIST_PUSH(context->arena, &parameters, operand->parameter);
    Node *whole = MAKE(context, NODE_LIST, make_list(context, LIST_ITEMS(&parameters)), body);
    NodeList variables = node_collect(context, whole, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if ((*variable)->serial < first_serial)
            LIST_PUSH(context->arena, &parameters, *variable);
    return make_prim_func(context, make_list(context, LIST_ITEMS(&parameters)), body);
}

static Node *create_function(Graph *graph, const Bundle *bundle, GroupOperands *operands) {
    Context *context = graph->context;
    uint32_t first_serial = context->node_count;
    NodeList bodies = {0};
    LIST_FOR_EACH (group, &bundle->groups) {
        KernelBuilder kernel = start_group(graph, group, operands);
        LIST_PUSH(context->arena, &bodies, export_body(&kernel));
    }
    Node *function = make_function(context, operands, make_sequence(context, LIST_ITEMS(&bodies)), first_serial);
    if (bodies.count == 1)
        return function;
    size_t length = bundle->has_prologue ? statements_of(context, bodies.items[0])->count : 0;
    return node_with(context, function, FUNCTION_ATTRIBUTES,
                     make_entry(context, NULL, ATTRIBUTE_PROLOGUE, make_index(context, (int64_t)length)));
}

/* A description is a shared node that holds all that decides a function, so equal bundles build theirs only once. */

static int64_t place_of(const KernelBuilder *kernel, const GroupOperand *operand) {
    return operand - kernel->operands->list.items;
}

static Node *describe_load(void *state, Node *load) {
    const KernelBuilder *kernel = state;
    Context *context = kernel->graph->context;
    const GroupOperand *operand = loaded_operand(kernel, load);
    Node *address = MINUS(address_of(load), operand->start);
    if (!address->summary && !node_is_integer(operand->start, 0))
        address = simplify(context, address);
    return node_create(context, NODE_SLOT, load->dtype, INTEGER_VALUE(place_of(kernel, operand)), &address, 1);
}

static Node *describe_operand(Context *context, const GroupOperand *operand) {
    Node *dtype = make_dtype(context, operand->buffer->dtype), *is_passed = make_bool(context, operand->parameter);
    Node *scratch = operand->scratch ? buffer_shape(operand->scratch) : NULL;
    return MAKE(context, NODE_LIST, dtype, buffer_shape(operand->buffer), scratch, is_passed);
}

static Node *describe_member(KernelBuilder *kernel, const Value *member) {
    Context *context = kernel->graph->context;
    const Node *stage = member->stage;
    Node *value = rewrite_loads(context, stage_value(stage), describe_load, kernel);
    Node *place = make_index(context, place_of(kernel, operands_find(kernel->operands, member)));
    return MAKE(context, NODE_LIST, place, stage_axes(stage), address_of(stage), value, stage->operands[STAGE_PLAN]);
}

static Node *describe(Graph *graph, const Bundle *bundle, GroupOperands *operands) {
    Context *context = graph->context;
    NodeList parts = {0};
    LIST_FOR_EACH (operand, &operands->list)
        LIST_PUSH(context->arena, &parts, describe_operand(context, operand));
    LIST_FOR_EACH (group, &bundle->groups) {
        KernelBuilder kernel = start_group(graph, group, operands);
        Node *tasks = MAKE(context, NODE_LIST, group->rows, group->blocked, make_index(context, group->block));
        LIST_PUSH(context->arena, &parts, tasks);
        LIST_FOR_EACH (member, &group->members)
            LIST_PUSH(context->arena, &parts, describe_member(&kernel, *member));
    }
    return make_list(context, LIST_ITEMS(&parts));
}

Node *bundle_function(Graph *graph, const Bundle *bundle, GroupOperands *operands) {
    Node *description = describe(graph, bundle, operands), *function = map_get(&graph->shared->functions, description);
    if (!function) {
        function = create_function(graph, bundle, operands);
        map_put(&graph->shared->functions, description, function);
    }
    return function;
}
