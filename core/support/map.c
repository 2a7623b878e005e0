#include "core/support/map.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

#define BY_ADDRESS UINT32_MAX

typedef struct MapEntry {
    const void *key;
    void *value;
    uint32_t hash, size;
} MapEntry;

static MapEntry address_key(const void *key, void *value) {
    return (MapEntry){key, value, (uint32_t)((uintptr_t)key * 0x9E3779B97F4A7C15U >> 32), BY_ADDRESS};
}

static MapEntry bytes_key(const void *key, size_t size, void *value) {
    return (MapEntry){key, value, (uint32_t)XXH3_64bits(key, size), (uint32_t)size};
}

static bool same_key(const MapEntry *a, const MapEntry *b) {
    if (a->hash != b->hash || a->size != b->size)
        return false;
    return a->key == b->key || (a->size != BY_ADDRESS && !memcmp(a->key, b->key, a->size));
}

/* The entry with that key, or the empty one where it belongs. */
static MapEntry *find(const Map *map, const MapEntry *wanted) {
    size_t mask = map->capacity - 1, at = wanted->hash & mask;
    while (map->entries[at].key && !same_key(&map->entries[at], wanted))
        at = (at + 1) & mask;
    return &map->entries[at];
}

static void grow(Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? old.capacity * 4 : 8;
    map->entries = ARENA_NEW(map->arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *find(map, &old.entries[i]) = old.entries[i];
}

static void put(Map *map, MapEntry entry) {
    if (map->count * 4 >= map->capacity * 3)
        grow(map);
    MapEntry *place = find(map, &entry);
    map->count += !place->key;
    *place = entry;
}

static void *get(const Map *map, MapEntry wanted) {
    return map->count ? find(map, &wanted)->value : NULL;
}

void *map_get(const Map *map, const void *key) {
    return get(map, address_key(key, NULL));
}

void map_put(Map *map, const void *key, void *value) {
    put(map, address_key(key, value));
}

void *map_get_bytes(const Map *map, const void *key, size_t size) {
    return get(map, bytes_key(key, size, NULL));
}

void map_put_bytes(Map *map, const void *key, size_t size, void *value) {
    put(map, bytes_key(key, size, value));
}

void *map_get_string(const Map *map, const char *key) {
    return map_get_bytes(map, key, strlen(key));
}

void map_put_string(Map *map, const char *key, void *value) {
    map_put_bytes(map, key, strlen(key), value);
}
