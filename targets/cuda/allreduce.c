/* Reductions across a team of threads, which leave the total in every member. Members that lie in one warp, here called
 * neighbours, meet by shuffles. Warps then meet in shared memory. For a sum over 128 threads:
 *
 *     for distance in 1, 2, 4, 8, 16: own += the own of the lane at (lane ^ distance)
 *     if lane == 0: posted[warp] = own
 *     barrier()
 *     own = posted[lane % 4]
 *     for distance in 1, 2: own += the own of the lane at (lane ^ distance)
 *
 * The order is fixed, so the result is the same on every run. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/launch.h"

bool is_combiner(NodeKind kind) {
    return kind == NODE_ADD || kind == NODE_MULTIPLY || kind == NODE_MINIMUM || kind == NODE_MAXIMUM ||
           kind == NODE_AND || kind == NODE_OR;
}

Reducer make_reducer(Context *context, NodeKind combiner, DataType dtype) {
    Node *left = make_variable(context, "left", dtype), *right = make_variable(context, "right", dtype);
    return (Reducer){MAKE(context, NODE_LIST, left), MAKE(context, NODE_LIST, right),
                     MAKE(context, NODE_LIST, BINARY(combiner, left, right)),
                     MAKE(context, NODE_LIST, make_identity(context, combiner, dtype))};
}

/* Each of `others` is read once, and all before any cell changes. */
static Node *combine(Context *context, const Reducer *reducer, const Node *cells, Node *const *others) {
    Code code = {.context = context};
    Node *results = reducer->results;
    for (size_t i = 0; i < cells->count; i++) {
        Node *left = code_cell(&code, "left", cells->operands[i]), *right = code_cell(&code, "right", others[i]);
        results = node_replace(context, results, reducer->left->operands[i], left);
        results = node_replace(context, results, reducer->right->operands[i], right);
    }
    for (size_t i = 0; i < cells->count; i++)
        code_add(&code, make_assignment(context, cells->operands[i], results->operands[i]));
    return code_sequence(&code);
}

/* How many members of a team can meet by shuffles: a power of two that lies within a warp and divides the team. */
static int64_t count_neighbours(Team team) {
    Node *threads = axis_extent(team.thread);
    bool has_whole_warps = threads->kind == NODE_INTEGER && threads->value.integer % WARP_SIZE == 0;
    if (!has_whole_warps || WARP_SIZE % team.stride)
        return 1;
    int64_t count = WARP_SIZE / team.stride;
    while (team.extent % count)
        count /= 2;
    return count;
}

static Node *exchange_in_warp(Context *context, const Reducer *reducer, const Node *cells, int64_t distance) {
    DataType word = DTYPE_UINT(32);
    Node **others = ARENA_NEW(context->arena, Node *, cells->count);
    for (size_t i = 0; i < cells->count; i++)
        others[i] = make_warp_shuffle(context, "bfly", cells->operands[i], make_integer(context, word, distance),
                                      make_integer(context, word, WARP_SIZE - 1), make_integer(context, word, -1));
    return combine(context, reducer, cells, others);
}

static void exchange_among(Code *code, Team team, int64_t neighbours, const Reducer *reducer, const Node *cells) {
    for (int64_t step = 1; step < neighbours; step *= 2)
        code_add(code, exchange_in_warp(code->context, reducer, cells, step * team.stride));
}

/* The first of each run of neighbours posts their value. Neighbours then share out the reading of all that the team has
 * posted, and exchange what they have found. */
static void exchange_in_block(Code *code, Team team, int64_t neighbours, const Reducer *reducer, const Node *cells) {
    Context *context = code->context;
    int64_t runs = team.extent / neighbours, readers = integer_common_divisor(runs, neighbours);
    Node *rank = MODULO(QUOTIENT(team.thread, team.stride), team.extent);
    Node *run = make_axis(context, "run", make_index(context, runs / readers - 1));
    Node *first = PLUS(TIMES(QUOTIENT(team.thread, team.stride * team.extent), team.stride * runs),
                       MODULO(team.thread, team.stride));
    Node *own = PLUS(TIMES(MODULO(rank, readers), team.stride), first);
    Node *posts = EQUAL(MODULO(rank, neighbours), 0);
    Node **others = ARENA_NEW(context->arena, Node *, cells->count);
    Code start = {.context = context};
    for (size_t i = 0; i < cells->count; i++) {
        Node *cell = cells->operands[i];
        Node *board = code_buffer(code, "posted", cell->dtype,
                                  count_pieces(context, axis_extent(team.thread), neighbours), "shared");
        Node *post = make_assignment(
            context, element_at(board, PLUS(TIMES(QUOTIENT(rank, neighbours), team.stride), first)), cell);
        code_add(code, make_if(context, simplify(context, posts), post, NULL));
        code_add(&start, make_assignment(context, cell, element_at(board, own)));
        others[i] = element_at(board, PLUS(TIMES(PLUS(run, 1), readers * team.stride), own));
    }
    code_add(code, make_barrier(context));
    code_add(code, code_sequence(&start));
    code_add(code, make_loop(context, LOOP_SERIAL, run, combine(context, reducer, cells, others)));
    exchange_among(code, team, readers, reducer, cells);
}

void code_allreduce(Code *code, Team team, const Reducer *reducer, const Node *cells, bool repeats) {
    int64_t neighbours = count_neighbours(team);
    exchange_among(code, team, neighbours, reducer, cells);
    if (neighbours >= team.extent)
        return;
    exchange_in_block(code, team, neighbours, reducer, cells);
    if (repeats)
        code_add(code, make_barrier(code->context));
}

void code_combine(Code *code, Team team, NodeKind combiner, Node *cells) {
    Context *context = code->context;
    cells = cells->kind == NODE_LIST ? cells : MAKE(context, NODE_LIST, cells);
    Reducer all = make_reducer(context, combiner, item_of(cells, 0)->dtype);
    for (size_t i = 1; i < cells->count; i++) {
        Reducer next = make_reducer(context, combiner, cells->operands[i]->dtype);
        all = (Reducer){items_join(all.left, next.left), items_join(all.right, next.right),
                        items_join(all.results, next.results), items_join(all.identities, next.identities)};
    }
    code_allreduce(code, team, &all, cells, false);
}
