/* One step of a product whose instruction takes several terms: each factor's terms are loaded side by side, as narrow
 * as the instruction takes them, and go to it as one word for each lane. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

/* The factor's words for `count` neighbouring columns. Those past the last column lie in the panel's padding. */
static Node *load_words(const Schedule *schedule, const Point *point, Node *factor, DataType dtype, int count) {
    Context *context = schedule->context;
    const Product *product = schedule->product;
    int terms = product->dot->terms;
    VectorRun run = make_run(schedule, make_index(context, 0), count * terms, NULL);
    Node *lane = run.lanes.lane, *zero = make_index(context, 0);
    Node *first = node_substitute(context, point->run.position, &point->run.lanes.lane, &zero, 1);
    Node *axes[] = {product->column_axis, product->term_axis};
    factor = node_substitute(context, factor, axes, NODES(PLUS(first, QUOTIENT(lane, terms)), MODULO(lane, terms)));
    Node *elements = vectorize_value(&run.lanes, CAST(dtype, at_point(schedule, point, factor)));
    return make_reinterpret(context, product->dot->sum, elements);
}

static Node *without_widening(Node *factor) {
    return factor->kind == NODE_CAST ? factor->operands[UNARY_OPERAND] : factor;
}

Node *emit_dot(const Schedule *schedule, const Point *point, Node *term) {
    const Dot *dot = schedule->product->dot;
    Node *left = load_words(schedule, point, without_widening(term->operands[FIRST_OPERAND]), dot->left, 1);
    Node *right = load_words(schedule, point, without_widening(term->operands[SECOND_OPERAND]), dot->right,
                             point->run.lanes.count);
    Node *zero = make_integer(schedule->context, dot->sum, 0);
    return notation_intrinsic(dot->intrinsic, NODES(dot->swaps ? right : left, dot->swaps ? left : right, zero));
}

bool sums_in_halves(const Schedule *schedule) {
    return schedule->product && schedule->product->dot->intrinsic == INTRINSIC_DOT_BYTE_PAIRS;
}

Node *join_halves(Node *halves, Node *addend) {
    enum { ONE_IN_EACH_HALF = 0x10001 };
    return MATH(DOT_SHORTS, halves, make_integer(halves->context, halves->dtype, ONE_IN_EACH_HALF), addend);
}
