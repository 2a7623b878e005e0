/* The store's SQLite index. It is only ever advice: whatever it says is checked against a digest, a damaged one is
 * started again, and one that cannot be used at all knows nothing. So no function here fails. */
#ifndef TENON_STORE_INDEX_H
#define TENON_STORE_INDEX_H

#include "core/support/hash.h"
#include "core/support/text.h"

#include <sys/types.h>

typedef enum { ROW_FACT, ROW_CODE, ROW_WEIGHT, ROW_RECIPE, ROW_FOLDER, ROW_KIND_COUNT } RowKind;

typedef struct {
    Hash key;
    RowKind kind;
    int64_t size; /* What it takes on disk. */
    int64_t used; /* Microseconds since 1970. */
    Hash digest;
    Bytes body; /* A fact's answer. */
} IndexRow;

typedef LIST(IndexRow) IndexRows;

typedef struct Index Index;

/* Opens the file, or creates it with exactly that mode, and closes it with the arena. */
Index *index_open(Arena *arena, const char *path, mode_t mode);

/* What has kept the index from being read or written, such as a lock or a full disk; NULL if nothing has. */
const char *index_trouble(const Index *index);

/* Whether this process started the index, so that it lists nothing from before. */
bool index_is_new(const Index *index);

/* False if the key has no row. A body lasts as long as the arena. */
bool index_get(Index *index, Hash key, IndexRow *row);

/* The same for many keys, under one lock. The row of a missing key is left as it is. */
void index_get_all(Index *index, const Hash *keys, size_t count, IndexRow *rows);

/* The sum of the rows' sizes. */
int64_t index_size(Index *index);

/* All rows, the least recently used first. */
IndexRows index_list(Index *index);

/* Runs SQLite's own check, and starts the index again if that fails. A lock is trouble, and no failure. */
bool index_check(Index *index);

/* Changes stand between `index_begin`, which waits for other writers, and `index_commit`. Nothing slow may. */
bool index_begin(Index *index);
void index_put(Index *index, const IndexRow *row);
void index_touch(Index *index, Hash key, int64_t used);
void index_delete(Index *index, Hash key);
void index_commit(Index *index);

#endif
