#include "core/script/open.h"

#include "core/script/python/syntax.h"
#include "core/support/file.h"
#include "core/support/format.h"

#include <stdio.h>
#include <string.h>

/* Printed code takes about 10 bytes for each node of its syntax tree, so a long file of code mostly passes the parser's
 * limits within its beginning. A long file of metadata does not, and its beginning is parsed at the speed of memory. */
enum {
    FIRST_PAGE = 4096,
    BEGINNING = 16 * MAXIMUM_SYNTAX_NODES,
    LONG_FILE = 16 << 20,
};

#define ADVICE "pass weights with --params"

/* The place is given without its line, which would be noise. */
static Location whole_file(Diagnostics *diagnostics, const char *path) {
    return diagnostics_add_source(diagnostics, path, (Bytes){"", 0});
}

void script_require_text(Diagnostics *diagnostics, const char *path, Bytes text) {
    const char *what = format_describe(text);
    if (!what && memchr(text.data, '\0', text.size < FIRST_PAGE ? text.size : FIRST_PAGE))
        what = "binary, or UTF-16 text; a script is text in UTF-8";
    if (what)
        diagnostics_fail(diagnostics, whole_file(diagnostics, path), "this is not a script: it is %s", what);
}

static Bytes read_beginning(Arena *arena, const char *path, size_t size) {
    char *text = arena_allocate(arena, size + 1, 1);
    FILE *file = fopen(path, "rbe");
    size = file ? fread(text, 1, size, file) : 0;
    if (file)
        fclose(file);
    return (Bytes){text, size};
}

static void require_beginning_within_limits(Diagnostics *diagnostics, const char *path) {
    Diagnostics *scratch = diagnostics_create(arena_create());
    Bytes text = read_beginning(scratch->arena, path, BEGINNING);
    SyntaxTree tree = syntax_parse_file(context_create(scratch), text, diagnostics_add_source(scratch, path, text));
    const char *fault = tree.is_too_large ? text_format(diagnostics->arena, "%s", tree.errors.items[0]->text) : NULL;
    arena_destroy(scratch->arena);
    if (fault)
        diagnostics_fail(diagnostics, whole_file(diagnostics, path), "%s", fault);
}

Bytes script_open(Diagnostics *diagnostics, const char *path) {
    uint64_t size = file_stamp(path).size;
    const char *format =
        size > LONG_FILE ? format_describe(read_beginning(diagnostics->arena, path, FIRST_PAGE)) : NULL;
    if (format || size >= UINT32_MAX)
        diagnostics_fail(diagnostics, NO_LOCATION, "%s is not a script: it is %s", path,
                         format ? format : "over 4 GB; " ADVICE);
    if (size > arena_memory_limit())
        diagnostics_fail(
            diagnostics, NO_LOCATION,
            "%s has %llu MiB, and a script must fit in memory, of which this process's limit is %zu MiB; " ADVICE, path,
            (unsigned long long)size >> 20, arena_memory_limit() >> 20);
    if (size > 2 * (uint64_t)BEGINNING)
        require_beginning_within_limits(diagnostics, path);
    return file_read(diagnostics, path);
}
