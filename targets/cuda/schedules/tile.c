/* The innermost part of a product: in registers by multiply-adds, or on tensor cores. */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/product.h"

enum { RUN = 4 };

/* The shape of `mma.m16n8k16`, and the registers that each lane has of its operands. */
enum { MMA_ROWS = 16, MMA_COLUMNS = 8, MMA_DEPTH = 16, MMA_SUMS = 4, LANES_PER_ROW = 4 };
enum { MMA_HALF = 8 /* A fragment's rows, and its depth, come in two halves. */ };

static int tile_of(const Tiling *tiling, int side) {
    return tiling->factors[side].tile;
}

/* Multiply-adds. A thread has runs of adjacent rows and of adjacent columns. */

static int runs_of(const Tiling *tiling, int side) {
    return tile_of(tiling, side) == LARGE_TILE ? 2 : 1;
}

static int threads_along(const Tiling *tiling, int side) {
    return tile_of(tiling, side) / runs_of(tiling, side) / RUN;
}

/* Runs are spread over the tile, so that a warp's reads of shared memory fall in different banks. */
static Node *run_start(const Tiling *tiling, int side, Node *run) {
    int width = threads_along(tiling, COLUMNS);
    Node *place = side == ROWS ? QUOTIENT(tiling->thread, width) : MODULO(tiling->thread, width);
    return TIMES(PLUS(TIMES(run, threads_along(tiling, side)), place), RUN);
}

static Node *copy_run(Context *context, Node *to, Node *to_start, Node *from, Node *from_start) {
    int lanes = dtype_bytes(from->dtype) * RUN > WIDEST_ACCESS ? RUN / 2 : RUN;
    Node *piece = make_axis(context, "piece", make_index(context, RUN / lanes));
    return make_loop(context, LOOP_UNROLLED, piece,
                     make_wide_copy(context, element_at(to, PLUS(TIMES(piece, lanes), to_start)),
                                    element_at(from, PLUS(TIMES(piece, lanes), from_start)), lanes));
}

static Node *multiply_in_registers(const Tiling *tiling, Node *sums, Node *half) {
    Context *context = tiling->context;
    Code code = {.context = context};
    Node *k = make_axis(context, "k", make_index(context, tiling->depth)), *axes[2], *terms[2];
    for (int side = ROWS; side <= COLUMNS; side++) {
        const TileFactor *factor = &tiling->factors[side];
        Node *run = make_axis(context, "run", make_index(context, runs_of(tiling, side)));
        axes[side] = make_axis(context, side == ROWS ? "i" : "j", make_index(context, runs_of(tiling, side) * RUN));
        Node *held = code_buffer(&code, "held", tiling->dtype, axis_extent(axes[side]), "local");
        Node *start =
            PLUS(TIMES(half, factor->size), PLUS(TIMES(k, factor->depth_stride), run_start(tiling, side, run)));
        code_add(&code, make_loop(context, LOOP_UNROLLED, run,
                                  copy_run(context, held, TIMES(run, RUN), factor->buffer, start)));
        terms[side] = element_at(held, axes[side]);
    }
    Node *sum = element_at(sums, PLUS(TIMES(axes[ROWS], runs_of(tiling, COLUMNS) * RUN), axes[COLUMNS]));
    Node *next = dtype_is_float(tiling->dtype) ? MATH(MULTIPLY_ADD, terms[ROWS], terms[COLUMNS], sum)
                                               : PLUS(sum, TIMES(terms[ROWS], terms[COLUMNS]));
    code_add(&code, make_loop(context, LOOP_UNROLLED, axes[ROWS],
                              make_loop(context, LOOP_UNROLLED, axes[COLUMNS], make_assignment(context, sum, next))));
    return make_loop(context, LOOP_SERIAL, k, code_sequence(&code));
}

static Node *spill_registers(const Tiling *tiling, Node *sums, Node *tile, int stride) {
    Context *context = tiling->context;
    Node *i = make_axis(context, "i", make_index(context, runs_of(tiling, ROWS) * RUN));
    Node *run = make_axis(context, "run", make_index(context, runs_of(tiling, COLUMNS)));
    Node *row = PLUS(run_start(tiling, ROWS, QUOTIENT(i, RUN)), MODULO(i, RUN));
    Node *copy = copy_run(context, tile, PLUS(TIMES(row, stride), run_start(tiling, COLUMNS, run)), sums,
                          TIMES(PLUS(TIMES(i, runs_of(tiling, COLUMNS)), run), RUN));
    return make_loop(context, LOOP_UNROLLED, i, make_loop(context, LOOP_UNROLLED, run, copy));
}

/* Tensor cores. Warps form a grid over the tile. In every fragment a lane has pairs of adjacent elements, in the row
 * (or, of B, the column) that is its number over four. */

static int warps_along(const Tiling *tiling, int side) {
    return side == COLUMNS && tile_of(tiling, side) == LARGE_TILE ? 4 : 2;
}

static int fragments_of(const Tiling *tiling, int side) {
    return tile_of(tiling, side) / warps_along(tiling, side) / (side == ROWS ? MMA_ROWS : MMA_COLUMNS);
}

static Node *fragment_start(const Tiling *tiling, int side, Node *fragment) {
    Node *warp = QUOTIENT(tiling->thread, WARP_SIZE);
    int width = warps_along(tiling, COLUMNS);
    Node *place = side == ROWS ? QUOTIENT(warp, width) : MODULO(warp, width);
    return TIMES(PLUS(TIMES(place, fragments_of(tiling, side)), fragment), side == ROWS ? MMA_ROWS : MMA_COLUMNS);
}

static Node *lane_row(const Tiling *tiling) {
    return QUOTIENT(MODULO(tiling->thread, WARP_SIZE), LANES_PER_ROW);
}

static Node *lane_pair(const Tiling *tiling) {
    return TIMES(MODULO(tiling->thread, LANES_PER_ROW), 2);
}

/* Reads every fragment of one factor at a depth, and returns the address of the one that `fragment` numbers. Each word
 * of a fragment is a matrix of 8 by 8, and 8 lanes say where its lines lie. */
static Node *read_fragments(Code *code, const Tiling *tiling, int side, Node *fragment, Node *half, Node *start) {
    Context *context = tiling->context;
    const TileFactor *factor = &tiling->factors[side];
    int halves = side == ROWS ? 2 : 1, words = 2 * halves;
    Node *held = code_buffer(code, "fragments", DTYPE_UINT(32), make_index(context, fragments_of(tiling, side) * words),
                             "local");
    Node *word = MODULO(QUOTIENT(tiling->thread, MMA_HALF), words), *line = MODULO(tiling->thread, MMA_HALF);
    Node *own = PLUS(TIMES(MODULO(word, halves), MMA_HALF), fragment_start(tiling, side, fragment));
    Node *depth = PLUS(TIMES(QUOTIENT(word, halves), MMA_HALF), start);
    Node *offset = PLUS(PLUS(TIMES(own, factor->own_stride), TIMES(depth, factor->depth_stride)),
                        TIMES(line, factor->is_along_depth ? factor->own_stride : factor->depth_stride));
    Node *from = MATH(ADDRESS_OF, element_at(factor->buffer, PLUS(TIMES(half, factor->size), offset)));
    Node *to = MATH(ADDRESS_OF, element_at(held, TIMES(fragment, words)));
    Node *order = make_string(context, factor->is_along_depth ? "" : ".trans");
    Node *load =
        make_opaque(context, DEVICE_LOAD_MATRICES, DTYPE_VOID, NODES(order, make_index(context, words), to, from));
    code_add(code, make_loop(context, LOOP_UNROLLED, fragment, MAKE(context, NODE_EVALUATE, load)));
    return to;
}

static Node *fragment_sum(const Tiling *tiling, Node *sums, Node *const *fragments, Node *element) {
    return element_at(
        sums, PLUS(TIMES(PLUS(TIMES(fragments[ROWS], fragments_of(tiling, COLUMNS)), fragments[COLUMNS]), MMA_SUMS),
                   element));
}

static Node *over_fragments(Context *context, Node *const *fragments, Node *body) {
    return make_loop(context, LOOP_UNROLLED, fragments[ROWS],
                     make_loop(context, LOOP_UNROLLED, fragments[COLUMNS], body));
}

static Node *multiply_on_tensor_cores(const Tiling *tiling, Node *sums, Node *half) {
    Context *context = tiling->context;
    Code code = {.context = context};
    Node *k = make_axis(context, "k", make_index(context, tiling->depth / MMA_DEPTH)), *fragments[2], *factors[2];
    for (int side = ROWS; side <= COLUMNS; side++) {
        fragments[side] = make_axis(context, "fragment", make_index(context, fragments_of(tiling, side)));
        factors[side] = read_fragments(&code, tiling, side, fragments[side], half, TIMES(k, MMA_DEPTH));
    }
    Node *type = make_string(context, tiling->factors[ROWS].value->dtype.code == TYPE_BFLOAT ? "bf16" : "f16");
    Node *sum = MATH(ADDRESS_OF, fragment_sum(tiling, sums, fragments, make_index(context, 0)));
    Node *product = make_opaque(context, DEVICE_PRODUCT, DTYPE_VOID, NODES(type, sum, factors[ROWS], factors[COLUMNS]));
    code_add(&code, over_fragments(context, fragments, MAKE(context, NODE_EVALUATE, product)));
    return make_loop(context, LOOP_SERIAL, k, code_sequence(&code));
}

static Node *spill_fragments(const Tiling *tiling, Node *sums, Node *tile, int stride) {
    Context *context = tiling->context;
    Node *fragments[] = {make_axis(context, "i", make_index(context, fragments_of(tiling, ROWS))),
                         make_axis(context, "j", make_index(context, fragments_of(tiling, COLUMNS)))};
    Node *half = make_axis(context, "half", make_index(context, 2));
    Node *row = PLUS(TIMES(half, MMA_HALF), PLUS(fragment_start(tiling, ROWS, fragments[ROWS]), lane_row(tiling)));
    Node *column = PLUS(fragment_start(tiling, COLUMNS, fragments[COLUMNS]), lane_pair(tiling));
    Node *copy = make_wide_copy(context, element_at(tile, PLUS(TIMES(row, stride), column)),
                                fragment_sum(tiling, sums, fragments, TIMES(half, 2)), 2);
    return over_fragments(context, fragments, make_loop(context, LOOP_UNROLLED, half, copy));
}

/* Either */

/* Each line of a tile is padded by one wide access, which staggers the banks and keeps the alignment. Tensor
 * cores read a tile either way round, so theirs lie as they do in memory and are posted in whole runs. */
int tile_arrange(Tiling *tiling) {
    tiling->depth = tiling->uses_tensor_cores ? 2 * MMA_DEPTH : tile_of(tiling, ROWS) == LARGE_TILE ? 8 : 16;
    for (TileFactor *factor = tiling->factors; factor <= &tiling->factors[COLUMNS]; factor++) {
        int padding = WIDEST_ACCESS / (int)dtype_bytes(factor->value->dtype);
        bool has_deep_lines = tiling->uses_tensor_cores && factor->is_along_depth;
        factor->own_stride = has_deep_lines ? tiling->depth + padding : 1;
        factor->depth_stride = has_deep_lines ? 1 : factor->tile + padding;
        factor->size = has_deep_lines ? factor->tile * factor->own_stride : tiling->depth * factor->depth_stride;
    }
    if (tiling->uses_tensor_cores)
        return warps_along(tiling, ROWS) * warps_along(tiling, COLUMNS) * WARP_SIZE;
    return threads_along(tiling, ROWS) * threads_along(tiling, COLUMNS);
}

int tile_sums_per_thread(const Tiling *tiling) {
    return tile_of(tiling, ROWS) * tile_of(tiling, COLUMNS) / (int)axis_extent(tiling->thread)->value.integer;
}

Node *tile_multiply(const Tiling *tiling, Node *sums, Node *half) {
    return (tiling->uses_tensor_cores ? multiply_on_tensor_cores : multiply_in_registers)(tiling, sums, half);
}

Node *tile_spill(const Tiling *tiling, Node *sums, Node *tile, int stride) {
    return (tiling->uses_tensor_cores ? spill_fragments : spill_registers)(tiling, sums, tile, stride);
}
