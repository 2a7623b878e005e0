/* From a recipe and the files that it names to a library. */
#ifndef TENON_DRIVER_LINK_LINK_H
#define TENON_DRIVER_LINK_LINK_H

#include "graphgen/recipe.h"

/* A whole file, or a member of an archive, for each of a recipe's units and for each of its weights. */
typedef struct {
    Piece *units, *weights;
} Parts;

/* Room for a recipe's parts, none of them found yet. */
Parts parts_create(Arena *arena, const Recipe *recipe);

/* A hash of all that the library at that path would be made from, the linker included. */
Hash link_identity(Diagnostics *diagnostics, const Recipe *recipe, const char *path);

/* The library's bytes. Temporary files go in `folder`. The weights are needed only if they are embedded. */
Pieces link_library(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, const char *path,
                    const char *folder);

/* The block of weights, and where it goes if they are external; otherwise that is NULL. */
Pieces link_weights(Arena *arena, const Recipe *recipe, const Parts *parts);
const char *link_weights_path(Arena *arena, const Recipe *recipe, const char *path);

#endif
