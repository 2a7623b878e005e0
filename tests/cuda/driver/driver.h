/* What the stand-in's entry points share. There is one device, of compute capability 9.0, with one context. */
#ifndef TENON_TESTS_CUDA_DRIVER_H
#define TENON_TESTS_CUDA_DRIVER_H

#include "tests/cuda/driver/thread.h"

/* From the table of technical specifications in the CUDA C++ Programming Guide. */
enum {
    ARCHITECTURE = 90,
    MAXIMUM_THREADS = 1024,
    MAXIMUM_BLOCK_DEPTH = 64,
    MAXIMUM_GRID_WIDTH = INT32_MAX,
    MAXIMUM_GRID_HEIGHT = 65535,
    DEFAULT_SHARED_BYTES = 48 * 1024,
    MAXIMUM_SHARED_BYTES = 227 * 1024,
    LEAST_SHARED_BYTES = 99 * 1024, /* The maximum on sm_86, sm_89 and sm_120. */
    MAXIMUM_PARAMETER_BYTES = 32764,
    OLD_PARAMETER_BYTES = 4096 /* Before PTX 8.1. */
};

/* Takes the driver's lock. Gives an error if the thread has no context, or if a kernel has faulted. */
CUresult driver_enter(const char *name);
void driver_leave(const CUresult *status);

/* Opens an entry point that needs a context. The lock is held until it returns. */
#define ENTER                                                                         \
    __attribute__((cleanup(driver_leave))) CUresult entered = driver_enter(__func__); \
    if (entered)                                                                      \
    return entered

/* Work is done as late as the rules allow, so that a missing synchronization shows. This does all of it. */
CUresult work_finish(void);

/* STAND_IN_STRICT is set: a block gets no more shared memory than on any GPU, and a race for global memory faults. */
bool driver_is_strict(void);

/* Records a fault. Every later call returns it. */
void driver_poison(CUresult status);

/* Checks a launch against the device's limits and copies its parameters. The caller frees `parameters`. */
CUresult launch_prepare(Launch *launch, const CUDA_KERNEL_NODE_PARAMS *request);

/* A launch, or else a copy to `destination`: from `host`, or if that is NULL from `source`. */
typedef struct {
    Launch launch;
    CUdeviceptr destination, source;
    const void *host;
    size_t size;
} Work;

/* Queues work with a copy of what it takes from the host, unless the stream is capturing and records it. */
CUresult work_submit(CUstream stream, Work work);

/* The graph that a stream is capturing into, or NULL. */
CUgraph capture_graph(CUstream stream);

/* An error, which ends the thread's capture, if that forbids to wait for the whole device or for this stream. */
CUresult capture_check_wait(CUstream stream, bool is_for_device);

/* The same, for an allocation. */
CUresult capture_check_allocation(void);

/* Adds a node that follows the last one. */
void graph_append(CUgraph graph, Work work);

#endif
