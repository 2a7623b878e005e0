/* A call's memory. Every block is on the call's list until it is released or returned, so a failure leaks nothing. */
#include "targets/runtime/runtime.h"

TENON_INTERNAL void tenon_lock(TenonCall *call) {
    while (call->is_parallel && atomic_flag_test_and_set_explicit(&call->lock, memory_order_acquire))
        tenon_pause();
}

TENON_INTERNAL void tenon_unlock(TenonCall *call) {
    if (call->is_parallel)
        atomic_flag_clear_explicit(&call->lock, memory_order_release);
}

static void tenon_free_block(TenonSession *session, TenonBlock *block) {
    if (block->accelerator)
        block->accelerator->release(session, block->data, block->device_id);
    if (block->release)
        block->release(block->user, block);
    else
        tenon_cache_give(block);
}

static TenonBlock *tenon_host_block(const TenonContext *context, int64_t bytes) {
    if (bytes < 0 || (uint64_t)bytes > SIZE_MAX / 4)
        return NULL;
    size_t size = sizeof(TenonBlock) + TENON_ALIGNMENT + (size_t)bytes;
    bool is_callers = context->allocate && context->release;
    TenonBlock *block = is_callers ? context->allocate(context->user, size) : tenon_cache_take(size);
    if (!block)
        return NULL;
    block->release = is_callers ? context->release : NULL;
    block->user = context->user;
    block->accelerator = NULL;
    block->data = (char *)(block + 1) + -(uintptr_t)(block + 1) % TENON_ALIGNMENT;
    return block;
}

TENON_INTERNAL TenonBlock *tenon_try_allocate(TenonActivation *active, int64_t bytes, bool on_host) {
    TenonCall *call = active->call;
    const TenonAccelerator *accelerator = on_host ? NULL : call->session.library->accelerator;
    tenon_lock(call);
    TenonBlock *block = tenon_host_block(call->context, accelerator ? 0 : bytes);
    if (block && accelerator && !(block->data = accelerator->allocate(&call->session, bytes > 0 ? bytes : 1))) {
        tenon_free_block(NULL, block);
        block = NULL;
    }
    if (block) {
        block->accelerator = accelerator;
        block->device_id = call->session.device_id;
        block->bytes = bytes;
        block->depth = active->depth;
        block->next = call->blocks;
        call->blocks = block;
    }
    tenon_unlock(call);
    return block;
}

TENON_INTERNAL TenonBlock *tenon_allocate(TenonActivation *active, int64_t bytes, bool on_host) {
    TenonBlock *block = tenon_try_allocate(active, bytes, on_host);
    if (!block) {
        tenon_lock(active->call);
        active->call->is_starved = true;
        tenon_unlock(active->call);
    }
    return block;
}

TENON_INTERNAL int32_t tenon_provide(TenonActivation *active, int64_t bytes, TenonWord *data) {
    const TenonBlock *block = tenon_allocate(active, bytes, false);
    if (!block)
        return tenon_fail_memory(active, bytes);
    *data = tenon_word(block->data);
    return TENON_OK;
}

TENON_INTERNAL char *tenon_workspace_start(const TenonContext *context, int64_t bytes) {
    size_t padding = -(uintptr_t)context->workspace % TENON_ALIGNMENT;
    bool fits = context->workspace && context->workspace_bytes >= padding + (uint64_t)bytes;
    return fits ? (char *)context->workspace + padding : NULL;
}

/* The link to the function's own block at that address, or NULL. The search stops at the first block of a function
 * further out than the caller, since only older blocks follow it. */
static TenonBlock **tenon_link_to(const TenonActivation *active, const void *data) {
    for (TenonBlock **link = &active->call->blocks; data && *link && (*link)->depth >= active->depth - 1;
         link = &(*link)->next)
        if ((*link)->data == data && (*link)->depth == active->depth)
            return link;
    return NULL;
}

TENON_INTERNAL TenonBlock *tenon_find_block(const TenonActivation *active, const void *data) {
    TenonBlock **link = tenon_link_to(active, data);
    return link ? *link : NULL;
}

TENON_INTERNAL void tenon_release(TenonActivation *active, const void *data) {
    tenon_lock(active->call);
    TenonBlock **link = tenon_link_to(active, data), *block = link ? *link : NULL;
    if (block) {
        *link = block->next;
        tenon_free_block(&active->call->session, block);
    }
    tenon_unlock(active->call);
}

TENON_INTERNAL void tenon_make_result(TenonActivation *active, TenonBlock *block, TenonTensor *result) {
    *tenon_link_to(active, block->data) = block->next;
    block->result = result;
    block->next = active->call->results;
    active->call->results = block;
}

TENON_INTERNAL void tenon_settle_blocks(TenonCall *call) {
    for (TenonBlock *block; (block = call->blocks); tenon_free_block(&call->session, block))
        call->blocks = block->next;
    for (TenonBlock *block; call->status && (block = call->results); tenon_free_block(&call->session, block)) {
        call->results = block->next;
        *block->result = (TenonTensor){0};
    }
    if (call->is_starved)
        tenon_cache_clear();
}

TENON_INTERNAL void tenon_release_result(TenonTensor *result) {
    if (!result || !result->shape)
        return;
    TenonBlock *block = (TenonBlock *)(uintptr_t)result->shape;
    *result = (TenonTensor){0};
    tenon_free_block(NULL, block);
}

TENON_INTERNAL int32_t tenon_copy(TenonActivation *active, void *destination, const void *source, int64_t bytes) {
    TenonSession *session = &active->call->session;
    if (destination == source || !bytes)
        return TENON_OK;
    if (session->library->accelerator)
        return tenon_relay(active, session->library->accelerator->copy(session, destination, source, bytes));
    __builtin_memcpy(destination, source, (size_t)bytes);
    return TENON_OK;
}

TENON_INTERNAL int32_t tenon_upload(TenonActivation *active, void *destination, const void *host, int64_t bytes) {
    TenonSession *session = &active->call->session;
    if (session->library->accelerator)
        return tenon_relay(active, session->library->accelerator->write(session, destination, host, bytes));
    return tenon_copy(active, destination, host, bytes);
}

TENON_INTERNAL int32_t tenon_copy_rows(TenonActivation *active, void *destination, const void *source,
                                       const TenonRows *rows) {
    TenonSession *session = &active->call->session;
    bool has_short_pitches = rows->target_pitch <= INT32_MAX && rows->source_pitch <= INT32_MAX;
    if (session->library->accelerator && rows->count > 1 && has_short_pitches)
        return tenon_relay(active, session->library->accelerator->copy_rows(session, destination, source, rows));
    int32_t status = TENON_OK;
    for (int64_t i = 0; !status && i < rows->count; i++)
        status = tenon_copy(active, (char *)destination + i * rows->target_pitch,
                            (const char *)source + i * rows->source_pitch, rows->bytes);
    return status;
}

TENON_INTERNAL int32_t tenon_read(TenonActivation *active, void *host, const void *source, int64_t bytes) {
    TenonSession *session = &active->call->session;
    if (session->library->accelerator)
        return tenon_relay(active, session->library->accelerator->read(session, host, source, bytes));
    return tenon_copy(active, host, source, bytes);
}
