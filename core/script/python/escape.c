/* The escapes in Python's strings. */
#include "core/script/python/syntax.h"

#include <string.h>

static void write_character(Text *out, uint32_t code) {
    code = code && text_is_character(code) ? code : 0xFFFD; /* Texts are C strings in UTF-8. */
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    unsigned char bytes[4];
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = (unsigned char)(0x80 | (code & 0x3F));
    bytes[0] = (unsigned char)(size == 1 ? code : 0xFF00U >> size | code);
    text_write(out, bytes, size);
}

static const char *write_numbered(Text *out, const char *at, const char *end, int digits, size_t base) {
    static const char DIGITS[] = "0123456789abcdef";
    uint32_t code = 0;
    for (const char *digit; digits-- > 0 && at < end && (digit = memchr(DIGITS, *at | 32, base)); at++)
        code = code * (uint32_t)base + (uint32_t)(digit - DIGITS);
    write_character(out, code);
    return at;
}

/* `at` is past the backslash. Returns where the escape ends. */
static const char *write_escape(Text *out, const char *at, const char *end) {
    static const char LETTERS[] = "\\'\"abfnrtv", MEANINGS[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = memchr(LETTERS, *at, sizeof LETTERS - 1);
    if (letter) {
        text_write(out, &MEANINGS[letter - LETTERS], 1);
        return at + 1;
    }
    if (*at == '\n' || *at == '\r')
        return at + (*at == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1);
    if (*at >= '0' && *at <= '7')
        return write_numbered(out, at, end, 3, 8);
    if (*at == 'x' || *at == 'u' || *at == 'U')
        return write_numbered(out, at + 1, end, *at == 'x' ? 2 : *at == 'u' ? 4 : 8, 16);
    text_append(out, "\\");
    return at;
}

void syntax_unescape(Text *out, Bytes raw, StringFlags flags) {
    for (const char *at = raw.data, *end = at + raw.size; at < end;) {
        const char *plain = at;
        while (at < end && *at != '\r' && (*at != '\\' || flags & STRING_RAW || at + 1 == end))
            at++;
        text_write(out, plain, (size_t)(at - plain));
        if (at == end)
            return;
        if (*at++ == '\\')
            at = write_escape(out, at, end);
        else if (at == end || *at != '\n')
            text_append(out, "\n");
    }
}
