/* The library that the last build wrote, as the source of the next one's weights. */
#ifndef TENON_DRIVER_COMPILE_PREVIOUS_H
#define TENON_DRIVER_COMPILE_PREVIOUS_H

#include "store/store.h"

typedef struct {
    Store *store;
    Diagnostics *diagnostics;
    const char *path;

    /* A build system removes the old library before it links a new one. For such a build, `path` is a hard link to
     * the library in the work folder, which outlasts the removal and takes no room until then. */
    bool is_second_name;
    Hash written; /* From its stamp. */
} PreviousLibrary;

/* Where that library holds the block of weights with this hash. The piece has no path if it does not, or if anyone has
 * touched it. */
Piece previous_find(PreviousLibrary *previous, Hash weights, uint64_t size);

/* Stops the work if another build has replaced it since then. */
void previous_require_unchanged(const PreviousLibrary *previous);

/* Makes a library that has just been written the previous one. It holds those weights at that offset. */
void previous_remember(const PreviousLibrary *previous, const char *library, Hash weights, uint64_t offset);

#endif
