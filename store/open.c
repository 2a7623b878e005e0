/* Finds the store's place: the first folder in which all that a build needs can be written (docs/store.md). */
#include "store/private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each layout has a folder of its own, so that any two versions of Tenon can share a store. */
#define LAYOUT "v1"
#define DEFAULT_LIMIT "10G"

static bool try_folder(Store *store, const char *path) {
    store->obstacle = path;
    return group_create_folder(store->group, path) && !access(path, R_OK | W_OK | X_OK);
}

/* SQLite would open an index that it may only read, and then keep nothing. */
static bool try_index(Store *store) {
    store->obstacle = store_path(store, INDEX_FILE);
    group_admit(store->group, store->obstacle);
    return !access(store->obstacle, R_OK | W_OK) || errno == ENOENT;
}

static bool try_pins(Store *store) {
    store->obstacle = store_path(store, "pins");
    return (store->pins = group_open_file(store->group, store->obstacle)) >= 0;
}

/* The layout's folder takes its group from the place, and all else takes it from that folder. */
static bool try_place(Store *store, const char *base, const char *below) {
    if (!base || !*base)
        return false;
    const char *place = text_format(store->arena, "%s%s", path_absolute(store->diagnostics, base), below);
    store->root = path_join(store->arena, place, LAYOUT);
    store->group = group_of(place);
    if (!try_folder(store, store->root))
        return false;
    store->group = group_of(store->root);
    return try_folder(store, store_path(store, "objects")) && try_folder(store, store_path(store, "work")) &&
           try_index(store) && try_pins(store);
}

static bool try_home(Store *store) {
    const char *home = getenv("HOME");
    return try_place(store, getenv("XDG_CACHE_HOME"), "/tenon") ||
           (home && file_exists(home) && try_place(store, home, "/.cache/tenon"));
}

/* Anyone can make a name in the temporary folder, so it must prove to be ours alone. */
static bool try_temporary(Store *store) {
    const char *path = text_format(store->arena, "%s/tenon-%u", folder_temporary(), geteuid());
    struct stat status;
    mkdir(path, 0700);
    if (lstat(path, &status) || !S_ISDIR(status.st_mode))
        return false;
    bool is_private = status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
    return is_private && try_place(store, path, "");
}

static void close_pins(void *data, size_t size) {
    (void)size;
    close(((Store *)data)->pins);
}

static void open_elsewhere(Store *store, const char *chosen, const char *fallback) {
    int error = errno;
    const char *obstacle = store->obstacle;
    if (!try_home(store) && !try_place(store, fallback, "") && !try_temporary(store))
        diagnostics_fail(store->diagnostics, NO_LOCATION,
                         "there is no writable place for the store; set TENON_CACHE_DIR");
    if (!chosen || !*chosen)
        return;
    diagnostics_note(store->diagnostics, NO_LOCATION, "cannot write to %s (%s), so the store is %s", obstacle,
                     strerror(error), store->root);
    if (error == EACCES)
        diagnostics_note(store->diagnostics, NO_LOCATION,
                         "to share %s, its owner must give it to a group of yours, and run 'chmod -R g+rwX' on it",
                         chosen);
}

/* Whoever may write the pins may write the index. */
static void open_index(Store *store) {
    struct stat pins;
    mode_t mode = fstat(store->pins, &pins) ? S_IRUSR | S_IWUSR : pins.st_mode & DEFFILEMODE;
    store->index = index_open(store->arena, store_path(store, INDEX_FILE), mode);
}

Store *store_open(Diagnostics *diagnostics, const char *fallback) {
    Store *store = ARENA_NEW(diagnostics->arena, Store, 1);
    *store = (Store){.arena = diagnostics->arena, .diagnostics = diagnostics, .opened = store_time()};
    const char *limit = getenv("TENON_CACHE_LIMIT"), *chosen = getenv("TENON_CACHE_DIR");
    if (!store_parse_size(limit && *limit ? limit : DEFAULT_LIMIT, &store->limit))
        diagnostics_fail(diagnostics, NO_LOCATION, "TENON_CACHE_LIMIT is '%s', not a size such as 500M or 20G", limit);
    if (!try_place(store, chosen, ""))
        open_elsewhere(store, chosen, fallback);
    arena_defer(store->arena, close_pins, store, 0);
    open_index(store);
    return store;
}

const char *store_location(const Store *store) {
    return store->root;
}

int64_t store_limit(const Store *store) {
    return store->limit;
}
