/* Checks on a tensor's whole shape. */
#ifndef TENON_CORE_OPERATORS_SIZES_H
#define TENON_CORE_OPERATORS_SIZES_H

#include "core/operators/builder.h"

/* The buffer must have exactly the LIST of sizes. */
void builder_require_sizes(Builder *builder, const Node *buffer, const Node *sizes, const char *message);

/* The buffer must broadcast to the sizes. Returns its element at indices into them. */
Node *builder_load_expanded(Builder *builder, Node *buffer, const Node *sizes, const Node *indices,
                            const char *message);

#endif
