/* A schedule declares its scratch buffers at the top and at full size, even if each trip of a parallel loop fills and
 * uses a part for itself. Such a buffer moves into the loop, and shrinks to the part that one trip touches. */
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

/* A larger buffer stays where it is if the trips do not meet in it. */
enum { SMALL_BYTES = 64 * 1024 };

/* The indices `start` up to `start + size` of one dimension; all of them if `start` is NULL. */
typedef struct {
    Node *start;
    int64_t size;
} Window;

typedef struct {
    Context *context;
    Node *buffer, *shrunk;
    NodeList accesses, inner_variables;
    bool escapes; /* The buffer is used other than by its elements. */
    Window windows[MAXIMUM_RANK];
} Scratch;

static WalkStep survey(void *state, Node *node) {
    Scratch *scratch = state;
    if (node->kind == NODE_FOR || node->kind == NODE_BIND || node->kind == NODE_LET)
        LIST_PUSH(scratch->context->arena, &scratch->inner_variables, node->operands[0]);
    if (is_access_to(node, scratch->buffer))
        LIST_PUSH(scratch->context->arena, &scratch->accesses, node);
    else if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        scratch->escapes |= is_access_to(node->operands[0], scratch->buffer);
    else
        scratch->escapes |= node_index_of(node, scratch->buffer) >= 0;
    return WALK_CONTINUE;
}

static Node *index_of(Context *context, const Node *access, size_t dimension) {
    return make_cast(context, DTYPE_INDEX, access->operands[access_first_index(access) + dimension]);
}

static Window find_window(const Scratch *scratch, size_t dimension) {
    Context *context = scratch->context;
    Node *base = index_of(context, scratch->accesses.items[0], dimension);
    for (size_t i = scratch->inner_variables.count; i--;) {
        Node *variable = scratch->inner_variables.items[i];
        if (dtype_is_integer(variable->dtype))
            base = lower_specialize(context, base, variable, make_integer(context, variable->dtype, 0));
    }
    Bounds reach = {INT64_MAX, INT64_MIN};
    LIST_FOR_EACH (access, &scratch->accesses) {
        Node *index = index_of(context, *access, dimension);
        if (index->summary || index->dtype.lanes > 1)
            return (Window){0};
        Bounds bounds = bounds_of(context, simplify(context, make_subtract(context, index, base)));
        reach = join_bounds(reach, bounds);
    }
    LIST_FOR_EACH (variable, &scratch->inner_variables)
        if (node_uses(context, base, *variable))
            return (Window){0};
    int64_t size = bounds_of(context, buffer_shape(scratch->buffer)->operands[dimension]).high;
    if (reach.low < INT32_MIN || reach.high > INT32_MAX || reach.high - reach.low + 1 >= size)
        return (Window){0};
    return (Window){simplify(context, make_with_integer(context, NODE_ADD, base, reach.low)),
                    reach.high - reach.low + 1};
}

/* Fills in the windows, and the buffer that holds just them. */
static void shrink(Scratch *scratch) {
    Context *context = scratch->context;
    Node *shape = buffer_shape(scratch->buffer);
    for (size_t i = 0; i < shape->count; i++) {
        scratch->windows[i] = find_window(scratch, i);
        if (scratch->windows[i].start)
            shape = node_with(context, shape, i, make_index(context, scratch->windows[i].size));
    }
    scratch->shrunk = make_buffer(context, scratch->buffer->name, scratch->buffer->dtype, shape);
    scratch->shrunk = node_with(context, scratch->shrunk, BUFFER_SCOPE, scratch->buffer->operands[BUFFER_SCOPE]);
}

static bool trips_are_apart(const Scratch *scratch, Node *variable) {
    for (size_t i = 0; i < buffer_shape(scratch->buffer)->count; i++) {
        Window window = scratch->windows[i];
        Node *stride = window.start ? stride_of(scratch->context, window.start, variable) : NULL;
        if (node_is(stride, NODE_INTEGER) &&
            (stride->value.integer >= window.size || stride->value.integer <= -window.size))
            return true;
    }
    return false;
}

static Node *redirect(void *state, Node *node) {
    const Scratch *scratch = state;
    Context *context = scratch->context;
    if (!is_access_to(node, scratch->buffer))
        return node;
    for (size_t i = 0; i < buffer_shape(scratch->buffer)->count; i++)
        if (scratch->windows[i].start) {
            Node *index = make_subtract(context, index_of(context, node, i), scratch->windows[i].start);
            node = node_with(context, node, access_first_index(node) + i, simplify(context, index));
        }
    return node_with(context, node, LOAD_BUFFER, scratch->shrunk);
}

/* If the loop is `repeated`, one of its runs may leave values for the next, so the buffer cannot move. */
static Node *give_to_loop(Context *context, Node *loop, Node *buffer, bool repeated) {
    Scratch scratch = {.context = context, .buffer = buffer};
    Node *body = loop->operands[FOR_BODY];
    node_walk(context, body, survey, &scratch);
    if (scratch.escapes || !scratch.accesses.count)
        return loop;
    shrink(&scratch);
    bool is_small = bounds_of(context, make_product(context, buffer_shape(scratch.shrunk))).high <=
                    SMALL_BYTES / dtype_bytes(buffer->dtype);
    if (repeated || (!is_small && trips_are_apart(&scratch, loop->operands[FOR_VARIABLE])))
        return trips_are_apart(&scratch, loop->operands[FOR_VARIABLE]) ? loop : make_serial(context, loop);
    body = lower_each(context, body, redirect, &scratch);
    context->location = loop->location;
    return node_with(context, loop, FOR_BODY,
                     make_sequence(context, NODES(MAKE(context, NODE_ALLOCATE, scratch.shrunk), body)));
}

/* Follows the one statement that uses the buffer, from operand `first` on, down to a parallel loop. */
static Node *sink(Context *context, Node *statement, size_t first, Node *buffer, bool repeated) {
    size_t user = 0, users = 0;
    for (size_t i = first; i < statement->count && users < 2; i++)
        if (node_uses(context, statement->operands[i], buffer)) {
            user = i;
            users++;
        }
    if (users != 1 || !is_statement(statement->operands[user]))
        return statement;
    if (statement->kind == NODE_FOR && statement->value.integer == LOOP_PARALLEL)
        return give_to_loop(context, statement, buffer, repeated);
    repeated |= statement->kind == NODE_WHILE ||
                (statement->kind == NODE_FOR && !node_is_integer(statement->operands[FOR_EXTENT], 1));
    return node_with(context, statement, user, sink(context, statement->operands[user], 0, buffer, repeated));
}

static Node *sink_allocations(void *state, Node *node) {
    Context *context = state;
    for (size_t i = 0; node->kind == NODE_SEQUENCE && i < node->count; i++) {
        Node *buffer = node->operands[i]->kind == NODE_ALLOCATE ? node->operands[i]->operands[0] : NULL;
        if (!buffer || buffer->operands[BUFFER_DATA] || buffer->summary)
            continue;
        Node *sunk = sink(context, node, i + 1, buffer, false);
        Node *without = node_with(context, sunk, i, make_nothing(context));
        node = node_uses(context, without, buffer) ? sunk : without;
    }
    return node;
}

Node *lower_private_buffers(Context *context, Node *function) {
    NodeList loops = node_collect(context, function, NODE_FOR);
    LIST_FOR_EACH (loop, &loops)
        if ((*loop)->value.integer == LOOP_PARALLEL)
            return lower_each(context, function, sink_allocations, context);
    return function;
}
