#include "targets/module.h"

#include "core/host/caches.h"
#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "core/plan/plan.h"
#include "targets/cuda/cuda.h"

/* Checks and debuggers need the loops as they were written. A GPU needs stages even in a plain build, since they are
 * what it spreads over its threads. */
Node *target_kernel_form(Context *context, const Target *target, Node *module) {
    bool keeps_loops = target->checked || target->debug || (target->plain && !target->machine.is_gpu);
    return VERIFIED(to_kernel_form(context, module, keeps_loops ? KEEP_LOOPS : RAISE_LOOPS));
}

Node *target_plan(Context *context, const Target *target, Node *module, Precisions *precisions) {
    if (target->plain)
        return module;
    module = VERIFIED(keep_caches_in_place(context, module));
    return VERIFIED(plan_module(context, module, &target->machine, precisions));
}

Program *target_program(Context *context, const Target *target, Node *module) {
    if (target->kind == TARGET_CUDA)
        module = VERIFIED(cuda_attach_callees(context, module));
    return program_create(context, module, target->debug ? STREAM_NAMES : STREAM_BARE, target->machine.is_gpu);
}

Accelerator target_accelerator(const Target *target) {
    if (target->kind != TARGET_CUDA)
        return (Accelerator){0};
    return (Accelerator){"cuda", CUDA_ACCELERATOR_SYMBOL, EMBEDDED_BYTES(CUDA_RUNTIME_OBJECT),
                         EMBEDDED_BYTES(CUDA_RUNTIME_SOURCE)};
}

const char *target_toolkit_identity(Diagnostics *diagnostics, const Target *target) {
    return target->kind == TARGET_CUDA ? cuda_toolkit_identity(diagnostics) : "";
}
