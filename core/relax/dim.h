/* Bounds on sizes, as `--dim` gives them. */
#ifndef TENON_CORE_RELAX_DIM_H
#define TENON_CORE_RELAX_DIM_H

#include "core/ir/node.h"

/* The values that the size of that name may take, both ends included. If they are equal it becomes a constant. */
typedef struct {
    const char *name;
    int64_t low, high;
    bool is_used; /* Set when a function has such a size. */
} Dim;

typedef LIST(Dim) DimList;

/* Narrows a range to what the Dims of its name allow, and marks those as used. False if there is none. The list may be
 * NULL. */
bool dims_narrow(DimList *dims, Dim *range);

/* A variable of that dtype with the range's name and bounds. */
Node *dim_variable(Context *context, Dim range, DataType dtype);

#endif
