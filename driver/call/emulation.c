#include "driver/call/emulation.h"

#include "core/support/process.h"
#include "driver/compile/incremental.h"
#include "driver/toolchain.h"

#include <stdio.h>
#include <string.h>

/* A request is the program's standard input, and an answer is the end of its standard output. Both are 64-bit words
 * and counted bytes, in the order that targets/runtime/guest.c reads and writes them. */
struct Emulation {
    Diagnostics *diagnostics;
    Arena *arena;
    const char *folder; /* The program's, where it runs. */
    Strings command;
};

static const char *in_folder(const Emulation *emulation, const char *name) {
    return path_join(emulation->arena, emulation->folder, name);
}

static void copy_in(const Emulation *emulation, const char *path, const char *name) {
    Pieces whole = {&(Piece){.path = path, .size = file_stamp(path).size}, 1, 1};
    file_write_pieces(emulation->diagnostics, in_folder(emulation, name), &whole);
}

static void link_program(const Emulation *emulation, const Build *build, const char *program) {
    Diagnostics *diagnostics = emulation->diagnostics;
    Platform platform = build->recipe->platform;
    const char *compiler =
        build->request->compiler ? build->request->compiler : compiler_find(diagnostics, platform, NULL);
    Strings words = compiler_words(emulation->arena, compiler_anchor(diagnostics, compiler));
    compiler_add_words(emulation->arena, &words, "-xc guest.c -xnone");
    LIST_PUSH(emulation->arena, &words, path_absolute(diagnostics, build->library));
    compiler_add_words(emulation->arena, &words,
                       text_format(emulation->arena, "%s -o %s", platform.system->libraries, program));
    LIST_PUSH(emulation->arena, &words, NULL);
    file_write(diagnostics, in_folder(emulation, "guest.c"), library_guest_source());
    process_check_in(diagnostics, emulation->folder, words.items);
}

Emulation *emulation_open(Command *command, const Build *build) {
    Diagnostics *diagnostics = command->diagnostics;
    Arena *arena = command->arena;
    Emulation *emulation = ARENA_NEW(arena, Emulation, 1);
    *emulation =
        (Emulation){diagnostics, arena, folder_create_scratch(diagnostics, folder_temporary()),
                    compiler_words(arena, compiler_anchor(diagnostics, command_option(command, OPTION_EMULATOR)))};
    const char *program = text_format(arena, "./guest%s", build->recipe->platform.system->program_suffix);
    const char *weights = link_weights_path(arena, build->recipe, build->library);
    LIST_PUSH(arena, &emulation->command, program);
    LIST_PUSH(arena, &emulation->command, NULL);
    link_program(emulation, build, program);
    if (weights)
        copy_in(emulation, weights, build->recipe->weights_file);
    return emulation;
}

/* Requests and answers */

typedef struct {
    const Emulation *emulation;
    Bytes rest;
} Answer;

static void put_word(Text *request, int64_t word) {
    text_write(request, &word, sizeof word);
}

static void put_bytes(Text *request, const void *bytes, size_t size) {
    put_word(request, (int64_t)size);
    text_write(request, bytes, size);
}

static _Noreturn void refuse_answer(const Emulation *emulation) {
    diagnostics_fail(emulation->diagnostics, NO_LOCATION,
                     "%s did not run the program, or did not pass its standard input and output on as they are",
                     emulation->command.items[0]);
}

/* A copy, which is aligned and has a zero byte after it. */
static void *take(Answer *answer, uint64_t size) {
    if (size > answer->rest.size)
        refuse_answer(answer->emulation);
    answer->rest = (Bytes){answer->rest.data + size, answer->rest.size - size};
    return arena_copy(answer->emulation->arena, answer->rest.data - size, size);
}

static int64_t take_word(Answer *answer) {
    return *(const int64_t *)take(answer, sizeof(int64_t));
}

static void *take_bytes(Answer *answer) {
    return take(answer, (uint64_t)take_word(answer));
}

/* What the library has printed comes first, and is passed on. */
static Answer split_output(const Emulation *emulation, Bytes output) {
    uint64_t size = UINT64_MAX;
    if (output.size >= sizeof size)
        memcpy(&size, output.data + (output.size -= sizeof size), sizeof size);
    if (size > output.size)
        refuse_answer(emulation);
    fwrite(output.data, 1, output.size - size, stdout);
    return (Answer){emulation, {output.data + output.size - size, size}};
}

/* The streams are files, since an emulator may leave a server behind that would hold a pipe open. */
static Answer ask(const Emulation *emulation, const Text *request) {
    Diagnostics *diagnostics = emulation->diagnostics;
    Process process = {
        emulation->command.items, emulation->folder,
        .streams = {in_folder(emulation, "request"), in_folder(emulation, "answer"), in_folder(emulation, "errors")}};
    file_write(diagnostics, process.streams[0], text_bytes(request));
    int status = process_run(diagnostics, &process, &(Text){.arena = emulation->arena});
    if (status) {
        Bytes errors = file_read(diagnostics, process.streams[2]);
        diagnostics_fail_quoting(diagnostics, NO_LOCATION, errors.data, "%s failed with status %d%s",
                                 process.arguments[0], status, errors.size ? ":" : "");
    }
    return split_output(emulation, file_read(diagnostics, process.streams[1]));
}

/* The manifest */

static void take_function(Answer *answer, TenonFunction *function) {
    *function = (TenonFunction){take_bytes(answer), .is_public = true};
    function->is_kernel = (int32_t)take_word(answer);
    function->parameter_count = (int32_t)take_word(answer);
    function->result_count = (int32_t)take_word(answer);
    size_t count = (size_t)function->parameter_count + (size_t)function->result_count;
    TenonSpec *specs = ARENA_NEW(answer->emulation->arena, TenonSpec, count);
    for (TenonSpec *spec = specs; spec < specs + count; spec++) {
        spec->name = take_bytes(answer);
        spec->kind = (int32_t)take_word(answer);
        spec->dtype = (int32_t)take_word(answer);
        spec->rank = (int32_t)take_word(answer);
        spec->sizes = take_bytes(answer);
    }
    function->specs = specs;
}

const TenonLibrary *emulation_library(const Emulation *emulation) {
    Arena *arena = emulation->arena;
    Text request = {.arena = arena};
    put_word(&request, -1);
    Answer answer = ask(emulation, &request);
    int32_t count = (int32_t)take_word(&answer);
    TenonFunction *functions = ARENA_NEW(arena, TenonFunction, count);
    for (int32_t i = 0; i < count; i++)
        take_function(&answer, &functions[i]);
    TenonVariant variant = {.functions = functions, .function_count = count};
    TenonLibrary library = {.variants = arena_copy(arena, &variant, sizeof variant)};
    return arena_copy(arena, &library, sizeof library);
}

/* Calls */

static void put_tensor(Text *request, const TenonTensor *tensor) {
    int64_t dtype = 0, size = (int64_t)tensor->dtype.bits / 8 * tensor->dtype.lanes;
    memcpy(&dtype, &tensor->dtype, sizeof tensor->dtype);
    for (int i = 0; i < tensor->ndim; i++)
        size *= tensor->shape[i];
    put_word(request, tensor->ndim);
    put_word(request, dtype);
    put_bytes(request, tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
    put_bytes(request, tensor->data, (size_t)size);
}

static TenonTensor take_tensor(Answer *answer) {
    TenonTensor tensor = tenon_tensor(NULL, 0, 0, (int)take_word(answer), NULL);
    memcpy(&tensor.dtype, take(answer, sizeof(int64_t)), sizeof tensor.dtype);
    tensor.shape = take_bytes(answer);
    tensor.data = take_bytes(answer);
    return tensor;
}

static void put_arguments(Text *request, const Call *call) {
    for (int i = 0; i < call->function->parameter_count; i++)
        if (call->function->specs[i].kind == TENON_KIND_SCALAR)
            put_word(request, call->words[i].integer);
        else
            put_tensor(request, &call->tensors[i]);
}

static void take_results(Answer *answer, Call *call) {
    const TenonFunction *function = call->function;
    for (int i = function->is_kernel ? 0 : function->parameter_count;
         i < function->parameter_count + function->result_count; i++)
        if (function->specs[i].kind == TENON_KIND_SCALAR)
            call->scalars[i].integer = take_word(answer);
        else
            call->tensors[i] = take_tensor(answer);
}

Times emulation_call(Call *call, size_t fewest, size_t most, double seconds) {
    Text request = {.arena = call->command->arena};
    put_word(&request, call->function - call->library->variants->functions);
    put_word(&request, (int64_t)call->seed);
    put_word(&request, (int64_t)fewest);
    put_word(&request, (int64_t)most);
    text_write(&request, &seconds, sizeof seconds);
    put_arguments(&request, call);
    Answer answer = ask(call->emulation, &request);
    const char *failure = take_bytes(&answer);
    if (*failure)
        diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s", failure);
    size_t size = (size_t)take_word(&answer);
    Times times = {take(&answer, size), size / sizeof(double), size / sizeof(double)};
    take_results(&answer, call);
    return times;
}
