/* Running a platform's linker, to make a shared library. */
#ifndef TENON_DRIVER_LINK_SHARED_H
#define TENON_DRIVER_LINK_SHARED_H

#include "graphgen/recipe.h"

/* Of the linker that `shared_link` would run without a compiler. */
Hash shared_linker_identity(Arena *arena);

/* The bytes of a library called `name`. Temporary files go in `folder`. */
Bytes shared_link(Diagnostics *diagnostics, const Recipe *recipe, const Members *members, const char *name,
                  const char *folder);

#endif
