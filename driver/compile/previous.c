#include "driver/compile/previous.h"

#include <string.h>
#include <unistd.h>

/* What the store remembers of a library: its whole stamp, the part of that which only a write changes, and which block
 * of weights it holds at which offset. */
typedef struct {
    Hash stamp, written, weights;
    uint64_t offset;
} LibraryRecord;

static Hash question(const PreviousLibrary *previous) {
    const char *path = path_absolute(previous->diagnostics, previous->path);
    return hash_combine(hash_string("place of weights"), hash_string(path));
}

/* Removing one of a file's names changes its stamp too. So once a build system has removed the library, only the time
 * of the last write can be compared. Such a system runs `tenon` just before that, and then the whole stamp is checked.
 */
static bool is_untouched(const PreviousLibrary *previous, const LibraryRecord *fact) {
    FileStamp stamp = file_stamp(previous->path);
    bool is_left_over = previous->is_second_name && stamp.names == 1;
    return is_left_over ? hash_equal(stamp.written, fact->written) : hash_equal(stamp.hash, fact->stamp);
}

Piece previous_find(PreviousLibrary *previous, Hash weights, uint64_t size) {
    Bytes known = store_recall(previous->store, question(previous));
    LibraryRecord fact = {0};
    if (known.size == sizeof fact)
        memcpy(&fact, known.data, sizeof fact);
    previous->written = fact.written;
    if (hash_equal(fact.weights, weights) && is_untouched(previous, &fact))
        return (Piece){.path = previous->path, .offset = fact.offset, .size = size};
    if (previous->is_second_name)
        unlink(previous->path);
    return (Piece){0};
}

void previous_require_unchanged(const PreviousLibrary *previous) {
    if (!previous->is_second_name && !hash_equal(file_stamp(previous->path).written, previous->written))
        diagnostics_fail(previous->diagnostics, NO_LOCATION, "%s changed during the build; build again",
                         previous->path);
}

void previous_remember(const PreviousLibrary *previous, const char *library, Hash weights, uint64_t offset) {
    if (previous->is_second_name) {
        unlink(previous->path);
        if (link(library, previous->path))
            return;
    }
    FileStamp stamp = file_stamp(previous->path);
    LibraryRecord fact = {stamp.hash, stamp.written, weights, offset};
    store_remember(previous->store, question(previous), &fact, sizeof fact);
}
