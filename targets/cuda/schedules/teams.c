/* Shares a stage's reductions among a team of threads. Each member combines every so many terms, the team then
 * combines its members' totals, and its first member stores the point. For a team of 32:
 *
 *     y[i] = sum(x[i, k] for k < n)   becomes   total = sum(x[i, step * 32 + rank] for each step)
 *                                               total = the sum of the team's totals
 *                                               if rank == 0: y[i] = total
 *
 * A member with no term contributes the identity, so that every thread reaches the exchange. */
#include "targets/cuda/schedules/teams.h"

#include "core/ir/notation.h"
#include "core/ir/walk.h"

typedef struct {
    Context *context;
    Map inner; /* The axes of all of the value's reductions. */
    Node *found;
} ReductionSearch;

/* Whether `node` uses an axis of a reduction that is not inside it. */
static bool uses_outer_axis(const ReductionSearch *search, Node *node) {
    Context *context = search->context;
    NodeList variables = node_collect(context, node, NODE_VARIABLE);
    NodeList reductions = node_collect(context, node, NODE_REDUCE);
    LIST_FOR_EACH (variable, &variables) {
        bool is_outer = map_get(&search->inner, *variable);
        LIST_FOR_EACH (reduce, &reductions)
            is_outer &= node_index_of(reduce_axes(*reduce), *variable) < 0;
        if (is_outer)
            return true;
    }
    return false;
}

static void consider_reduction(void *state, Node *node) {
    ReductionSearch *search = state;
    if (search->found || node->kind != NODE_REDUCE || uses_outer_axis(search, node))
        return;
    NODE_FOR_EACH (axis, reduce_axes(node))
        if (axis_extent(*axis)->summary || uses_outer_axis(search, axis_extent(*axis)))
            return;
    search->found = node;
}

Node *next_reduction(Context *context, Node *value) {
    ReductionSearch search = {context, {.arena = context->arena}, NULL};
    NodeList reductions = node_collect(context, value, NODE_REDUCE);
    LIST_FOR_EACH (reduce, &reductions)
        NODE_FOR_EACH (axis, reduce_axes(*reduce))
            map_put(&search.inner, *axis, *axis);
    for_each_evaluated(context, value, true, consider_reduction, &search);
    return search.found;
}

Node *reduction_length(Context *context, const Node *reduce) {
    Node *length = make_index(context, 1);
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        length = TIMES(length, GREATEST(axis_extent(*axis), 0));
    return simplify(context, length);
}

Node *reduce_some(Context *context, const Node *reduce, Node *step, Node *position, Node *condition) {
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Node *source = reduce_source(reduce);
    source = at_number(context, source, order_axes(context, reduce_axes(reduce), source), position);
    condition = AND(condition, simplify(context, LESS(position, reduction_length(context, reduce))));
    source = IF_THEN_ELSE(condition, source, make_identity(context, combiner, reduce->dtype));
    return REDUCE(combiner, MAKE(context, NODE_LIST, step), source);
}

Node *rank_in(Context *context, Team team) {
    return simplify(context, MODULO(QUOTIENT(team.thread, team.stride), team.extent));
}

static Node *code_reduce_terms(Code *code, const TeamShare *share, const Node *reduce) {
    Context *context = code->context;
    Node *step =
        make_axis(context, "step", count_pieces(context, reduction_length(context, reduce), share->team.extent));
    Node *position = PLUS(TIMES(step, share->team.extent), rank_in(context, share->team));
    Node *total = LOAD(code_buffer(code, "total", reduce->dtype, axis_extent(share->point), "local"), share->point);
    Code body = {.context = context};
    Node *value = code_compute(&body, reduce_some(context, reduce, step, position, share->is_active));
    code_add(&body, make_assignment(context, total, value));
    code_add(code, make_loop(context, LOOP_UNROLLED, share->point, code_sequence(&body)));
    return total;
}

static Node *code_share(Code *code, const TeamShare *share, Node *reduce) {
    Context *context = code->context;
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Node *total = code_reduce_runs(code, share, reduce);
    total = total ? total : code_reduce_terms(code, share, reduce);
    code_combine(code, share->team, combiner, cells_of(context, total->operands[LOAD_BUFFER]));
    return starts_afresh(context, reduce) ? total : BINARY(combiner, reduce->operands[REDUCE_INITIAL], total);
}

/* The team's STAGE, with the results of the reductions that it has shared in their places. */
static Node *code_share_all(Code *code, TeamShare share) {
    for (Node *reduce; (reduce = next_reduction(code->context, stage_value(share.stage)));)
        share.stage = node_replace(code->context, share.stage, reduce, code_share(code, &share, reduce));
    return share.stage;
}

Node *compute_by_teams(Context *context, Node *stage, Teams teams, Node *thread, Node *round) {
    int64_t count = teams.threads / teams.size;
    Node *number = PLUS(TIMES(round, count), teams.is_adjacent ? QUOTIENT(thread, teams.size) : MODULO(thread, count));
    Node *first = TIMES(number, teams.width), *point = make_axis(context, "point", make_index(context, teams.width));
    TeamShare share = {{thread, teams.is_adjacent ? 1 : count, teams.size},
                       stage_at(context, stage, PLUS(first, point)),
                       point,
                       simplify(context, LESS(first, count_points(context, stage_axes(stage))))};
    Code code = {.context = context};
    stage = teams.size > 1 || teams.width > 1 ? code_share_all(&code, share) : share.stage;
    Node *stores = make_loop(context, LOOP_UNROLLED, point, store_point(context, stage));
    code_add(&code, make_if(context, AND(share.is_active, EQUAL(rank_in(context, share.team), 0)), stores, NULL));
    return code_sequence(&code);
}

bool runs_along(Context *context, const Node *stage, const Node *reduce) {
    Node *source = reduce_source(reduce), *axes = stage_axes(stage);
    Node *inner = order_axes(context, reduce_axes(reduce), source);
    if (stage_plan(stage, PLAN_CODED) || 2 * estimate_points(context, axes) < WARP_SIZE)
        return true;
    int64_t across = step_along(context, source, axes->operands[axes->count - 1]);
    int64_t along = inner->count ? step_along(context, source, inner->operands[inner->count - 1]) : 0;
    if (!along || along >= across)
        return false;
    /* A window steps nearly as little along its short rows as the stage does. */
    return estimate_size(context, axis_extent(item_of(inner, -1))) >= SHORTEST_SHARE || across >= WARP_SIZE;
}

bool is_short_window(Context *context, const Node *stage, const Node *reduce) {
    return estimate_size(context, reduction_length(context, reduce)) < WARP_SIZE && !runs_along(context, stage, reduce);
}
