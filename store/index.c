/* The store's index, in SQLite. The store is only a cache, so no failure here stops a build. A damaged index is
 * started again, and any other trouble is noted for the caller to report. */
#include "store/index.h"

#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCHEMA_VERSION 1
#define QUOTED(number) #number
#define DIGITS(number) QUOTED(number)

enum { PATIENCE_MILLISECONDS = 20000 };

/* The triggers keep the total, so that a build need not add up a large store. */
static const char schema[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS entry(key BLOB PRIMARY KEY, kind, size, used, digest, body) WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS size;"
    "CREATE TRIGGER IF NOT EXISTS added INSERT ON entry BEGIN UPDATE total SET size = size + new.size; END;"
    "CREATE TRIGGER IF NOT EXISTS removed DELETE ON entry BEGIN UPDATE total SET size = size - old.size; END;"
    "PRAGMA user_version = " DIGITS(SCHEMA_VERSION) "; COMMIT";

#define COLUMNS "key, kind, size, used, digest, body"
enum { COLUMN_KEY, COLUMN_KIND, COLUMN_SIZE, COLUMN_USED, COLUMN_DIGEST, COLUMN_BODY };

#define QUERIES(X)                                                                       \
    X(VERSION, "PRAGMA user_version")                                                    \
    X(CHECK, "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check = 'ok'") \
    X(SIZE, "SELECT size FROM total")                                                    \
    X(GET, "SELECT " COLUMNS " FROM entry WHERE key = ?")                                \
    X(LIST, "SELECT " COLUMNS " FROM entry ORDER BY used")                               \
    X(PUT, "INSERT INTO entry VALUES (?, ?, ?, ?, ?, ?)")                                \
    X(TOUCH, "UPDATE entry SET used = ?2 WHERE key = ?1")                                \
    X(DELETE, "DELETE FROM entry WHERE key = ?")

#define X(name, text) QUERY_##name,
typedef enum { QUERIES(X) QUERY_COUNT } Query;
#undef X
#define X(name, text) text,
static const char *const query_texts[] = {QUERIES(X)};
#undef X

struct Index {
    Arena *arena;
    const char *path;
    mode_t mode;
    sqlite3 *database;
    sqlite3_stmt *statements[QUERY_COUNT];
    bool is_new, is_damaged;
    int trouble; /* SQLite's code for the first failure that was not damage, or 0. */
};

/* Tells damage, for which the index is started again, from trouble that passes, such as a full disk or a lock. An
 * error that follows trouble, such as a table that could not be made, is no sign of damage. SQLITE_READONLY is one: the
 * store has checked that it may write the file, so the file's header must be wrong. */
static int note_result(Index *index, int result) {
    switch (result) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
    case SQLITE_MISUSE: break; /* The statement could not be prepared, which has been noted. */
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: index->is_damaged = true; break;
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
    case SQLITE_READONLY: index->is_damaged |= !index->trouble; break;
    default:
        index->trouble = index->trouble ? index->trouble : result;
        sqlite3_busy_timeout(index->database, 0); /* A lock that has outlasted one wait would outlast each. */
    }
    return result;
}

static bool execute(Index *index, const char *text) {
    return note_result(index, sqlite3_exec(index->database, text, NULL, NULL, NULL)) == SQLITE_OK;
}

/* NULL if it cannot be prepared. SQLite's calls accept that. */
static sqlite3_stmt *prepare(Index *index, Query query, const Hash *key) {
    sqlite3_stmt **statement = &index->statements[query];
    if (!*statement)
        note_result(index, sqlite3_prepare_v2(index->database, query_texts[query], -1, statement, NULL));
    if (key)
        sqlite3_bind_blob(*statement, 1, key, sizeof *key, SQLITE_STATIC);
    return *statement;
}

static bool step(Index *index, sqlite3_stmt *statement) {
    return note_result(index, sqlite3_step(statement)) == SQLITE_ROW;
}

/* If SQLite has given the transaction up, the rest of it is dropped too. */
static void change(Index *index, sqlite3_stmt *statement) {
    if (!sqlite3_get_autocommit(index->database))
        step(index, statement);
    sqlite3_reset(statement);
}

static int64_t query_number(Index *index, Query query) {
    sqlite3_stmt *statement = prepare(index, query, NULL);
    int64_t result = step(index, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return result;
}

/* SQLite would leave only the owner able to write. It gives its journal the mode of this file. */
static void create_file(const Index *index) {
    mode_t mask = umask(0);
    mknod(index->path, S_IFREG | index->mode, 0);
    umask(mask);
}

/* Nothing is flushed to the disk. The journal still undoes a killed writer, and a power cut is only damage. */
static void connect(Index *index) {
    create_file(index);
    sqlite3_open_v2(index->path, &index->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                    NULL);
    sqlite3_busy_timeout(index->database, PATIENCE_MILLISECONDS);
    execute(index, "PRAGMA synchronous = OFF");
    int64_t version = query_number(index, QUERY_VERSION);
    if (version)
        index->is_damaged |= version != SCHEMA_VERSION;
    else if (!index->trouble && execute(index, schema))
        index->is_new = true;
    else
        sqlite3_exec(index->database, "ROLLBACK", NULL, NULL, NULL);
}

static void disconnect(void *data, size_t size) {
    Index *index = data;
    (void)size;
    for (int i = 0; i < QUERY_COUNT; i++)
        sqlite3_finalize(index->statements[i]);
    sqlite3_close(index->database);
    *index = (Index){.arena = index->arena, .path = index->path, .mode = index->mode};
}

/* Starts a damaged index again. If another process has done that already, this opens the new file. */
static void repair(Index *index) {
    int moved = 0;
    sqlite3_file_control(index->database, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (!index->is_damaged && !moved)
        return;
    disconnect(index, 0);
    if (!moved) {
        unlink(text_format(index->arena, "%s-journal", index->path));
        unlink(index->path);
    }
    connect(index);
}

Index *index_open(Arena *arena, const char *path, mode_t mode) {
    Index *index = ARENA_NEW(arena, Index, 1);
    *index = (Index){.arena = arena, .path = path, .mode = mode};
    arena_defer(arena, disconnect, index, 0);
    connect(index);
    repair(index);
    return index;
}

const char *index_trouble(const Index *index) {
    return index->trouble ? sqlite3_errstr(index->trouble) : NULL;
}

bool index_is_new(const Index *index) {
    return index->is_new;
}

static Hash column_hash(sqlite3_stmt *statement, int column) {
    Hash hash = {0};
    const void *bytes = sqlite3_column_blob(statement, column);
    if (sqlite3_column_bytes(statement, column) == sizeof hash)
        memcpy(&hash, bytes, sizeof hash);
    return hash;
}

static bool next_row(Index *index, sqlite3_stmt *statement, IndexRow *row) {
    if (!step(index, statement))
        return false;
    const void *body = sqlite3_column_blob(statement, COLUMN_BODY);
    size_t size = (size_t)sqlite3_column_bytes(statement, COLUMN_BODY);
    *row = (IndexRow){.key = column_hash(statement, COLUMN_KEY),
                      .kind = (unsigned)sqlite3_column_int(statement, COLUMN_KIND) % ROW_KIND_COUNT,
                      .size = sqlite3_column_int64(statement, COLUMN_SIZE),
                      .used = sqlite3_column_int64(statement, COLUMN_USED),
                      .digest = column_hash(statement, COLUMN_DIGEST),
                      .body = {arena_copy(index->arena, body, size), size}};
    return true;
}

bool index_get(Index *index, Hash key, IndexRow *row) {
    sqlite3_stmt *statement = prepare(index, QUERY_GET, &key);
    bool found = next_row(index, statement, row);
    sqlite3_reset(statement);
    return found;
}

void index_get_all(Index *index, const Hash *keys, size_t count, IndexRow *rows) {
    execute(index, "BEGIN");
    for (size_t i = 0; i < count; i++)
        index_get(index, keys[i], &rows[i]);
    sqlite3_exec(index->database, "ROLLBACK", NULL, NULL, NULL);
}

int64_t index_size(Index *index) {
    return query_number(index, QUERY_SIZE);
}

IndexRows index_list(Index *index) {
    IndexRows rows = {0};
    sqlite3_stmt *statement = prepare(index, QUERY_LIST, NULL);
    for (IndexRow row; next_row(index, statement, &row);)
        LIST_PUSH(index->arena, &rows, row);
    sqlite3_reset(statement);
    return rows;
}

bool index_check(Index *index) {
    bool passes = query_number(index, QUERY_CHECK);
    index->is_damaged |= !passes && index->trouble != SQLITE_BUSY;
    bool sound = !index->is_damaged;
    repair(index);
    return sound;
}

bool index_begin(Index *index) {
    repair(index);
    return execute(index, "BEGIN IMMEDIATE");
}

void index_put(Index *index, const IndexRow *row) {
    index_delete(index, row->key);
    sqlite3_stmt *statement = prepare(index, QUERY_PUT, &row->key);
    sqlite3_bind_int(statement, 1 + COLUMN_KIND, row->kind);
    sqlite3_bind_int64(statement, 1 + COLUMN_SIZE, row->size);
    sqlite3_bind_int64(statement, 1 + COLUMN_USED, row->used);
    sqlite3_bind_blob(statement, 1 + COLUMN_DIGEST, &row->digest, sizeof row->digest, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, 1 + COLUMN_BODY, row->body.data, row->body.size, SQLITE_STATIC);
    change(index, statement);
}

void index_touch(Index *index, Hash key, int64_t used) {
    sqlite3_stmt *statement = prepare(index, QUERY_TOUCH, &key);
    sqlite3_bind_int64(statement, 2, used);
    change(index, statement);
}

void index_delete(Index *index, Hash key) {
    change(index, prepare(index, QUERY_DELETE, &key));
}

void index_commit(Index *index) {
    if (!sqlite3_get_autocommit(index->database) && !execute(index, "COMMIT"))
        sqlite3_exec(index->database, "ROLLBACK", NULL, NULL, NULL);
    if (index->is_damaged)
        repair(index);
}
