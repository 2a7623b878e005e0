/* Launches a script's own loops, which no schedule understands. A nest of parallel loops gets a thread for each
 * trip, and any other statement gets a single thread:
 *
 *     for i in parallel(n):              i = block * 64 + thread
 *         body(i)                  ->    if i < n: body(i)
 *
 * A buffer that is too large for a thread moves to the device's memory, with a slice for each thread. If the slices
 * would take too much room, fewer threads take several trips each. */
#include "targets/cuda/loops.h"

#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "core/passes/passes.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/lines.h"
#include "targets/cuda/schedules/schedule.h"

enum { LARGEST_LOCAL_BYTES = 1024, SCRATCH_BYTES = 1 << 28, LOOP_THREADS = 64 };

/* The elements of a buffer that is too large for a thread to hold itself; NULL for any other. */
static Node *large_size(Context *context, const Node *buffer) {
    Node *size = simplify(context, make_product(context, buffer_shape(buffer)));
    int64_t most = bounds_of(context, size).high;
    bool is_small = size->kind == NODE_INTEGER && most <= LARGEST_LOCAL_BYTES / dtype_bytes(buffer->dtype);
    if (is_small || buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_DATA])
        return NULL;
    return most <= INT32_MAX ? make_index(context, most) : GREATEST(size, 0);
}

/* The host allocates the large buffers, so it must know their sizes. */
static void check_large_buffers(Context *context, Node *body, const Node *axes) {
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE), inner = node_bound_variables(context, body);
    node_list_append(context, &inner, axes);
    LIST_FOR_EACH (allocation, &allocations) {
        Node *size = large_size(context, (*allocation)->operands[ALLOCATE_BUFFER]);
        LIST_FOR_EACH (variable, &inner)
            if (size && node_uses(context, size, *variable))
                diagnostics_fail(context->diagnostics, (*allocation)->location,
                                 "on a GPU, a size that changes within a kernel needs a constant upper bound");
    }
}

/* A thread for each trip, unless their large buffers would then take too much memory. */
static Node *count_workers(Context *context, Node *body, Node *trips) {
    Node *bytes = make_index(context, 0);
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    LIST_FOR_EACH (allocation, &allocations) {
        Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER], *size = large_size(context, buffer);
        bytes = size ? PLUS(TIMES(size, dtype_bytes(buffer->dtype)), bytes) : bytes;
    }
    if (node_is_integer(bytes, 0))
        return trips;
    Node *room = QUOTIENT(make_index(context, SCRATCH_BYTES), PLUS(bytes, 1));
    return simplify(context, LEAST(trips, PLUS(room, 1)));
}

/* Gives each worker a slice of the device's memory for each large buffer. */
static Node *move_large_buffers(Code *host, Node *body, Node *worker, Node *workers) {
    Context *context = host->context;
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    LIST_FOR_EACH (allocation, &allocations) {
        Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER], *size = large_size(context, buffer);
        if (!size)
            continue;
        Node *slices = code_buffer(host, buffer->name, buffer->dtype, TIMES(size, workers), NULL);
        Node *start = MATH(ADDRESS_OF, element_at(slices, TIMES(size, worker)));
        Node *view = node_with(context, node_with(context, buffer, BUFFER_SCOPE, NULL), BUFFER_DATA, start);
        body = node_replace(context, body, *allocation, MAKE(context, NODE_DECLARE, buffer));
        return move_large_buffers(host, node_replace(context, body, buffer, view), worker, workers);
    }
    return body;
}

static Node *launch_trips(Context *context, const Node *axes, Node *body) {
    check_large_buffers(context, body, axes);
    Node *trips = count_points(context, axes), *workers = count_workers(context, body, trips);
    int64_t threads = integer_minimum(bounds_of(context, workers).high, LOOP_THREADS);
    if (threads < 1)
        return make_nothing(context);
    Node *block = make_axis(context, "block", count_pieces(context, workers, threads));
    Node *thread = make_axis(context, "thread", make_index(context, threads));
    Node *worker = PLUS(TIMES(block, threads), thread),
         *trip = workers == trips ? worker : make_axis(context, "trip", trips);
    body = at_number(context, expand_stages(context, body), axes, trip);
    if (workers != trips)
        body = node_with(context, make_for(context, LOOP_SERIAL, trip, worker, MINUS(trips, worker), body), FOR_STEP,
                         workers);
    Code host = {.context = context};
    body = move_large_buffers(&host, body, worker, workers);
    code_add(&host, make_launch(context, block, thread,
                                make_if(context, simplify(context, LESS(worker, workers)), body, NULL)));
    return code_sequence(&host);
}

Node *launch_serial(Context *context, Node *statement) {
    return launch_trips(context, make_list(context, NULL, 0), statement);
}

bool has_plain_header(Context *context, const Node *statement) {
    if (statement->kind == NODE_IF)
        return !statement->operands[IF_CONDITION]->summary;
    return statement->kind == NODE_FOR && !make_list(context, statement->operands, FOR_BODY)->summary &&
           !body_may_leave(context, statement->operands[FOR_BODY]);
}

bool is_parallel(Context *context, const Node *statement) {
    return statement->kind == NODE_FOR && statement->value.integer == LOOP_PARALLEL &&
           has_plain_header(context, statement);
}

Node *launch_parallel(Context *context, Node *loop) {
    Node *rows = node_collect(context, loop, NODE_STAGE).count ? schedule_rows(context, loop) : NULL;
    if (rows)
        return rows;
    Code axes = {.context = context};
    for (bool is_box = true; is_box && is_parallel(context, loop);) {
        Node *trips = GREATEST(loop_trips(loop), 0);
        Node *axis = make_axis(context, "trip", simplify(context, trips));
        code_add(&axes, axis);
        loop = node_replace(context, loop->operands[FOR_BODY], loop->operands[FOR_VARIABLE], loop_value(loop, axis));
        LIST_FOR_EACH (outer, &axes.statements)
            is_box &= loop->kind == NODE_FOR && !node_uses(context, loop->operands[FOR_EXTENT], *outer);
    }
    Node *box = code_list(&axes);
    Node *scan = schedule_scan(context, box, loop);
    return scan ? scan : launch_trips(context, box, loop);
}
