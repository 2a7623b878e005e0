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
static TenonChunk *tenon_unlink_chunk(TenonChunk **link, size_t bytes, const void *stream) {
    TenonChunk **best = NULL;
    for (; *link; link = &(*link)->next)
        if ((*link)->bytes == bytes && (*link)->stream == stream && (!best || tenon_compare_keys(*link, *best) < 0))
            best = link;
    TenonChunk *chunk = best ? *best : NULL;
    if (chunk)
        *best = chunk->next;
    return chunk;
}

static void tenon_free_chunks(TenonGpu *gpu) {
    for (TenonChunk *chunk; (chunk = gpu->free_chunks); free(chunk)) {
        gpu->free_chunks = chunk->next;
        tenon_driver.release(chunk->address);
    }
}

static bool tenon_has_too_much_idle(const TenonGpu *gpu) {
    size_t count = 0, bytes = 0;
    for (const TenonChunk *chunk = gpu->free_chunks; chunk; chunk = chunk->next, count++)
        bytes += chunk->bytes;
    return count > TENON_MOST_IDLE_CHUNKS || bytes > TENON_MOST_IDLE_BYTES;
}

static TenonChunk *tenon_new_chunk(TenonGpu *gpu, size_t bytes, void *stream) {
    TenonChunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return NULL;
    *chunk = (TenonChunk){.bytes = bytes, .stream = stream};
    if (!tenon_has_too_much_idle(gpu) && !tenon_driver.allocate(&chunk->address, bytes))
        return chunk;
    tenon_free_chunks(gpu);
    if (!tenon_driver.allocate(&chunk->address, bytes))
        return chunk;
    free(chunk);
    return NULL;
}

static void *tenon_take_chunk(TenonQueue *queue, size_t bytes, void *stream) {
    TenonGpu *gpu = queue->gpu;
    bytes = tenon_chunk_size(bytes);
    TenonChunk *chunk = tenon_unlink_chunk(&queue->released, bytes, stream);
    chunk = chunk ? chunk : tenon_unlink_chunk(&gpu->free_chunks, bytes, stream);
    chunk = chunk ? chunk : tenon_new_chunk(gpu, bytes, stream);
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
    chunk->next = *list;
    *list = chunk;
}
