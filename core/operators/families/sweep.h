/* Loop code that goes along one dimension in order, and over all of the others in parallel. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_SWEEP_H
#define TENON_CORE_OPERATORS_FAMILIES_SWEEP_H

#include "core/operators/builder.h"

typedef struct {
    Node *indices; /* A LIST. */
    Node *carried; /* A mutable scalar of each line's own. */
} Sweep;

/* Opens the loops over a LIST of sizes. If `initial` is not NULL, each line carries a value that starts as it. */
Sweep sweep_begin(Builder *builder, const Node *sizes, int axis, Node *initial);
void sweep_end(Builder *builder);

#endif
