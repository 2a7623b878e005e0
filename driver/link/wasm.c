/* A relocatable WebAssembly module, as the linking conventions have it: the kernels' type and their imports, one data
 * segment, and two custom sections with the symbols and the relocations. */
#include "driver/link/object.h"

#include <string.h>

enum { SECTION_CUSTOM = 0, SECTION_TYPES = 1, SECTION_IMPORTS = 2, SECTION_DATA = 11, DATA_SECTION_INDEX = 2 };
enum { LINKING_VERSION = 2, LINKING_SEGMENTS = 5, LINKING_SYMBOLS = 8 };
enum { IMPORT_FUNCTION = 0, IMPORT_MEMORY = 2, KIND_FUNCTION = 0, KIND_DATA = 1 };
enum { FLAG_WEAK = 0x1, FLAG_LOCAL = 0x2, FLAG_HIDDEN = 0x4, FLAG_UNDEFINED = 0x10 };
enum { RELOCATION_TABLE_INDEX = 2, RELOCATION_ADDRESS = 5 };
enum { TYPE_FUNCTION = 0x60, TYPE_I32 = 0x7F, CODE_I32_CONSTANT = 0x41, CODE_END = 0x0B };

/* In LEB128. A signed number ends only where its highest bit is clear, so `last_bits` is 6 for it and 7 otherwise. */
static void write_digits(Text *text, uint64_t number, int last_bits) {
    for (; number >> last_bits; number >>= 7)
        text_put(text, (char)(number | 0x80));
    text_put(text, (char)number);
}

static void write_numbers(Text *text, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        write_digits(text, numbers[i], 7);
}

#define WRITE(text, ...) \
    write_numbers(text, (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

static void write_name(Text *text, const char *name) {
    WRITE(text, strlen(name));
    text_append(text, name);
}

/* A section, or a part of the one for linking. */
static void write_section(Text *text, unsigned kind, Text contents) {
    WRITE(text, kind, contents.size);
    text_write(text, contents.data, contents.size);
}

/* The one type is TenonKernel's. */
static Text types(Arena *arena) {
    Text text = {.arena = arena};
    WRITE(&text, 1, TYPE_FUNCTION, 2, TYPE_I32, TYPE_I32, 1, TYPE_I32);
    return text;
}

static Text imports(Arena *arena, const Image *image) {
    Text text = {.arena = arena};
    size_t count = 1;
    LIST_FOR_EACH (symbol, &image->symbols)
        count += symbol->kind == SYMBOL_OTHER_KERNEL;
    WRITE(&text, count);
    write_name(&text, "env");
    write_name(&text, "__linear_memory");
    WRITE(&text, IMPORT_MEMORY, 0, 0);
    LIST_FOR_EACH (symbol, &image->symbols)
        if (symbol->kind == SYMBOL_OTHER_KERNEL) {
            write_name(&text, "env");
            write_name(&text, symbol->name);
            WRITE(&text, IMPORT_FUNCTION, 0);
        }
    return text;
}

static Text symbols(Arena *arena, const Image *image) {
    static const unsigned FLAGS[] = {[SYMBOL_LOCAL] = FLAG_LOCAL,
                                     [SYMBOL_HIDDEN] = FLAG_HIDDEN,
                                     [SYMBOL_OTHER_DATA] = FLAG_UNDEFINED,
                                     [SYMBOL_OTHER_KERNEL] = FLAG_UNDEFINED};
    Text text = {.arena = arena};
    size_t kernels = 0;
    WRITE(&text, image->symbols.count);
    LIST_FOR_EACH (symbol, &image->symbols) {
        unsigned flags = FLAGS[symbol->kind] | (image->is_weights ? FLAG_WEAK : 0);
        if (symbol->kind == SYMBOL_OTHER_KERNEL) {
            WRITE(&text, KIND_FUNCTION, flags, kernels);
            kernels++;
            continue;
        }
        WRITE(&text, KIND_DATA, flags);
        write_name(&text, symbol->name);
        if (image_defines(symbol))
            WRITE(&text, 0, symbol->offset, symbol->size);
    }
    return text;
}

static Text linking(Arena *arena, const Image *image) {
    Text text = {.arena = arena}, segments = {.arena = arena};
    WRITE(&segments, 1);
    write_name(&segments, image->is_weights ? ".rodata.tenon" : ".data.tenon");
    WRITE(&segments, IMAGE_ALIGNMENT_BITS, 0);
    write_name(&text, "linking");
    WRITE(&text, LINKING_VERSION);
    write_section(&text, LINKING_SYMBOLS, symbols(arena, image));
    write_section(&text, LINKING_SEGMENTS, segments);
    return text;
}

/* `start` is where the contents lie in their section. */
static Text relocations(Arena *arena, const Image *image, size_t start) {
    Text text = {.arena = arena};
    write_name(&text, "reloc.DATA");
    WRITE(&text, DATA_SECTION_INDEX, image->pointers.count);
    LIST_FOR_EACH (pointer, &image->pointers) {
        bool is_kernel = image->symbols.items[pointer->symbol].kind == SYMBOL_OTHER_KERNEL;
        WRITE(&text, is_kernel ? RELOCATION_TABLE_INDEX : RELOCATION_ADDRESS, start + pointer->offset, pointer->symbol);
        if (!is_kernel)
            write_digits(&text, pointer->addend, 6);
    }
    return text;
}

Pieces wasm_object(Arena *arena, Platform platform, const Image *image) {
    static const char MAGIC[] = {0, 'a', 's', 'm', 1, 0, 0, 0};
    (void)platform;
    Text head = {.arena = arena}, segment = {.arena = arena}, tail = {.arena = arena};
    uint64_t size = pieces_size(&image->contents);
    text_write(&head, MAGIC, sizeof MAGIC);
    write_section(&head, SECTION_TYPES, types(arena));
    write_section(&head, SECTION_IMPORTS, imports(arena, image));
    WRITE(&segment, 1, 0, CODE_I32_CONSTANT, 0, CODE_END, size); /* One segment, in the first memory and at 0. */
    WRITE(&head, SECTION_DATA, segment.size + size);
    text_write(&head, segment.data, segment.size);
    write_section(&tail, SECTION_CUSTOM, linking(arena, image));
    write_section(&tail, SECTION_CUSTOM, relocations(arena, image, segment.size));
    return object_join(arena, &head, &image->contents, &tail);
}
