/* The table of allocations. An address is an allocation's number above an offset. */
#include "tests/cuda/driver/memory.h"

#include <stdlib.h>
#include <string.h>

enum { OFFSET_BITS = 40, FIRST_NUMBER = 256, ELEMENT_SIZES = 4 /* 1, 2, 4 and 8 */ };

typedef struct {
    char *bytes; /* NULL once freed. */
    size_t size;
    History *histories[ELEMENT_SIZES]; /* Each is made when first needed. */
} Allocation;

static Allocation *allocations;
static size_t count, capacity, in_use;

uint64_t memory_allocate(size_t size) {
    if (count == capacity) {
        Allocation *larger = realloc(allocations, (2 * capacity + 64) * sizeof *larger);
        if (!larger)
            return 0;
        allocations = larger;
        capacity = 2 * capacity + 64;
    }
    char *bytes = size >> (OFFSET_BITS - 4) ? NULL : malloc(size);
    if (!bytes)
        return 0;
    allocations[count] = (Allocation){.bytes = memset(bytes, UNDEFINED_BYTE, size), .size = size};
    in_use += size;
    return (uint64_t)(FIRST_NUMBER + count++) << OFFSET_BITS;
}

static Allocation *allocation_at(uint64_t address) {
    uint64_t number = (address >> OFFSET_BITS) - FIRST_NUMBER;
    return number < count && allocations[number].bytes ? &allocations[number] : NULL;
}

static uint64_t offset_of(uint64_t address) {
    return address & (((uint64_t)1 << OFFSET_BITS) - 1);
}

bool memory_free(uint64_t address) {
    Allocation *allocation = allocation_at(address);
    if (!allocation || offset_of(address))
        return false;
    in_use -= allocation->size;
    free(allocation->bytes);
    allocation->bytes = NULL;
    for (int i = 0; i < ELEMENT_SIZES; i++)
        free(allocation->histories[i]);
    return true;
}

void memory_reset(void) {
    for (; count; count--)
        memory_free((uint64_t)(FIRST_NUMBER + count - 1) << OFFSET_BITS);
}

char *memory_find(uint64_t address, size_t size) {
    const Allocation *allocation = allocation_at(address);
    if (!allocation || size > allocation->size || offset_of(address) > allocation->size - size)
        return NULL;
    return allocation->bytes + offset_of(address);
}

History *memory_history(uint64_t address, int element_bytes) {
    Allocation *allocation = allocation_at(address);
    int shift = __builtin_ctz((unsigned)element_bytes);
    History **history = &allocation->histories[shift];
    if (!*history)
        *history = calloc(allocation->size >> shift, sizeof **history);
    return *history ? *history + (offset_of(address) >> shift) : NULL;
}

uint64_t memory_address_of(const void *bytes) {
    for (size_t i = 0; bytes && i < count; i++)
        if (allocations[i].bytes == bytes)
            return (uint64_t)(FIRST_NUMBER + i) << OFFSET_BITS;
    return 0;
}

size_t memory_in_use(void) {
    return in_use;
}
