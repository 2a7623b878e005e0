/* A static library is written directly. For a shared one, `ld` sees the code and only stand-ins for the rest: it would
 * spend most of its time on the C library's unused symbols, and would read all the weights into memory. Their segment
 * is filled in afterwards. */
#include "driver/link/link.h"

#include "core/support/process.h"
#include "driver/link/elf.h"
#include "driver/link/glibc.h"
#include "driver/toolchain.h"
#include "graphgen/task.h"

#include <elf.h>
#include <string.h>

#ifdef __x86_64__
#define HOST_MACHINE EM_X86_64
#else
#define HOST_MACHINE EM_AARCH64
#endif

#define GNU_LINKER "ld.bfd"
#define WEIGHTS_SECTION ".tenon.weights"

/* The weights get a segment of their own: the last, on a boundary of huge pages, and more than any page from the rest.
 * In GNU ld, `.` has gone back to 0 by the place where this is inserted. Naming `.bss` here would make it the first
 * section in the file's table, which patchelf cannot cope with. */
static const char script[] = "SECTIONS { " WEIGHTS_SECTION " ALIGN(MAX(., _end) + 0x20000, 0x200000) : "
                             "{ KEEP(*(" WEIGHTS_SECTION ")) } }\n"
                             "INSERT BEFORE .comment;\n";

/* The build ID is only room for one. The linker's own hash would be slower. */
#define LINKER_OPTIONS                                                                                           \
    "--eh-frame-hdr --hash-style=gnu -znoexecstack -zrelro -znow --build-id=0x00000000000000000000000000000000 " \
    "--whole-archive code.a --no-whole-archive"

Parts parts_create(Arena *arena, const Recipe *recipe) {
    return (Parts){ARENA_NEW(arena, Piece, recipe->units.count), ARENA_NEW(arena, Piece, recipe->weights.count)};
}

/* It is preferred, since `ld` may be gold or mold, which cannot read the script for the weights. */
static bool has_gnu_linker(Arena *arena) {
    return process_find(arena, GNU_LINKER);
}

Hash link_identity(Diagnostics *diagnostics, const Recipe *recipe, const char *path) {
    Hash identity = hash_combine(recipe_hash(recipe), hash_combine(tenon_identity(), hash_string(path_name(path))));
    if (!recipe->is_shared)
        return identity;
    const char *linker = process_find(diagnostics->arena, has_gnu_linker(diagnostics->arena) ? GNU_LINKER : "ld");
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
    return *recipe->weights_file ? path_join(arena, path_folder(arena, path), recipe->weights_file) : NULL;
}

typedef struct {
    Diagnostics *diagnostics;
    Arena *arena;
    const Recipe *recipe;
    Members members;
    Map needed; /* The symbols that they refer to. */
    const char *scratch;
} Link;

static void add_object(Link *link, const char *name, Bytes object) {
    Member member = member_of(link->arena, name, object);
    member.symbols = elf_symbols(link->diagnostics, name, object, &link->needed);
    LIST_PUSH(link->arena, &link->members, member);
}

static void add_code(Link *link, const Parts *parts) {
    const Recipe *recipe = link->recipe;
    add_object(link, "manifest.o", recipe->manifest);
    if (!recipe->has_runtime)
        add_object(link, "runtime.o", library_runtime_object());
    LIST_FOR_EACH (extra, &recipe->extras)
        add_object(link, extra->name, member_bytes(extra));
    for (size_t i = 0; i < recipe->units.count; i++) {
        const Piece *part = &parts->units[i];
        Bytes object = part->data ? (Bytes){part->data, part->size} : file_read(link->diagnostics, part->path);
        add_object(link, key_name(link->arena, recipe->units.items[i].key, OBJECT_SUFFIX), object);
    }
}

static void add_weights(Link *link, const char *section, const Pieces *block) {
    const char *symbol = link->recipe->weights_symbol;
    Member member = {"weights.o",
                     .contents = elf_from_data(link->arena, link->recipe->machine, section, symbol, block)};
    LIST_PUSH(link->arena, &member.symbols, symbol);
    LIST_PUSH(link->arena, &link->members, member);
}

static const char *in_scratch(const Link *link, const char *name) {
    return path_join(link->arena, link->scratch, name);
}

static Strings linker_options(const Link *link, const char *name) {
    Strings options = text_split(link->arena, LINKER_OPTIONS, ' ');
    LIST_PUSH(link->arena, &options, text_format(link->arena, "-soname=%s", name));
    if (*link->recipe->weights_symbol) {
        file_write(link->diagnostics, in_scratch(link, "weights.ld"), (Bytes){script, sizeof script - 1});
        LIST_PUSH(link->arena, &options, "--script=weights.ld");
    }
    if (link->recipe->suits_old_glibc) {
        Strings stubs = glibc_write_stubs(link->diagnostics, link->recipe, &link->needed, link->scratch);
        LIST_FOR_EACH (stub, &stubs)
            LIST_PUSH(link->arena, &options, *stub);
    }
    return options;
}

/* The library needs none of the compiler's start files, and many systems' lack the note on landing pads. */
static Strings through_compiler(const Link *link, const Strings *options) {
    Strings words = compiler_words(link->arena, compiler_anchor(link->diagnostics, link->recipe->linker));
    LIST_FOR_EACH (option, options) {
        LIST_PUSH(link->arena, &words, "-Xlinker");
        LIST_PUSH(link->arena, &words, *option);
    }
    bool may_choose = link->recipe->machine == HOST_MACHINE && !strstr(link->recipe->linker, "-fuse-ld=");
    if (may_choose && has_gnu_linker(link->arena))
        LIST_PUSH(link->arena, &words, "-fuse-ld=bfd");
    LIST_PUSH(link->arena, &words, "-nostartfiles");
    if (map_get_string(&link->needed, "dlopen"))
        LIST_PUSH(link->arena, &words, "-ldl");
    LIST_PUSH(link->arena, &words, "-lm");
    LIST_PUSH(link->arena, &words, "-pthread");
    return words;
}

static Strings through_ld(const Link *link, const Strings *options) {
    bool is_gnu = has_gnu_linker(link->arena);
    Strings words = {0};
    LIST_PUSH(link->arena, &words, is_gnu ? GNU_LINKER : "ld");
    LIST_FOR_EACH (option, options)
        LIST_PUSH(link->arena, &words, *option);
    if (is_gnu)
        LIST_PUSH(link->arena, &words, "--hash-size=251"); /* Its tables grow as needed, but start large. */
    return words;
}

static Bytes run_linker(const Link *link, const char *name) {
    static const char *const ending[] = {"-shared", "-o", "code.so", NULL};
    Strings options = linker_options(link, name);
    Strings words = *link->recipe->linker ? through_compiler(link, &options) : through_ld(link, &options);
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        LIST_PUSH(link->arena, &words, ending[i]);
    archive_write(link->diagnostics, in_scratch(link, "code.a"), &link->members);
    process_check_in(link->diagnostics, link->scratch, words.items);
    return file_read(link->diagnostics, in_scratch(link, "code.so"));
}

/* `weights` is empty unless they are embedded. */
static Pieces link_static(Link *link, const Pieces *weights) {
    if (weights->count)
        add_weights(link, ".lrodata", weights);
    return archive_pieces(link->diagnostics, &link->members);
}

static Pieces link_shared(Link *link, const Pieces *weights, const char *name) {
    Pieces stand_in = {&(Piece){.size = ELF_DATA_ALIGNMENT}, 1, 1};
    if (weights->count)
        add_weights(link, WEIGHTS_SECTION, &stand_in);
    /* The manifest holds the weights' hash, so the build ID covers them too. */
    Bytes code = elf_set_build_id(link->diagnostics, run_linker(link, name));
    return weights->count ? elf_fill_segment(link->diagnostics, code, WEIGHTS_SECTION, weights)
                          : member_of(link->arena, name, code).contents;
}

Pieces link_library(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, const char *path,
                    const char *folder) {
    Link link = {diagnostics, diagnostics->arena, recipe, .needed.arena = diagnostics->arena};
    add_code(&link, parts);
    Pieces weights = *recipe->weights_symbol ? link_weights(link.arena, recipe, parts) : (Pieces){0};
    if (!recipe->is_shared)
        return link_static(&link, &weights);
    link.scratch = folder_create_scratch(diagnostics, folder);
    return link_shared(&link, &weights, path_name(path));
}
