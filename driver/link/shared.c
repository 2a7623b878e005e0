/* A library for the build machine is linked by `ld` itself, against small stand-ins for the C library (glibc.c). With
 * the real one, `ld` would spend most of its time on unused symbols. Any other is linked by its platform's compiler. */
#include "driver/link/shared.h"

#include "core/support/process.h"
#include "driver/link/elf/elf.h"
#include "driver/link/glibc.h"
#include "driver/link/object.h"
#include "driver/toolchain.h"

#include <string.h>

#define GNU_LINKER "ld.bfd"
#define ARCHIVE "code.a"
#define ENTRIES "entries.o"

/* The linker only makes room for a build ID, since its own hash is slower than Tenon's. */
#define ELF_OPTIONS                                                                                              \
    "--eh-frame-hdr --hash-style=gnu -znoexecstack -zrelro -znow --build-id=0x00000000000000000000000000000000 " \
    "--whole-archive " ARCHIVE " --no-whole-archive"

typedef struct {
    Diagnostics *diagnostics;
    Arena *arena;
    const Recipe *recipe;
    const Members *members;
    const char *name, *scratch;
    Strings words; /* The command. */
} Linker;

/* GNU ld is preferred to whatever `ld` is, since it writes nothing for the room that it reserves. */
static bool has_gnu_linker(Arena *arena) {
    return process_find(arena, GNU_LINKER);
}

Hash shared_linker_identity(Arena *arena) {
    const char *linker = process_find(arena, has_gnu_linker(arena) ? GNU_LINKER : "ld");
    return linker ? file_stamp(linker).hash : (Hash){0};
}

static bool has_compiler(const Linker *linker) {
    return *linker->recipe->compiler;
}

static void add_word(Linker *linker, const char *word) {
    LIST_PUSH(linker->arena, &linker->words, word);
}

static void add_words(Linker *linker, const char *text) {
    compiler_add_words(linker->arena, &linker->words, text);
}

/* An option of the linker itself. */
static void add_option(Linker *linker, const char *option) {
    if (has_compiler(linker))
        add_word(linker, "-Xlinker");
    add_word(linker, option);
}

static void add_options(Linker *linker, Strings options) {
    LIST_FOR_EACH (option, &options)
        add_option(linker, *option);
}

/* The symbols that the code refers to. Weights refer to none. */
static Map needed_symbols(const Linker *linker) {
    Map needed = {.arena = linker->arena};
    LIST_FOR_EACH (member, linker->members)
        if (member->contents.count == 1)
            elf_add_undefined(linker->diagnostics, member->name, member_bytes(member), &needed);
    return needed;
}

static void choose_gnu_linker(Linker *linker) {
    Platform platform = linker->recipe->platform;
    bool suits = platform.system->suits_gnu_linker && platform.architecture == HOST_ARCHITECTURE;
    if (!suits || strstr(linker->recipe->compiler, "-fuse-ld=") || !has_gnu_linker(linker->arena))
        return;
    /* GNU ld's hash tables start large, which takes time, and would grow as needed anyway. */
    add_word(linker, has_compiler(linker) ? "-fuse-ld=bfd" : "--hash-size=251");
}

static void add_elf_inputs(Linker *linker) {
    const Recipe *recipe = linker->recipe;
    Map needed = needed_symbols(linker);
    choose_gnu_linker(linker);
    add_options(linker, text_split(linker->arena, ELF_OPTIONS, ' '));
    add_option(linker, text_format(linker->arena, "-soname=%s", linker->name));
    if (recipe->platform.system->has_glibc && !recipe->is_users_compiler)
        add_options(linker, glibc_write_stubs(linker->diagnostics, recipe, &needed, linker->scratch));
    if (has_compiler(linker) && map_get_string(&needed, "dlopen"))
        add_word(linker, "-ldl");
}

/* Any linker takes from the archive what the entry points lead to, which is all of it. */
static void add_plain_inputs(Linker *linker) {
    const Members *objects = &linker->recipe->objects;
    file_write(linker->diagnostics, path_join(linker->arena, linker->scratch, ENTRIES),
               member_bytes(&objects->items[objects->count - 1]));
    add_words(linker, ENTRIES " " ARCHIVE);
    if (linker->recipe->platform.system->format == FORMAT_MACH_O) {
        add_option(linker, "-install_name");
        add_option(linker, text_format(linker->arena, "@rpath/%s", linker->name));
    }
}

Bytes shared_link(Diagnostics *diagnostics, const Recipe *recipe, const Members *members, const char *name,
                  const char *folder) {
    Arena *arena = diagnostics->arena;
    const System *system = recipe->platform.system;
    Linker linker = {diagnostics, arena, recipe, members, name, .scratch = folder_create_scratch(diagnostics, folder)};
    Pieces archive = object_archive(diagnostics, recipe->platform, members);
    file_write_pieces(diagnostics, path_join(arena, linker.scratch, ARCHIVE), &archive);

    const char *own_linker = has_gnu_linker(arena) ? GNU_LINKER : "ld";
    if (!has_compiler(&linker) && !process_find(arena, own_linker))
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "a shared library needs a linker, and there is no 'ld' in PATH; install the package binutils");
    add_words(&linker, has_compiler(&linker) ? compiler_anchor(diagnostics, recipe->compiler) : own_linker);
    (system->format == FORMAT_ELF ? add_elf_inputs : add_plain_inputs)(&linker);
    add_words(&linker, has_compiler(&linker) ? text_format(arena, "%s %s", system->shared_options, system->libraries)
                                             : "-shared");
    /* Some formats record the name of the file. */
    add_word(&linker, "-o");
    add_word(&linker, text_format(arena, "./out/%s", name));
    add_word(&linker, NULL);
    folder_create(path_join(arena, linker.scratch, "out"));
    process_check_in(diagnostics, linker.scratch, linker.words.items);
    Bytes library = file_read(diagnostics, text_format(arena, "%s/out/%s", linker.scratch, name));

    /* The manifest holds the weights' hash, so the build ID covers them too. */
    return system->format == FORMAT_ELF ? elf_set_build_id(diagnostics, library) : library;
}
