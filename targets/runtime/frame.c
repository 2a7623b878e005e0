/* The services that kernels reach through their frame: core/host/abi.h. */
#include "targets/runtime/runtime.h"

/* Calls may nest so deep unchecked. Past that they must leave room on the stack, or if its end is unknown stay few. */
enum { TENON_SHALLOW_DEPTH = 16, TENON_BLIND_DEPTH = 256, TENON_STACK_MARGIN = 512 << 10 };

static bool tenon_range_has(TenonRange range, uintptr_t address) {
    return range.low <= address && address < range.high;
}

/* Asking the system is slow on a program's first thread, so the answer for the calling thread is kept. */
static TenonRange tenon_stack_around(TenonCall *call, uintptr_t here) {
    tenon_lock(call);
    TenonRange stack = call->stack;
    tenon_unlock(call);
    if (tenon_range_has(stack, here))
        return stack;
    stack = tenon_stack_range();
    tenon_lock(call);
    if (!call->is_parallel || tenon_range_has(stack, (uintptr_t)call))
        call->stack = stack;
    tenon_unlock(call);
    return stack;
}

TENON_INTERNAL bool tenon_has_stack(TenonActivation *active) {
    int32_t depth = active->depth + active->kernel_depth;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (depth < TENON_SHALLOW_DEPTH)
        return true;
    if (!tenon_range_has(active->stack, here))
        active->stack = tenon_stack_around(active->call, here);
    if (!tenon_range_has(active->stack, here))
        return depth < TENON_BLIND_DEPTH;
    uintptr_t half = (active->stack.high - active->stack.low) / 2;
    return here - active->stack.low > (half < TENON_STACK_MARGIN ? half : TENON_STACK_MARGIN);
}

typedef struct {
    TenonFrame *frame;
    TenonTask *task;
    const TenonWord *closure;
    int64_t count, threads;
} TenonJob;

static void tenon_run_part(void *state, int32_t index) {
    const TenonJob *job = state;
    int64_t each = job->count / job->threads, spare = job->count % job->threads;
    int64_t begin = index * each + (index < spare ? index : spare), end = begin + each + (index < spare);
    TenonFloatMode callers_mode = tenon_enter_float_mode();
    if (begin < end)
        job->task(job->frame, job->closure, begin, end);
    tenon_leave_float_mode(callers_mode);
}

static int32_t tenon_frame_parallel(TenonFrame *frame, TenonTask *task, const TenonWord *closure, int64_t count) {
    TenonCall *call = ((TenonActivation *)frame)->call;
    TenonContext *context = call->context;
    if (call->is_parallel || count <= 1)
        return count > 0 ? task(frame, closure, 0, count) : TENON_OK;
    call->is_parallel = true;
    if (context->parallel && context->threads > 0)
        context->parallel(context->user, tenon_run_part, &(TenonJob){frame, task, closure, count, context->threads},
                          context->threads);
    else
        tenon_share(context, frame, task, closure, count);
    call->is_parallel = false;
    return call->status;
}

static int32_t tenon_frame_call(TenonFrame *frame, int64_t slot, const TenonWord *arguments) {
    TenonActivation callee = *(TenonActivation *)frame;
    callee.head.place.kernel = &callee.call->variant->kernels[callee.head.place.kernel->slots[slot]];
    callee.kernel_depth++;
    if (!tenon_has_stack(&callee))
        return tenon_fail(&callee, TENON_FAILED, "the recursion of `%s` is too deep for the stack",
                          callee.head.place.kernel->name);
    return callee.head.place.kernel->code(&callee.head.frame, arguments);
}

static void *tenon_frame_allocate(TenonFrame *frame, int64_t bytes) {
    const TenonBlock *block = tenon_allocate((TenonActivation *)frame, bytes, false);
    return block ? block->data : NULL;
}

static void tenon_frame_release(TenonFrame *frame, void *memory) {
    tenon_release((TenonActivation *)frame, memory);
}

static int32_t tenon_frame_fail(TenonFrame *frame, int32_t site, const char *message) {
    const TenonActivation *active = (TenonActivation *)frame;
    TenonPlace place = active->head.place;
    place.site = site;
    tenon_lock(active->call);
    int32_t status = active->call->is_starved ? TENON_OUT_OF_MEMORY : TENON_FAILED;
    tenon_unlock(active->call);
    return tenon_fail_at(active, place, status, message);
}

/* Field by field, since clearing and copying the whole would take a quarter of a small call's time. */
TENON_INTERNAL void tenon_prepare_activation(TenonActivation *active, TenonCall *call, const TenonFunction *function) {
    const TenonAccelerator *accelerator = call->session.library->accelerator;
    active->head.frame = (TenonFrame){tenon_frame_parallel, tenon_frame_call, tenon_frame_allocate,
                                      tenon_frame_release,  tenon_frame_fail, accelerator ? accelerator->launch : NULL};
    active->head.session = &call->session;
    active->head.place = (TenonPlace){NULL, NULL, 0};
    active->call = call;
    active->function = function;
    active->depth = 1;
    active->kernel_depth = 0;
    active->stack = (TenonRange){0, 0};
    active->workspace = NULL;
    active->results = NULL;
    active->caller = NULL;
}
