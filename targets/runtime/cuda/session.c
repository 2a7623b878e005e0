/* The accelerator's hooks (targets/runtime/accelerator.h). */
#include "targets/runtime/cuda/cuda.h"

enum {
    TENON_LONGEST_RUN = 8192,
    TENON_MOST_THREADS = 1024,
    TENON_MOST_GRID_ROWS = 65535,
    TENON_FEWEST_COUNTERS = 4096
};
enum { TENON_PER_THREAD_STREAM = 2 }; /* The driver's own number. */

/* Beginning */

static int32_t tenon_take_queue(TenonSession *session, TenonGpu *gpu) {
    TenonQueue *queue = gpu->idle_queues ? gpu->idle_queues : calloc(1, sizeof *queue);
    if (!queue)
        return tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    gpu->idle_queues = queue->next;
    queue->gpu = gpu;
    queue->counter_bytes = 0;
    session->state = queue;
    return TENON_OK;
}

/* The GPU must be locked. */
static void tenon_return_queue(TenonSession *session) {
    TenonQueue *queue = session->state;
    TenonGpu *gpu = queue->gpu;
    tenon_leave_capture(queue);
    for (TenonChunk *chunk; (chunk = queue->released); gpu->free_chunks = chunk) {
        queue->released = chunk->next;
        chunk->next = gpu->free_chunks;
    }
    queue->next = gpu->idle_queues;
    gpu->idle_queues = queue;
    session->state = NULL;
}

static int32_t tenon_prepare_session(TenonSession *session, TenonGpu *gpu) {
    session->is_captured = false;
    session->cubin_count = gpu->cubin_count;
    session->ptx_count = gpu->ptx_count;
    int32_t status = tenon_take_queue(session, gpu);
    if (status)
        return status;
    if ((status = tenon_join_capture(session)) || (status = tenon_upload_weights(session, gpu)))
        tenon_return_queue(session);
    /* The cache of memory relies on the order of a stream, and this one handle is another stream in each thread. */
    session->waits |= (uintptr_t)session->stream == TENON_PER_THREAD_STREAM && !session->is_captured;
    return status;
}

static int32_t tenon_cuda_begin(TenonSession *session) {
    TenonGpu *gpu = NULL;
    int32_t status = tenon_find_gpu(session, &gpu);
    if (status)
        return status;
    pthread_mutex_lock(&gpu->lock);
    if (!(status = tenon_enter_context(session, gpu)) && (status = tenon_prepare_session(session, gpu)))
        tenon_driver.pop_context(&(void *){NULL});
    pthread_mutex_unlock(&gpu->lock);
    if (!status)
        atomic_fetch_add(&tenon_sessions, 1);
    return status;
}

/* Waiting */

static int32_t tenon_report_failure(TenonSession *session, int32_t checked_count) {
    TenonQueue *queue = session->state;
    for (int32_t i = 0; i < checked_count; i++) {
        const TenonCheckedLaunch *checked = &queue->checked_launches[i];
        int32_t check = queue->cells[i + 1] - 1;
        if (check < 0)
            continue;
        session->failed_at = checked->place;
        session->failed_at.site = checked->code->sites[check];
        return tenon_refuse(session, TENON_FAILED, "%s", checked->code->messages[check]);
    }
    return TENON_OK;
}

/* A launch that fails may leave its counters at any value, so they become ordinary memory. */
static void tenon_give_up_counters(TenonQueue *queue) {
    for (TenonChunk *chunk = queue->released; chunk; chunk = chunk->next)
        chunk->is_zero = false;
    queue->counter_bytes = 0;
}

/* Waits for all that the call has launched, and reports the kernel that failed a check. */
static int32_t tenon_settle(TenonSession *session) {
    TenonQueue *queue = session->state;
    int32_t status = tenon_submit(session), checked_count = queue->checked_count;
    size_t bytes = (size_t)(checked_count + 1) * sizeof *queue->cells;
    int copied = checked_count ? tenon_driver.download(queue->cells, queue->device_cells, bytes, session->stream) : 0;
    int waited = tenon_driver.wait(session->stream);
    status = status ? status : tenon_check_driver(session, copied ? copied : waited, "run the kernels");
    status = status ? status : tenon_report_failure(session, checked_count);
    if (status && checked_count) {
        queue->has_failed = true;
        tenon_give_up_counters(queue);
    }
    queue->checked_count = 0;
    return status;
}

/* Starts the launches that are waiting, before a copy. A kernel skips itself after a failure, but a copy cannot, so
 * this also waits if any of them may fail. */
static int32_t tenon_flush(TenonSession *session) {
    return ((TenonQueue *)session->state)->checked_count ? tenon_settle(session) : tenon_submit(session);
}

static int32_t tenon_cuda_end(TenonSession *session) {
    TenonGpu *gpu = ((TenonQueue *)session->state)->gpu;
    int32_t status = session->waits ? tenon_settle(session) : tenon_flush(session);
    pthread_mutex_lock(&gpu->lock);
    tenon_return_queue(session);
    pthread_mutex_unlock(&gpu->lock);
    tenon_driver.pop_context(&(void *){NULL});
    atomic_fetch_sub(&tenon_sessions, 1);
    return status;
}

/* Memory */

static void *tenon_cuda_allocate(TenonSession *session, int64_t bytes) {
    TenonQueue *queue = session->state;
    pthread_mutex_lock(&queue->gpu->lock);
    void *address = tenon_take_chunk(queue, (size_t)bytes, session->stream, false);
    pthread_mutex_unlock(&queue->gpu->lock);
    return address;
}

static void tenon_cuda_release(TenonSession *session, void *memory, int32_t device_id) {
    TenonQueue *queue = session ? session->state : NULL;
    TenonGpu *gpu = tenon_known_gpu(device_id);
    if (!gpu || (!queue && tenon_is_forked()))
        return;
    pthread_mutex_lock(&gpu->lock);
    tenon_give_chunk(gpu, queue ? &queue->released : &gpu->free_chunks, memory);
    pthread_mutex_unlock(&gpu->lock);
}

static int32_t tenon_cuda_copy(TenonSession *session, void *destination, const void *source, int64_t bytes) {
    int32_t status = tenon_flush(session);
    return status ? status
                  : tenon_check_driver(session, tenon_driver.copy(destination, source, (size_t)bytes, session->stream),
                                       "copy a tensor");
}

static int32_t tenon_cuda_copy_rows(TenonSession *session, void *destination, const void *source,
                                    const TenonRows *rows) {
    enum { DEVICE_MEMORY = 2 };
    TenonPlaneCopy copy = {{.memory_type = DEVICE_MEMORY, .device = source, .pitch = (size_t)rows->source_pitch},
                           {.memory_type = DEVICE_MEMORY, .device = destination, .pitch = (size_t)rows->target_pitch},
                           (size_t)rows->bytes,
                           (size_t)rows->count};
    int32_t status = tenon_flush(session);
    return status ? status
                  : tenon_check_driver(session, tenon_driver.copy_plane(&copy, session->stream), "copy a tensor");
}

static int32_t tenon_cuda_read(TenonSession *session, void *host, const void *source, int64_t bytes) {
    if (session->is_captured)
        return tenon_refuse(session, TENON_BAD_ARGUMENT, "a captured call cannot wait for a value from the GPU");
    int32_t status = tenon_settle(session);
    if (status || !bytes)
        return status;
    int result = tenon_driver.download(host, source, (size_t)bytes, session->stream);
    return tenon_check_driver(session, result ? result : tenon_driver.wait(session->stream), "read a tensor");
}

/* A graph would read the host's memory at each replay, when the bytes are long gone. So they wait on the device, in a
 * chunk that no other call of the capture can have. */
static int32_t tenon_record_write(TenonSession *session, void *destination, const void *host, int64_t bytes) {
    TenonQueue *queue = session->state;
    pthread_mutex_lock(&queue->gpu->lock);
    void *kept = tenon_take_chunk(queue, (size_t)bytes, NULL, false);
    int result = kept ? tenon_upload_now(queue->gpu, kept, host, (size_t)bytes) : TENON_DRIVER_OUT_OF_MEMORY;
    tenon_give_chunk(queue->gpu, &queue->released, kept);
    if (kept)
        /* No stream has this handle, so no call is given the chunk again. */
        queue->released->stream = kept;
    pthread_mutex_unlock(&queue->gpu->lock);
    return result ? tenon_check_driver(session, result, "write a tensor")
                  : tenon_cuda_copy(session, destination, kept, bytes);
}

static int32_t tenon_cuda_write(TenonSession *session, void *destination, const void *host, int64_t bytes) {
    if (session->is_captured && bytes)
        return tenon_record_write(session, destination, host, bytes);
    int32_t status = tenon_flush(session);
    return status ? status
                  : tenon_check_driver(session, tenon_driver.upload(destination, host, (size_t)bytes, session->stream),
                                       "write a tensor");
}

/* Launching */

static int tenon_clear_cells(TenonQueue *queue) {
    static const int32_t zeros[TENON_CELLS];
    int result = queue->cells ? 0 : tenon_driver.allocate_pinned((void **)&queue->cells, sizeof zeros, 0);
    pthread_mutex_lock(&queue->gpu->lock);
    if (!result)
        result = queue->device_cells
                     ? tenon_upload_now(queue->gpu, queue->device_cells, zeros, sizeof zeros)
                     : tenon_allocate_copy(queue->gpu, (void **)&queue->device_cells, zeros, sizeof zeros);
    pthread_mutex_unlock(&queue->gpu->lock);
    queue->has_failed = result;
    return result;
}

/* Finds the cells of a launch. It needs none if neither it nor one before it can fail. It gets none in a capture, since
 * a replay has no call to report a failure. */
static int32_t tenon_find_cells(TenonSession *session, TenonCheckedLaunch checked, bool can_fail, void **cells) {
    TenonQueue *queue = session->state;
    if (session->is_captured || !(can_fail || queue->checked_count))
        return TENON_OK;
    int32_t status = can_fail && queue->checked_count == TENON_MOST_CHECKED ? tenon_settle(session) : TENON_OK;
    if (!status && (queue->has_failed || !queue->device_cells))
        status = tenon_check_driver(session, tenon_clear_cells(queue), "prepare for the kernels' checks");
    if (status)
        return status;
    *cells = queue->device_cells + queue->checked_count;
    if (can_fail)
        queue->checked_launches[queue->checked_count++] = checked;
    return TENON_OK;
}

/* Counters are a chunk like any other, so calls on other streams, and graphs that a caller has captured, have their
 * own. Their size is a power of two, so that calls with other sizes find the same chunk. */
static int32_t tenon_find_counters(TenonSession *session, int64_t count) {
    TenonQueue *queue = session->state;
    size_t needed = (size_t)count * sizeof(uint32_t), bytes = TENON_FEWEST_COUNTERS * sizeof(uint32_t);
    if (needed <= queue->counter_bytes)
        return TENON_OK;
    while (bytes < needed)
        bytes *= 2;
    pthread_mutex_lock(&queue->gpu->lock);
    queue->counters = tenon_take_chunk(queue, bytes, session->stream, true);
    tenon_give_chunk(queue->gpu, &queue->released, queue->counters);
    pthread_mutex_unlock(&queue->gpu->lock);
    queue->counter_bytes = queue->counters ? bytes : 0;
    return queue->counters ? TENON_OK : tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
}

static TenonWord *tenon_extend_run(TenonRun *run, size_t size) {
    if (run->size + size > run->capacity) {
        TenonWord *words = realloc(run->words, 2 * (run->size + size) * sizeof *words);
        if (!words)
            return NULL;
        run->words = words;
        run->capacity = 2 * (run->size + size);
    }
    run->count++;
    run->size += size;
    return run->words + run->size - size;
}

static int32_t tenon_cuda_launch(TenonFrame *frame, const void *code, const TenonWord *launch) {
    TenonSession *session = ((TenonSessionFrame *)frame)->session;
    TenonCheckedLaunch checked = {((TenonSessionFrame *)frame)->place, code};
    TenonQueue *queue = session->state;
    TenonRun *run = &queue->run;
    int64_t blocks = launch[TENON_LAUNCH_BLOCKS].integer, threads = launch[TENON_LAUNCH_THREADS].integer;
    if (blocks <= 0 || threads <= 0)
        return TENON_OK;
    if (threads > TENON_MOST_THREADS || blocks / TENON_GRID_WIDTH >= TENON_MOST_GRID_ROWS)
        return tenon_refuse(session, TENON_FAILED, "a GPU cannot run %lld blocks of %lld threads", (long long)blocks,
                            (long long)threads);
    void *function = NULL, *cells = NULL;
    int32_t status = tenon_find_kernel(session, code, launch, &function);
    int64_t counter_count = launch[TENON_LAUNCH_COUNTERS].integer;
    status = status ? status : tenon_find_counters(session, counter_count);
    if (status || (status = tenon_find_cells(session, checked, launch[TENON_LAUNCH_CAN_FAIL].integer, &cells)))
        return status;
    size_t size = tenon_launch_size(launch);
    TenonWord *words = tenon_extend_run(run, size + 1);
    if (!words)
        return tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    memcpy(words, launch, size * sizeof *words);
    words[TENON_LAUNCH_KERNEL].pointer = function;
    words[TENON_LAUNCH_PARAMETER_COUNT].integer++;
    words[size].pointer = cells;
    if (counter_count)
        words[TENON_LAUNCH_PARAMETERS].pointer = queue->counters;
    return run->count < TENON_LONGEST_RUN ? TENON_OK : tenon_submit(session);
}

#ifndef TENON_KEY
#define TENON_KEY(name) name
#endif

__attribute__((weak, visibility("hidden"))) const TenonAccelerator TENON_KEY(tenon_cuda) = {
    .device_type = TENON_CUDA,
    .begin = tenon_cuda_begin,
    .end = tenon_cuda_end,
    .allocate = tenon_cuda_allocate,
    .release = tenon_cuda_release,
    .copy = tenon_cuda_copy,
    .copy_rows = tenon_cuda_copy_rows,
    .read = tenon_cuda_read,
    .write = tenon_cuda_write,
    .launch = tenon_cuda_launch,
};
