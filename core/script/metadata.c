/* The `metadata` section: TVM's object graph as JSON in a Python string, with each tensor in base64.
 * Tensors are nearly all of it. They are decoded straight from the script's text, and the JSON is parsed without them.
 */
#include "core/script/reader.h"
#include "core/script/saved_tensor.h"
#include "core/support/json.h"

#include <stdlib.h>
#include <string.h>

enum { NO_DIGIT = 0x80 };

typedef struct {
    Reader *reader;
    LIST(Bytes) tensors;
    json_t *nodes;
    json_t *arrays; /* Where releases up to 0.20 keep the tensors. */
} MetadataReader;

static _Noreturn void fail_damaged(Reader *reader, const char *reason) {
    CONTEXT_FAIL(reader->context, "the metadata is damaged: %s; print the module again with `script(show_meta=True)`",
                 reason);
}

static void fill_digits(uint8_t *digits) {
    memset(digits, NO_DIGIT, 256);
    for (uint8_t i = 0; i < 64; i++)
        digits[(uint8_t)BASE64_DIGITS[i]] = i;
}

/* Backslashes escape the slashes, and are skipped with the padding. */
static Bytes decode_base64(Arena *arena, const uint8_t *digits, const uint8_t *at, const uint8_t *end) {
    uint8_t *first = ARENA_NEW(arena, uint8_t, (size_t)(end - at) / 4 * 3 + 3), *out = first;
    while (at < end) {
        uint32_t group = 0, count = 0;
        if (end - at >= 4 && !((digits[at[0]] | digits[at[1]] | digits[at[2]] | digits[at[3]]) & NO_DIGIT)) {
            group = (uint32_t)(digits[at[0]] << 18 | digits[at[1]] << 12 | digits[at[2]] << 6 | digits[at[3]]);
            count = 4;
            at += 4;
        }
        for (; count < 4 && at < end; at++)
            if (digits[*at] != NO_DIGIT)
                group |= (uint32_t)digits[*at] << (18 - 6 * count++);
        out[0] = (uint8_t)(group >> 16);
        out[1] = (uint8_t)(group >> 8);
        out[2] = (uint8_t)group;
        out += count ? count - 1 : 0;
    }
    return (Bytes){(const char *)first, (size_t)(out - first)};
}

/* The JSON, with the number of each tensor in place of its digits. */
static Bytes extract_tensors(MetadataReader *graph, Bytes text, StringFlags flags) {
    Arena *arena = graph->reader->context->arena;
    Text json = {.arena = arena};
    uint8_t digits[256];
    fill_digits(digits);
    const char *at = text.data, *end = at + text.size;
    for (const char *mark; (mark = memmem(at, (size_t)(end - at), TENSOR_MARK, sizeof TENSOR_MARK - 1));) {
        const char *quote = memchr(mark, '"', (size_t)(end - mark));
        if (!quote)
            fail_damaged(graph->reader, "a tensor is cut short");
        syntax_unescape(&json, (Bytes){at, (size_t)(mark - at)}, flags);
        text_print(&json, "%zu", graph->tensors.count);
        LIST_PUSH(arena, &graph->tensors, decode_base64(arena, digits, (const uint8_t *)mark, (const uint8_t *)quote));
        at = quote;
    }
    syntax_unescape(&json, (Bytes){at, (size_t)(end - at)}, flags);
    return (Bytes){text_string(&json), json.size};
}

static void take(Reader *reader, Bytes *bytes, void *room, size_t size) {
    if (bytes->size < size)
        fail_damaged(reader, "a tensor is cut short");
    memcpy(room, bytes->data, size);
    *bytes = (Bytes){bytes->data + size, bytes->size - size};
}

static int64_t take_number(Reader *reader, Bytes *bytes) {
    int64_t number;
    take(reader, bytes, &number, sizeof number);
    return number;
}

static TensorHead take_head(Reader *reader, Bytes *bytes) {
    TensorHead head;
    take(reader, bytes, &head, sizeof head);
    if (head.dtype.code == TYPE_UINT && head.dtype.bits == 1)
        head.dtype = DTYPE_BOOL;
    bool is_known =
        strcmp(dtype_name(head.dtype).text, "void") && head.dtype.lanes == 1 && head.dtype.code != TYPE_HANDLE;
    if (head.rank < 0 || head.rank > MAXIMUM_RANK || !is_known)
        fail_damaged(reader, "a tensor has an unknown rank or dtype");
    require_buildable(reader, head.dtype, reader->context->location);
    return head;
}

static Node *read_tensor(Reader *reader, Bytes bytes) {
    TensorHead head = take_head(reader, &bytes);
    DataType dtype = head.dtype;
    Node *sizes[MAXIMUM_RANK];
    int64_t bits = dtype.bits;
    for (int i = 0; i < head.rank; i++) {
        sizes[i] = make_index(reader->context, take_number(reader, &bytes));
        if (sizes[i]->value.integer < 0 || __builtin_mul_overflow(bits, sizes[i]->value.integer, &bits))
            fail_damaged(reader, "a tensor has an impossible shape");
    }
    int64_t size = take_number(reader, &bytes);
    if ((size_t)size != bytes.size || size < bits / 8 || (dtype.bits >= 8 && size != bits / 8))
        fail_damaged(reader, "a tensor's data does not fit its shape");
    for (size_t i = 0; dtype.code == TYPE_BOOL && i < bytes.size; i++)
        if (bytes.data[i] & ~1)
            fail_damaged(reader, "a bool is neither 0 nor 1");
    return make_constant(reader->context, dtype, make_shape(reader->context, sizes, (size_t)head.rank), bytes);
}

/* Old releases write numbers as strings. A bad one is past the end of any array. */
static size_t index_of(const json_t *number) {
    return json_is_string(number)    ? strtoull(json_string_value(number), NULL, 10)
           : json_is_integer(number) ? (size_t)json_integer_value(number)
                                     : SIZE_MAX;
}

static const json_t *node_at(const MetadataReader *graph, const json_t *number) {
    const json_t *node = json_array_get(graph->nodes, index_of(number));
    if (!json_is_object(node))
        fail_damaged(graph->reader, "it refers to a node that it does not have");
    return node;
}

static bool has_type(const json_t *node, const char *suffix) {
    const char *type = json_string_value(json_object_get(node, json_object_get(node, "type") ? "type" : "type_key"));
    return type && text_ends_with(type, suffix);
}

static Object read_saved(const MetadataReader *graph, const json_t *number) {
    if (index_of(number) >= graph->tensors.count)
        fail_damaged(graph->reader, "a constant has no tensor");
    Bytes bytes = graph->tensors.items[index_of(number)];
    reader_spend(graph->reader, bytes.size / 1024);
    return object_node(read_tensor(graph->reader, bytes));
}

static Object read_string(const MetadataReader *graph, const json_t *string) {
    if (!json_is_string(string))
        fail_damaged(graph->reader, "a string is missing");
    return object_string(context_intern(graph->reader->context, json_string_value(string), json_string_length(string)));
}

/* Anything but a tensor or a string becomes None, which is an error only if the script uses it. */
static Object read_item(const MetadataReader *graph, const json_t *node) {
    const json_t *fields = json_object_get(node, graph->arrays ? "attrs" : "data");
    const json_t *value = json_object_get(fields, json_object_get(fields, "value") ? "value" : "data");
    if (has_type(node, "StringImm"))
        return read_string(graph, json_is_string(value) ? value : json_object_get(node_at(graph, value), "data"));
    if (has_type(node, ".Tensor"))
        return read_saved(graph, fields);
    if (!has_type(node, "Constant") && !has_type(node, "Const"))
        return NONE_OBJECT;
    if (graph->arrays)
        return read_saved(graph, json_array_get(graph->arrays, index_of(value)));
    node = node_at(graph, value);
    return has_type(node, "Tensor") || has_type(node, "NDArray") ? read_saved(graph, json_object_get(node, "data"))
                                                                 : NONE_OBJECT;
}

static Object read_list(const MetadataReader *graph, const json_t *node) {
    const json_t *numbers = json_object_get(node, "data");
    ObjectList items = {0};
    for (size_t i = 0; i < json_array_size(numbers); i++)
        LIST_PUSH(graph->reader->context->arena, &items, read_item(graph, node_at(graph, json_array_get(numbers, i))));
    return object_sequence(graph->reader, OBJECT_LIST, LIST_ITEMS(&items));
}

static Object read_map(const MetadataReader *graph, const json_t *root) {
    Arena *arena = graph->reader->context->arena;
    const json_t *keys = json_object_get(root, "keys"), *numbers = json_object_get(root, "data");
    ObjectList items = {0};
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        const json_t *key =
            keys ? json_array_get(keys, i) : json_object_get(node_at(graph, json_array_get(numbers, i++)), "data");
        LIST_PUSH(arena, &items, read_string(graph, key));
        LIST_PUSH(arena, &items, read_list(graph, node_at(graph, json_array_get(numbers, i))));
    }
    return object_sequence(graph->reader, OBJECT_DICTIONARY, LIST_ITEMS(&items));
}

Object metadata_read(Reader *reader, Bytes text, StringFlags flags) {
    MetadataReader graph = {.reader = reader};
    reader_spend(reader, text.size / LONG_STRING);
    Bytes json = extract_tensors(&graph, text, flags);
    json_error_t error;
    json_t *document = json_parse(reader->context->arena, json, &error);
    if (!document)
        fail_damaged(reader, error.text);
    graph.nodes = json_object_get(document, "nodes");
    graph.arrays = json_object_get(document, "b64ndarrays");
    return read_map(
        &graph, node_at(&graph, json_object_get(document, json_object_get(document, "root") ? "root" : "root_index")));
}

static Object call_load_json(ScriptCall *call) {
    const char *text = as_text(call->reader, call->arguments[0]);
    return metadata_read(call->reader, (Bytes){text, strlen(text)}, STRING_RAW);
}

const Builtin METADATA_BUILTINS[] = {{"I.load_json", "json_str", call_load_json, 0}, {0}};
