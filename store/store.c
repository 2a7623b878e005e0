/* The store keeps files under their keys in `objects/`, work folders in `work/`, and a row for each in an index
 * (index.c), which also holds small facts. A file is used only if it matches the digest in its row, so damage costs
 * a rebuild and never gives a wrong library.
 *
 * Many builds may share a store. A build pins each key that it uses by a shared lock on one byte of the `pins` file,
 * and eviction takes the same byte exclusively. So pins end with their process, however that ends. */
#include "store/store.h"

#include "store/group.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

/* Each layout has a folder of its own, so that any two versions of Tenon can share a store. */
#define LAYOUT "v1"
#define INDEX_FILE "index.sqlite"
#define TRASH "trash"
#define DEFAULT_LIMIT "10G"

enum {
    PIN_COUNT = 1024,            /* Keys share pins, because the kernel keeps a file's locks in a list. */
    BLOCK = 4096,                /* Files are counted in whole blocks. */
    ROW_SIZE = 64,               /* The bytes that a fact counts as, beside its answer. */
    LARGEST_RESERVE = 256 << 20, /* The store leaves this much of its disk free, or this part if that is less. */
    RESERVE_PART = 20,
    KEPT_IN_MEMORY = 16 << 10,
    ALWAYS_READ = 256 << 10, /* A file up to this size is hashed on each use; a larger one, when its stamp changes. */
};

struct Store {
    Arena *arena;
    Diagnostics *diagnostics;
    const char *root;
    const char *obstacle; /* What could not be written in the last place that was tried. */
    GroupAccess group;
    Index *index;
    int pins;       /* The file's descriptor. */
    int64_t limit;  /* In bytes. */
    int64_t opened; /* In microseconds, as a row's use is. */

    /* For the next commit. */
    IndexRows added;
    LIST(Hash) touched;
};

static int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static const char *inside(const Store *store, const char *name) {
    return path_join(store->arena, store->root, name);
}

static const char *path_of(const Store *store, RowKind kind, Hash key) {
    return text_format(store->arena, "%s/%s/%s", store->root, kind == ROW_FOLDER ? "work" : "objects",
                       hash_digits(key).text);
}

/* Opening */

static bool try_folder(Store *store, const char *path) {
    store->obstacle = path;
    return group_create_folder(store->group, path) && !access(path, R_OK | W_OK | X_OK);
}

/* SQLite would open an index that it may only read, and then keep nothing. */
static bool try_index(Store *store) {
    store->obstacle = inside(store, INDEX_FILE);
    group_admit(store->group, store->obstacle);
    return !access(store->obstacle, R_OK | W_OK) || errno == ENOENT;
}

static bool try_pins(Store *store) {
    store->obstacle = inside(store, "pins");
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
    return try_folder(store, inside(store, "objects")) && try_folder(store, inside(store, "work")) &&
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
    return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 022) &&
           try_place(store, path, "");
}

static void close_pins(void *data, size_t size) {
    (void)size;
    close(((Store *)data)->pins);
}

static const char units[] = "KMGT";

const char *store_size_text(Arena *arena, int64_t bytes) {
    double size = (double)bytes / 1024;
    const char *unit = units;
    for (; size >= 1024 && unit[1]; unit++)
        size /= 1024;
    return text_format(arena, "%.1f %ciB", size, *unit);
}

bool store_parse_size(const char *text, int64_t *size) {
    char *end;
    double number = strtod(text, &end);
    const char *unit = end != text && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        number = ldexp(number, 10 * (int)(unit - units + 1));
        end++;
    }
    if (end == text || !(number >= 0 && number < 0x1p62))
        return false;
    *size = (int64_t)number;
    return !*end || !strcasecmp(end, "B") || !strcasecmp(end, "iB");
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
    store->index = index_open(store->arena, inside(store, INDEX_FILE), mode);
}

Store *store_open(Diagnostics *diagnostics, const char *fallback) {
    Store *store = ARENA_NEW(diagnostics->arena, Store, 1);
    *store = (Store){.arena = diagnostics->arena, .diagnostics = diagnostics, .opened = microseconds()};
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

/* Pins */

static bool set_pin(const Store *store, Hash key, int request, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(key.low % PIN_COUNT), .l_len = 1};
    return !fcntl(store->pins, request, &lock);
}

static void pin(const Store *store, Hash key) {
    set_pin(store, key, F_OFD_SETLKW, F_RDLCK);
}

/* Facts */

static Hash fact_digest(Hash question, Bytes answer) {
    return hash_combine(question, hash_bytes(answer.data, answer.size));
}

Bytes store_recall(Store *store, Hash question) {
    IndexRow row;
    if (!index_get(store->index, question, &row) || !hash_equal(row.digest, fact_digest(question, row.body)))
        return (Bytes){0};
    LIST_PUSH(store->arena, &store->touched, question);
    return row.body;
}

void store_remember(Store *store, Hash question, const void *answer, size_t size) {
    Bytes body = {arena_copy(store->arena, answer, size), size};
    IndexRow row = {question, ROW_FACT, ROW_SIZE + (int64_t)size, .digest = fact_digest(question, body), .body = body};
    LIST_PUSH(store->arena, &store->added, row);
}

static Hash question_about(Store *store, const char *path) {
    return hash_combine(hash_string("contents"), hash_string(path_absolute(store->diagnostics, path)));
}

bool store_trusts(Store *store, const char *path, Hash contents) {
    Hash state = hash_combine(file_stamp(path).hash, contents);
    Bytes known = store_recall(store, question_about(store, path));
    return known.size == sizeof state && !memcmp(known.data, &state, sizeof state);
}

void store_vouch(Store *store, const char *path, FileStamp stamp, Hash contents) {
    Hash state = hash_combine(stamp.hash, contents);
    if (stamp.exists)
        store_remember(store, question_about(store, path), &state, sizeof state);
}

/* A build with another work folder may replace the file at any moment, and its stamp must not be taken for ours. */
void store_publish(Store *store, Output *output, Hash contents) {
    struct stat written, present;
    bool is_known = !fstat(output->descriptor, &written);
    output_commit(output);
    FileStamp stamp = file_stamp(output->path);
    if (is_known && !stat(output->path, &present) && present.st_ino == written.st_ino)
        store_vouch(store, output->path, stamp, contents);
}

/* Files */

static bool has_digest(const char *path, Hash wanted) {
    Hash digest;
    return file_digest(path, &digest) && hash_equal(digest, wanted);
}

/* A small file is kept in memory, so the bytes that were checked are the ones that get used. */
static bool read_whole(Store *store, Piece *file, Hash digest) {
    char *data = arena_allocate(store->arena, file->size, 1);
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t got = read(descriptor, data, file->size);
    close(descriptor);
    file->data = data;
    return got == (ssize_t)file->size && hash_equal(hash_bytes(data, file->size), digest);
}

static bool is_whole(Store *store, Piece *file, Hash digest) {
    if (file->size <= KEPT_IN_MEMORY)
        return read_whole(store, file, digest);
    if (file->size <= ALWAYS_READ)
        return has_digest(file->path, digest);
    if (store_trusts(store, file->path, digest))
        return true;
    FileStamp before = file_stamp(file->path);
    if (!has_digest(file->path, digest))
        return false;
    store_vouch(store, file->path, before, digest);
    return true;
}

void store_find(Store *store, const Hash *keys, size_t count, Piece *files) {
    for (size_t i = 0; i < count; i++)
        pin(store, keys[i]);
    IndexRow *rows = ARENA_NEW(store->arena, IndexRow, count);
    index_get_all(store->index, keys, count, rows);
    for (size_t i = 0; i < count; i++) {
        const char *path = path_of(store, rows[i].kind, keys[i]);
        files[i] = (Piece){.path = path, .size = file_stamp(path).size};
        if (rows[i].kind != ROW_FACT && is_whole(store, &files[i], rows[i].digest))
            LIST_PUSH(store->arena, &store->touched, keys[i]);
        else
            files[i] = (Piece){0};
    }
}

static void add_row(Store *store, RowKind kind, Hash key, uint64_t size, Hash digest) {
    int64_t blocks = (int64_t)((size + BLOCK - 1) / BLOCK);
    LIST_PUSH(store->arena, &store->added, (IndexRow){key, kind, blocks * BLOCK, .digest = digest});
}

typedef struct {
    const Store *store;
    Piece from;
    const char *to;
} Move;

static void move_by_copying(void *state) {
    Move *move = state;
    Output *output = output_open(move->store->diagnostics, move->to);
    output_pieces(output, &(Pieces){&move->from, 1, 1});
    if (output->temporary)
        group_admit(move->store->group, output->temporary);
    output_commit(output);
    unlink(move->from.path);
}

Piece store_adopt(Store *store, RowKind kind, Hash key, const char *path, Hash digest) {
    pin(store, key);
    Move move = {store, {.path = path, .size = file_stamp(path).size}, path_of(store, kind, key)};
    group_admit(store->group, path);
    if (rename(path, move.to) && !diagnostics_try(store->diagnostics, move_by_copying, &move))
        return move.from;
    add_row(store, kind, key, move.from.size, digest);
    if (move.from.size > ALWAYS_READ)
        store_vouch(store, move.to, file_stamp(move.to), digest);
    return (Piece){.path = move.to, .size = move.from.size};
}

const char *store_folder(Store *store, Hash key) {
    pin(store, key);
    const char *path = path_of(store, ROW_FOLDER, key);
    group_create_folder(store->group, path);
    return path;
}

void store_count_folder(Store *store, Hash key, uint64_t size) {
    add_row(store, ROW_FOLDER, key, size + BLOCK, (Hash){0});
}

void store_commit(Store *store) {
    int64_t now = microseconds();
    if ((store->added.count || store->touched.count) && index_begin(store->index)) {
        LIST_FOR_EACH (key, &store->touched)
            index_touch(store->index, *key, now);
        LIST_FOR_EACH (row, &store->added) {
            row->used = now;
            index_put(store->index, row);
        }
        index_commit(store->index);
    }
    store->added.count = store->touched.count = 0;
}

/* Upkeep */

/* Files are removed while the index is held, so that no build records one between its removal and its row's. Freeing
 * their blocks can be slow, and other builds would wait, so they lie in the trash until the index is free. */
static bool begin_removals(Store *store) {
    group_create_folder(store->group, inside(store, TRASH));
    return index_begin(store->index);
}

static void end_removals(Store *store) {
    index_commit(store->index);
    folder_remove(inside(store, TRASH));
}

static bool remove_unless_pinned(const Store *store, Hash key, const char *path) {
    if (!set_pin(store, key, F_OFD_SETLK, F_WRLCK))
        return false;
    if (rename(path, path_join(store->arena, inside(store, TRASH), path_name(path))))
        folder_remove(path);
    return set_pin(store, key, F_OFD_SETLK, F_UNLCK);
}

/* What a killed build or a lost index has left behind. A name that starts with no key is not Tenon's. */
static void remove_strays(Store *store, const char *folder, Amount *removed) {
    Strings names = folder_list(store->arena, inside(store, folder));
    LIST_FOR_EACH (name, &names) {
        Hash key;
        IndexRow row;
        if (!hash_parse(*name, &key) || (!strcmp(*name, hash_digits(key).text) && index_get(store->index, key, &row)))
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
        if (row->kind != ROW_FACT && !remove_unless_pinned(store, row->key, path_of(store, row->kind, row->key)))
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
        diagnostics_fail(store->diagnostics, NO_LOCATION, "cannot use %s: %s", inside(store, INDEX_FILE),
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
                         inside(store, INDEX_FILE), index_trouble(store->index));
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
    pin(store, key);
    IndexRow row;
    return index_get(store->index, key, &row) && !has_digest(path_of(store, row.kind, key), row.digest);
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
        LIST_PUSH(store->arena, &verdict.damaged, inside(store, INDEX_FILE));
    IndexRows rows = index_list(store->index);
    LIST_FOR_EACH (row, &rows) {
        if (row->kind == ROW_FACT || row->kind == ROW_FOLDER)
            continue;
        verdict.checked++;
        const char *path = path_of(store, row->kind, row->key);
        if (is_damaged(store, row->key)) {
            LIST_PUSH(store->arena, &verdict.damaged, path);
            drop(store, row->key, path);
        }
    }
    require_index(store);
    return verdict;
}
