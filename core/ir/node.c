#include "core/ir/node.h"

#include <string.h>

enum { SHARED, UNIQUE };

static const struct {
    const char *name;
    uint8_t identity, value;
} KINDS[] = {
#define X(kind, identity, value) {#kind, identity, VALUE_##value},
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

Context *context_create(Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    Context *context = ARENA_NEW(arena, Context, 1);
    context->arena = context->texts.arena = context->bounds.arena = context->operator_calls.arena = arena;
    context->diagnostics = diagnostics;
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

static Node *allocate(Context *context, const Node *head, Node *const *operands) {
    Node *node = arena_allocate(context->arena, 1, sizeof(Node) + head->count * sizeof(Node *));
    *node = *head;
    node->serial = context->node_count++;
    node->summary = SUMMARIES[node->kind];
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        node->variables = (uint64_t)1 << (node->serial * 0x9E3779B1U >> 26);
    for (size_t i = 0; i < node->count; i++) {
        const Node *operand = node->operands[i] = operands[i];
        if (!operand)
            continue;
        node->summary |= operand->summary;
        node->variables |= operand->variables;
        node->depth = operand->depth >= node->depth ? operand->depth + 1 : node->depth;
    }
    if (node->kind == NODE_FALLBACK && !(operands[0]->summary & HAS_REDUCE))
        node->summary &= ~HAS_REDUCE;
    if (node->depth > MAXIMUM_NODE_DEPTH)
        CONTEXT_FAIL(context, "this is nested more than %d levels deep", MAXIMUM_NODE_DEPTH);
    return node;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

static uint32_t hash_of(const Node *head, Node *const *operands) {
    uint64_t hash = mix(head->kind | head->dtype.code << 8 | head->dtype.bits << 16, (uint64_t)head->dtype.lanes << 32);
    hash = mix(hash, (uint64_t)head->value.integer);
    for (size_t i = 0; i < head->count; i++)
        hash = mix(hash, (uintptr_t)operands[i]);
    return (uint32_t)hash;
}

typedef struct Interned {
    Node *node;
    uint32_t hash;
} Interned;

static bool matches(const Node *node, const Node *head, Node *const *operands) {
    if (node->kind != head->kind || node->count != head->count || node->value.integer != head->value.integer ||
        !dtype_equal(node->dtype, head->dtype))
        return false;
    for (size_t i = 0; i < head->count; i++)
        if (node->operands[i] != operands[i])
            return false;
    return true;
}

/* The entry of a node like `head`, or the empty one where it belongs. */
static Interned *find_interned(const Context *context, uint32_t hash, const Node *head, Node *const *operands) {
    size_t mask = context->interned_capacity - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        Interned *entry = &context->interned[at];
        if (!entry->node || (head && entry->hash == hash && matches(entry->node, head, operands)))
            return entry;
    }
}

static void grow_interned(Context *context) {
    const Interned *old = context->interned;
    size_t old_capacity = context->interned_capacity;
    context->interned_capacity = old_capacity ? old_capacity * (old_capacity < 1 << 16 ? 4 : 2) : 1024;
    context->interned = ARENA_NEW(context->arena, Interned, context->interned_capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].node)
            *find_interned(context, old[i].hash, NULL, NULL) = old[i];
}

Node *node_create(Context *context, NodeKind kind, DataType dtype, NodeValue value, Node *const *operands,
                  size_t count) {
    Node head = {.kind = kind, .dtype = dtype, .count = (uint32_t)count, .value = value};
    if (!node_kind_is_shared(kind)) {
        head.location = context->location;
        return allocate(context, &head, operands);
    }
    if (context->interned_count * 3 >= context->interned_capacity * 2)
        grow_interned(context);
    uint32_t hash = hash_of(&head, operands);
    Interned *entry = find_interned(context, hash, &head, operands);
    if (!entry->node) {
        *entry = (Interned){allocate(context, &head, operands), hash};
        context->interned_count++;
    }
    return entry->node;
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
    Node **operands = arena_copy(context->arena, node->operands, node->count * sizeof(Node *));
    operands[index] = operand;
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
