/* Makes and interns nodes. A SHARED node is looked up by its kind, dtype, value and the addresses of its operands. The
 * operands are interned already, so equal trees are one node, and comparing them never has to descend. */
#include "core/ir/node.h"

#include <stdlib.h>
#include <string.h>

enum { SHARED, UNIQUE };

static const struct {
    const char *name;
    uint8_t identity, value;
} KINDS[] = {
#define X(kind, class, identity, value) {#kind, identity, VALUE_##value},
    NODE_KINDS(X)
#undef X
};

const uint32_t KIND_CLASSES[NODE_KIND_COUNT] = {
#define X(kind, class, identity, value) KINDS_##class,
    NODE_KINDS(X)
#undef X
};

static const uint8_t SUMMARIES[NODE_KIND_COUNT] = {
    [NODE_LOAD] = HAS_LOAD,       [NODE_CALL] = HAS_CALL,     [NODE_OPAQUE] = HAS_CALL,
    [NODE_REQUIRE] = HAS_REQUIRE, [NODE_REDUCE] = HAS_REDUCE,
};

const char *node_kind_name(NodeKind kind) {
    return KINDS[kind].name;
}

ValueKind node_value_kind(NodeKind kind) {
    return KINDS[kind].value;
}

bool node_kind_is_shared(NodeKind kind) {
    return KINDS[kind].identity == SHARED;
}

enum { FIRST_TABLE = 1 << 10, LARGE_TABLE = 1 << 16 };

typedef struct Interned {
    Node *node;
    uint32_t hash;
} Interned;

Context *context_create(Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    Context *context = ARENA_NEW(arena, Context, 1);
    context->arena = context->texts.arena = context->tensors.arena = context->bounds.arena =
        context->operator_calls.arena = arena;
    context->diagnostics = diagnostics;
    context->verifies = getenv("TENON_VERIFY");
    context->interned = ARENA_NEW(arena, Interned, FIRST_TABLE);
    context->interned_capacity = FIRST_TABLE;
    return context;
}

const char *context_intern(Context *context, const char *text, size_t size) {
    char *known = map_get_bytes(&context->texts, text, size);
    if (!known) {
        known = arena_copy(context->arena, text, size);
        map_put_bytes(&context->texts, known, size, known);
    }
    return known;
}

const char *context_intern_string(Context *context, const char *string) {
    return context_intern(context, string, strlen(string));
}

/* What tells a node from others, besides its operands. */
typedef struct {
    NodeKind kind;
    DataType dtype;
    NodeValue value;
} Head;

/* Works out the node's summary, its variables and its depth from those of its operands. */
static void summarize(Node *node) {
    unsigned summary = SUMMARIES[node->kind], depth = 0;
    uint64_t variables = 0;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        variables = (uint64_t)1 << (node->serial * 0x9E3779B1U >> 26);
    NODE_FOR_EACH (operand, node) {
        if (!*operand)
            continue;
        summary |= (*operand)->summary;
        variables |= (*operand)->variables;
        depth = (*operand)->depth >= depth ? (*operand)->depth + 1U : depth;
    }
    node->summary = (uint8_t)summary;
    node->variables = variables;
    node->depth = (uint16_t)depth;
}

static Node *allocate(Context *context, Head head, Node *const *operands, size_t count) {
    Node *node = arena_allocate(context->arena, 1, sizeof(Node) + count * sizeof(Node *));
    node->kind = (uint8_t)head.kind;
    node->dtype = head.dtype;
    node->value = head.value;
    node->context = context;
    node->count = (uint32_t)count;
    node->serial = context->node_count++;
    for (size_t i = 0; i < count; i++)
        node->operands[i] = operands[i];
    summarize(node);
    if (node->depth > MAXIMUM_NODE_DEPTH)
        CONTEXT_FAIL(context, "this is nested more than %d levels deep", MAXIMUM_NODE_DEPTH);
    return node;
}

/* Interning: a hash table with linear probing */

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

static uint32_t dtype_word(DataType dtype) {
    uint32_t word;
    memcpy(&word, &dtype, sizeof word);
    return word;
}

static uint32_t hash_of(Head head, Node *const *operands, size_t count) {
    uint64_t hash = mix(mix(head.kind, (uint64_t)dtype_word(head.dtype) << 8), (uint64_t)head.value.integer);
    for (size_t i = 0; i < count; i++)
        hash = mix(hash, (uintptr_t)operands[i]);
    return (uint32_t)hash;
}

static bool matches(const Node *node, Head head, Node *const *operands, size_t count) {
    if (node->kind != head.kind || node->count != count || node->value.integer != head.value.integer ||
        dtype_word(node->dtype) != dtype_word(head.dtype))
        return false;
    for (size_t i = 0; i < count; i++)
        if (node->operands[i] != operands[i])
            return false;
    return true;
}

static void enter_interned(Context *context, Interned entry) {
    size_t mask = context->interned_capacity - 1, at = entry.hash & mask;
    while (context->interned[at].node)
        at = (at + 1) & mask;
    context->interned[at] = entry;
}

static void grow_interned(Context *context) {
    const Interned *old = context->interned;
    size_t old_capacity = context->interned_capacity;
    context->interned_capacity = old_capacity * (old_capacity < LARGE_TABLE ? 4 : 2);
    context->interned = ARENA_NEW(context->arena, Interned, context->interned_capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].node)
            enter_interned(context, old[i]);
}

static Node *intern(Context *context, Head head, Node *const *operands, size_t count) {
    uint32_t hash = hash_of(head, operands, count);
    size_t mask = context->interned_capacity - 1;
    for (size_t at = hash & mask; context->interned[at].node; at = (at + 1) & mask)
        if (context->interned[at].hash == hash && matches(context->interned[at].node, head, operands, count))
            return context->interned[at].node;
    if (++context->interned_count * 3 >= context->interned_capacity * 2)
        grow_interned(context);
    Node *node = allocate(context, head, operands, count);
    enter_interned(context, (Interned){node, hash});
    return node;
}

Node *node_create(Context *context, NodeKind kind, DataType dtype, NodeValue value, Node *const *operands,
                  size_t count) {
    Head head = {kind, dtype, value};
    if (node_kind_is_shared(kind))
        return intern(context, head, operands, count);
    Node *node = allocate(context, head, operands, count);
    node->location = context->location;
    return node;
}

Node *node_rebuild(Context *context, const Node *model, Node *const *operands, size_t count) {
    Node *node = node_create(context, model->kind, model->dtype, model->value, operands, count);
    if (!node_kind_is_shared(model->kind)) {
        node->name = model->name;
        node->location = model->location;
    }
    return node;
}

Node *node_with(Context *context, Node *node, size_t index, Node *operand) {
    if (node->operands[index] == operand)
        return node;
    Node *few[16], **operands = node->count <= COUNT_OF(few) ? few : ARENA_NEW(context->arena, Node *, node->count);
    for (size_t i = 0; i < node->count; i++)
        operands[i] = i == index ? operand : node->operands[i];
    return node_rebuild(context, node, operands, node->count);
}

int node_index_of(const Node *list, const Node *item) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->operands[i] == item)
            return (int)i;
    return -1;
}

bool node_list_has(const NodeList *list, const Node *node) {
    LIST_FOR_EACH (item, list)
        if (*item == node)
            return true;
    return false;
}

void node_list_append(Context *context, NodeList *list, const Node *node) {
    NODE_FOR_EACH (operand, node)
        LIST_PUSH(context->arena, list, *operand);
}

Node *node_lookup(const Node *dictionary, const char *key) {
    for (size_t i = 0; dictionary && i < dictionary->count; i += 2)
        if (!strcmp(dictionary->operands[i]->value.text, key))
            return dictionary->operands[i + 1];
    return NULL;
}
