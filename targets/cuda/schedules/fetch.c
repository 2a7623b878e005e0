/* Moves a product's tiles. The factors go from memory into registers, and from there into shared memory, so that the
 * loads of the next tile can be under way while this one is multiplied. At the end the sums pass through the same
 * shared memory, so that adjacent threads store adjacent elements. */
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/registers.h"
#include "targets/cuda/schedules/tile.h"

enum { BANK_ROW_BYTES = 128 /* Shared memory serves this much of a request at a time. */ };

/* Room */

/* The step along the last of the axes that the value moves with; 0 if there is none. */
static int64_t last_step(Context *context, Node *value, const Node *axes) {
    int64_t step = 0;
    for (size_t i = axes->count; i-- > 0 && !step;)
        step = step_along(context, value, axes->operands[i]);
    return step;
}

bool tile_lies_along_depth(const Tiling *tiling, int side) {
    const TileFactor *factor = &tiling->factors[side];
    int64_t depth = last_step(tiling->context, factor->value, tiling->depth_axes);
    int64_t across = last_step(tiling->context, factor->value, factor->axes);
    return depth && (!across || depth < across);
}

Node *tile_grid(Tiling *tiling) {
    Context *context = tiling->context;
    Node *axes[2];
    for (int side = ROWS; side <= COLUMNS; side++) {
        TileFactor *factor = &tiling->factors[side];
        axes[side] =
            make_axis(context, "tile", count_pieces(context, count_points(context, factor->axes), factor->tile));
        factor->first = TIMES(axes[side], factor->tile);
    }
    return make_list(context, axes, COUNT_OF(axes));
}

/* Each line is padded by one wide access, which staggers the banks and keeps the alignment. */
static int64_t lay_out_lines(TileFactor *factor, int depth) {
    int bytes = (int)dtype_bytes(factor->value->dtype), padding = WIDEST_ACCESS / bytes;
    factor->own_stride = factor->has_deep_lines ? depth + padding : 1;
    factor->depth_stride = factor->has_deep_lines ? 1 : factor->tile + padding;
    factor->size = factor->has_deep_lines ? factor->tile * factor->own_stride : depth * factor->depth_stride;
    return (int64_t)factor->size * bytes;
}

/* The threads of a warp write several rows at once, and those must fall in different banks. */
static int spilled_stride(const Tiling *tiling) {
    const TileFactor *columns = &tiling->factors[COLUMNS];
    int padding = columns->has_deep_lines ? columns->places : 0;
    return columns->tile + (tiling->uses_tensor_cores ? tile_unit(tiling, COLUMNS) : padding);
}

static Node *code_view(Code *code, Node *room, int64_t offset, const char *name, DataType dtype, int64_t size) {
    Context *context = code->context;
    Node *view = make_buffer(context, name, dtype, make_shape(context, NODES(make_index(context, size))));
    view = node_with(context, view, BUFFER_DATA, MATH(ADDRESS_OF, element_at(room, make_index(context, offset))));
    code_add(code, MAKE(context, NODE_DECLARE, view));
    return view;
}

/* Side by side, the sums and the factors would outgrow the 99 KB that some GPUs give a block. */
Node *code_shared_tiles(Code *code, Tiling *tilings, size_t count, int copies, DataType dtype) {
    Tiling *last = &tilings[count - 1];
    int64_t bytes = 0, offset = 0, sums = (int64_t)last->factors[ROWS].tile * spilled_stride(last);
    for (Tiling *tiling = tilings; tiling <= last; tiling++)
        for (int side = ROWS; side <= COLUMNS; side++)
            bytes += copies * lay_out_lines(&tiling->factors[side], tiling->depth);
    bytes = integer_maximum(bytes, sums * dtype_bytes(dtype));
    Node *room = code_buffer(code, "room", DTYPE_UINT(8), make_index(code->context, bytes), "shared");
    for (Tiling *tiling = tilings; tiling <= last; tiling++)
        for (TileFactor *factor = tiling->factors; factor <= &tiling->factors[COLUMNS]; factor++) {
            int64_t size = (int64_t)copies * factor->size;
            factor->buffer = code_view(code, room, offset, "tile", factor->value->dtype, size);
            offset += size * dtype_bytes(factor->value->dtype);
        }
    return code_view(code, room, 0, "spilled", dtype, sums);
}

/* Factors */

/* Shared memory stores several short lines at once, and with their padding, neighbouring lines would fall in the same
 * banks. So this reorders the lines: those of 32 bytes are taken as 0, 2, 4, 6, 1, 3, 5, 7. */
static Node *stagger(Node *line, int64_t line_bytes) {
    int64_t together = BANK_ROW_BYTES / line_bytes, apart = line_bytes / WIDEST_ACCESS, group = together * apart;
    if (together < 2 || BANK_ROW_BYTES % line_bytes)
        return line;
    Node *within = PLUS(TIMES(MODULO(line, together), apart), MODULO(QUOTIENT(line, together), apart));
    return PLUS(TIMES(QUOTIENT(line, group), group), within);
}

/* Divides a tile among the threads. It is cut into runs that are adjacent in memory, and threads take turns at them. */
static FetchedTile share_tile(const Tiling *tiling, const TileFactor *factor) {
    Context *context = tiling->context;
    int length = factor->is_along_depth ? tiling->depth : factor->tile, threads = tile_count_threads(tiling);
    int elements = factor->tile * tiling->depth;
    int lanes = longest_run(context, factor->value, factor->is_along_depth ? tiling->depth_axes : factor->axes,
                            (int)integer_minimum(LONGEST_RUN, length & -length));
    Node *round = make_axis(context, "round", count_pieces(context, make_index(context, elements / lanes), threads));
    Node *lane = make_axis(context, "lane", make_index(context, lanes));
    Node *number = PLUS(TIMES(round, threads), tiling->thread), *line = QUOTIENT(number, length / lanes);
    Node *along = PLUS(TIMES(MODULO(number, length / lanes), lanes), lane);
    if (factor->is_along_depth == factor->has_deep_lines)
        line = stagger(line, length * dtype_bytes(factor->value->dtype));
    return (FetchedTile){{.round = round, .lane = lane},
                         .own = factor->is_along_depth ? line : along,
                         .depth = factor->is_along_depth ? along : line,
                         .is_in_tile = simplify(context, LESS(number, elements / lanes))};
}

FetchedTile tile_fetch(const Tiling *tiling, int side, Node *start, Code *registers, Code *code) {
    Context *context = tiling->context;
    const TileFactor *factor = &tiling->factors[side];
    FetchedTile fetched = share_tile(tiling, factor);
    Node *own = PLUS(factor->first, fetched.own), *depth = PLUS(start, fetched.depth);
    Node *value = at_number(context, at_number(context, factor->value, factor->axes, own), tiling->depth_axes, depth);
    Node *exists = AND(simplify(context, LESS(own, count_points(context, factor->axes))),
                       simplify(context, LESS(depth, count_points(context, tiling->depth_axes))));
    fetched.fetch.registers = registers;
    fetched.value = code_fetch(code, &fetched.fetch, value, AND(fetched.is_in_tile, exists));
    return fetched;
}

Node *tile_post(const Tiling *tiling, int side, const FetchedTile *fetched, Node *copy) {
    Context *context = tiling->context;
    const TileFactor *factor = &tiling->factors[side];
    Node *place = PLUS(TIMES(fetched->own, factor->own_stride), TIMES(fetched->depth, factor->depth_stride));
    Node *posted = element_at(factor->buffer, PLUS(TIMES(copy, factor->size), place)), *lane = fetched->fetch.lane;
    Node *post = is_aligned_run(context, posted, lane)
                     ? store_aligned_run(posted, fetched->value, lane)
                     : make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, posted, fetched->value));
    return make_loop(context, LOOP_UNROLLED, fetched->fetch.round, make_if(context, fetched->is_in_tile, post, NULL));
}

/* Sums */

Node *tile_gather(const Tiling *tiling, Node *sums, Node *spilled) {
    Context *context = tiling->context;
    Node *spill = tile_spill(tiling, sums, spilled, spilled_stride(tiling));
    return make_sequence(context, NODES(make_barrier(context), spill, make_barrier(context)));
}

Node *tile_store(const Tiling *tiling, Node *stage, Node *sum, Node *spilled) {
    Context *context = tiling->context;
    int width = tiling->factors[COLUMNS].tile, stride = spilled_stride(tiling);
    int rounds = tiling->factors[ROWS].tile * width / tile_count_threads(tiling);
    Node *round = make_axis(context, "round", make_index(context, rounds)), *exists = NULL;
    Node *number = PLUS(TIMES(round, tile_count_threads(tiling)), tiling->thread);
    Node *places[] = {QUOTIENT(number, width), MODULO(number, width)};
    stage = node_with(context, stage, STAGE_AXES, make_list(context, NULL, 0));
    stage = node_replace(context, stage, sum, element_at(spilled, PLUS(TIMES(places[ROWS], stride), places[COLUMNS])));
    for (int side = ROWS; side <= COLUMNS; side++) {
        Node *own = PLUS(tiling->factors[side].first, places[side]), *axes = tiling->factors[side].axes;
        stage = at_number(context, stage, axes, own);
        exists = AND(exists, simplify(context, LESS(own, count_points(context, axes))));
    }
    return make_loop(context, LOOP_SERIAL, round, make_if(context, exists, store_point(context, stage), NULL));
}
