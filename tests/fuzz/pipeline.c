/* A libFuzzer target for all that lies behind the readers: kernel form, the planner, host code, schedules,
 * lowering, the C emitter and `tenon opt`. It stops where LLVM or a C compiler would begin. */
#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "core/plan/plan.h"
#include "core/script/print.h"
#include "core/script/read.h"
#include "core/support/format.h"
#include "targets/lower/lower.h"
#include "targets/module.h"
#include "tests/fuzz/onnx.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const Target TARGETS[] = {
    {TARGET_LLVM, "x86_64-linux-gnu", .cpu = "x86-64-v4"},
    {TARGET_LLVM, "x86_64-linux-gnu", .cpu = "x86-64-v3"},
    {TARGET_LLVM, "x86_64-linux-gnu", .cpu = "x86-64", .checked = true},
    {TARGET_LLVM, "aarch64-linux-gnu", .cpu = NULL},
    {TARGET_C, "x86_64-linux-gnu", .cpu = "x86-64"},
    {TARGET_CUDA, "x86_64-linux-gnu", .cpu = "x86-64", .cuda_architectures = "sm_80"},
    {TARGET_CUDA, "x86_64-linux-gnu", .cpu = "x86-64", .cuda_architectures = "sm_90"},
};

typedef struct {
    Context *context;
    ScriptInput input;
    Target target;
} Trial;

static void compile_unit(Context *context, const Target *target, const ProgramUnit *source) {
    Node *function = stream_read(context, source->stream.bytes);
    Unit unit = {VERIFIED(target_legalize(context, target, function)), .symbol = "unit"};
    if (target->kind != TARGET_LLVM) {
        target_generate(context, target, &unit, target->kind == TARGET_C ? OUTPUT_C : OUTPUT_TIR);
    } else {
        Lowering lowering = lowering_for(target, unit.function);
        lower_unit(context, unit.function, unit.symbol, NULL, &lowering);
    }
}

static Node *read_module(Trial *trial, bool inspecting) {
    ScriptRequest request = {.inputs = &trial->input, .input_count = 1, .inspecting = inspecting};
    target_resolve(trial->context->diagnostics, &trial->target);
    bool is_onnx = format_is_onnx(trial->input.text);
    return VERIFIED(is_onnx ? read_onnx_module(trial->context, trial->input.text)
                            : script_read(trial->context, &request).module);
}

static void inspect(void *state) {
    Trial *trial = state;
    Context *context = trial->context;
    Node *module = lower_runtime_builtins(context, legalize_operators(context, read_module(trial, true)));
    module = simplify_statements(context, lower_match_buffers(context, module));
    script_print(context, module);
    module =
        plan_module(context, to_kernel_form(context, module, RAISE_LOOPS), &trial->target.machine, &(Precisions){0});
    script_print(context, module);
    script_print(context, expand_stages(context, module));
}

static void compile(void *state) {
    Trial *trial = state;
    Context *context = trial->context;
    Target *target = &trial->target;
    Node *module = read_module(trial, false);
    target_check(context, target, module);
    module = target_plan(context, target, target_kernel_form(context, target, module), &(Precisions){0});
    Program *program = target_program(context, target, module);
    LIST_FOR_EACH (unit, &program->units)
        compile_unit(context, target, unit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Diagnostics *diagnostics = diagnostics_create(arena_create());
    ScriptInput input = {.path = "input", .text = {size ? (const char *)data : "", size}};
    Trial trial = {context_create(diagnostics), input, TARGETS[size % COUNT_OF(TARGETS)]};
    trial.context->verifies = size % 3; /* What is only inspected may say that it is not well formed. */
    diagnostics_protect(diagnostics, size % 3 ? compile : inspect, &trial);
    arena_destroy(diagnostics->arena);
    return 0;
}

/* Most changes of a byte stop at the parser. These put a word of the same kind in place of another. */
static const char *const KINDS_OF_WORD[] = {
    "0 1 2 3 4 5 7 8 16 17 33 64 100 -1 -2 1000 65536 2147483647 4294967296 1099511627776 9223372036854775807 \"n\"",
    "float32 float16 bfloat16 float64 int8 uint8 int16 int32 uint32 int64 uint64 bool float32x4 int32x4",
    "add subtract multiply divide maximum minimum power floor_divide floor_mod matmul less take outer",
    "sum max min prod mean variance argmax cumsum sort squeeze flip expand_dims",
    "exp sqrt tanh abs negative floor flatten permute_dims nonzero unique zeros_like",
    "range T.serial T.parallel T.vectorized T.unroll",
    "+ - * // % < == << &",
    "True False None",
};

static bool is_word_at(const char *text, size_t at, const char *word) {
    size_t length = strlen(word);
    return !strncmp(text + at, word, length) &&
           (!isalnum((unsigned char)*word) ||
            ((!at || !isalnum((unsigned char)text[at - 1])) && !isalnum((unsigned char)text[at + length])));
}

/* Any number is a word of the first kind. NULL if no word of the kind starts there. */
static const char *word_at(Arena *arena, const char *text, size_t at, const Strings *kind) {
    size_t digits = strspn(text + at, "0123456789");
    const char *number = digits && *kind->items[0] == '0' ? arena_copy(arena, text + at, digits) : NULL;
    if (number)
        return is_word_at(text, at, number) ? number : NULL;
    LIST_FOR_EACH (word, kind)
        if (is_word_at(text, at, *word))
            return *word;
    return NULL;
}

/* Replacing a word everywhere keeps shapes and dtypes in agreement. */
static Bytes replace_word(Arena *arena, const char *text, unsigned *seed) {
    size_t size = strlen(text), choice = (size_t)rand_r(seed) % (2 * COUNT_OF(KINDS_OF_WORD));
    Strings kind = text_split(arena, KINDS_OF_WORD[choice < COUNT_OF(KINDS_OF_WORD) ? choice : choice % 3 / 2], ' ');
    size_t first = size ? (size_t)rand_r(seed) % size : 0;
    const char *old = NULL, *new = kind.items[(size_t)rand_r(seed) % kind.count];
    while (first < size && !(old = word_at(arena, text, first, &kind)))
        first++;
    bool everywhere = rand_r(seed) % 3;
    Text result = {.arena = arena};
    for (size_t at = 0; old && at < size;) {
        bool replaces = everywhere ? is_word_at(text, at, old) : at == first;
        text_print(&result, "%.*s", replaces ? (int)strlen(new) : 1, replaces ? new : text + at);
        at += replaces ? strlen(old) : 1;
    }
    return text_bytes(&result);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    Arena *arena = arena_create();
    Bytes changed = seed % 8 && !format_is_onnx((Bytes){(const char *)data, size})
                        ? replace_word(arena, arena_copy(arena, data, size), &seed)
                        : (Bytes){0};
    bool fits = changed.size && changed.size <= most;
    if (fits)
        memcpy(data, changed.data, changed.size);
    arena_destroy(arena);
    return fits ? changed.size : LLVMFuzzerMutate(data, size, most);
}
