/* A float sum that is taken term by term loses digits in proportion to its length, and stops growing at 2^24 ones. So
 * a sum that may be long goes in blocks, whose results are added in a dtype of twice the width:
 *
 *     sum(k < n: x[k])   becomes   float32(sum(b < ceil(n / 512): float64(sum(j < min(512, n - 512 b): x[512 b + j]))))
 *
 * Its error is then that of one block, whether its sizes are fixed or symbolic. */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/kernel.h"

#include <math.h>

static double most_trips(Context *context, const Node *axis) {
    return fmax((double)bounds_of(context, axis_extent(axis)).high, 1);
}

bool may_be_long_sum(Context *context, const Node *reduce, int64_t terms) {
    double most = 1;
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        most *= most_trips(context, *axis);
    return reduce->value.integer == NODE_ADD && dtype_is_float(reduce->dtype) && reduce->dtype.bits < 64 &&
           most > (double)terms;
}

SumBlocks choose_sum_blocks(Context *context, const Node *reduce, int64_t terms) {
    Node *axes = reduce_axes(reduce);
    int cut = (int)axes->count - 1;
    for (; cut > 0 && most_trips(context, item_of(axes, cut)) <= (double)terms; cut--)
        terms /= (int64_t)most_trips(context, item_of(axes, cut));
    Node *axis = item_of(axes, cut), *inner = items_slice(axes, cut + 1, (int)axes->count);
    DataType wide = DTYPE_FLOAT(2 * reduce->dtype.bits);
    if (inner->count && (terms == 1 || node_uses(context, inner, axis)))
        return (SumBlocks){items_slice(axes, 0, cut + 1), inner, axis, axis, wide};
    Node *block = make_axis(context, "block", simplify(context, CEILING_QUOTIENT(axis_extent(axis), terms)));
    Node *length = LEAST(MINUS(axis_extent(axis), TIMES(block, terms)), terms);
    Node *within = make_axis(context, axis->name, simplify(context, length));
    return (SumBlocks){items_join(items_slice(axes, 0, cut), MAKE(context, NODE_LIST, block)),
                       items_join(MAKE(context, NODE_LIST, within), inner), axis, PLUS(TIMES(block, terms), within),
                       wide};
}

static Node *nest_long_sum(void *state, Node *node) {
    Context *context = state;
    if (node->kind != NODE_REDUCE || !may_be_long_sum(context, node, BLOCK_STEPS))
        return node;
    SumBlocks blocks = choose_sum_blocks(context, node, BLOCK_STEPS);
    Node *term = node_replace(context, reduce_source(node), blocks.axis, blocks.position);
    Node *total = REDUCE(NODE_ADD, blocks.outer, CAST(blocks.dtype, REDUCE(NODE_ADD, blocks.inner, term)));
    total = node_with(context, total, REDUCE_INITIAL, CAST(blocks.dtype, node->operands[REDUCE_INITIAL]));
    return CAST(node->dtype, total);
}

static Node *skip_sum_free(void *state, Node *node) {
    (void)state;
    return node->summary & HAS_REDUCE ? NULL : node;
}

Node *nest_long_sums(Context *context, Node *expression) {
    return node_rewrite(context, expression,
                        &(Rewriter){.before = skip_sum_free, .after = nest_long_sum, .state = context});
}
