/* The same calls give an object file's bytes or C's text, so that the manifest is described only once:
 *
 *     table_begin, record_begin, field_int32(7), field_string("x"), record_end, table_end
 *
 *     as source:  static const TenonThing tenon_things_0[] = {{7, "x"}};
 *     as bytes:   7, padding, and room for a pointer, with a relocation to "x" among the strings
 */
#include "targets/library/tables.h"

#include "targets/c/emit.h"

#include <inttypes.h>
#include <string.h>

enum { DATA_SYMBOL, STRINGS_SYMBOL };
enum { LINE_LENGTH = 110 };

Tables tables_start(Arena *arena, int pointer_bytes) {
    Tables tables = {arena, .pointer_bytes = pointer_bytes};
    tables.source.arena = tables.data.arena = tables.strings.arena = arena;
    tables.string_offsets.arena = tables.symbols.arena = arena;
    LIST_PUSH(arena, &tables.image.symbols, (ImageSymbol){.name = "tenon.tables", .kind = SYMBOL_LOCAL});
    LIST_PUSH(arena, &tables.image.symbols, (ImageSymbol){.name = "tenon.strings", .kind = SYMBOL_LOCAL});
    return tables;
}

/* The defined symbols go between the two local ones and the others, whose numbers grow. */
Image tables_image(Tables *tables, const ImageSymbol *defined, size_t count) {
    Image image = {
        .pointers = {tables->image.pointers.items, tables->image.pointers.count, tables->image.pointers.capacity}};
    ImageSymbol *own = tables->image.symbols.items;
    own[DATA_SYMBOL].size = own[STRINGS_SYMBOL].offset = tables->data.size;
    own[STRINGS_SYMBOL].size = tables->strings.size;
    for (size_t i = 0; i < tables->image.symbols.count; i++) {
        LIST_PUSH(tables->arena, &image.symbols, own[i]);
        for (size_t j = 0; i == STRINGS_SYMBOL && j < count; j++)
            LIST_PUSH(tables->arena, &image.symbols, defined[j]);
    }
    LIST_FOR_EACH (pointer, &image.pointers)
        pointer->symbol += pointer->symbol > STRINGS_SYMBOL ? count : 0;
    text_write(&tables->data, text_string(&tables->strings), tables->strings.size);
    image.contents = pieces_of(tables->arena, text_bytes(&tables->data));
    return image;
}

static size_t symbol_number(Tables *tables, const char *name, SymbolKind kind) {
    size_t *number = map_get_string(&tables->symbols, name);
    if (!number) {
        number = arena_copy(tables->arena, &tables->image.symbols.count, sizeof *number);
        map_put_string(&tables->symbols, name, number);
        LIST_PUSH(tables->arena, &tables->image.symbols, (ImageSymbol){name, .kind = kind});
    }
    return *number;
}

static void align(Tables *tables, size_t alignment) {
    text_write(&tables->data, &(uint64_t){0}, -tables->data.size & (alignment - 1));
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
    tables->table = (Table){
        .name = tables->pointer_bytes ? role : text_format(tables->arena, "tenon_%s_%zu", role, tables->table_count++)};
    if (tables->pointer_bytes) {
        align(tables, 8);
        tables->table.offset = tables->data.size;
    }
}

Table table_end(Tables *tables) {
    if (tables->pointer_bytes)
        tables->table.size = tables->data.size - tables->table.offset;
    else if (tables->table.size)
        text_append(&tables->source, "\n};\n");
    return tables->table.size ? tables->table : (Table){0};
}

void record_begin(Tables *tables) {
    if (tables->pointer_bytes) {
        align(tables, 8);
        return;
    }
    text_append(next_item(tables, !tables->depth && strcmp(tables->type, "const TenonOperand") != 0), "{");
    tables->needs_comma = false;
    tables->depth++;
}

void record_end(Tables *tables) {
    if (tables->pointer_bytes) {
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
    text_write(&tables->data, bytes, size);
}

void field_array(Tables *tables, const uint64_t *items, size_t count, size_t item_bytes) {
    for (size_t i = 0; i < count; i++) {
        if (tables->pointer_bytes)
            write_bytes(tables, &items[i], item_bytes);
        else
            text_print(next_item(tables, false), "%s0x%" PRIx64 "u%s", i ? "" : "{", items[i],
                       i + 1 < count ? "" : "}");
    }
}

static void field_integer(Tables *tables, int64_t number, size_t bytes) {
    if (tables->pointer_bytes)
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
    if (tables->pointer_bytes)
        write_bytes(tables, &number, sizeof number);
    else
        text_print(next_item(tables, false), "%.8g", number);
}

static void field_null(Tables *tables) {
    if (tables->pointer_bytes)
        field_integer(tables, 0, (size_t)tables->pointer_bytes);
    else
        text_append(next_item(tables, false), "NULL");
}

static void write_address(Tables *tables, size_t symbol, size_t offset) {
    field_null(tables);
    LIST_PUSH(tables->arena, &tables->image.pointers,
              (ImagePointer){tables->data.size - (size_t)tables->pointer_bytes, symbol, (uint32_t)offset});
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
    else if (tables->pointer_bytes)
        write_address(tables, STRINGS_SYMBOL, string_offset(tables, string));
    else
        text_append(next_item(tables, false), c_string(tables->arena, string));
}

void field_table(Tables *tables, Table table) {
    if (!table.name)
        field_null(tables);
    else if (tables->pointer_bytes)
        write_address(tables, DATA_SYMBOL, table.offset);
    else
        text_append(next_item(tables, false), table.name);
}

void field_symbol(Tables *tables, const char *prefix, const char *symbol) {
    if (!symbol)
        field_null(tables);
    else if (tables->pointer_bytes)
        write_address(tables, symbol_number(tables, symbol, SYMBOL_OTHER_DATA), 0);
    else
        text_print(next_item(tables, false), "%s%s", prefix, symbol);
}

void field_kernel(Tables *tables, const char *symbol) {
    if (tables->pointer_bytes)
        write_address(tables, symbol_number(tables, symbol, SYMBOL_OTHER_KERNEL), 0);
    else
        text_append(next_item(tables, false), symbol);
}
