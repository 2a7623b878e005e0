/* Writes ELF files: objects that hold an image, and stand-ins for shared libraries. */
#include "driver/link/elf/file.h"
#include "driver/link/object.h"

#include <string.h>

enum { SHF_X86_64_LARGE = 0x10000000 };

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

/* Returns where the contents start. */
static uint64_t append(ElfWriter *object, const Pieces *contents, uint64_t alignment) {
    uint64_t start = object->size + elf_padding(object->size, alignment);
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
