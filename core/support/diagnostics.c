#include "core/support/diagnostics.h"

#include <assert.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

/* A printed signature can fill a line of many kilobytes, so only this many characters show beside the caret. */
enum { EXCERPT_REACH = 80 };

Diagnostics *diagnostics_create(Arena *arena) {
    Diagnostics *diagnostics = ARENA_NEW(arena, Diagnostics, 1);
    diagnostics->arena = diagnostics->messages.arena = arena;
    return diagnostics;
}

Location diagnostics_add_source(Diagnostics *diagnostics, const char *path, Bytes text) {
    size_t start = 1;
    if (diagnostics->sources.count) {
        const Source *last = &diagnostics->sources.items[diagnostics->sources.count - 1];
        start = last->start + last->text.size + 1;
    }
    if (start + text.size >= UINT32_MAX)
        diagnostics_fail(diagnostics, NO_LOCATION, "%s: the scripts exceed 4 GB; pass weights with --params", path);
    LIST_PUSH(diagnostics->arena, &diagnostics->sources, (Source){.path = path, .text = text, .start = start});
    return (Location)start;
}

Location diagnostics_add_listing(Diagnostics *diagnostics, const char *path, Bytes text) {
    Location start = diagnostics_add_source(diagnostics, path, text);
    diagnostics->sources.items[diagnostics->sources.count - 1].is_listing = true;
    return start;
}

/* As in Python, a line ends at LF, CR or both, and the first begins after any byte-order mark. */
static void index_lines(Arena *arena, Source *source) {
    const char *start = source->text.data, *end = start + source->text.size;
    LIST_PUSH(arena, &source->line_offsets, (uint32_t)bytes_order_mark_size(source->text));
    for (const char *at = start, *feed; at < end; at = feed + 1) {
        feed = memchr(at, '\n', (size_t)(end - at));
        feed = feed ? feed : end;
        while ((at = memchr(at, '\r', (size_t)(feed - at))) && ++at < feed)
            LIST_PUSH(arena, &source->line_offsets, (uint32_t)(at - start));
        if (feed == end)
            return;
        LIST_PUSH(arena, &source->line_offsets, (uint32_t)(feed + 1 - start));
    }
}

static size_t line_of(const Source *source, uint32_t offset) {
    size_t low = 0, high = source->line_offsets.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (source->line_offsets.items[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static Position position_in(const Source *source, uint32_t offset) {
    size_t line = line_of(source, offset), first = source->line_offsets.items[line];
    size_t end = line + 1 < source->line_offsets.count ? source->line_offsets.items[line + 1] - 1 : source->text.size;
    end -= end > first && source->text.data[end - 1] == '\r';
    Position position = {
        source->path, (uint32_t)line + 1, 1, {source->text.data + first, end - first}, source->is_listing};
    for (size_t at = first; at < offset; at++)
        position.column += text_starts_character(source->text.data[at]);
    return position;
}

Position diagnostics_position(Diagnostics *diagnostics, Location location) {
    LIST_FOR_EACH (source, &diagnostics->sources) {
        if (location < source->start || location > source->start + source->text.size)
            continue;
        if (!source->line_offsets.count)
            index_lines(diagnostics->arena, source);
        return position_in(source, location - source->start);
    }
    return (Position){0};
}

const char *position_text(Arena *arena, Position position) {
    if (!position.path)
        return "";
    const char *slash = strrchr(position.path, '/'), *name = slash ? slash + 1 : position.path;
    if (!position.is_listed)
        return text_format(arena, "%s:%u", name, position.line);
    return text_format(arena, "%s%s%.*s", name, position.line_text.size ? ": " : "", (int)position.line_text.size,
                       position.line_text.data);
}

/* How many cells of a terminal UTF-8 text takes: two for a Chinese character, none for a combining accent. */
static int shown_width(Bytes text) {
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), outer = uselocale(utf8);
    int width = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        wchar_t character;
        size = mbrtowc(&character, text.data + at, text.size - at, &(mbstate_t){0});
        bool is_valid = size && size <= text.size - at;
        width += is_valid && wcwidth(character) >= 0 ? wcwidth(character) : text_starts_character(text.data[at]);
        size = is_valid ? size : 1;
    }
    uselocale(outer);
    if (utf8)
        freelocale(utf8);
    return width;
}

/* Writes the line from column `first` up to `end`, with spaces for control characters. True if there is more. */
static bool write_columns(Text *out, Bytes line, uint32_t first, uint32_t end) {
    uint32_t column = 0;
    for (const char *byte = line.data; byte < line.data + line.size; byte++) {
        column += text_starts_character(*byte);
        if (column >= end)
            return true;
        if (column >= first)
            text_write(out, (unsigned char)*byte < ' ' ? " " : byte, 1);
    }
    return false;
}

static void write_excerpt(Text *out, Position position) {
    uint32_t first = position.column > EXCERPT_REACH ? position.column - EXCERPT_REACH : 1;
    size_t start = out->size;
    text_append(out, first > 1 ? "  ..." : "  ");
    write_columns(out, position.line_text, first, position.column);
    int caret = shown_width((Bytes){out->data + start, out->size - start});
    bool goes_on = write_columns(out, position.line_text, position.column, position.column + EXCERPT_REACH + 1);
    text_print(out, "%s\n%*s^\n", goes_on ? "..." : "", caret, "");
}

__attribute__((format(printf, 4, 0))) static void report(Diagnostics *diagnostics, Location location, const char *kind,
                                                         const char *format, va_list arguments) {
    Text *out = &diagnostics->messages;
    Position position = diagnostics_position(diagnostics, location);
    if (position.path)
        text_print(out, "%s:%u:%u: %s: ", position.path, position.line, position.column, kind);
    else
        text_print(out, "tenon: %s: ", kind);
    if (position.is_listed && position.line_text.size)
        text_print(out, "%.*s: ", (int)position.line_text.size, position.line_text.data);
    Text message = {.arena = diagnostics->arena};
    text_print_list(&message, format, arguments);
    text_print(out, "%s\n", text_printable(message.arena, text_string(&message)));
    if (position.path && !position.is_listed)
        write_excerpt(out, position);
}

#define REPORT(kind)                                        \
    va_list arguments;                                      \
    va_start(arguments, format);                            \
    report(diagnostics, location, kind, format, arguments); \
    va_end(arguments)

static void count_error(Diagnostics *diagnostics, Location location) {
    diagnostics->error_count++;
    diagnostics->last_error = location;
}

void diagnostics_note(Diagnostics *diagnostics, Location location, const char *format, ...) {
    REPORT("note");
}

void diagnostics_error(Diagnostics *diagnostics, Location location, const char *format, ...) {
    REPORT("error");
    count_error(diagnostics, location);
}

void diagnostics_fail(Diagnostics *diagnostics, Location location, const char *format, ...) {
    REPORT("error");
    count_error(diagnostics, location);
    diagnostics_stop(diagnostics);
}

void diagnostics_fail_quoting(Diagnostics *diagnostics, Location location, const char *output, const char *format,
                              ...) {
    REPORT("error");
    text_print(&diagnostics->messages, "%s%s", output, !*output || text_ends_with(output, "\n") ? "" : "\n");
    count_error(diagnostics, location);
    diagnostics_stop(diagnostics);
}

void diagnostics_stop(Diagnostics *diagnostics) {
    assert(diagnostics->recovery && diagnostics->error_count);
    longjmp(*diagnostics->recovery, 1);
}

bool diagnostics_protect(Diagnostics *diagnostics, void (*work)(void *state), void *state) {
    jmp_buf recovery, *outer = diagnostics->recovery;
    int errors_before = diagnostics->error_count;
    diagnostics->recovery = &recovery;
    if (!setjmp(recovery))
        work(state);
    diagnostics->recovery = outer;
    return diagnostics->error_count == errors_before;
}

bool diagnostics_try(Diagnostics *diagnostics, void (*work)(void *state), void *state) {
    size_t size_before = diagnostics->messages.size;
    int errors_before = diagnostics->error_count;
    if (diagnostics_protect(diagnostics, work, state))
        return true;
    diagnostics->error_count = errors_before;
    text_truncate(&diagnostics->messages, size_before);
    return false;
}
