/* What the runtime asks of the operating system, and what it gives back when the library is unloaded. Nothing here
 * waits for a lock, since `fork` may have left one held for ever. */
#include "targets/runtime/runtime.h"

#if TENON_HOSTED

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Not thread-local storage, which in a loaded library aborts the process when memory runs out. */
typedef struct TenonError {
    struct TenonError *next;
    pthread_t thread;
    char message[TENON_MESSAGE_BYTES];
} TenonError;

typedef struct TenonMapping {
    struct TenonMapping *next;
    const TenonLibrary *library;
    char *data;
} TenonMapping;

static _Atomic(TenonError *) tenon_errors;
static _Atomic(TenonMapping *) tenon_mappings;
static atomic_bool tenon_lost_error;
static atomic_int tenon_calls;

static TenonError *tenon_own_error(void) {
    TenonError *error = atomic_load(&tenon_errors);
    while (error && !pthread_equal(error->thread, pthread_self()))
        error = error->next;
    return error;
}

TENON_INTERNAL void tenon_keep_error(const char *message) {
    TenonError *error = tenon_own_error();
    if (!error && (error = malloc(sizeof *error))) {
        error->thread = pthread_self();
        error->next = atomic_load(&tenon_errors);
        while (!atomic_compare_exchange_weak(&tenon_errors, &error->next, error))
            tenon_pause();
    }
    if (error)
        snprintf(error->message, sizeof error->message, "%s", message);
    else
        atomic_store(&tenon_lost_error, true);
}

TENON_INTERNAL const char *tenon_last_error(void) {
    const TenonError *error = tenon_own_error();
    return error ? error->message : atomic_load(&tenon_lost_error) ? "out of memory" : "";
}

TENON_INTERNAL void tenon_output(const char *text, size_t size) {
    fwrite(text, 1, size, stdout);
    fflush(stdout);
}

TENON_INTERNAL void tenon_spell_float(char text[TENON_FLOAT_BYTES], double number, int digits) {
    int size = snprintf(text, TENON_FLOAT_BYTES - sizeof ".0", "%.*g", digits, number);
    if (!strpbrk(text, ".,en"))
        memcpy(text + size, ".0", sizeof ".0");
}

TENON_INTERNAL double tenon_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

TENON_INTERNAL void tenon_prefer_huge_pages(const void *memory, size_t bytes) {
    uintptr_t first = ((uintptr_t)memory + TENON_HUGE_PAGE - 1) / TENON_HUGE_PAGE;
    uintptr_t end = ((uintptr_t)memory + bytes) / TENON_HUGE_PAGE;
#ifdef MADV_HUGEPAGE
    if (first < end)
        madvise((void *)(first * TENON_HUGE_PAGE), (end - first) * TENON_HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)first, (void)end;
#endif
}

enum { TENON_MAPS_LINE_BYTES = 4096 + 256 /* The longest path, and the fields before it. */ };

/* The list of mappings spells a newline so, and escapes nothing else. */
static void tenon_restore_newlines(char *path) {
    static const char escape[] = "\\012";
    for (char *at = path; (at = strstr(at, escape)); *at = '\n')
        memmove(at + 1, at + strlen(escape), strlen(at + strlen(escape)) + 1);
}

/* The kernel knows the file's real path, whatever the working folder has become and for a program too. */
static bool tenon_path_beside(FILE *maps, const void *address, const char *name, char *path, size_t room) {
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

static bool tenon_weights_path(const TenonLibrary *library, char *path, size_t room, const char **why) {
    FILE *maps = fopen("/proc/self/maps", "re");
    *why = !maps && errno == ENOMEM ? NULL : "the library's folder cannot be found";
    if (!maps)
        return false;
    bool found = tenon_path_beside(maps, library, library->weights_file, path, room);
    fclose(maps);
    if (found && access(path, F_OK))
        tenon_restore_newlines(path);
    return found;
}

/* Inlined, its buffer would stay on the stack for the whole call. */
__attribute__((noinline)) static char *tenon_map_file(const TenonLibrary *library, const char **why) {
    char path[TENON_MAPS_LINE_BYTES];
    size_t size = (size_t)library->weights_bytes;
    if (!tenon_weights_path(library, path, sizeof path, why))
        return NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    off_t length = file < 0 ? -1 : lseek(file, 0, SEEK_END); /* Before 2.33, glibc has no symbol for `fstat`. */
    bool is_open = length >= 0, fits = length == library->weights_bytes;
    char *data = fits ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    int error = !is_open || (fits && data == MAP_FAILED) ? errno : 0;
    *why = error == ENOMEM ? NULL : error ? strerror(error) : "it belongs to another build of the library";
    if (file >= 0)
        close(file);
    if (data != MAP_FAILED && tenon_are_weights_of(library, data))
        return data;
    if (data != MAP_FAILED)
        munmap(data, size);
    return NULL;
}

TENON_INTERNAL const char *tenon_map_weights(const TenonLibrary *library, const char **why) {
    for (const TenonMapping *known = atomic_load(&tenon_mappings); known; known = known->next)
        if (known->library == library)
            return known->data;
    TenonMapping *mapping = malloc(sizeof *mapping);
    *why = NULL;
    if (!mapping || !(mapping->data = tenon_map_file(library, why))) {
        free(mapping);
        return NULL;
    }
    tenon_prefer_huge_pages(mapping->data, (size_t)library->weights_bytes);
    mapping->library = library;
    mapping->next = atomic_load(&tenon_mappings);
    while (!atomic_compare_exchange_weak(&tenon_mappings, &mapping->next, mapping))
        tenon_pause();
    return mapping->data;
}

TENON_INTERNAL void tenon_count_call(int change) {
    atomic_fetch_add(&tenon_calls, change);
}

__attribute__((destructor)) static void tenon_unload(void) {
    if (atomic_load(&tenon_calls))
        return;
    tenon_destroy_shared_pool();
    tenon_cache_clear();
    for (TenonError *error = atomic_exchange(&tenon_errors, NULL), *next; error; error = next) {
        next = error->next;
        free(error);
    }
    for (TenonMapping *mapping = atomic_exchange(&tenon_mappings, NULL), *next; mapping; mapping = next) {
        next = mapping->next;
        munmap(mapping->data, (size_t)mapping->library->weights_bytes);
        free(mapping);
    }
}

#endif
