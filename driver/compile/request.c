#include "driver/compile/request.h"

#include "core/support/format.h"
#include "driver/toolchain.h"
#include "targets/cuda/cuda.h"

#include <ctype.h>
#include <string.h>

/* Where `.so` or `.so.1.2` starts, or NULL. */
static const char *shared_suffix(const char *path) {
    for (const char *suffix = path_name(path); (suffix = strstr(suffix, ".so")); suffix++)
        if (!suffix[3 + strspn(suffix + 3, ".0123456789")])
            return suffix;
    return NULL;
}

bool is_shared_library(const char *path) {
    return shared_suffix(path);
}

const char *request_library(const Command *command) {
    const char *path = command_required(command, OPTION_OUTPUT);
    if (!is_shared_library(path) && !text_ends_with(path, ".a"))
        command_misused(command, "-o names a library such as libmodel.so or libmodel.a, not '%s'", path);
    return path;
}

static void read_names(Request *request, const char *library) {
    Command *command = request->command;
    const char *start = request->library = path_name(library);
    const char *end = (request->is_shared = is_shared_library(start)) ? shared_suffix(start) : strrchr(start, '.');
    end = end ? end : strchr(start, '\0');
    if (text_starts_with(start, "lib") && end > start + 3)
        start += 3;
    request->name = arena_copy(command->arena, start, (size_t)(end - start));
    const char *chosen = command_option(command, OPTION_PREFIX);
    const char *identifier = text_identifier(command->arena, chosen ? chosen : request->name);
    request->prefix =
        isalpha((unsigned char)*identifier) ? identifier : text_format(command->arena, "model%s", identifier);
    if (chosen && strcmp(chosen, request->prefix) != 0)
        command_misused(command, "--prefix must be a C identifier that starts with a letter, not '%s'", chosen);
}

static void read_targets(Request *request) {
    Command *command = request->command;
    Target target = {.triple = command_option(command, OPTION_TRIPLE),
                     .cuda_architectures = command_option(command, OPTION_CUDA_ARCH),
                     .checked = command_option(command, OPTION_CHECKED),
                     .debug = command_option(command, OPTION_DEBUG),
                     .plain = command_option(command, OPTION_PLAIN)};
    const char *kind = command_option(command, OPTION_TARGET), *list = command_option(command, OPTION_CPU);
    const char *emit = command_option(command, OPTION_EMIT);
    if (!kind && emit)
        kind = !strcmp(emit, "c") ? "c" : !strcmp(emit, "ptx") ? "cuda" : NULL;
    if (kind && !target_kind_parse(kind, &target.kind))
        command_misused(command, "--target is llvm, c or cuda, not '%s'", kind);
    Strings cpus = text_split(command->arena, list ? list : "", ',');
    LIST_FOR_EACH (cpu, &cpus) {
        Target variant = target;
        variant.cpu = list ? *cpu : NULL;
        target_resolve(command->diagnostics, &variant);
        LIST_PUSH(command->arena, &request->targets, variant);
    }
    if (!emit && (target.kind == TARGET_C || target_is_foreign(request->targets.items))) {
        request->compiler =
            compiler_find(command->diagnostics, request->targets.items, command_option(command, OPTION_CC));
        request->compiler_identity = compiler_identity(command->diagnostics, request->compiler);
    }
    if (!emit && target.kind == TARGET_CUDA)
        request->toolkit_identity = cuda_toolkit_identity(command->diagnostics);
}

static void read_module_options(Request *request) {
    Command *command = request->command;
    LIST_FOR_EACH (word, &command->options[OPTION_DIM]) {
        ScriptDim dim;
        if (!script_dim(command->arena, *word, &dim))
            command_misused(command, "--dim is NAME=N or NAME=LOW..HIGH, not '%s'", *word);
        LIST_PUSH(command->arena, &request->dims, dim);
    }
    const char *weights = command_option(command, OPTION_WEIGHTS);
    request->has_external_weights = weights && !strcmp(weights, "external");
    if (weights && !request->has_external_weights && strcmp(weights, "embedded") != 0)
        command_misused(command, "--weights is embedded or external, not '%s'", weights);
}

static void protect_input(const Command *command, const char *path) {
    static const Option outputs[] = {OPTION_OUTPUT, OPTION_REPORT, OPTION_TRACE};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        const char *output = command_option(command, outputs[i]);
        if (output && file_exists(output) && hash_equal(file_stamp(output).hash, file_stamp(path).hash))
            command_misused(command, "'%s' is an input, and would be overwritten; name another output", output);
    }
}

Request *request_create(Command *command, const char *const *files, size_t file_count, const char *library) {
    Request *request = ARENA_NEW(command->arena, Request, 1);
    *request = (Request){command, .compiler_identity = "", .toolkit_identity = ""};
    read_names(request, library);
    read_module_options(request);
    read_targets(request);
    for (size_t i = 0; i < file_count; i++) {
        ScriptInput input = script_input(command->arena, files[i]);
        input.text = format_read_script(command->diagnostics, input.path);
        protect_input(command, input.path);
        LIST_PUSH(command->arena, &request->inputs, input);
    }
    LIST_FOR_EACH (path, &command->options[OPTION_PARAMS])
        protect_input(command, *path);
    return request;
}

const char *request_header(const Request *request, const char *beside) {
    Arena *arena = request->command->arena;
    return text_format(arena, "%s/%s.h", path_folder(arena, beside), request->name);
}

static void note(Text *text, const char *string) {
    text_print(text, "%zu:%s", string ? strlen(string) + 1 : 0, string ? string : "");
}

Hash request_hash(const Request *request) {
    Command *command = request->command;
    Text text = {.arena = command->arena};
    LIST_FOR_EACH (input, &request->inputs) {
        note(&text, input->path);
        note(&text, input->part);
        note(&text, input->entry);
        note(&text, hash_digits(hash_bytes(input->text.data, input->text.size)).text);
    }
    LIST_FOR_EACH (target, &request->targets)
        note(&text, target_identity(command->arena, target));
    for (Option option = 0; option < OPTION_COUNT; option++) {
        note(&text, NULL);
        if (command_option_group(option) & (TAKES_TARGET | TAKES_MODULE | TAKES_DUMP))
            LIST_FOR_EACH (value, &command->options[option])
                note(&text, *value);
    }
    note(&text, command_option(command, OPTION_DUMP) ? request_entry(command) : NULL);
    note(&text, request->compiler);
    note(&text, request->compiler_identity);
    note(&text, request->toolkit_identity);
    note(&text, request->library);
    return hash_combine(hash_combine(tenon_identity(), request->params.hash), hash_bytes(text.data, text.size));
}

const char *request_entry(const Command *command) {
    const char *entry = command_option(command, OPTION_ENTRY);
    return entry ? entry : "main";
}
