/* Arrays in memory, and the files that hold them. Every reader takes untrusted bytes; `path` is for its messages. */
#ifndef TENON_DRIVER_ARRAYS_ARRAY_H
#define TENON_DRIVER_ARRAYS_ARRAY_H

#include "core/ir/node.h"
#include "core/support/file.h"

/* Compact, row-major and little-endian. */
typedef struct {
    DataType dtype;
    int rank;
    int64_t *shape;
    Bytes bytes;
} Array;

/* Finds the size in bytes that the dtype and the shape call for. False if a size is negative, or the total overflows.
 */
bool array_measure(const Array *array, size_t *bytes);

/* An array of zeros, aligned for any vector. */
Array array_create(Diagnostics *diagnostics, DataType dtype, int rank, const int64_t *shape);
size_t array_count(const Array *array);

/* An element as a double, or as an integer's bits. Setting converts to the array's dtype. */
double array_real(const Array *array, size_t index);
int64_t array_integer(const Array *array, size_t index);
void array_set_real(Array *array, size_t index, double value);
void array_set_integer(Array *array, size_t index, int64_t value);
Array array_convert(Diagnostics *diagnostics, const Array *floats, DataType dtype);

/* "float32[2, 3]", and the elements as nested lists with the middle of a large array left out. */
const char *array_type_text(Arena *arena, const Array *array);
const char *array_text(Arena *arena, const Array *array);
void array_print_element(Text *out, const Array *array, size_t index);

/* NumPy has no bfloat16: two-byte void elements are read as that, and it is written as float32. */
Array npy_parse(Diagnostics *diagnostics, const char *path, Bytes file);
Array npy_read(Diagnostics *diagnostics, const char *path);
void npy_write(Diagnostics *diagnostics, const char *path, const Array *array);

typedef struct {
    const char *name;
    Array array;     /* Points into the file. If its dtype is unknown, it is void and has no bytes. */
    bool is_decoded; /* Its bytes are a copy, and lie in no file. */
} NamedArray;
typedef LIST(NamedArray) NamedArrays;

/* The one key of a .safetensors file that cannot name a tensor. */
#define SAFETENSORS_METADATA "__metadata__"

NamedArrays safetensors_parse(Diagnostics *diagnostics, const char *path, Bytes file);

/* The contents of a file of these arrays, whose names are UTF-8 and whose dtypes are computable. */
Pieces safetensors_pieces(Arena *arena, const NamedArrays *arrays);

#endif
