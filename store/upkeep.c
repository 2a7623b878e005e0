/* Keeps the store within its limit, and checks it. Eviction removes the least recently used entries, but only those
 * whose pins it can take for itself, so it never removes what a running build needs. */
#include "store/private.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#define TRASH "trash"

/* The store leaves a twentieth of its disk free, but no more than this many bytes. */
enum { RESERVE_PART = 20, LARGEST_RESERVE = 256 << 20 };

/* Files are removed while the index is held, so that no build records one between its removal and its row's. Freeing
 * their blocks can be slow, and other builds would wait, so they lie in the trash until the index is free. */
static bool begin_removals(Store *store) {
    group_create_folder(store->group, store_path(store, TRASH));
    return index_begin(store->index);
}

static void end_removals(Store *store) {
    index_commit(store->index);
    folder_remove(store_path(store, TRASH));
}

static bool remove_unless_pinned(const Store *store, Hash key, const char *path) {
    if (!store_lock(store, key, F_OFD_SETLK, F_WRLCK))
        return false;
    if (rename(path, path_join(store->arena, store_path(store, TRASH), path_name(path))))
        folder_remove(path);
    return store_lock(store, key, F_OFD_SETLK, F_UNLCK);
}

/* What a killed build or a lost index has left behind. A name that starts with no key is not Tenon's. */
static void remove_strays(Store *store, const char *folder, Amount *removed) {
    Strings names = folder_list(store->arena, store_path(store, folder));
    LIST_FOR_EACH (name, &names) {
        Hash key;
        IndexRow row;
        if (!hash_parse(*name, &key))
            continue;
        bool is_listed = !strcmp(*name, hash_digits(key).text) && index_get(store->index, key, &row);
        if (is_listed)
            continue;
        const char *path = text_format(store->arena, "%s/%s/%s", store->root, folder, *name);
        uint64_t size = file_stamp(path).size;
        if (remove_unless_pinned(store, key, path))
            *removed = (Amount){removed->count + 1, removed->size + (int64_t)size};
    }
}

/* Removes the least recently used entries down to the limit, but none that has been used since that time. */
static Amount evict(Store *store, int64_t limit, int64_t used_before) {
    Amount removed = {0};
    if (!begin_removals(store))
        return removed;
    int64_t excess = index_size(store->index) - limit;
    IndexRows rows = index_list(store->index);
    LIST_FOR_EACH (row, &rows) {
        if (removed.size >= excess || row->used >= used_before)
            break;
        if (row->kind != ROW_FACT &&
            !remove_unless_pinned(store, row->key, store_entry_path(store, row->kind, row->key)))
            continue;
        index_delete(store->index, row->key);
        removed = (Amount){removed.count + (row->kind != ROW_FACT), removed.size + row->size};
    }
    remove_strays(store, "objects", &removed);
    remove_strays(store, "work", &removed);
    end_removals(store);
    return removed;
}

static void require_index(const Store *store) {
    if (index_trouble(store->index))
        diagnostics_fail(store->diagnostics, NO_LOCATION, "cannot use %s: %s", store_path(store, INDEX_FILE),
                         index_trouble(store->index));
}

Amount store_collect(Store *store, int64_t limit) {
    Amount removed = evict(store, limit, INT64_MAX);
    require_index(store);
    return removed;
}

/* The store also gives way when its disk is nearly full, so that a later build has room. */
static int64_t present_limit(const Store *store, int64_t size) {
    struct statvfs disk;
    if (fstatvfs(store->pins, &disk) || !disk.f_blocks)
        return store->limit;
    int64_t reserve = (int64_t)(disk.f_blocks / RESERVE_PART * disk.f_frsize);
    int64_t available = (int64_t)(disk.f_bavail * disk.f_frsize);
    int64_t room = size + available - (reserve < LARGEST_RESERVE ? reserve : LARGEST_RESERVE);
    return room < store->limit ? room : store->limit;
}

void store_close(Store *store) {
    store_commit(store);
    if (index_trouble(store->index))
        diagnostics_note(store->diagnostics, NO_LOCATION, "cannot use %s (%s), so this build's work may be done again",
                         store_path(store, INDEX_FILE), index_trouble(store->index));
    fcntl(store->pins, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    int64_t size = index_size(store->index), limit = present_limit(store, size);
    if (size > limit) /* It goes a tenth further, so that the next builds need not evict. */
        evict(store, limit / 10 * 9, store->opened);
    else if (index_is_new(store->index)) /* The files of a lost index are strays. */
        evict(store, limit, store->opened);
}

void store_measure(Store *store, Amount amounts[ROW_KIND_COUNT]) {
    memset(amounts, 0, ROW_KIND_COUNT * sizeof *amounts);
    IndexRows rows = index_list(store->index);
    require_index(store);
    LIST_FOR_EACH (row, &rows) {
        amounts[row->kind].count++;
        amounts[row->kind].size += row->size;
    }
}

static bool is_damaged(Store *store, Hash key) {
    store_pin(store, key);
    IndexRow row;
    return index_get(store->index, key, &row) && !file_has_digest(store_entry_path(store, row.kind, key), row.digest);
}

static void drop(Store *store, Hash key, const char *path) {
    if (!begin_removals(store))
        return;
    index_delete(store->index, key);
    remove_unless_pinned(store, key, path);
    end_removals(store);
}

Verdict store_verify(Store *store) {
    Verdict verdict = {0};
    if (!index_check(store->index))
        LIST_PUSH(store->arena, &verdict.damaged, store_path(store, INDEX_FILE));
    IndexRows rows = index_list(store->index);
    LIST_FOR_EACH (row, &rows) {
        if (row->kind == ROW_FACT || row->kind == ROW_FOLDER)
            continue;
        verdict.checked++;
        const char *path = store_entry_path(store, row->kind, row->key);
        if (is_damaged(store, row->key)) {
            LIST_PUSH(store->arena, &verdict.damaged, path);
            drop(store, row->key, path);
        }
    }
    require_index(store);
    return verdict;
}
