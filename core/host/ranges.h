/* Follows elements through the kernels that keep their order, such as reshapes and the taking of a layer. */
#ifndef TENON_CORE_HOST_RANGES_H
#define TENON_CORE_HOST_RANGES_H

#include "core/ir/node.h"

/* A tensor's elements from `start` on, in row-major order. Without a tensor it stands for no range. */
typedef struct {
    Node *tensor, *start;
} ElementRange;

/* `producers` has the INVOKE that defines each tensor. */

/* The range that a tensor's kernel copies. With a `layer`, this holds only where the tensor's first index is that, and
 * the start may then be negative. */
ElementRange range_source(const Map *producers, Node *tensor, Node *layer);

/* Follows a range back for as long as it is one of another tensor. */
ElementRange range_origin(const Map *producers, ElementRange range);

/* Sizes in an INVOKE's kernel, in terms of its caller's. */
Node *sizes_for_caller(Context *context, Node *invoke, Node *sizes);

#endif
