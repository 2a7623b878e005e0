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

/* The words of a launch. Each parameter of the kernel is one word. It has one more, last: the address of an int32 in
 * which it records the number, from 1, of a check that fails. */
enum {
    TENON_LAUNCH_KERNEL,
    TENON_LAUNCH_CAN_FAIL,
    TENON_LAUNCH_BLOCKS,
    TENON_LAUNCH_THREADS,
    TENON_LAUNCH_SHARED_BYTES,
    TENON_LAUNCH_PARAMETER_COUNT,
    TENON_LAUNCH_PARAMETERS
};

/* A grid is at most this wide. More blocks than that fill further rows, the last of which may have some to spare. */
enum { TENON_GRID_WIDTH = 1 << 30 };

#endif
