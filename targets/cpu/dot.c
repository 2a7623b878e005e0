/* One step of a product whose instruction takes several terms: each factor's terms are loaded side by side, as narrow
 * as the instruction takes them, and go to it as one word for each lane. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

#include <limits.h>

/* The factor's words for `count` neighbouring columns. Those past the last column lie in the panel's padding. */
static Node *load_words(const Schedule *schedule, const Point *point, Node *factor, DataType dtype, int count) {
    Context *context = schedule->context;
    const Product *product = schedule->product;
    int terms = product->dot->sum.bits / dtype.bits;
    VectorRun run = make_run(schedule, make_index(context, 0), count * terms, NULL);
    Node *lane = run.lanes.lane, *zero = make_index(context, 0);
    Node *first = node_substitute(context, point->run.position, &point->run.lanes.lane, &zero, 1);
    Node *axes[] = {product->column_axis, product->term_axis};
    factor = node_substitute(context, factor, axes, NODES(PLUS(first, QUOTIENT(lane, terms)), MODULO(lane, terms)));
    Node *elements = vectorize_value(&run.lanes, CAST(dtype, at_point(schedule, point, factor)));
    return make_reinterpret(context, product->dot->sum, elements);
}

/* The first or the second two bytes of each word, as shorts. Each byte is doubled, and then shifted down. */
static Node *widen_half(Node *words, int half) {
    Context *context = words->context;
    Node *bytes = make_reinterpret(context, DTYPE_INT(CHAR_BIT), words);
    int picks[MOST_WIDENED_LANES], lanes = bytes->dtype.lanes;
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane / 4 * 4 + half * 2 + lane % 4 / 2;
    Node *shorts = make_reinterpret(context, DTYPE_INT(16), make_shuffle(context, &bytes, 1, picks, lanes));
    shorts = MATH(SHIFT_RIGHT, shorts, CHAR_BIT);
    return make_reinterpret(context, DTYPE_INT(32), shorts);
}

int count_dot_parts(const Schedule *schedule) {
    return schedule->product && dot_is_split(schedule->product->dot) ? 2 : 1;
}

Node *emit_dot(const Schedule *schedule, const Point *point, Node *term, int part) {
    Context *context = schedule->context;
    const Dot *dot = schedule->product->dot;
    Node *term_axis = schedule->product->term_axis, *left = uncast(term->operands[FIRST_OPERAND]);
    left = node_substitute(context, left, &term_axis, NODES(PLUS(term_axis, part * dot->terms / 2)));
    left = load_words(schedule, point, left, dot->left, 1);
    Node *right =
        load_words(schedule, point, uncast(term->operands[SECOND_OPERAND]), dot->right, point->run.lanes.count);
    right = dot_is_split(dot) ? widen_half(right, part) : right;
    Node *zero = make_integer(context, dot->sum, 0);
    return notation_intrinsic(dot->intrinsic, NODES(dot->swaps ? right : left, dot->swaps ? left : right, zero));
}

bool sums_in_halves(const Schedule *schedule) {
    return schedule->product && schedule->product->dot->intrinsic == INTRINSIC_DOT_BYTE_PAIRS;
}

Node *join_halves(Node *halves, Node *addend) {
    enum { ONE_IN_EACH_HALF = 0x10001 };
    return MATH(DOT_SHORTS, halves, ONE_IN_EACH_HALF, addend);
}
