/* The driver API for memory and launches. All streams feed one queue, which is one of the orders that
 * a GPU may choose. */
#include "tests/cuda/driver/driver.h"
#include "tests/cuda/driver/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Queued {
    struct Queued *next;
    Work work;
    char bytes[]; /* The launch's parameters, or what was taken from the host. */
} Queued;

static Queued *first, **last = &first;

CUresult work_submit(CUstream stream, Work work) {
    if (capture_graph(stream)) {
        graph_append(capture_graph(stream), work);
        return CUDA_SUCCESS;
    }
    size_t size = work.launch.function ? work.launch.function->frame_bytes : work.host ? work.size : 0;
    Queued *queued = malloc(sizeof *queued + size);
    if (!queued)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (work.launch.function)
        work.launch.parameters = memcpy(queued->bytes, work.launch.parameters, size);
    else if (work.host)
        work.host = memcpy(queued->bytes, work.host, size);
    queued->next = NULL;
    queued->work = work;
    *last = queued;
    last = &queued->next;
    return CUDA_SUCCESS;
}

static char *find_range(CUdeviceptr address, size_t size) {
    char *bytes = memory_find(address, size);
    if (!bytes)
        fprintf(stderr, "stand-in driver: a copy of %zu bytes at 0x%llx is outside any allocation\n", size, address);
    return bytes;
}

static CUresult work_execute(const Work *work) {
    if (work->launch.function)
        return launch_execute(&work->launch, driver_is_strict());
    char *destination = find_range(work->destination, work->size);
    const char *source = work->host ? work->host : find_range(work->source, work->size);
    if (!destination || !source)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memmove(destination, source, work->size);
    return CUDA_SUCCESS;
}

CUresult work_finish(void) {
    CUresult status = CUDA_SUCCESS;
    for (Queued *queued; (queued = first); free(queued)) {
        status = status ? status : work_execute(&queued->work);
        first = queued->next;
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

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    ENTER;
    Launch launch;
    CUresult status =
        launch_prepare(&launch, &(CUDA_KERNEL_NODE_PARAMS){function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                                           shared_bytes, parameters, extra, NULL, NULL});
    if (!status)
        status = work_submit(stream, (Work){.launch = launch});
    free(launch.parameters);
    return status;
}

/* Memory */

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER;
    CUresult status = capture_check_allocation();
    if (status)
        return status;
    *address = size ? memory_allocate(size) : 0;
    return *address ? CUDA_SUCCESS : size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
}

static CUresult release(uint64_t address) {
    CUresult status = capture_check_wait(NULL, true);
    status = status ? status : work_finish();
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

CUresult cuMemFreeHost(void *bytes) {
    ENTER;
    return release(memory_address_of(bytes));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void *source, size_t size, CUstream stream) {
    ENTER;
    if (!find_range(destination, size))
        return CUDA_ERROR_INVALID_VALUE;
    return work_submit(stream, (Work){.destination = destination, .host = source, .size = size});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream) {
    ENTER;
    if (!find_range(destination, size) || !find_range(source, size))
        return CUDA_ERROR_INVALID_VALUE;
    return work_submit(stream, (Work){.destination = destination, .source = source, .size = size});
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
    const char *bytes = find_range(source, size);
    CUresult status = bytes ? capture_check_wait(stream, false) : CUDA_ERROR_INVALID_VALUE;
    status = status ? status : work_finish();
    if (!status)
        memcpy(destination, bytes, size);
    return status;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER;
    CUresult status = capture_check_wait(stream, false);
    return status ? status : work_finish();
}
