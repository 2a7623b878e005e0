/* Finding the reductions that threads can share, and sharing them. */
#include "targets/cuda/schedules/teams.h"

#include "core/ir/notation.h"
#include "core/ir/walk.h"

enum { MOST_RUNS = 32 /* For a thread. More would need the care that a long sum gets. */ };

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

static Node *rank_in(Context *context, Team team) {
    return simplify(context, MODULO(QUOTIENT(team.thread, team.stride), team.extent));
}

/* How many adjacent terms to read at once, or 1. One half for each thread would make a warp's request 64 bytes. */
static int64_t choose_run(Context *context, Team team, const Node *reduce) {
    Node *length = reduction_length(context, reduce), *source = reduce_source(reduce);
    if (team.stride > 1 || length->kind != NODE_INTEGER || source->summary & HAS_REDUCE || reduce->dtype.lanes > 1)
        return 1;
    bool has_halves = false;
    int64_t lanes = WIDEST_ACCESS / 2;
    NodeList loads = loads_in(context, source);
    LIST_FOR_EACH (load, &loads)
        has_halves |= (*load)->dtype.bits == 16;
    while (lanes > 1 && (length->value.integer % lanes || length->value.integer < team.extent * lanes))
        lanes /= 2;
    return has_halves && length->value.integer <= team.extent * lanes * MOST_RUNS ? lanes : 1;
}

/* This thread's share of a reduction, if the team takes turns at runs of its terms. */
static Node *code_reduce_runs(Code *code, Team team, const Node *reduce, int64_t lanes, Node *is_active) {
    Context *context = code->context;
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Node *runs = make_index(context, reduction_length(context, reduce)->value.integer / lanes);
    Node *step = make_axis(context, "step", count_pieces(context, runs, team.extent));
    Node *lane = make_axis(context, "lane", make_index(context, lanes));
    Node *run = PLUS(TIMES(step, team.extent), rank_in(context, team)), *term = reduce_source(reduce);
    term = at_number(context, term, order_axes(context, reduce_axes(reduce), term), PLUS(TIMES(run, lanes), lane));
    Node *total = code_cell(code, "total", make_identity(context, combiner, reduce->dtype));
    Code body = {.context = context};
    term = code_read_runs(&body, term, lane);
    code_add(&body,
             make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, total, BINARY(combiner, total, term))));
    Node *exists = AND(is_active, simplify(context, LESS(run, runs)));
    code_add(code, make_loop(context, LOOP_SERIAL, step, make_if(context, exists, code_sequence(&body), NULL)));
    return total;
}

static Node *code_reduce_terms(Code *code, Team team, const Node *reduce, Node *is_active) {
    Context *context = code->context;
    Node *step = make_axis(context, "step", count_pieces(context, reduction_length(context, reduce), team.extent));
    Node *position = PLUS(TIMES(step, team.extent), rank_in(context, team));
    return code_compute(code, reduce_some(context, reduce, step, position, is_active));
}

static Node *code_share(Code *code, Team team, const Node *reduce, Node *is_active) {
    Context *context = code->context;
    NodeKind combiner = (NodeKind)reduce->value.integer;
    int64_t lanes = choose_run(context, team, reduce);
    Node *total = lanes > 1 ? code_reduce_runs(code, team, reduce, lanes, is_active)
                            : code_reduce_terms(code, team, reduce, is_active);
    Reducer reducer = make_reducer(context, combiner, reduce->dtype);
    code_allreduce(code, team, &reducer, MAKE(context, NODE_LIST, total), false);
    Node *initial = reduce->operands[REDUCE_INITIAL];
    return initial == item_of(reducer.identities, 0) ? total : BINARY(combiner, initial, total);
}

/* A STAGE with no axes, with the results of the reductions that the team has shared in their places. */
static Node *code_share_all(Code *code, Team team, Node *stage, Node *is_active) {
    for (Node *reduce; (reduce = next_reduction(code->context, stage_value(stage)));)
        stage = node_replace(code->context, stage, reduce, code_share(code, team, reduce, is_active));
    return stage;
}

Node *compute_by_teams(Context *context, Node *stage, Teams teams, Node *thread, Node *round) {
    int64_t count = teams.threads / teams.size;
    Team team = {thread, teams.is_adjacent ? 1 : count, teams.size};
    Node *number = PLUS(TIMES(round, count), teams.is_adjacent ? QUOTIENT(thread, teams.size) : MODULO(thread, count));
    Node *point = stage_at(context, stage, number);
    Node *is_active = simplify(context, LESS(number, count_points(context, stage_axes(stage))));
    Code code = {.context = context};
    if (teams.size > 1)
        point = code_share_all(&code, team, point, is_active);
    Node *is_first = EQUAL(rank_in(context, team), 0);
    code_add(&code, make_if(context, AND(is_active, is_first), store_point(context, point), NULL));
    return code_sequence(&code);
}

bool runs_along(Context *context, const Node *stage, const Node *reduce) {
    Node *source = reduce_source(reduce), *axes = stage_axes(stage);
    Node *inner = order_axes(context, reduce_axes(reduce), source);
    if (2 * estimate_points(context, axes) < WARP_SIZE)
        return true;
    int64_t across = step_along(context, source, axes->operands[axes->count - 1]);
    int64_t along = inner->count ? step_along(context, source, inner->operands[inner->count - 1]) : 0;
    /* A window steps as little along its rows as the stage does. */
    return along && along < across &&
           estimate_size(context, axis_extent(inner->operands[inner->count - 1])) >= SHORTEST_SHARE;
}
