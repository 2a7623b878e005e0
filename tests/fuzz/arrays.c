/* A libFuzzer target for the .npy and .safetensors readers. An array that is accepted must be readable to its end. */
#include "driver/arrays/array.h"

typedef struct {
    Diagnostics *diagnostics;
    Bytes input;
} Trial;

static void read_npy(void *state) {
    const Trial *trial = state;
    Array array = npy_parse(trial->diagnostics, "input", trial->input);
    array_text(trial->diagnostics->arena, &array);
}

static void read_safetensors(void *state) {
    const Trial *trial = state;
    NamedArrays arrays = safetensors_parse(trial->diagnostics, "input", trial->input);
    LIST_FOR_EACH (named, &arrays)
        if (dtype_is_computable(named->array.dtype))
            array_text(trial->diagnostics->arena, &named->array);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Trial trial = {diagnostics_create(arena_create()), {(const char *)data, size}};
    diagnostics_protect(trial.diagnostics, read_npy, &trial);
    diagnostics_protect(trial.diagnostics, read_safetensors, &trial);
    arena_destroy(trial.diagnostics->arena);
    return 0;
}
