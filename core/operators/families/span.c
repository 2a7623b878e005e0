/* Python's slices as expressions. Each bound counts from the end if it is negative, and is then clamped to the axis.
 * Constant bounds give short expressions: along an axis of size n, `1:` starts at min(1, n) and has n - min(1, n)
 * elements. If the stride's sign is not known, both directions are worked out and the sign selects one. */
#include "core/operators/families/span.h"

Node *span_cut_down(Node *value) {
    return value->kind == NODE_INTEGER ? GREATEST(LEAST(value, FARTHEST), -FARTHEST) : value;
}

static Node *from_start(Node *bound, Node *size) {
    return IF_THEN_ELSE(LESS(bound, 0), PLUS(bound, size), bound);
}

/* A bound as a position from `low` to `high`. */
static Node *clamp_bound(Node *bound, Node *size, Node *low, Node *high) {
    if (node_is_integer(bound, FARTHEST) || node_is_integer(bound, -FARTHEST))
        return bound->value.integer < 0 ? low : high;
    return LEAST(GREATEST(from_start(bound, size), low), high);
}

/* The number of strides in a distance that is not negative. A symbolic stride may be too large to negate or add to. */
static Node *count_steps(Node *distance, Node *stride, bool is_backward) {
    if (stride->kind == NODE_INTEGER)
        return CEILING_QUOTIENT(distance, is_backward ? MINUS(0, stride) : stride);
    return is_backward ? MINUS(0, QUOTIENT(distance, LEAST(stride, -1)))
                       : PLUS(QUOTIENT(MINUS(distance, 1), GREATEST(stride, 1)), 1);
}

/* Whether two constant bounds are in order whatever the size. */
static bool are_ordered(const Node *first, const Node *second) {
    if (first->kind != NODE_INTEGER || second->kind != NODE_INTEGER)
        return false;
    int64_t a = first->value.integer, b = second->value.integer;
    return b == FARTHEST || a == -FARTHEST || (a <= b && (a < 0) == (b < 0));
}

/* A start past the end gives no elements, so one that is symbolic is left unclamped there. */
static Span forward_span(Builder *builder, Node *begin, Node *end, Node *stride, Node *size) {
    Node *start =
        begin->kind == NODE_INTEGER ? clamp_bound(begin, size, INDEX(0), size) : GREATEST(from_start(begin, size), 0);
    Node *distance = MINUS(clamp_bound(end, size, INDEX(0), size), start);
    return (Span){start, count_steps(are_ordered(begin, end) ? distance : GREATEST(distance, 0), stride, false)};
}

static Span backward_span(Builder *builder, Node *begin, Node *end, Node *stride, Node *size) {
    Node *start = clamp_bound(begin, size, INDEX(-1), MINUS(size, 1));
    Node *distance = MINUS(start, clamp_bound(end, size, INDEX(-1), MINUS(size, 1)));
    return (Span){start, count_steps(are_ordered(end, begin) ? distance : GREATEST(distance, 0), stride, true)};
}

Span span_of(Builder *builder, Node *begin, Node *end, Node *stride, Node *size) {
    begin = span_cut_down(begin);
    end = span_cut_down(end);
    stride = span_cut_down(stride);
    Span forward = forward_span(builder, begin, end, stride, size);
    if (prove(builder->context, AT_LEAST(stride, 0)))
        return forward;
    Span backward = backward_span(builder, begin, end, stride, size);
    Node *is_backward = LESS(stride, 0);
    return (Span){SELECT(is_backward, backward.start, forward.start),
                  SELECT(is_backward, backward.length, forward.length)};
}

Node *span_assumed_length(Builder *builder, Node *begin, Node *end, Node *stride, Node *size) {
    bool is_backward = prove(builder->context, LESS(stride, 0));
    Node *bounds[] = {begin, end};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        if (bounds[i]->kind == NODE_INTEGER && (bounds[i]->value.integer < 0 || bounds[i]->value.integer == FARTHEST))
            bounds[i] = clamp_bound(bounds[i], size, INDEX(-is_backward), MINUS(size, is_backward));
    if (is_backward)
        return CEILING_QUOTIENT(MINUS(bounds[0], bounds[1]), MINUS(0, stride));
    return CEILING_QUOTIENT(MINUS(bounds[1], bounds[0]), stride);
}
