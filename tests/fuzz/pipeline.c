/* A libFuzzer target for all that lies behind the readers: kernel form, the planner, host code, schedules,
 * lowering, the C emitter and `tenon opt`. It stops where LLVM or a C compiler would begin. */
#include "core/ir/tensor.h"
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
    {TARGET_LLVM, "x86_64-linux-gnu", .cpu = "alderlake"},
    {TARGET_LLVM, "x86_64-linux-gnu", .cpu = "sapphirerapids"},
    {TARGET_LLVM, "aarch64-linux-gnu", .cpu = "neoverse-n1"},
    {TARGET_LLVM, "aarch64-linux-gnu", .cpu = "neoverse-v1"},
    {TARGET_C, "x86_64-linux-gnu", .cpu = "x86-64"},
    {TARGET_CUDA, "x86_64-linux-gnu", .cpu = "x86-64", .cuda_architectures = "sm_80"},
    {TARGET_CUDA, "x86_64-linux-gnu", .cpu = "x86-64", .cuda_architectures = "sm_90"},
};

typedef struct {
    Context *context;
    ScriptInput input;
    Target target;
    Precisions precisions;
    bool binds_weights;
    Node *module;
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

/* A weight of zeros that is taken for a learned one; or NULL if the type's sizes are symbolic or large. */
static Node *weight_for(Context *context, Node *parameter) {
    enum { MOST_ELEMENTS = 1 << 22 };
    Node *type = type_of(context, parameter), *shape = type->kind == NODE_TENSOR_TYPE ? type_shape(type) : NULL;
    Node *count = node_is(shape, NODE_SHAPE) && !shape->variables ? make_product(context, shape) : NULL;
    if (!node_is(count, NODE_INTEGER) || (uint64_t)count->value.integer > MOST_ELEMENTS ||
        !dtype_is_computable(type->dtype))
        return NULL;
    size_t size = (size_t)(count->value.integer * dtype_bytes(type->dtype));
    TensorData data = {{arena_allocate_pages(context->arena, size), size},
                       hash_string(parameter->name),
                       type->dtype,
                       .looks_learned = true,
                       .name = parameter->name};
    NodeValue value = {.tensor = arena_copy(context->arena, &data, sizeof data)};
    return node_create(context, NODE_CONSTANT, DTYPE_VOID, value, NODES(make_tensor_type(context, type->dtype, shape)));
}

/* Much of the planner works only on weights, so each parameter but the first is offered one. */
static void bind_parameters(void *state) {
    Trial *trial = state;
    Context *context = trial->context;
    LIST(Weight) weights = {0};
    NODE_FOR_EACH (definition, trial->module->operands[MODULE_DEFINITIONS]) {
        const Node *function = (*definition)->operands[DEFINITION_FUNCTION];
        const Node *parameters = function->kind == NODE_FUNCTION ? function->operands[FUNCTION_PARAMETERS] : NULL;
        for (size_t i = 1; parameters && i < parameters->count; i++) {
            Node *parameter = parameters->operands[i],
                 *constant = parameter->name ? weight_for(context, parameter) : NULL;
            if (constant)
                LIST_PUSH(context->arena, &weights, (Weight){parameter->name, .constant = constant});
        }
    }
    trial->module = VERIFIED(bind_weights(context, trial->module, LIST_ITEMS(&weights)));
}

static void compile(void *state) {
    Trial *trial = state;
    Context *context = trial->context;
    Target *target = &trial->target;
    trial->module = read_module(trial, false);
    if (trial->binds_weights)
        diagnostics_try(context->diagnostics, bind_parameters, trial);
    Node *module = VERIFIED(expand_sorts(context, trial->module));
    target_check(context, target, module);
    check_dtypes(context, module);
    module = target_plan(context, target, target_kernel_form(context, target, module), &trial->precisions);
    Program *program = target_program(context, target, module);
    LIST_FOR_EACH (unit, &program->units)
        compile_unit(context, target, unit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Diagnostics *diagnostics = diagnostics_create(arena_create());
    ScriptInput input = {.path = "input", .text = {size ? (const char *)data : "", size}};
    /* The size makes the choices, by numbers that have no common factor, so that a file stays a plain model. */
    bool compiles = size % 5;
    Trial trial = {context_create(diagnostics), input, TARGETS[size % COUNT_OF(TARGETS)],
                   .precisions.usual = (Precision)(size % PRECISION_COUNT), .binds_weights = size % 3};
    trial.context->verifies = compiles; /* What is only inspected may say that it is not well formed. */
    diagnostics_protect(diagnostics, compiles ? compile : inspect, &trial);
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
