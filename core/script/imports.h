/* The files beside a script that it may import. A build must know its inputs before it parses any, so they are found by
 * a look at the text. That may find too many, such as one that only a comment names, and the reader uses no others. */
#ifndef TENON_CORE_SCRIPT_IMPORTS_H
#define TENON_CORE_SCRIPT_IMPORTS_H

#include "core/support/diagnostics.h"

typedef struct Neighbor Neighbor;
typedef LIST(Neighbor *) Neighbors;

struct Neighbor {
    const char *name, *path; /* NAME, and FOLDER/NAME.py */
    Bytes text;
    Neighbors imports; /* Those that it names itself. */
};

/* Reads the files that a script with that path and text names in its imports, and those that they name. */
Neighbors neighbors_find(Diagnostics *diagnostics, const char *path, Bytes text);

#endif
