/* Reads fields with nanopb's decoders of tags and varints. Every length is checked against what is left. */
#include "core/onnx/file/wire.h"

#include <pb_decode.h>
#include <string.h>

Location wire_location(const WireFile *file) {
    return diagnostics_add_listing(file->diagnostics, file->path, (Bytes){"", 0});
}

void wire_count(const Wire *wire, OnnxBulk more) {
    WireFile *file = wire->file;
    const char *limit = onnx_bulk_add(file->diagnostics->arena, &file->bulk, more);
    if (limit)
        diagnostics_fail(file->diagnostics, wire_location(file), "the file has more than %s", limit);
}

void wire_fail(const Wire *wire, const char *cause) {
    const WireFile *file = wire->file;
    diagnostics_fail(file->diagnostics, wire_location(file),
                     "this ONNX file is damaged or cut short: at byte %td of %zu, %s %s",
                     wire->rest.data - file->contents.data, file->contents.size, wire->what, cause);
}

static pb_istream_t stream_of(Bytes bytes) {
    return pb_istream_from_buffer((const pb_byte_t *)bytes.data, bytes.size);
}

/* Takes what a stream over the rest has read. */
static Bytes take(Wire *wire, const pb_istream_t *stream) {
    Bytes taken = {wire->rest.data, wire->rest.size - stream->bytes_left};
    wire->rest = (Bytes){taken.data + taken.size, stream->bytes_left};
    return taken;
}

bool wire_next_varint(Wire *varints) {
    if (!varints->rest.size)
        return false;
    pb_istream_t stream = stream_of(varints->rest);
    if (!pb_decode_varint(&stream, &varints->varint))
        wire_fail(varints, "has a number that does not end");
    varints->bytes = take(varints, &stream);
    return true;
}

static void read_varint(Wire *wire) {
    if (!wire_next_varint(wire))
        wire_fail(wire, "ends inside a field");
}

static void read_bytes(Wire *wire, uint64_t size) {
    pb_istream_t stream = stream_of(wire->rest);
    if (!pb_read(&stream, NULL, size))
        wire_fail(wire, text_format(wire->file->diagnostics->arena, "has a field of %llu bytes, but only %zu are left",
                                    (unsigned long long)size, wire->rest.size));
    wire->bytes = take(wire, &stream);
}

bool wire_next(Wire *wire) {
    if (!wire->rest.size)
        return false;
    pb_istream_t stream = stream_of(wire->rest);
    pb_wire_type_t type;
    bool has_ended;
    if (!pb_decode_tag(&stream, &type, &wire->number, &has_ended) || !wire->number)
        wire_fail(wire, "has a field without a number");
    take(wire, &stream);
    switch (wire->type = (WireType)type) {
    case WIRE_VARINT: read_varint(wire); break;
    case WIRE_FIXED32: read_bytes(wire, sizeof(uint32_t)); break;
    case WIRE_FIXED64: read_bytes(wire, sizeof(uint64_t)); break;
    case WIRE_BYTES:
        read_varint(wire);
        read_bytes(wire, wire->varint);
        break;
    default: wire_fail(wire, "has a field of no known type");
    }
    return true;
}

static void require_type(const Wire *wire, WireType type) {
    if (wire->type != type)
        wire_fail(wire, "has a field of the wrong type");
}

int64_t wire_integer(const Wire *wire) {
    require_type(wire, WIRE_VARINT);
    return (int64_t)wire->varint;
}

Bytes wire_bytes(const Wire *wire) {
    require_type(wire, WIRE_BYTES);
    return wire->bytes;
}

const char *wire_text(const Wire *wire) {
    Bytes bytes = wire_bytes(wire);
    wire_count(wire, (OnnxBulk){.entries = 1 + bytes.size / NAME_BYTES_PER_ENTRY});
    return arena_copy(wire->file->diagnostics->arena, bytes.data, bytes.size);
}

const char *wire_string(const Wire *wire) {
    const char *text = wire_text(wire);
    if (strlen(text) != wire->bytes.size)
        wire_fail(wire, "has a name with a zero byte in it");
    return text;
}

const char *wire_name(const Wire *wire) {
    const char *raw = wire_string(wire), *rest = raw;
    Text name = {.arena = wire->file->diagnostics->arena};
    for (size_t at = 0, size; raw[at]; at += size ? size : 1) {
        size = raw[at] & 0x80 ? text_decode_character(raw + at, &(unsigned){0}) : 1;
        if (size)
            continue;
        text_print(&name, "%.*s%%%02x", (int)(raw + at - rest), rest, (unsigned char)raw[at]);
        rest = raw + at + 1;
    }
    return name.size ? text_format(name.arena, "%s%s", name.data, rest) : raw;
}

Wire wire_message(const Wire *wire, const char *what) {
    wire_count(wire, (OnnxBulk){.records = 1});
    return (Wire){wire->file, what, .rest = wire_bytes(wire)};
}

Bytes wire_fixed(const Wire *wire, size_t width) {
    if (wire->type == WIRE_VARINT || wire->bytes.size % width)
        wire_fail(wire, "has a list of numbers that is not whole");
    return wire->bytes;
}

Wire wire_varints(const Wire *wire) {
    return (Wire){wire->file, wire->what, .rest = wire->type == WIRE_VARINT ? wire->bytes : wire_bytes(wire)};
}
