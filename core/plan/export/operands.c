/* What a kernel reads and writes: which values are parameters, where in them it starts, and which it keeps to itself.
 * In this kernel, `x` is passed from its element 512 on, and `t` is scratch memory for one task's rows:
 *
 *     t[i, j] = exp(x[8 + i, j])
 *     y[i]    = sum(j < 64: t[i, j])
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/export/export.h"

/* For the rows that a kernel keeps to itself: on a thread's stack, or in a GPU block's shared memory. */
enum { PRIVATE_BYTES = 240 << 10, GPU_PRIVATE_BYTES = 32 << 10 };

/* Set aside for rows of unknown length. Longer ones go to the workspace. */
enum { UNKNOWN_ROWS_BYTES = 96 << 10 };

GroupOperand *operands_find(const GroupOperands *operands, const Value *value) {
    const size_t *place = map_get(&operands->places, value);
    return place ? &operands->list.items[*place] : NULL;
}

static GroupOperand *add_operand(Context *context, GroupOperands *operands, Value *value) {
    size_t place = operands->list.count;
    map_put(&operands->places, value, arena_copy(context->arena, &place, sizeof place));
    Node *shape = MAKE(context, NODE_SHAPE, value_size(context, value_home(value)));
    Node *buffer = make_buffer(context, NULL, value->buffer->dtype, shape);
    LIST_PUSH(context->arena, &operands->list, (GroupOperand){.value = value, .buffer = buffer, .parameter = buffer});
    return &operands->list.items[place];
}

static Node *at_origin(Context *context, const Node *stage, Node *address) {
    NodeList reductions = node_collect(context, stage_value(stage), NODE_REDUCE);
    LIST_FOR_EACH (reduce, &reductions)
        address = at_first_point(context, address, reduce_axes(*reduce));
    return simplify(context, at_first_point(context, address, stage_axes(stage)));
}

/* The least address of a load if that is its first and has a plain form, or else 0. */
static Node *first_address(Context *context, const Value *reader, const Value *source, Node *address) {
    Node *zero = make_index(context, 0);
    bool may_be_late = bounds_of(context, address).low > 0 || value_size(context, source)->variables;
    bool has_plan = reader->stage->operands[STAGE_PLAN];
    if (!may_be_late || !has_plan || address->summary)
        return zero;
    Node *first = at_origin(context, reader->stage, address);
    if (count_divisions(context, first) || bounds_of(context, first).low < 0)
        return zero;
    return prove(context, AT_LEAST(address, first)) ? first : zero;
}

/* The caller adds a slice's start to the pointer, so layers that read their own slices of one tensor share a kernel. */
static void note_start(Context *context, GroupOperand *operand, const Value *reader, Node *address) {
    if (node_is_integer(operand->start, 0))
        return;
    Node *first = first_address(context, reader, operand->value, address);
    if (operand->start)
        first = simplify(context, LEAST(first, operand->start));
    operand->start = first->kind == NODE_MINIMUM ? make_index(context, 0) : first;
}

static void add_inputs(Graph *graph, GroupOperands *operands, const Value *member) {
    Context *context = graph->context;
    NodeList loads = loads_in(context, member->stage);
    LIST_FOR_EACH (load, &loads) {
        Value *source = graph_source(graph, *load);
        GroupOperand *operand = operands_find(operands, source);
        if (!operand)
            operand = add_operand(context, operands, source);
        note_start(context, operand, member, address_of(*load));
    }
}

static bool may_be_private(Context *context, const Group *group, const Value *member) {
    bool is_read_later = member->is_pinned || member->last_read > group->last_step || member == group_last(group);
    if (!group->rows || is_read_later || stage_plan(member->stage, PLAN_WHERE))
        return false;
    return node_is_integer(group->rows, 1) || group_writes_rows(context, group, member);
}

/* Gives the operand scratch for one task's rows if that fits. Returns the bytes that it takes. */
static int64_t make_private(Graph *graph, const Group *group, GroupOperand *operand, int64_t free_bytes) {
    Context *context = graph->context;
    DataType dtype = operand->buffer->dtype;
    Node *length = group_row_length(context, group, operand->value);
    int64_t column_bytes = dtype_bytes(dtype) * group->block, columns = bounds_of(context, length).high;
    if (columns <= free_bytes / column_bytes)
        operand->parameter = NULL;
    else if (length->kind != NODE_INTEGER && free_bytes >= UNKNOWN_ROWS_BYTES && !graph->machine->is_gpu)
        columns = UNKNOWN_ROWS_BYTES / column_bytes;
    else
        return 0;
    Node *shape = MAKE(context, NODE_SHAPE, make_index(context, columns * group->block));
    operand->scratch = make_buffer(context, NULL, dtype, shape);
    operand->row_length = length;
    return columns * column_bytes;
}

static void add_group(Graph *graph, GroupOperands *operands, const Group *group) {
    Context *context = graph->context;
    int64_t free_bytes = graph->machine->is_gpu ? GPU_PRIVATE_BYTES : PRIVATE_BYTES;
    LIST_FOR_EACH (member, &group->members) {
        add_inputs(graph, operands, *member);
        GroupOperand *result = add_operand(context, operands, *member);
        result->start = make_index(context, 0);
        if (may_be_private(context, group, *member))
            free_bytes -= make_private(graph, group, result, free_bytes);
    }
}

GroupOperands bundle_operands(Graph *graph, const Bundle *bundle) {
    GroupOperands operands = {.places.arena = graph->context->arena};
    LIST_FOR_EACH (group, &bundle->groups)
        add_group(graph, &operands, group);
    return operands;
}
