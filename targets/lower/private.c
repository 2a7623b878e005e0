/* A hand-written schedule declares its scratch buffers at the top and at full size, even if each trip of a parallel
 * loop fills and uses a part for itself. Such a buffer moves into the loop, and shrinks to the part that one trip
 * touches:
 *
 *     Row = alloc_buffer((n, 64))              for i in T.parallel(n):
 *     for i in T.parallel(n):            =>        Row = alloc_buffer((1, 64))
 *         ... Row[i, j] ...                        ... Row[0, j] ...
 *
 * It moves only if no other statement uses it. */
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"
#include "targets/lower/window.h"

/* A larger buffer stays where it is if the trips do not meet in it. */
enum { SMALL_BYTES = 64 * 1024 };

typedef struct {
    Context *context;
    Node *buffer;
    NodeList accesses, inner_variables;
    bool escapes; /* The buffer is used other than by its elements. */
    IndexWindow windows[MAXIMUM_RANK];
} ScratchBuffer;

static WalkStep note_access(void *state, Node *node) {
    ScratchBuffer *scratch = state;
    if (is_access_to(node, scratch->buffer))
        LIST_PUSH(scratch->context->arena, &scratch->accesses, node);
    scratch->escapes |= exposes_buffer(node, scratch->buffer);
    return WALK_CONTINUE;
}

static IndexWindow find_window(const ScratchBuffer *scratch, size_t dimension) {
    Context *context = scratch->context;
    Node *base = access_index(context, scratch->accesses.items[0], dimension);
    for (size_t i = scratch->inner_variables.count; i--;) {
        Node *variable = scratch->inner_variables.items[i];
        if (dtype_is_integer(variable->dtype))
            base = lower_specialize(context, base, variable, make_integer(context, variable->dtype, 0));
    }
    Bounds reach = {INT64_MAX, INT64_MIN};
    LIST_FOR_EACH (access, &scratch->accesses) {
        Node *index = access_index(context, *access, dimension);
        if (index->summary || index->dtype.lanes > 1)
            return (IndexWindow){0};
        Bounds bounds = bounds_of(context, simplify(context, MINUS(index, base)));
        reach = join_bounds(reach, bounds);
    }
    LIST_FOR_EACH (variable, &scratch->inner_variables)
        if (node_uses(context, base, *variable))
            return (IndexWindow){0};
    int64_t size = bounds_of(context, buffer_shape(scratch->buffer)->operands[dimension]).high;
    if (reach.low < INT32_MIN || reach.high > INT32_MAX || reach.high - reach.low + 1 >= size)
        return (IndexWindow){0};
    return (IndexWindow){simplify(context, PLUS(base, reach.low)), reach.high - reach.low + 1};
}

/* Fills in the windows, and returns a buffer that holds just them. */
static Node *shrink(ScratchBuffer *scratch) {
    Context *context = scratch->context;
    const Node *buffer = scratch->buffer;
    for (size_t i = 0; i < buffer_shape(buffer)->count; i++)
        scratch->windows[i] = find_window(scratch, i);
    Node *shrunk = make_buffer(context, buffer->name, buffer->dtype, window_shape(context, buffer, scratch->windows));
    return node_with(context, shrunk, BUFFER_SCOPE, buffer->operands[BUFFER_SCOPE]);
}

static bool trips_are_apart(const ScratchBuffer *scratch, Node *variable) {
    for (size_t i = 0; i < buffer_shape(scratch->buffer)->count; i++) {
        IndexWindow window = scratch->windows[i];
        Node *stride = window.start ? stride_of(scratch->context, window.start, variable) : NULL;
        if (node_is(stride, NODE_INTEGER) &&
            (stride->value.integer >= window.size || stride->value.integer <= -window.size))
            return true;
    }
    return false;
}

/* If the loop is `repeated`, one of its runs may leave values for the next, so the buffer cannot move. */
static Node *give_to_loop(Context *context, Node *loop, Node *buffer, bool repeated) {
    Node *body = loop->operands[FOR_BODY];
    ScratchBuffer scratch = {context, buffer, .inner_variables = node_bound_variables(context, body)};
    node_walk(context, body, note_access, &scratch);
    if (scratch.escapes || !scratch.accesses.count)
        return loop;
    Node *shrunk = shrink(&scratch);
    int64_t most_elements = bounds_of(context, make_product(context, buffer_shape(shrunk))).high;
    bool is_small = most_elements <= SMALL_BYTES / dtype_bytes(buffer->dtype);
    if ((repeated || !is_small) && trips_are_apart(&scratch, loop->operands[FOR_VARIABLE]))
        return loop;
    if (repeated)
        return make_serial(context, loop);
    body = window_redirect(context, body, buffer, shrunk, scratch.windows);
    context->location = loop->location;
    return node_with(context, loop, FOR_BODY,
                     make_sequence(context, NODES(MAKE(context, NODE_ALLOCATE, shrunk), body)));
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
        Node *buffer = node->operands[i]->kind == NODE_ALLOCATE ? node->operands[i]->operands[ALLOCATE_BUFFER] : NULL;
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
