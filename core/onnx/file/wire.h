/* Protocol Buffers' wire format, a field at a time. Nothing is copied, so a weight's pages are not touched. */
#ifndef TENON_CORE_ONNX_FILE_WIRE_H
#define TENON_CORE_ONNX_FILE_WIRE_H

#include "core/support/diagnostics.h"

typedef struct {
    Diagnostics *diagnostics;
    const char *path;
    Bytes contents;
} WireFile;

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

/* A place in a message, and the field that was last read there. */
typedef struct {
    const WireFile *file;
    const char *what; /* The message, for errors: "a node". */
    Bytes rest;

    uint32_t number;
    WireType type;
    uint64_t varint;
    Bytes bytes; /* The field's value as it is encoded, without its length. */
} Wire;

/* Moves to the next field. False at the message's end. */
bool wire_next(Wire *wire);

/* The field at hand. Each fails if it has another type. */
int64_t wire_integer(const Wire *wire);
float wire_float(const Wire *wire);
Bytes wire_bytes(const Wire *wire);
const char *wire_string(const Wire *wire); /* A copy. A zero byte in it is an error. */
Wire wire_message(const Wire *wire, const char *what);

/* The numbers in a repeated field, packed or not: fixed ones as their bytes, and varints in turn. */
Bytes wire_fixed(const Wire *wire, size_t width);
Wire wire_varints(const Wire *wire);
bool wire_next_varint(Wire *varints);

/* Says that the file is damaged, and where. */
_Noreturn void wire_fail(const Wire *wire, const char *cause);

#endif
