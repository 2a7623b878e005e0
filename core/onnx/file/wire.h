/* Protocol Buffers' wire format, a field at a time. Nothing is copied, so a weight's pages are not touched. */
#ifndef TENON_CORE_ONNX_FILE_WIRE_H
#define TENON_CORE_ONNX_FILE_WIRE_H

#include "core/onnx/file/limits.h"
#include "core/support/diagnostics.h"

typedef struct {
    Diagnostics *diagnostics;
    const char *path;
    Bytes contents;
    OnnxBulk bulk; /* Of all that has been decoded. */
} WireFile;

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

/* A place in a message, and the field that was last read there. */
typedef struct {
    WireFile *file;
    const char *what; /* The message, for errors: "a node". */
    Bytes rest;

    uint32_t number;
    WireType type;
    uint64_t varint;
    Bytes bytes; /* The field's value as it is encoded, without its length. */
} Wire;

/* Moves to the next field. False at the message's end. */
bool wire_next(Wire *wire);

/* The field at hand. Each fails if it has another type. Texts and messages count toward the file's bulk. */
int64_t wire_integer(const Wire *wire);
Bytes wire_bytes(const Wire *wire);
const char *wire_text(const Wire *wire);   /* A copy. */
const char *wire_string(const Wire *wire); /* The same, but a zero byte in it is an error. */
const char *wire_name(const Wire *wire);   /* The same as UTF-8: a stray byte becomes its code, such as %e9. */
Wire wire_message(const Wire *wire, const char *what);

/* The numbers in a repeated field, packed or not: fixed ones as their bytes, and varints in turn. */
Bytes wire_fixed(const Wire *wire, size_t width);
Wire wire_varints(const Wire *wire);
bool wire_next_varint(Wire *varints);

/* Adds to the file's bulk, and fails past its limits. */
void wire_count(const Wire *wire, OnnxBulk more);

/* The place of the file as a whole. */
Location wire_location(const WireFile *file);

/* Says that the file is damaged, and where. */
_Noreturn void wire_fail(const Wire *wire, const char *cause);

#endif
