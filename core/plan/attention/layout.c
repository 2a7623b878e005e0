/* The axes and the layout of a stage that attends, once fusion has shown how it addresses its keys and values. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/plan/attention/parts.h"

/* Heads that share their keys get an axis of their own, as `h // 4` asks for. Only the indices of keys and values
 * should cause such a split. So the stage is split with those as its value, while the true value is parked in its
 * plan and gets the same substitutions. */
static Node *split_heads(Context *context, Node *stage, const Attention *attention) {
    Node *shared = attention->key ? TIMES(attention->key, attention->value) : attention->value;
    Node *split = stage_with_plan(context, stage, PLAN_ATTENTION, stage_value(stage));
    split = stage_split_axes(context, node_with(context, split, STAGE_VALUE, shared), false);
    split = node_with(context, split, STAGE_VALUE, stage_plan(split, PLAN_ATTENTION));
    return node_with(context, split, STAGE_PLAN, stage->operands[STAGE_PLAN]);
}

/* What follows nearly always takes all of a query's heads as one row, so (heads, queries, features) is stored with
 * the queries outside. */
static Node *strides_by_query(Context *context, const Node *shape) {
    Node *heads = item_of(shape, -3), *features = item_of(shape, -1), *strides[MAXIMUM_RANK];
    Node *stride = make_index(context, 1);
    for (size_t i = shape->count; i-- > 0; stride = simplify(context, TIMES(stride, shape->operands[i])))
        strides[i] = stride;
    strides[shape->count - 3] = features;
    strides[shape->count - 2] = simplify(context, TIMES(heads, features));
    return make_list(context, strides, shape->count);
}

void arrange_attention(Graph *graph, Value *value) {
    Context *context = graph->context;
    Attention attention = attention_of(context, value->stage);
    const Node *indices = value->stage->operands[STAGE_INDICES];
    bool has_heads_outside = indices->count >= 3 && node_index_of(attention.row_axes, item_of(indices, -2)) >= 0 &&
                             node_index_of(attention.batch_axes, item_of(indices, -3)) >= 0;
    if (has_heads_outside && !value->is_pinned)
        value->strides = strides_by_query(context, buffer_shape(value->buffer));
    value->stage = split_heads(context, value->stage, &attention);
}
