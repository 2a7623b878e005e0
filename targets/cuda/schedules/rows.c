/* Several stages in one launch. A block takes one row through all of them, with its temporaries in shared memory and a
 * barrier after each stage. For a softmax:
 *
 *     for row in parallel(n):                block = row
 *         top = max(x[row, k])         =>    the threads share k, and combine their maxima;  barrier
 *         total = sum(exp(...))              the same for the sum;  barrier
 *         y[row, j] = exp(...) / total       the threads share j
 */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/teams.h"

#include <math.h>

enum {
    LONGEST_SERIAL_ROW = 8,
    USUAL_ROW_THREADS = 256, /* At most, unless rows are too few to fill the GPU. */
    TERMS_PER_THREAD = 4,
    MOST_SMALL_TERMS = 1 << 16, /* One block does this much in the time that a launch takes. */
    MOST_SMALL_BYTES = 32 << 10,
};

static double count_terms(Context *context, Node *stage) {
    Node *reduce = next_reduction(context, stage_value(stage));
    double points = estimate_points(context, stage_axes(stage));
    if (reduce && is_short_window(context, stage_in_store_order(context, stage), reduce))
        return points * fmin(TERMS_PER_THREAD, (double)estimate_size(context, reduction_length(context, reduce)));
    return points * (reduce ? (double)estimate_size(context, reduction_length(context, reduce)) : 1);
}

/* NULL unless the stage turns a tensor over. */
static Node *turn_in_block(Context *context, Node *stage, Node *thread) {
    StageRuns runs = turn_stage(context, stage);
    if (!runs.stage)
        return NULL;
    Node *points = count_points(context, stage_axes(stage));
    Node *round =
        make_axis(context, "round", count_pieces(context, points, axis_extent(thread)->value.integer * runs.lanes));
    Node *body = compute_run(context, runs, PLUS(TIMES(round, axis_extent(thread)), thread));
    return body ? make_loop(context, LOOP_SERIAL, round, body) : NULL;
}

/* The block goes through the points in rounds, which must not overtake each other in a reduction's shared memory. */
static Node *schedule_in_block(Context *context, Node *stage, Node *thread) {
    stage = stage_in_store_order(context, stage);
    Node *turned = turn_in_block(context, stage, thread);
    if (turned)
        return turned;
    Node *reduce = next_reduction(context, stage_value(stage)), *points = count_points(context, stage_axes(stage));
    stage = reduce ? turn_reduction(context, stage, reduce) : stage;
    Teams teams = {1, axis_extent(thread)->value.integer, !reduce || runs_along(context, stage, reduce), 1};
    bool has_teams = reduce && !is_short_window(context, stage, reduce);
    while (has_teams && teams.size < teams.threads && teams.size * 2 * estimate_size(context, points) <= teams.threads)
        teams.size *= 2;
    Node *round = make_axis(context, "round", count_pieces(context, points, teams.threads / teams.size));
    Node *barrier = teams.size > 1 && !node_is_integer(axis_extent(round), 1) ? make_barrier(context) : NULL;
    Node *body = make_sequence(context, NODES(compute_by_teams(context, stage, teams, thread, round), barrier));
    return make_loop(context, LOOP_SERIAL, round, body);
}

/* The most terms of any stage; 0 unless all statements are STAGEs and ALLOCATEs. */
static double widest_stage(Context *context, const Node *body) {
    double widest = 0;
    NODE_FOR_EACH (item, body) {
        if ((*item)->kind != NODE_STAGE && (*item)->kind != NODE_ALLOCATE)
            return 0;
        widest = (*item)->kind == NODE_STAGE ? fmax(widest, count_terms(context, *item)) : widest;
    }
    return widest;
}

Node *compute_in_block(Context *context, Node *body, Node *thread) {
    Code code = {.context = context};
    body = statements_of(context, body);
    for (size_t i = 0; i < body->count; i++) {
        Node *buffer = body->operands[i]->operands[ACCESS_BUFFER];
        context->location = body->operands[i]->location;
        if (body->operands[i]->kind == NODE_ALLOCATE) {
            body = node_replace(context, body, buffer,
                                node_with(context, buffer, BUFFER_SCOPE, make_string(context, "shared")));
            code_add(&code, body->operands[i]);
        } else {
            code_add(&code, schedule_in_block(context, body->operands[i], thread));
            code_add(&code, i + 1 < body->count ? make_barrier(context) : NULL);
        }
    }
    return code_sequence(&code);
}

static Node *launch_rows(Context *context, Node *row, Node *body) {
    double widest = widest_stage(context, body);
    int64_t threads = WARP_SIZE;
    int64_t most = estimate_size(context, axis_extent(row)) < BUSY_BLOCKS / 4 ? MOST_THREADS : USUAL_ROW_THREADS;
    while (threads < most && (double)(threads * TERMS_PER_THREAD) < widest)
        threads *= 2;
    Node *thread = make_axis(context, "thread", make_index(context, threads));
    return make_launch(context, row, thread, compute_in_block(context, body, thread));
}

Node *launch_one_block(Context *context, Node *body) {
    return launch_rows(context, make_axis(context, "row", make_index(context, 1)), body);
}

Node *schedule_rows(Context *context, Node *loop) {
    Node *body = statements_of(context, loop->operands[FOR_BODY]);
    if (widest_stage(context, body) <= LONGEST_SERIAL_ROW)
        return NULL;
    Node *row = make_axis(context, "row", simplify(context, loop_trips(loop)));
    return launch_rows(context, row, node_replace(context, body, loop->operands[FOR_VARIABLE], loop_value(loop, row)));
}

static WalkStep find_symbolic_size(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_VARIABLE && !node_is(axis_extent(node), NODE_INTEGER) ? WALK_ABORT : WALK_CONTINUE;
}

Node *schedule_small(Context *context, Node *body) {
    if (body->kind != NODE_SEQUENCE || node_collect(context, body, NODE_STAGE).count < 2 ||
        !node_walk(context, body, find_symbolic_size, NULL))
        return NULL;
    double widest = widest_stage(context, body), bytes = 0;
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    LIST_FOR_EACH (allocation, &allocations) {
        const Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER];
        bytes += (double)bounds_of(context, make_product(context, buffer_shape(buffer))).high *
                 (double)dtype_bytes(buffer->dtype);
    }
    if (widest < 1 || widest > MOST_SMALL_TERMS || bytes > MOST_SMALL_BYTES)
        return NULL;
    return launch_one_block(context, body);
}
