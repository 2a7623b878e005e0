/* Freed blocks are kept for the next call, which so takes no page faults. Sizes are rounded up to classes, four for
 * each power of two, and a block serves any size down to half of its own. Large blocks are mapped and unmapped here:
 * `malloc` would keep what is freed in holes of its heap, out of this count. */
#include "targets/runtime/system.h"

#if TENON_HOSTED

enum { TENON_CLASSES_PER_DOUBLING = 4, TENON_CLASSES = TENON_CLASSES_PER_DOUBLING * 64, TENON_LOCK_TRIES = 64 };

/* A cache that holds TENON_FULL_CACHE bytes takes no more blocks. Past TENON_STALE_CACHE, a request that finds no
 * block is taken to mean that the smaller ones are no longer needed. */
#define TENON_FULL_CACHE ((size_t)256 << 20)
#define TENON_STALE_CACHE ((size_t)32 << 20)

static TenonLock tenon_cache_lock = TENON_NEW_LOCK;
static TenonBlock *tenon_cached[TENON_CLASSES];
static size_t tenon_cached_bytes;

/* The sizes are 5, 6, 7 and 8 times each power of two. */
static size_t tenon_class_bytes(int32_t size_class) {
    return (size_t)(5 + size_class % 4) << size_class / 4;
}

static int32_t tenon_class_of(size_t bytes) {
    int shift = 61 - __builtin_clzll(bytes - 1);
    return 4 * shift + (int32_t)((bytes - 1) >> shift) - 4;
}

/* Gives up after a few tries, since `fork` may have left the lock held for ever. A call works without the cache too. */
static bool tenon_enter_cache(void) {
    for (int tries = 0; tries < TENON_LOCK_TRIES; tries++) {
        if (tenon_try_acquire(&tenon_cache_lock))
            return true;
        tenon_pause();
    }
    return false;
}

/* A large class's size is a whole number of pages. */
static TenonBlock *tenon_new_block(int32_t size_class) {
    size_t bytes = tenon_class_bytes(size_class);
    TenonBlock *block = bytes < TENON_HUGE_PAGE ? __builtin_malloc(bytes) : tenon_map_pages(bytes);
    if (!block)
        return NULL;
    tenon_advise_pages(block, bytes, true);
    block->size_class = size_class;
    return block;
}

static void tenon_delete_block(TenonBlock *block) {
    size_t bytes = tenon_class_bytes(block->size_class);
    if (bytes < TENON_HUGE_PAGE)
        __builtin_free(block);
    else
        tenon_unmap_pages(block, bytes);
}

/* The cache must be locked for this and for the next two. NULL if the class has no block. */
static TenonBlock *tenon_pop_block(int32_t size_class) {
    TenonBlock *block = tenon_cached[size_class];
    if (block) {
        tenon_cached[size_class] = block->next;
        tenon_cached_bytes -= tenon_class_bytes(size_class);
    }
    return block;
}

static void tenon_drop_classes_below(int32_t end) {
    for (int32_t size_class = 0; size_class < end; size_class++)
        for (TenonBlock *block; (block = tenon_pop_block(size_class));)
            tenon_delete_block(block);
}

/* On a miss, it makes room for the block that is to come. */
static TenonBlock *tenon_find_cached(int32_t size_class) {
    for (int32_t larger = size_class; larger <= size_class + TENON_CLASSES_PER_DOUBLING; larger++)
        if (tenon_cached[larger])
            return tenon_pop_block(larger);
    if (tenon_cached_bytes > TENON_STALE_CACHE)
        tenon_drop_classes_below(size_class);
    if (tenon_cached_bytes > TENON_STALE_CACHE && tenon_cached_bytes + tenon_class_bytes(size_class) > TENON_FULL_CACHE)
        tenon_drop_classes_below(TENON_CLASSES);
    return NULL;
}

TENON_INTERNAL TenonBlock *tenon_cache_take(size_t bytes) {
    int32_t size_class = tenon_class_of(bytes);
    TenonBlock *block = NULL;
    if (tenon_enter_cache()) {
        block = tenon_find_cached(size_class);
        tenon_let_go(&tenon_cache_lock);
    }
    return block ? block : tenon_new_block(size_class);
}

TENON_INTERNAL void tenon_cache_give(TenonBlock *block) {
    if (tenon_enter_cache()) {
        if (tenon_cached_bytes < TENON_FULL_CACHE) {
            tenon_cached_bytes += tenon_class_bytes(block->size_class);
            block->next = tenon_cached[block->size_class];
            tenon_cached[block->size_class] = block;
            block = NULL;
        }
        tenon_let_go(&tenon_cache_lock);
    }
    if (block)
        tenon_delete_block(block);
}

TENON_INTERNAL void tenon_cache_clear(void) {
    if (!tenon_enter_cache())
        return;
    tenon_drop_classes_below(TENON_CLASSES);
    tenon_let_go(&tenon_cache_lock);
}

#endif
