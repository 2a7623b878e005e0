/* What a unit built for CUDA passes to its frame's `launch`. */
#ifndef TENON_TARGETS_RUNTIME_LAUNCH_H
#define TENON_TARGETS_RUNTIME_LAUNCH_H

#include <stdint.h>

/* A unit's device code. Its kernels are called `kernel0`, `kernel1` and so on. */
typedef struct {
    const void *const *images; /* Cubins, then PTX, then NULL. The first that the driver takes is used. */

    /* For each check that can fail. */
    const int32_t *sites;
    const char *const *messages;
} TenonDeviceCode;

/* The words of a launch. Each parameter of the kernel is one word. It has one more, last: the address of two int32
 * cells on the device. If the first is not 0 an earlier launch has failed, and the kernel only copies it to the second.
 * A check that fails records its number, from 1, in the second. With NULL for the address, such a check traps.
 *
 * If it asks for counters, the runtime puts their address in the first parameter. They are uint32 zeros that no other
 * launch uses meanwhile, and it must leave them zero unless it fails. */
enum {
    TENON_LAUNCH_KERNEL,
    TENON_LAUNCH_CAN_FAIL,
    TENON_LAUNCH_BLOCKS,
    TENON_LAUNCH_THREADS,
    TENON_LAUNCH_SHARED_BYTES,
    TENON_LAUNCH_COUNTERS,
    TENON_LAUNCH_PARAMETER_COUNT,
    TENON_LAUNCH_PARAMETERS
};

/* A grid is at most this wide. More blocks than that fill further rows, the last of which may have some to spare. */
enum { TENON_GRID_WIDTH = 1 << 30 };

#endif
