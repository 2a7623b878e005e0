/* What the planner and the schedules know of a target. It follows from the CPU's name alone, never from the machine
 * that builds, so that builds are reproducible. */
#ifndef TENON_CORE_PLAN_MACHINE_H
#define TENON_CORE_PLAN_MACHINE_H

#include <stdbool.h>

/* What some machines have beyond their vectors. core/plan/product/dot.c says what each is good for. */
typedef enum {
    FEATURE_SSE2 = 1 << 0,
    FEATURE_SSSE3 = 1 << 1,
    FEATURE_AVX512_VNNI = 1 << 2,
    FEATURE_AVX_VNNI = 1 << 3,
    FEATURE_VNNI = 1 << 4, /* Either of those. */
    FEATURE_AVX512_BFLOAT16 = 1 << 5,
    FEATURE_DOT_PRODUCT = 1 << 6,
    FEATURE_I8MM = 1 << 7,
    FEATURE_NEON_BFLOAT16 = 1 << 8,
    FEATURE_TENSOR_CORES = 1 << 9,
} MachineFeature;

typedef struct Machine {
    int vector_bytes; /* 0 for a machine with one lane: plain C11, and a GPU's thread. */
    int vector_registers;
    int level2_bytes;    /* One core's second cache. */
    unsigned features;   /* A union of MachineFeature. */
    bool widens_float16; /* One instruction turns a vector of float16 into float32. */
    bool is_gpu;

    /* If the library serves several CPUs: the one machine for which they all code their weights, and so share them.
     * Those lie in panels of SHARED_COLUMNS. Otherwise NULL. */
    const struct Machine *common;
} Machine;

static inline const Machine *machine_of_weights(const Machine *machine) {
    return machine->common ? machine->common : machine;
}

/* A line of the cache in float32, and whole vectors on every CPU. */
enum { SHARED_COLUMNS = 16 };

/* How many bytes of weights each task may go through again. That many stay in the second cache while other data streams
 * through it. Where that cache is small, fetching the rest from the third still costs less than a pass of its own. */
static inline double resident_bytes(const Machine *machine) {
    const double share = 0.6, least = 600 << 10;
    return machine->level2_bytes * share > least ? machine->level2_bytes * share : least;
}

#endif
