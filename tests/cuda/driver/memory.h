/* Device memory. Its addresses are not the host's, so host code that follows one crashes as it would beside a real
 * GPU. No address is used twice before a reset, and new memory is filled with NaNs. */
#ifndef TENON_TESTS_CUDA_MEMORY_H
#define TENON_TESTS_CUDA_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UNDEFINED_BYTE = 0xff };

/* Where shared and local memory appear among generic addresses. Each window is 4 GiB long. */
#define SHARED_WINDOW ((uint64_t)1 << 36)
#define LOCAL_WINDOW ((uint64_t)2 << 36)

/* Who touched an element, and between which barriers. */
typedef struct {
    uint64_t block_phase;
    uint32_t warp_phase, thread;
} Touch;

typedef struct {
    Touch read, write;
} History;

/* 0 if there is no room. */
uint64_t memory_allocate(size_t size);

/* False unless `address` is the start of a live allocation. */
bool memory_free(uint64_t address);

/* Frees everything, after which addresses start again. */
void memory_reset(void);

/* The bytes behind a range, or NULL unless it lies in one live allocation. */
char *memory_find(uint64_t address, size_t size);

/* The history of the element at a valid address; those of its neighbours follow. Each size of element has its own.
 * NULL if there is no room. */
History *memory_history(uint64_t address, int element_bytes);

/* The address of the allocation whose bytes start at `bytes`, or 0. */
uint64_t memory_address_of(const void *bytes);

size_t memory_in_use(void);

#endif
