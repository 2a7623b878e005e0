#include "core/support/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static char *reserve(Text *text, size_t size) {
    if (text->size + size >= text->capacity)
        text->data = list_grow(text->arena, text->data, &text->capacity, text->size + size + 32, 1);
    return text->data + text->size;
}

void text_write(Text *text, const void *bytes, size_t size) {
    char *end = reserve(text, size);
    if (size)
        memcpy(end, bytes, size);
    end[size] = '\0';
    text->size += size;
}

void text_append(Text *text, const char *string) {
    text_write(text, string, strlen(string));
}

void text_print_list(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char *end = reserve(text, 0);
    size_t room = text->capacity - text->size;
    size_t size = (size_t)vsnprintf(end, room, format, arguments);
    if (size >= room)
        vsnprintf(reserve(text, size), size + 1, format, again);
    va_end(again);
    text->size += size;
}

void text_print(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_print_list(text, format, arguments);
    va_end(arguments);
}

void text_truncate(Text *text, size_t size) {
    text->size = size;
    if (text->data)
        text->data[size] = '\0';
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

Bytes text_bytes(const Text *text) {
    return (Bytes){text_string(text), text->size};
}

char *text_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    text_print_list(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

bool text_starts_with(const char *string, const char *prefix) {
    return !strncmp(string, prefix, strlen(prefix));
}

bool text_ends_with(const char *string, const char *suffix) {
    size_t size = strlen(string), suffix_size = strlen(suffix);
    return size >= suffix_size && !strcmp(string + size - suffix_size, suffix);
}

bool text_is_among(const char *string, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(string, words[i]))
            return true;
    return false;
}

size_t text_decode_character(const char *string, unsigned *code) {
    const unsigned char *at = (const unsigned char *)string;
    static const unsigned LEAST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t size = *at < 0x80 ? 1 : *at < 0xC0 || *at > 0xF4 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
    *code = size > 1 ? *at & (0xFFU >> (size + 1)) : *at;
    for (size_t i = 1; i < size; i++) {
        if (text_starts_character((char)at[i]))
            return 0;
        *code = *code << 6 | (at[i] & 0x3F);
    }
    return *code >= LEAST[size] && text_is_character(*code) ? size : 0;
}

size_t bytes_order_mark_size(Bytes bytes) {
    return bytes.size >= 3 && !memcmp(bytes.data, "\xEF\xBB\xBF", 3) ? 3 : 0;
}

static bool is_control(unsigned code) {
    bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return code < ' ' || (code >= 0x7F && code < 0xA0) || breaks_or_reorders;
}

char *text_printable(Arena *arena, const char *string) {
    char *copy = arena_allocate(arena, strlen(string) + 1, 1), *next = copy;
    for (size_t size; *string; string += size ? size : 1) {
        unsigned code;
        size = text_decode_character(string, &code);
        bool is_shown = size && !is_control(code);
        next = mempcpy(next, is_shown ? string : "?", is_shown ? size : 1);
    }
    return copy;
}

char *text_identifier(Arena *arena, const char *string) {
    char *copy = arena_copy(arena, string, strlen(string));
    for (char *byte = copy; *byte; byte++)
        if (!isalnum((unsigned char)*byte))
            *byte = '_';
    return copy;
}

Strings text_split(Arena *arena, const char *string, char separator) {
    Strings pieces = {0};
    for (bool is_last = false; !is_last;) {
        size_t size = (size_t)(strchrnul(string, separator) - string);
        LIST_PUSH(arena, &pieces, arena_copy(arena, string, size));
        is_last = !string[size];
        string += size + 1;
    }
    return pieces;
}
