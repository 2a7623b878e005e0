#include "driver/call/call.h"

#include "core/support/spelling.h"
#include "driver/call/emulation.h"
#include "driver/call/transfer.h"
#include "driver/compile/incremental.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Loading */

static void unload(void *handle, size_t size) {
    (void)size;
    dlclose(handle);
}

static _Noreturn void fail_to_load(Diagnostics *diagnostics, const char *path, const char *reason) {
    const char *symbol = strstr(reason, "undefined symbol: ");
    if (symbol)
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "the library calls an external function (%s); link it into a program, or name a library "
                         "that has it in LD_PRELOAD",
                         symbol);
    /* The loader passes over a library for another architecture as if it were not there. */
    if (text_starts_with(reason, path) && text_ends_with(reason, strerror(ENOENT)) && file_exists(path))
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot load %s: it was built for another architecture", path);
    diagnostics_fail(diagnostics, NO_LOCATION, "cannot load %s", reason);
}

/* For a path that it has loaded, the loader gives the same library again, though a build may have replaced the file.
 * Such a path gets another spelling: /a/libm.so becomes /./a/libm.so. */
static const char *unloaded_name(Arena *arena, const char *absolute) {
    void *known = dlopen(absolute, RTLD_LAZY | RTLD_NOLOAD);
    if (known)
        dlclose(known);
    return known ? text_format(arena, "/.%s", absolute) : absolute;
}

static const TenonLibrary *load(Command *command, const char *path) {
    const char *absolute = unloaded_name(command->arena, path_absolute(command->diagnostics, path));
    void *handle = dlopen(absolute, RTLD_NOW);
    if (!handle)
        fail_to_load(command->diagnostics, absolute, dlerror());
    arena_defer(command->arena, unload, handle, 0);
    const TenonLibrary *library = dlsym(handle, TENON_MANIFEST_SYMBOL);
    if (!library || library->version != TENON_MANIFEST_VERSION)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "%s was not built by this version of Tenon", path);
    return library;
}

/* Without --entry or a `main`, a library's only function will do. */
static const TenonFunction *find_entry(Command *command, const TenonVariant *variant) {
    Suggestion suggestion = {.wanted = request_entry(command)};
    Strings names = {0};
    for (int i = 0; i < variant->function_count && variant->functions[i].is_public; i++) {
        if (!strcmp(variant->functions[i].name, suggestion.wanted))
            return &variant->functions[i];
        suggestion_consider(&suggestion, variant->functions[i].name);
        LIST_PUSH(command->arena, &names, variant->functions[i].name);
    }
    if (names.count == 1 && !command_option(command, OPTION_ENTRY))
        return variant->functions;
    diagnostics_fail(command->diagnostics, NO_LOCATION, "%s has no public function '%s'%s%s%s",
                     command->operands.items[0], suggestion.wanted, names.count ? "; choose with --entry from " : "",
                     names_text(command->arena, &names), suggestion_text(command->arena, &suggestion));
}

static void open_library(Call *call, const char *path) {
    Command *command = call->command;
    if (command_option(command, OPTION_DUMP) || command_option(command, OPTION_EMULATOR))
        command_misused(command, "--%s needs the script, not a library",
                        command_option(command, OPTION_DUMP) ? "dump" : "emulator");
    for (Option option = 0; option < OPTION_COUNT; option++)
        if (command_option(command, option) &&
            (command_option_group(option) & (TAKES_TARGET | TAKES_MODULE | TAKES_READ)))
            diagnostics_note(command->diagnostics, NO_LOCATION, "--%s has no effect, since %s is built already",
                             command_option_name(option), path);
    call->library = load(command, path);
}

/* The program that an emulator runs finds the library by its manifest. */
static void prepare_emulation(Command *command) {
    const char *kind = command_option(command, OPTION_TARGET);
    if (command_option(command, OPTION_PROFILE) || (kind && !strcmp(kind, "cuda")))
        command_misused(command, "--emulator goes with neither --profile nor --target cuda");
    LIST_PUSH(command->arena, &command->options[OPTION_EXPORTS], "");
}

static void open_script(Call *call, const char *file) {
    Command *command = call->command;
    if (command_option(command, OPTION_EMULATOR))
        prepare_emulation(command);
    const Build *build = build_run(command, &file, 1, NULL);
    call->emulation = command_option(command, OPTION_EMULATOR) ? emulation_open(command, build) : NULL;
    call->library = call->emulation ? emulation_library(call->emulation) : load(command, build->library);
    call->exposed = build->recipe->exposed;
    build_close(build);
}

/* The signal then takes its usual course, so a core file or a debugger still shows the place. */
static void explain_crash(int number) {
    static const char message[] = "tenon: error: the call crashed on a bad address. If the script has a PrimFunc, "
                                  "build it with --checked to find the line\n";
    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    raise(number);
}

/* A library from 0.1.0 has no room for a seed. One that draws random numbers has. */
static bool draws(const TenonVariant *variant) {
    for (int i = 0; i < variant->function_count; i++)
        for (int j = 0; j < variant->functions[i].step_count; j++)
            if (variant->functions[i].steps[j].action == TENON_ACTION_DRAW)
                return true;
    return false;
}

static uint64_t read_seed(const Command *command) {
    const char *text = command_option(command, OPTION_SEED);
    if (!text)
        return 0;
    errno = 0;
    uint64_t seed = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || errno)
        command_misused(command, "--seed takes an integer from 0 to 2**64 - 1, not '%s'", text);
    return seed;
}

Call *call_open(Command *command) {
    Call *call = ARENA_NEW(command->arena, Call, 1);
    const char *file = command->operands.items[0];
    call->command = command;
    call->seed = read_seed(command);
    (is_shared_library(file) ? open_library : open_script)(call, file);
    if (draws(call->library->variants))
        tenon_set_seed(call->library->state, call->seed);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = explain_crash, .sa_flags = SA_RESETHAND}, NULL);
    call->function = find_entry(command, call->library->variants);
    size_t count = (size_t)call->function->parameter_count + (size_t)call->function->result_count;
    call->words = ARENA_NEW(command->arena, TenonWord, count);
    call->tensors = ARENA_NEW(command->arena, TenonTensor, count);
    call->scalars = ARENA_NEW(command->arena, TenonWord, count);
    return call;
}

/* Results */

void call_invoke(Call *call, TenonTiming *timings) {
    const TenonLibrary *library = call->library;
    if (call->emulation)
        emulation_call(call, 1, 1, 0);
    else if (library->runtime->call(library, (int32_t)(call->function - library->variants->functions), call->words,
                                    NULL, timings))
        diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s", library->runtime->error());
}

/* A vector's lanes become a last dimension. */
static Array copy_tensor(const Call *call, const TenonTensor *tensor) {
    int64_t shape[MAXIMUM_RANK + 1];
    for (int i = 0; i < tensor->ndim; i++)
        shape[i] = tensor->shape[i];
    shape[tensor->ndim] = tensor->dtype.lanes;
    Array array = array_create(call->command->diagnostics, (DataType){tensor->dtype.code, tensor->dtype.bits, 1},
                               tensor->ndim + (tensor->dtype.lanes > 1), shape);
    const char *source = array.bytes.size ? (const char *)tensor->data + tensor->byte_offset : NULL;
    if (source && tensor->device.device_type > TENON_CPU)
        transfer_to_host(call->command->diagnostics, call->library->accelerator, (char *)array.bytes.data, source,
                         array.bytes.size);
    else if (source)
        memcpy((char *)array.bytes.data, source, array.bytes.size);
    return array;
}

static Array copy_scalar(const Call *call, int index) {
    Array array = array_create(call->command->diagnostics, spec_dtype(&call->function->specs[index]), 0, NULL);
    if (dtype_is_float(array.dtype))
        array_set_real(&array, 0, call->scalars[index].real);
    else
        array_set_integer(&array, 0, call->scalars[index].integer);
    return array;
}

Arrays call_results(Call *call) {
    const TenonFunction *function = call->function;
    Arrays results = {0};
    for (int i = function->is_kernel ? 0 : function->parameter_count;
         i < function->parameter_count + function->result_count; i++) {
        if (function->specs[i].kind != TENON_KIND_SCALAR)
            LIST_PUSH(call->command->arena, &results, copy_tensor(call, &call->tensors[i]));
        else if (i >= function->parameter_count)
            LIST_PUSH(call->command->arena, &results, copy_scalar(call, i));
    }
    return results;
}

void call_release(Call *call) {
    const TenonFunction *function = call->function;
    for (int i = function->parameter_count; i < function->parameter_count + function->result_count; i++) {
        if (!call->emulation)
            call->library->runtime->release(&call->tensors[i]);
        call->tensors[i] = (TenonTensor){0};
    }
}

Arrays call_for_results(Call *call) {
    call_invoke(call, NULL);
    Arrays results = call_results(call);
    call_release(call);
    return results;
}
