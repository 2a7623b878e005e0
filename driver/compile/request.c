#include "driver/compile/request.h"

#include "core/plan/product/dot.h"
#include "driver/toolchain.h"
#include "targets/module.h"

#include <ctype.h>
#include <string.h>

bool is_shared_library(const char *path) {
    return platform_shared_suffix_in(path);
}

const char *request_library(const Command *command) {
    const char *path = command_required(command, OPTION_OUTPUT);
    if (!is_shared_library(path) && !text_ends_with(path, ".a") && !text_ends_with(path, ".lib"))
        command_misused(command, "-o names a library such as libmodel.so or libmodel.a, not '%s'", path);
    return path;
}

/* The NAME in `libNAME.so`, `libNAME.a` or `NAME.c`. */
static const char *name_in(Arena *arena, const char *file) {
    const char *end = is_shared_library(file) ? platform_shared_suffix_in(file) : strrchr(file, '.');
    const char *stem = end ? arena_copy(arena, file, (size_t)(end - file)) : file;
    return text_starts_with(stem, "lib") && strcmp(stem, "lib") != 0 ? stem + strlen("lib") : stem;
}

static const char *choose_prefix(const Command *command, const char *name) {
    const char *chosen = command_option(command, OPTION_PREFIX);
    const char *prefix = text_identifier(command->arena, chosen ? chosen : name);
    if (!isalpha((unsigned char)*prefix))
        prefix = text_format(command->arena, "model%s", prefix);
    if (chosen && strcmp(chosen, prefix) != 0)
        command_misused(command, "--prefix must be a C identifier that starts with a letter, not '%s'", chosen);
    return prefix;
}

static void read_names(Request *request, const char *library) {
    request->library = path_name(library);
    request->is_shared = is_shared_library(library);
    request->name = name_in(request->command->arena, request->library);
    request->prefix = choose_prefix(request->command, request->name);
}

/* The CPUs of one library share its weights, so each plans them for what all have in common. */
static void share_weights(Arena *arena, Request *request) {
    Machine *common = arena_copy(arena, &request->targets.items->machine, sizeof *common);
    LIST_FOR_EACH (target, &request->targets) {
        *common = machine_in_common(common, &target->machine);
        target->machine.common = common;
    }
}

static void read_targets(Request *request) {
    Command *command = request->command;
    Target target = {.triple = command_option(command, OPTION_TRIPLE),
                     .cuda_architectures = command_option(command, OPTION_CUDA_ARCH),
                     .checked = command_option(command, OPTION_CHECKED),
                     .checked_all = command_option(command, OPTION_CHECKED_ALL),
                     .debug = command_option(command, OPTION_DEBUG),
                     .plain = command_option(command, OPTION_PLAIN)};
    const char *kind = command_option(command, OPTION_TARGET), *list = command_option(command, OPTION_CPU);
    if (kind && !target_kind_parse(kind, &target.kind))
        command_misused(command, "--target is llvm, c or cuda, not '%s'", kind);
    const char *compiler = command_option(command, OPTION_CC);
    target.is_cross = target.triple || (compiler && compiler_has_sysroot(command->arena, compiler));
    Strings cpus = text_split(command->arena, list ? list : "", ',');
    LIST_FOR_EACH (cpu, &cpus) {
        Target variant = target;
        variant.cpu = list ? *cpu : NULL;
        target_resolve(command->diagnostics, &variant);
        LIST_PUSH(command->arena, &request->targets, variant);
    }
    if (cpus.count > 1)
        share_weights(command->arena, request);
}

static void check_suffix(const Request *request) {
    Platform platform = request->targets.items->platform;
    const char *suffix = platform_shared_suffix_in(request->library), *wanted = platform.system->shared_suffix;
    if (suffix && !text_starts_with(suffix, wanted))
        command_misused(request->command,
                        "a library for %s has a name such as libmodel%s or libmodel.a. Name the system with --triple, "
                        "and to call its code here add --emulator",
                        platform.triple, wanted);
}

static void find_tools(Request *request) {
    Diagnostics *diagnostics = request->command->diagnostics;
    const Target *target = request->targets.items;
    const char *chosen = command_option(request->command, OPTION_CC);
    request->compiles_runtime = chosen || platform_is_foreign(target->platform);
    if (target->kind == TARGET_C || request->compiles_runtime) {
        request->compiler = compiler_find(diagnostics, target->platform, chosen);
        if (chosen && !command_option(request->command, OPTION_TRIPLE))
            compiler_require_platform(diagnostics, chosen, target->platform);
        else if (request->compiles_runtime)
            request->compiler = compiler_aim(diagnostics, request->compiler, target->platform);
        request->compiler_identity = compiler_identity(diagnostics, request->compiler);
    }
    request->toolkit_identity = target_toolkit_identity(diagnostics, target);
}

static void read_module_options(Request *request) {
    Command *command = request->command;
    const char *weights = command_option(command, OPTION_WEIGHTS);
    request->has_external_weights = weights && (!strcmp(weights, "external") || !strcmp(weights, "replaceable"));
    if (weights && !request->has_external_weights && strcmp(weights, "embedded") != 0)
        command_misused(command, "--weights is embedded, external or replaceable, not '%s'", weights);
}

Request *request_create(Command *command, const char *const *files, size_t file_count, const char *library) {
    Request *request = ARENA_NEW(command->arena, Request, 1);
    *request = (Request){command, .compiler_identity = "", .toolkit_identity = ""};
    read_names(request, library);
    read_module_options(request);
    read_targets(request);
    check_suffix(request);
    request->precision = precision_option_read(command);
    if (!command_option(command, OPTION_EMIT))
        find_tools(request);
    request->sources = sources_open(command, files, file_count);
    return request;
}

const char *request_header(const Request *request, const char *beside) {
    Arena *arena = request->command->arena;
    return text_format(arena, "%s/%s.h", path_folder(arena, beside), request->name);
}

/* Appends a string after its length, so that no two lists of strings give the same text. */
static void note(Text *text, const char *string) {
    text_print(text, "%zu:%s", string ? strlen(string) + 1 : 0, string ? string : "");
}

Hash request_hash_without_weights(const Request *request) {
    Command *command = request->command;
    Text text = {.arena = command->arena};
    LIST_FOR_EACH (target, &request->targets)
        note(&text, target_identity(command->arena, target));
    for (Option option = 0; option < OPTION_COUNT; option++) {
        note(&text, NULL);
        if (option == OPTION_PRECISION)
            note(&text, request->precision->identity);
        else if (command_option_group(option) & (TAKES_TARGET | TAKES_MODULE | TAKES_READ | TAKES_DUMP))
            LIST_FOR_EACH (value, &command->options[option])
                note(&text, *value);
    }
    note(&text, command_option(command, OPTION_DUMP) ? request_entry(command) : NULL);
    note(&text, request->compiler);
    note(&text, request->compiler_identity);
    note(&text, request->toolkit_identity);
    note(&text, request->library);
    note(&text, hash_digits(sources_hash(request->sources)).text);
    return hash_combine(tenon_identity(), hash_bytes(text.data, text.size));
}

Hash request_hash(const Request *request) {
    return hash_combine(request_hash_without_weights(request), request->sources->inventory.hash);
}

const char *request_entry(const Command *command) {
    const char *entry = command_option(command, OPTION_ENTRY);
    return entry ? entry : "main";
}
