/* A library that is linked against this machine's glibc would need the newest version of each symbol. So the linker is
 * shown stand-ins that have only the versions of 2.17, which any later glibc still holds. Version 2.34 moved threads
 * and `dlopen` into libc, and an older loader looks for a symbol in the library that the link named, so those go back:
 *
 *     libc.so.6:        pthread_create@GLIBC_2.2.5, pthread_create@GLIBC_2.34
 *       becomes
 *     libpthread.so.0:  pthread_create@GLIBC_2.2.5
 *
 * A newer function, which only a script's own external call can ask for, gets its first version. */
#include "driver/link/glibc.h"

#include "driver/link/elf/elf.h"
#include "driver/toolchain.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <string.h>

#define OLDEST_VERSION "GLIBC_2.17"

/* A symbol that two of them define is taken from the first. */
static const struct {
    const char *name, *prefix; /* The symbols that start with the prefix were this library's. */
} LIBRARIES[] = {{LIBM_SO, NULL}, {LIBC_SO, NULL}, {LIBPTHREAD_SO, "pthread_"}, {LIBDL_SO, "dl"}};

typedef struct {
    ElfExport export;
    size_t library;
} ChosenExport;

/* The folder of the compiler's C library. Without a compiler it is that of the one which Tenon runs on, so that a link
 * needs no development files. */
static const char *find_folder(Diagnostics *diagnostics, const char *compiler) {
    if (*compiler) {
        const char *path = compiler_find_library(diagnostics, compiler, LIBC_SO);
        if (!strchr(path, '/'))
            diagnostics_fail(diagnostics, NO_LOCATION,
                             "'%s' has no %s; install its C library, or name a compiler with --cc", compiler, LIBC_SO);
        return path_folder(diagnostics->arena, path);
    }
    const struct link_map *map;
    void *handle = dlopen(LIBC_SO, RTLD_LAZY);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map))
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot find %s: %s", LIBC_SO, dlerror());
    return path_folder(diagnostics->arena, map->l_name);
}

/* The best version is the newest that 2.17 had. If it had none, the best is the oldest. */
static bool is_better(const char *version, const char *other) {
    bool are_both_old = strverscmp(version, OLDEST_VERSION) <= 0 && strverscmp(other, OLDEST_VERSION) <= 0;
    return are_both_old ? strverscmp(version, other) > 0 : strverscmp(version, other) < 0;
}

/* The library that held a symbol in 2.17, given the one that holds it now. */
static size_t old_home(const char *symbol, size_t library) {
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++)
        if (LIBRARIES[i].prefix && text_starts_with(symbol, LIBRARIES[i].prefix) && !text_starts_with(symbol, "dl_"))
            return i;
    return library;
}

typedef struct {
    Map by_name;
    LIST(ChosenExport *) items;
} Choices;

static void consider(Arena *arena, Choices *choices, const ElfExport *export, size_t library) {
    ChosenExport offer = {*export, old_home(export->name, library)},
                 *choice = map_get_string(&choices->by_name, export->name);
    if (!choice) {
        choice = arena_copy(arena, &offer, sizeof offer);
        map_put_string(&choices->by_name, export->name, choice);
        LIST_PUSH(arena, &choices->items, choice);
    } else if (is_better(export->version.name, choice->export.version.name)) {
        *choice = offer;
    }
}

static Choices choose_versions(Diagnostics *diagnostics, const char *folder, const Map *needed) {
    Choices choices = {.by_name.arena = diagnostics->arena};
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++) {
        ElfExports exports = elf_exports(diagnostics, path_join(diagnostics->arena, folder, LIBRARIES[i].name), needed);
        LIST_FOR_EACH (export, &exports)
            consider(diagnostics->arena, &choices, export, i);
    }
    return choices;
}

Strings glibc_write_stubs(Diagnostics *diagnostics, const Recipe *recipe, const Map *needed, const char *folder) {
    Arena *arena = diagnostics->arena;
    Choices choices = choose_versions(diagnostics, find_folder(diagnostics, recipe->compiler), needed);
    Strings names = {0};
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++) {
        ElfExports exports = {0};
        LIST_FOR_EACH (choice, &choices.items)
            if ((*choice)->library == i)
                LIST_PUSH(arena, &exports, (*choice)->export);
        if (!exports.count)
            continue;
        Pieces stub = elf_stub(arena, recipe->platform, LIBRARIES[i].name, &exports);
        file_write_pieces(diagnostics, path_join(arena, folder, LIBRARIES[i].name), &stub);
        LIST_PUSH(arena, &names, LIBRARIES[i].name);
    }
    return names;
}
