#include "driver/link/elf.h"

#include "driver/link/object.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>

enum { SHF_X86_64_LARGE = 0x10000000, LARGEST_PAGE = 64 << 10, HUGE_PAGE = 2 << 20 };

#define RESERVED_SECTION ".tenon.weights"

/* Writing */

typedef struct {
    Arena *arena;
    bool is_x86;
    Pieces pieces; /* All that follows the file's header. */
    uint64_t size;
    LIST(Elf64_Shdr) sections;
    LIST(Elf64_Sym) symbols;
    Text names; /* Of both. */
} ElfWriter;

static Elf64_Word add_name(ElfWriter *object, const char *name) {
    Elf64_Word place = (Elf64_Word)object->names.size;
    text_write(&object->names, name, strlen(name) + 1);
    return place;
}

static ElfWriter object_start(Arena *arena, Platform platform) {
    ElfWriter object = {arena, platform.architecture == ARCHITECTURE_X86_64, .size = sizeof(Elf64_Ehdr),
                        .names.arena = arena};
    add_name(&object, "");
    LIST_PUSH(arena, &object.pieces, (Piece){.size = sizeof(Elf64_Ehdr)});
    LIST_PUSH(arena, &object.sections, (Elf64_Shdr){0});
    LIST_PUSH(arena, &object.symbols, (Elf64_Sym){0});
    return object;
}

static uint64_t padding(uint64_t size, uint64_t alignment) {
    return (alignment - size % alignment) % alignment;
}

/* Returns where the contents start. */
static uint64_t append(ElfWriter *object, const Pieces *contents, uint64_t alignment) {
    uint64_t start = object->size + padding(object->size, alignment);
    LIST_PUSH(object->arena, &object->pieces, (Piece){.size = start - object->size});
    LIST_FOR_EACH (piece, contents)
        LIST_PUSH(object->arena, &object->pieces, *piece);
    object->size = start + pieces_size(contents);
    return start;
}

#define BYTES(pointer, bytes) (&(Pieces){&(Piece){.data = (const char *)(pointer), .size = (bytes)}, 1, 1})
#define ITEMS(list) BYTES((list).items, (list).count * sizeof *(list).items)

static Elf64_Half add_section(ElfWriter *object, Elf64_Shdr header, const Pieces *contents) {
    bool has_bytes = header.sh_type != SHT_NOBITS;
    header.sh_offset = has_bytes ? append(object, contents, header.sh_addralign) : object->size;
    header.sh_size = pieces_size(contents);
    LIST_PUSH(object->arena, &object->sections, header);
    return (Elf64_Half)(object->sections.count - 1);
}

static Pieces object_close(ElfWriter *object, int type) {
    Elf64_Shdr strings = {add_name(object, ".strtab"), SHT_STRTAB, .sh_addralign = 1};
    Elf64_Half names = add_section(object, strings, BYTES(object->names.data, object->names.size));
    Elf64_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         (Elf64_Half)type,
                         object->is_x86 ? EM_X86_64 : EM_AARCH64,
                         EV_CURRENT,
                         .e_shoff = append(object, ITEMS(object->sections), 8),
                         .e_ehsize = sizeof header,
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = (Elf64_Half)object->sections.count,
                         .e_shstrndx = names};
    object->pieces.items[0].data = arena_copy(object->arena, &header, sizeof header);
    return object->pieces;
}

/* Says that all the object's code has landing pads for indirect branches. A linker keeps this note only if every object
 * has it, even those with no code. */
static void add_property_note(ElfWriter *object) {
    typedef struct {
        Elf64_Nhdr header;
        char owner[sizeof ELF_NOTE_GNU];
        Elf64_Word type, size, features, padding;
    } Note;
    bool is_x86 = object->is_x86;
    Note note = {{sizeof note.owner, sizeof note - offsetof(Note, type), NT_GNU_PROPERTY_TYPE_0},
                 ELF_NOTE_GNU,
                 is_x86 ? GNU_PROPERTY_X86_FEATURE_1_AND : GNU_PROPERTY_AARCH64_FEATURE_1_AND,
                 sizeof note.features,
                 is_x86 ? GNU_PROPERTY_X86_FEATURE_1_IBT | GNU_PROPERTY_X86_FEATURE_1_SHSTK
                        : GNU_PROPERTY_AARCH64_FEATURE_1_BTI,
                 0};
    add_section(object, (Elf64_Shdr){add_name(object, ".note.gnu.property"), SHT_NOTE, SHF_ALLOC, .sh_addralign = 8},
                BYTES(arena_copy(object->arena, &note, sizeof note), sizeof note));
}

/* These sections end an object file, in this order. */
enum { LAST_SYMBOLS, LAST_STACK_NOTE, LAST_PROPERTY_NOTE, LAST_NAMES };

static Pieces object_finish(ElfWriter *object) {
    Elf64_Shdr symbols = {add_name(object, ".symtab"), SHT_SYMTAB,
                          .sh_link = (Elf64_Word)object->sections.count + LAST_NAMES, .sh_addralign = 8,
                          .sh_entsize = sizeof(Elf64_Sym)};
    LIST_FOR_EACH (symbol, &object->symbols)
        symbols.sh_info += ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    add_section(object, symbols, ITEMS(object->symbols));
    add_section(object, (Elf64_Shdr){add_name(object, ".note.GNU-stack"), SHT_PROGBITS, .sh_addralign = 1},
                &(Pieces){0});
    add_property_note(object);
    return object_close(object, ET_REL);
}

/* An image's contents are the first section, and their relocations the second. */
enum { IMAGE_CONTENTS = 1, IMAGE_RELOCATIONS, IMAGE_SYMBOLS = IMAGE_RELOCATIONS + 1 + LAST_SYMBOLS };

/* The symbol of weights is weak because its name is a content key: two libraries may well hold the same weights. */
static void add_image_symbol(ElfWriter *object, const Image *image, const ImageSymbol *symbol) {
    int binding = symbol->kind == SYMBOL_LOCAL ? STB_LOCAL : image->is_weights ? STB_WEAK : STB_GLOBAL;
    bool is_hidden = symbol->kind != SYMBOL_LOCAL && symbol->kind != SYMBOL_EXPORTED;
    LIST_PUSH(object->arena, &object->symbols,
              (Elf64_Sym){add_name(object, symbol->name),
                          ELF64_ST_INFO(binding, image_defines(symbol) ? STT_OBJECT : STT_NOTYPE),
                          is_hidden ? STV_HIDDEN : STV_DEFAULT, image_defines(symbol) ? IMAGE_CONTENTS : SHN_UNDEF,
                          symbol->offset, symbol->size});
}

static void add_relocations(ElfWriter *object, const Image *image) {
    LIST(Elf64_Rela) entries = {0};
    LIST_FOR_EACH (pointer, &image->pointers)
        LIST_PUSH(object->arena, &entries,
                  (Elf64_Rela){pointer->offset,
                               ELF64_R_INFO(pointer->symbol + 1, object->is_x86 ? R_X86_64_64 : R_AARCH64_ABS64),
                               pointer->addend});
    add_section(object,
                (Elf64_Shdr){add_name(object, ".rela.data"), SHT_RELA, SHF_INFO_LINK, .sh_link = IMAGE_SYMBOLS,
                             .sh_info = IMAGE_CONTENTS, .sh_addralign = 8, .sh_entsize = sizeof(Elf64_Rela)},
                ITEMS(entries));
}

/* On x86-64 weights are marked as large, so that they may lie further than 2 GB from the code. */
static Pieces finish_image(ElfWriter *object, Elf64_Shdr header, const Image *image) {
    header.sh_flags = SHF_ALLOC | (!image->is_weights ? SHF_WRITE : object->is_x86 ? SHF_X86_64_LARGE : 0);
    add_section(object, header, &image->contents);
    if (image->pointers.count)
        add_relocations(object, image);
    LIST_FOR_EACH (symbol, &image->symbols)
        add_image_symbol(object, image, symbol);
    return object_finish(object);
}

Pieces elf_object_after_gap(Arena *arena, Platform platform, const Image *image, uint64_t gap) {
    ElfWriter object = object_start(arena, platform);
    append(&object, BYTES(NULL, gap), 1);
    Elf64_Word name = add_name(&object, image->is_weights ? ".lrodata" : ".data");
    return finish_image(&object, (Elf64_Shdr){name, SHT_PROGBITS, .sh_addralign = IMAGE_ALIGNMENT}, image);
}

Pieces elf_object(Arena *arena, Platform platform, const Image *image) {
    return elf_object_after_gap(arena, platform, image, 0);
}

/* Linkers know no section of this name, so it stays by itself. */
Pieces elf_reserve(Arena *arena, Platform platform, const char *symbol, uint64_t size) {
    ElfWriter object = object_start(arena, platform);
    Image image = image_of_weights(arena, symbol, pieces_of(arena, (Bytes){NULL, size}));
    Elf64_Shdr header = {add_name(&object, RESERVED_SECTION), SHT_NOBITS, .sh_addralign = HUGE_PAGE};
    return finish_image(&object, header, &image);
}

typedef LIST(ElfVersion) Versions;

/* A version's number in a stub is one more than its place here, where the library's own name comes first. */
static Elf64_Versym version_number(Arena *arena, Versions *versions, ElfVersion version) {
    size_t place = 0;
    while (place < versions->count && strcmp(versions->items[place].name, version.name) != 0)
        place++;
    if (place == versions->count)
        LIST_PUSH(arena, versions, version);
    return (Elf64_Versym)(place + VER_NDX_GLOBAL);
}

static void add_version_definitions(ElfWriter *stub, const Versions *versions, Elf64_Word strings) {
    typedef struct {
        Elf64_Verdef head;
        Elf64_Verdaux name;
    } Definition;
    LIST(Definition) definitions = {0};
    for (size_t i = 0; i < versions->count; i++) {
        Elf64_Verdef head = {VER_DEF_CURRENT,
                             i ? 0 : VER_FLG_BASE,
                             (Elf64_Half)(i + VER_NDX_GLOBAL),
                             .vd_cnt = 1,
                             .vd_hash = versions->items[i].hash,
                             .vd_aux = sizeof head,
                             .vd_next = i + 1 < versions->count ? sizeof(Definition) : 0};
        LIST_PUSH(stub->arena, &definitions, (Definition){head, {.vda_name = add_name(stub, versions->items[i].name)}});
    }
    add_section(stub,
                (Elf64_Shdr){add_name(stub, ".gnu.version_d"), SHT_GNU_verdef, SHF_ALLOC, .sh_link = strings,
                             .sh_info = (Elf64_Word)versions->count, .sh_addralign = 8},
                ITEMS(definitions));
}

static void add_table(ElfWriter *stub, const char *name, Elf64_Shdr header, const Pieces *contents) {
    header.sh_name = add_name(stub, name);
    header.sh_flags = SHF_ALLOC;
    header.sh_addralign = 8;
    add_section(stub, header, contents);
}

Pieces elf_stub(Arena *arena, Platform platform, const char *name, const ElfExports *exports) {
    enum { CODE = 1, SYMBOLS, VERSIONS, DEFINITIONS, DYNAMIC, STRINGS }; /* The sections' numbers. */
    ElfWriter stub = object_start(arena, platform);
    Versions versions = {0};
    LIST(Elf64_Versym) numbers = {0};
    LIST_PUSH(arena, &versions, (ElfVersion){.name = name});
    LIST_PUSH(arena, &numbers, VER_NDX_LOCAL);
    LIST_FOR_EACH (export, exports) {
        unsigned char kind = ELF64_ST_INFO(STB_GLOBAL, export->is_data ? STT_OBJECT : STT_FUNC);
        LIST_PUSH(arena, &stub.symbols, (Elf64_Sym){add_name(&stub, export->name), kind, .st_shndx = CODE});
        LIST_PUSH(arena, &numbers, version_number(arena, &versions, export->version));
    }
    Elf64_Dyn dynamic[] = {{DT_SONAME, {add_name(&stub, name)}}, {DT_NULL, {0}}};
    add_table(&stub, ".text", (Elf64_Shdr){.sh_type = SHT_PROGBITS}, &(Pieces){0});
    add_table(&stub, ".dynsym",
              (Elf64_Shdr){.sh_type = SHT_DYNSYM, .sh_link = STRINGS, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
              ITEMS(stub.symbols));
    add_table(&stub, ".gnu.version",
              (Elf64_Shdr){.sh_type = SHT_GNU_versym, .sh_link = SYMBOLS, .sh_entsize = sizeof(Elf64_Versym)},
              ITEMS(numbers));
    add_version_definitions(&stub, &versions, STRINGS);
    add_table(&stub, ".dynamic",
              (Elf64_Shdr){.sh_type = SHT_DYNAMIC, .sh_link = STRINGS, .sh_entsize = sizeof *dynamic},
              BYTES(arena_copy(arena, dynamic, sizeof dynamic), sizeof dynamic));
    return object_close(&stub, ET_DYN);
}

/* Reading */

typedef struct {
    Diagnostics *diagnostics;
    const char *name;
    char *bytes;
    size_t size;
    Elf64_Ehdr *header;
    Elf64_Shdr *sections;
} ElfFile;

static _Noreturn void malformed(const ElfFile *file) {
    diagnostics_fail(file->diagnostics, NO_LOCATION, "%s is not a 64-bit little-endian ELF file of the expected form",
                     file->name);
}

static void *range(const ElfFile *file, uint64_t offset, uint64_t size) {
    if (offset > file->size || size > file->size - offset)
        malformed(file);
    return file->bytes + offset;
}

static ElfFile elf_open(Diagnostics *diagnostics, const char *name, Bytes bytes) {
    ElfFile file = {diagnostics, name, (char *)bytes.data, .size = bytes.size};
    if ((uintptr_t)bytes.data % sizeof(Elf64_Xword))
        file.bytes = arena_copy(diagnostics->arena, bytes.data, bytes.size);
    file.header = range(&file, 0, sizeof(Elf64_Ehdr));
    if (memcmp(file.bytes, ELFMAG "\2\1", SELFMAG + 2) != 0)
        malformed(&file);
    file.sections = range(&file, file.header->e_shoff, file.header->e_shnum * sizeof(Elf64_Shdr));
    return file;
}

static const char *string_at(const ElfFile *file, Elf64_Word section, Elf64_Word place) {
    if (section >= file->header->e_shnum)
        malformed(file);
    return range(file, file->sections[section].sh_offset + place, 1);
}

void elf_add_undefined(Diagnostics *diagnostics, const char *name, Bytes object, Map *needed) {
    ElfFile file = elf_open(diagnostics, name, object);
    for (const Elf64_Shdr *section = file.sections; section < file.sections + file.header->e_shnum; section++) {
        if (section->sh_type != SHT_SYMTAB)
            continue;
        const Elf64_Sym *symbols = range(&file, section->sh_offset, section->sh_size);
        for (size_t i = section->sh_info; i < section->sh_size / sizeof *symbols; i++)
            if (symbols[i].st_shndx == SHN_UNDEF)
                map_put_string(needed, string_at(&file, section->sh_link, symbols[i].st_name), needed);
    }
}

static Elf64_Shdr *find_section(const ElfFile *file, const char *name) {
    for (Elf64_Shdr *section = file->sections; section < file->sections + file->header->e_shnum; section++)
        if (!strcmp(string_at(file, file->header->e_shstrndx, section->sh_name), name))
            return section;
    malformed(file);
}

static void *section_bytes(const ElfFile *file, const Elf64_Shdr *section) {
    return range(file, section->sh_offset, section->sh_size);
}

static ElfVersion find_version(const ElfFile *file, const Elf64_Shdr *definitions, Elf64_Versym number) {
    for (uint64_t offset = definitions->sh_offset;;) {
        const Elf64_Verdef *definition = range(file, offset, sizeof *definition);
        const Elf64_Verdaux *name = range(file, offset + definition->vd_aux, sizeof *name);
        if (definition->vd_ndx == number)
            return (ElfVersion){string_at(file, definitions->sh_link, name->vda_name), definition->vd_hash};
        if (!definition->vd_next)
            malformed(file);
        offset += definition->vd_next;
    }
}

ElfExports elf_exports(Diagnostics *diagnostics, const char *path, const Map *wanted) {
    enum { HIDDEN = 0x8000 };
    ElfFile file = elf_open(diagnostics, path, file_map(diagnostics, path));
    const Elf64_Shdr *table = find_section(&file, ".dynsym"), *definitions = find_section(&file, ".gnu.version_d");
    const Elf64_Sym *symbols = section_bytes(&file, table);
    const Elf64_Versym *versions = section_bytes(&file, find_section(&file, ".gnu.version"));
    ElfExports exports = {0};
    for (size_t i = table->sh_info; i < table->sh_size / sizeof *symbols; i++) {
        const char *name = string_at(&file, table->sh_link, symbols[i].st_name);
        if (symbols[i].st_shndx != SHN_UNDEF && map_get_string(wanted, name))
            LIST_PUSH(diagnostics->arena, &exports,
                      (ElfExport){name, find_version(&file, definitions, (Elf64_Versym)(versions[i] & ~HIDDEN)),
                                  ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT});
    }
    return exports;
}

/* Finishing a shared library */

static ElfFile open_linked(Diagnostics *diagnostics, Bytes library) {
    return elf_open(diagnostics, "the linker's output",
                    (Bytes){arena_copy(diagnostics->arena, library.data, library.size), library.size});
}

Bytes elf_set_build_id(Diagnostics *diagnostics, Bytes library) {
    ElfFile file = open_linked(diagnostics, library);
    const Elf64_Shdr *note = find_section(&file, ".note.gnu.build-id");
    Hash hash = hash_bytes(library.data, library.size);
    memcpy(range(&file, note->sh_offset + note->sh_size - sizeof hash, sizeof hash), &hash, sizeof hash);
    return (Bytes){file.bytes, file.size};
}

static Elf64_Phdr *segments_of(const ElfFile *file) {
    return range(file, file->header->e_phoff, file->header->e_phnum * sizeof(Elf64_Phdr));
}

static Elf64_Phdr *segment_with(const ElfFile *file, const Elf64_Shdr *section) {
    for (Elf64_Phdr *segment = segments_of(file); segment < segments_of(file) + file->header->e_phnum; segment++)
        if (segment->p_type == PT_LOAD && section->sh_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    malformed(file);
}

static uint64_t end_of_segments(const ElfFile *file) {
    uint64_t end = 0;
    for (Elf64_Phdr *segment = segments_of(file); segment < segments_of(file) + file->header->e_phnum; segment++)
        end = MAX(end, segment->p_offset + segment->p_filesz);
    return end;
}

/* Moves all that lies at or after `tail` by at least that much, keeping its alignment. Returns the distance. */
static uint64_t move_tail(const ElfFile *file, uint64_t tail, uint64_t least) {
    Elf64_Phdr *first = segments_of(file), *end = first + file->header->e_phnum;
    uint64_t alignment = IMAGE_ALIGNMENT;
    for (const Elf64_Phdr *segment = first; segment < end; segment++)
        if (segment->p_offset >= tail && segment->p_filesz)
            alignment = MAX(alignment, segment->p_align);
    uint64_t distance = least + padding(least, alignment);
    for (Elf64_Phdr *segment = first; segment < end; segment++)
        segment->p_offset += segment->p_offset >= tail ? distance : 0;
    for (Elf64_Shdr *section = file->sections; section < file->sections + file->header->e_shnum; section++) {
        bool ends_last_segment = section->sh_type == SHT_NOBITS && section->sh_offset == tail;
        section->sh_offset += section->sh_offset >= tail && !ends_last_segment ? distance : 0;
    }
    file->header->e_shoff += distance;
    return distance;
}

/* GNU ld gives the section a segment of its own, with no place in the file yet. That place is before the sections that
 * are not loaded, as tools such as dwz expect. Gold and mold leave the section at the end of another segment, which
 * must grow, and LLD writes zeros for it. */
Pieces elf_fill(Diagnostics *diagnostics, Bytes library, const Pieces *contents) {
    ElfFile file = open_linked(diagnostics, library);
    Elf64_Shdr *section = find_section(&file, RESERVED_SECTION);
    Elf64_Phdr *segment = segment_with(&file, section);
    uint64_t size = pieces_size(contents), within = section->sh_addr - segment->p_vaddr;
    uint64_t written = segment->p_filesz ? segment->p_offset + segment->p_filesz : end_of_segments(&file);
    if (!segment->p_filesz && size < 2 * HUGE_PAGE)
        segment->p_align = LARGEST_PAGE;
    uint64_t place = segment->p_filesz ? segment->p_offset : written + padding(written, segment->p_align);
    uint64_t start = place + within, head = MIN(start, written), tail = MIN(start + size, written);
    if (section->sh_size != size || file.header->e_shoff < tail || (!segment->p_filesz && within))
        malformed(&file);
    uint64_t moved = tail + move_tail(&file, tail, start + size - tail);
    section->sh_type = SHT_PROGBITS;
    section->sh_offset = start;
    segment->p_offset = place;
    segment->p_filesz = MAX(segment->p_filesz, within + size);

    ElfWriter filled = {.arena = diagnostics->arena};
    append(&filled, BYTES(range(&file, 0, head), head), 1);
    append(&filled, BYTES(NULL, start - head), 1);
    append(&filled, contents, 1);
    append(&filled, BYTES(NULL, moved - filled.size), 1);
    append(&filled, BYTES(range(&file, tail, 0), file.size - tail), 1);
    return filled.pieces;
}
