#include "driver/toolchain.h"

#include "core/support/file.h"
#include "core/support/process.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SYSROOT "--sysroot"

/* `dl_iterate_phdr` starts with the program itself, whose notes hold the build ID. Returning 1 stops it there. */
static int hash_notes(struct dl_phdr_info *program, size_t size, void *state) {
    Hash *hash = state;
    (void)size;
    for (const Elf64_Phdr *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum; segment++)
        if (segment->p_type == PT_NOTE) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            *hash = hash_combine(*hash,
                                 hash_bytes((const void *)(program->dlpi_addr + segment->p_vaddr), segment->p_memsz));
    return 1;
}

Hash tenon_identity(void) {
    Hash hash = {0};
    dl_iterate_phdr(hash_notes, &hash);
    return hash;
}

const char *tenon_path(Diagnostics *diagnostics) {
    char path[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", path, sizeof path);
    if (size < 0)
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot find the tenon program by /proc/self/exe: %s",
                         strerror(errno));
    return arena_copy(diagnostics->arena, path, (size_t)size);
}

Strings compiler_words(Arena *arena, const char *command) {
    Strings words = {0};
    if (file_exists(command)) {
        LIST_PUSH(arena, &words, command);
        return words;
    }
    while (*(command += strspn(command, " "))) {
        Text word = {.arena = arena};
        for (; *command && *command != ' '; command++) {
            command += command[0] == '\\' && command[1];
            text_write(&word, command, 1);
        }
        LIST_PUSH(arena, &words, word.data);
    }
    return words;
}

void compiler_add_words(Arena *arena, Strings *words, const char *text) {
    Strings more = compiler_words(arena, text);
    LIST_FOR_EACH (word, &more)
        LIST_PUSH(arena, words, *word);
}

/* The reverse of `compiler_words`. */
static const char *join_words(Arena *arena, const Strings *words) {
    Text command = {.arena = arena};
    LIST_FOR_EACH (word, words) {
        text_append(&command, command.size ? " " : "");
        for (const char *next = *word; *next; next++)
            text_print(&command, strchr(" \\", *next) ? "\\%c" : "%c", *next);
    }
    return command.data;
}

const char *compiler_find(Diagnostics *diagnostics, Platform platform, const char *chosen) {
    Arena *arena = diagnostics->arena;
    const char *command = chosen ? chosen : getenv("CC");
    if (!chosen && platform_is_foreign(platform))
        command = platform_compiler(arena, platform);
    if (!command || !command[strspn(command, " ")])
        command = "cc";
    if (!process_find(arena, compiler_words(arena, command).items[0]))
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "this build needs the C compiler '%s'; install it, or name another with --cc", command);
    return command;
}

/* The word that holds the folder, in `--sysroot=FOLDER` or `--sysroot FOLDER`; or NULL. The last one counts. */
static const char **sysroot_word(const Strings *words) {
    for (size_t i = words->count; i-- > 1;)
        if (text_starts_with(words->items[i], SYSROOT "=") || !strcmp(words->items[i - 1], SYSROOT))
            return &words->items[i];
    return NULL;
}

bool compiler_has_sysroot(Arena *arena, const char *command) {
    Strings words = compiler_words(arena, command);
    return sysroot_word(&words);
}

const char *compiler_anchor(Diagnostics *diagnostics, const char *command) {
    Strings words = compiler_words(diagnostics->arena, command);
    if (strchr(words.items[0], '/'))
        words.items[0] = path_absolute(diagnostics, words.items[0]);
    const char **sysroot = sysroot_word(&words);
    if (sysroot) {
        const char *option = text_starts_with(*sysroot, SYSROOT "=") ? SYSROOT "=" : "";
        *sysroot =
            text_format(diagnostics->arena, "%s%s", option, path_absolute(diagnostics, *sysroot + strlen(option)));
    }
    return join_words(diagnostics->arena, &words);
}

/* The first line that the compiler prints when it is given one more option. It runs in a folder of its own, since
 * `zig cc` leaves an empty `a.o`. */
static const char *ask_compiler(Diagnostics *diagnostics, const char *command, const char *option) {
    Strings words = compiler_words(diagnostics->arena, compiler_anchor(diagnostics, command));
    LIST_PUSH(diagnostics->arena, &words, option);
    LIST_PUSH(diagnostics->arena, &words, NULL);
    const char *answer =
        process_check_in(diagnostics, folder_create_scratch(diagnostics, folder_temporary()), words.items);
    return arena_copy(diagnostics->arena, answer, strcspn(answer, "\n"));
}

/* Objects of one architecture and format link together, whichever C library their compiler has. */
static bool link_together(Platform first, Platform second) {
    return first.architecture == second.architecture && first.system->format == second.system->format;
}

void compiler_require_platform(Diagnostics *diagnostics, const char *command, Platform platform) {
    const char *triple = ask_compiler(diagnostics, command, "-dumpmachine");
    Platform own = platform_find(diagnostics, triple);
    if (!link_together(own, platform) || own.system->suits_gnu_linker != platform.system->suits_gnu_linker)
        diagnostics_fail(diagnostics, NO_LOCATION, "'%s' compiles for another platform; add --triple %s", command,
                         triple);
}

static bool takes_any_target(Diagnostics *diagnostics, const char *command) {
    return !strstr(command, "-target") && strstr(ask_compiler(diagnostics, command, "--version"), "clang");
}

/* A compiler whose own triple is unknown is trusted. */
const char *compiler_aim(Diagnostics *diagnostics, const char *command, Platform platform) {
    Arena *arena = diagnostics->arena;
    const char *triple = ask_compiler(diagnostics, command, "-dumpmachine");
    Platform own;
    if (!platform_parse(arena, triple, &own) || (link_together(own, platform) && own.system == platform.system))
        return command;
    if (takes_any_target(diagnostics, command)) {
        Strings words = compiler_words(arena, command);
        LIST_PUSH(arena, &words, text_format(arena, "--target=%s", platform.triple));
        return join_words(arena, &words);
    }
    if (!link_together(own, platform))
        diagnostics_fail(diagnostics, NO_LOCATION, "'%s' compiles for %s; name a compiler for %s with --cc", command,
                         triple, platform.triple);
    return command;
}

const char *compiler_find_library(Diagnostics *diagnostics, const char *command, const char *name) {
    return ask_compiler(diagnostics, command, text_format(diagnostics->arena, "-print-file-name=%s", name));
}

const char *compiler_identity(Diagnostics *diagnostics, const char *command) {
    Arena *arena = diagnostics->arena;
    Strings words = compiler_words(arena, command);
    Hash program = {0};
    file_digest(process_find(arena, words.items[0]), &program);
    for (size_t i = 1; i < words.count; i++)
        program = hash_combine(program, hash_string(words.items[i]));
    return text_format(arena, "%s (%s)", ask_compiler(diagnostics, command, "--version"), hash_digits(program).text);
}

Bytes compiler_run(Diagnostics *diagnostics, const char *command, const char *options, Bytes source,
                   const char *folder) {
    Arena *arena = diagnostics->arena;
    const char *scratch = folder_create_scratch(diagnostics, folder);
    file_write(diagnostics, path_join(arena, scratch, "unit.c"), source);
    Strings words = compiler_words(arena, compiler_anchor(diagnostics, command));
    compiler_add_words(arena, &words, text_format(arena, "%s -pipe -c unit.c -o unit.o", options));
    LIST_PUSH(arena, &words, text_format(arena, "-fdebug-prefix-map=%s=.", scratch));
    LIST_PUSH(arena, &words, NULL);
    process_check_in(diagnostics, scratch, words.items);
    return file_read(diagnostics, path_join(arena, scratch, "unit.o"));
}
