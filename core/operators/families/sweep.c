/* A sweep is always three loops, which the targets know by ANNOTATION_ADJACENT_LINES. Along axis 1 of (a, b, c):
 *
 *     parallel for group in a:        # A single trip if the axis is the last, and then the lines are all the others.
 *         parallel for line in c:
 *             carried = initial
 *             for position in b: ... */
#include "core/operators/families/sweep.h"

/* Opens one parallel loop over all points of the sizes, and returns a point's indices. */
static Node *for_each_point(Builder *builder, const Node *sizes) {
    Node *point = builder_for_each(builder, LOOP_PARALLEL, LIST_OF(make_product(builder->context, sizes)));
    return builder_unflatten(builder, sizes, item_of(point, 0));
}

Sweep sweep_begin(Builder *builder, const Node *sizes, int axis, Node *initial) {
    Node *before = items_slice(sizes, 0, axis);
    Node *after = items_slice(sizes, axis + 1, (int)sizes->count);
    bool is_adjacent = !node_is_integer(make_product(builder->context, after), 1);
    Node *group = for_each_point(builder, is_adjacent ? before : EMPTY_LIST);
    Node *line = for_each_point(builder, is_adjacent ? after : items_join(before, after));
    builder_annotate(builder, ANNOTATION_ADJACENT_LINES, make_bool(builder->context, is_adjacent));
    Node *carried = initial ? builder_local(builder, "carried", initial) : NULL;
    Node *position = builder_for(builder, "position", item_of(sizes, axis));
    return (Sweep){items_splice(items_join(group, line), axis, 0, LIST_OF(position)), carried};
}

void sweep_end(Builder *builder) {
    for (int i = 0; i < 3; i++)
        builder_end(builder);
}
