/* The limits on an ONNX file. docs/onnx.md lists them for users. */
#ifndef TENON_CORE_ONNX_FILE_LIMITS_H
#define TENON_CORE_ONNX_FILE_LIMITS_H

#include "core/support/arena.h"

enum {
    MOST_RECORDS = 1000000,
    MOST_ENTRIES = 8000000,
    NAME_BYTES_PER_ENTRY = 16,
    MOST_NESTED_GRAPHS = 100,
    MOST_ATTRIBUTES = 1000,     /* Of a node or a function. They are found by a linear search. */
    MOST_DATA_FILES = 30000,    /* Each is mapped, and Linux allows a process about 65,000 mappings. */
    MOST_DENSE_GIB = 4,         /* Of all sparse tensors, once they are dense. */
    MOST_SYMBOLIC_SIZES = 1024, /* Of the inputs. The header has a function of all of them for each output. */
};

/* How much a model, or a part of one, holds. Reading it takes time and memory in proportion. */
typedef struct {
    size_t records; /* Messages that are decoded: nodes, attributes, tensors, declarations and the like. */
    size_t entries; /* Names and numbers in those, without the values of tensors. A long name counts as several. */
} OnnxBulk;

/* Adds to a total, and gives NULL; or says which limit it then passes, to follow "has more than". */
const char *onnx_bulk_add(Arena *arena, OnnxBulk *total, OnnxBulk more);

#endif
