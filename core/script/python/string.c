/* String literals, and the three ways to put values into them. Only plain fields are filled: no widths
 * or precisions. */
#include "core/script/reader.h"

#include <string.h>

static void append(Reader *reader, Text *out, const char *text) {
    reader_spend(reader, 1 + strlen(text) / 16);
    text_append(out, text);
}

/* Gives the value for the text between a pair of braces. */
typedef Object (*Filler)(Reader *reader, Object field, void *state);

static void fill_fields(Reader *reader, Text *out, Object format, Filler fill, void *state) {
    reader_spend(reader, strlen(format.text) / 16);
    for (const char *at = format.text; *at; at++) {
        if (*at != '{' || at[1] == '{') {
            text_write(out, at, 1);
            at += (*at == '{' || *at == '}') && at[1] == *at;
            continue;
        }
        const char *end = strchr(at, '}');
        Object field = {.kind = OBJECT_STRING, .location = format.location + (Location)(at + 1 - format.text)};
        if (!end)
            FAIL(reader, format.location, "a '{' in this string is never closed");
        field.text = context_intern(reader->context, at + 1, (size_t)(end - at - 1));
        append(reader, out, object_format(reader, fill(reader, field, state)));
        at = end;
    }
}

static Object fill_by_evaluating(Reader *reader, Object field, void *state) {
    (void)state;
    return evaluate_text(reader, field, NULL);
}

static void append_literal(Reader *reader, Text *out, const Syntax *string) {
    reader_spend(reader, syntax_raw(string).size / LONG_STRING);
    Text plain = {.arena = out->arena};
    syntax_unescape(string->token & STRING_FORMATTED ? &plain : out, syntax_raw(string), string->token);
    Object format = {.kind = OBJECT_STRING, .location = string->location, .text = text_string(&plain)};
    fill_fields(reader, out, format, fill_by_evaluating, NULL);
}

Object evaluate_string(Reader *reader, const Syntax *string) {
    Bytes raw = syntax_raw(string);
    if (string->kind == SYNTAX_STRING && !(string->token & ~STRING_RAW) && raw.size < LONG_STRING &&
        !memchr(raw.data, '\\', raw.size))
        return object_string(context_intern(reader->context, raw.data, raw.size));
    Text out = {.arena = reader->context->arena};
    if (string->kind == SYNTAX_STRING)
        append_literal(reader, &out, string);
    SYNTAX_FOR_EACH (piece, string)
        append_literal(reader, &out, *piece);
    return object_string(text_string(&out));
}

Object string_interpolate(Reader *reader, Object format, Object values) {
    Text out = {.arena = reader->context->arena};
    size_t used = 0;
    values = values.kind == OBJECT_TUPLE ? values : object_sequence(reader, OBJECT_TUPLE, &values, 1);
    reader_spend(reader, strlen(format.text) / 16);
    for (const char *at = format.text; *at; at++) {
        bool is_field = *at == '%' && at[1] != '%';
        at += *at == '%';
        if (!is_field)
            text_write(&out, at, 1);
        else if ((*at == 's' || *at == 'd') && used < values.count)
            append(reader, &out,
                   object_format(reader, *at == 's'
                                             ? values.items[used++]
                                             : invoke(reader, path_object(reader, "int"), &values.items[used++], 1)));
        else
            FAIL(reader, format.location, "a format may hold only %%s and %%d, each with a value");
    }
    return object_string(text_string(&out));
}

static Object fill_from_arguments(Reader *reader, Object field, void *state) {
    ScriptCall *call = state;
    Object named = call_keyword(call, field.text);
    if (named.kind)
        return named;
    /* An empty field takes the next argument. The call's variant serves to count those. */
    return operate_subscript(reader, call->rest,
                             *field.text ? evaluate_text(reader, field, NULL) : object_integer(call->variant++));
}

Object string_format(ScriptCall *call) {
    Text out = {.arena = call->context->arena};
    Object format = {
        .kind = OBJECT_STRING, .location = call->context->location, .text = as_text(call->reader, call->arguments[0])};
    fill_fields(call->reader, &out, format, fill_from_arguments, call);
    return object_string(text_string(&out));
}
