/* The services that kernels reach through their frame: core/host/abi.h. */
#include "targets/runtime/runtime.h"

/* Calls may nest so deep unchecked. Past that they must leave room on the stack, or if its end is unknown stay few. */
enum { TENON_SHALLOW_DEPTH = 16, TENON_BLIND_DEPTH = 256, TENON_STACK_MARGIN = 512 << 10 };

TENON_INTERNAL bool tenon_has_stack(TenonActivation *active) {
    int32_t depth = active->depth + active->kernel_depth;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (depth < TENON_SHALLOW_DEPTH)
        return true;
    if (here < active->stack.low || here >= active->stack.high)
        active->stack = tenon_stack_range();
    if (here < active->stack.low || here >= active->stack.high)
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
    if (begin < end)
        job->task(job->frame, job->closure, begin, end);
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

TENON_INTERNAL TenonActivation tenon_activation(TenonCall *call, const TenonFunction *function) {
    const TenonAccelerator *accelerator = call->session.library->accelerator;
    TenonFrame frame = {tenon_frame_parallel, tenon_frame_call, tenon_frame_allocate,
                        tenon_frame_release,  tenon_frame_fail, accelerator ? accelerator->launch : NULL};
    return (TenonActivation){
        .head = {frame, &call->session, {NULL, NULL, 0}}, .call = call, .function = function, .depth = 1};
}
