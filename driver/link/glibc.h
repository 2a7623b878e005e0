/* Stand-ins for glibc 2.17, so that a shared library that is linked on a newer system runs on all from that one on. */
#ifndef TENON_DRIVER_LINK_GLIBC_H
#define TENON_DRIVER_LINK_GLIBC_H

#include "graphgen/recipe.h"

/* Writes in `folder` the libraries that define any of the keys of `needed`, and returns their names. */
Strings glibc_write_stubs(Diagnostics *diagnostics, const Recipe *recipe, const Map *needed, const char *folder);

#endif
