#include "core/support/archive.h"

#include <ar.h>
#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_MEMBER 9999999999U /* A header has ten digits for it. */
#define BSD_INDEX "__.SYMDEF"

Member member_of(Arena *arena, const char *name, Bytes bytes) {
    return (Member){name, .contents = pieces_of(arena, bytes)};
}

Bytes member_bytes(const Member *member) {
    return (Bytes){member->contents.items->data, member->contents.items->size};
}

Map members_by_name(Arena *arena, const Members *members) {
    Map map = {.arena = arena};
    LIST_FOR_EACH (member, members)
        map_put_string(&map, member->name, member);
    return map;
}

static uint64_t stored_size(uint64_t size) {
    return sizeof(struct ar_hdr) + size + size % 2;
}

static void add_member(Diagnostics *diagnostics, Pieces *out, const char *label, const Pieces *contents) {
    Arena *arena = diagnostics->arena;
    uint64_t size = pieces_size(contents);
    if (size > LARGEST_MEMBER)
        diagnostics_fail(diagnostics, NO_LOCATION, "an archive cannot hold 10 GB in one piece; use --weights external");
    const char *header = text_format(arena, "%-16s%-12d%-6d%-6d%-8d%-10" PRIu64 ARFMAG, label, 0, 0, 0, 644, size);
    LIST_PUSH(arena, out, (Piece){.data = header, .size = sizeof(struct ar_hdr)});
    LIST_FOR_EACH (piece, contents)
        LIST_PUSH(arena, out, *piece);
    if (size % 2)
        LIST_PUSH(arena, out, (Piece){.data = "\n", .size = 1});
}

static void add_table(Diagnostics *diagnostics, Pieces *out, const char *label, const Text *table) {
    Member member = member_of(diagnostics->arena, label, text_bytes(table));
    add_member(diagnostics, out, label, &member.contents);
}

static void write_big_endian(Text *text, uint64_t number) {
    uint32_t word = htonl((uint32_t)number);
    text_write(text, &word, sizeof word);
}

/* A count, the place of each symbol's member, and the names. */
static void add_index(Diagnostics *diagnostics, Pieces *out, const Members *members, uint64_t names_size) {
    Text index = {.arena = diagnostics->arena}, symbols = {.arena = diagnostics->arena};
    size_t count = 0;
    LIST_FOR_EACH (member, members) {
        count += member->symbols.count;
        LIST_FOR_EACH (symbol, &member->symbols)
            text_write(&symbols, *symbol, strlen(*symbol) + 1);
    }
    if (!count)
        return;
    write_big_endian(&index, count);
    uint64_t place = SARMAG + stored_size((count + 1) * sizeof(uint32_t) + symbols.size) + stored_size(names_size);
    LIST_FOR_EACH (member, members) {
        for (size_t i = 0; i < member->symbols.count; i++)
            write_big_endian(&index, place);
        place += stored_size(pieces_size(&member->contents));
    }
    text_write(&index, symbols.data, symbols.size);
    add_table(diagnostics, out, "/", &index);
}

Pieces archive_pieces(Diagnostics *diagnostics, const Members *members) {
    Arena *arena = diagnostics->arena;
    Text names = {.arena = arena};
    Strings labels = {0};
    LIST_FOR_EACH (member, members) {
        LIST_PUSH(arena, &labels, text_format(arena, "/%zu", names.size));
        text_print(&names, "%s/\n", member->name);
    }
    if (names.size % 2)
        text_append(&names, "\n");
    Pieces out = {0};
    LIST_PUSH(arena, &out, (Piece){.data = ARMAG, .size = SARMAG});
    add_index(diagnostics, &out, members, names.size);
    add_table(diagnostics, &out, "//", &names);
    for (size_t i = 0; i < members->count; i++)
        add_member(diagnostics, &out, labels.items[i], &members->items[i].contents);
    return out;
}

/* In the BSD format a member starts with its name. Apple's linker wants what follows on a boundary of 8 bytes. */
static void add_bsd_member(Diagnostics *diagnostics, Pieces *out, const Member *member) {
    enum { BOUNDARY = 8 };
    Arena *arena = diagnostics->arena;
    size_t length = strlen(member->name), padding = BOUNDARY - (sizeof(struct ar_hdr) + length) % BOUNDARY;
    Pieces contents = pieces_of(arena, (Bytes){member->name, length});
    LIST_PUSH(arena, &contents, (Piece){.size = padding});
    LIST_FOR_EACH (piece, &member->contents)
        LIST_PUSH(arena, &contents, *piece);
    LIST_PUSH(arena, &contents, (Piece){.size = -pieces_size(&member->contents) % BOUNDARY});
    add_member(diagnostics, out, text_format(arena, "#1/%zu", length + padding), &contents);
}

/* For each symbol, the places of its name and of its member; and then the names. Each part follows its size. */
static Member bsd_index(Arena *arena, const Members *members, const uint64_t *places, uint64_t start) {
    Text pairs = {.arena = arena}, names = {.arena = arena}, index = {.arena = arena};
    for (size_t i = 0; i < members->count; i++)
        LIST_FOR_EACH (symbol, &members->items[i].symbols) {
            uint32_t pair[] = {(uint32_t)names.size, (uint32_t)(start + places[i])};
            text_write(&pairs, pair, sizeof pair);
            text_print(&names, "_%s", *symbol);
            text_put(&names, 0);
        }
    const Text *parts[] = {&pairs, &names};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        text_write(&index, &(uint32_t){(uint32_t)parts[i]->size}, sizeof(uint32_t));
        text_write(&index, parts[i]->data, parts[i]->size);
    }
    return member_of(arena, BSD_INDEX, text_bytes(&index));
}

/* The index holds places that depend on its own size, so it is first made only to be measured. */
Pieces archive_pieces_for_apple(Diagnostics *diagnostics, const Members *members) {
    Arena *arena = diagnostics->arena;
    uint64_t *places = ARENA_NEW(arena, uint64_t, members->count + 1);
    Pieces *stored = ARENA_NEW(arena, Pieces, members->count), trial = {0};
    for (size_t i = 0; i < members->count; i++) {
        add_bsd_member(diagnostics, &stored[i], &members->items[i]);
        places[i + 1] = places[i] + pieces_size(&stored[i]);
    }
    Member index = bsd_index(arena, members, places, 0);
    add_bsd_member(diagnostics, &trial, &index);
    index = bsd_index(arena, members, places, SARMAG + pieces_size(&trial));
    Pieces out = pieces_of(arena, (Bytes){ARMAG, SARMAG});
    add_bsd_member(diagnostics, &out, &index);
    for (size_t i = 0; i < members->count; i++)
        LIST_FOR_EACH (piece, &stored[i])
            LIST_PUSH(arena, &out, *piece);
    return out;
}

void archive_write(Diagnostics *diagnostics, const char *path, const Members *members) {
    Pieces pieces = archive_pieces(diagnostics, members);
    file_write_pieces(diagnostics, path, &pieces);
}

static _Noreturn void damaged(Diagnostics *diagnostics, const char *path) {
    diagnostics_fail(diagnostics, NO_LOCATION, "%s is damaged, or was not written by tenon", path);
}

static uint64_t field_number(Arena *arena, const char *field, size_t size) {
    return strtoull(arena_copy(arena, field, size), NULL, 10);
}

/* Goes through the members of an archive in either format. */
typedef struct {
    Arena *arena;
    Bytes file, names; /* The second is the table of long names, once that has been passed. */
    uint64_t next;     /* The place of the next header. */
    bool is_cut;       /* The file ends inside a member. */
} ArchiveCursor;

static const char *name_before_slash(Arena *arena, const char *text, size_t size) {
    const char *end = memchr(text, '/', size);
    return end ? arena_copy(arena, text, (size_t)(end - text)) : NULL;
}

/* A header holds "NAME/"; or "/N", where N is the place of that in the table of names; or "#1/N", where the name is the
 * first N bytes of the contents; or a name and spaces. NULL if the name is not where the header says. */
static const char *member_name(const ArchiveCursor *cursor, const struct ar_hdr *header, Bytes contents) {
    Arena *arena = cursor->arena;
    const char *label = arena_copy(arena, header->ar_name, sizeof header->ar_name);
    if (text_starts_with(label, "#1/")) {
        uint64_t length = strtoull(label + strlen("#1/"), NULL, 10);
        return length <= contents.size ? arena_copy(arena, contents.data, length) : NULL;
    }
    if (*label != '/')
        return arena_copy(arena, label, strcspn(label, "/ "));
    uint64_t place = strtoull(label + 1, NULL, 10);
    Bytes names = cursor->names;
    return place < names.size ? name_before_slash(arena, names.data + place, names.size - place) : NULL;
}

/* The next member that is neither an index nor the table of names; false at the end. */
static bool next_member(ArchiveCursor *cursor, const char **name, Bytes *contents) {
    Bytes file = cursor->file;
    while (cursor->next < file.size) {
        const struct ar_hdr *header = (const struct ar_hdr *)(file.data + cursor->next);
        uint64_t start = cursor->next + sizeof *header;
        uint64_t size = start > file.size ? 0 : field_number(cursor->arena, header->ar_size, sizeof header->ar_size);
        cursor->is_cut = start > file.size || size > file.size - start;
        if (cursor->is_cut)
            return false;
        cursor->next += stored_size(size);
        *contents = (Bytes){file.data + start, size};
        bool is_table = header->ar_name[0] == '/' && !isdigit((unsigned char)header->ar_name[1]);
        if (is_table && header->ar_name[1] == '/')
            cursor->names = *contents;
        *name = is_table ? NULL : member_name(cursor, header, *contents);
        bool is_bsd_index = *name && text_starts_with(*name, BSD_INDEX);
        if (!is_table && !is_bsd_index)
            return true;
    }
    return false;
}

bool is_archive(Bytes file) {
    return file.size >= SARMAG && !memcmp(file.data, ARMAG, SARMAG);
}

bool archive_holds_only(Bytes file, bool (*is_wanted)(const char *name)) {
    ArchiveCursor cursor = {arena_create(), file, .next = SARMAG};
    const char *name;
    bool holds_only = is_archive(file);
    for (Bytes contents; holds_only && next_member(&cursor, &name, &contents);)
        holds_only = name && is_wanted(name);
    arena_destroy(cursor.arena);
    return holds_only;
}

Members archive_read(Diagnostics *diagnostics, const char *path) {
    Arena *arena = diagnostics->arena;
    ArchiveCursor cursor = {arena, file_map(diagnostics, path), .next = SARMAG};
    if (!is_archive(cursor.file))
        damaged(diagnostics, path);
    Members members = {0};
    const char *name;
    for (Bytes contents; next_member(&cursor, &name, &contents);) {
        if (!name)
            damaged(diagnostics, path);
        Member member = {.name = name};
        uint64_t start = (uint64_t)(contents.data - cursor.file.data);
        LIST_PUSH(arena, &member.contents, (Piece){contents.data, path, start, contents.size});
        LIST_PUSH(arena, &members, member);
    }
    if (cursor.is_cut)
        damaged(diagnostics, path);
    return members;
}
