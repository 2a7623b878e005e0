/* Attention for many rows. A block keeps a tile of queries in shared memory, and takes it through tiles of keys:
 *
 *     dots = queries @ keys;  scores;  maxima rise;  weights;  sums = sums * decays + weights @ values
 *
 * All the threads that have a row lie in one warp, so the softmax takes only shuffles. Features that outgrow a tile are
 * taken in several steps, and columns that do go to other blocks, which compute the same weights. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/attention/attention.h"

enum {
    TILE_THREADS = 128,
    THREADS_PER_ROW = 8, /* Without tensor cores. */
    MOST_TILE_ROWS = 64,
    FEWEST_TILE_KEYS = 32,
    LONGEST_LINE_BYTES = 512, /* Of a query's features or a row's sums. With that, a block's tiles fit in 99 KB. */
};

/* Sizes */

/* A side of a tile that is a multiple of the unit, and covers the axis in as few equal steps as it can. */
static int choose_side(const AttentionBlock *block, const Node *axis, int64_t unit) {
    int64_t size = estimate_size(block->context, axis_extent(axis));
    int64_t steps = integer_ceiling_divide(size, LONGEST_LINE_BYTES / dtype_bytes(block->tilings[SUMS].dtype));
    return (int)(integer_ceiling_divide(size, steps * unit) * unit);
}

/* The most rows for a tile that still keep the GPU busy and fit its registers. On tensor cores each warp has 16 rows,
 * so there is no choice. */
static int choose_rows(const AttentionBlock *block) {
    const Attention *attention = block->attention;
    double batches = estimate_points(block->context, attention->batch_axes);
    double rows = estimate_points(block->context, attention->row_axes);
    int tile = block->tilings[SUMS].dtype.bits > 32 ? MOST_TILE_ROWS / 2 : MOST_TILE_ROWS;
    for (; !block->tilings[SUMS].uses_tensor_cores && tile > TILE_THREADS / THREADS_PER_ROW; tile /= 2) {
        bool leaves_gpu_idle = batches * rows < (double)tile * BUSY_BLOCKS, is_half_empty = rows <= tile / 2.0;
        if (!leaves_gpu_idle && !is_half_empty)
            break;
    }
    return tile;
}

static void choose_tiles(AttentionBlock *block) {
    Tiling *dots = &block->tilings[DOTS], *sums = &block->tilings[SUMS];
    int across = sums->uses_tensor_cores ? 1 : THREADS_PER_ROW, rows = choose_rows(block);
    int down = TILE_THREADS / (sums->uses_tensor_cores ? WARP_SIZE : across);
    int64_t terms = MMA_DEPTH_BYTES / dtype_bytes(sums->factors[COLUMNS].value->dtype);
    dots->depth = choose_side(block, block->attention->feature_axis, integer_maximum(terms, 4));
    int width =
        choose_side(block, block->attention->column_axis, integer_maximum(terms, across * tile_unit(sums, COLUMNS)));
    bool has_spare_registers = sums->uses_tensor_cores && integer_maximum(dots->depth, width) <= 2 * FEWEST_TILE_KEYS;
    sums->factors[COLUMNS].tile = width;
    dots->factors[COLUMNS].tile = sums->depth = FEWEST_TILE_KEYS * (has_spare_registers ? 2 : 1);
    for (Tiling *tiling = dots; tiling <= sums; tiling++) {
        tiling->factors[ROWS].tile = rows;
        tiling->factors[ROWS].places = down;
        tiling->factors[COLUMNS].places = across;
        for (int side = ROWS; side <= COLUMNS; side++) {
            tiling->factors[side].is_along_depth = tile_lies_along_depth(tiling, side);
            tiling->factors[side].has_deep_lines = side == ROWS || tiling->factors[side].is_along_depth;
        }
    }
}

static AttentionBlock open_block(Context *context, const Node *stage, const Attention *attention) {
    Node *thread = make_axis(context, "thread", make_index(context, TILE_THREADS));
    Node *keys = MAKE(context, NODE_LIST, attention->key_axis),
         *columns = MAKE(context, NODE_LIST, attention->column_axis);
    AttentionBlock block = {context, attention, .row = NULL};
    block.tilings[DOTS] = (Tiling){context,
                                   {{.axes = attention->row_axes}, {.axes = keys}},
                                   MAKE(context, NODE_LIST, attention->feature_axis),
                                   .thread = thread};
    block.tilings[SUMS] = (Tiling){context, {{.axes = attention->row_axes}, {.axes = columns}}, keys, .thread = thread};
    const Dot *dot = stage->summary & HAS_REQUIRE ? plain_dot() : attention->instruction;
    tile_take_factors(&block.tilings[DOTS], dot, attention->query, attention->key);
    tile_take_factors(&block.tilings[SUMS], dot, make_integer(context, attention->sum->dtype, 0), attention->value);
    choose_tiles(&block);
    block.row = tile_share(&block.tilings[SUMS], ROWS);
    block.key_tiles = count_pieces(context, axis_extent(attention->key_axis), block.tilings[SUMS].depth);
    return block;
}

/* A trip */

/* Adds the statements that fetch a tile, and those that post it. */
static void bring_tile(Code *fetching, Code *posting, const Tiling *tiling, int side, Node *start) {
    FetchedTile fetched = tile_fetch(tiling, side, start, fetching, fetching);
    code_add(posting, tile_post(tiling, side, &fetched, make_index(tiling->context, 0)));
}

/* Multiplies the queries by a tile of keys, and brings the tile of values into shared memory along with those. If one
 * step covers all features, the queries are brought only once, `before` the trips. */
static Node *code_dots(Code *code, Code *before, const AttentionBlock *block) {
    Context *context = block->context;
    const Tiling *tiling = &block->tilings[DOTS];
    Node *steps = count_pieces(context, axis_extent(block->attention->feature_axis), tiling->depth);
    Node *step = make_axis(context, "step", simplify(context, GREATEST(steps, 1))), *zero = make_index(context, 0);
    Node *dots = code_tile_sums(code, tiling, tiling->dtype);
    Code body = {.context = context}, posting = body;
    if (node_is_integer(axis_extent(step), 1))
        bring_tile(before, before, tiling, ROWS, zero);
    else
        bring_tile(&body, &posting, tiling, ROWS, TIMES(step, tiling->depth));
    bring_tile(&body, &posting, tiling, COLUMNS, TIMES(step, tiling->depth));
    bring_tile(&body, &posting, &block->tilings[SUMS], COLUMNS, tiling->factors[COLUMNS].first);
    code_add(&body,
             make_sequence(context, NODES(make_barrier(context), code_sequence(&posting), make_barrier(context))));
    code_add(&body, tile_multiply(tiling, dots, zero));
    code_add(code, make_loop(context, LOOP_SERIAL, step, code_sequence(&body)));
    return dots;
}

/* Turns a thread's dots into weights, and scales its sums down as their maxima rise. */
static Node *weigh_dots(const AttentionBlock *block, Node *dots, Node *sums) {
    Context *context = block->context;
    const Attention *attention = block->attention;
    const Tiling *tiling = &block->tilings[DOTS];
    Node *key = tile_share(tiling, COLUMNS), *column = tile_share(&block->tilings[SUMS], COLUMNS);
    Node *cell = tile_sum(tiling, dots, (Node *[]){block->row, key});
    Node *sum = tile_sum(&block->tilings[SUMS], sums, (Node *[]){block->row, column});
    Node *position = PLUS(tiling->factors[COLUMNS].first, tile_place(tiling, COLUMNS, key));
    Node *score = score_of(attention, cell, LESS(position, axis_extent(attention->key_axis)));
    score = tile_at_place(tiling, ROWS, node_replace(context, score, attention->key_axis, position), block->row);
    Code code = {.context = context};
    code_add(&code, make_loop(context, LOOP_UNROLLED, key, make_assignment(context, cell, score)));
    Node *decay = code_raise_maximum(&code, &block->softmax, tile_row_team(tiling), cell, key);
    code_add(&code, make_loop(context, LOOP_UNROLLED, column, make_assignment(context, sum, TIMES(sum, decay))));
    code_add(&code, weigh_scores(&block->softmax, cell, key));
    return make_loop(context, LOOP_UNROLLED, block->row, code_sequence(&code));
}

static void code_key_tiles(Code *code, AttentionBlock *block, Node *sums) {
    Context *context = block->context;
    const TileFactor *weights = &block->tilings[SUMS].factors[ROWS];
    VisibleTiles visible = code_visible_tiles(code, block);
    Node *trip = make_axis(context, "trip", block->key_tiles);
    Code body = {.context = context};
    code_add(&body, skip_hidden_tiles(block, visible, trip));
    block->tilings[DOTS].factors[COLUMNS].first = code_first_key(&body, block, visible, trip);
    Node *dots = code_dots(&body, code, block);
    code_add(&body, weigh_dots(block, dots, sums));
    code_add(&body, tile_spill(&block->tilings[DOTS], dots, weights->buffer, weights->own_stride));
    code_add(&body, MAKE(context, NODE_EVALUATE, make_opaque(context, DEVICE_WARP_BARRIER, DTYPE_VOID, NULL, 0)));
    code_add(&body, tile_multiply(&block->tilings[SUMS], sums, make_index(context, 0)));
    code_add(code, make_loop(context, LOOP_SERIAL, trip, code_sequence(&body)));
}

/* The end */

/* Posts a cell of each row in shared memory, and returns its load in terms of the row axes. */
static Node *code_post_rows(Code *code, const AttentionBlock *block, Node *cell) {
    Context *context = block->context;
    const Tiling *tiling = &block->tilings[SUMS];
    const TileFactor *rows = &tiling->factors[ROWS];
    Node *board = code_buffer(code, "rows", cell->dtype, make_index(context, rows->tile), "shared");
    Node *post = make_assignment(context, element_at(board, tile_place(tiling, ROWS, block->row)), cell);
    Node *is_first = EQUAL(MODULO(tiling->thread, tile_row_team(tiling).extent), 0);
    code_add(code, make_if(context, is_first, make_loop(context, LOOP_UNROLLED, block->row, post), NULL));
    return LOAD(board, MINUS(point_number(context, rows->axes), rows->first));
}

static void code_results(Code *code, const AttentionBlock *block, Node *stage, Node *sums, Node *spilled) {
    Context *context = block->context;
    Code sharing = {.context = context};
    code_combine(&sharing, tile_row_team(&block->tilings[SUMS]), NODE_ADD, block->softmax.total);
    code_add(code, make_loop(context, LOOP_UNROLLED, block->row, code_sequence(&sharing)));
    RunningSoftmax posted = {block->attention, code_post_rows(code, block, block->softmax.maximum), NULL};
    posted.total = code_post_rows(code, block, block->softmax.total);
    Node *sum = make_variable(context, "sum", sums->dtype);
    code_add(code, tile_gather(&block->tilings[SUMS], sums, spilled));
    code_add(code, tile_store(&block->tilings[SUMS], attention_result(&posted, stage, sum), sum, spilled));
}

Node *tile_attention(Context *context, Node *stage, const Attention *attention) {
    AttentionBlock block = open_block(context, stage, attention);
    Tiling *tiling = &block.tilings[SUMS];
    Code code = {.context = context};
    Node *number = code_number_blocks(&code, items_join(attention->batch_axes, tile_grid(tiling)));
    block.tilings[DOTS].factors[ROWS].first = tiling->factors[ROWS].first;
    Node *spilled = code_shared_tiles(&code, block.tilings, COUNT_OF(block.tilings), 1, tiling->dtype);
    Node *sums = code_tile_sums(&code, tiling, tiling->dtype);
    Node *floor = tile_at_place(tiling, ROWS, attention->maximum->operands[REDUCE_INITIAL], block.row);
    block.softmax = (RunningSoftmax){attention, code_cells(&code, "maxima", block.row, floor), NULL};
    block.softmax.total = code_cells(&code, "totals", block.row, make_integer(context, tiling->dtype, 0));
    code_key_tiles(&code, &block, sums);
    code_results(&code, &block, stage, sums, spilled);
    return make_launch(context, number, tiling->thread, code_sequence(&code));
}
