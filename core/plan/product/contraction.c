/* Matrix products, convolutions and einsums are one structure, and this finds it in a stage. Each of the stage's
 * axes is sorted by the factors that use it:
 *
 *     y[b, i, j] = sum(k: x[b, i, k] * w[b, k, j])         batch b, rows i, columns j, depth k
 *     y[o, p] = sum(c, r: x[c, p + r] * w[o, c, r])        rows p, columns o, depth c and r
 */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/product.h"

/* Takes apart the forms of product.h that only the planner writes. */
static void read_blocks(Contraction *contraction) {
    Node *source = contraction->term;
    if (source->kind == NODE_SELECT) {
        contraction->guard = source->operands[CHOICE_CONDITION];
        source = source->operands[CHOICE_THEN];
    }
    Node *scaled = source->kind == NODE_MULTIPLY ? source->operands[BINARY_LEFT] : source, *term = uncast(scaled);
    if (!node_is_intrinsic(term, INTRINSIC_MULTIPLY_ADD))
        return;
    Node *addend = term->operands[THIRD_OPERAND];
    contraction->term = term;
    contraction->scale = scaled == source ? NULL : source->operands[BINARY_RIGHT];
    contraction->offset = addend->kind == NODE_SELECT ? addend->operands[CHOICE_THEN] : NULL;
}

static void sort_axes(Context *context, const Node *axes, Contraction *contraction) {
    NodeList own[SIDES] = {0}, batch = {0};
    NODE_FOR_EACH (axis, axes) {
        bool is_left = node_uses(context, contraction->factors[LEFT], *axis);
        bool is_right = node_uses(context, contraction->factors[RIGHT], *axis);
        NodeList *list = is_left == is_right ? &batch : &own[is_left ? LEFT : RIGHT];
        LIST_PUSH(context->arena, list, *axis);
    }
    for (Side side = LEFT; side < SIDES; side++)
        contraction->own_axes[side] = make_list(context, LIST_ITEMS(&own[side]));
    contraction->batch_axes = make_list(context, LIST_ITEMS(&batch));
}

static int count_block_axes(Context *context, const Contraction *contraction) {
    const Node *axes = reduce_axes(contraction->reduce);
    int count = (int)axes->count;
    while (count && !node_uses(context, contraction->scale, item_of(axes, count - 1)) &&
           !node_uses(context, contraction->offset, item_of(axes, count - 1)))
        count--;
    return count;
}

bool find_contraction(Context *context, const Node *stage, Node *reduce, Contraction *contraction) {
    if (!reduce || reduce->value.integer != NODE_ADD || !reduce_axes(reduce)->count)
        return false;
    *contraction = (Contraction){.reduce = reduce, .term = reduce_source(reduce)};
    bool is_rewritten = stage_plan(stage, PLAN_CODED);
    if (is_rewritten)
        read_blocks(contraction);
    bool multiplies = contraction->term->kind == NODE_MULTIPLY ||
                      (is_rewritten && node_is_intrinsic(contraction->term, INTRINSIC_MULTIPLY_ADD));
    if (!multiplies || contraction->term->summary & HAS_REDUCE)
        return false;
    contraction->factors[LEFT] = contraction->term->operands[FIRST_OPERAND];
    contraction->factors[RIGHT] = contraction->term->operands[SECOND_OPERAND];
    sort_axes(context, stage_axes(stage), contraction);
    contraction->block_axes = count_block_axes(context, contraction);
    return true;
}

const Dot *contraction_dot(const Machine *machine, const Contraction *contraction) {
    Node *left = uncast(contraction->factors[LEFT]), *right = uncast(contraction->factors[RIGHT]);
    const Dot *dot = find_dot(machine, left->dtype, right->dtype);
    /* All lanes of a warp must reach a product on tensor cores, and a lane that fails a check would not. */
    bool fits = dot && dot->terms == 1 && dtype_equal(dot->sum, contraction->term->dtype) &&
                !(contraction->term->summary & HAS_REQUIRE);
    return fits ? dot : plain_dot();
}

Node *contraction_operand(const Contraction *contraction, const Dot *dot, Side side) {
    return dot == plain_dot() ? contraction->factors[side] : uncast(contraction->factors[side]);
}

const Dot *stage_dot(const Node *stage) {
    const Node *name = stage_plan(stage, PLAN_DOT);
    return name ? dot_named(name->value.text) : NULL;
}

Node *stage_with_dot(Context *context, Node *stage, const Dot *dot) {
    return stage_with_plan(context, stage, PLAN_DOT, dot ? make_string(context, dot->name) : NULL);
}

Node *stage_with_codes(Context *context, Node *stage, const Dot *dot) {
    return stage_with_plan(context, stage_with_dot(context, stage, dot), PLAN_CODED,
                           dot ? make_bool(context, true) : NULL);
}

bool stage_is_product(Context *context, const Node *stage, Product *product) {
    const Dot *dot = stage_dot(stage);
    Contraction found;
    if (!dot || !find_contraction(context, stage, stage_reduce(stage), &found))
        return false;
    Node *column = stage_plan(stage, PLAN_VECTOR), *axes = reduce_axes(found.reduce);
    Side side = node_index_of(found.own_axes[LEFT], column) >= 0 ? LEFT : RIGHT;
    if (node_index_of(found.own_axes[side], column) < 0)
        return false;
    *product = (Product){dot,
                         found.reduce,
                         column,
                         contraction_operand(&found, dot, side == LEFT ? RIGHT : LEFT),
                         contraction_operand(&found, dot, side),
                         .term_axis = dot->terms > 1 ? item_of(axes, -1) : NULL,
                         .term = found.term,
                         .scale = found.scale,
                         .offset = found.offset,
                         .guard = found.guard,
                         .block_axes = found.block_axes};
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (!node_uses(context, product->panel, *axis) && !node_uses(context, axes, *axis))
            product->row_axis = *axis;
    return true;
}

double product_depth(Context *context, const Product *product) {
    return estimate_points(context, reduce_axes(product->reduce));
}
