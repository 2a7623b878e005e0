/* The choice of a stage's schedule, and those that are not tiled: a thread for each point of an elementwise stage, and
 * up to a block for a long sum. Adjacent threads are given adjacent elements. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/updates.h"
#include "core/plan/attention/attention.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/teams.h"

#include <math.h>

enum {
    BLOCK_THREADS = 128,
    RAGGED_THREADS = 32,
    BUSY_THREADS = BUSY_BLOCKS * 512, /* With fewer than this, a GPU waits for its memory. */
    LONGEST_SHARE = 128,              /* Past this, idle multiprocessors are worth splitting a reduction. */
};

/* How many points of the widest of its accesses one instruction can move. */
static int widest_lanes(Context *context, const Node *stage) {
    int64_t widest = integer_maximum(dtype_bytes(stage_value(stage)->dtype), 2);
    NodeList loads = loads_in(context, stage_value(stage));
    LIST_FOR_EACH (load, &loads)
        widest = integer_maximum(widest, dtype_bytes((*load)->dtype));
    return (int)(WIDEST_ACCESS / widest);
}

/* Of a stage with no reduction. NULL unless it gains from runs, and its points come in whole ones. */
static Node *schedule_runs(Context *context, Node *stage) {
    StageRuns runs = turn_stage(context, stage);
    if (!runs.stage && estimate_points(context, stage_axes(stage)) >= BUSY_THREADS)
        runs = (StageRuns){stage, widest_lanes(context, stage)};
    if (!runs.stage)
        return NULL;
    Node *points = count_points(context, stage_axes(stage));
    Node *block = make_axis(context, "block", count_pieces(context, points, (int64_t)BLOCK_THREADS * runs.lanes));
    Node *thread = make_axis(context, "thread", make_index(context, BLOCK_THREADS));
    Node *body = compute_run(context, runs, PLUS(TIMES(block, BLOCK_THREADS), thread));
    return body ? make_launch(context, block, thread, body) : NULL;
}

/* A team grows while the GPU has idle threads and each member still has enough terms. If terms are adjacent in memory,
 * so are a team's threads. Otherwise several teams lie `abreast`, so that a warp reads 32 adjacent points. */
static Teams choose_teams(Context *context, const Node *stage, Node *reduce) {
    Teams teams = {1, BLOCK_THREADS, true, 1};
    int64_t length = reduce ? estimate_size(context, reduction_length(context, reduce)) : 0;
    if (length / 2 < SHORTEST_SHARE || is_short_window(context, stage, reduce))
        return teams;
    teams.is_adjacent = runs_along(context, stage, reduce);
    teams.width = choose_width(context, stage, reduce, teams.is_adjacent);
    double count = estimate_points(context, stage_axes(stage)) / (double)teams.width;
    int64_t run = teams.is_adjacent ? choose_run(context, stage, reduce) : 1;
    int64_t abreast = teams.is_adjacent ? 1 : WARP_SIZE / teams.width;
    while (teams.is_adjacent && teams.size < WARP_SIZE && teams.size * 2 * integer_maximum(run, 2) <= length)
        teams.size *= 2;
    while (teams.size < MOST_THREADS / abreast && count * (double)teams.size < BUSY_THREADS &&
           teams.size * 2 * integer_maximum(run, SHORTEST_SHARE) <= length)
        teams.size *= 2;
    teams.threads = integer_maximum(teams.size * abreast, BLOCK_THREADS);
    return teams;
}

static int64_t choose_parts(Context *context, const Node *stage, const Node *reduce, Teams teams) {
    Node *length = reduction_length(context, reduce);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (node_uses(context, length, *axis))
            return 1;
    double blocks =
        ceil(estimate_points(context, stage_axes(stage)) * (double)teams.size / (double)(teams.threads * teams.width));
    double share = (double)estimate_size(context, length) / (double)teams.size;
    if (share <= LONGEST_SHARE || blocks < 1 || blocks >= BUSY_BLOCKS)
        return 1;
    return (int64_t)fmin(ceil(2 * BUSY_BLOCKS / blocks), share / SHORTEST_SHARE);
}

static Node *count_team_blocks(Context *context, const Node *stage, Teams teams) {
    return count_pieces(context, count_points(context, stage_axes(stage)), teams.threads / teams.size * teams.width);
}

static Node *schedule_teams(Context *context, Node *stage, Teams teams) {
    Node *block = make_axis(context, "block", count_team_blocks(context, stage, teams));
    Node *thread = make_axis(context, "thread", make_index(context, teams.threads));
    return make_launch(context, block, thread, compute_by_teams(context, stage, teams, thread, block));
}

/* Cuts the axis with the longest steps among those that are long enough, or else the longest. */
static Cut choose_cut(Context *context, const Node *reduce, int64_t count) {
    Node *axes = order_axes(context, reduce_axes(reduce), reduce_source(reduce)), *best = NULL;
    int64_t most = 0;
    NODE_FOR_EACH (axis, axes) {
        int64_t possible = integer_minimum(estimate_size(context, axis_extent(*axis)), count);
        if (!best || possible > most) {
            best = *axis;
            most = possible;
        }
    }
    return (Cut){best, make_index(context, integer_maximum(most, 1)), 1};
}

static Node *schedule_in_parts(Context *context, Node *stage, Teams teams, int64_t count) {
    if (stage_plan(stage, PLAN_VECTOR))
        stage = stage_merge_axes(context, stage);
    Node *reduce = next_reduction(context, stage_value(stage));
    Cut cut = choose_cut(context, reduce, count);
    ReductionParts parts = split_reduction(context, stage, reduce, cut);
    Node *groups = count_team_blocks(context, stage, teams);
    Node *block = make_axis(context, "block", simplify(context, TIMES(groups, cut.count)));
    Node *thread = make_axis(context, "thread", make_index(context, teams.threads));
    Meeting meeting = {thread, QUOTIENT(block, cut.count), groups, cut.count};
    Node *partial = node_with(context, parts.partial, STAGE_AXES, stage_axes(stage));
    partial = at_number(context, partial, MAKE(context, NODE_LIST, parts.part), MODULO(block, cut.count));
    Code code = {.context = context};
    code_add(&code, compute_by_teams(context, partial, teams, thread, meeting.group));
    if (!needs_own_launch(context, &parts))
        code_add(&code,
                 by_last_block(context, meeting, compute_by_teams(context, parts.total, teams, thread, meeting.group)));
    return launch_parts(context, &parts, make_launch(context, block, thread, code_sequence(&code)));
}

/* The host cannot count the points along a ragged axis, so a fixed number of threads take turns at them. */
static Node *schedule_ragged(Context *context, Node *stage, size_t position) {
    Node *axis = stage_axes(stage)->operands[position],
         *turn = make_axis(context, "turn", make_index(context, RAGGED_THREADS));
    Node *step = make_axis(context, "step", CEILING_QUOTIENT(MINUS(axis_extent(axis), turn), RAGGED_THREADS));
    Node *axes = node_with(context, stage_axes(stage), position, turn), *points = count_points(context, axes);
    Node *point = node_with(context, stage, STAGE_AXES, make_list(context, NULL, 0));
    point = node_substitute(context, point, &axis, NODES(PLUS(TIMES(step, RAGGED_THREADS), turn)));
    Node *block = make_axis(context, "block", count_pieces(context, points, BLOCK_THREADS));
    Node *thread = make_axis(context, "thread", make_index(context, BLOCK_THREADS));
    Node *number = PLUS(TIMES(block, BLOCK_THREADS), thread);
    Node *steps = at_number(context, make_loop(context, LOOP_SERIAL, step, store_point(context, point)), axes, number);
    return make_launch(context, block, thread, make_if(context, simplify(context, LESS(number, points)), steps, NULL));
}

Node *schedule_stage(Context *context, Node *stage) {
    context->location = stage->location;
    if (stage_attends(stage))
        return schedule_attention_launch(context, stage);
    for (size_t i = 0; i < stage_axes(stage)->count; i++)
        if (axis_is_ragged(stage_axes(stage)->operands[i]))
            return schedule_ragged(context, stage, i);
    stage = stage_in_store_order(context, stage);
    Node *reduce = next_reduction(context, stage_value(stage));
    Node *special = reduce ? schedule_product(context, stage, reduce) : schedule_runs(context, stage);
    if (special)
        return special;
    stage = reduce ? turn_reduction(context, stage, reduce) : stage;
    Teams teams = choose_teams(context, stage, reduce);
    int64_t parts = reduce ? choose_parts(context, stage, reduce, teams) : 1;
    return parts > 1 ? schedule_in_parts(context, stage, teams, parts) : schedule_teams(context, stage, teams);
}
