/* Freed blocks are kept for the next call, which so takes no page faults. Sizes are rounded up to classes, four for
 * each power of two. */
#include "targets/runtime/runtime.h"

#if TENON_HOSTED

#include <pthread.h>
#include <stdlib.h>

enum { TENON_CLASSES = 4 * 64, TENON_LOCK_TRIES = 64 };

/* The cache takes no more once it holds the first amount. Past the second, a miss means that its sizes are stale. */
#define TENON_FULL_CACHE ((size_t)256 << 20)
#define TENON_STALE_CACHE ((size_t)32 << 20)

static pthread_mutex_t tenon_cache_lock = PTHREAD_MUTEX_INITIALIZER;
static TenonBlock *tenon_cached[TENON_CLASSES];
static size_t tenon_cached_bytes;

static size_t tenon_class_bytes(int32_t size_class) {
    return (size_t)(5 + size_class % 4) << size_class / 4;
}

static int32_t tenon_class_of(size_t bytes) {
    int shift = 61 - __builtin_clzll(bytes - 1);
    return 4 * shift + (int32_t)((bytes - 1) >> shift) - 4;
}

/* Doing without the cache is always right, so nobody waits for it: `fork` may have left it locked. */
static bool tenon_enter_cache(void) {
    for (int tries = 0; tries < TENON_LOCK_TRIES; tries++) {
        if (!pthread_mutex_trylock(&tenon_cache_lock))
            return true;
        tenon_pause();
    }
    return false;
}

static TenonBlock *tenon_new_block(size_t bytes) {
    if (bytes < TENON_HUGE_PAGE)
        return malloc(bytes);
    void *memory;
    if (posix_memalign(&memory, TENON_HUGE_PAGE, bytes))
        return NULL;
    tenon_prefer_huge_pages(memory, bytes);
    return memory;
}

TENON_INTERNAL TenonBlock *tenon_cache_take(size_t bytes) {
    int32_t size_class = tenon_class_of(bytes);
    TenonBlock *block = NULL;
    bool is_stale = false;
    if (tenon_enter_cache()) {
        if ((block = tenon_cached[size_class])) {
            tenon_cached[size_class] = block->next;
            tenon_cached_bytes -= tenon_class_bytes(size_class);
        }
        is_stale = !block && tenon_cached_bytes > TENON_STALE_CACHE;
        pthread_mutex_unlock(&tenon_cache_lock);
    }
    if (is_stale)
        tenon_cache_clear();
    if (!block && (block = tenon_new_block(tenon_class_bytes(size_class))))
        block->size_class = size_class;
    return block;
}

TENON_INTERNAL void tenon_cache_give(TenonBlock *block) {
    if (tenon_enter_cache()) {
        if (tenon_cached_bytes < TENON_FULL_CACHE) {
            tenon_cached_bytes += tenon_class_bytes(block->size_class);
            block->next = tenon_cached[block->size_class];
            tenon_cached[block->size_class] = block;
            block = NULL;
        }
        pthread_mutex_unlock(&tenon_cache_lock);
    }
    free(block);
}

TENON_INTERNAL void tenon_cache_clear(void) {
    if (!tenon_enter_cache())
        return;
    for (int size_class = 0; size_class < TENON_CLASSES; size_class++) {
        for (TenonBlock *block; (block = tenon_cached[size_class]); free(block))
            tenon_cached[size_class] = block->next;
    }
    tenon_cached_bytes = 0;
    pthread_mutex_unlock(&tenon_cache_lock);
}

#endif
