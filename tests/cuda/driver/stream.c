/* The driver API for memory, streams and launches. All streams feed one queue, which is one of the orders that
 * a GPU may choose. */
#include "tests/cuda/driver/driver.h"
#include "tests/cuda/driver/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A launch, or else a copy. */
typedef struct Work {
    struct Work *next;
    Launch launch;
    char *destination;
    const char *source;
    size_t size;
    char bytes[]; /* The launch's parameters, or what was taken from the host. */
} Work;

static Work *first, **last = &first;

static CUresult queue(Work model, const void *bytes, size_t size) {
    Work *work = malloc(sizeof *work + size);
    if (!work)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(work, &model, sizeof model);
    work->launch.parameters = work->bytes;
    if (bytes)
        work->source = memcpy(work->bytes, bytes, size);
    *last = work;
    last = &work->next;
    return CUDA_SUCCESS;
}

CUresult work_finish(void) {
    CUresult status = CUDA_SUCCESS;
    while (first) {
        Work *work = first;
        if (!status && work->launch.function)
            status = launch_execute(&work->launch, driver_is_strict());
        else if (!status)
            memmove(work->destination, work->source, work->size);
        first = work->next;
        free(work);
    }
    last = &first;
    if (status)
        driver_poison(status);
    return status;
}

/* Launches */

static bool is_within_limits(const Launch *launch) {
    const uint32_t *grid = launch->grid, *block = launch->block, *required = launch->function->required_block;
    uint32_t limit = launch->function->thread_limit ? launch->function->thread_limit : MAXIMUM_THREADS;
    for (int i = 0; i < 3; i++)
        if (!grid[i] || grid[i] > (i ? MAXIMUM_GRID_HEIGHT : MAXIMUM_GRID_WIDTH) || !block[i] ||
            block[i] > (i < 2 ? MAXIMUM_THREADS : MAXIMUM_BLOCK_DEPTH) || (required[i] && block[i] != required[i]))
            return false;
    uint32_t threads = block[0] * block[1] * block[2];
    return threads <= limit && threads <= MAXIMUM_THREADS &&
           launch->dynamic_shared_bytes <= launch->function->dynamic_shared_limit;
}

CUresult launch_prepare(Launch *launch, const CUDA_KERNEL_NODE_PARAMS *request) {
    const Function *function = (const Function *)request->func;
    *launch = (Launch){function,
                       {request->gridDimX, request->gridDimY, request->gridDimZ},
                       {request->blockDimX, request->blockDimY, request->blockDimZ},
                       request->sharedMemBytes,
                       NULL};
    if (!function || request->extra)
        return function ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_HANDLE;
    if (!is_within_limits(launch) || (function->parameters.count && !request->kernelParams))
        return CUDA_ERROR_INVALID_VALUE;
    launch->parameters = calloc(1, function->frame_bytes + 1);
    for (size_t i = 0; launch->parameters && i < function->parameters.count; i++) {
        Extent extent = function->parameters.items[i];
        memcpy(launch->parameters + extent.offset, request->kernelParams[i], extent.size);
    }
    return launch->parameters ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult launch_queue(const Launch *launch) {
    return queue((Work){.launch = *launch}, launch->parameters, launch->function->frame_bytes);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    ENTER;
    (void)stream;
    Launch launch;
    CUresult status =
        launch_prepare(&launch, &(CUDA_KERNEL_NODE_PARAMS){function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                                           shared_bytes, parameters, extra, NULL, NULL});
    if (!status)
        status = launch_queue(&launch);
    free(launch.parameters);
    return status;
}

/* Memory */

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER;
    *address = size ? memory_allocate(size) : 0;
    return *address ? CUDA_SUCCESS : size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
}

static CUresult release(uint64_t address) {
    CUresult status = work_finish();
    return memory_free(address) ? status : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER;
    return release(address);
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER;
    *total = (size_t)80 << 30;
    *available = *total - memory_in_use();
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **bytes, size_t size, unsigned flags) {
    ENTER;
    (void)flags;
    *bytes = size ? memory_find(memory_allocate(size), size) : NULL;
    return *bytes ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *bytes, unsigned flags) {
    ENTER;
    *address = memory_address_of(bytes);
    return *address && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeHost(void *bytes) {
    ENTER;
    return release(memory_address_of(bytes));
}

static char *find_range(CUdeviceptr address, size_t size) {
    char *bytes = memory_find(address, size);
    if (!bytes)
        fprintf(stderr, "stand-in driver: a copy of %zu bytes at 0x%llx is outside any allocation\n", size, address);
    return bytes;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void *source, size_t size, CUstream stream) {
    ENTER;
    (void)stream;
    char *bytes = find_range(destination, size);
    return bytes ? queue((Work){.destination = bytes, .size = size}, source, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream) {
    ENTER;
    (void)stream;
    Work work = {.destination = find_range(destination, size), .source = find_range(source, size), .size = size};
    return work.destination && work.source ? queue(work, NULL, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
    bool is_on_device = copy->srcMemoryType == CU_MEMORYTYPE_DEVICE && copy->dstMemoryType == CU_MEMORYTYPE_DEVICE;
    bool is_at_origin = !(copy->srcXInBytes || copy->srcY || copy->dstXInBytes || copy->dstY);
    if (!is_on_device || !is_at_origin || copy->srcPitch < copy->WidthInBytes || copy->dstPitch < copy->WidthInBytes)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = CUDA_SUCCESS;
    for (size_t row = 0; !result && row < copy->Height; row++)
        result = cuMemcpyDtoDAsync(copy->dstDevice + row * copy->dstPitch, copy->srcDevice + row * copy->srcPitch,
                                   copy->WidthInBytes, stream);
    return result;
}

/* Into pageable memory, this returns only when the copy is done. */
CUresult cuMemcpyDtoHAsync(void *destination, CUdeviceptr source, size_t size, CUstream stream) {
    ENTER;
    (void)stream;
    const char *bytes = find_range(source, size);
    CUresult status = bytes ? work_finish() : CUDA_ERROR_INVALID_VALUE;
    if (!status)
        memcpy(destination, bytes, size);
    return status;
}

/* Streams. With one queue they need little state. A capture records nothing. */

struct CUstream_st {
    bool is_capturing;
};

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER;
    if (flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = calloc(1, sizeof **stream);
    return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER;
    (void)mode;
    stream->is_capturing = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER;
    bool is_capturing = (uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD && stream->is_capturing;
    *status = is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER;
    free(stream);
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER;
    (void)stream;
    return work_finish();
}
