/* A libFuzzer target for files of precisions. The choices in one that is accepted must survive being written again. */
#include "driver/compile/precision_file.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Diagnostics *diagnostics;
    Bytes text;
    PrecisionOption option;
} PrecisionTrial;

static void parse(void *state) {
    PrecisionTrial *trial = state;
    trial->option.precisions.chosen.arena = trial->diagnostics->arena;
    precision_file_parse(trial->diagnostics, "input", trial->text, &trial->option);
}

static Bytes print(Arena *arena, const PrecisionOption *option) {
    Text file = {.arena = arena};
    precision_file_print_default(&file, option->precisions.usual);
    LIST_FOR_EACH (line, &option->lines)
        precision_file_print_choice(&file, line->precision, line->name);
    return text_bytes(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena *arena = arena_create();
    PrecisionTrial first = {diagnostics_create(arena), .text = {arena_copy(arena, data, size), size}};
    if (diagnostics_protect(first.diagnostics, parse, &first)) {
        PrecisionTrial second = {first.diagnostics, .text = print(arena, &first.option)};
        if (!diagnostics_protect(second.diagnostics, parse, &second) ||
            strcmp(print(arena, &second.option).data, second.text.data) != 0)
            abort();
    }
    arena_destroy(arena);
    return 0;
}
