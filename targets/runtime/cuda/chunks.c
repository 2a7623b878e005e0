/* A cache of device memory. The driver's own allocation is slow, and its release waits for the GPU; and with the same
 * addresses from call to call, a graph needs no update. */
#include "targets/runtime/cuda/cuda.h"

enum { TENON_EXACT_BYTES = 64 << 10, TENON_MOST_IDLE_CHUNKS = 256, TENON_MOST_IDLE_BYTES = 1 << 30 };

/* Large sizes go up in steps of an eighth, so that a tensor that grows a little at a time finds its old chunk. */
static size_t tenon_chunk_size(size_t bytes) {
    size_t step = bytes < TENON_EXACT_BYTES ? 1 : (size_t)1 << (60 - __builtin_clzll(bytes));
    return (bytes + step - 1) / step * step;
}

/* Takes the lowest that fits, so that the choice does not depend on the order in which they were released. */
static TenonChunk *tenon_unlink_chunk(TenonChunk **link, const TenonChunk *wanted) {
    TenonChunk **best = NULL;
    for (; *link; link = &(*link)->next) {
        bool fits = (*link)->bytes == wanted->bytes && (*link)->stream == wanted->stream &&
                    (*link)->capture == wanted->capture && (*link)->is_zero == wanted->is_zero;
        if (fits && (!best || tenon_compare_keys(*link, *best) < 0))
            best = link;
    }
    TenonChunk *chunk = best ? *best : NULL;
    if (chunk)
        *best = chunk->next;
    return chunk;
}

static void tenon_free_idle_chunks(TenonGpu *gpu) {
    for (TenonChunk **link = &gpu->free_chunks, *chunk; (chunk = *link);) {
        if (tenon_is_captured(gpu, chunk->capture)) {
            link = &chunk->next;
            continue;
        }
        *link = chunk->next;
        tenon_driver.release(chunk->address);
        free(chunk);
    }
}

/* Whether idle chunks should be freed: there are too many, or some belong to a capture that has ended, and so can
 * never be used again. */
static bool tenon_has_too_much_idle(const TenonGpu *gpu) {
    size_t count = 0, bytes = 0;
    for (const TenonChunk *chunk = gpu->free_chunks; chunk; chunk = chunk->next) {
        if (chunk->capture && !tenon_is_captured(gpu, chunk->capture))
            return true;
        count += !chunk->capture;
        bytes += chunk->capture ? 0 : chunk->bytes;
    }
    return count > TENON_MOST_IDLE_CHUNKS || bytes > TENON_MOST_IDLE_BYTES;
}

/* Fills new memory with zeros if it is to have them, and frees it if that fails. */
static bool tenon_prepare_chunk(TenonGpu *gpu, const TenonChunk *chunk) {
    if (!chunk->is_zero)
        return true;
    void *zeros = calloc(1, chunk->bytes);
    bool is_filled = zeros && !tenon_upload_now(gpu, chunk->address, zeros, chunk->bytes);
    free(zeros);
    if (!is_filled)
        tenon_driver.release(chunk->address);
    return is_filled;
}

/* After a reset the driver may give the address of a result that the caller has yet to release. That result then
 * keeps the memory, so that its release cannot free another's. */
static bool tenon_allocate_chunk(TenonGpu *gpu, TenonChunk *chunk) {
    while (!tenon_driver.allocate(&chunk->address, chunk->bytes)) {
        TenonChunk **stale = tfind(chunk, &gpu->used_chunks, tenon_compare_keys);
        if (!stale)
            return tenon_prepare_chunk(gpu, chunk);
        **stale = *chunk;
        (*stale)->is_zero = false;
    }
    return false;
}

/* To free memory is to wait for the whole GPU, which would break a capture. */
static TenonChunk *tenon_new_chunk(TenonGpu *gpu, const TenonChunk *wanted) {
    TenonChunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return NULL;
    *chunk = *wanted;
    if ((wanted->capture || !tenon_has_too_much_idle(gpu)) && tenon_allocate_chunk(gpu, chunk))
        return chunk;
    if (!wanted->capture)
        tenon_free_idle_chunks(gpu);
    if (tenon_allocate_chunk(gpu, chunk))
        return chunk;
    free(chunk);
    return NULL;
}

static void *tenon_take_chunk(TenonQueue *queue, size_t bytes, void *stream, bool is_zero) {
    TenonGpu *gpu = queue->gpu;
    TenonChunk wanted = {
        .bytes = tenon_chunk_size(bytes), .stream = stream, .capture = queue->capture, .is_zero = is_zero};
    TenonChunk *chunk = tenon_unlink_chunk(&queue->released, &wanted);
    chunk = chunk ? chunk : tenon_unlink_chunk(&gpu->free_chunks, &wanted);
    chunk = chunk ? chunk : tenon_new_chunk(gpu, &wanted);
    if (!chunk || tsearch(chunk, &gpu->used_chunks, tenon_compare_keys))
        return chunk ? chunk->address : NULL;
    chunk->next = queue->released;
    queue->released = chunk;
    return NULL;
}

static void tenon_give_chunk(TenonGpu *gpu, TenonChunk **list, void *address) {
    TenonChunk **found = tfind(&address, &gpu->used_chunks, tenon_compare_keys), *chunk = found ? *found : NULL;
    if (!chunk)
        return;
    tdelete(chunk, &gpu->used_chunks, tenon_compare_keys);
    if (chunk->bytes) {
        chunk->next = *list;
        *list = chunk;
    } else {
        free(chunk);
    }
}

static void tenon_forget_used_chunk(const void *item, VISIT visit, int depth) {
    (void)visit, (void)depth;
    (*(TenonChunk *const *)item)->bytes = 0;
}

static void tenon_free_used_chunk(const void *item, VISIT visit, int depth) {
    const TenonChunk *chunk = *(TenonChunk *const *)item;
    if (chunk->bytes)
        tenon_driver.release(chunk->address);
    tenon_forget_used_chunk(item, visit, depth);
}

static void tenon_drop_chunks(TenonGpu *gpu, bool exists) {
    for (TenonChunk *chunk; (chunk = gpu->free_chunks); free(chunk)) {
        gpu->free_chunks = chunk->next;
        if (exists)
            tenon_driver.release(chunk->address);
    }
    twalk(gpu->used_chunks, exists ? tenon_free_used_chunk : tenon_forget_used_chunk);
}
