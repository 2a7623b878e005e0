/* NumPy's .npy files, versions 1 to 3: a magic string, a length, a Python dictionary, and the elements. */
#include "core/support/file.h"
#include "core/support/format.h"
#include "driver/arrays/array.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = sizeof MAGIC - 1, LENGTH_START = MAGIC_SIZE + 2, HEADER_ALIGNMENT = 64 };

static const char letters[] = {[TYPE_INT] = 'i',     [TYPE_UINT] = 'u',   [TYPE_FLOAT] = 'f',
                               [TYPE_HANDLE] = '\0', [TYPE_BFLOAT] = 'V', [TYPE_BOOL] = 'b'};

typedef struct {
    Diagnostics *diagnostics;
    const char *path, *header;
} NpyReader;

static _Noreturn void refuse(const NpyReader *reader, const char *reason) {
    diagnostics_fail(reader->diagnostics, NO_LOCATION, "cannot read %s as an .npy array: %s", reader->path, reason);
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* Where the value under a key starts. */
static const char *field(const NpyReader *reader, const char *key) {
    const char *place = strstr(reader->header, key);
    if (!place || !(place = strchr(place, ':')))
        refuse(reader, "its header is damaged");
    return skip_spaces(place + 1);
}

/* A plain dtype is spelled as in '<f4': the places of its byte order, its letter, its size and the closing quote. */
enum { DESCR_ORDER = 1, DESCR_LETTER, DESCR_SIZE, DESCR_END };

/* Void for any other spelling. */
static DataType spelled_dtype(const char *descr) {
    bool has_plain_length = strlen(descr) > DESCR_END && descr[DESCR_END] == descr[0];
    if (!has_plain_length || !strchr("<>|=", descr[DESCR_ORDER]) || !strchr("1248", descr[DESCR_SIZE]))
        return DTYPE_VOID;
    const char *letter = memchr(letters, descr[DESCR_LETTER], sizeof letters);
    return letter ? (DataType){(uint8_t)(letter - letters), (uint8_t)(8 * (descr[DESCR_SIZE] - '0')), 1} : DTYPE_VOID;
}

static DataType read_dtype(const NpyReader *reader, const char *descr) {
    DataType dtype = spelled_dtype(descr);
    bool is_float = dtype_equal(dtype, DTYPE_BFLOAT16) || (dtype.code == TYPE_FLOAT && dtype.bits > 8);
    if (is_float || dtype_is_integer(dtype) || dtype_equal(dtype, DTYPE_BOOL))
        return dtype;
    if (*descr == '[')
        refuse(reader, "its elements are records; save each field as an array of its own");
    refuse(reader, text_format(reader->diagnostics->arena,
                               "its dtype %.*s is not a bool, or an integer or float of up to 64 bits; convert it with "
                               "astype",
                               (int)strcspn(descr, ",\n"), descr));
}

static void read_shape(const NpyReader *reader, Array *array) {
    const char *next = field(reader, "shape");
    array->shape = ARENA_NEW(reader->diagnostics->arena, int64_t, MAXIMUM_RANK);
    if (*next != '(')
        refuse(reader, "its shape is damaged");
    for (next = skip_spaces(next + 1); *next != ')'; next = skip_spaces(next + strspn(next, "L, "))) {
        if (!isdigit((unsigned char)*next))
            refuse(reader, "its shape is damaged");
        if (array->rank == MAXIMUM_RANK)
            refuse(reader, text_format(reader->diagnostics->arena, "it has more than %d dimensions", MAXIMUM_RANK));
        char *end;
        array->shape[array->rank++] = strtoll(next, &end, 10);
        next = end;
    }
}

/* Returns the bytes after the header. */
static Bytes read_header(NpyReader *reader, Bytes file) {
    if (file.size < LENGTH_START || memcmp(file.data, MAGIC, MAGIC_SIZE) != 0) {
        const char *format = format_describe(file);
        refuse(reader, text_format(reader->diagnostics->arena, "it is %s",
                                   format ? format : "not one; write it with numpy.save"));
    }
    int version = (unsigned char)file.data[MAGIC_SIZE];
    size_t start = LENGTH_START + (version == 1 ? 2 : 4), length = 0;
    if (version < 1 || version > 3)
        refuse(reader, "its format's version is not 1, 2 or 3");
    if (file.size >= start)
        memcpy(&length, file.data + LENGTH_START, start - LENGTH_START);
    if (file.size < start + length)
        refuse(reader, "it is cut short");
    reader->header = arena_copy(reader->diagnostics->arena, file.data + start, length);
    return (Bytes){file.data + start + length, file.size - start - length};
}

/* Where the element at a row-major index lies in column-major order. */
static size_t column_major(const Array *array, size_t index) {
    size_t place = 0;
    for (int axis = array->rank; axis--; index /= (size_t)array->shape[axis])
        place = place * (size_t)array->shape[axis] + index % (size_t)array->shape[axis];
    return place;
}

static void rearrange(Array *array, const char *stored, bool is_swapped, bool is_column_major) {
    size_t size = array->dtype.bits / 8;
    char *out = (char *)array->bytes.data;
    for (size_t i = 0, count = array_count(array); i < count; i++) {
        const char *element = stored + size * (is_column_major ? column_major(array, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            *out++ = element[is_swapped ? size - 1 - byte : byte];
    }
}

Array npy_parse(Diagnostics *diagnostics, const char *path, Bytes file) {
    NpyReader reader = {diagnostics, path, ""};
    Bytes elements = read_header(&reader, file);
    const char *descr = field(&reader, "descr");
    Array array = {.dtype = read_dtype(&reader, descr)};
    read_shape(&reader, &array);
    size_t size;
    if (!array_measure(&array, &size) || size > elements.size)
        refuse(&reader, text_format(diagnostics->arena, "it is cut short: %zu bytes cannot hold %s", elements.size,
                                    array_type_text(diagnostics->arena, &array)));
    array = array_create(diagnostics, array.dtype, array.rank, array.shape);
    bool is_swapped = descr[DESCR_ORDER] == '>';
    bool is_column_major = text_starts_with(field(&reader, "fortran_order"), "True");
    if (is_swapped || is_column_major)
        rearrange(&array, elements.data, is_swapped, is_column_major);
    else
        memcpy((char *)array.bytes.data, elements.data, size);
    for (size_t i = 0; array.dtype.code == TYPE_BOOL && i < size; i++)
        array_set_integer(&array, i, array.bytes.data[i] != 0);
    return array;
}

Array npy_read(Diagnostics *diagnostics, const char *path) {
    return npy_parse(diagnostics, path, file_read(diagnostics, path));
}

void npy_write(Diagnostics *diagnostics, const char *path, const Array *array) {
    Array stored = array->dtype.code == TYPE_BFLOAT ? array_convert(diagnostics, array, DTYPE_FLOAT(32)) : *array;
    Text header = {.arena = diagnostics->arena};
    text_write(&header, MAGIC "\1\0\0", LENGTH_START + 2);
    text_print(&header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (", stored.dtype.bits == 8 ? '|' : '<',
               letters[stored.dtype.code == TYPE_HANDLE ? TYPE_UINT : stored.dtype.code], stored.dtype.bits / 8);
    for (int i = 0; i < stored.rank; i++)
        text_print(&header, "%" PRId64 ", ", stored.shape[i]);
    text_append(&header, "), }");
    text_print(&header, "%*s", (int)(HEADER_ALIGNMENT - header.size % HEADER_ALIGNMENT), "\n");
    uint16_t length = (uint16_t)(header.size - LENGTH_START - 2);
    memcpy(header.data + LENGTH_START, &length, sizeof length);
    Piece pieces[] = {{.data = header.data, .size = header.size},
                      {.data = stored.bytes.data, .size = stored.bytes.size}};
    file_write_pieces(diagnostics, path, &(Pieces){.items = pieces, .count = COUNT_OF(pieces)});
}
