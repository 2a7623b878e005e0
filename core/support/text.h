/* Runs of bytes: a borrowed view, and a growing buffer in an arena. */
#ifndef TENON_CORE_SUPPORT_TEXT_H
#define TENON_CORE_SUPPORT_TEXT_H

#include "core/support/list.h"

#include <stdarg.h>
#include <stdbool.h>

typedef struct {
    const char *data;
    size_t size;
} Bytes;

typedef LIST(const char *) Strings;

/* Start one as `Text text = {.arena = arena}`. It may hold any bytes; a zero byte always follows them. */
typedef struct {
    Arena *arena;
    char *data;
    size_t size, capacity;
} Text;

void text_write(Text *text, const void *bytes, size_t size);
void text_append(Text *text, const char *string);
void text_print(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_print_list(Text *text, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

static inline void text_put(Text *text, char byte) {
    if (text->size + 1 >= text->capacity) {
        text_write(text, &byte, 1);
        return;
    }
    text->data[text->size++] = byte;
    text->data[text->size] = '\0';
}

void text_truncate(Text *text, size_t size); /* To no more than it holds. */

/* The contents so far. They stay valid until the next write. */
const char *text_string(const Text *text);
Bytes text_bytes(const Text *text);

/* A formatted string that lives as long as the arena. */
char *text_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

bool text_starts_with(const char *string, const char *prefix);
bool text_ends_with(const char *string, const char *suffix);
bool text_is_among(const char *string, const char *const *words, size_t count);

/* In UTF-8. */
static inline bool text_starts_character(char byte) {
    return (byte & 0xC0) != 0x80;
}

/* Whether Unicode has a character of that number: it is no surrogate. */
static inline bool text_is_character(unsigned code) {
    return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
}

/* The size of the UTF-8 character that a C string begins with, or 0 if it is none. */
size_t text_decode_character(const char *string, unsigned *code);

/* The size of the UTF-8 byte-order mark that the bytes begin with, or 0. */
size_t bytes_order_mark_size(Bytes bytes);

/* The string with `?` for each character that could end its line, steer a terminal or reorder the text around it, and
 * for each byte that is not UTF-8. Names from a user's files are shown this way. */
char *text_printable(Arena *arena, const char *string);

/* A copy with `_` for each byte that cannot stand inside a C identifier. */
char *text_identifier(Arena *arena, const char *string);

/* The pieces between separators, empty ones included. */
Strings text_split(Arena *arena, const char *string, char separator);

#endif
