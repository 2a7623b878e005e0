/* The services that kernels reach through their frame: core/host/abi.h.
 *
 * A kernel's larger buffers are stacked in its thread's scratch memory, and come from the heap only if that is full.
 * The calling thread's scratch lies in the workspace, and a worker of the library's pool has its own. So the size of
 * the workspace does not depend on the number of threads. */
#include "targets/runtime/runtime.h"

static TenonThread *tenon_thread_of(TenonFrame *frame) {
    return &((TenonSessionFrame *)frame)->thread;
}

/* The frame that knows the unit's place and its function. */
static const TenonSessionFrame *tenon_unit_frame(TenonFrame *frame) {
    const TenonSessionFrame *parent = tenon_thread_of(frame)->parent;
    return parent ? parent : (TenonSessionFrame *)frame;
}

static TenonActivation *tenon_activation_of(TenonFrame *frame) {
    return tenon_unit_frame(frame)->thread.active;
}

/* Parallel loops on the caller's own pool */

typedef struct {
    TenonFrame *frame;
    TenonTask *task;
    const TenonWord *closure;
    int64_t count, parts;
} TenonJob;

static size_t tenon_scratch_size(const TenonThread *thread) {
    return (uintptr_t)thread->scratch_end - (uintptr_t)thread->scratch;
}

/* The first part borrows the scratch memory of the calling thread, which only waits meanwhile. The caller's pool may
 * run any part on that very thread, and the part then keeps its stack limit. */
static void tenon_prepare_part(TenonSessionFrame *frame, const TenonJob *job, int32_t index) {
    const TenonThread *caller = tenon_thread_of(job->frame);
    size_t bytes = tenon_scratch_size(caller);
    *frame = *(TenonSessionFrame *)job->frame;
    if (!tenon_is_near_limit(caller))
        frame->thread.stack_limit = tenon_stack_limit();
    if (index && bytes) {
        frame->thread.scratch = frame->thread.scratch_top = caller->active->lent_scratch + (size_t)(index - 1) * bytes;
        frame->thread.scratch_end = frame->thread.scratch + bytes;
    }
}

static int32_t tenon_fail_stack(TenonFrame *frame) {
    return tenon_fail(tenon_activation_of(frame), TENON_OUT_OF_MEMORY,
                      "out of memory: cannot allocate a stack for `%s`", tenon_unit_frame(frame)->place.kernel->name);
}

typedef struct {
    TenonSessionFrame head;
    const TenonJob *job;
    int64_t begin, end;
} TenonPart;

static int32_t tenon_run_trips(void *state) {
    TenonPart *part = state;
    return part->job->task(&part->head.frame, part->job->closure, part->begin, part->end);
}

static void tenon_run_part(void *state, int32_t index) {
    const TenonJob *job = state;
    int64_t each = job->count / job->parts, spare = job->count % job->parts;
    TenonPart part = {.job = job, .begin = index * each + (index < spare ? index : spare)};
    part.end = part.begin + each + (index < spare);
    if (part.begin == part.end)
        return;
    tenon_prepare_part(&part.head, job, index);
    TenonFloatMode callers_mode = tenon_enter_float_mode();
    if (!part.head.thread.is_relocated)
        tenon_run_trips(&part);
    else if (tenon_run_spacious(&part.head.thread, tenon_run_trips, &part) == TENON_TOO_DEEP)
        tenon_fail_stack(job->frame);
    tenon_leave_float_mode(callers_mode);
}

/* The end of the caller's workspace, if that is larger than the function needs by so many bytes; or NULL. */
static char *tenon_spare_workspace(const TenonActivation *active, size_t bytes) {
    int64_t used = tenon_operand(active->locals, &active->function->workspace);
    char *start = active->caller ? NULL : tenon_workspace_start(active->call->context, used + (int64_t)bytes);
    return start ? start + used : NULL;
}

/* False if the pool's further threads need scratch memory and cannot have it. */
static bool tenon_lend_scratch(TenonActivation *active) {
    size_t bytes = (size_t)(active->call->context->threads - 1) * tenon_scratch_size(&active->head.thread);
    if (!bytes || active->lent_scratch || (active->lent_scratch = tenon_spare_workspace(active, bytes)))
        return true;
    const TenonBlock *block = tenon_try_allocate(active, (int64_t)bytes, true);
    active->owned_scratch = active->lent_scratch = block ? block->data : NULL;
    return block;
}

/* The frame's functions */

static int32_t tenon_frame_parallel(TenonFrame *frame, TenonTask *task, const TenonWord *closure, int64_t count) {
    TenonActivation *active = tenon_activation_of(frame);
    TenonCall *call = active->call;
    TenonContext *context = call->context;
    if (call->timings && !call->is_parallel && count > call->most_tasks)
        call->most_tasks = count;
    bool has_own_pool = context->parallel && context->threads > 0;
    if (call->is_parallel || count <= 1 || (has_own_pool && !tenon_lend_scratch(active)))
        return count > 0 ? task(frame, closure, 0, count) : TENON_OK;
    call->is_parallel = true;
    if (has_own_pool)
        context->parallel(context->user, tenon_run_part, &(TenonJob){frame, task, closure, count, context->threads},
                          context->threads);
    else
        tenon_share(context, frame, task, closure, count);
    call->is_parallel = false;
    return call->status;
}

typedef struct {
    TenonSessionFrame head;
    TenonKernel *code;
    const TenonWord *arguments;
} TenonCallee;

/* A callee runs on its caller's thread, and takes the stack and the scratch memory that the caller has not used. */
static void tenon_prepare_callee(TenonCallee *callee, TenonFrame *frame, const TenonWord *arguments) {
    callee->head = *(TenonSessionFrame *)frame;
    callee->head.place = tenon_unit_frame(frame)->place;
    callee->head.thread.active = tenon_activation_of(frame);
    callee->head.thread.parent = NULL;
    callee->arguments = arguments;
}

static int32_t tenon_run_callee(void *state) {
    TenonCallee *callee = state;
    return callee->code(&callee->head.frame, callee->arguments);
}

static int32_t tenon_frame_call(TenonFrame *frame, int64_t slot, const TenonWord *arguments) {
    TenonCallee callee;
    tenon_prepare_callee(&callee, frame, arguments);
    const TenonActivation *active = callee.head.thread.active;
    callee.head.place.kernel = &active->call->variant->kernels[callee.head.place.kernel->slots[slot]];
    callee.code = callee.head.place.kernel->code;
    int32_t status = tenon_run_nested(&callee.head.thread, tenon_run_callee, &callee);
    if (status != TENON_TOO_DEEP)
        return status;
    return tenon_fail(active, TENON_FAILED, "the recursion of `%s` is too deep", callee.head.place.kernel->name);
}

static int32_t tenon_frame_relocate(TenonFrame *frame, TenonKernel *rest, const TenonWord *arguments) {
    TenonCallee callee;
    tenon_prepare_callee(&callee, frame, arguments);
    callee.code = rest;
    callee.head.thread.is_relocated = true;
    int32_t status = tenon_run_spacious(&callee.head.thread, tenon_run_callee, &callee);
    return status == TENON_TOO_DEEP ? tenon_fail_stack(frame) : status;
}

static void *tenon_frame_allocate(TenonFrame *frame, int64_t bytes) {
    TenonThread *thread = tenon_thread_of(frame);
    char *memory = thread->scratch_top;
    if (bytes > 0 && (uint64_t)bytes <= (uintptr_t)thread->scratch_end - (uintptr_t)memory) {
        thread->scratch_top += tenon_aligned(bytes);
        return memory;
    }
    const TenonBlock *block = tenon_allocate(tenon_activation_of(frame), bytes, false);
    return block ? block->data : NULL;
}

static void tenon_frame_release(TenonFrame *frame, void *memory) {
    TenonThread *thread = tenon_thread_of(frame);
    if ((uintptr_t)memory - (uintptr_t)thread->scratch < tenon_scratch_size(thread))
        thread->scratch_top = memory;
    else
        tenon_release(tenon_activation_of(frame), memory);
}

static int32_t tenon_frame_fail(TenonFrame *frame, int32_t site, const char *message) {
    const TenonActivation *active = tenon_activation_of(frame);
    TenonPlace place = tenon_unit_frame(frame)->place;
    place.site = site;
    tenon_lock(active->call);
    int32_t status = active->call->is_starved ? TENON_OUT_OF_MEMORY : TENON_FAILED;
    tenon_unlock(active->call);
    return tenon_fail_at(active, place, status, message);
}

/* New frames */

static void tenon_prepare_frame(TenonSessionFrame *head, TenonActivation *active, char *scratch, char *scratch_end) {
    head->frame = (TenonFrame){tenon_frame_parallel, tenon_frame_call, tenon_frame_allocate,
                               tenon_frame_release,  tenon_frame_fail, NULL,
                               tenon_frame_relocate};
    head->session = NULL;
    head->place = (TenonPlace){NULL, NULL, 0};
    head->thread = (TenonThread){active, NULL, scratch, scratch, scratch_end, tenon_stack_limit(), 0, false};
}

#if TENON_HOSTED
TENON_INTERNAL void tenon_prepare_task(TenonSessionFrame *frame, TenonFrame *parent, char *scratch, size_t bytes) {
    tenon_prepare_frame(frame, NULL, scratch, scratch + bytes);
    frame->thread.parent = (TenonSessionFrame *)parent;
}
#endif

/* Field by field, since clearing and copying the whole would take a quarter of a small call's time. */
TENON_INTERNAL void tenon_prepare_activation(TenonActivation *active, TenonCall *call, const TenonFunction *function) {
    const TenonAccelerator *accelerator = call->session.library->accelerator;
    tenon_prepare_frame(&active->head, active, NULL, NULL);
    active->head.frame.launch = accelerator ? accelerator->launch : NULL;
    active->head.session = &call->session;
    active->call = call;
    active->function = function;
    active->depth = 1;
    active->workspace = active->owned_scratch = active->lent_scratch = NULL;
    active->results = NULL;
    active->caller = NULL;
}
