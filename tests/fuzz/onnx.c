/* A libFuzzer target for the ONNX reader, and for the printer and kernel form of what it reads. */
#include "tests/fuzz/onnx.h"
#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "core/script/print.h"

typedef struct {
    Context *context;
    Bytes file;
} Trial;

static void lower(void *state) {
    const Trial *trial = state;
    Node *module = VERIFIED(read_onnx_module(trial->context, trial->file));
    script_print(trial->context, module);
    VERIFIED(to_kernel_form(trial->context, module, RAISE_LOOPS));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Diagnostics *diagnostics = diagnostics_create(arena_create());
    Trial trial = {context_create(diagnostics), {size ? (const char *)data : "", size}};
    trial.context->verifies = true;
    diagnostics_protect(diagnostics, lower, &trial);
    arena_destroy(diagnostics->arena);
    return 0;
}
