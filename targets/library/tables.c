#include "targets/library/tables.h"

#include "targets/c/emit.h"

#include <inttypes.h>
#include <string.h>

enum { DATA_SYMBOL, STRINGS_SYMBOL };
enum { LINE_LENGTH = 110 };

Tables tables_start(Arena *arena, Image *image, uint32_t pointer_relocation) {
    Tables tables = {arena, image, .pointer_relocation = pointer_relocation};
    tables.source.arena = tables.strings.arena = tables.string_offsets.arena = tables.symbols.arena = arena;
    for (int symbol = DATA_SYMBOL; image && symbol <= STRINGS_SYMBOL; symbol++)
        LIST_PUSH(arena, &image->symbols, (ImageSymbol){.section = IMAGE_DATA});
    return tables;
}

static Text *data_of(const Tables *tables) {
    return &tables->image->sections[IMAGE_DATA];
}

void tables_finish(Tables *tables) {
    tables->image->symbols.items[STRINGS_SYMBOL].offset = data_of(tables)->size;
    text_write(data_of(tables), text_string(&tables->strings), tables->strings.size);
}

size_t tables_symbol(Tables *tables, const char *name) {
    size_t *number = map_get_string(&tables->symbols, name);
    if (!number) {
        number = arena_copy(tables->arena, &tables->image->symbols.count, sizeof *number);
        map_put_string(&tables->symbols, name, number);
        LIST_PUSH(tables->arena, &tables->image->symbols, (ImageSymbol){.name = name});
    }
    return *number;
}

static void align(Tables *tables, size_t alignment) {
    text_write(data_of(tables), &(uint64_t){0}, -data_of(tables)->size & (alignment - 1));
}

/* Starts an item in source, and with the first one the array, since C has no empty arrays. */
static Text *next_item(Tables *tables, bool on_new_line) {
    Text *source = &tables->source;
    if (!tables->table.size++)
        text_print(source, "static %s %s[] = {", tables->type, tables->table.name);
    bool wraps = on_new_line || tables->table.size == 1 || source->size - tables->line_start > LINE_LENGTH;
    text_append(source, !tables->needs_comma ? "" : wraps ? "," : ", ");
    if (wraps) {
        tables->line_start = source->size;
        text_append(source, tables->depth ? "\n     " : "\n    ");
    }
    tables->needs_comma = true;
    return source;
}

void table_begin(Tables *tables, const char *type, const char *role) {
    tables->type = type;
    tables->needs_comma = false;
    tables->table =
        (Table){.name = tables->image ? role : text_format(tables->arena, "tenon_%s_%zu", role, tables->table_count++)};
    if (tables->image) {
        align(tables, 8);
        tables->table.offset = data_of(tables)->size;
    }
}

Table table_end(Tables *tables) {
    if (tables->image)
        tables->table.size = data_of(tables)->size - tables->table.offset;
    else if (tables->table.size)
        text_append(&tables->source, "\n};\n");
    return tables->table.size ? tables->table : (Table){0};
}

void record_begin(Tables *tables) {
    if (tables->image) {
        align(tables, 8);
        return;
    }
    text_append(next_item(tables, !tables->depth && strcmp(tables->type, "const TenonOperand") != 0), "{");
    tables->needs_comma = false;
    tables->depth++;
}

void record_end(Tables *tables) {
    if (tables->image) {
        align(tables, 8);
        return;
    }
    text_append(&tables->source, "}");
    tables->needs_comma = true;
    tables->depth--;
}

/* Both the builder and the targets are little-endian. */
static void write_bytes(Tables *tables, const void *bytes, size_t size) {
    align(tables, size);
    text_write(data_of(tables), bytes, size);
}

void field_array(Tables *tables, const uint64_t *items, size_t count, size_t item_bytes) {
    for (size_t i = 0; i < count; i++) {
        if (tables->image)
            write_bytes(tables, &items[i], item_bytes);
        else
            text_print(next_item(tables, false), "%s0x%" PRIx64 "u%s", i ? "" : "{", items[i],
                       i + 1 < count ? "" : "}");
    }
}

static void field_integer(Tables *tables, int64_t number, size_t bytes) {
    if (tables->image)
        write_bytes(tables, &number, bytes);
    else if (number == INT64_MIN)
        text_append(next_item(tables, false), "INT64_MIN");
    else
        text_print(next_item(tables, false), "%" PRId64, number);
}

void field_int32(Tables *tables, int64_t number) {
    field_integer(tables, number, sizeof(int32_t));
}

void field_int64(Tables *tables, int64_t number) {
    field_integer(tables, number, sizeof(int64_t));
}

void field_double(Tables *tables, double number) {
    number = number < 1e300 ? number : 1e300;
    if (tables->image)
        write_bytes(tables, &number, sizeof number);
    else
        text_print(next_item(tables, false), "%.8g", number);
}

static void field_null(Tables *tables) {
    if (tables->image)
        field_int64(tables, 0);
    else
        text_append(next_item(tables, false), "NULL");
}

static void write_address(Tables *tables, size_t symbol, size_t offset) {
    field_null(tables);
    LIST_PUSH(
        tables->arena, &tables->image->relocations,
        (ImageRelocation){IMAGE_DATA, data_of(tables)->size - 8, tables->pointer_relocation, symbol, (int64_t)offset});
}

static size_t string_offset(Tables *tables, const char *string) {
    size_t *offset = map_get_string(&tables->string_offsets, string);
    if (!offset) {
        offset = arena_copy(tables->arena, &tables->strings.size, sizeof *offset);
        map_put_string(&tables->string_offsets, string, offset);
        text_write(&tables->strings, string, strlen(string) + 1);
    }
    return *offset;
}

void field_string(Tables *tables, const char *string) {
    if (!string)
        field_null(tables);
    else if (tables->image)
        write_address(tables, STRINGS_SYMBOL, string_offset(tables, string));
    else
        text_append(next_item(tables, false), c_string(tables->arena, string));
}

void field_table(Tables *tables, Table table) {
    if (!table.name)
        field_null(tables);
    else if (tables->image)
        write_address(tables, DATA_SYMBOL, table.offset);
    else
        text_append(next_item(tables, false), table.name);
}

void field_symbol(Tables *tables, const char *prefix, const char *symbol) {
    if (!symbol)
        field_null(tables);
    else if (tables->image)
        write_address(tables, tables_symbol(tables, symbol), 0);
    else
        text_print(next_item(tables, false), "%s%s", prefix, symbol);
}
