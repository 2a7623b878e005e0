/* Memory that is freed all at once. Running out of memory ends the process with a message and status 1. */
#ifndef TENON_CORE_SUPPORT_ARENA_H
#define TENON_CORE_SUPPORT_ARENA_H

#include <stddef.h>

#define PRINTF_LIKE(format_position) __attribute__((format(printf, format_position, (format_position) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

/* Zeroed room for `count` items of `size` bytes, aligned for any type. Never NULL. */
void *arena_allocate(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

/* The same in pages of their own, which `file_release` can give back early. */
void *arena_allocate_pages(Arena *arena, size_t size);

/* A copy of `size` bytes, followed by a zero byte so that a copied piece of text is a C string. */
void *arena_copy(Arena *arena, const void *bytes, size_t size);

/* The bytes of memory that the process may map, as `ulimit -v` sets them; or SIZE_MAX. */
size_t arena_memory_limit(void);

/* Has `release(data, size)` called when the arena is destroyed, the latest first. */
void arena_defer(Arena *arena, void (*release)(void *data, size_t size), void *data, size_t size);

#endif
