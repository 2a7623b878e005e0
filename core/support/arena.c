#include "core/support/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 16, FIRST_CHUNK = 32 << 10, LARGEST_CHUNK = 4 << 20 };

typedef struct Cleanup {
    struct Cleanup *next;
    void (*release)(void *data, size_t size);
    void *data;
    size_t size;
} Cleanup;

typedef struct Chunk {
    struct Chunk *next;
    _Alignas(ALIGNMENT) char bytes[];
} Chunk;

struct Arena {
    Chunk *chunks;
    Cleanup *cleanups;
    char *next;
    size_t left, chunk_size;
};

static _Noreturn void out_of_memory(void) {
    fputs("tenon: error: out of memory\n", stderr);
    _Exit(1);
}

static void *zeroed(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        out_of_memory();
    return memory;
}

static char *add_chunk(Arena *arena, size_t size) {
    Chunk *chunk = zeroed(sizeof(Chunk) + size);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

Arena *arena_create(void) {
    Arena *arena = zeroed(sizeof *arena);
    arena->chunk_size = FIRST_CHUNK;
    return arena;
}

void arena_destroy(Arena *arena) {
    for (Cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->data, cleanup->size);
    while (arena->chunks) {
        Chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    free(arena);
}

static void refill(Arena *arena) {
    arena->left = arena->chunk_size;
    arena->next = add_chunk(arena, arena->left);
    ASAN_POISON_MEMORY_REGION(arena->next, arena->left);
    if (arena->chunk_size < LARGEST_CHUNK)
        arena->chunk_size *= 2;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        out_of_memory();
    size_t rounded = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (rounded > arena->left) {
        if (rounded > arena->chunk_size / 4)
            return add_chunk(arena, bytes);
        refill(arena);
    }
    char *memory = arena->next;
    arena->next += rounded;
    arena->left -= rounded;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

static void unmap(void *data, size_t size) {
    munmap(data, size);
}

void *arena_allocate_pages(Arena *arena, size_t size) {
    void *pages = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        out_of_memory();
    madvise(pages, size, MADV_HUGEPAGE);
    arena_defer(arena, unmap, pages, size + 1);
    return pages;
}

void *arena_copy(Arena *arena, const void *bytes, size_t size) {
    void *copy = arena_allocate(arena, size + 1, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

void arena_defer(Arena *arena, void (*release)(void *data, size_t size), void *data, size_t size) {
    Cleanup *cleanup = ARENA_NEW(arena, Cleanup, 1);
    *cleanup = (Cleanup){arena->cleanups, release, data, size};
    arena->cleanups = cleanup;
}
