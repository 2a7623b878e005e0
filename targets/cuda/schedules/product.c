/* A tiled product: choosing its tiles, and the loop over its depth. A block fetches the next pair of tiles into
 * registers while it multiplies the last. A product with too few tiles is also split along its depth.
 *
 * If the plan gives the sum blocks with scales or offsets (core/plan/product/product.h), no tile straddles two of them.
 * At the end of each, a thread scales its sums and adds them to its totals. */
#include "core/plan/product/product.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/tile.h"

#include <math.h>

enum { SMALL_TILE = 32, MIDDLE_TILE = 64, LARGE_TILE = 128 };

enum {
    SHALLOWEST_PART = 96,
    MOST_PART_SUMS = 32 << 10, /* In all parts of a tile. One block adds them up in about a microsecond. */
    MOST_GUESSED_PARTS = 4,    /* Where the number of tiles is not known. */
    LONG_SUM_BLOCK = 2048,     /* In terms. Float64 would take too many registers, so the blocks must be few too. */
};

typedef struct {
    Tiling tiling; /* Adjacent columns are adjacent in the result. */
    Contraction contraction;
    Node *block_axes; /* The LIST of those that count the sum's blocks. The tiles' depth runs along the others. */
    Node *part;       /* The axis that counts the parts of the depth. */
    int64_t parts;
    Node *sums, *totals; /* A thread's. The second is NULL if the sums are never put aside. */
} Matrices;

static bool has_blocks(const Matrices *matrices) {
    return matrices->contraction.scale || matrices->contraction.offset;
}

/* A stage that the planner has not seen, or could not describe, gets the instruction that it would have chosen. */
static const Dot *planned_dot(const Node *stage, const Contraction *contraction) {
    const Dot *dot = stage_dot(stage);
    return dot ? dot : contraction_dot(&(Machine){.features = FEATURE_TENSOR_CORES, .is_gpu = true}, contraction);
}

static bool is_worth_tiles(Context *context, const Node *stage, const Contraction *contraction) {
    Node *reduce = contraction->reduce, *depth = reduce_axes(reduce);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (node_uses(context, depth, *axis))
            return false;
    bool has_wide_sums = reduce->dtype.bits >= 32 && reduce->dtype.lanes == 1;
    bool has_depth =
        contraction->block_axes < (int)depth->count && bounds_of(context, count_points(context, depth)).low >= 0;
    double shorter_side = fmin(estimate_points(context, contraction->own_axes[LEFT]),
                               estimate_points(context, contraction->own_axes[RIGHT]));
    return has_wide_sums && has_depth && shorter_side >= SHORTEST_TILED_SIDE;
}

static bool find_matrices(Context *context, const Node *stage, Node *reduce, Matrices *matrices) {
    Contraction *contraction = &matrices->contraction;
    if (!find_contraction(context, stage, reduce, contraction) || !is_worth_tiles(context, stage, contraction))
        return false;
    Tiling *tiling = &matrices->tiling;
    *tiling =
        (Tiling){context, {{.axes = contraction->own_axes[LEFT]}, {.axes = contraction->own_axes[RIGHT]}}, .depth = 0};
    tile_take_factors(tiling, planned_dot(stage, contraction), contraction->factors[LEFT], contraction->factors[RIGHT]);
    TileFactor rows = tiling->factors[ROWS], columns = tiling->factors[COLUMNS];
    const Node *axes = stage_axes(stage), *depth = reduce_axes(reduce);
    if (node_index_of(axes, item_of(rows.axes, -1)) > node_index_of(axes, item_of(columns.axes, -1))) {
        tiling->factors[ROWS] = columns;
        tiling->factors[COLUMNS] = rows;
    }
    matrices->block_axes = items_slice(depth, 0, contraction->block_axes);
    tiling->depth_axes = items_slice(depth, contraction->block_axes, (int)depth->count);
    if (!stage_plan(stage, PLAN_CODED))
        tiling->depth_axes = order_axes(context, tiling->depth_axes, tiling->factors[ROWS].value);
    return true;
}

/* Tiles */

static double side_of(const Matrices *matrices, int side) {
    return estimate_points(matrices->tiling.context, matrices->tiling.factors[side].axes);
}

/* Sets the tiles, and returns how many there are. */
static double try_tiles(Matrices *matrices, int tile) {
    double count = estimate_points(matrices->tiling.context, matrices->contraction.batch_axes);
    for (int side = ROWS; side <= COLUMNS; side++) {
        int own = tile == MIDDLE_TILE && side_of(matrices, side) <= SMALL_TILE ? SMALL_TILE : tile;
        matrices->tiling.factors[side].tile = own;
        count *= ceil(side_of(matrices, side) / own);
    }
    return fmax(count, 1);
}

/* The most parts into which the depth may be split, with the tiles that were tried last. */
static double most_parts(const Matrices *matrices, const Node *stage) {
    Context *context = matrices->tiling.context;
    const TileFactor *factors = matrices->tiling.factors;
    bool is_static = count_points(context, stage_axes(stage))->kind == NODE_INTEGER;
    int most = is_static ? MOST_PART_SUMS / (factors[ROWS].tile * factors[COLUMNS].tile) : MOST_GUESSED_PARTS;
    double depth = estimate_points(context, reduce_axes(matrices->contraction.reduce));
    return fmax(1, fmin(floor(depth / SHALLOWEST_PART), most));
}

/* The largest tiles that keep the GPU busy. */
static void choose_tiles(Matrices *matrices, const Node *stage) {
    double count = try_tiles(matrices, LARGE_TILE);
    bool fills_large_tile = fmin(side_of(matrices, ROWS), side_of(matrices, COLUMNS)) >= LARGE_TILE;
    if (count < BUSY_BLOCKS || matrices->tiling.dtype.bits > 32 || !fills_large_tile)
        count = try_tiles(matrices, MIDDLE_TILE);
    if (count * most_parts(matrices, stage) < BUSY_BLOCKS * 0.75)
        count = try_tiles(matrices, SMALL_TILE);
    matrices->parts =
        count >= BUSY_BLOCKS * 0.75 ? 1 : (int64_t)fmin(most_parts(matrices, stage), floor(2 * BUSY_BLOCKS / count));
    while (has_blocks(matrices) &&
           (int64_t)estimate_points(matrices->tiling.context, matrices->block_axes) % matrices->parts)
        matrices->parts--;
}

/* A tile lies as its factor does in memory, so that it is posted in whole runs. But `ldmatrix` cannot turn bytes over,
 * and multiply-adds from deep lines would take too many registers for a large tile. */
static void orient_factors(Tiling *tiling) {
    for (int side = ROWS; side <= COLUMNS; side++) {
        TileFactor *factor = &tiling->factors[side];
        factor->is_along_depth = tile_lies_along_depth(tiling, side);
        factor->has_deep_lines = tiling->uses_tensor_cores ? factor->is_along_depth || factor->value->dtype.bits < 16
                                                           : factor->is_along_depth && factor->tile < LARGE_TILE;
    }
}

/* A thread has 4 by 4 sums, or twice as many along a large side. Warps on tensor cores are 2 by 2, or 2 by 4. */
static void arrange_threads(Tiling *tiling) {
    Context *context = tiling->context;
    for (int side = ROWS; side <= COLUMNS; side++) {
        TileFactor *factor = &tiling->factors[side];
        int warps = side == COLUMNS && factor->tile == LARGE_TILE ? 4 : 2;
        factor->places = tiling->uses_tensor_cores
                             ? warps
                             : (int)integer_minimum(factor->tile, MIDDLE_TILE) / tile_unit(tiling, side);
    }
    tiling->thread = make_axis(context, "thread", make_index(context, tile_count_threads(tiling)));
}

/* Narrow codes get deeper tiles, so that a line of them is not a small part of what memory moves at once. */
static int choose_depth(const Tiling *tiling, const Node *stage) {
    if (!tiling->uses_tensor_cores)
        return (tiling->factors[ROWS].tile == LARGE_TILE ? 8 : 16) * (stage_plan(stage, PLAN_CODED) ? 2 : 1);
    int terms = MMA_DEPTH_BYTES / (int)dtype_bytes(tiling->factors[ROWS].value->dtype);
    return bounds_of(tiling->context, count_points(tiling->context, tiling->depth_axes)).high > terms ? 2 * terms
                                                                                                      : terms;
}

/* The depth */

/* Where one of a part's tiles lies: in which block, and from which term of that on. */
typedef struct {
    Node *block, *start;
} DepthStep;

static Node *count_steps(const Matrices *matrices) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    Node *terms = count_points(context, tiling->depth_axes);
    if (!has_blocks(matrices))
        return count_pieces(context, terms, tiling->depth * matrices->parts);
    Node *blocks = QUOTIENT(count_points(context, matrices->block_axes), matrices->parts);
    return simplify(context, TIMES(blocks, count_pieces(context, terms, tiling->depth)));
}

/* How many tiles are multiplied before the sums are put aside. */
static Node *count_steps_in_block(const Matrices *matrices) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    Node *terms =
        has_blocks(matrices) ? count_points(context, tiling->depth_axes) : make_index(context, LONG_SUM_BLOCK);
    return count_pieces(context, terms, tiling->depth);
}

static DepthStep locate_step(const Matrices *matrices, Node *step) {
    Node *number = PLUS(TIMES(matrices->part, count_steps(matrices)), step), *steps = count_steps_in_block(matrices);
    if (!has_blocks(matrices))
        return (DepthStep){make_index(step->context, 0), TIMES(number, matrices->tiling.depth)};
    return (DepthStep){QUOTIENT(number, steps), TIMES(MODULO(number, steps), matrices->tiling.depth)};
}

/* Adds every sum of a thread to its total, with the offset and the scale of that block, and clears the sum. */
static Node *put_aside(const Matrices *matrices, Node *block) {
    const Tiling *tiling = &matrices->tiling;
    const Contraction *contraction = &matrices->contraction;
    Context *context = tiling->context;
    Node *shares[] = {tile_share(tiling, ROWS), tile_share(tiling, COLUMNS)};
    Node *sum = tile_sum(tiling, matrices->sums, shares), *total = tile_sum(tiling, matrices->totals, shares);
    Node *term = CAST(total->dtype, contraction->offset ? PLUS(sum, contraction->offset) : sum);
    Node *next = contraction->scale ? MATH(MULTIPLY_ADD, term, contraction->scale, total) : PLUS(total, term);
    next = at_number(context, next, matrices->block_axes, block);
    for (int side = ROWS; side <= COLUMNS; side++)
        next = tile_at_place(tiling, side, next, shares[side]);
    Node *clear = make_assignment(context, sum, make_integer(context, sum->dtype, 0));
    return tile_for_each(tiling, shares, make_sequence(context, NODES(make_assignment(context, total, next), clear)));
}

/* The statements of a trip that deal with the tiles of the trip before it. */
static Node *multiply_previous(const Matrices *matrices, Node *trip) {
    Context *context = matrices->tiling.context;
    Node *step = make_axis(context, "step", count_steps(matrices));
    Code code = {.context = context};
    code_add(&code, MAKE(context, NODE_BIND, step, MINUS(trip, 1)));
    code_add(&code, tile_multiply(&matrices->tiling, matrices->sums, MODULO(step, 2)));
    if (matrices->totals) {
        Node *ends_block = simplify(context, EQUAL(MODULO(trip, count_steps_in_block(matrices)), 0));
        ends_block = has_blocks(matrices) ? ends_block : OR(ends_block, EQUAL(trip, axis_extent(step)));
        code_add(&code, make_if(context, ends_block, put_aside(matrices, locate_step(matrices, step).block), NULL));
    }
    return make_if(context, simplify(context, GREATER(trip, 0)), code_sequence(&code), NULL);
}

/* The loop has one trip more than there are tiles: the first only fetches, and the last fetches nothing. Shared memory
 * has two copies of each tile, one to use while the other is filled. */
static Node *accumulate(const Matrices *matrices) {
    Tiling tiling = matrices->tiling;
    Context *context = tiling.context;
    Node *steps = count_steps(matrices), *trip = make_axis(context, "trip", simplify(context, PLUS(steps, 1)));
    Node *step = make_axis(context, "step", steps), *has_next = simplify(context, LESS(trip, steps));
    DepthStep next = locate_step(matrices, step);
    Code body = {.context = context}, fetching = body, posting = body;
    code_add(&body, MAKE(context, NODE_BIND, step, SELECT(has_next, trip, 0)));
    for (int side = ROWS; side <= COLUMNS; side++) {
        TileFactor *factor = &tiling.factors[side];
        factor->value = at_number(context, factor->value, matrices->block_axes, next.block);
        FetchedTile fetched = tile_fetch(&tiling, side, next.start, &body, &fetching);
        code_add(&posting, tile_post(&tiling, side, &fetched, MODULO(step, 2)));
    }
    code_add(&posting, make_barrier(context));
    code_add(&body, make_if(context, has_next, code_sequence(&fetching), NULL));
    code_add(&body, multiply_previous(matrices, trip));
    code_add(&body, make_if(context, has_next, code_sequence(&posting), NULL));
    return make_loop(context, LOOP_SERIAL, trip, code_sequence(&body));
}

/* The launch */

/* `stage` has the sum as `sum`. If there is a `total`, it stores only a part, and the last block of each tile goes on
 * with the total. */
static Node *launch_product(Matrices *matrices, Node *stage, Node *total, Node *sum) {
    Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    Code code = {.context = context};
    Node *grid = items_join(matrices->contraction.batch_axes, tile_grid(tiling));
    Node *block = code_number_blocks(&code, items_join(grid, MAKE(context, NODE_LIST, matrices->part)));
    Node *spilled = code_shared_tiles(&code, tiling, 1, 2, sum->dtype);
    bool may_be_long = may_be_long_sum(context, matrices->contraction.reduce, DEEPEST_WHOLE_PRODUCT * matrices->parts);
    matrices->sums = code_tile_sums(&code, tiling, tiling->dtype);
    matrices->totals = may_be_long || has_blocks(matrices) ? code_tile_sums(&code, tiling, sum->dtype) : NULL;
    code_add(&code, accumulate(matrices));
    code_add(&code, tile_gather(tiling, matrices->totals ? matrices->totals : matrices->sums, spilled));
    code_add(&code, tile_store(tiling, stage, sum, spilled));
    if (total) {
        Meeting meeting = {tiling->thread, QUOTIENT(block, matrices->parts), count_points(context, grid),
                           axis_extent(matrices->part)};
        code_add(&code, by_last_block(context, meeting, tile_store(tiling, total, sum, spilled)));
    }
    return make_launch(context, block, tiling->thread, code_sequence(&code));
}

Node *schedule_product(Context *context, Node *stage, Node *reduce) {
    Matrices matrices = {0};
    if (!find_matrices(context, stage, reduce, &matrices))
        return NULL;
    choose_tiles(&matrices, stage);
    orient_factors(&matrices.tiling);
    arrange_threads(&matrices.tiling);
    matrices.tiling.depth = choose_depth(&matrices.tiling, stage);
    matrices.part = make_axis(context, "part", make_index(context, matrices.parts));
    Node *sum = make_variable(context, "sum", reduce->dtype), *initial = reduce->operands[REDUCE_INITIAL];
    Node *fused = node_replace(context, stage, reduce, starts_afresh(context, reduce) ? sum : PLUS(initial, sum));
    if (matrices.parts == 1 && !(fused->summary & HAS_REDUCE))
        return launch_product(&matrices, fused, NULL, sum);
    Cut cut = {item_of(reduce_axes(reduce), 0), make_index(context, matrices.parts), 1};
    ReductionParts parts = split_reduction(context, stage, reduce, cut);
    /* The tiles divide the depth in their own way. */
    Node *partial =
        node_replace(context, node_with(context, parts.partial, STAGE_VALUE, sum), parts.part, matrices.part);
    Node *total = needs_own_launch(context, &parts) ? NULL : parts.total;
    return launch_parts(context, &parts, launch_product(&matrices, partial, total, sum));
}
