/* Tensors, in each way that a file can hold one: as raw bytes, as lists of numbers, in another file, or sparse. */
#include "core/ir/node.h"
#include "core/onnx/file/decoder.h"
#include "core/support/file.h"
#include "core/support/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

/* Where a tensor's bytes are, if they are in another file. */
typedef struct {
    bool is_used;
    const char *location, *offset, *length;
} ExternalData;

static _Noreturn void fail(const Decoder *decoder, const OnnxTensor *tensor, const char *cause) {
    diagnostics_fail(decoder->diagnostics, wire_location(decoder->file), "tensor '%s' %s", tensor->name, cause);
}

#define FAIL(decoder, tensor, ...) fail(decoder, tensor, text_format((decoder)->arena, __VA_ARGS__))

void decode_integers(Decoder *decoder, const Wire *field, Integers *integers) {
    for (Wire varints = wire_varints(field); wire_next_varint(&varints);) {
        wire_count(field, (OnnxBulk){.entries = 1});
        LIST_PUSH(decoder->arena, integers, (int64_t)varints.varint);
    }
}

static size_t measure(const Decoder *decoder, const OnnxTensor *tensor) {
    if (tensor->shape.count > MAXIMUM_RANK)
        FAIL(decoder, tensor, "has %zu dimensions, and the limit is %d", tensor->shape.count, MAXIMUM_RANK);
    int64_t bits = tensor->element->bits, bound = 64;
    LIST_FOR_EACH (size, &tensor->shape) {
        if (*size < 0 || __builtin_mul_overflow(bound, *size ? *size : 1, &bound))
            FAIL(decoder, tensor, "has the impossible size %lld", (long long)*size);
        bits *= *size;
    }
    return (size_t)(bits / 8 + (bits % 8 != 0));
}

static OnnxTensor *new_tensor(Decoder *decoder) {
    OnnxTensor *tensor = ARENA_NEW(decoder->arena, OnnxTensor, 1);
    *tensor = (OnnxTensor){"", onnx_element(0), .bytes = {"", 0}, .position = decoder->model->tensors.count};
    LIST_PUSH(decoder->arena, &decoder->model->tensors, tensor);
    return tensor;
}

/* Data in the model's file */

/* The first run of bytes stays where it lies, and any further one makes a copy of them all. */
static void append_run(const Decoder *decoder, OnnxTensor *tensor, Text *copy, Bytes run) {
    if (!tensor->bytes.size) {
        tensor->bytes = run;
        tensor->file = decoder->model->files.items[0];
        return;
    }
    if (!copy->size)
        text_write(copy, tensor->bytes.data, tensor->bytes.size);
    text_write(copy, run.data, run.size);
    tensor->bytes = text_bytes(copy);
    tensor->file = NULL;
}

/* Each varint holds one element, or one byte of packed elements. */
static void append_varints(OnnxTensor *tensor, Text *copy, const Wire *field) {
    size_t width = (size_t)(tensor->element->bits + 7) / 8;
    for (Wire varints = wire_varints(field); wire_next_varint(&varints);)
        text_write(copy, &varints.varint, width);
    tensor->bytes = text_bytes(copy);
    tensor->file = NULL;
}

static void read_own_data(const Decoder *decoder, OnnxTensor *tensor, Wire wire) {
    Text copy = {.arena = decoder->arena};
    while (wire_next(&wire)) {
        switch (wire.number) {
        case TENSOR_RAW_DATA: append_run(decoder, tensor, &copy, wire_bytes(&wire)); break;
        case TENSOR_FLOAT_DATA: append_run(decoder, tensor, &copy, wire_fixed(&wire, sizeof(float))); break;
        case TENSOR_DOUBLE_DATA: append_run(decoder, tensor, &copy, wire_fixed(&wire, sizeof(double))); break;
        case TENSOR_INT32_DATA:
        case TENSOR_INT64_DATA:
        case TENSOR_UINT64_DATA: append_varints(tensor, &copy, &wire); break;
        default: break;
        }
    }
}

/* External data */

static void decode_external_entry(ExternalData *external, Wire wire) {
    const char *key = "", *value = "";
    while (wire_next(&wire))
        if (wire.number == ENTRY_KEY || wire.number == ENTRY_VALUE)
            *(wire.number == ENTRY_KEY ? &key : &value) = wire_string(&wire);
    external->location = strcmp(key, "location") ? external->location : value;
    external->offset = strcmp(key, "offset") ? external->offset : value;
    external->length = strcmp(key, "length") ? external->length : value;
}

static uint64_t parse_count(const Decoder *decoder, const OnnxTensor *tensor, const char *text) {
    char *end;
    errno = 0;
    long long count = strtoll(text, &end, 10);
    if (errno || end == text || *end || count < 0)
        FAIL(decoder, tensor, "has '%s' for the offset or length of its external data", text);
    return (uint64_t)count;
}

/* A model must not be able to name any file on the machine. Links are followed: whoever made them meant them. */
static bool stays_beside_model(Arena *arena, const char *location) {
    Strings parts = text_split(arena, location, '/');
    return *location && *location != '/' && !text_is_among("..", LIST_ITEMS(&parts));
}

static const MappedFile *open_external(Decoder *decoder, const OnnxTensor *tensor, const char *location) {
    MappedFile *file = map_get_string(&decoder->files, location);
    if (file)
        return file;
    Arena *arena = decoder->arena;
    if (decoder->files.count == MOST_DATA_FILES)
        FAIL(decoder, tensor, "has its data in yet another file, and the limit is %d; save them all to one",
             MOST_DATA_FILES);
    if (!stays_beside_model(arena, location))
        FAIL(decoder, tensor, "has its data at '%s'; a location must be a relative path without '..'", location);
    const char *path = path_join(arena, path_folder(arena, decoder->model->files.items[0]->path), location);
    if (!file_exists(path))
        FAIL(decoder, tensor, "has its data in %s, which is missing; put that file beside the model", path);
    file = file_map_stamped(decoder->diagnostics, path);
    map_put_string(&decoder->files, location, file);
    LIST_PUSH(arena, &decoder->model->files, file);
    return file;
}

static void read_external_data(Decoder *decoder, OnnxTensor *tensor, const ExternalData *external) {
    const MappedFile *file = open_external(decoder, tensor, external->location);
    uint64_t offset = parse_count(decoder, tensor, external->offset);
    uint64_t length = external->length ? parse_count(decoder, tensor, external->length) : 0;
    length = length ? length : measure(decoder, tensor);
    if (offset + length > file->contents.size) {
        const char *format = format_describe(file->contents);
        FAIL(decoder, tensor, "ends at byte %llu of %s, which has only %zu bytes: it is %s",
             (unsigned long long)(offset + length), file->path, file->contents.size,
             format ? format : "cut short, or from another export");
    }
    tensor->bytes = (Bytes){file->contents.data + offset, length};
    tensor->file = file;
}

OnnxTensor *decode_tensor(Decoder *decoder, Wire wire) {
    OnnxTensor *tensor = new_tensor(decoder);
    ExternalData external = {.location = "", .offset = "0"};
    for (Wire field = wire; wire_next(&field);) {
        switch (field.number) {
        case TENSOR_DIMS: decode_integers(decoder, &field, &tensor->shape); break;
        case TENSOR_DATA_TYPE: tensor->element = onnx_element(wire_integer(&field)); break;
        case TENSOR_NAME: tensor->name = wire_name(&field); break;
        case TENSOR_EXTERNAL_DATA: decode_external_entry(&external, wire_message(&field, "a tensor")); break;
        case TENSOR_DATA_LOCATION: external.is_used = wire_integer(&field); break;
        default: break;
        }
    }
    size_t size = measure(decoder, tensor);
    if (dtype_is_void(tensor->element->dtype))
        return tensor;
    if (external.is_used)
        read_external_data(decoder, tensor, &external);
    else
        read_own_data(decoder, tensor, wire);
    if (tensor->bytes.size != size)
        FAIL(decoder, tensor, "holds %zu bytes, but its shape and type need %zu", tensor->bytes.size, size);
    return tensor;
}

/* Sparse tensors */

static int64_t index_at(const OnnxTensor *indices, size_t position) {
    int64_t index;
    memcpy(&index, indices->bytes.data + position * sizeof index, sizeof index);
    return index;
}

/* A value has one row-major offset, or one index for each dimension. -1 if they lie outside. */
static int64_t offset_of(const OnnxTensor *dense, const OnnxTensor *indices, size_t value) {
    if (indices->shape.count == 1)
        return index_at(indices, value);
    int64_t offset = 0;
    for (size_t axis = 0; axis < dense->shape.count; axis++) {
        int64_t index = index_at(indices, value * dense->shape.count + axis);
        if (index < 0 || index >= dense->shape.items[axis])
            return -1;
        offset = offset * dense->shape.items[axis] + index;
    }
    return offset;
}

static void scatter(const Decoder *decoder, OnnxTensor *dense, const OnnxTensor *values, const OnnxTensor *indices) {
    size_t width = (size_t)dense->element->bits / 8, size = measure(decoder, dense);
    if (!width)
        FAIL(decoder, dense, "is sparse, and of %s; store it dense", dense->element->name);
    size_t count = values->bytes.size / width, each = indices->shape.count == 1 ? 1 : dense->shape.count;
    if (!dtype_equal(indices->element->dtype, DTYPE_INDEX) || indices->bytes.size != count * each * sizeof(int64_t))
        fail(decoder, dense, "is sparse, but does not have an int64 index for each value");
    char *bytes = arena_allocate(decoder->arena, size, 1);
    for (size_t i = 0; i < count; i++) {
        int64_t offset = offset_of(dense, indices, i);
        if (offset < 0 || (size_t)offset >= size / width)
            fail(decoder, dense, "is sparse, and has an index outside its shape");
        memcpy(bytes + (size_t)offset * width, values->bytes.data + i * width, width);
    }
    dense->bytes = (Bytes){bytes, size};
}

OnnxTensor *decode_sparse_tensor(Decoder *decoder, Wire wire) {
    OnnxTensor *dense = new_tensor(decoder), *values = NULL, *indices = NULL;
    while (wire_next(&wire)) {
        if (wire.number == SPARSE_VALUES || wire.number == SPARSE_INDICES)
            *(wire.number == SPARSE_VALUES ? &values : &indices) =
                decode_tensor(decoder, wire_message(&wire, "a tensor"));
        if (wire.number == SPARSE_DIMS)
            decode_integers(decoder, &wire, &dense->shape);
    }
    if (!values || !indices)
        wire_fail(&wire, "lacks its values or its indices");
    dense->name = values->name;
    dense->element = values->element;
    LIST_PUSH(decoder->arena, &decoder->sparse, (SparseTensor){dense, values, indices});
    return dense;
}

void densify_sparse_tensors(const Decoder *decoder) {
    size_t total = 0;
    LIST_FOR_EACH (sparse, &decoder->sparse) {
        total += measure(decoder, sparse->dense);
        if (total > (size_t)MOST_DENSE_GIB << 30)
            FAIL(decoder, sparse->dense, "is sparse, and all such tensors may take at most %d GiB once they are dense",
                 MOST_DENSE_GIB);
    }
    LIST_FOR_EACH (sparse, &decoder->sparse)
        scatter(decoder, sparse->dense, sparse->values, sparse->indices);
}
