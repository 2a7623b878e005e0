/* What the planner and the schedules know of a target. It follows from the CPU's name alone, never from the machine
 * that builds, so that builds are reproducible. */
#ifndef TENON_CORE_PLAN_MACHINE_H
#define TENON_CORE_PLAN_MACHINE_H

#include <stdbool.h>

typedef struct {
    int vector_bytes; /* 0 for a machine with one lane: the C target, and a GPU's thread. */
    int vector_registers;
    int level2_bytes;    /* One core's second cache. */
    bool widens_float16; /* One instruction turns a vector of float16 into float32. */
    bool is_gpu;
} Machine;

/* Weights that take at most this share of the second cache stay in it while other data streams through. */
#define RESIDENT_SHARE 0.6

#endif
