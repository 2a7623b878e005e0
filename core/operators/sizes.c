/* Checks on a tensor's whole shape. */
#include "core/operators/sizes.h"

void builder_require_sizes(Builder *builder, const Node *buffer, const Node *sizes, const char *message) {
    builder_require_rank(builder, buffer, (int)sizes->count);
    for (int i = 0; i < rank_of(buffer); i++)
        builder_require(builder, EQUAL(size_of(buffer, i), item_of(sizes, i)), message);
}

Node *builder_load_expanded(Builder *builder, Node *buffer, const Node *sizes, const Node *indices,
                            const char *message) {
    Node *own[MAXIMUM_RANK];
    int rank = rank_of(buffer);
    if (rank > (int)sizes->count)
        builder_fail(builder, "%s", message);
    for (int i = -rank; i < 0; i++) {
        Node *is_single = EQUAL(size_of(buffer, i), 1), *is_whole = EQUAL(size_of(buffer, i), item_of(sizes, i));
        builder_require(builder, OR(is_single, is_whole), message);
        own[rank + i] =
            prove(builder->context, is_whole) ? item_of(indices, i) : SELECT(is_single, 0, item_of(indices, i));
    }
    return make_load(builder->context, buffer, own, (size_t)rank);
}
