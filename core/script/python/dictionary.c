/* Python's dictionaries, and the DICTIONARY nodes that attributes make of them. */
#include "core/script/reader.h"

#include <stdlib.h>
#include <string.h>

/* Strings, the usual keys, are compared so many to a step. */
enum { KEYS_PER_STEP = 32 };

Object dictionary_lookup(Reader *reader, Object dictionary, Object key) {
    bool is_short = key.kind == OBJECT_STRING && strnlen(key.text, LONG_STRING) < LONG_STRING;
    reader_spend(reader, dictionary.count / 2 / KEYS_PER_STEP);
    for (size_t i = dictionary.count; i > 0; i -= 2) {
        Object other = dictionary.items[i - 2];
        if (is_short ? other.kind == OBJECT_STRING && !strcmp(other.text, key.text) : object_equal(reader, other, key))
            return dictionary.items[i - 1];
    }
    return (Object){0};
}

/* Bytes that equal strings, and equal integers, have in common; none for any other key. */
static Bytes key_bytes(const Object *key) {
    if (key->kind == OBJECT_STRING)
        return (Bytes){key->text, strlen(key->text)};
    if (key->kind == OBJECT_REAL || !object_is_number(*key))
        return (Bytes){0};
    return (Bytes){(const char *)&key->integer, sizeof key->integer};
}

Object dictionary_create(Reader *reader, const Object *items, size_t count) {
    Arena *arena = reader->context->arena;
    Object *kept = ARENA_NEW(arena, Object, count);
    size_t kept_count = 0;
    Map values = {.arena = arena};
    for (size_t i = 0; i < count; i += 2) {
        Bytes key = key_bytes(&items[i]);
        reader_spend(reader, key.size / LONG_STRING);
        Object *value = key.data ? map_get_bytes(&values, key.data, key.size) : NULL;
        if (!value) {
            kept[kept_count++] = items[i];
            value = &kept[kept_count++];
        }
        *value = items[i + 1];
        if (key.data)
            map_put_bytes(&values, key.data, key.size, value);
    }
    return (Object){.kind = OBJECT_DICTIONARY, .items = kept, .count = kept_count};
}

bool dictionary_equal(Reader *reader, Object a, Object b) {
    reader_descend(reader);
    bool equal = a.count == b.count;
    for (size_t i = 0; equal && i < a.count; i += 2)
        equal = object_equal(reader, a.items[i + 1], dictionary_lookup(reader, b, a.items[i]));
    reader->place.depth--;
    return equal;
}

typedef struct {
    Node *key, *value;
    size_t position;
} Entry;

typedef LIST(Entry) Entries;

static int by_key_and_position(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    int order = strcmp(a->key->value.text, b->key->value.text);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* The last value of each key counts, and NULL removes the key. */
static Node *make_dictionary(Context *context, const Entries *entries) {
    NodeList items = {0};
    qsort(entries->items, entries->count, sizeof(Entry), by_key_and_position);
    for (size_t i = 0; i < entries->count; i++) {
        const Entry *entry = &entries->items[i];
        if (entry->value && (i + 1 == entries->count || entry[1].key != entry->key)) {
            LIST_PUSH(context->arena, &items, entry->key);
            LIST_PUSH(context->arena, &items, entry->value);
        }
    }
    return items.count ? make_node(context, NODE_DICTIONARY, LIST_ITEMS(&items)) : NULL;
}

static Node *as_key(Reader *reader, Object key) {
    const char *name =
        object_is_node(key, NODE_VARIABLE) && key.node->name ? key.node->name : object_format(reader, key);
    return make_string(reader->context, respell_prefix(reader->context->arena, name));
}

Node *as_entries(Reader *reader, Node *entries, Object dictionary) {
    if (object_is_given(dictionary) && dictionary.kind != OBJECT_DICTIONARY)
        object_fail(reader, dictionary, "a dictionary");
    if (!object_is_given(dictionary) || !dictionary.count)
        return entries;
    Arena *arena = reader->context->arena;
    Entries all = {0};
    reader_descend(reader);
    for (size_t i = 0; entries && i < entries->count; i += 2)
        LIST_PUSH(arena, &all, (Entry){entries->operands[i], entries->operands[i + 1], all.count});
    reader_spend(reader, all.count + dictionary.count);
    for (size_t i = 0; i < dictionary.count; i += 2) {
        Node *key = as_key(reader, dictionary.items[i]);
        LIST_PUSH(arena, &all, (Entry){key, as_data(reader, dictionary.items[i + 1]), all.count});
    }
    reader->place.depth--;
    return make_dictionary(reader->context, &all);
}
