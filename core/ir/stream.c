/* A stream is a checksum, the hints and the root. A node is ABSENT, EARLIER and a site, or its kind, dtype, value,
 * hints, operand count and operands. Numbers are LEB128. */
#include "core/ir/stream.h"

#include "core/ir/walk.h"
#include "core/support/hash.h"

#include <string.h>

enum { ABSENT = NODE_KIND_COUNT, EARLIER };

typedef struct {
    Stream stream;
    Text out;
    StreamHints hints;
    Map sites;
} StreamWriter;

static void write_number(StreamWriter *writer, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        text_put(&writer->out, (char)(number | 0x80));
    text_put(&writer->out, (char)number);
}

static void write_text(StreamWriter *writer, const char *text) {
    write_number(writer, strlen(text));
    text_append(&writer->out, text);
}

static void write_head(StreamWriter *writer, const Node *node) {
    write_number(writer, node->kind);
    write_number(writer, (uint64_t)node->dtype.lanes << 16 | node->dtype.bits << 8 | node->dtype.code);
    if (node_value_kind(node->kind) == VALUE_TEXT)
        write_text(writer, node->value.text);
    else if (node_value_kind(node->kind) != VALUE_NONE)
        write_number(writer, (uint64_t)node->value.integer);
    if (!node_kind_is_shared(node->kind) && writer->hints & STREAM_LOCATIONS)
        write_number(writer, node->location);
    if (!node_kind_is_shared(node->kind) && writer->hints & STREAM_NAMES)
        write_text(writer, node->name ? node->name : "");
    write_number(writer, node->count);
}

static Node *write_new(void *state, Node *node) {
    StreamWriter *writer = state;
    Stream *stream = &writer->stream;
    Arena *arena = writer->out.arena;
    LIST_PUSH(arena, &stream->nodes, node);
    map_put(&writer->sites, node, arena_copy(arena, &stream->nodes.count, sizeof(size_t)));
    if (node->kind != NODE_GLOBAL && node->kind != NODE_CONSTANT && node->kind != NODE_FOLD) {
        write_head(writer, node);
        return NULL;
    }
    write_head(writer, &(Node){.kind = NODE_SLOT, .value.integer = (int64_t)stream->externals.count});
    LIST_PUSH(arena, &stream->externals, node);
    return node;
}

static void write_known(void *state, Node *node) {
    StreamWriter *writer = state;
    write_number(writer, node ? EARLIER : ABSENT);
    if (node)
        write_number(writer, *(size_t *)map_get(&writer->sites, node));
}

Stream stream_write(Context *context, Node *root, StreamHints hints) {
    StreamWriter writer = {.out.arena = context->arena, .hints = hints, .sites.arena = context->arena};
    Hash checksum = {0};
    text_write(&writer.out, &checksum, sizeof checksum);
    write_number(&writer, hints);
    node_rewrite(context, root, &(Rewriter){.before = write_new, .again = write_known, .state = &writer});
    checksum = hash_bytes(writer.out.data + sizeof checksum, writer.out.size - sizeof checksum);
    memcpy(writer.out.data, &checksum, sizeof checksum);
    writer.stream.bytes = text_bytes(&writer.out);
    return writer.stream;
}

/* Once the checksum holds, the bytes are a writer's and need no further checks. */
typedef struct {
    Context *context;
    const char *next;
    StreamHints hints;
    NodeList nodes;
} StreamReader;

static uint64_t read_number(StreamReader *reader) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t)*reader->next++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
}

static const char *read_text(StreamReader *reader) {
    size_t size = read_number(reader);
    reader->next += size;
    return context_intern(reader->context, reader->next - size, size);
}

static void read_head(StreamReader *reader, Node *head) {
    uint64_t dtype = read_number(reader);
    head->dtype = (DataType){(uint8_t)dtype, (uint8_t)(dtype >> 8), (uint16_t)(dtype >> 16)};
    if (node_value_kind(head->kind) == VALUE_TEXT)
        head->value.text = read_text(reader);
    else if (node_value_kind(head->kind) != VALUE_NONE)
        head->value.integer = (int64_t)read_number(reader);
    if (!node_kind_is_shared(head->kind) && reader->hints & STREAM_LOCATIONS)
        head->location = (Location)read_number(reader);
    if (!node_kind_is_shared(head->kind) && reader->hints & STREAM_NAMES) {
        const char *name = read_text(reader);
        head->name = *name ? name : NULL;
    }
    head->count = (uint32_t)read_number(reader);
}

static Node *read_node(StreamReader *reader) {
    uint64_t tag = read_number(reader);
    if (tag >= ABSENT)
        return tag == EARLIER ? reader->nodes.items[read_number(reader) - 1] : NULL;
    LIST_PUSH(reader->context->arena, &reader->nodes, NULL);
    size_t site = reader->nodes.count;
    Node head = {.kind = (uint8_t)tag, .location = (Location)site};
    read_head(reader, &head);
    Node **operands = ARENA_NEW(reader->context->arena, Node *, head.count);
    for (size_t i = 0; i < head.count; i++)
        operands[i] = read_node(reader);
    return reader->nodes.items[site - 1] = node_rebuild(reader->context, &head, operands, head.count);
}

static bool is_whole(Bytes bytes) {
    if (bytes.size <= sizeof(Hash))
        return false;
    Hash checksum = hash_bytes(bytes.data + sizeof checksum, bytes.size - sizeof checksum);
    return !memcmp(&checksum, bytes.data, sizeof checksum);
}

Node *stream_read(Context *context, Bytes bytes) {
    if (!is_whole(bytes))
        diagnostics_fail(context->diagnostics, NO_LOCATION, "a unit's file is damaged");
    StreamReader reader = {.context = context, .next = bytes.data + sizeof(Hash)};
    reader.hints = (StreamHints)read_number(&reader);
    return read_node(&reader);
}
