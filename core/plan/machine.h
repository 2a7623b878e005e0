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

typedef struct {
    int vector_bytes; /* 0 for a machine with one lane: plain C11, and a GPU's thread. */
    int vector_registers;
    int level2_bytes;    /* One core's second cache. */
    unsigned features;   /* A union of MachineFeature. */
    int shared_columns;  /* If the library serves other CPUs too: the width of panel in which all take their weights. */
    bool widens_float16; /* One instruction turns a vector of float16 into float32. */
    bool shuns_float16;  /* Some CPU that the library serves has no such instruction. */
    bool is_gpu;
} Machine;

/* A line of the cache in float32, and whole vectors on every CPU. */
enum { SHARED_COLUMNS = 16 };

/* Weights that take at most this share of the second cache stay in it while other data streams through. */
#define RESIDENT_SHARE 0.6

#endif
