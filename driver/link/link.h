/* From a recipe and the files that it names to a library. */
#ifndef TENON_DRIVER_LINK_LINK_H
#define TENON_DRIVER_LINK_LINK_H

#include "graphgen/recipe.h"

/* A whole file, or a member of an archive, for each of a recipe's units and for each of its weights. */
typedef struct {
    Piece *units, *weights;
    Piece block; /* If it has a path, it is the whole block of weights in an older library, and stands for them all. */
} Parts;

/* Room for a recipe's parts, none of them found yet. */
Parts parts_create(Arena *arena, const Recipe *recipe);

/* A hash of all that the library at that path would be made from, the linker included. */
Hash link_identity(Diagnostics *diagnostics, const Recipe *recipe, const char *path);

/* The library's bytes. Temporary files go in `folder`. The weights are needed only if they are embedded. */
Pieces link_library(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, const char *path,
                    const char *folder);

/* A shared library in two steps, around a linker of the user's. The first gives an archive that only reserves room for
 * large weights, and does not need them. The second puts them into the linker's output. */
bool link_embeds_large_weights(const Recipe *recipe);
Pieces link_hollow(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts);
Pieces link_fill(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, Bytes library);

/* Where the block of weights starts among the pieces of a library that holds it. */
uint64_t link_weights_offset(const Recipe *recipe, const Pieces *library);

/* The block of weights, and where it goes if they are external; otherwise that is NULL. */
Pieces link_weights(Arena *arena, const Recipe *recipe, const Parts *parts);
const char *link_weights_path(Arena *arena, const Recipe *recipe, const char *path);

#endif
