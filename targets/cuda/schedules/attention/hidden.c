/* Skips the tiles of keys that a mask hides from all of a block's rows. With a causal mask, the block for queries 64 to
 * 127 sees only the tiles up to key 127. But a hidden value that is infinite would still make the result NaN, and a
 * huge score would show through a mask that is only added. So after the visible tiles, the block finds the greatest
 * magnitudes among the hidden operands, which takes reads but no products. It skips the rest if those pass the plan's
 * test. */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/attention/attention.h"

static Team whole_block(const AttentionBlock *block) {
    Node *thread = block->tilings[SUMS].thread;
    return (Team){thread, 1, axis_extent(thread)->value.integer};
}

/* Combines an expression over all the block's rows. It may use their `row` axis too. */
static Node *code_over_rows(Code *code, const AttentionBlock *block, NodeKind combiner, Node *expression) {
    Context *context = block->context;
    Node *cell = code_cell(code, "combined", make_identity(context, combiner, expression->dtype));
    Node *term = tile_at_place(&block->tilings[SUMS], ROWS, expression, block->row);
    code_add(code, make_loop(context, LOOP_UNROLLED, block->row,
                             make_assignment(context, cell, BINARY(combiner, cell, term))));
    code_combine(code, whole_block(block), combiner, cell);
    return cell;
}

VisibleTiles code_visible_tiles(Code *code, const AttentionBlock *block) {
    Context *context = block->context;
    const Attention *attention = block->attention;
    VisibleTiles visible = {make_index(context, 0), block->key_tiles};
    if (!attention->needs_all)
        return visible;
    int keys = block->tilings[SUMS].depth;
    Node *beyond = PLUS(block->key_tiles, 1);
    if (!node_is_integer(attention->first_key, 0)) {
        Node *first = code_over_rows(code, block, NODE_MINIMUM, attention->first_key);
        visible.first = code_bind(code, "first", LEAST(QUOTIENT(GREATEST(first, 0), keys), block->key_tiles), beyond);
    }
    Node *end = code_over_rows(code, block, NODE_MAXIMUM, attention->end_key);
    end = LEAST(CEILING_QUOTIENT(GREATEST(end, 0), keys), block->key_tiles);
    visible.count = code_bind(code, "visible", GREATEST(MINUS(end, visible.first), 0), beyond);
    return visible;
}

Node *code_first_key(Code *code, const AttentionBlock *block, VisibleTiles visible, Node *trip) {
    Node *tile = simplify(block->context, PLUS(visible.first, trip));
    if (tile->kind != NODE_VARIABLE)
        tile = code_bind(code, "tile", SELECT(LESS(tile, block->key_tiles), tile, MINUS(tile, block->key_tiles)),
                         block->key_tiles);
    return TIMES(tile, block->tilings[SUMS].depth);
}

/* Raises a thread's cell to the greatest magnitude in its share of a tile of that operand, as it is before rounding. */
static Node *bound_tile(Tiling tiling, int side, Node *operand, Node *start, Node *cell) {
    Context *context = tiling.context;
    Code code = {.context = context};
    tiling.factors[side].value = operand;
    FetchedTile fetched = tile_fetch(&tiling, side, start, &code, &code);
    Node *raise = make_assignment(context, cell, GREATEST(cell, MATH(ABS, fetched.value)));
    code_add(&code, make_loop(context, LOOP_UNROLLED, fetched.fetch.round,
                              make_loop(context, LOOP_UNROLLED, fetched.fetch.lane, raise)));
    return code_sequence(&code);
}

/* The same for all features of a tile of queries or keys. */
static Node *bound_features(const AttentionBlock *block, const Tiling *tiling, int side, Node *cell) {
    Context *context = block->context;
    const Attention *attention = block->attention;
    Node *step = make_axis(context, "step", count_pieces(context, axis_extent(attention->feature_axis), tiling->depth));
    Node *operand = side == ROWS ? attention->query : attention->key;
    return make_loop(context, LOOP_SERIAL, step, bound_tile(*tiling, side, operand, TIMES(step, tiling->depth), cell));
}

/* Raises the bounds to the magnitudes in the hidden tiles. `factors` may be NULL. */
static Node *bound_operands(const AttentionBlock *block, VisibleTiles visible, Node *factors, Node *values) {
    Context *context = block->context;
    Code code = {.context = context}, body = code;
    Node *hidden = make_axis(context, "hidden", MINUS(block->key_tiles, visible.count));
    Tiling dots = block->tilings[DOTS];
    Node *first = dots.factors[COLUMNS].first = code_first_key(&body, block, visible, PLUS(visible.count, hidden));
    code_add(&body, bound_tile(block->tilings[SUMS], COLUMNS, block->attention->value, first, values));
    if (factors) {
        code_add(&code, bound_features(block, &dots, ROWS, factors));
        code_add(&body, bound_features(block, &dots, COLUMNS, factors));
    }
    code_add(&code, make_loop(context, LOOP_SERIAL, hidden, code_sequence(&body)));
    code_combine(&code, whole_block(block), NODE_MAXIMUM, factors ? MAKE(context, NODE_LIST, factors, values) : values);
    return code_sequence(&code);
}

Node *skip_hidden_tiles(const AttentionBlock *block, VisibleTiles visible, Node *trip) {
    Context *context = block->context;
    const Attention *attention = block->attention;
    if (!attention->needs_all)
        return NULL;
    Code code = {.context = context};
    Node *zero = make_integer(context, attention->sum->dtype, 0);
    Node *factors = code_cell(&code, "factors", zero), *values = code_cell(&code, "values", zero);
    SkipTest test = skip_test_given(attention, block->softmax.maximum, factors, values);
    if (!node_is_integer(test.takes_bounds, 0)) {
        Node *bounding =
            bound_operands(block, visible, node_uses(context, test.needs_all, factors) ? factors : NULL, values);
        code_add(&code, make_if(context, test.takes_bounds, bounding, NULL));
    }
    Node *is_needed = code_over_rows(&code, block, NODE_OR, test.needs_all);
    code_add(&code, make_if(context, NOT(is_needed), make_node(context, NODE_BREAK, NULL, 0), NULL));
    return make_if(context, EQUAL(trip, visible.count), code_sequence(&code), NULL);
}
