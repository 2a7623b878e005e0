/* The accelerator's hooks (targets/runtime/accelerator.h). */
#include "targets/runtime/cuda/cuda.h"

enum { TENON_LONGEST_RUN = 8192, TENON_MOST_THREADS = 1024, TENON_MOST_GRID_ROWS = 65535 };
enum { TENON_MAPPED_FOR_DEVICE = 2, TENON_PER_THREAD_STREAM = 2 }; /* The driver's own numbers. */

/* A library's weights on one GPU. */
struct TenonUpload {
    TenonUpload *next;
    const TenonLibrary *library;
    void *address;
};

static pthread_mutex_t tenon_gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(TenonGpu *) tenon_gpus;
static atomic_int tenon_sessions;

/* Beginning */

static TenonGpu *tenon_known_gpu(int32_t id) {
    TenonGpu *gpu = atomic_load(&tenon_gpus);
    while (gpu && gpu->id != id)
        gpu = gpu->next;
    return gpu;
}

static int32_t tenon_open_gpu(TenonSession *session) {
    TenonGpu model = {atomic_load(&tenon_gpus), session->device_id, .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((!model.next && tenon_load_driver(session)) ||
        tenon_check_driver(session, tenon_driver.get_device(&model.device, model.id), "find the arguments' GPU") ||
        tenon_check_driver(session, tenon_driver.retain_context(&model.context, model.device), "open the GPU"))
        return TENON_UNAVAILABLE;
    TenonGpu *gpu = malloc(sizeof *gpu);
    if (!gpu) {
        tenon_driver.release_context(model.device);
        return tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    }
    *gpu = model;
    atomic_store(&tenon_gpus, gpu);
    return TENON_OK;
}

static int32_t tenon_upload_weights(TenonSession *session, TenonGpu *gpu) {
    size_t bytes = (size_t)session->library->weights_bytes;
    TenonUpload *upload = gpu->uploads;
    while (upload && upload->library != session->library)
        upload = upload->next;
    if (!upload && bytes) {
        upload = calloc(1, sizeof *upload);
        int result = upload ? tenon_driver.allocate(&upload->address, bytes) : TENON_DRIVER_OUT_OF_MEMORY;
        result = result ? result : tenon_driver.upload(upload->address, session->weights, bytes, session->stream);
        result = result ? result : tenon_driver.wait(session->stream);
        if (result) {
            if (upload && upload->address)
                tenon_driver.release(upload->address);
            free(upload);
            return tenon_check_driver(session, result, "put the weights on the GPU");
        }
        *upload = (TenonUpload){gpu->uploads, session->library, upload->address};
        gpu->uploads = upload;
    }
    session->weights = upload ? upload->address : NULL;
    return TENON_OK;
}

static int32_t tenon_take_queue(TenonSession *session, TenonGpu *gpu) {
    TenonQueue *queue = gpu->idle_queues ? gpu->idle_queues : calloc(1, sizeof *queue);
    if (!queue)
        return tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    gpu->idle_queues = queue->next;
    queue->gpu = gpu;
    session->state = queue;
    return TENON_OK;
}

/* The cache of memory relies on a stream running its work once, and in the order of the calls. */
static int32_t tenon_check_stream(TenonSession *session) {
    int is_capturing = 0;
    /* This one handle stands for another stream in each thread. */
    session->waits |= (uintptr_t)session->stream == TENON_PER_THREAD_STREAM;
    int result = session->stream ? tenon_driver.find_capture(session->stream, &is_capturing) : 0;
    if (result || !is_capturing)
        return tenon_check_driver(session, result, "use the stream");
    return tenon_refuse(session, TENON_BAD_ARGUMENT,
                        "a call cannot be captured into a CUDA graph; it replays one of its own");
}

static int32_t tenon_cuda_begin(TenonSession *session) {
    pthread_mutex_lock(&tenon_gpus_lock);
    int32_t status = tenon_known_gpu(session->device_id) ? TENON_OK : tenon_open_gpu(session);
    pthread_mutex_unlock(&tenon_gpus_lock);
    TenonGpu *gpu = tenon_known_gpu(session->device_id);
    if (status || (status = tenon_check_driver(session, tenon_driver.push_context(gpu->context), "use the GPU")))
        return status;
    pthread_mutex_lock(&gpu->lock);
    status = tenon_check_stream(session);
    status = status ? status : tenon_upload_weights(session, gpu);
    status = status ? status : tenon_take_queue(session, gpu);
    pthread_mutex_unlock(&gpu->lock);
    if (status)
        tenon_driver.pop_context(&(void *){NULL});
    else
        atomic_fetch_add(&tenon_sessions, 1);
    return status;
}

/* Waiting */

/* Waits for all that the call has launched, and reports the first kernel that failed a check. */
static int32_t tenon_settle(TenonSession *session) {
    TenonQueue *queue = session->state;
    int32_t status = tenon_submit(session);
    int result = tenon_driver.wait(session->stream);
    status = status ? status : tenon_check_driver(session, result, "run the kernels");
    for (int32_t i = 0; i < queue->doubt_count; i++) {
        const TenonDoubt *doubt = &queue->doubts[i];
        int32_t check = queue->cells[i] - 1;
        if (check < 0 || status)
            continue;
        session->failed_at = doubt->place;
        session->failed_at.site = doubt->code->sites[check];
        status = tenon_refuse(session, TENON_FAILED, "%s", doubt->code->messages[check]);
    }
    queue->doubt_count = 0;
    return status;
}

static int32_t tenon_cuda_end(TenonSession *session) {
    TenonQueue *queue = session->state;
    TenonGpu *gpu = queue->gpu;
    int32_t status = session->waits || queue->doubt_count ? tenon_settle(session) : tenon_submit(session);
    pthread_mutex_lock(&gpu->lock);
    for (TenonChunk *chunk; (chunk = queue->released); gpu->free_chunks = chunk) {
        queue->released = chunk->next;
        chunk->next = gpu->free_chunks;
    }
    queue->next = gpu->idle_queues;
    gpu->idle_queues = queue;
    pthread_mutex_unlock(&gpu->lock);
    session->state = NULL;
    tenon_driver.pop_context(&(void *){NULL});
    atomic_fetch_sub(&tenon_sessions, 1);
    return status;
}

/* Memory */

static void *tenon_cuda_allocate(TenonSession *session, int64_t bytes) {
    TenonQueue *queue = session->state;
    pthread_mutex_lock(&queue->gpu->lock);
    void *address = tenon_take_chunk(queue, (size_t)bytes, session->stream);
    pthread_mutex_unlock(&queue->gpu->lock);
    return address;
}

static void tenon_cuda_release(TenonSession *session, void *memory, int32_t device_id) {
    TenonQueue *queue = session ? session->state : NULL;
    TenonGpu *gpu = tenon_known_gpu(device_id);
    if (!gpu)
        return;
    pthread_mutex_lock(&gpu->lock);
    tenon_give_chunk(gpu, queue ? &queue->released : &gpu->free_chunks, memory);
    pthread_mutex_unlock(&gpu->lock);
}

static int32_t tenon_cuda_copy(TenonSession *session, void *destination, const void *source, int64_t bytes) {
    int32_t status = tenon_submit(session);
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
    int32_t status = tenon_submit(session);
    return status ? status
                  : tenon_check_driver(session, tenon_driver.copy_plane(&copy, session->stream), "copy a tensor");
}

static int32_t tenon_cuda_read(TenonSession *session, void *host, const void *source, int64_t bytes) {
    int32_t status = tenon_settle(session);
    if (status || !bytes)
        return status;
    int result = tenon_driver.download(host, source, (size_t)bytes, session->stream);
    return tenon_check_driver(session, result ? result : tenon_driver.wait(session->stream), "read a tensor");
}

static int32_t tenon_cuda_write(TenonSession *session, void *destination, const void *host, int64_t bytes) {
    int32_t status = tenon_submit(session);
    return status ? status
                  : tenon_check_driver(session, tenon_driver.upload(destination, host, (size_t)bytes, session->stream),
                                       "write a tensor");
}

/* Launching */

/* Gives a launch a cell in which to record its failure. */
static int32_t tenon_add_doubt(TenonSession *session, TenonDoubt doubt, void **cell) {
    TenonQueue *queue = session->state;
    int result = 0;
    if (!queue->cells)
        result = tenon_driver.allocate_mapped((void **)&queue->cells, TENON_MOST_DOUBTS * sizeof *queue->cells,
                                              TENON_MAPPED_FOR_DEVICE);
    if (!result && !queue->device_cells)
        result = tenon_driver.find_mapped((void **)&queue->device_cells, queue->cells, 0);
    int32_t status = tenon_check_driver(session, result, "share memory with the GPU");
    if (status || (queue->doubt_count == TENON_MOST_DOUBTS && (status = tenon_settle(session))))
        return status;
    queue->doubts[queue->doubt_count] = doubt;
    queue->cells[queue->doubt_count] = 0;
    *cell = queue->device_cells + queue->doubt_count++;
    return TENON_OK;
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
    TenonDoubt doubt = {((TenonSessionFrame *)frame)->place, code};
    TenonRun *run = &((TenonQueue *)session->state)->run;
    int64_t blocks = launch[TENON_LAUNCH_BLOCKS].integer, threads = launch[TENON_LAUNCH_THREADS].integer;
    if (blocks <= 0 || threads <= 0)
        return TENON_OK;
    if (threads > TENON_MOST_THREADS || blocks / TENON_GRID_WIDTH >= TENON_MOST_GRID_ROWS)
        return tenon_refuse(session, TENON_FAILED, "a GPU cannot run %lld blocks of %lld threads", (long long)blocks,
                            (long long)threads);
    void *function = NULL, *cell = NULL;
    int32_t status = tenon_find_kernel(session, code, launch, &function);
    if (status || (launch[TENON_LAUNCH_CAN_FAIL].integer && (status = tenon_add_doubt(session, doubt, &cell))))
        return status;
    size_t size = tenon_launch_size(launch);
    TenonWord *words = tenon_extend_run(run, size + 1);
    if (!words)
        return tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    memcpy(words, launch, size * sizeof *words);
    words[TENON_LAUNCH_KERNEL].pointer = function;
    words[TENON_LAUNCH_PARAMETER_COUNT].integer++;
    words[size].pointer = cell;
    return run->count < TENON_LONGEST_RUN ? TENON_OK : tenon_submit(session);
}

/* Unloading */

static void tenon_free_used_chunk(void *chunk) {
    tenon_driver.release(((TenonChunk *)chunk)->address);
    free(chunk);
}

/* If the process is exiting the driver may have shut down already, and then only returns errors. */
static void tenon_close_gpu(TenonGpu *gpu) {
    int is_gone = tenon_driver.push_context(gpu->context);
    tenon_driver.wait_for_context();
    tenon_drop_graphs(&gpu->graphs);
    tenon_unload_modules(gpu);
    tenon_free_chunks(gpu);
    tdestroy(gpu->used_chunks, tenon_free_used_chunk);
    for (TenonQueue *queue; (queue = gpu->idle_queues); free(queue)) {
        gpu->idle_queues = queue->next;
        if (queue->cells)
            tenon_driver.release_mapped(queue->cells);
        free(queue->run.words);
    }
    for (TenonUpload *upload; (upload = gpu->uploads); free(upload)) {
        gpu->uploads = upload->next;
        tenon_driver.release(upload->address);
    }
    if (!is_gone)
        tenon_driver.pop_context(&(void *){NULL});
    tenon_driver.release_context(gpu->device);
}

__attribute__((destructor)) static void tenon_cuda_unload(void) {
    if (atomic_load(&tenon_sessions))
        return;
    for (TenonGpu *gpu = atomic_exchange(&tenon_gpus, NULL), *next; gpu; gpu = next) {
        next = gpu->next;
        tenon_close_gpu(gpu);
        free(gpu);
    }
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
