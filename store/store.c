/* The store keeps files under their keys in `objects/`, work folders in `work/`, and a row for each in an index
 * (index.c), which also holds small facts. A file is used only if it matches the digest in its row, so damage costs
 * a rebuild and never gives a wrong library.
 *
 * Many builds may share a store. A build pins each key that it uses by a shared lock on one byte of the `pins` file,
 * and eviction takes the same byte exclusively. So pins end with their process, however that ends. */
#include "store/private.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    PIN_COUNT = 1024, /* Keys share pins, because the kernel keeps a file's locks in a list. */
    BLOCK = 4096,     /* Files are counted in whole blocks. */
    ROW_SIZE = 64,    /* The bytes that a fact counts as, beside its answer. */

    KEPT_IN_MEMORY = 16 << 10, /* A file up to this size is read once, and used from memory. */
    ALWAYS_READ = 256 << 10,   /* A file up to this size is hashed on each use; a larger one, when its stamp changes. */
};

int64_t store_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

const char *store_path(const Store *store, const char *name) {
    return path_join(store->arena, store->root, name);
}

const char *store_entry_path(const Store *store, RowKind kind, Hash key) {
    return text_format(store->arena, "%s/%s/%s", store->root, kind == ROW_FOLDER ? "work" : "objects",
                       hash_digits(key).text);
}

/* Pins */

bool store_lock(const Store *store, Hash key, int request, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(key.low % PIN_COUNT), .l_len = 1};
    return !fcntl(store->pins, request, &lock);
}

void store_pin(const Store *store, Hash key) {
    store_lock(store, key, F_OFD_SETLKW, F_RDLCK);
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

bool file_has_digest(const char *path, Hash wanted) {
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
        return file_has_digest(file->path, digest);
    if (store_trusts(store, file->path, digest))
        return true;
    FileStamp before = file_stamp(file->path);
    if (!file_has_digest(file->path, digest))
        return false;
    store_vouch(store, file->path, before, digest);
    return true;
}

void store_find(Store *store, const Hash *keys, size_t count, Piece *files) {
    for (size_t i = 0; i < count; i++)
        store_pin(store, keys[i]);
    IndexRow *rows = ARENA_NEW(store->arena, IndexRow, count);
    index_get_all(store->index, keys, count, rows);
    for (size_t i = 0; i < count; i++) {
        const char *path = store_entry_path(store, rows[i].kind, keys[i]);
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
    store_pin(store, key);
    Move move = {store, {.path = path, .size = file_stamp(path).size}, store_entry_path(store, kind, key)};
    group_admit(store->group, path);
    if (rename(path, move.to) && !diagnostics_try(store->diagnostics, move_by_copying, &move))
        return move.from;
    add_row(store, kind, key, move.from.size, digest);
    if (move.from.size > ALWAYS_READ)
        store_vouch(store, move.to, file_stamp(move.to), digest);
    return (Piece){.path = move.to, .size = move.from.size};
}

const char *store_folder(Store *store, Hash key) {
    store_pin(store, key);
    const char *path = store_entry_path(store, ROW_FOLDER, key);
    group_create_folder(store->group, path);
    return path;
}

void store_count_folder(Store *store, Hash key, uint64_t size) {
    add_row(store, ROW_FOLDER, key, size + BLOCK, (Hash){0});
}

void store_commit(Store *store) {
    int64_t now = store_time();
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
