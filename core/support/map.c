/* Open addressing with linear probing. Nothing is ever removed. */
#include "core/support/map.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

enum { FIRST_CAPACITY = 8, LARGE_CAPACITY = 1 << 16 };

typedef struct AddressEntry {
    const void *key;
    void *value;
} AddressEntry;

typedef struct BytesEntry {
    const void *key;
    void *value;
    uint32_t hash, size;
} BytesEntry;

static bool is_crowded(const Map *map) {
    return map->count * 4 >= map->capacity * 3;
}

static size_t larger_capacity(const Map *map) {
    return map->capacity ? map->capacity * (map->capacity < LARGE_CAPACITY ? 4 : 2) : FIRST_CAPACITY;
}

/* The entry with that key, or the empty one where it belongs. */
static inline AddressEntry *find_address(const Map *map, const void *key) {
    size_t mask = map->capacity - 1, at = (uintptr_t)key * 0x9E3779B97F4A7C15U >> 32 & mask;
    while (map->by_address[at].key != key && map->by_address[at].key)
        at = (at + 1) & mask;
    return &map->by_address[at];
}

static void grow_by_address(Map *map) {
    Map old = *map;
    map->capacity = larger_capacity(map);
    map->by_address = ARENA_NEW(map->arena, AddressEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.by_address[i].key)
            *find_address(map, old.by_address[i].key) = old.by_address[i];
}

void *map_get(const Map *map, const void *key) {
    return map->count ? find_address(map, key)->value : NULL;
}

void map_put(Map *map, const void *key, void *value) {
    if (is_crowded(map))
        grow_by_address(map);
    AddressEntry *entry = find_address(map, key);
    map->count += !entry->key;
    *entry = (AddressEntry){key, value};
}

static inline BytesEntry *find_bytes(const Map *map, const void *key, uint32_t size, uint32_t hash) {
    size_t mask = map->capacity - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        BytesEntry *entry = &map->by_bytes[at];
        if (!entry->key || (entry->hash == hash && entry->size == size && !memcmp(entry->key, key, size)))
            return entry;
    }
}

static void grow_by_bytes(Map *map) {
    Map old = *map;
    map->capacity = larger_capacity(map);
    map->by_bytes = ARENA_NEW(map->arena, BytesEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const BytesEntry *entry = &old.by_bytes[i];
        if (entry->key)
            *find_bytes(map, entry->key, entry->size, entry->hash) = *entry;
    }
}

void *map_get_bytes(const Map *map, const void *key, size_t size) {
    return map->count ? find_bytes(map, key, (uint32_t)size, (uint32_t)XXH3_64bits(key, size))->value : NULL;
}

void map_put_bytes(Map *map, const void *key, size_t size, void *value) {
    if (is_crowded(map))
        grow_by_bytes(map);
    BytesEntry added = {key, value, (uint32_t)XXH3_64bits(key, size), (uint32_t)size};
    BytesEntry *entry = find_bytes(map, key, added.size, added.hash);
    map->count += !entry->key;
    *entry = added;
}

void *map_get_string(const Map *map, const char *key) {
    return map_get_bytes(map, key, strlen(key));
}

void map_put_string(Map *map, const char *key, void *value) {
    map_put_bytes(map, key, strlen(key), value);
}
