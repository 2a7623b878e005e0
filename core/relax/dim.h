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

/* A size of that dtype, with the range's name and with what the Dims of that name leave of its bounds. If they leave
 * one value and `may_be_constant`, it is that constant, and otherwise a new variable. `dims` may be NULL. */
Node *dims_make_size(Context *context, DimList *dims, Dim range, DataType dtype, bool may_be_constant);

/* Fails if a Dim has named no size. */
void dims_require_used(Diagnostics *diagnostics, const DimList *dims);

#endif
