/* The store: files named by their keys, work folders, and small remembered facts, shared by any number of builds.
 * Losing any of it costs only time. docs/store.md describes its layout and its promises. */
#ifndef TENON_STORE_STORE_H
#define TENON_STORE_STORE_H

#include "core/support/file.h"
#include "store/index.h"

typedef struct Store Store;

/* Opens the first place that can be written: TENON_CACHE_DIR, the user's cache folder, `fallback` (which may be NULL),
 * or a private folder for temporary files. If a group may write to the place, it may write to all that is put there. */
Store *store_open(Diagnostics *diagnostics, const char *fallback);
const char *store_location(const Store *store);

/* Writes this process's changes to the index, in one step. Until then it does not see them itself. */
void store_commit(Store *store);

/* Commits, lets go of all files and folders, and evicts what others have used least if the store is over its limit.
 * If the index could not be used, a note says why. */
void store_close(Store *store);

/* Files. One that was asked for or added is not evicted before `store_close`. */

/* Finds files and checks that they are whole. One that is not gets no path. */
void store_find(Store *store, const Hash *keys, size_t count, Piece *files);

/* Moves a file with that digest into the store, and says where it is. If the store is full, it stays where it was. */
Piece store_adopt(Store *store, RowKind kind, Hash key, const char *path, Hash digest);

/* Makes a work folder, which counts as one entry of the size last given for it. */
const char *store_folder(Store *store, Hash key);
void store_count_folder(Store *store, Hash key, uint64_t size);

/* Facts. A fact is a few bytes that are slow to find, such as the hashes of a file's weights. Its question is a hash of
 * all that the answer depends on. */

/* `data` is NULL if the answer is not known. */
Bytes store_recall(Store *store, Hash question);
void store_remember(Store *store, Hash question, const void *answer, size_t size);

/* Remembers that a file held `contents` when it had that stamp. */
void store_vouch(Store *store, const char *path, FileStamp stamp, Hash contents);

/* Commits an output, and remembers that it holds `contents`: any hash that stands for them. */
void store_publish(Store *store, Output *output, Hash contents);

/* Whether a file is just as it was when it was published with these contents. It is not read. */
bool store_trusts(Store *store, const char *path, Hash contents);

/* Upkeep. What needs the index stops the work if that is locked. */

typedef struct {
    int64_t count, size;
} Amount;

/* TENON_CACHE_LIMIT, or the default, in bytes. */
int64_t store_limit(const Store *store);

/* Reads a number of bytes, with K, M, G or T for powers of 1024, and writes one as "1.5 MiB". */
bool store_parse_size(const char *text, int64_t *size);
const char *store_size_text(Arena *arena, int64_t bytes);

/* What the index lists, by kind. */
void store_measure(Store *store, Amount amounts[ROW_KIND_COUNT]);

/* Removes the least recently used entries down to `limit`, and stray files, but nothing that a build is using. */
Amount store_collect(Store *store, int64_t limit);

typedef struct {
    int64_t checked;
    Strings damaged; /* The paths of what was damaged or missing, and has been dropped. */
} Verdict;

/* Reads every file and the index. */
Verdict store_verify(Store *store);

#endif
