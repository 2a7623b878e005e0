/* What is kept for each GPU from call to call: its context and the weights, and how those end. */
#include "targets/runtime/cuda/cuda.h"

#include <unistd.h>

enum { TENON_NON_BLOCKING_STREAM = 1 }; /* The driver's own number. */

/* A library's weights on one GPU. */
struct TenonUpload {
    TenonUpload *next;
    const TenonLibrary *library;
    void *address;
};

static pthread_mutex_t tenon_gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(TenonGpu *) tenon_gpus;
static _Atomic(pid_t) tenon_process; /* The one that made the first call. */

/* A child of `fork` can use neither the driver, whose threads it lacks, nor a lock that one of them may have held. */
static bool tenon_is_forked(void) {
    pid_t first = atomic_load(&tenon_process);
    return first && first != getpid();
}

static TenonGpu *tenon_known_gpu(int32_t id) {
    TenonGpu *gpu = atomic_load(&tenon_gpus);
    while (gpu && gpu->id != id)
        gpu = gpu->next;
    return gpu;
}

static int32_t tenon_add_gpu(TenonSession *session) {
    TenonGpu model = {atomic_load(&tenon_gpus), session->device_id, .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((!model.next && tenon_load_driver(session)) ||
        tenon_check_driver(session, tenon_driver.get_device(&model.device, model.id), "find the arguments' GPU"))
        return TENON_UNAVAILABLE;
    TenonGpu *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    *gpu = model;
    atomic_store(&tenon_gpus, gpu);
    return TENON_OK;
}

static int32_t tenon_find_gpu(TenonSession *session, TenonGpu **gpu) {
    atomic_compare_exchange_strong(&tenon_process, &(pid_t){0}, getpid());
    if (tenon_is_forked())
        return tenon_refuse(session, TENON_UNAVAILABLE,
                            "a GPU cannot be used after `fork` if the parent has used it; start a new program instead");
    pthread_mutex_lock(&tenon_gpus_lock);
    int32_t status = tenon_known_gpu(session->device_id) ? TENON_OK : tenon_add_gpu(session);
    pthread_mutex_unlock(&tenon_gpus_lock);
    *gpu = tenon_known_gpu(session->device_id);
    return status;
}

/* The context */

/* A reset keeps the context's handle, but destroys all that was in it. */
static bool tenon_has_context(const TenonGpu *gpu) {
    unsigned long long id = 0;
    return gpu->context && !tenon_driver.identify_context(gpu->context, &id) && id == gpu->context_id;
}

/* Frees the records of all that is in the context, and with `exists` also the things themselves. */
static void tenon_empty_context(TenonGpu *gpu, bool exists) {
    tenon_forget_ended_captures(gpu);
    tenon_drop_graphs(&gpu->graphs, exists);
    tenon_drop_modules(gpu, exists);
    tenon_drop_chunks(gpu, exists);
    for (TenonQueue *queue; (queue = gpu->idle_queues); free(queue)) {
        gpu->idle_queues = queue->next;
        if (exists && queue->cells)
            tenon_driver.release_pinned(queue->cells);
        if (exists && queue->device_cells)
            tenon_driver.release(queue->device_cells);
        free(queue->run.words);
    }
    for (TenonUpload *upload; (upload = gpu->uploads); free(upload)) {
        gpu->uploads = upload->next;
        if (exists)
            tenon_driver.release(upload->address);
    }
    if (exists && gpu->own_stream)
        tenon_driver.destroy_stream(gpu->own_stream);
    gpu->own_stream = NULL;
}

/* The old hold on the context is given up last, so that nobody else's context ends in between. */
static int tenon_renew_context(TenonGpu *gpu) {
    void *context = NULL;
    tenon_empty_context(gpu, false);
    int result = tenon_driver.retain_context(&context, gpu->device);
    if (result)
        return result;
    if (gpu->context)
        tenon_driver.release_context(gpu->device);
    gpu->context = context;
    return tenon_driver.identify_context(context, &gpu->context_id);
}

static int32_t tenon_enter_context(TenonSession *session, TenonGpu *gpu) {
    if (!tenon_has_context(gpu) && tenon_check_driver(session, tenon_renew_context(gpu), "open the GPU"))
        return TENON_UNAVAILABLE;
    return tenon_check_driver(session, tenon_driver.push_context(gpu->context), "use the GPU");
}

/* Uploads */

static int tenon_upload_now(TenonGpu *gpu, void *destination, const void *host, size_t bytes) {
    int result = gpu->own_stream ? 0 : tenon_driver.create_stream(&gpu->own_stream, TENON_NON_BLOCKING_STREAM);
    result = result ? result : tenon_driver.upload(destination, host, bytes, gpu->own_stream);
    return result ? result : tenon_driver.wait(gpu->own_stream);
}

static int tenon_allocate_copy(TenonGpu *gpu, void **address, const void *host, size_t bytes) {
    void *copy = NULL;
    int result = tenon_driver.allocate(&copy, bytes);
    if (!result && (result = tenon_upload_now(gpu, copy, host, bytes)))
        tenon_driver.release(copy);
    *address = result ? NULL : copy;
    return result;
}

static int32_t tenon_upload_weights(TenonSession *session, TenonGpu *gpu) {
    size_t bytes = (size_t)session->library->weights_bytes;
    TenonUpload *upload = gpu->uploads;
    while (upload && upload->library != session->library)
        upload = upload->next;
    if (!upload && bytes) {
        upload = malloc(sizeof *upload);
        void *address = NULL;
        int result = upload ? tenon_allocate_copy(gpu, &address, session->weights, bytes) : TENON_DRIVER_OUT_OF_MEMORY;
        if (result) {
            free(upload);
            return tenon_check_driver(session, result, "put the weights on the GPU");
        }
        *upload = (TenonUpload){gpu->uploads, session->library, address};
        gpu->uploads = upload;
    }
    session->weights = upload ? upload->address : NULL;
    return TENON_OK;
}

/* Unloading */

/* If the process is exiting the driver may have shut down already, and then only returns errors. The record of a
 * capture whose graph still exists is left for the driver to post. */
static void tenon_close_gpu(TenonGpu *gpu) {
    bool exists = tenon_has_context(gpu) && !tenon_driver.push_context(gpu->context);
    if (exists)
        tenon_driver.wait_for_context();
    tenon_empty_context(gpu, exists);
    tdestroy(gpu->used_chunks, free);
    if (exists)
        tenon_driver.pop_context(&(void *){NULL});
    if (gpu->context)
        tenon_driver.release_context(gpu->device);
}

__attribute__((destructor)) static void tenon_cuda_unload(void) {
    if (atomic_load(&tenon_sessions) || tenon_is_forked())
        return;
    for (TenonGpu *gpu = atomic_exchange(&tenon_gpus, NULL), *next; gpu; gpu = next) {
        next = gpu->next;
        tenon_close_gpu(gpu);
        free(gpu);
    }
}
