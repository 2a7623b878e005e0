/* The accelerator for NVIDIA's GPUs. It loads the driver on the first call, so a library links without it.
 *
 * Launches are not started one by one. A call notes them down until it must wait or ends, and then hands the whole run
 * to the driver; a run that has been seen before is replayed as a graph. So a kernel's failure shows late. */
#ifndef TENON_TARGETS_RUNTIME_CUDA_CUDA_H
#define TENON_TARGETS_RUNTIME_CUDA_CUDA_H

#include "targets/runtime/accelerator.h"
#include "targets/runtime/launch.h"

#include <pthread.h>
#include <search.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* CUDA_KERNEL_NODE_PARAMS_v2 */
typedef struct {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra, *kernel, *context;
} TenonKernelNode;

/* CUDA_MEMCPY2D_v2 */
typedef struct {
    struct {
        size_t x, y;
        int memory_type;
        const void *host, *device, *array;
        size_t pitch;
    } source, destination;
    size_t width, height;
} TenonPlaneCopy;

/* X(member, symbol, parameters...). Handles and device addresses are pointers here, and each gives a CUresult. */
#define TENON_DRIVER_FUNCTIONS(X)                                                                                   \
    X(initialize, cuInit, unsigned)                                                                                 \
    X(name_error, cuGetErrorName, int, const char **)                                                               \
    X(get_device, cuDeviceGet, int *, int)                                                                          \
    X(retain_context, cuDevicePrimaryCtxRetain, void **, int)                                                       \
    X(release_context, cuDevicePrimaryCtxRelease_v2, int)                                                           \
    X(identify_context, cuCtxGetId, void *, unsigned long long *)                                                   \
    X(push_context, cuCtxPushCurrent_v2, void *)                                                                    \
    X(pop_context, cuCtxPopCurrent_v2, void **)                                                                     \
    X(wait_for_context, cuCtxSynchronize, void)                                                                     \
    X(load_module, cuModuleLoadData, void **, const void *)                                                         \
    X(unload_module, cuModuleUnload, void *)                                                                        \
    X(get_function, cuModuleGetFunction, void **, void *, const char *)                                             \
    X(set_attribute, cuFuncSetAttribute, void *, int, int)                                                          \
    X(allocate, cuMemAlloc_v2, void **, size_t)                                                                     \
    X(release, cuMemFree_v2, void *)                                                                                \
    X(allocate_pinned, cuMemHostAlloc, void **, size_t, unsigned)                                                   \
    X(release_pinned, cuMemFreeHost, void *)                                                                        \
    X(upload, cuMemcpyHtoDAsync_v2, void *, const void *, size_t, void *)                                           \
    X(download, cuMemcpyDtoHAsync_v2, void *, const void *, size_t, void *)                                         \
    X(copy, cuMemcpyDtoDAsync_v2, void *, const void *, size_t, void *)                                             \
    X(copy_plane, cuMemcpy2DAsync_v2, const TenonPlaneCopy *, void *)                                               \
    X(find_capture, cuStreamGetCaptureInfo_v2, void *, int *, uint64_t *, void **, void *, size_t *)                \
    X(exchange_mode, cuThreadExchangeStreamCaptureMode, int *)                                                      \
    X(create_object, cuUserObjectCreate, void **, sem_t *, int (*)(sem_t *), unsigned, unsigned)                    \
    X(give_object, cuGraphRetainUserObject, void *, void *, unsigned, unsigned)                                     \
    X(release_object, cuUserObjectRelease, void *, unsigned)                                                        \
    X(create_stream, cuStreamCreate, void **, unsigned)                                                             \
    X(destroy_stream, cuStreamDestroy_v2, void *)                                                                   \
    X(wait, cuStreamSynchronize, void *)                                                                            \
    X(launch, cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, \
      void **, void **)                                                                                             \
    X(create_graph, cuGraphCreate, void **, unsigned)                                                               \
    X(destroy_graph, cuGraphDestroy, void *)                                                                        \
    X(add_node, cuGraphAddKernelNode_v2, void **, void *, void *const *, size_t, const TenonKernelNode *)           \
    X(instantiate, cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                                \
    X(update_node, cuGraphExecKernelNodeSetParams_v2, void *, void *, const TenonKernelNode *)                      \
    X(replay, cuGraphLaunch, void *, void *)                                                                        \
    X(destroy_instance, cuGraphExecDestroy, void *)

#define X(member, symbol, ...) int (*member)(__VA_ARGS__);
typedef struct {
    TENON_DRIVER_FUNCTIONS(X)
} TenonDriver;
#undef X

enum { TENON_DRIVER_OUT_OF_MEMORY = 2 };

/* Device memory. It is used again only on its own stream, where that needs no waiting. */
typedef struct TenonChunk {
    void *address; /* First, as the key of a tree. */
    struct TenonChunk *next;
    size_t bytes; /* 0 for a result that the caller still holds, but that a reset of the GPU has destroyed. */
    void *stream;
    uint64_t capture; /* If not 0, only calls in that capture may use it. */
    bool is_zero;     /* It holds counters, which are zero between the launches on its stream. */
} TenonChunk;

/* Launches, one after another: the words of targets/runtime/launch.h, with the driver's function for the kernel's
 * number and with every parameter. */
typedef struct {
    TenonWord *words;
    size_t size, capacity, count;
} TenonRun;

typedef struct TenonCapture TenonCapture;
typedef struct TenonGraph TenonGraph;
typedef struct TenonQueue TenonQueue;
typedef struct TenonUpload TenonUpload;

/* One GPU. Its lock guards all that changes here. */
typedef struct TenonGpu {
    struct TenonGpu *next;
    int32_t id;
    int device;
    pthread_mutex_t lock;
    void *context, *own_stream;
    unsigned long long context_id;
    int32_t cubin_count, ptx_count;
    TenonCapture *captures;      /* Those whose graphs may still exist. */
    void *modules, *used_chunks; /* Trees of <search.h>. */
    TenonChunk *free_chunks;
    TenonGraph *graphs; /* The last used first. */
    TenonQueue *idle_queues;
    TenonUpload *uploads;
} TenonGpu;

/* A launch that has checks of its own, and has not been waited for yet. */
typedef struct {
    TenonPlace place;
    const TenonDeviceCode *code;
} TenonCheckedLaunch;

enum { TENON_MOST_CHECKED = 256, TENON_CELLS = TENON_MOST_CHECKED + 2 };

/* The state of one call. It is kept for the next. */
struct TenonQueue {
    TenonQueue *next;
    TenonGpu *gpu;
    TenonRun run;
    TenonChunk *released; /* No other call may have these before the run has been submitted. */

    void *counters;       /* Their chunk is among the released ones. */
    size_t counter_bytes; /* 0 until a launch of the call asks for some. */

    uint64_t capture; /* That of the call's stream, or 0. */
    int callers_mode; /* The thread's mode of capture before the call. */

    /* Checked launch `i` reads cell `i` to learn of an earlier failure, and reports its own in the next (launch.h).
     * All cells are 0 between calls, unless `has_failed`. */
    TenonCheckedLaunch checked_launches[TENON_MOST_CHECKED];
    int32_t checked_count, *cells, *device_cells;
    bool has_failed;
};

/* Of items that start with an address. */
static inline int tenon_compare_keys(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)*(void *const *)a, second = (uintptr_t)*(void *const *)b;
    return (first > second) - (first < second);
}

static inline size_t tenon_launch_size(const TenonWord *launch) {
    return TENON_LAUNCH_PARAMETERS + (size_t)launch[TENON_LAUNCH_PARAMETER_COUNT].integer;
}

/* driver.c */

static TenonDriver tenon_driver;

/* The status for a CUresult, with the reason, "cannot `action`", in the session. */
static int32_t tenon_check_driver(TenonSession *session, int result, const char *action);
static int32_t tenon_refuse(TenonSession *session, int32_t status, const char *format, ...);
static int32_t tenon_load_driver(TenonSession *session);

/* The driver's function for a unit's kernel, whose code is loaded on its first use. */
static int32_t tenon_find_kernel(TenonSession *session, const TenonDeviceCode *code, const TenonWord *launch,
                                 void **function);

/* The functions that drop things free their records, and with `exists` also what the driver has for them. */
static void tenon_drop_modules(TenonGpu *gpu, bool exists);

/* captures.c. The GPU must be locked, except to leave. */

static int32_t tenon_join_capture(TenonSession *session);
static void tenon_leave_capture(TenonQueue *queue);
static bool tenon_is_captured(const TenonGpu *gpu, uint64_t id);
static void tenon_forget_ended_captures(TenonGpu *gpu);

/* chunks.c. The GPU must be locked. */

static void *tenon_take_chunk(TenonQueue *queue, size_t bytes, void *stream, bool is_zero);
static void tenon_give_chunk(TenonGpu *gpu, TenonChunk **list, void *address);

/* Those in use keep their records, since their results may still be released. */
static void tenon_drop_chunks(TenonGpu *gpu, bool exists);

/* graphs.c */

/* Starts the launches that are waiting. */
static int32_t tenon_submit(TenonSession *session);
static void tenon_drop_graphs(TenonGraph **graphs, bool exists);

/* gpus.c. All but the first three functions need the GPU to be locked. */

static atomic_int tenon_sessions; /* Those in progress. */

static bool tenon_is_forked(void);
static TenonGpu *tenon_known_gpu(int32_t id);
static int32_t tenon_find_gpu(TenonSession *session, TenonGpu **gpu);

/* Pushes the GPU's primary context. After a reset of that, the runtime starts afresh. */
static int32_t tenon_enter_context(TenonSession *session, TenonGpu *gpu);
static int32_t tenon_upload_weights(TenonSession *session, TenonGpu *gpu);

/* These copy on a stream of the runtime's own and wait for that, so no capture records them. Each gives a CUresult. */
static int tenon_upload_now(TenonGpu *gpu, void *destination, const void *host, size_t bytes);
static int tenon_allocate_copy(TenonGpu *gpu, void **address, const void *host, size_t bytes);

#endif
