/* macOS, and any other Unix that emitted C is compiled for. */
#include "targets/runtime/system.h"

#if defined(TENON_POSIX) && !defined(__linux__)

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

TENON_INTERNAL long tenon_usable_processors(void) {
    return sysconf(_SC_NPROCESSORS_ONLN);
}

TENON_INTERNAL void tenon_advise_pages(const void *memory, size_t bytes, bool are_huge) {
    (void)memory, (void)bytes, (void)are_huge;
}

TENON_INTERNAL bool tenon_path_beside(const TenonLibrary *library, const char *name, char *path, size_t room) {
    Dl_info image;
    if (!dladdr(library, &image) || !image.dli_fname)
        return false;
    const char *slash = strrchr(image.dli_fname, '/');
    int folder = slash ? (int)(slash + 1 - image.dli_fname) : 0;
    return (size_t)snprintf(path, room, "%.*s%s", folder, image.dli_fname, name) < room;
}

#endif
