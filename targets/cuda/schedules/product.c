/* The outer part of a product: choosing tiles, fetching them, and the epilogue. A block fetches
 * the next pair of tiles into registers while it multiplies the last. Its sums leave through shared memory, so the
 * epilogue is one short loop whose stores are coalesced. A product with too few tiles is also split along its depth. */
#include "targets/cuda/schedules/product.h"

#include "core/ir/notation.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"
#include <math.h>

enum {
    SHORTEST_SIDE = 8, /* Below this, it is a few products of a matrix and a vector. */
    SHALLOWEST_PART = 96,
    MOST_PART_SUMS = 32 << 10, /* In all parts of a tile. One block adds them up in about a microsecond. */
    MOST_GUESSED_PARTS = 4,    /* Where the number of tiles is not known. */
    LONG_SUM_BLOCK = 2048,     /* In terms. Float64 would take too many registers, so the blocks must be few too. */
    FRAGMENT_PADDING = 8,      /* Of a row of sums, so that the rows of a fragment fall in different banks. */
};

typedef struct {
    Tiling tiling;
    Node *batch_axes, *depth_axes; /* LISTs */
    Node *spilled;                 /* The tile of sums in shared memory. */
    int64_t parts;
    bool may_be_long;                       /* Whether the sum of one part may be. */
    Node *block, *batch, *part, *firsts[2]; /* What a block works on; the last are its first row and column. */
} Matrices;

static Node *last_axis(const Node *axes) {
    return axes->operands[axes->count - 1];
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
    return !contraction->scale && reduce->dtype.bits >= 32 && reduce->dtype.lanes == 1 &&
           estimate_points(context, contraction->own_axes[LEFT]) >= SHORTEST_SIDE &&
           estimate_points(context, contraction->own_axes[RIGHT]) >= SHORTEST_SIDE &&
           bounds_of(context, count_points(context, depth)).low >= 0;
}

static bool find_matrices(Context *context, const Node *stage, Node *reduce, Matrices *matrices) {
    Contraction contraction;
    if (!find_contraction(context, stage, reduce, &contraction) || !is_worth_tiles(context, stage, &contraction))
        return false;
    const Dot *dot = planned_dot(stage, &contraction);
    Node *axes = stage_axes(stage), *first = contraction.own_axes[LEFT], *second = contraction.own_axes[RIGHT];
    Tiling *tiling = &matrices->tiling;
    *tiling = (Tiling){context, .dtype = reduce->dtype, .uses_tensor_cores = dot->features & FEATURE_TENSOR_CORES};
    bool swaps = node_index_of(axes, last_axis(first)) > node_index_of(axes, last_axis(second));
    tiling->factors[swaps] = (TileFactor){.value = contraction_operand(&contraction, dot, LEFT), .axes = first};
    tiling->factors[!swaps] = (TileFactor){.value = contraction_operand(&contraction, dot, RIGHT), .axes = second};
    matrices->batch_axes = contraction.batch_axes;
    matrices->depth_axes = order_axes(context, reduce_axes(reduce), tiling->factors[ROWS].value);
    return true;
}

/* Tiles */

static double side_of(const Matrices *matrices, int side) {
    return estimate_points(matrices->tiling.context, matrices->tiling.factors[side].axes);
}

/* Sets the tiles, and returns how many there are. */
static double try_tiles(Matrices *matrices, int tile) {
    double count = estimate_points(matrices->tiling.context, matrices->batch_axes);
    for (int side = ROWS; side <= COLUMNS; side++) {
        int own = tile == MIDDLE_TILE && side_of(matrices, side) <= SMALL_TILE ? SMALL_TILE : tile;
        matrices->tiling.factors[side].tile = own;
        count *= ceil(side_of(matrices, side) / own);
    }
    return fmax(count, 1);
}

/* Of the tiles that were tried last. */
static double most_parts(const Matrices *matrices, const Node *stage) {
    Context *context = matrices->tiling.context;
    const TileFactor *factors = matrices->tiling.factors;
    bool is_static = count_points(context, stage_axes(stage))->kind == NODE_INTEGER;
    int most = is_static ? MOST_PART_SUMS / (factors[ROWS].tile * factors[COLUMNS].tile) : MOST_GUESSED_PARTS;
    return fmax(1, fmin(floor(estimate_points(context, matrices->depth_axes) / SHALLOWEST_PART), most));
}

/* The largest tiles that keep the GPU busy. */
static void choose_tiles(Matrices *matrices, const Node *stage) {
    double count = try_tiles(matrices, LARGE_TILE);
    if (count < BUSY_BLOCKS || matrices->tiling.dtype.bits > 32 ||
        fmin(side_of(matrices, ROWS), side_of(matrices, COLUMNS)) < LARGE_TILE)
        count = try_tiles(matrices, MIDDLE_TILE);
    if (count * most_parts(matrices, stage) < BUSY_BLOCKS * 0.75)
        count = try_tiles(matrices, SMALL_TILE);
    matrices->parts =
        count >= BUSY_BLOCKS * 0.75 ? 1 : (int64_t)fmin(most_parts(matrices, stage), floor(2 * BUSY_BLOCKS / count));
}

static void number_blocks(Matrices *matrices) {
    Context *context = matrices->tiling.context;
    const TileFactor *factors = matrices->tiling.factors;
    Node *counts = MAKE(context, NODE_SHAPE, count_points(context, matrices->batch_axes),
                        count_pieces(context, count_points(context, factors[ROWS].axes), factors[ROWS].tile),
                        count_pieces(context, count_points(context, factors[COLUMNS].axes), factors[COLUMNS].tile),
                        make_index(context, matrices->parts));
    matrices->block = make_axis(context, "block", simplify(context, make_product(context, counts)));
    Node *const *indices = unflatten_offset(context, counts, matrices->block)->operands;
    matrices->batch = indices[0];
    matrices->part = indices[3];
    for (int side = ROWS; side <= COLUMNS; side++)
        matrices->firsts[side] = TIMES(indices[1 + side], factors[side].tile);
}

/* Fetching */

/* A factor's element, at a place in its tile whose depth starts at `start`; and whether it exists. */
typedef struct {
    Node *own, *depth, *value, *exists;
} TileElement;

/* Element `lane` of run `number` of a tile. Runs lie along the depth, or along the factor's own side. */
static TileElement locate(const Matrices *matrices, int side, Node *start, bool along_depth, Node *number, Node *lane) {
    Context *context = matrices->tiling.context;
    const TileFactor *factor = &matrices->tiling.factors[side];
    int64_t lanes = axis_extent(lane)->value.integer;
    int64_t runs = (along_depth ? matrices->tiling.depth : factor->tile) / lanes;
    Node *inner = PLUS(TIMES(MODULO(number, runs), lanes), lane), *outer = QUOTIENT(number, runs);
    TileElement element = {.own = along_depth ? outer : inner, .depth = along_depth ? inner : outer};
    Node *own = PLUS(matrices->firsts[side], element.own);
    Node *depth = PLUS(start, element.depth);
    element.value = at_number(context, factor->value, matrices->batch_axes, matrices->batch);
    element.value =
        at_number(context, at_number(context, element.value, factor->axes, own), matrices->depth_axes, depth);
    Node *exists = AND(simplify(context, LESS(own, count_points(context, factor->axes))),
                       simplify(context, LESS(depth, count_points(context, matrices->depth_axes))));
    element.exists = simplify(context, node_replace(context, exists, lane, make_index(context, 0)));
    return element;
}

static bool lies_along_depth(const Matrices *matrices, const TileFactor *factor) {
    Context *context = matrices->tiling.context;
    int64_t depth = step_along(context, factor->value, last_axis(matrices->depth_axes));
    return depth && depth < step_along(context, factor->value, last_axis(factor->axes)) &&
           estimate_size(context, axis_extent(last_axis(matrices->depth_axes))) > 1;
}

/* Wide loads pay where the arithmetic is quick or the tiles large, and need whole runs of a plain array. */
static int choose_lanes(const Matrices *matrices, const TileFactor *factor, bool along_depth) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    int lanes = WIDEST_ACCESS / (int)dtype_bytes(factor->value->dtype);
    Node *extent = axis_extent(last_axis(along_depth ? matrices->depth_axes : factor->axes));
    bool pays = tiling->uses_tensor_cores || factor->tile == LARGE_TILE;
    return pays && factor->value->kind == NODE_LOAD &&
                   prove_equal(context, MODULO(extent, lanes), make_index(context, 0))
               ? lanes
               : 1;
}

/* Adds statements that fetch a thread's share of a tile into registers, and others that post it in shared memory. */
static void fetch(const Matrices *matrices, int side, Node *start, Node *half, Code *fetching, Code *posting) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    const TileFactor *factor = &tiling->factors[side];
    bool along_depth = factor->is_along_depth;
    int lanes = choose_lanes(matrices, factor, along_depth), threads = (int)axis_extent(tiling->thread)->value.integer;
    int share = factor->tile * tiling->depth / threads;
    Node *round = make_axis(context, "round", make_index(context, share / lanes)),
         *lane = make_axis(context, "lane", make_index(context, lanes));
    TileElement element = locate(matrices, side, start, along_depth, PLUS(TIMES(round, threads), tiling->thread), lane);

    Node *held = element_at(code_buffer(fetching, "fetched", factor->value->dtype, make_index(context, share), "local"),
                            PLUS(TIMES(round, lanes), lane));
    Code reading = {.context = context};
    Node *value = code_read_runs(&reading, element.value, lane);
    code_add(&reading, make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, held, value)));
    Node *clearing =
        make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, held, make_integer(context, held->dtype, 0)));
    code_add(fetching, make_loop(context, LOOP_UNROLLED, round,
                                 make_if(context, element.exists, code_sequence(&reading), clearing)));

    Node *place = PLUS(TIMES(element.own, factor->own_stride), TIMES(element.depth, factor->depth_stride));
    Node *posted = element_at(factor->buffer, PLUS(TIMES(half, factor->size), place));
    Node *post = make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, posted, held));
    if (is_aligned_run(context, posted, lane))
        post = lower_specialize(context, make_wide_copy(context, posted, held, lanes), lane, make_index(context, 0));
    code_add(posting, make_loop(context, LOOP_UNROLLED, round, post));
}

/* Moves every sum of a thread into another buffer's, and leaves zero in its place. */
static Node *drain(Context *context, Node *from, Node *to) {
    Node *each = make_axis(context, "each", item_of(buffer_shape(from), 0));
    Node *source = element_at(from, each), *target = element_at(to, each);
    Node *clear = make_assignment(context, source, make_integer(context, source->dtype, 0));
    Node *move = make_sequence(context, NODES(make_assignment(context, target, PLUS(target, source)), clear));
    return make_loop(context, LOOP_UNROLLED, each, move);
}

/* The loop has one trip more than there are tiles: the first only fetches, and the last fetches nothing. If there
 * are `totals`, the sums are put aside in them at the end of each block of a long sum. */
static Node *accumulate(const Matrices *matrices, Node *sums, Node *totals) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    Node *tiles = count_pieces(context, count_points(context, matrices->depth_axes), tiling->depth * matrices->parts);
    Node *trip = make_axis(context, "trip", simplify(context, PLUS(tiles, 1)));
    Node *step = make_axis(context, "step", tiles), *has_next = simplify(context, LESS(trip, tiles));
    Node *start = TIMES(PLUS(TIMES(matrices->part, tiles), step), tiling->depth);
    Code fetching = {.context = context}, posting = {.context = context}, body = {.context = context};
    Code guarded = {.context = context};
    for (int side = ROWS; side <= COLUMNS; side++)
        fetch(matrices, side, start, MODULO(trip, 2), &fetching, &posting);
    code_add(&posting, make_barrier(context));
    code_add(&guarded, MAKE(context, NODE_BIND, step, trip));
    LIST_FOR_EACH (statement, &fetching.statements)
        code_add((*statement)->kind == NODE_ALLOCATE ? &body : &guarded, *statement);
    code_add(&body, make_if(context, has_next, code_sequence(&guarded), NULL));
    Node *previous = MODULO(PLUS(trip, 1), 2);
    code_add(&body, make_if(context, simplify(context, LESS(make_index(context, 0), trip)),
                            tile_multiply(tiling, sums, previous), NULL));
    code_add(&body, make_if(context, has_next, code_sequence(&posting), NULL));
    if (totals)
        code_add(&body, make_if(context, EQUAL(MODULO(PLUS(trip, 1), LONG_SUM_BLOCK / tiling->depth), 0),
                                drain(context, sums, totals), NULL));
    return make_loop(context, LOOP_SERIAL, trip, code_sequence(&body));
}

/* The end */

static int spilled_stride(const Tiling *tiling) {
    return tiling->factors[COLUMNS].tile + (tiling->uses_tensor_cores ? FRAGMENT_PADDING : 0);
}

static Node *code_view(Code *code, Node *room, int64_t offset, const char *name, DataType dtype, int64_t size) {
    Context *context = code->context;
    Node *view = make_buffer(context, name, dtype, make_shape(context, NODES(make_index(context, size))));
    view = node_with(context, view, BUFFER_DATA, MATH(ADDRESS_OF, element_at(room, make_index(context, offset))));
    code_add(code, MAKE(context, NODE_DECLARE, view));
    return view;
}

/* The sums take the place of the factors. Side by side they would outgrow the 99 KB that some GPUs give a block. */
static void code_shared_tiles(Code *code, Matrices *matrices) {
    Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    TileFactor *rows = &tiling->factors[ROWS], *columns = &tiling->factors[COLUMNS];
    DataType dtype = rows->value->dtype;
    int64_t rows_size = 2 * (int64_t)rows->size, columns_size = 2 * (int64_t)columns->size;
    int64_t sums_size = (int64_t)rows->tile * spilled_stride(tiling);
    int64_t bytes =
        integer_maximum((rows_size + columns_size) * dtype_bytes(dtype), sums_size * dtype_bytes(tiling->dtype));
    Node *room = code_buffer(code, "room", DTYPE_UINT(8), make_index(context, bytes), "shared");
    rows->buffer = code_view(code, room, 0, "rows", dtype, rows_size);
    columns->buffer = code_view(code, room, rows_size * dtype_bytes(dtype), "columns", dtype, columns_size);
    matrices->spilled = code_view(code, room, 0, "spilled", tiling->dtype, sums_size);
}

/* Carries out a stage at the points of the block's tile. `sum`, if it has that, stands for the spilled sum there. */
static Node *store_tile(const Matrices *matrices, Node *stage, Node *sum) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    int width = tiling->factors[COLUMNS].tile;
    Node *round = make_axis(context, "round", make_index(context, tile_sums_per_thread(tiling))), *exists = NULL;
    Node *number = PLUS(TIMES(round, axis_extent(tiling->thread)->value.integer), tiling->thread);
    Node *places[] = {QUOTIENT(number, width), MODULO(number, width)};
    Node *spilled = element_at(matrices->spilled, PLUS(TIMES(places[ROWS], spilled_stride(tiling)), places[COLUMNS]));
    stage = node_replace(context, node_with(context, stage, STAGE_AXES, make_list(context, NULL, 0)), sum, spilled);
    stage = at_number(context, stage, matrices->batch_axes, matrices->batch);
    for (int side = ROWS; side <= COLUMNS; side++) {
        Node *own = PLUS(matrices->firsts[side], places[side]), *axes = tiling->factors[side].axes;
        stage = at_number(context, stage, axes, own);
        exists = AND(exists, simplify(context, LESS(own, count_points(context, axes))));
    }
    return make_loop(context, LOOP_SERIAL, round, make_if(context, exists, store_point(context, stage), NULL));
}

/* If there is a `total`, the stage stores only a part, and the last block of each tile goes on with the total. */
static Node *finish(const Matrices *matrices, Node *stage, Node *total, Node *sum, Node *sums) {
    const Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    Code code = {.context = context};
    code_add(&code, make_barrier(context));
    code_add(&code, tile_spill(tiling, sums, matrices->spilled, spilled_stride(tiling)));
    code_add(&code, make_barrier(context));
    code_add(&code, store_tile(matrices, stage, sum));
    if (total) {
        Node *tiles = QUOTIENT(axis_extent(matrices->block), matrices->parts);
        Meeting meeting = {tiling->thread, QUOTIENT(matrices->block, matrices->parts), tiles, matrices->parts};
        code_add(&code, by_last_block(context, meeting, store_tile(matrices, total, sum)));
    }
    return code_sequence(&code);
}

/* A thread's share of a tile of zeros. */
static Node *code_sums(Code *code, const Tiling *tiling) {
    Context *context = code->context;
    Node *each = make_axis(context, "each", make_index(context, tile_sums_per_thread(tiling)));
    Node *sums = code_buffer(code, "sums", tiling->dtype, axis_extent(each), "local");
    Node *clear = make_assignment(context, element_at(sums, each), make_integer(context, tiling->dtype, 0));
    code_add(code, make_loop(context, LOOP_UNROLLED, each, clear));
    return sums;
}

static Node *launch_product(Matrices *matrices, Node *stage, Node *total, Node *sum) {
    Tiling *tiling = &matrices->tiling;
    Context *context = tiling->context;
    for (int side = ROWS; side <= COLUMNS; side++)
        tiling->factors[side].is_along_depth = lies_along_depth(matrices, &tiling->factors[side]);
    tiling->thread = make_axis(context, "thread", make_index(context, tile_arrange(tiling)));
    Code code = {.context = context};
    code_shared_tiles(&code, matrices);
    Node *sums = code_sums(&code, tiling), *totals = matrices->may_be_long ? code_sums(&code, tiling) : NULL;
    code_add(&code, accumulate(matrices, sums, totals));
    code_add(&code, totals ? drain(context, totals, sums) : NULL);
    code_add(&code, finish(matrices, stage, total, sum, sums));
    return make_launch(context, matrices->block, tiling->thread, code_sequence(&code));
}

Node *schedule_product(Context *context, Node *stage, Node *reduce) {
    Matrices matrices = {0};
    if (!find_matrices(context, stage, reduce, &matrices))
        return NULL;
    choose_tiles(&matrices, stage);
    matrices.may_be_long = may_be_long_sum(context, reduce, DEEPEST_WHOLE_PRODUCT * matrices.parts);
    number_blocks(&matrices);
    Node *sum = make_variable(context, "sum", reduce->dtype), *initial = reduce->operands[REDUCE_INITIAL];
    bool starts_at_zero = initial == make_identity(context, NODE_ADD, reduce->dtype);
    Node *fused = node_replace(context, stage, reduce, starts_at_zero ? sum : PLUS(initial, sum));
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
