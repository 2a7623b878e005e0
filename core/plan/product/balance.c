/* Making a weight easier to round. A network carries large values in the channels that have small weights, where an
 * error of the same size would count for more. So each channel's size moves from the weight to the other factor:
 *
 *     sum(k: x[k] * w[k, j])   is   sum(k: (x[k] * t[k]) * (w[k, j] / t[k]))
 *
 * The largest values of all lie in channels whose weights hardly differ, so their mean first leaves for a sum of its
 * own, `sum(k: x[k] * mean[k])` in float32. That takes another pass over each row, which is free only beside very many
 * columns. */
#include "core/ir/notation.h"
#include "core/plan/product/coding.h"

#include <math.h>

enum { COLUMNS_PER_CHANNEL = 8 };

/* The mean of an expression of the weight, for each point of the `kept` axes. */
static Node *add_means(const Coding *coding, NodeList kept, Node *element) {
    Context *context = coding->context;
    NodeList others = {0};
    const Node *all = long_axes(context, coding->factors[RIGHT].axes);
    NODE_FOR_EACH (axis, all)
        if (!node_list_has(&kept, *axis))
            LIST_PUSH(context->arena, &others, *axis);
    Node *axes = make_list(context, LIST_ITEMS(&others));
    return coding_add(coding, &kept, TIMES(REDUCE(NODE_ADD, axes, element), 1 / estimate_points(context, axes)));
}

static Node *root_mean_square(const Coding *coding, NodeList kept, Node *element) {
    return MATH(SQRT, PLUS(add_means(coding, kept, TIMES(element, element)), TINY * TINY));
}

static NodeList channel_alone(Coding *coding) {
    return (NodeList){&coding->factors[RIGHT].channel, 1, 1};
}

static void take_means_out(Coding *coding) {
    Context *context = coding->context;
    Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    coding->mean = add_means(coding, channel_alone(coding), right->value);
    right->value = MINUS(right->value, coding->mean);

    Node *channel = coding_axis(coding, "channel", 0, axis_extent(left->channel));
    Node *term = TIMES(at_channel(left, left->value, channel), at_channel(right, coding->mean, channel));
    NodeList rows = other_axes(left);
    coding->addend = coding_add(coding, &rows, REDUCE(NODE_ADD, MAKE(context, NODE_LIST, channel), term));
}

/* A weight that is not finite spoils only its own column. */
static void move_share(Coding *coding, Node *share) {
    Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    NodeList channel = channel_alone(coding);
    coding->share = coding_add(coding, &channel, SELECT(LESS(share, INFINITY), share, 1));
    right->value = OVER(right->value, coding->share);
    left->value = TIMES(left->value, at_channel(right, coding->share, left->channel));
}

/* Four bits lose far more than the other factor's eight, which can therefore take all of a channel's size. Columns have
 * scales of their own, so each counts alike. */
static void balance_for_nibbles(Coding *coding) {
    const Factor *right = &coding->factors[RIGHT];
    Node *level = OVER(right->value, root_mean_square(coding, other_axes(right), right->value));
    move_share(coding, root_mean_square(coding, channel_alone(coding), level));
}

void balance_factors(Coding *coding, int weight_bits) {
    const Factor *right = &coding->factors[RIGHT];
    bool is_matrix = !coding->taps->count && !coding->value->accuracy.is_transformed;
    if (is_matrix && coding->columns >= COLUMNS_PER_CHANNEL * (double)coding->channels) {
        take_means_out(coding);
        move_share(coding, MATH(SQRT, root_mean_square(coding, channel_alone(coding), right->value)));
    } else if (weight_bits == NIBBLE_BITS) {
        balance_for_nibbles(coding);
    }
}
