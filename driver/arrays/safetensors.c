/* .safetensors files: a length, a JSON table of the tensors, and their elements. */
#include "core/support/format.h"
#include "core/support/json.h"
#include "driver/arrays/array.h"

#include <string.h>

enum { LONGEST_TABLE = 100 << 20 };

static const struct {
    const char *spelling, *name;
} dtypes[] = {
    {"F32", "float32"},
    {"F16", "float16"},
    {"BF16", "bfloat16"},
    {"F64", "float64"},
    {"BOOL", "bool"},
    {"I8", "int8"},
    {"I16", "int16"},
    {"I32", "int32"},
    {"I64", "int64"},
    {"U8", "uint8"},
    {"U16", "uint16"},
    {"U32", "uint32"},
    {"U64", "uint64"},
    {"F8_E4M3", "float8_e4m3fn"},
    {"F8_E5M2", "float8_e5m2"},
    {"F8_E8M0", "float8_e8m0fnu"},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz"},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz"},
};

typedef struct {
    Diagnostics *diagnostics;
    const char *path;
    Bytes elements;
} SafetensorsReader;

#define REFUSE(reader, ...)                                                                                    \
    diagnostics_fail((reader)->diagnostics, NO_LOCATION, "cannot read %s as .safetensors: %s", (reader)->path, \
                     text_format((reader)->diagnostics->arena, __VA_ARGS__))

/* The format keeps gaining dtypes, and a tensor of one does no harm unless it is used. */
static DataType read_dtype(const char *spelling) {
    DataType dtype;
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (!strcmp(dtypes[i].spelling, spelling) && dtype_parse(dtypes[i].name, &dtype))
            return dtype;
    return DTYPE_VOID;
}

static Array read_tensor(const SafetensorsReader *reader, const char *name, json_t *entry) {
    Arena *arena = reader->diagnostics->arena;
    const char *dtype;
    json_t *shape;
    json_int_t start, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets", &start, &end) ||
        !json_is_array(shape))
        REFUSE(reader, "'%s' lacks a dtype, a shape or data_offsets", name);
    if (json_array_size(shape) > MAXIMUM_RANK)
        REFUSE(reader, "'%s' has more than %d dimensions", name, MAXIMUM_RANK);
    Array array = {read_dtype(dtype), (int)json_array_size(shape),
                   .shape = ARENA_NEW(arena, int64_t, json_array_size(shape))};
    for (int i = 0; i < array.rank; i++)
        array.shape[i] = json_is_integer(json_array_get(shape, i)) ? json_integer_value(json_array_get(shape, i)) : -1;
    bool is_range = start >= 0 && end >= start && array_measure(&array, &array.bytes.size);
    bool fits = is_range && (dtype_is_void(array.dtype) || array.bytes.size == (size_t)(end - start));
    if (!fits)
        REFUSE(reader, "the data_offsets of '%s' do not fit %s", name, array_type_text(arena, &array));
    if ((size_t)end > reader->elements.size)
        REFUSE(reader, "it is cut short before the end of '%s'; copy or download it again", name);
    array.bytes.data = reader->elements.data + start;
    return array;
}

static json_t *read_table(SafetensorsReader *reader, Bytes file) {
    uint64_t length;
    if (file.size <= sizeof length || file.data[sizeof length] != '{') {
        const char *format = format_describe(file);
        if (!file.size)
            REFUSE(reader, "it is empty");
        REFUSE(reader, "it is %s", format ? format : "in another format; write it with safetensors' save_file");
    }
    memcpy(&length, file.data, sizeof length);
    if (length > LONGEST_TABLE || length > file.size - sizeof length)
        REFUSE(reader, "its table of tensors is cut short, or is over %d MB", LONGEST_TABLE >> 20);
    json_error_t error;
    json_t *table = json_parse(reader->diagnostics->arena, (Bytes){file.data + sizeof length, length}, &error);
    if (!table)
        REFUSE(reader, "its table of tensors is not JSON: %s", error.text);
    reader->elements = (Bytes){file.data + sizeof length + length, file.size - sizeof length - length};
    return table;
}

NamedArrays safetensors_parse(Diagnostics *diagnostics, const char *path, Bytes file) {
    SafetensorsReader reader = {.diagnostics = diagnostics, .path = path};
    json_t *table = read_table(&reader, file), *entry;
    NamedArrays arrays = {0};
    const char *name;
    json_object_foreach (table, name, entry)
        if (strcmp(name, SAFETENSORS_METADATA) != 0)
            LIST_PUSH(diagnostics->arena, &arrays, (NamedArray){name, read_tensor(&reader, name, entry), false});
    return arrays;
}

static json_t *describe_tensor(const Array *array, uint64_t offset) {
    size_t row = 0;
    while (strcmp(dtypes[row].name, dtype_name(array->dtype).text) != 0)
        row++;
    json_t *shape = json_array();
    for (int i = 0; i < array->rank; i++)
        json_array_append_new(shape, json_integer(array->shape[i]));
    return json_pack("{s:s, s:o, s:[II]}", "dtype", dtypes[row].spelling, "shape", shape, "data_offsets",
                     (json_int_t)offset, (json_int_t)offset + (json_int_t)array->bytes.size);
}

/* The table is padded, and wider elements come first, so that each tensor is aligned. */
Pieces safetensors_pieces(Arena *arena, const NamedArrays *arrays) {
    json_t *table = json_owned(arena, json_object());
    Pieces pieces = {0};
    LIST_PUSH(arena, &pieces, (Piece){0});
    uint64_t offset = 0;
    for (int64_t width = sizeof(uint64_t); width; width /= 2) {
        LIST_FOR_EACH (named, arrays) {
            if (dtype_bytes(named->array.dtype) != width)
                continue;
            json_object_set_new(table, named->name, describe_tensor(&named->array, offset));
            LIST_PUSH(arena, &pieces, (Piece){named->array.bytes.data, .size = named->array.bytes.size});
            offset += named->array.bytes.size;
        }
    }
    Bytes text = json_print(arena, table);
    uint64_t length = (text.size + sizeof length - 1) / sizeof length * sizeof length;
    Text head = {.arena = arena};
    text_write(&head, &length, sizeof length);
    text_print(&head, "%-*.*s", (int)length, (int)text.size - 1, text.data);
    *pieces.items = (Piece){head.data, .size = head.size};
    return pieces;
}
