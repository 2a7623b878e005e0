/* Making a weight easier to round. A channel's mean over all columns leaves it for a sum of its own, in float32, and
 * the two factors then share what is left of the channel's size:
 *
 *     sum(k: x[k] * w[k, j])   is   sum(k: (x[k] * t[k]) * ((w[k, j] - mean[k]) / t[k])) + sum(k: x[k] * mean[k])
 *
 * Networks carry huge values in channels whose weights hardly differ, which would otherwise drown all others. It takes
 * another pass over each row and codes that no other product shares, which is free only beside very many columns. */
#include "core/ir/notation.h"
#include "core/plan/product/coding.h"

enum { COLUMNS_PER_CHANNEL = 8 };

/* The mean of an expression of the weight, for each channel. */
static Node *add_means(const Coding *coding, Node *element) {
    Context *context = coding->context;
    const Factor *weight = &coding->factors[RIGHT];
    NodeList others = other_axes(weight);
    Node *axes = long_axes(context, make_list(context, LIST_ITEMS(&others))), *channel = weight->channel;
    Node *mean = TIMES(REDUCE(NODE_ADD, axes, element), 1 / estimate_points(context, axes));
    return coding_add(coding, &(NodeList){&channel, 1, 1}, mean);
}

void balance_factors(Coding *coding) {
    Context *context = coding->context;
    Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    if (coding->taps->count || coding->columns < COLUMNS_PER_CHANNEL * (double)coding->channels)
        return;
    Node *mean = add_means(coding, right->value), *centred = MINUS(right->value, mean);
    Node *deviation = MATH(SQRT, PLUS(add_means(coding, TIMES(centred, centred)), TINY * TINY));
    Node *share = coding_add(coding, &(NodeList){&right->channel, 1, 1}, MATH(SQRT, deviation));
    right->value = OVER(centred, share);

    Node *channel = coding_axis(coding, "channel", 0, axis_extent(left->channel));
    Node *term = TIMES(at_channel(left, left->value, channel), at_channel(right, mean, channel));
    NodeList rows = other_axes(left);
    coding->addend = coding_add(coding, &rows, REDUCE(NODE_ADD, MAKE(context, NODE_LIST, channel), term));
    left->value = TIMES(left->value, at_channel(right, share, left->channel));
}
