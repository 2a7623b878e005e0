/* Stages that are not tiled. Each point gets a team of threads, which share its reductions: one thread for an
 * elementwise stage, up to a block for a long sum. Adjacent threads are given adjacent elements. */
#include "targets/cuda/schedule.h"

#include <math.h>

enum {
    BLOCK_THREADS = 128,
    BUSY_THREADS = BUSY_BLOCKS * 512, /* With fewer than this, a GPU waits for its memory. */
    SHORTEST_SHARE = 8,               /* Of a reduction, for a thread. */
    LONGEST_SHARE = 128,              /* Past this, idle multiprocessors are worth a second launch. */
    LONGEST_SERIAL_ROW = 8,
    MOST_ROW_THREADS = 256,
};

/* Reductions that a team can share */

typedef struct {
    Context *context;
    Map inner; /* The axes of all of the value's reductions. */
    Node *found;
} Search;

/* Whether `node` uses an axis of a reduction that is not inside it. */
static bool uses_outer_axis(const Search *search, Node *node) {
    Context *context = search->context;
    NodeList variables = node_collect(context, node, NODE_VARIABLE),
             reductions = node_collect(context, node, NODE_REDUCE);
    LIST_FOR_EACH (variable, &variables) {
        bool is_outer = map_get(&search->inner, *variable);
        LIST_FOR_EACH (reduce, &reductions)
            is_outer &= node_index_of((*reduce)->operands[REDUCE_AXES], *variable) < 0;
        if (is_outer)
            return true;
    }
    return false;
}

static void consider_reduction(void *state, Node *node) {
    Search *search = state;
    if (search->found || node->kind != NODE_REDUCE || uses_outer_axis(search, node))
        return;
    NODE_FOR_EACH (axis, node->operands[REDUCE_AXES])
        if (axis_extent(*axis)->summary || uses_outer_axis(search, axis_extent(*axis)))
            return;
    search->found = node;
}

/* The innermost REDUCE over a box that every evaluation of the value needs once; or NULL. */
static Node *next_reduction(Context *context, Node *value) {
    Search search = {context, {.arena = context->arena}, NULL};
    NodeList reductions = node_collect(context, value, NODE_REDUCE);
    LIST_FOR_EACH (reduce, &reductions)
        NODE_FOR_EACH (axis, (*reduce)->operands[REDUCE_AXES])
            map_put(&search.inner, *axis, *axis);
    for_each_evaluated(context, value, true, consider_reduction, &search);
    return search.found;
}

/* A negative extent is an empty one. */
static Node *length_of(Context *context, const Node *reduce) {
    Node *length = NUMBER(1);
    NODE_FOR_EACH (axis, reduce->operands[REDUCE_AXES])
        length = make_multiply(context, length, make_with_integer(context, NODE_MAXIMUM, axis_extent(*axis), 0));
    return simplify(context, length);
}

/* The reduction of only those terms whose number is `position`, as `step` goes through its values, and for which the
 * condition holds. It starts from the identity. */
static Node *reduce_some(Context *context, const Node *reduce, Node *step, Node *position, Node *condition) {
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Node *source = reduce->operands[REDUCE_SOURCE];
    source = at_number(context, source, order_axes(context, reduce->operands[REDUCE_AXES], source), position);
    condition = make_and(context, condition, BELOW(position, length_of(context, reduce)));
    source = make_if_then_else(context, condition, source, make_identity(context, combiner, reduce->dtype));
    return make_reduce(context, combiner, MAKE(context, NODE_LIST, step), source);
}

static Node *rank_in(Context *context, Team team) {
    return simplify(context, MODULO(QUOTIENT(team.thread, team.stride), team.extent));
}

static Node *code_share(Code *code, Team team, const Node *reduce, Node *is_active) {
    Context *context = code->context;
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Node *step = make_axis(context, "step", PIECES(length_of(context, reduce), team.extent));
    Node *position = JOIN(step, team.extent, rank_in(context, team));
    Node *total = code_compute(code, reduce_some(context, reduce, step, position, is_active));
    Reducer reducer = make_reducer(context, combiner, reduce->dtype);
    code_allreduce(code, team, &reducer, MAKE(context, NODE_LIST, total), false);
    Node *initial = reduce->operands[REDUCE_INITIAL];
    return initial == reducer.identities->operands[0] ? total : make_binary(context, combiner, initial, total);
}

/* A STAGE with no axes, with the results of the reductions that the team has shared in their places. */
static Node *code_share_all(Code *code, Team team, Node *stage, Node *is_active) {
    for (Node *reduce; (reduce = next_reduction(code->context, stage_value(stage)));)
        stage = node_replace(code->context, stage, reduce, code_share(code, team, reduce, is_active));
    return stage;
}

static Node *store_if_first(Context *context, Team team, Node *stage, Node *is_active) {
    Node *is_first = make_with_integer(context, NODE_EQUAL, rank_in(context, team), 0);
    return make_if(context, make_and(context, is_active, is_first), store_point(context, stage), NULL);
}

/* Reductions in parts */

Split split_reduction(Code *code, Node *stage, Node *reduce, int64_t parts) {
    Context *context = code->context;
    Node *points = count_points(context, stage_axes(stage)), *part = make_axis(context, "part", NUMBER(parts));
    Node *buffer = code_buffer(code, "parts", reduce->dtype, make_multiply(context, points, NUMBER(parts)), NULL);
    Node *offset = part;
    NODE_FOR_EACH (axis, stage_axes(stage))
        offset = make_add(context, make_multiply(context, offset, axis_extent(*axis)), *axis);
    Node *element = AT(buffer, offset);
    Node *store = node_with(context, node_with(context, stage, STAGE_BUFFER, buffer), STAGE_VALUE, reduce);
    store = node_with(context, store, STAGE_INDICES, MAKE(context, NODE_LIST, element->operands[LOAD_INDICES]));
    Node *rest = node_with(context, reduce, REDUCE_AXES, MAKE(context, NODE_LIST, part));
    return (Split){part, store, node_replace(context, stage, reduce, node_with(context, rest, REDUCE_SOURCE, element))};
}

static Node *schedule_in_parts(Context *context, Node *stage, Node *reduce, int64_t parts) {
    Code code = {.context = context}, axes = {.context = context};
    Split split = split_reduction(&code, stage, reduce, parts);
    Node *step = make_axis(context, "step", PIECES(length_of(context, reduce), parts));
    Node *position = make_add(context, make_multiply(context, split.part, axis_extent(step)), step);
    code_add(&axes, split.part);
    NODE_FOR_EACH (axis, stage_axes(stage))
        code_add(&axes, *axis);
    Node *first = node_with(context, split.store, STAGE_VALUE, reduce_some(context, reduce, step, position, NULL));
    first = node_with(context, first, STAGE_AXES, make_list(context, axes.statements.items, axes.statements.count));
    code_add(&code, schedule_stage(context, first));
    code_add(&code, schedule_stage(context, split.finish));
    return code_sequence(&code);
}

/* Whole stages */

/* NULL unless there are points to spare and they come in whole runs. */
static Node *schedule_runs(Context *context, Node *stage) {
    int64_t widest = dtype_bytes(stage_value(stage)->dtype);
    NodeList loads = loads_in(context, stage_value(stage));
    LIST_FOR_EACH (load, &loads)
        widest = dtype_bytes((*load)->dtype) > widest ? dtype_bytes((*load)->dtype) : widest;
    int64_t lanes = WIDEST_ACCESS / (widest < 2 ? 2 : widest);
    Node *points = count_points(context, stage_axes(stage));
    if (lanes < 2 || stage->summary & HAS_REDUCE || stage_plan(stage, PLAN_WHERE) ||
        estimate_size(context, points) < BUSY_THREADS || !prove_equal(context, MODULO(points, lanes), NUMBER(0)))
        return NULL;
    Node *runs = simplify(context, QUOTIENT(points, lanes)), *lane = make_axis(context, "lane", NUMBER(lanes));
    Node *block = make_axis(context, "block", PIECES(runs, BLOCK_THREADS));
    Node *thread = make_axis(context, "thread", NUMBER(BLOCK_THREADS)), *run = JOIN(block, BLOCK_THREADS, thread);
    Node *point = stage_at(context, stage, JOIN(run, lanes, lane));
    if (!is_aligned_run(context, point, lane))
        return NULL;
    return make_launch(context, block, thread,
                       make_if(context, BELOW(run, runs), store_run(context, point, lane), NULL));
}

typedef struct {
    int64_t size, threads; /* Of a team, and of a block. */
    bool is_adjacent;      /* Adjacent threads are of one team. Otherwise they have adjacent points. */
} Teams;

static bool runs_along(Context *context, const Node *stage, const Node *reduce) {
    Node *source = reduce->operands[REDUCE_SOURCE], *axes = stage_axes(stage);
    Node *inner = order_axes(context, reduce->operands[REDUCE_AXES], source);
    if (estimate_points(context, axes, NULL, true) < WARP_SIZE / 2)
        return true;
    int64_t across = step_along(context, source, axes->operands[axes->count - 1]);
    int64_t along = inner->count ? step_along(context, source, inner->operands[inner->count - 1]) : 0;
    /* A window steps as little along its rows as the stage does. */
    return along && along < across &&
           estimate_size(context, axis_extent(inner->operands[inner->count - 1])) >= SHORTEST_SHARE;
}

static Teams choose_teams(Context *context, const Node *stage, const Node *reduce) {
    Teams teams = {1, BLOCK_THREADS, true};
    int64_t length = reduce ? estimate_size(context, length_of(context, reduce)) : 0;
    if (length < 2 * SHORTEST_SHARE)
        return teams;
    double points = estimate_points(context, stage_axes(stage), NULL, true);
    teams.is_adjacent = runs_along(context, stage, reduce);
    while (teams.is_adjacent && teams.size < WARP_SIZE && teams.size * 4 <= length)
        teams.size *= 2;
    while (teams.size < (teams.is_adjacent ? MOST_THREADS : MOST_THREADS / WARP_SIZE) &&
           points * (double)teams.size < BUSY_THREADS && teams.size * 2 * SHORTEST_SHARE <= length)
        teams.size *= 2;
    int64_t least = teams.is_adjacent ? teams.size : teams.size * WARP_SIZE;
    teams.threads = least > BLOCK_THREADS ? least : BLOCK_THREADS;
    return teams;
}

static int64_t choose_parts(Context *context, const Node *stage, const Node *reduce, Teams teams) {
    Node *length = length_of(context, reduce);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (node_uses(context, length, *axis))
            return 1;
    double blocks =
        ceil(estimate_points(context, stage_axes(stage), NULL, true) * (double)teams.size / (double)teams.threads);
    double share = (double)estimate_size(context, length) / (double)teams.size;
    if (share <= LONGEST_SHARE || blocks < 1 || blocks >= BUSY_BLOCKS)
        return 1;
    return (int64_t)fmin(ceil(2 * BUSY_BLOCKS / blocks), share / SHORTEST_SHARE);
}

static Node *schedule_teams(Context *context, Node *stage, Teams teams) {
    int64_t per_block = teams.threads / teams.size;
    Node *points = count_points(context, stage_axes(stage));
    Node *block = make_axis(context, "block", PIECES(points, per_block));
    Node *thread = make_axis(context, "thread", NUMBER(teams.threads));
    Team team = {thread, teams.is_adjacent ? 1 : per_block, teams.size};
    Node *number = JOIN(block, per_block, teams.is_adjacent ? QUOTIENT(thread, teams.size) : MODULO(thread, per_block));
    Node *point = stage_at(context, stage, number), *is_active = BELOW(number, points);
    Code code = {.context = context};
    if (teams.size > 1)
        point = code_share_all(&code, team, point, is_active);
    code_add(&code, store_if_first(context, team, point, is_active));
    return make_launch(context, block, thread, code_sequence(&code));
}

static Node *with_ordered_axes(Context *context, Node *stage) {
    return node_with(context, stage, STAGE_AXES, order_axes(context, stage_axes(stage), stage));
}

Node *schedule_stage(Context *context, Node *stage) {
    context->location = stage->location;
    stage = with_ordered_axes(context, stage);
    Node *reduce = next_reduction(context, stage_value(stage));
    Node *special = reduce ? schedule_product(context, stage, reduce) : schedule_runs(context, stage);
    if (special)
        return special;
    Teams teams = choose_teams(context, stage, reduce);
    int64_t parts = reduce ? choose_parts(context, stage, reduce, teams) : 1;
    return parts > 1 ? schedule_in_parts(context, stage, reduce, parts) : schedule_teams(context, stage, teams);
}

/* Rows */

/* How many threads a stage of a row could use. */
static double width_of(Context *context, const Node *stage) {
    Node *reduce = next_reduction(context, stage_value(stage));
    double points = estimate_points(context, stage_axes(stage), NULL, true);
    return points * (reduce ? (double)estimate_size(context, length_of(context, reduce)) : 1);
}

/* The block goes through the points in rounds. A barrier ends each round that has shared a reduction among warps. */
static Node *schedule_in_block(Context *context, Node *stage, Node *thread) {
    stage = with_ordered_axes(context, stage);
    Node *reduce = next_reduction(context, stage_value(stage)), *points = count_points(context, stage_axes(stage));
    int64_t threads = axis_extent(thread)->value.integer;
    Team team = {thread, 1, 1};
    while (reduce && team.extent * 2 * estimate_size(context, points) <= threads && team.extent < threads)
        team.extent *= 2;
    Node *round = make_axis(context, "round", PIECES(points, threads / team.extent));
    Node *number = JOIN(round, threads / team.extent, QUOTIENT(thread, team.extent));
    Node *point = stage_at(context, stage, number), *is_active = BELOW(number, points);
    Code code = {.context = context};
    if (team.extent > 1)
        point = code_share_all(&code, team, point, is_active);
    code_add(&code, store_if_first(context, team, point, is_active));
    if (team.extent > WARP_SIZE && !node_is_integer(axis_extent(round), 1))
        code_add(&code, make_barrier(context));
    return make_loop(context, LOOP_SERIAL, round, code_sequence(&code));
}

Node *schedule_rows(Context *context, Node *loop) {
    Node *body = loop->operands[FOR_BODY];
    body = body->kind == NODE_SEQUENCE ? body : MAKE(context, NODE_SEQUENCE, body);
    double widest = 0;
    for (size_t i = 0; i < body->count; i++) {
        Node *item = body->operands[i], *first = item->operands[0];
        if (item->kind == NODE_STAGE)
            widest = fmax(widest, width_of(context, item));
        else if (item->kind == NODE_ALLOCATE)
            body = node_replace(context, body, first,
                                node_with(context, first, BUFFER_SCOPE, make_string(context, "shared")));
        else
            return NULL;
    }
    if (widest <= LONGEST_SERIAL_ROW)
        return NULL;
    int64_t threads = WARP_SIZE;
    while (threads < MOST_ROW_THREADS && (double)threads * 4 < widest)
        threads *= 2;
    Node *thread = make_axis(context, "thread", NUMBER(threads));
    Code code = {.context = context};
    NODE_FOR_EACH (item, body) {
        context->location = (*item)->location;
        code_add(&code, (*item)->kind == NODE_STAGE ? schedule_in_block(context, *item, thread) : *item);
        if ((*item)->kind == NODE_STAGE && item + 1 < body->operands + body->count)
            code_add(&code, make_barrier(context));
    }
    return make_launch(context, loop->operands[FOR_VARIABLE], thread, code_sequence(&code));
}
