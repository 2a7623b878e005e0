/* Tenon writes a static library itself, and has a linker write a shared one (shared.c). A linker would read all the
 * weights into memory. So in ELF it only reserves room for large ones, and Tenon fills that room afterwards. */
#include "driver/link/link.h"

#include "driver/link/elf/elf.h"
#include "driver/link/object.h"
#include "driver/link/shared.h"
#include "driver/toolchain.h"
#include "graphgen/task.h"

enum {
    LARGE_WEIGHTS = 1 << 20,
    ARCHIVED_WEIGHTS_ALIGNMENT = 256 << 10, /* So they seldom move when the code before them grows. */
};

Parts parts_create(Arena *arena, const Recipe *recipe) {
    return (Parts){ARENA_NEW(arena, Piece, recipe->units.count),
                   .weights = ARENA_NEW(arena, Piece, recipe->weights.count)};
}

Hash link_identity(Diagnostics *diagnostics, const Recipe *recipe, const char *path) {
    Hash identity = hash_combine(recipe_hash(recipe), hash_combine(tenon_identity(), hash_string(path_name(path))));
    return recipe->is_shared ? hash_combine(identity, shared_linker_identity(diagnostics->arena)) : identity;
}

bool link_embeds_large_weights(const Recipe *recipe) {
    bool is_large = *recipe->weights_symbol && recipe->weights_bytes >= LARGE_WEIGHTS;
    return is_large && recipe->platform.system->format == FORMAT_ELF;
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

/* The block is found by its last piece, which points to the recipe's own hash. */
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
    const Parts *parts;
    Members members;
} Link;

static Member *add_member(Link *link, const char *name, const char *symbol, Pieces contents) {
    Member member = {name, .contents = contents};
    LIST_PUSH(link->arena, &member.symbols, symbol);
    LIST_PUSH(link->arena, &link->members, member);
    return &link->members.items[link->members.count - 1];
}

/* Starts a link with every member but the weights. */
static Link link_start(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts) {
    Arena *arena = diagnostics->arena;
    Link link = {diagnostics, arena, recipe, .parts = parts};
    LIST_FOR_EACH (object, &recipe->objects)
        LIST_PUSH(arena, &link.members,
                  (Member){object->name, pieces_of(arena, member_bytes(object)), object->symbols});
    if (!recipe->has_runtime)
        add_member(&link, "runtime.o", library_runtime_symbol(), pieces_of(arena, library_runtime_object()));
    for (size_t i = 0; i < recipe->units.count; i++) {
        const RecipeUnit *unit = &recipe->units.items[i];
        const Piece *part = &parts->units[i];
        Bytes object = part->data ? (Bytes){part->data, part->size} : file_read(diagnostics, part->path);
        add_member(&link, key_name(arena, unit->key, OBJECT_SUFFIX), unit->symbol, pieces_of(arena, object));
    }
    return link;
}

static Member *add_weights(Link *link, Pieces object) {
    return add_member(link, "weights.o", link->recipe->weights_symbol, object);
}

static Image weights_image(const Link *link) {
    return image_of_weights(link->arena, link->recipe->weights_symbol,
                            link_weights(link->arena, link->recipe, link->parts));
}

/* A linker only reserves room for large weights. Others go through it as they are. */
static void add_weights_for_linker(Link *link) {
    const Recipe *recipe = link->recipe;
    if (link_embeds_large_weights(recipe)) {
        add_weights(link, elf_reserve(link->arena, recipe->platform, recipe->weights_symbol, recipe->weights_bytes));
    } else if (*recipe->weights_symbol) {
        Image image = weights_image(link);
        add_weights(link, object_write(link->arena, recipe->platform, &image));
    }
}

static Pieces make_archive(const Link *link) {
    return object_archive(link->diagnostics, link->recipe->platform, &link->members);
}

/* The weights start at a round offset in the file. A member of an archive starts at any even one, so that takes one
 * gap in the archive and another in the object. */
static Pieces archive_with_large_weights(Link *link) {
    const Recipe *recipe = link->recipe;
    Image image = weights_image(link);
    Member *weights = add_weights(link, object_write(link->arena, recipe->platform, &image));
    Pieces archive = make_archive(link);
    uint64_t gap = -link_weights_offset(recipe, &archive) % ARCHIVED_WEIGHTS_ALIGNMENT;
    weights->contents = elf_object_after_gap(link->arena, recipe->platform, &image, gap - gap % IMAGE_ALIGNMENT);
    LIST_PUSH(link->arena, &link->members.items->contents, (Piece){.size = gap % IMAGE_ALIGNMENT});
    return make_archive(link);
}

Pieces link_hollow(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts) {
    Link link = link_start(diagnostics, recipe, parts);
    add_weights_for_linker(&link);
    return make_archive(&link);
}

Pieces link_fill(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, Bytes library) {
    if (!link_embeds_large_weights(recipe))
        return pieces_of(diagnostics->arena, library);
    Pieces block = link_weights(diagnostics->arena, recipe, parts);
    return elf_fill(diagnostics, library, &block);
}

Pieces link_library(Diagnostics *diagnostics, const Recipe *recipe, const Parts *parts, const char *path,
                    const char *folder) {
    Link link = link_start(diagnostics, recipe, parts);
    if (!recipe->is_shared && link_embeds_large_weights(recipe))
        return archive_with_large_weights(&link);
    add_weights_for_linker(&link);
    if (!recipe->is_shared)
        return make_archive(&link);
    return link_fill(diagnostics, recipe, parts,
                     shared_link(diagnostics, recipe, &link.members, path_name(path), folder));
}
