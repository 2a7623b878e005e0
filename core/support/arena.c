#include "core/support/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Faults on small pages would take a third of the time of planning a model, so a busy arena moves to huge ones. */
enum {
    ALIGNMENT = 16,
    FIRST_CHUNK = 32 << 10,
    LAST_SMALL_CHUNK = 128 << 10,
    HUGE_PAGE = 2 << 20,
    HUGE_CHUNK = 16 << 20
};

typedef struct Cleanup {
    struct Cleanup *next;
    void (*release)(void *data, size_t size);
    void *data;
    size_t size;
} Cleanup;

typedef struct Chunk {
    struct Chunk *next;
    size_t mapped; /* Its size, unless it is from malloc. */
    _Alignas(ALIGNMENT) char bytes[];
} Chunk;

struct Arena {
    Chunk *chunks;
    Cleanup *cleanups;
    char *next;
    size_t left, chunk_size;
};

size_t arena_memory_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : (size_t)limit.rlim_cur;
}

static _Noreturn void out_of_memory(void) {
    if (arena_memory_limit() == SIZE_MAX)
        fputs("tenon: error: out of memory\n", stderr);
    else
        fprintf(stderr, "tenon: error: out of memory: this process's limit is %zu MiB\n", arena_memory_limit() >> 20);
    _Exit(1);
}

static void *zeroed(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        out_of_memory();
    return memory;
}

static Chunk *map_chunk(size_t size) {
    size_t mapped = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    Chunk *chunk = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        out_of_memory();
    if (size >= HUGE_PAGE)
        madvise(chunk, mapped, MADV_HUGEPAGE);
    chunk->mapped = mapped;
    return chunk;
}

static char *add_chunk(Arena *arena, Chunk *chunk) {
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

static char *reserve(Arena *arena, size_t size) {
    size += sizeof(Chunk);
    return add_chunk(arena, size >= HUGE_PAGE ? map_chunk(size) : zeroed(size));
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
        size_t mapped = chunk->mapped;
        ASAN_UNPOISON_MEMORY_REGION(chunk, mapped);
        if (mapped)
            munmap(chunk, mapped);
        else
            free(chunk);
    }
    free(arena);
}

static void refill(Arena *arena) {
    arena->left = arena->chunk_size - sizeof(Chunk);
    arena->next = reserve(arena, arena->left);
    ASAN_POISON_MEMORY_REGION(arena->next, arena->left);
    arena->chunk_size = arena->chunk_size < LAST_SMALL_CHUNK ? 2 * arena->chunk_size : HUGE_CHUNK;
}

static void *take(Arena *arena, size_t bytes, size_t rounded) {
    char *memory = arena->next;
    arena->next += rounded;
    arena->left -= rounded;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

/* Kept apart, so that the usual case saves no registers. */
__attribute__((noinline)) static void *take_from_new_chunk(Arena *arena, size_t bytes, size_t rounded) {
    if (rounded > arena->chunk_size / 4)
        return reserve(arena, bytes);
    refill(arena);
    return take(arena, bytes, rounded);
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        out_of_memory();
    size_t rounded = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    return rounded <= arena->left ? take(arena, bytes, rounded) : take_from_new_chunk(arena, bytes, rounded);
}

void *arena_allocate_pages(Arena *arena, size_t size) {
    enum { LARGEST_PAGE = 64 << 10 }; /* The chunk's own fields get a page to themselves. */
    if (size > PTRDIFF_MAX / 2)
        out_of_memory();
    return add_chunk(arena, map_chunk(LARGEST_PAGE + size)) - sizeof(Chunk) + LARGEST_PAGE;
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
