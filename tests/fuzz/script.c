/* A libFuzzer target for the script reader, with its metadata and inference, and for the printer and the passes. */
#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "core/script/print.h"
#include "core/script/read.h"

typedef struct {
    Context *context;
    ScriptInput input;
} Trial;

static void inspect(void *state) {
    const Trial *trial = state;
    Script script =
        script_read(trial->context, &(ScriptRequest){.inputs = &trial->input, .input_count = 1, .inspecting = true});
    script_print(trial->context, script.module);
}

static void lower(void *state) {
    const Trial *trial = state;
    Script script = script_read(trial->context, &(ScriptRequest){.inputs = &trial->input, .input_count = 1});
    trial->context->verifies = true;
    VERIFIED(to_kernel_form(trial->context, VERIFIED(script.module), RAISE_LOOPS));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Diagnostics *diagnostics = diagnostics_create(arena_create());
    Trial trial = {context_create(diagnostics), {.path = "input", .text = {size ? (const char *)data : "", size}}};
    if (diagnostics_protect(diagnostics, inspect, &trial))
        diagnostics_protect(diagnostics, lower, &trial);
    arena_destroy(diagnostics->arena);
    return 0;
}
