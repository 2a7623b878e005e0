/* Element types. The layout and the codes are DLPack's. */
#ifndef TENON_CORE_IR_DTYPE_H
#define TENON_CORE_IR_DTYPE_H

#include "core/support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TYPE_INT = 0,
    TYPE_UINT = 1,
    TYPE_FLOAT = 2,
    TYPE_HANDLE = 3,
    TYPE_BFLOAT = 4,
    TYPE_BOOL = 6,      /* Stored as a byte that is 0 or 1. */
    TYPE_MINIFLOAT = 7, /* The first of the floats of 8 bits and fewer. */
} TypeCode;

/* Set in `lanes` when their number is a multiple of the machine's `vscale`. */
enum { SCALABLE_LANES = 0x8000 };

/* All zeros means void: no value, or a tensor's unknown element type. */
typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DataType;

#define DTYPE_VOID ((DataType){0, 0, 0})
#define DTYPE_BOOL ((DataType){TYPE_BOOL, 8, 1})
#define DTYPE_HANDLE ((DataType){TYPE_HANDLE, 64, 1})
#define DTYPE_BFLOAT16 ((DataType){TYPE_BFLOAT, 16, 1})
#define DTYPE_INT(bits) ((DataType){TYPE_INT, bits, 1})
#define DTYPE_UINT(bits) ((DataType){TYPE_UINT, bits, 1})
#define DTYPE_FLOAT(bits) ((DataType){TYPE_FLOAT, bits, 1})
#define DTYPE_INDEX DTYPE_INT(64) /* Sizes, axes and offsets. */

static inline bool dtype_equal(DataType a, DataType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

static inline bool dtype_is_void(DataType type) {
    return !type.bits;
}

/* Signed or unsigned, but not bool. */
static inline bool dtype_is_integer(DataType type) {
    return type.bits && (type.code == TYPE_INT || type.code == TYPE_UINT);
}

static inline bool dtype_is_float(DataType type) {
    return type.code == TYPE_FLOAT || type.code == TYPE_BFLOAT || type.code >= TYPE_MINIFLOAT;
}

/* Minifloats, integers below a byte and scalable vectors can be read, printed and compared, but reach no build. */
static inline bool dtype_is_computable(DataType type) {
    return (dtype_is_float(type) ? type.bits >= 16 : type.bits % 8 == 0) && !(type.lanes & SCALABLE_LANES);
}

static inline DataType dtype_with_lanes(DataType type, int lanes) {
    return (DataType){type.code, type.bits, (uint16_t)lanes};
}

static inline DataType dtype_element(DataType type) {
    return dtype_with_lanes(type, type.bits ? 1 : 0);
}

static inline int64_t dtype_bytes(DataType type) {
    return ((int64_t)type.bits * type.lanes + 7) / 8;
}

typedef struct {
    char text[40];
} DataTypeName;

/* As scripts spell it: "float32", "int8x4", "bool", "void". */
DataTypeName dtype_name(DataType type);
bool dtype_parse(const char *name, DataType *type); /* False, and void, for any other name. "" is void. */

/* The names of the types of one lane in turn, then NULL. */
const char *dtype_element_name(size_t index);

/* The end of a message about a name that is no dtype's. */
const char *dtype_advice(Arena *arena, const char *mistyped);

/* The nearest value of the type: an integer wraps (uint64 keeps its bits), a float rounds with ties to even. */
int64_t dtype_wrap(DataType type, int64_t value);
double dtype_round(DataType type, double value);

#endif
