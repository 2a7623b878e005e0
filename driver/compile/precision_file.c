/* A line is `default PRECISION` or `PRECISION NAME`, and `#` starts a comment. A name is the rest of its line, unless
 * it would not survive that: then it is written as a JSON string. */
#include "driver/compile/precision_file.h"

#include "core/support/file.h"
#include "core/support/format.h"
#include "core/support/json.h"
#include "core/support/spelling.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t"
#define LINE_ENDS "\r\n"
#define DEFAULT_WORD "default"
#define PRECISION_WORDS "float32, bfloat16, int8 or int4"

/* Writing */

static bool needs_quotes(const char *name) {
    for (const char *byte = name; *byte; byte++)
        if (iscntrl((unsigned char)*byte) || *byte == '#')
            return true;
    return !*name || *name == '"' || *name == ' ' || text_ends_with(name, " ");
}

const char *precision_file_spell(Arena *arena, const char *name) {
    if (!needs_quotes(name))
        return name;
    Bytes line = json_print(arena, json_owned(arena, json_text(arena, name)));
    return arena_copy(arena, line.data, line.size - strlen("\n"));
}

void precision_file_print_default(Text *file, Precision precision) {
    text_print(file, DEFAULT_WORD " %s\n", precision_name(precision));
}

void precision_file_print_choice(Text *file, Precision precision, const char *name) {
    text_print(file, "%-8s %s\n", precision_name(precision), precision_file_spell(file->arena, name));
}

/* Reading */

typedef struct {
    Diagnostics *diagnostics;
    PrecisionOption *option;
    const char *start, *next, *end;
    Location location; /* Of the start. */
    bool has_default;
} PrecisionReader;

static Location here(const PrecisionReader *reader) {
    return reader->location + (Location)(reader->next - reader->start);
}

/* Skips blanks, and says whether the line holds no more than a comment. */
static bool line_is_over(PrecisionReader *reader) {
    reader->next += strspn(reader->next, BLANKS);
    return !*reader->next || strchr("#" LINE_ENDS, *reader->next);
}

static char *take(PrecisionReader *reader, size_t length) {
    reader->next += length;
    return arena_copy(reader->diagnostics->arena, reader->next - length, length);
}

/* In lower case. */
static const char *take_word(PrecisionReader *reader) {
    char *word = take(reader, strcspn(reader->next, BLANKS "#" LINE_ENDS));
    for (char *letter = word; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return word;
}

static const char *take_quoted_name(PrecisionReader *reader) {
    json_error_t error;
    json_t *string =
        json_loadb(reader->next, strcspn(reader->next, LINE_ENDS), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
    if (!json_owned(reader->diagnostics->arena, string))
        diagnostics_fail(reader->diagnostics, here(reader), "a name in quotes must be a JSON string: %s", error.text);
    reader->next += error.position;
    return json_string_value(string);
}

static const char *take_name(PrecisionReader *reader) {
    if (*reader->next == '"')
        return take_quoted_name(reader);
    size_t length = strcspn(reader->next, "#" LINE_ENDS);
    while (strchr(BLANKS, reader->next[length - 1]))
        length--;
    return take(reader, length);
}

static void read_default(PrecisionReader *reader) {
    bool is_missing = line_is_over(reader);
    Location location = here(reader);
    Precision precision;
    if (is_missing || !precision_parse(take_word(reader), &precision))
        diagnostics_fail(reader->diagnostics, location, "the default is " PRECISION_WORDS);
    if (reader->has_default && precision != reader->option->precisions.usual)
        diagnostics_fail(reader->diagnostics, location, "an earlier line makes %s the default",
                         precision_name(reader->option->precisions.usual));
    reader->option->precisions.usual = precision;
    reader->has_default = true;
}

static void read_choice(PrecisionReader *reader, Precision precision) {
    Arena *arena = reader->diagnostics->arena;
    Map *chosen = &reader->option->precisions.chosen;
    if (line_is_over(reader))
        diagnostics_fail(reader->diagnostics, here(reader),
                         "a product's name must follow; for all other products, write '" DEFAULT_WORD " %s'",
                         precision_name(precision));
    Location location = here(reader);
    const char *name = take_name(reader);
    const Precision *earlier = map_get_string(chosen, name);
    if (earlier && *earlier != precision)
        diagnostics_fail(reader->diagnostics, location, "an earlier line chooses %s for this product",
                         precision_name(*earlier));
    map_put_string(chosen, name, arena_copy(arena, &precision, sizeof precision));
    LIST_PUSH(arena, &reader->option->lines, (PrecisionLine){name, precision, location});
}

static void read_line(PrecisionReader *reader) {
    Location location = here(reader);
    const char *word = take_word(reader);
    Precision precision;
    if (!strcmp(word, DEFAULT_WORD))
        read_default(reader);
    else if (precision_parse(word, &precision))
        read_choice(reader, precision);
    else
        diagnostics_fail(reader->diagnostics, location,
                         "a line starts with " PRECISION_WORDS " and then names a product, or is like '" DEFAULT_WORD
                         " int8'");
    if (!line_is_over(reader))
        diagnostics_fail(reader->diagnostics, here(reader), "only a comment, after '#', may follow here");
}

static Bytes require_text(Diagnostics *diagnostics, const char *path, Bytes text) {
    const char *format = format_describe(text);
    if (format || memchr(text.data, 0, text.size))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s is not a file of precisions: it is %s", path,
                         format ? format : "not UTF-8 text");
    size_t mark = bytes_order_mark_size(text);
    return (Bytes){text.data + mark, text.size - mark};
}

void precision_file_parse(Diagnostics *diagnostics, const char *path, Bytes contents, PrecisionOption *option) {
    Bytes text = require_text(diagnostics, path, contents);
    PrecisionReader reader = {diagnostics,
                              option,
                              text.data,
                              text.data,
                              text.data + text.size,
                              .location = diagnostics_add_source(diagnostics, path, text)};
    while (reader.next < reader.end) {
        if (!line_is_over(&reader))
            read_line(&reader);
        reader.next += strcspn(reader.next, LINE_ENDS);
        reader.next += strspn(reader.next, LINE_ENDS);
    }
    if (!reader.has_default && !option->lines.count)
        diagnostics_fail(diagnostics, NO_LOCATION, "%s chooses no precision; 'tenon calibrate' writes such a file",
                         path);
}

static const char *identify(Arena *arena, const PrecisionOption *option) {
    const char *usual = precision_name(option->precisions.usual);
    if (!option->lines.count)
        return usual;
    Text lines = {.arena = arena};
    LIST_FOR_EACH (line, &option->lines)
        precision_file_print_choice(&lines, line->precision, line->name);
    return text_format(arena, "%s but for %zu (%s)", usual, option->lines.count,
                       hash_digits(hash_bytes(lines.data, lines.size)).text);
}

PrecisionOption *precision_option_read(Command *command) {
    PrecisionOption *option = ARENA_NEW(command->arena, PrecisionOption, 1);
    option->precisions.chosen.arena = command->arena;
    const char *word = command_option(command, OPTION_PRECISION);
    if (word && !precision_parse(word, &option->precisions.usual)) {
        if (!strpbrk(word, "./") && !file_exists(word))
            command_misused(command, "--precision is " PRECISION_WORDS ", or a file from 'tenon calibrate', not '%s'",
                            word);
        precision_file_parse(command->diagnostics, word, file_read(command->diagnostics, word), option);
    }
    option->precisions.takes_notes = option->lines.count > 0;
    option->identity = identify(command->arena, option);
    if (command_option(command, OPTION_PLAIN)) /* No product is planned, so none could be found for a line. */
        option->lines.count = 0;
    return option;
}

void precision_option_require_used(Diagnostics *diagnostics, const PrecisionOption *option) {
    Arena *arena = diagnostics->arena;
    Map known = {.arena = arena};
    Strings names = {0};
    LIST_FOR_EACH (note, &option->precisions.notes) {
        if (!map_get_string(&known, (*note)->name))
            LIST_PUSH(arena, &names, precision_file_spell(arena, (*note)->name));
        map_put_string(&known, (*note)->name, *note);
    }
    LIST_FOR_EACH (line, &option->lines) {
        const char *name = precision_file_spell(arena, line->name);
        if (!map_get_string(&known, line->name))
            diagnostics_fail(diagnostics, line->location,
                             "the model has no product with bound weights that is named '%s'%s", name,
                             names.count ? choices_text(arena, name, "products", &names) : "");
    }
}
