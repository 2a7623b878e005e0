/* Hash tables in an arena. Start one as `Map map = {.arena = arena}`.
 * A map is keyed either by addresses or by bytes, never both. It has no order, so that none can reach an output. */
#ifndef TENON_CORE_SUPPORT_MAP_H
#define TENON_CORE_SUPPORT_MAP_H

#include "core/support/arena.h"

typedef struct {
    Arena *arena;
    union {
        struct AddressEntry *by_address;
        struct BytesEntry *by_bytes;
    };
    size_t count, capacity;
} Map;

/* Keyed by a non-null address. A missing key gives NULL. */
void *map_get(const Map *map, const void *key);
void map_put(Map *map, const void *key, void *value);

/* Keyed by `size` bytes, fewer than 4 GB, which are not copied and must outlive the map. */
void *map_get_bytes(const Map *map, const void *key, size_t size);
void map_put_bytes(Map *map, const void *key, size_t size, void *value);

/* Keyed by a C string's bytes. */
void *map_get_string(const Map *map, const char *key);
void map_put_string(Map *map, const char *key, void *value);

#endif
