/* A static library is written directly. For a shared one the linker sees only the code and a stand-in for the weights,
 * whose segment is filled in afterwards: `ld` would read them all into memory, and take three times as long. */
#include "driver/link.h"

#include "core/support/process.h"
#include "driver/elf.h"
#include "driver/toolchain.h"
#include "graphgen/task.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>

#define WEIGHTS_SECTION ".tenon.weights"

static const char script[] =
    "SECTIONS { " WEIGHTS_SECTION " ALIGN(. + 0x20000, 0x200000) : { KEEP(*(" WEIGHTS_SECTION ")) } }\n"
    "INSERT BEFORE .comment;\n";

static const char *const linker_options[] = {
    "--eh-frame-hdr", "--hash-style=gnu", "-znoexecstack", "-zrelro",
    "-znow",          "--whole-archive",  "code.a",        "--no-whole-archive"};

Parts parts_create(Arena *arena, const Recipe *recipe) {
    return (Parts){ARENA_NEW(arena, Piece, recipe->units.count), ARENA_NEW(arena, Piece, recipe->weights.count)};
}

Hash link_identity(Diagnostics *diagnostics, const Recipe *recipe, const char *path) {
    Arena *arena = diagnostics->arena;
    Hash identity = hash_combine(recipe_hash(recipe), hash_combine(tenon_identity(), hash_string(path_name(path))));
    const char *linker = recipe->is_shared ? process_find(arena, "ld") : NULL;
    return linker ? hash_combine(identity, file_stamp(linker).hash) : identity;
}

Pieces link_weights(Arena *arena, const Recipe *recipe, const Parts *parts) {
    Pieces block = {0};
    uint64_t size = 0;
    for (size_t i = 0; i < recipe->weights.count; i++) {
        LIST_PUSH(arena, &block, (Piece){.size = recipe->weights.items[i].offset - size});
        LIST_PUSH(arena, &block, parts->weights[i]);
        size = recipe->weights.items[i].offset + parts->weights[i].size;
    }
    LIST_PUSH(arena, &block, (Piece){.size = recipe->weights_bytes - sizeof(Hash) - size});
    LIST_PUSH(arena, &block, (Piece){.data = (const char *)&recipe->weights_hash, .size = sizeof(Hash)});
    return block;
}

const char *link_weights_path(Arena *arena, const Recipe *recipe, const char *path) {
    return *recipe->weights_file ? text_format(arena, "%s/%s", path_folder(arena, path), recipe->weights_file) : NULL;
}

static void add_object(Diagnostics *diagnostics, Members *members, const char *name, Bytes object) {
    Member member = member_of(diagnostics->arena, name, object);
    member.symbols = elf_definitions(diagnostics, name, object);
    LIST_PUSH(diagnostics->arena, members, member);
}

static Members code_members(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts) {
    Members members = {0};
    add_object(diagnostics, &members, "manifest.o", recipe->manifest);
    if (!recipe->is_foreign)
        add_object(diagnostics, &members, "runtime.o", library_runtime_object());
    LIST_FOR_EACH (extra, &recipe->extras)
        add_object(diagnostics, &members, extra->name, member_bytes(extra));
    for (size_t i = 0; i < recipe->units.count; i++) {
        const Piece *part = &parts->units[i];
        Bytes object = part->data ? (Bytes){part->data, part->size} : file_read(diagnostics, part->path);
        add_object(diagnostics, &members, key_name(diagnostics->arena, recipe->units.items[i].key, OBJECT_SUFFIX),
                   object);
    }
    return members;
}

static void add_weights(Arena *arena, Members *members, const Recipe *recipe, const char *section,
                        const Pieces *block) {
    Member member = {"weights.o",
                     .contents = elf_from_data(arena, recipe->machine, section, recipe->weights_symbol, block)};
    LIST_PUSH(arena, &member.symbols, recipe->weights_symbol);
    LIST_PUSH(arena, members, member);
}

/* The C library that Tenon itself runs on, so that linking needs neither a compiler nor development files. */
static const char *system_library(Diagnostics *diagnostics, const char *name) {
    const struct link_map *map;
    void *handle = dlopen(name, RTLD_LAZY);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map))
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot find %s: %s", name, dlerror());
    return map->l_name;
}

static Strings linker_command(Diagnostics *diagnostics, const Recipe *recipe, const char *name) {
    Arena *arena = diagnostics->arena;
    Strings options = {0}, words = compiler_words(arena, *recipe->linker ? recipe->linker : "ld");
    LIST_PUSH(arena, &options, text_format(arena, "-soname=%s", name));
    if (*recipe->weights_symbol)
        LIST_PUSH(arena, &options, "--script=weights.ld");
    for (size_t i = 0; i < COUNT_OF(linker_options); i++)
        LIST_PUSH(arena, &options, linker_options[i]);
    LIST_FOR_EACH (option, &options) {
        if (*recipe->linker)
            LIST_PUSH(arena, &words, "-Xlinker");
        LIST_PUSH(arena, &words, *option);
    }
    LIST_PUSH(arena, &words, *recipe->linker ? "-lm" : system_library(diagnostics, LIBM_SO));
    LIST_PUSH(arena, &words, *recipe->linker ? "-pthread" : system_library(diagnostics, LIBC_SO));
    LIST_PUSH(arena, &words, "-shared");
    LIST_PUSH(arena, &words, "-o");
    LIST_PUSH(arena, &words, "code.so");
    LIST_PUSH(arena, &words, NULL);
    return words;
}

static Bytes run_linker(Diagnostics *diagnostics, const Recipe *recipe, const Members *members, const char *name,
                        const char *folder) {
    Arena *arena = diagnostics->arena;
    const char *scratch = folder_create_scratch(diagnostics, folder);
    archive_write(diagnostics, text_format(arena, "%s/code.a", scratch), members);
    if (*recipe->weights_symbol)
        file_write(diagnostics, text_format(arena, "%s/weights.ld", scratch), (Bytes){script, sizeof script - 1});
    process_check_in(diagnostics, scratch, linker_command(diagnostics, recipe, name).items);
    return file_read(diagnostics, text_format(arena, "%s/code.so", scratch));
}

Pieces link_library(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, const char *path,
                    const char *folder) {
    Arena *arena = diagnostics->arena;
    Members members = code_members(diagnostics, recipe, parts);
    bool embeds = *recipe->weights_symbol;
    Pieces block = embeds ? link_weights(arena, recipe, parts) : (Pieces){0}, stand_in = {&(Piece){.size = 1}, 1, 1};
    if (embeds)
        add_weights(arena, &members, recipe, recipe->is_shared ? WEIGHTS_SECTION : ".lrodata",
                    recipe->is_shared ? &stand_in : &block);
    if (!recipe->is_shared)
        return archive_pieces(diagnostics, &members);
    Bytes code = run_linker(diagnostics, recipe, &members, path_name(path), folder);
    return embeds ? elf_fill_segment(diagnostics, code, WEIGHTS_SECTION, &block) : member_of(arena, "", code).contents;
}
