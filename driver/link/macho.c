/* Mach-O, for macOS: the header and its commands, one section, its relocations, the symbols and their names. */
#include "driver/link/object.h"

#include <string.h>

#define MAGIC_64 0xFEEDFACFU

enum { CPU_X86_64 = 0x01000007, CPU_X86_64_ALL = 3, CPU_ARM64 = 0x0100000C, FILE_OBJECT = 1, ALL_ACCESS = 7 };
enum { COMMAND_SYMBOLS = 0x2, COMMAND_SYMBOL_GROUPS = 0xB, COMMAND_SEGMENT = 0x19, COMMAND_BUILD_VERSION = 0x32 };
enum { COMMAND_COUNT = 4, PLATFORM_MACOS = 1, MACOS_11 = 11 << 16 };
enum { SYMBOL_IS_GLOBAL = 0x01, SYMBOL_IN_SECTION = 0x0E, SYMBOL_IS_PRIVATE = 0x10, SYMBOL_IS_WEAK = 0x80 };

/* Beside a relocation's symbol: 8 bytes long, by a symbol, and of type 0, which is an address on both architectures. */
enum { RELOCATION_ADDRESS_64 = 3 << 25 | 1 << 27 };

typedef struct {
    uint32_t kind, size;
} LoadCommand;

typedef struct {
    struct {
        uint32_t magic, cpu, cpu_subtype, type, command_count, commands_size, flags, reserved;
    } file;
    struct {
        LoadCommand command;
        char name[16];
        uint64_t address, memory_size, offset, file_size;
        uint32_t most_access, access, section_count, flags;
    } segment;
    struct {
        char name[16], segment[16];
        uint64_t address, size;
        uint32_t offset, alignment_bits, relocations, relocation_count, flags, reserved[3];
    } section;
    struct {
        LoadCommand command;
        uint32_t platform, least_version, kit_version, tool_count;
    } version;
    struct {
        LoadCommand command;
        uint32_t offset, count, names, names_size;
    } symbols;
    struct {
        LoadCommand command;
        uint32_t first_local, local_count, first_global, global_count, first_undefined, undefined_count, unused[12];
    } groups;
} MachHeader;

typedef struct {
    uint32_t name;
    uint8_t type, section;
    uint16_t flags;
    uint64_t value;
} MachSymbol;

static void pad(Text *text, uint64_t size) {
    text_write(text, &(uint64_t){0}, -size % sizeof(uint64_t));
}

static void write_relocations(Text *tail, const Image *image) {
    LIST_FOR_EACH (pointer, &image->pointers) {
        uint32_t entry[] = {(uint32_t)pointer->offset, (uint32_t)pointer->symbol | RELOCATION_ADDRESS_64};
        text_write(tail, entry, sizeof entry);
    }
}

/* Returns their names. */
static Text write_symbols(Text *tail, Platform platform, const Image *image) {
    static const uint8_t TYPES[] = {[SYMBOL_LOCAL] = SYMBOL_IN_SECTION,
                                    [SYMBOL_HIDDEN] = SYMBOL_IN_SECTION | SYMBOL_IS_GLOBAL | SYMBOL_IS_PRIVATE,
                                    [SYMBOL_EXPORTED] = SYMBOL_IN_SECTION | SYMBOL_IS_GLOBAL,
                                    [SYMBOL_OTHER_DATA] = SYMBOL_IS_GLOBAL,
                                    [SYMBOL_OTHER_KERNEL] = SYMBOL_IS_GLOBAL};
    Text names = {.arena = tail->arena};
    text_write(&names, "", 1);
    LIST_FOR_EACH (symbol, &image->symbols) {
        MachSymbol entry = {(uint32_t)names.size, TYPES[symbol->kind], image_defines(symbol),
                            image->is_weights ? SYMBOL_IS_WEAK : 0, symbol->offset};
        text_write(tail, &entry, sizeof entry);
        text_append(&names, platform_symbol_prefix(platform));
        text_write(&names, symbol->name, strlen(symbol->name) + 1);
    }
    pad(&names, names.size);
    return names;
}

static void count_groups(MachHeader *header, const Image *image) {
    LIST_FOR_EACH (symbol, &image->symbols) {
        header->groups.local_count += symbol->kind == SYMBOL_LOCAL;
        header->groups.first_undefined += image_defines(symbol);
    }
    header->groups.first_global = header->groups.local_count;
    header->groups.global_count = header->groups.first_undefined - header->groups.local_count;
    header->groups.undefined_count = (uint32_t)image->symbols.count - header->groups.first_undefined;
}

static MachHeader start_header(Platform platform, const Image *image) {
    bool is_x86 = platform.architecture == ARCHITECTURE_X86_64;
    uint64_t size = pieces_size(&image->contents);
    MachHeader header = {
        {MAGIC_64, is_x86 ? CPU_X86_64 : CPU_ARM64, is_x86 ? CPU_X86_64_ALL : 0, FILE_OBJECT, COMMAND_COUNT,
         .commands_size = sizeof header - sizeof header.file},
        {{COMMAND_SEGMENT, sizeof header.segment + sizeof header.section},
         .memory_size = size,
         sizeof header,
         size,
         ALL_ACCESS,
         ALL_ACCESS,
         .section_count = 1},
        {"__data", "__DATA", .size = size, sizeof header, IMAGE_ALIGNMENT_BITS,
         .relocation_count = (uint32_t)image->pointers.count},
        {{COMMAND_BUILD_VERSION, sizeof header.version}, PLATFORM_MACOS, .least_version = MACOS_11},
        {{COMMAND_SYMBOLS, sizeof header.symbols}, .count = (uint32_t)image->symbols.count},
        {.command = {COMMAND_SYMBOL_GROUPS, sizeof header.groups}},
    };
    if (image->is_weights) {
        memcpy(header.section.name, "__const", sizeof "__const");
        memcpy(header.section.segment, "__TEXT", sizeof "__TEXT");
    }
    count_groups(&header, image);
    return header;
}

Pieces macho_object(Arena *arena, Platform platform, const Image *image) {
    Text head = {.arena = arena}, tail = {.arena = arena};
    MachHeader header = start_header(platform, image);
    uint32_t start = (uint32_t)(sizeof header + header.section.size);
    pad(&tail, start);
    header.section.relocations = image->pointers.count ? start + (uint32_t)tail.size : 0;
    write_relocations(&tail, image);
    header.symbols.offset = start + (uint32_t)tail.size;
    Text names = write_symbols(&tail, platform, image);
    header.symbols.names = start + (uint32_t)tail.size;
    header.symbols.names_size = (uint32_t)names.size;
    text_write(&tail, names.data, names.size);
    text_write(&head, &header, sizeof header);
    Pieces contents = image_with_addends(arena, image);
    return object_join(arena, &head, &contents, &tail);
}
