#include "core/support/list.h"

#include <string.h>

void *list_grow(Arena *arena, const void *items, size_t *capacity, size_t needed, size_t item_size) {
    size_t larger = *capacity ? *capacity * 2 : 4;
    if (larger < needed)
        larger = needed;
    void *copy = arena_allocate(arena, larger, item_size);
    if (*capacity)
        memcpy(copy, items, *capacity * item_size);
    *capacity = larger;
    return copy;
}
