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

/* The program itself comes first. Its notes hold the linker's hash of the whole file. */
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

/* Toolchains are named without the parts that LLVM adds to a triple. */
static const char *cross_compiler(Arena *arena, const char *triple) {
    Text name = {.arena = arena};
    Strings parts = text_split(arena, triple, '-');
    LIST_FOR_EACH (part, &parts)
        if (strcmp(*part, "unknown") != 0 && strcmp(*part, "pc") != 0)
            text_print(&name, "%s-", *part);
    text_append(&name, "gcc");
    return name.data;
}

const char *compiler_find(Diagnostics *diagnostics, const Target *target, const char *chosen) {
    Arena *arena = diagnostics->arena;
    const char *command = chosen ? chosen : getenv("CC");
    if (!chosen && target_is_foreign(target))
        command = cross_compiler(arena, target->triple);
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

/* The first line that the compiler prints when it is given one more option. */
static const char *ask_compiler(Diagnostics *diagnostics, const char *command, const char *option) {
    Strings words = compiler_words(diagnostics->arena, command);
    LIST_PUSH(diagnostics->arena, &words, option);
    LIST_PUSH(diagnostics->arena, &words, NULL);
    const char *answer = process_check(diagnostics, words.items);
    return arena_copy(diagnostics->arena, answer, strcspn(answer, "\n"));
}

void compiler_check_triple(Diagnostics *diagnostics, const char *command, const Target *target) {
    const char *triple = ask_compiler(diagnostics, command, "-dumpmachine");
    Target own = {.triple = triple, .is_cross = true};
    target_resolve(diagnostics, &own);
    if (own.architecture != target->architecture)
        diagnostics_fail(diagnostics, NO_LOCATION, "'%s' compiles for another architecture; add --triple %s", command,
                         triple);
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
    Strings rest = compiler_words(arena, text_format(arena, "%s -pipe -c unit.c -o unit.o", options));
    LIST_FOR_EACH (word, &rest)
        LIST_PUSH(arena, &words, *word);
    LIST_PUSH(arena, &words, text_format(arena, "-fdebug-prefix-map=%s=.", scratch));
    LIST_PUSH(arena, &words, NULL);
    process_check_in(diagnostics, scratch, words.items);
    return file_read(diagnostics, path_join(arena, scratch, "unit.o"));
}
