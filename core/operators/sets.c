/* Operators whose results' sizes depend on the data. Each counts in one kernel and fills in another. */
#include "core/operators/families.h"

static Node *build_nonzero(Builder *builder) {
    Node *x = builder_argument(builder, "x");
    if (!rank_of(x))
        x = builder_reshape(builder, "vector", x, LIST_OF(INDEX(1)));
    Node *axes = builder_axes(builder, buffer_shape(x));
    Node *is_set = CAST(DTYPE_INDEX, CAST(DTYPE_BOOL, builder_load(builder, x, axes)));
    Node *count = builder_read_size(builder, REDUCE(NODE_ADD, axes, is_set));
    Node *result = builder_allocate(builder, "positions", DTYPE_INDEX, LIST_OF(INDEX(rank_of(x)), count));
    Node *found = builder_local(builder, "found", INDEX(0));
    Node *position = builder_for_each(builder, LOOP_SERIAL, buffer_shape(x));
    builder_if(builder, CAST(DTYPE_BOOL, builder_load(builder, x, position)));
    for (int i = 0; i < rank_of(x); i++)
        builder_assign(builder, LOAD(result, INDEX(i), found), item_of(position, i));
    builder_assign(builder, found, PLUS(found, 1));
    builder_end(builder);
    builder_end(builder);
    return result;
}

const Operator SET_OPERATORS[] = {
    {"nonzero", "x", .build = build_nonzero},
    {0},
};
