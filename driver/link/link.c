/* A static library is written directly. For a shared one, `ld` sees the code and only stand-ins for the rest: it would
 * spend most of its time on the C library's unused symbols, and would read all the weights into memory. It reserves
 * room for them, which is filled afterwards. */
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

enum {
    LARGE_WEIGHTS = 1 << 20,
    ARCHIVED_WEIGHTS_ALIGNMENT = 256 << 10, /* So they seldom move when the code before them grows. */
};

/* The build ID is only room for one. The linker's own hash would be slower. */
#define LINKER_OPTIONS                                                                                           \
    "--eh-frame-hdr --hash-style=gnu -znoexecstack -zrelro -znow --build-id=0x00000000000000000000000000000000 " \
    "--whole-archive code.a --no-whole-archive"

Parts parts_create(Arena *arena, const Recipe *recipe) {
    return (Parts){ARENA_NEW(arena, Piece, recipe->units.count),
                   .weights = ARENA_NEW(arena, Piece, recipe->weights.count)};
}

/* It is preferred to whatever `ld` is, since it writes nothing for the room that it reserves. */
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

bool link_embeds_large_weights(const Recipe *recipe) {
    return *recipe->weights_symbol && recipe->weights_bytes >= LARGE_WEIGHTS;
}

Pieces link_weights(Arena *arena, const Recipe *recipe, const Parts *parts) {
    Pieces block = {0};
    uint64_t size = 0;
    if (parts->block.path) {
        LIST_PUSH(arena, &block, parts->block);
        block.items->size = size = recipe->weights_bytes - sizeof(Hash);
    }
    for (size_t i = 0; !parts->block.path && i < recipe->weights.count; i++) {
        LIST_PUSH(arena, &block, (Piece){.size = recipe->weights.items[i].offset - size});
        LIST_PUSH(arena, &block, parts->weights[i]);
        size = recipe->weights.items[i].offset + parts->weights[i].size;
    }
    LIST_PUSH(arena, &block, (Piece){.size = recipe->weights_bytes - sizeof(Hash) - size});
    LIST_PUSH(arena, &block, (Piece){.data = (const char *)&recipe->weights_hash, .size = sizeof(Hash)});
    return block;
}

/* The block's last piece is the recipe's own hash. */
uint64_t link_weights_offset(const Recipe *recipe, const Pieces *library) {
    Pieces before = {.items = library->items};
    while (library->items[before.count].data != (const char *)&recipe->weights_hash)
        before.count++;
    return pieces_size(&before) + sizeof(Hash) - recipe->weights_bytes;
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

static Member *add_weights(Link *link, Pieces object) {
    Member member = {"weights.o", .contents = object};
    LIST_PUSH(link->arena, &member.symbols, link->recipe->weights_symbol);
    LIST_PUSH(link->arena, &link->members, member);
    return &link->members.items[link->members.count - 1];
}

static Pieces weights_object(const Link *link, const Parts *parts, uint64_t gap) {
    Pieces block = link_weights(link->arena, link->recipe, parts);
    return elf_from_data(link->arena, link->recipe->machine, link->recipe->weights_symbol, &block, gap);
}

/* Small weights go through a linker as they are. */
static void add_weights_for_linker(Link *link, const Parts *parts) {
    const Recipe *recipe = link->recipe;
    if (link_embeds_large_weights(recipe))
        add_weights(link, elf_reserve(link->arena, recipe->machine, recipe->weights_symbol, recipe->weights_bytes));
    else if (*recipe->weights_symbol)
        add_weights(link, weights_object(link, parts, 0));
}

static const char *in_scratch(const Link *link, const char *name) {
    return path_join(link->arena, link->scratch, name);
}

static Strings linker_options(const Link *link, const char *name) {
    Strings options = text_split(link->arena, LINKER_OPTIONS, ' ');
    LIST_PUSH(link->arena, &options, text_format(link->arena, "-soname=%s", name));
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

/* Large weights get a round offset. A member has an even one, so that takes a gap in the archive and one in the object.
 */
static Pieces link_static(Link *link, const Parts *parts) {
    const Recipe *recipe = link->recipe;
    Member *weights = *recipe->weights_symbol ? add_weights(link, weights_object(link, parts, 0)) : NULL;
    Pieces archive = archive_pieces(link->diagnostics, &link->members);
    if (!weights || !link_embeds_large_weights(recipe))
        return archive;
    uint64_t gap = -link_weights_offset(recipe, &archive) % ARCHIVED_WEIGHTS_ALIGNMENT;
    weights->contents = weights_object(link, parts, gap - gap % ELF_DATA_ALIGNMENT);
    LIST_PUSH(link->arena, &link->members.items->contents, (Piece){.size = gap % ELF_DATA_ALIGNMENT});
    return archive_pieces(link->diagnostics, &link->members);
}

static Link link_start(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts) {
    Link link = {diagnostics, diagnostics->arena, recipe, .needed.arena = diagnostics->arena};
    add_code(&link, parts);
    return link;
}

Pieces link_hollow(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts) {
    Link link = link_start(diagnostics, recipe, parts);
    add_weights_for_linker(&link, parts);
    return archive_pieces(diagnostics, &link.members);
}

Pieces link_fill(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, Bytes library) {
    if (!link_embeds_large_weights(recipe))
        return member_of(diagnostics->arena, "", library).contents;
    Pieces block = link_weights(diagnostics->arena, recipe, parts);
    return elf_fill(diagnostics, library, &block);
}

Pieces link_library(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, const char *path,
                    const char *folder) {
    Link link = link_start(diagnostics, recipe, parts);
    if (!recipe->is_shared)
        return link_static(&link, parts);
    link.scratch = folder_create_scratch(diagnostics, folder);
    add_weights_for_linker(&link, parts);
    /* The manifest holds the weights' hash, so the build ID covers them too. */
    return link_fill(diagnostics, recipe, parts, elf_set_build_id(diagnostics, run_linker(&link, path_name(path))));
}
