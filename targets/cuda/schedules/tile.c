/* The innermost part of a product: in registers by multiply-adds, or on tensor cores. */
#include "targets/cuda/schedules/tile.h"

#include "core/ir/notation.h"
#include "targets/cuda/schedules/registers.h"

enum { RUN = 4 };

/* The shape of `mma.m16n8`, and the registers that each lane has of its sums. */
enum { MMA_ROWS = 16, MMA_COLUMNS = 8, MMA_SUMS = 4, LANES_PER_ROW = 4 };

/* `ldmatrix` loads matrices of 8 lines of 16 bytes. A fragment is two of them deep, and that of the rows two high. */
enum { MATRIX_LINES = 8, LINE_BYTES = 16 };

static int count_share(const Tiling *tiling, int side) {
    int share = tiling->factors[side].tile / tiling->factors[side].places;
    return tiling->uses_tensor_cores ? share / (side == ROWS ? MATRIX_LINES : LANES_PER_ROW) : share;
}

/* The thread's, or its warp's, among the factor's `places`. */
static Node *own_place(const Tiling *tiling, int side) {
    Node *number = tiling->uses_tensor_cores ? QUOTIENT(tiling->thread, WARP_SIZE) : tiling->thread;
    int width = tiling->factors[COLUMNS].places;
    return side == ROWS ? QUOTIENT(number, width) : MODULO(number, width);
}

/* How many of a thread's rows or columns are adjacent. */
static int run_length(const Tiling *tiling, int side) {
    if (tiling->uses_tensor_cores)
        return side == ROWS ? 1 : 2;
    return tiling->factors[side].has_deep_lines ? 1 : RUN;
}

/* Multiply-adds. Threads take turns at the runs of a side, so that a warp's reads fall in different banks. */

static Node *place_in_turns(const Tiling *tiling, int side, Node *share) {
    int length = run_length(tiling, side);
    Node *run = PLUS(TIMES(QUOTIENT(share, length), tiling->factors[side].places), own_place(tiling, side));
    return PLUS(TIMES(run, length), MODULO(share, length));
}

/* Reads a thread's share of the lines from `start` on, and returns its element for a `share` and a `term`. */
static Node *read_terms(Code *code, const Tiling *tiling, int side, Node *start, Node *share, Node *term) {
    Context *context = tiling->context;
    const TileFactor *factor = &tiling->factors[side];
    Node *line = factor->has_deep_lines ? share : term, *along = factor->has_deep_lines ? term : share;
    Node *runs = QUOTIENT(axis_extent(along), RUN), *slot = make_axis(context, "slot", make_index(context, RUN));
    Node *round = make_axis(context, "round", TIMES(axis_extent(line), runs));
    Node *offset = PLUS(TIMES(place_in_turns(tiling, side, share), factor->own_stride),
                        PLUS(TIMES(term, factor->depth_stride), start));
    offset = node_substitute(context, offset, (Node *[]){line, along},
                             NODES(QUOTIENT(round, runs), PLUS(TIMES(MODULO(round, runs), RUN), slot)));
    HeldRun held = hold_run(code, tiling->dtype, slot, round);
    code_add(code, make_loop(context, LOOP_UNROLLED, round, load_held(&held, LOAD(factor->buffer, offset))));
    Node *element = held_element(&held, MODULO(along, RUN));
    return node_replace(context, element, round, PLUS(TIMES(line, runs), QUOTIENT(along, RUN)));
}

static Node *multiply_in_registers(const Tiling *tiling, Node *sums, Node *copy) {
    Context *context = tiling->context;
    Code code = {.context = context};
    int step = tiling->factors[ROWS].has_deep_lines || tiling->factors[COLUMNS].has_deep_lines ? RUN : 1;
    Node *k = make_axis(context, "k", make_index(context, tiling->depth / step)), *shares[2], *terms[2];
    Node *term = make_axis(context, "term", make_index(context, step));
    for (int side = ROWS; side <= COLUMNS; side++) {
        const TileFactor *factor = &tiling->factors[side];
        Node *start = PLUS(TIMES(copy, factor->size), TIMES(k, step * factor->depth_stride));
        shares[side] = tile_share(tiling, side);
        terms[side] = read_terms(&code, tiling, side, start, shares[side], term);
    }
    Node *sum = tile_sum(tiling, sums, shares);
    Node *next = dtype_is_float(tiling->dtype) ? MATH(MULTIPLY_ADD, terms[ROWS], terms[COLUMNS], sum)
                                               : PLUS(sum, TIMES(terms[ROWS], terms[COLUMNS]));
    code_add(&code, make_loop(context, LOOP_UNROLLED, term,
                              tile_for_each(tiling, shares, make_assignment(context, sum, next))));
    return make_loop(context, LOOP_SERIAL, k, code_sequence(&code));
}

/* Tensor cores. Warps form a grid over the tile. Of each fragment of sums, a lane has two adjacent columns in the row
 * that is its number over four, and in the eighth row below that. */

static int count_fragments(const Tiling *tiling, int side) {
    return count_share(tiling, side) / 2;
}

static Node *fragment_start(const Tiling *tiling, int side, Node *fragment) {
    Node *number = PLUS(TIMES(own_place(tiling, side), count_fragments(tiling, side)), fragment);
    return TIMES(number, tile_unit(tiling, side));
}

static Node *place_in_fragments(const Tiling *tiling, int side, Node *share) {
    Node *lane = MODULO(tiling->thread, WARP_SIZE), *second = MODULO(share, 2);
    Node *within = side == ROWS ? PLUS(TIMES(second, MATRIX_LINES), QUOTIENT(lane, LANES_PER_ROW))
                                : PLUS(TIMES(MODULO(lane, LANES_PER_ROW), 2), second);
    return PLUS(fragment_start(tiling, side, QUOTIENT(share, 2)), within);
}

/* Reads every fragment of one factor at step `k`, and returns the address of the one that `fragment` numbers. Each word
 * of a fragment is one matrix, and 8 lanes say where its lines lie. `ldmatrix` can transpose a matrix only if its terms
 * have 16 bits. */
static Node *read_fragments(Code *code, const Tiling *tiling, int side, Node *fragment, Node *copy, Node *k) {
    Context *context = tiling->context;
    const TileFactor *factor = &tiling->factors[side];
    int height = side == ROWS ? 2 : 1, words = 2 * height;
    Node *held = code_buffer(code, "fragments", DTYPE_UINT(32), TIMES(axis_extent(fragment), words), "local");
    Node *word = MODULO(QUOTIENT(tiling->thread, MATRIX_LINES), words), *line = MODULO(tiling->thread, MATRIX_LINES);
    Node *own = PLUS(TIMES(MODULO(word, height), MATRIX_LINES), fragment_start(tiling, side, fragment));
    Node *depth = TIMES(PLUS(TIMES(k, 2), QUOTIENT(word, height)), LINE_BYTES / dtype_bytes(factor->buffer->dtype));
    Node *offset = PLUS(PLUS(TIMES(own, factor->own_stride), TIMES(depth, factor->depth_stride)),
                        TIMES(line, factor->has_deep_lines ? factor->own_stride : factor->depth_stride));
    Node *from = MATH(ADDRESS_OF, element_at(factor->buffer, PLUS(TIMES(copy, factor->size), offset)));
    Node *to = MATH(ADDRESS_OF, element_at(held, TIMES(fragment, words)));
    Node *order = make_string(context, factor->has_deep_lines ? "" : ".trans");
    Node *load =
        make_opaque(context, DEVICE_LOAD_MATRICES, DTYPE_VOID, NODES(order, make_index(context, words), to, from));
    code_add(code, make_loop(context, LOOP_UNROLLED, fragment, MAKE(context, NODE_EVALUATE, load)));
    return to;
}

static const char *ptx_type(Arena *arena, DataType dtype) {
    const char *code = dtype.code == TYPE_BFLOAT ? "bf"
                       : dtype_is_float(dtype)   ? "f"
                       : dtype.code == TYPE_INT  ? "s"
                                                 : "u";
    return text_format(arena, "%s%d", code, dtype.bits);
}

/* As in "m16n8k16.row.col.f32.f16.f16.f32". Integer sums wrap, since there is no ".satfinite". */
static Node *spell_instruction(const Tiling *tiling, int terms) {
    Arena *arena = tiling->context->arena;
    const char *sum = ptx_type(arena, tiling->dtype);
    return make_string(tiling->context, text_format(arena, "m%dn%dk%d.row.col.%s.%s.%s.%s", MMA_ROWS, MMA_COLUMNS,
                                                    terms, sum, ptx_type(arena, tiling->factors[ROWS].value->dtype),
                                                    ptx_type(arena, tiling->factors[COLUMNS].value->dtype), sum));
}

static Node *multiply_on_tensor_cores(const Tiling *tiling, Node *sums, Node *copy) {
    Context *context = tiling->context;
    Code code = {.context = context};
    int terms = MMA_DEPTH_BYTES / (int)dtype_bytes(tiling->factors[ROWS].value->dtype);
    Node *k = make_axis(context, "k", make_index(context, tiling->depth / terms)), *fragments[2], *factors[2];
    for (int side = ROWS; side <= COLUMNS; side++) {
        fragments[side] = make_axis(context, "fragment", make_index(context, count_fragments(tiling, side)));
        factors[side] = read_fragments(&code, tiling, side, fragments[side], copy, k);
    }
    Node *first = tile_sum(tiling, sums, (Node *[]){TIMES(fragments[ROWS], 2), TIMES(fragments[COLUMNS], 2)});
    Node *product = make_opaque(context, DEVICE_PRODUCT, DTYPE_VOID,
                                NODES(spell_instruction(tiling, terms), make_integer(context, tiling->dtype, 0),
                                      MATH(ADDRESS_OF, first), factors[ROWS], factors[COLUMNS]));
    code_add(&code, tile_for_each(tiling, fragments, MAKE(context, NODE_EVALUATE, product)));
    return make_loop(context, LOOP_SERIAL, k, code_sequence(&code));
}

/* What both kinds share */

static Node *operand_in(DataType dtype, Node *factor) {
    Node *operand = uncast(factor);
    return CAST(dtype, operand->dtype.bits == dtype.bits ? operand : factor);
}

/* All lanes of a warp must reach a product on tensor cores, and a lane that fails a check would not. */
void tile_take_factors(Tiling *tiling, const Dot *dot, Node *rows, Node *columns) {
    tiling->dtype = rows->dtype;
    tiling->uses_tensor_cores =
        dot->features & FEATURE_TENSOR_CORES && !((rows->summary | columns->summary) & HAS_REQUIRE);
    tiling->factors[ROWS].value = tiling->uses_tensor_cores ? operand_in(dot->left, rows) : rows;
    tiling->factors[COLUMNS].value = tiling->uses_tensor_cores ? operand_in(dot->right, columns) : columns;
}

int tile_unit(const Tiling *tiling, int side) {
    return !tiling->uses_tensor_cores ? RUN : side == ROWS ? MMA_ROWS : MMA_COLUMNS;
}

int tile_count_threads(const Tiling *tiling) {
    return tiling->factors[ROWS].places * tiling->factors[COLUMNS].places * (tiling->uses_tensor_cores ? WARP_SIZE : 1);
}

Team tile_row_team(const Tiling *tiling) {
    return (Team){tiling->thread, 1, tiling->uses_tensor_cores ? LANES_PER_ROW : tiling->factors[COLUMNS].places};
}

Node *tile_share(const Tiling *tiling, int side) {
    return make_axis(tiling->context, side == ROWS ? "i" : "j", make_index(tiling->context, count_share(tiling, side)));
}

Node *tile_place(const Tiling *tiling, int side, Node *share) {
    return (tiling->uses_tensor_cores ? place_in_fragments : place_in_turns)(tiling, side, share);
}

Node *tile_at_place(const Tiling *tiling, int side, Node *node, Node *share) {
    const TileFactor *factor = &tiling->factors[side];
    Node *last = MINUS(count_points(tiling->context, factor->axes), 1);
    return at_number(tiling->context, node, factor->axes,
                     LEAST(PLUS(factor->first, tile_place(tiling, side, share)), last));
}

Node *code_tile_sums(Code *code, const Tiling *tiling, DataType dtype) {
    Context *context = code->context;
    Node *each =
        make_axis(context, "each", make_index(context, count_share(tiling, ROWS) * count_share(tiling, COLUMNS)));
    return code_cells(code, "sums", each, make_integer(context, dtype, 0))->operands[LOAD_BUFFER];
}

Node *tile_sum(const Tiling *tiling, Node *sums, Node *const *shares) {
    Node *i = shares[ROWS], *j = shares[COLUMNS];
    if (!tiling->uses_tensor_cores)
        return element_at(sums, PLUS(TIMES(i, count_share(tiling, COLUMNS)), j));
    Node *fragment = PLUS(TIMES(QUOTIENT(i, 2), count_fragments(tiling, COLUMNS)), QUOTIENT(j, 2));
    return element_at(sums, PLUS(TIMES(fragment, MMA_SUMS), PLUS(TIMES(MODULO(i, 2), 2), MODULO(j, 2))));
}

Node *tile_for_each(const Tiling *tiling, Node *const *shares, Node *body) {
    Context *context = tiling->context;
    return make_loop(context, LOOP_UNROLLED, shares[ROWS], make_loop(context, LOOP_UNROLLED, shares[COLUMNS], body));
}

Node *tile_multiply(const Tiling *tiling, Node *sums, Node *copy) {
    return (tiling->uses_tensor_cores ? multiply_on_tensor_cores : multiply_in_registers)(tiling, sums, copy);
}

Node *tile_spill(const Tiling *tiling, Node *sums, Node *tile, int stride) {
    Context *context = tiling->context;
    int length = run_length(tiling, COLUMNS);
    Node *i = tile_share(tiling, ROWS), *lane = make_axis(context, "lane", make_index(context, length));
    Node *run = make_axis(context, "run", make_index(context, count_share(tiling, COLUMNS) / length));
    Node *sum = tile_sum(tiling, sums, (Node *[]){i, PLUS(TIMES(run, length), lane)});
    Node *start = PLUS(TIMES(tile_place(tiling, ROWS, i), stride), tile_place(tiling, COLUMNS, TIMES(run, length)));
    Node *store = store_aligned_run(LOAD(tile, PLUS(start, lane)), CAST(tile->dtype, sum), lane);
    return tile_for_each(tiling, (Node *[]){i, run}, store);
}
