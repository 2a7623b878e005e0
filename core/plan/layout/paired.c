/* Winograd's inner product, for a machine whose adders idle beside its multipliers. Two terms take one multiplication:
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The surplus `a0 a1` belongs to the row and `b0 b1` to the column, so each is summed once. A pair and a plain term
 * keep both kinds of unit busy. Every other pair is taken with the opposite sign, or the surplus of data that is all
 * positive would swamp the sum.
 *
 * Adding `a` to `b` is accurate only if they are alike in size. So the weights must be even (core/plan/evenness.h), and
 * each row of the other factor is scaled to match them. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

#include <math.h>

/* Below these, scaling the rows costs about what pairing saves. */
enum { FEWEST_ROWS = 8, FEWEST_COLUMNS = 128, SHORTEST_SUM = 192 };

/* Rows that lie a multiple of this many elements apart crowd into few cache sets, and get a line of padding. */
enum { CROWDED_LENGTH = 256, LINE_ELEMENTS = 16 };

/* Its reciprocal is finite. */
static const double LEAST_ROW_SIZE = 0x1p-120;

/* Matching */

static bool is_large_enough(Context *context, Node *stage) {
    Product product;
    stage = stage_merge_axes(context, stage);
    return stage_is_product(context, stage, &product) && product.row_axis &&
           estimate_size(context, axis_extent(product.row_axis)) >= FEWEST_ROWS &&
           estimate_repeats(context, stage_axes(stage), product.broadcast) >= FEWEST_COLUMNS &&
           product_depth(context, &product) >= SHORTEST_SUM;
}

/* Evenness is a fact about whole rows and columns of the tensor, so the sum must run along one of those. */
static bool sums_whole_lines(Context *context, const Product *product, const Value *weights) {
    const Node *axes = reduce_axes(product->reduce);
    Node *depth = count_points(context, axes), *first = item_of(type_shape(type_of(context, weights->tensor)), 0);
    return depth->kind == NODE_INTEGER && estimate_repeats(context, axes, product->panel) == 1 &&
           (depth == first || TIMES(depth, first) == value_size(context, weights));
}

/* 0 unless the node is a load of an even weight. */
static double even_size(const Graph *graph, const Node *load) {
    const Node *tensor = load->kind == NODE_LOAD ? graph_source(graph, load)->tensor : NULL;
    return node_is(tensor, NODE_CONSTANT) ? tensor->value.tensor->even_size : 0;
}

bool should_pair_terms(Graph *graph, const Value *value, const Product *product) {
    Context *context = graph->context;
    Node *load = without_cast(product->panel);
    return graph->machine->has_spare_adders && even_size(graph, load) > 0 &&
           dtype_equal(product->reduce->dtype, DTYPE_FLOAT(32)) && !(product->reduce->summary & HAS_REQUIRE) &&
           sums_whole_lines(context, product, graph_source(graph, load)) && is_large_enough(context, value->stage) &&
           can_pack(graph, value->stage, load);
}

/* Rewriting */

/* A factor whose elements lie at equal distances, however many axes the sum has. */
typedef struct {
    Node *element;
    Node *position; /* The variable in it that counts the terms. */
} Factor;

typedef struct {
    Packer *packer;
    Context *context;
    Product product;
    int64_t depth, paired_depth;
    Factor row, column;
} Pairing;

static Node *real(Context *context, double value) {
    return make_float(context, DTYPE_FLOAT(32), value);
}

/* From an element of a copy that is compact along the axes: the last one then reaches all the terms. */
static Factor factor_along(Context *context, Node *element, const Node *axes) {
    size_t last = axes->count - 1;
    return (Factor){at_first_point(context, element, make_list(context, axes->operands, last)), axes->operands[last]};
}

static Node *element_at(Context *context, const Factor *factor, Node *start, int64_t offset) {
    Node *position = PLUS(start, offset);
    return simplify(context, node_substitute(context, factor->element, &factor->position, &position, 1));
}

static Node *sum_over(Context *context, Node *axis, Node *term) {
    return REDUCE(NODE_ADD, MAKE(context, NODE_LIST, axis), term);
}

/* A number that follows from the weights' values, and so is loaded and not written in the code. */
static Node *load_number(const Pairing *pairing, double number) {
    return packer_hoist(pairing->packer, real(pairing->context, number));
}

static Node *reciprocal(Context *context, Node *number) {
    return OVER(real(context, 1), number);
}

/* One over each row's root mean square, or 1 if that is infinite. In float64 no square overflows or vanishes. */
static Node *add_row_scales(const Pairing *pairing) {
    Context *context = pairing->context;
    Node *wide = CAST(DTYPE_FLOAT(64), pairing->product.broadcast);
    Node *squares = REDUCE(NODE_ADD, reduce_axes(pairing->product.reduce), TIMES(wide, wide));
    Node *mean = TIMES(squares, make_float(context, wide->dtype, 1 / (double)pairing->depth));
    Node *size = CAST(DTYPE_FLOAT(32), MATH(SQRT, mean));
    Node *bounded = GREATEST(size, real(context, LEAST_ROW_SIZE));
    bounded = SELECT(EQUAL(size, real(context, INFINITY)), real(context, 1), bounded);
    bounded = SELECT(EQUAL(squares, 0), real(context, 0), bounded);
    return packer_hoist(pairing->packer, reciprocal(context, bounded));
}

/* A row with a NaN becomes zeros: its scale carries the NaN to its results, which then need no FALLBACK. */
static Node *scaled_element(const Pairing *pairing, Node *row_scale, Node *weight_size) {
    Context *context = pairing->context;
    Node *scaled = TIMES(TIMES(pairing->product.broadcast, row_scale), weight_size);
    return SELECT(MATH(IS_NAN, scaled), real(context, 0), scaled);
}

static Factor add_rows(const Pairing *pairing, Node *element) {
    Node *axes = reduce_axes(pairing->product.reduce);
    int64_t padding = pairing->depth % CROWDED_LENGTH ? 0 : LINE_ELEMENTS;
    return factor_along(pairing->context, packer_hoist_rows(pairing->packer, element, axes, padding), axes);
}

/* This is summed during the call, so it goes through whole vectors, with a table of signs that are mostly zero. */
static Node *add_row_surplus(const Pairing *pairing) {
    Context *context = pairing->context;
    Node *term = make_axis(context, "term", make_index(context, pairing->paired_depth - 1));
    Node *place = MODULO(term, PAIRED_TERMS);
    Node *is_added = EQUAL(place, 0);
    Node *is_taken = EQUAL(place, PAIRED_TERMS / 2);
    Node *sign = MINUS(CAST(DTYPE_FLOAT(32), is_added), CAST(DTYPE_FLOAT(32), is_taken));
    sign = packer_hoist_rows(pairing->packer, sign, MAKE(context, NODE_LIST, term), 0);
    Node *pair = TIMES(element_at(context, &pairing->row, term, 0), element_at(context, &pairing->row, term, 1));
    return packer_hoist(pairing->packer, sum_over(context, term, TIMES(pair, sign)));
}

/* The axis of a sum that takes PAIRED_TERMS terms in each step. */
static Node *make_step(const Pairing *pairing) {
    return make_axis(pairing->context, "step", make_index(pairing->context, pairing->paired_depth / PAIRED_TERMS));
}

static void load_step(Context *context, const Factor *factor, Node *step, Node **elements) {
    for (int i = 0; i < PAIRED_TERMS; i++)
        elements[i] = element_at(context, factor, TIMES(step, PAIRED_TERMS), i);
}

/* This reads the weight as it came, since a FOLD of the packed copy would pack it a second time. */
static Node *add_column_surplus(const Pairing *pairing, Node *weight) {
    Context *context = pairing->context;
    Node *axes = reduce_axes(pairing->product.reduce), *step = make_step(pairing), *b[PAIRED_TERMS];
    Node *term = make_axis(context, "term", make_index(context, pairing->depth));
    Node *digits = unflatten_offset(context, extents_of(context, axes), term);
    load_step(context, &(Factor){node_substitute(context, weight, axes->operands, digits->operands, axes->count), term},
              step, b);
    Node *surplus = MINUS(TIMES(b[0], b[1]), TIMES(b[3], b[4]));
    return packer_hoist(pairing->packer, sum_over(context, step, surplus));
}

/* Each `a` is the second operand of one instruction only, which can then broadcast it from memory. The last term is
 * the plain one by which `stage_is_product` knows the factors. */
static Node *sum_with_surplus(const Pairing *pairing) {
    Context *context = pairing->context;
    Node *a[PAIRED_TERMS], *b[PAIRED_TERMS], *step = make_step(pairing);
    load_step(context, &pairing->row, step, a);
    load_step(context, &pairing->column, step, b);
    Node *added = TIMES(PLUS(b[1], a[0]), PLUS(b[0], a[1]));
    Node *negated = MATH(NEGATE, MINUS(b[4], a[3]));
    Node *taken = TIMES(negated, MINUS(b[3], a[4]));
    Node *terms = PLUS(PLUS(added, TIMES(a[2], b[2])), taken);
    return sum_over(context, step, PLUS(terms, TIMES(a[5], b[5])));
}

static Node *plain_term(const Pairing *pairing, Node *start, int64_t offset) {
    Context *context = pairing->context;
    return TIMES(element_at(context, &pairing->row, start, offset),
                 element_at(context, &pairing->column, start, offset));
}

/* The product of the scaled rows. Pairing would turn an infinity into NaN. */
static Node *scaled_sum(const Pairing *pairing, Node *weight) {
    Context *context = pairing->context;
    Node *sum = MINUS(sum_with_surplus(pairing), add_row_surplus(pairing));
    sum = MINUS(sum, add_column_surplus(pairing, weight));
    for (int64_t left_over = pairing->paired_depth; left_over < pairing->depth; left_over++)
        sum = PLUS(sum, plain_term(pairing, make_index(context, 0), left_over));
    Node *term = make_axis(context, "term", make_index(context, pairing->depth));
    return make_fallback(context, sum, sum_over(context, term, plain_term(pairing, term, 0)));
}

void pair_terms(Packer *packer, Node *weight) {
    Context *context = packer->graph->context;
    Value *value = packer->value;
    Pairing pairing = {packer, context, .depth = 0};
    stage_is_product(context, value->stage, &pairing.product);
    Node *reduce = pairing.product.reduce;
    pairing.depth = count_points(context, reduce_axes(reduce))->value.integer;
    pairing.paired_depth = pairing.depth - pairing.depth % PAIRED_TERMS;

    double weight_size = even_size(packer->graph, without_cast(weight));
    Node *row_scale = add_row_scales(&pairing);
    pairing.row = add_rows(&pairing, scaled_element(&pairing, row_scale, load_number(&pairing, weight_size)));
    pairing.column = factor_along(context, pairing.product.panel, reduce_axes(reduce));
    Node *sum = TIMES(scaled_sum(&pairing, weight), load_number(&pairing, 1 / weight_size));
    sum = PLUS(TIMES(sum, reciprocal(context, row_scale)), reduce->operands[REDUCE_INITIAL]);
    value->stage = stage_with_plan(context, node_replace(context, value->stage, reduce, sum), PLAN_PAIRED,
                                   make_bool(context, true));
}
