/* What the store's own files share. */
#ifndef TENON_STORE_PRIVATE_H
#define TENON_STORE_PRIVATE_H

#include "store/group.h"
#include "store/store.h"

#define INDEX_FILE "index.sqlite"

struct Store {
    Arena *arena;
    Diagnostics *diagnostics;
    const char *root;
    const char *obstacle; /* What could not be written in the last place that was tried. */
    GroupAccess group;
    Index *index;
    int pins;       /* The descriptor of the file whose locks are the pins. */
    int64_t limit;  /* In bytes. */
    int64_t opened; /* When, as `store_time` gives it. */

    /* For the next commit. */
    IndexRows added;
    LIST(Hash) touched;
};

/* Microseconds since 1970. */
int64_t store_time(void);

/* The path of a name in the store's folder, and that of an entry's file or work folder. */
const char *store_path(const Store *store, const char *name);
const char *store_entry_path(const Store *store, RowKind kind, Hash key);

/* Keeps an entry from being evicted until the store is closed. */
void store_pin(const Store *store, Hash key);

/* Makes a `request` of `fcntl` for that type of lock on the key's pin. False if it is refused. */
bool store_lock(const Store *store, Hash key, int request, short type);

bool file_has_digest(const char *path, Hash wanted);

#endif
