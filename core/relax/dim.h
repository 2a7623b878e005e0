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

typedef struct {
    LIST(Dim) given;
    const char *names[100]; /* The first sizes that a Dim could have named, for a message. */
    size_t name_count;
} DimList;

/* Parses `NAME=N` or `NAME=LOW..HIGH`. False if it is neither, or if the range is empty. */
bool dim_parse(Arena *arena, const char *argument, Dim *dim);

/* Narrows a range to what the Dims of its name allow, and marks those as used. False if there is none. The list may be
 * NULL. */
bool dims_narrow(DimList *dims, Dim *range);

/* Fails if a Dim has named no size. */
void dims_require_used(Diagnostics *diagnostics, const DimList *dims);

/* A variable of that dtype with the range's name and bounds. */
Node *dim_variable(Context *context, Dim range, DataType dtype);

#endif
