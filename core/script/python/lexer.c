/* Python's tokens. There are none for indentation: the parser compares the indents of lines. */
#include "core/script/python/parser.h"
#include "core/support/identifier.h"

#include <stdlib.h>
#include <string.h>

enum { TAB_WIDTH = 8, LARGEST_INDENT = 1 << 24 };

static const char *const SPELLINGS[] = {
#define X(token, spelling, precedence) spelling,
    TOKENS(X)
#undef X
};

const char *token_spelling(TokenKind kind) {
    return SPELLINGS[kind];
}

static Location location_of(const Parser *parser, const char *at) {
    return parser->start + (Location)(at - parser->text.data);
}

void parser_fail(Parser *parser, Location location, const char *format, ...) {
    Text message = {.arena = parser->context->arena};
    va_list arguments;
    va_start(arguments, format);
    text_print_list(&message, format, arguments);
    va_end(arguments);
    Syntax *error = ARENA_NEW(message.arena, Syntax, 1);
    error->kind = SYNTAX_ERROR;
    error->location = error->end = location;
    error->text = text_string(&message);
    LIST_PUSH(message.arena, &parser->tree.errors, error);
    longjmp(*parser->recovery, 1);
}

static char peek(const Parser *parser, size_t ahead) {
    return (char)(ahead < (size_t)(parser->end - parser->next) ? parser->next[ahead] : '\0');
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* An ASCII letter, a digit, an underscore, or part of any other character. */
static bool is_word(char c) {
    static const uint64_t BITS[] = {0x03FF000000000000, 0x07FFFFFE87FFFFFE, UINT64_MAX, UINT64_MAX};
    return BITS[(uint8_t)c / 64] >> (uint8_t)c % 64 & 1;
}

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static void skip_line(Parser *parser) {
    const char *at = parser->next;
    while (at < parser->end && !is_line_end(*at))
        at++;
    parser->next = at;
}

/* Skips blank lines and comments, and measures the indent of the line that follows: -1 if none does. */
static void start_line(Parser *parser) {
    size_t indent = 0;
    for (; parser->next < parser->end; parser->next++) {
        char c = *parser->next;
        if (c == ' ') {
            indent++;
        } else if (c == '\t') {
            indent += TAB_WIDTH - indent % TAB_WIDTH;
        } else if (c == '\f' || is_line_end(c)) {
            indent = 0;
        } else if (c == '#') {
            skip_line(parser);
            parser->next--;
        } else {
            parser->indent = (int)(indent < LARGEST_INDENT ? indent : LARGEST_INDENT);
            return;
        }
    }
    parser->indent = -1;
}

static void skip_space(Parser *parser) {
    for (;;) {
        char c = peek(parser, 0);
        bool is_blank = c == ' ' || c == '\t' || c == '\f';
        if (is_blank || (is_line_end(c) && parser->bracket_count))
            parser->next++;
        else if (c == '#')
            skip_line(parser);
        else if (c == '\\' && is_line_end(peek(parser, 1)))
            parser->next += peek(parser, 1) == '\r' && peek(parser, 2) == '\n' ? 3 : 2;
        else
            return;
    }
}

static _Noreturn void fail_unclosed(Parser *parser) {
    const char *bracket = parser->brackets[parser->bracket_count - 1];
    parser_fail(parser, location_of(parser, bracket), "this '%c' is never closed", *bracket);
}

void lexer_check_brackets(Parser *parser) {
    const char *token = parser->text.data + (parser->token.location - parser->start), *line = token;
    while (line > parser->text.data && (line[-1] == ' ' || line[-1] == '\t'))
        line--;
    if (line == parser->text.data || !is_line_end(line[-1]) || token - line > parser->indent)
        return;
    while (parser->bracket_count && parser->brackets[parser->bracket_count - 1] >= token)
        parser->bracket_count--;
    if (parser->bracket_count)
        fail_unclosed(parser);
}

/* The quotes that end a triple-quoted string, or NULL. Metadata makes strings huge, so this goes from quote
 * to quote. */
static const char *find_quote(const char *at, const char *end, char quote) {
    for (const char *first = at; (at = memchr(at, quote, (size_t)(end - at))); at++) {
        const char *escapes = at;
        while (escapes > first && escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0 && end - at >= 3 && at[1] == quote && at[2] == quote)
            return at;
    }
    return NULL;
}

static const char *find_quote_in_line(const char *at, const char *end, char quote) {
    for (; at < end && !is_line_end(*at); at++) {
        if (*at == quote)
            return at;
        if (*at == '\\' && at + 1 < end)
            at += at + 2 < end && at[1] == '\r' && at[2] == '\n' ? 2 : 1;
    }
    return NULL;
}

/* Since Python 3.12 a field of an f-string may hold strings in the same quotes. `plain` is the first quote. */
static const char *find_quote_past_fields(const char *at, const char *plain, const char *end, char quote) {
    /* Without this limit, a line of unclosed fields would take quadratic time. */
    enum { LONGEST_FIELDS = 1000 };
    const char *inner;
    end = end - plain > LONGEST_FIELDS ? plain + LONGEST_FIELDS : end;
    for (int depth = 0; at < end && !is_line_end(*at); at++) {
        if (*at == quote && !depth)
            return at;
        bool is_escape = at + 1 < end && (*at == '\\' ? at[1] != '{' : *at == '{' && at[1] == '{' && !depth);
        if (is_escape)
            at++;
        else if (*at == '{' || (*at == '}' && depth))
            depth += *at == '{' ? 1 : -1;
        else if (depth && (*at == '"' || *at == '\'') && (inner = find_quote_in_line(at + 1, end, *at)))
            at = inner;
    }
    return plain;
}

static void lex_string(Parser *parser, StringFlags flags) {
    char quote = *parser->next;
    size_t width = peek(parser, 1) == quote && peek(parser, 2) == quote ? 3 : 1;
    const char *first = parser->next + width;
    const char *last =
        width == 3 ? find_quote(first, parser->end, quote) : find_quote_in_line(first, parser->end, quote);
    if (last && width == 1 && flags & STRING_FORMATTED)
        last = find_quote_past_fields(first, last, parser->end, quote);
    if (!last) {
        parser->next = width == 3 ? parser->end : first;
        parser_fail(parser, parser->token.location, "this string is never closed");
    }
    parser->token.kind = TOKEN_STRING;
    parser->token.detail = (uint8_t)(flags | (width == 3 ? STRING_TRIPLE : 0));
    parser->token.raw = (Bytes){first, (size_t)(last - first)};
    parser->next = last + width;
    parser->tree.long_text += parser->token.raw.size >= LONG_STRING ? parser->token.raw.size : 0;
}

static bool lex_prefixed_string(Parser *parser, const char *prefix, size_t size) {
    StringFlags flags = 0;
    for (size_t i = 0; i < size; i++) {
        if (size > 2 || !strchr("rbuf", prefix[i] | 32))
            return false;
        flags |= (prefix[i] | 32) == 'r' ? STRING_RAW : (prefix[i] | 32) == 'f' ? STRING_FORMATTED : 0;
    }
    lex_string(parser, flags);
    return true;
}

static void check_letters(Parser *parser, const char *name) {
    for (size_t at = 0, size; name[at]; at += size) {
        unsigned code;
        size = text_decode_character(name + at, &code);
        Location location = parser->token.location + (Location)at;
        if (!size)
            parser_fail(parser, location, "this name is not valid UTF-8; save the file as UTF-8");
        if (identifier_is_typography(code))
            parser_fail(parser, location, "the character U+%04X cannot stand outside a string or a comment", code);
    }
}

/* Each comparison has a constant size, so the compiler makes a decision tree of them. */
static TokenKind word_kind(const char *word, size_t size) {
#define X(token, spelling, precedence)                                                                              \
    if (TOKEN_##token >= TOKEN_OR && size == sizeof(spelling) - 1 && !memcmp(word, spelling, sizeof(spelling) - 1)) \
        return TOKEN_##token;
    TOKENS(X)
#undef X
    return TOKEN_NAME;
}

static void lex_word(Parser *parser) {
    const char *first = parser->next, *at = first;
    unsigned bits = 0;
    while (at < parser->end && is_word(*at))
        bits |= (uint8_t)*at++;
    parser->next = at;
    size_t size = (size_t)(at - first);
    if ((peek(parser, 0) == '"' || peek(parser, 0) == '\'') && lex_prefixed_string(parser, first, size))
        return;
    const char *text = context_intern(parser->context, first, size);
    TokenKind kind = word_kind(first, size);
    if (bits >= 0x80)
        check_letters(parser, text);
    /* These only begin statements. */
    if (kind >= TOKEN_DEF && parser->bracket_count)
        fail_unclosed(parser);
    parser->token.kind = kind;
    parser->token.text = text;
}

/* False unless all of the text is digits of that base, and fits. */
static bool parse_integer(const char *at, const char *end, unsigned base, uint64_t *value) {
    *value = 0;
    for (const char *digit = at; digit < end; digit++) {
        unsigned next = (unsigned)(is_digit(*digit) ? *digit - '0' : (*digit | 32) - 'a' + 10);
        if (*digit != '_' && (next >= base || __builtin_mul_overflow(*value, base, value) ||
                              __builtin_add_overflow(*value, next, value)))
            return false;
    }
    return at < end;
}

static void lex_real(Parser *parser, const char *first) {
    Text *digits = &parser->digits;
    text_truncate(digits, 0);
    for (const char *at = first; at < parser->next; at++)
        if (*at != '_')
            text_put(digits, *at);
    char *rest;
    parser->token.real = strtod(text_string(digits), &rest);
    parser->token.kind = *rest ? TOKEN_IMAGINARY : TOKEN_REAL;
    if (*rest && ((*rest | 32) != 'j' || rest[1]))
        parser_fail(parser, parser->token.location, "this is not a number");
}

static bool continues_number(const Parser *parser, unsigned base) {
    char c = peek(parser, 0);
    bool is_exponent_sign = (c == '+' || c == '-') && base == 10 && (parser->next[-1] | 32) == 'e';
    return is_word(c) || c == '.' || is_exponent_sign;
}

/* A decimal integer past 64 bits is read as a float. */
static void lex_number(Parser *parser) {
    const char *first = parser->next;
    int mark = *first == '0' ? peek(parser, 1) | 32 : 0;
    unsigned base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    while (continues_number(parser, base))
        parser->next++;
    if (parse_integer(base == 10 ? first : first + 2, parser->next, base, &parser->token.integer))
        parser->token.kind = TOKEN_INTEGER;
    else if (base == 10)
        lex_real(parser, first);
    else
        parser->token.kind = TOKEN_ODD_INTEGER;
}

static void track_bracket(Parser *parser) {
    static const char BRACKETS[] = "([{)]}";
    TokenKind kind = parser->token.kind;
    if (kind <= TOKEN_OPEN_CURLY) {
        if (parser->bracket_count == MAXIMUM_BRACKETS)
            parser_fail(parser, parser->token.location, "brackets are nested more than %d deep", MAXIMUM_BRACKETS);
        parser->brackets[parser->bracket_count++] = parser->next;
        return;
    }
    if (!parser->bracket_count)
        parser_fail(parser, parser->token.location, "this '%c' closes nothing", *parser->next);
    char opener = *parser->brackets[--parser->bracket_count];
    if (opener != BRACKETS[kind - TOKEN_CLOSE_ROUND])
        parser_fail(parser, parser->token.location, "this '%c' does not match the '%c' before it", *parser->next,
                    opener);
}

static TokenKind longest_punctuation(const Parser *parser) {
    static const uint8_t COMMON[128] = {
        ['('] = TOKEN_OPEN_ROUND, [')'] = TOKEN_CLOSE_ROUND, ['['] = TOKEN_OPEN_SQUARE, [']'] = TOKEN_CLOSE_SQUARE,
        [','] = TOKEN_COMMA,      ['.'] = TOKEN_DOT,         ['='] = TOKEN_ASSIGN,      [':'] = TOKEN_COLON,
    };
    TokenKind found = COMMON[*parser->next & 127];
    if (found && peek(parser, 1) != '=' && peek(parser, 1) != '.')
        return found;
    for (TokenKind kind = TOKEN_OPEN_ROUND; kind < TOKEN_OR; kind++) {
        const char *spelling = SPELLINGS[kind];
        size_t matched = 0;
        while (spelling[matched] && spelling[matched] == peek(parser, matched))
            matched++;
        if (!spelling[matched] && (!found || matched > 1))
            found = kind;
    }
    return found;
}

static void lex_punctuation(Parser *parser) {
    TokenKind kind = parser->token.kind = longest_punctuation(parser);
    char c = *parser->next;
    if (!kind && c >= ' ' && c < 127)
        parser_fail(parser, parser->token.location, "the character '%c' has no meaning here", c);
    if (!kind)
        parser_fail(parser, parser->token.location, "the byte 0x%02X cannot stand in a script", c);
    if (kind <= TOKEN_CLOSE_CURLY)
        track_bracket(parser);
    parser->next += SPELLINGS[kind][1] ? strlen(SPELLINGS[kind]) : 1;
    if (kind >= TOKEN_BAR && peek(parser, 0) == '=') {
        parser->next++;
        parser->token.kind = TOKEN_UPDATE;
        parser->token.detail = (uint8_t)kind;
    }
}

void lexer_advance(Parser *parser) {
    bool at_start = parser->token.kind <= TOKEN_NEWLINE;
    if (at_start) {
        parser->token.kind = TOKEN_NAME;
        start_line(parser);
    } else {
        parser->previous_end = location_of(parser, parser->next);
    }
    skip_space(parser);
    parser->token.location = location_of(parser, parser->next);
    char c = peek(parser, 0);
    if (parser->next == parser->end && parser->bracket_count)
        fail_unclosed(parser);
    if (parser->next == parser->end || is_line_end(c))
        parser->token.kind = at_start && parser->indent < 0 ? TOKEN_END : TOKEN_NEWLINE;
    else if (is_digit(c) || (c == '.' && is_digit(peek(parser, 1))))
        lex_number(parser);
    else if (is_word(c))
        lex_word(parser);
    else if (c == '"' || c == '\'')
        lex_string(parser, 0);
    else
        lex_punctuation(parser);
}

void lexer_start(Parser *parser, Context *context, Bytes text, Location start) {
    *parser =
        (Parser){.context = context, .text = text, .start = start, .next = text.data, .end = text.data + text.size};
    parser->annotations.arena = parser->digits.arena = context->arena;
    parser->token.kind = TOKEN_NEWLINE;
    parser->next += bytes_order_mark_size(text);
}

/* Whether the line at hand goes on with the statement before it. */
static bool continues_statement(const Parser *parser) {
    bool is_else = parser->end - parser->next > 4 && !is_word(parser->next[4]) &&
                   (!memcmp(parser->next, "else", 4) || !memcmp(parser->next, "elif", 4));
    return is_else || *parser->next == ')' || *parser->next == ']' || *parser->next == '}';
}

/* Skips a line, and the rest of any string in triple quotes that starts on it. */
static void skip_faulty_line(Parser *parser) {
    for (char c; parser->next < parser->end && !is_line_end(c = *parser->next) && c != '#'; parser->next++) {
        if (c != '"' && c != '\'')
            continue;
        bool is_triple = peek(parser, 1) == c && peek(parser, 2) == c;
        const char *last = is_triple ? find_quote(parser->next + 3, parser->end, c)
                                     : find_quote_in_line(parser->next + 1, parser->end, c);
        if (!last)
            break;
        parser->next = last + (is_triple ? 2 : 0);
    }
    skip_line(parser);
}

void lexer_recover(Parser *parser, Location statement, int indent) {
    Location fault = parser->tree.errors.items[parser->tree.errors.count - 1]->location;
    /* An unclosed bracket is found late, and the lines that it took in are statements of their own. */
    if (parser->next < parser->end || parser->bracket_count)
        parser->next = parser->text.data + ((fault > statement ? fault : statement) - parser->start);
    const char *line;
    do {
        skip_faulty_line(parser);
        line = parser->next;
        start_line(parser);
    } while (parser->indent > indent || (parser->indent >= 0 && continues_statement(parser)));
    parser->next = line;
    parser->previous_end = location_of(parser, line) + 1;
    parser->bracket_count = 0;
    parser->token.kind = TOKEN_NEWLINE;
}
