#include "core/script/imports.h"

#include "core/script/open.h"
#include "core/support/file.h"
#include "core/support/map.h"

#include <ctype.h>
#include <string.h>

#define KEYWORD "import"

typedef struct {
    Diagnostics *diagnostics;
    const char *script; /* Its path. */
    Map tried;          /* By name: a Neighbor, with no path if there is no such file. */
    Neighbors found;
} ImportSearch;

typedef struct {
    const char *at, *end;
} TextCursor;

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || letter & 0x80;
}

/* A list of names in brackets may have comments and go on for several lines. */
static void skip_blanks(TextCursor *cursor) {
    for (bool is_comment = false; cursor->at < cursor->end; cursor->at++) {
        is_comment = *cursor->at == '#' || (is_comment && *cursor->at != '\n');
        if (!is_comment && !(*cursor->at && strchr(" \t\r\n\f\\(", *cursor->at)))
            return;
    }
}

static Bytes next_word(TextCursor *cursor) {
    skip_blanks(cursor);
    const char *start = cursor->at;
    while (cursor->at < cursor->end && (is_in_word(*cursor->at) || *cursor->at == '.'))
        cursor->at++;
    return (Bytes){start, (size_t)(cursor->at - start)};
}

static bool is_word(Bytes word, const char *text) {
    return word.size == strlen(text) && !memcmp(word.data, text, word.size);
}

/* A script's own words keep their meaning, whatever lies beside it. */
static void try_name(ImportSearch *search, Bytes word, Neighbors *imports) {
    static const char *const KNOWN[] = {"", "tvm", "numpy", "math", "typing", "functools", "pytest"};
    Arena *arena = search->diagnostics->arena;
    const char *name = arena_copy(arena, word.data, word.size);
    name += *name == '.';
    if (strchr(name, '.') || text_is_among(name, KNOWN, COUNT_OF(KNOWN)))
        return;
    Neighbor *neighbor = map_get_string(&search->tried, name);
    if (!neighbor) {
        map_put_string(&search->tried, name, neighbor = arena_copy(arena, &(Neighbor){.name = name}, sizeof(Neighbor)));
        int folder = (int)(path_name(search->script) - search->script);
        const char *path = text_format(arena, "%.*s%s.py", folder, search->script, name);
        bool is_regular_file = file_is_same(path, path);
        neighbor->path = is_regular_file ? path : NULL;
        if (neighbor->path)
            LIST_PUSH(arena, &search->found, neighbor);
    }
    if (neighbor->path)
        LIST_PUSH(arena, imports, neighbor);
}

/* `a, b as c` */
static void try_names(ImportSearch *search, TextCursor cursor, Neighbors *imports) {
    do {
        try_name(search, next_word(&cursor), imports);
        TextCursor ahead = cursor;
        if (is_word(next_word(&ahead), "as") && next_word(&ahead).size)
            cursor = ahead;
        skip_blanks(&cursor);
    } while (cursor.at < cursor.end && *cursor.at++ == ',');
}

static Bytes word_before(const char *start, const char *end) {
    while (end > start && end[-1] && strchr(" \t\r\n\f\\", end[-1]))
        end--;
    const char *first = end;
    while (first > start && (is_in_word(first[-1]) || first[-1] == '.'))
        first--;
    return (Bytes){first, (size_t)(end - first)};
}

/* The next `import` that is a whole word, or the end of the text. */
static const char *next_keyword(Bytes text, const char *start) {
    const char *end = text.data + text.size;
    for (const char *at; (at = memmem(start, (size_t)(end - start), KEYWORD, strlen(KEYWORD))); start = at + 1) {
        const char *after = at + strlen(KEYWORD);
        bool starts_word = at == text.data || !is_in_word(at[-1]), ends_word = after == end || !is_in_word(*after);
        if (starts_word && ends_word)
            return at;
    }
    return end;
}

/* A file is named by the word before an `import`, as in `from a import b`, or by one of those after it. */
static void scan(ImportSearch *search, Bytes text, Neighbors *imports) {
    const char *start = text.data;
    for (const char *at = next_keyword(text, start); at < text.data + text.size;) {
        try_name(search, word_before(start, at), imports);
        start = at + strlen(KEYWORD);
        at = next_keyword(text, start);
        try_names(search, (TextCursor){start, at}, imports);
    }
}

Neighbors neighbors_find(Diagnostics *diagnostics, const char *path, Bytes text) {
    ImportSearch search = {diagnostics, path, .tried.arena = diagnostics->arena};
    scan(&search, text, &(Neighbors){0});
    for (size_t i = 0; i < search.found.count; i++) {
        Neighbor *neighbor = search.found.items[i];
        neighbor->text = script_open(diagnostics, neighbor->path);
        scan(&search, neighbor->text, &neighbor->imports);
    }
    return search.found;
}
