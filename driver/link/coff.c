/* COFF, for Windows on x86-64: the headers, one section, its relocations, the symbols and their names. */
#include "driver/link/object.h"

#include <string.h>

enum { MACHINE_AMD64 = 0x8664, RELOCATION_ADDRESS_64 = 1, CLASS_EXTERNAL = 2, CLASS_STATIC = 3 };

#define SECTION_DATA 0x40U
#define SECTION_ALIGNED ((IMAGE_ALIGNMENT_BITS + 1U) << 20)
#define SECTION_MANY_RELOCATIONS 0x01000000U
#define SECTION_READ 0x40000000U
#define SECTION_WRITE 0x80000000U

typedef struct {
    uint16_t machine, section_count;
    uint32_t time, symbols, symbol_count;
    uint16_t optional_header_size, flags;
} FileHeader;

typedef struct {
    char name[8];
    uint32_t virtual_size, address, size, contents, relocations, lines;
    uint16_t relocation_count, line_count;
    uint32_t flags;
} SectionHeader;

typedef struct __attribute__((packed)) {
    uint32_t offset, symbol;
    uint16_t type;
} Relocation;

typedef struct __attribute__((packed)) {
    uint32_t zeros, name, value;
    uint16_t section, type;
    uint8_t class, auxiliary_count;
} CoffSymbol;

static bool has_many_relocations(const Image *image) {
    return image->pointers.count >= UINT16_MAX;
}

/* A count that is too large for the section's header is held by one more relocation. */
static void write_relocations(Text *tail, const Image *image) {
    if (has_many_relocations(image))
        text_write(tail, &(Relocation){.offset = (uint32_t)image->pointers.count + 1}, sizeof(Relocation));
    LIST_FOR_EACH (pointer, &image->pointers)
        text_write(tail, &(Relocation){(uint32_t)pointer->offset, (uint32_t)pointer->symbol, RELOCATION_ADDRESS_64},
                   sizeof(Relocation));
}

/* The table of names begins with its size. */
static void write_symbols(Text *tail, const Image *image) {
    Text names = {.arena = tail->arena};
    LIST_FOR_EACH (symbol, &image->symbols) {
        CoffSymbol entry = {.name = (uint32_t)(sizeof(uint32_t) + names.size),
                            .value = (uint32_t)symbol->offset,
                            .section = image_defines(symbol),
                            .class = symbol->kind == SYMBOL_LOCAL ? CLASS_STATIC : CLASS_EXTERNAL};
        text_write(tail, &entry, sizeof entry);
        text_write(&names, symbol->name, strlen(symbol->name) + 1);
    }
    text_write(tail, &(uint32_t){(uint32_t)(sizeof(uint32_t) + names.size)}, sizeof(uint32_t));
    text_write(tail, names.data, names.size);
}

static SectionHeader describe_section(const Image *image) {
    SectionHeader section = {".rdata", .size = (uint32_t)pieces_size(&image->contents),
                             .contents = sizeof(FileHeader) + sizeof(SectionHeader),
                             .relocation_count = (uint16_t)image->pointers.count,
                             .flags = SECTION_DATA | SECTION_ALIGNED | SECTION_READ};
    section.relocations = image->pointers.count ? section.contents + section.size : 0;
    if (!image->is_weights) {
        memcpy(section.name, ".data\0", sizeof ".data\0");
        section.flags |= SECTION_WRITE;
    }
    if (has_many_relocations(image)) {
        section.relocation_count = UINT16_MAX;
        section.flags |= SECTION_MANY_RELOCATIONS;
    }
    return section;
}

Pieces coff_object(Arena *arena, Platform platform, const Image *image) {
    (void)platform;
    Text head = {.arena = arena}, tail = {.arena = arena};
    SectionHeader section = describe_section(image);
    write_relocations(&tail, image);
    FileHeader header = {MACHINE_AMD64, .section_count = 1,
                         .symbols = section.contents + section.size + (uint32_t)tail.size,
                         .symbol_count = (uint32_t)image->symbols.count};
    write_symbols(&tail, image);
    text_write(&head, &header, sizeof header);
    text_write(&head, &section, sizeof section);
    Pieces contents = image_with_addends(arena, image);
    return object_join(arena, &head, &contents, &tail);
}
