/* What Linux and Android have beyond POSIX. */
#include "targets/runtime/system.h"

#if TENON_HOSTED && defined(__linux__)

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TENON_INTERNAL long tenon_usable_processors(void) {
    cpu_set_t allowed;
    bool has_set = !sched_getaffinity(0, sizeof allowed, &allowed);
    return tenon_limit_by_quota(has_set ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN), "");
}

TENON_INTERNAL void tenon_advise_pages(const void *memory, size_t bytes, bool are_huge) {
    uintptr_t first = ((uintptr_t)memory + TENON_HUGE_PAGE - 1) / TENON_HUGE_PAGE;
    uintptr_t end = ((uintptr_t)memory + bytes) / TENON_HUGE_PAGE;
    if (first < end)
        madvise((void *)(first * TENON_HUGE_PAGE), (end - first) * TENON_HUGE_PAGE,
                are_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

/* /proc/self/maps writes a newline in a path as \012, and escapes nothing else. */
static void tenon_restore_newlines(char *path) {
    static const char escape[] = "\\012";
    for (char *at = path; (at = strstr(at, escape)); *at = '\n')
        memmove(at + 1, at + strlen(escape), strlen(at + strlen(escape)) + 1);
}

/* Unlike `dladdr`, the list of mappings has an absolute path, and has one for the program's own file too. */
static bool tenon_find_in_maps(FILE *maps, const void *address, const char *name, char *path, size_t room) {
    bool found = false;
    while (!found && fgets(path, (int)room, maps)) {
        const char *next = path, *first = strchr(path, '/'), *last = strrchr(path, '/');
        uint64_t low = tenon_scan_number(&next, 16);
        next += *next == '-';
        uint64_t high = tenon_scan_number(&next, 16);
        size_t folder = first ? (size_t)(last + 1 - first) : 0;
        found = first && low <= (uintptr_t)address && (uintptr_t)address < high && folder + strlen(name) < room;
        if (found) {
            memmove(path, first, folder);
            memcpy(path + folder, name, strlen(name) + 1);
        }
    }
    return found;
}

TENON_INTERNAL bool tenon_path_beside(const TenonLibrary *library, const char *name, char *path, size_t room) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    bool found = tenon_find_in_maps(maps, library, name, path, room);
    fclose(maps);
    if (found && access(path, F_OK))
        tenon_restore_newlines(path);
    return found;
}

#endif
