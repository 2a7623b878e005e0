#include "core/operators/families/sweep.h"

/* Neighbouring lines advance together, so that each cache line is fetched once. */
enum { LINES_TOGETHER = 16 };

Sweep sweep_begin(Builder *builder, const Node *sizes, int axis, Node *initial) {
    Context *context = builder->context;
    int last = (int)sizes->count - 1, width = axis == last ? 1 : LINES_TOGETHER;
    Node *lines = axis == last ? INDEX(1) : item_of(sizes, last);
    Node *others = builder_splice(builder, builder_slice(builder, sizes, 0, last + (axis == last)), axis, 1, NULL);
    Node *blocks = make_ceiling_divide(context, lines, INDEX(width));
    Node *outer = builder_for_each(builder, LOOP_PARALLEL, builder_join(builder, others, LIST_OF(blocks)));
    Node *first = TIMES(item_of(outer, -1), width), *carried = NULL;
    if (initial) {
        carried = builder_allocate(builder, "carried", initial->dtype, LIST_OF(INDEX(width)));
        builder_assign(builder, LOAD(carried, builder_for(builder, "line", INDEX(width))), initial);
        builder_end(builder);
    }
    Node *position = builder_for(builder, "position", item_of(sizes, axis));
    Node *line = builder_for(builder, "line", simplify(context, LEAST(MINUS(lines, first), width)));
    Node *indices =
        builder_splice(builder, outer, (int)others->count, 1, axis == last ? NULL : LIST_OF(PLUS(first, line)));
    return (Sweep){builder_splice(builder, indices, axis, 0, LIST_OF(position)), carried ? LOAD(carried, line) : NULL};
}

void sweep_end(Builder *builder) {
    for (int i = 0; i < 3; i++)
        builder_end(builder);
}

Node *merge_dimensions(Builder *builder, Node *data, uint64_t set) {
    Context *context = builder->context;
    Node *picked = builder_pick(builder, buffer_shape(data), set),
         *kept = builder_pick(builder, buffer_shape(data), ~set);
    Node *merged = AXIS("merged", make_product(context, picked)), *axes = builder_axes(builder, kept);
    Node *parts = builder_unflatten(builder, picked, merged);
    Node *indices = builder_place(builder, builder_place(builder, buffer_shape(data), ~set, axes), set, parts);
    return builder_stage(builder, "merged", builder_join(builder, axes, LIST_OF(merged)),
                         builder_load(builder, data, indices));
}
