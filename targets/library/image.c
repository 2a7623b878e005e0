/* The manifest and the entry points as an object file, so that a link runs no compiler. An entry point only puts the
 * address of its TenonExport in a spare register and jumps to the runtime (targets/runtime/entry.c). */
#include "targets/library/embedded.h"
#include "targets/library/tables.h"

#include <elf.h>

enum { ENTRY_BYTES = 16 };

typedef struct {
    size_t offset;
    uint32_t type;
    int64_t addend;
} Patch;

typedef struct {
    uint32_t pointer_relocation;
    uint8_t code[ENTRY_BYTES];
    Patch export[2], jump; /* A patch of type 0 is none. */
} EntryForm;

static const EntryForm FORMS[] = {
    /* endbr64; lea export(%rip), %r10; jmp enter */
    [ARCHITECTURE_X86_64] = {R_X86_64_64,
                             {0xF3, 0x0F, 0x1E, 0xFA, 0x4C, 0x8D, 0x15, 0, 0, 0, 0, 0xE9},
                             {{7, R_X86_64_PC32, -4}},
                             {12, R_X86_64_PLT32, -4}},
    /* bti c; adrp x9, export; add x9, x9, :lo12:export; b enter */
    [ARCHITECTURE_AARCH64] = {R_AARCH64_ABS64,
                              {0x5F, 0x24, 0x03, 0xD5, 0x09, 0, 0, 0x90, 0x29, 0x01, 0, 0x91, 0, 0, 0, 0x14},
                              {{4, R_AARCH64_ADR_PREL_PG_HI21, 0}, {8, R_AARCH64_ADD_ABS_LO12_NC, 0}},
                              {12, R_AARCH64_JUMP26, 0}},
};

static void add_patch(Arena *arena, Image *image, Patch patch, size_t symbol, size_t offset) {
    size_t start = image->sections[IMAGE_CODE].size;
    if (patch.type)
        LIST_PUSH(
            arena, &image->relocations,
            (ImageRelocation){IMAGE_CODE, start + patch.offset, patch.type, symbol, patch.addend + (int64_t)offset});
}

Image library_image(Context *context, const Library *library) {
    Arena *arena = context->arena;
    const EntryForm *form = &FORMS[library->variants[0].target->architecture];
    Image image = {.sections = {[IMAGE_CODE].arena = arena, [IMAGE_DATA].arena = arena}};
    Tables tables = tables_start(arena, &image, form->pointer_relocation);
    Exports exports = exports_list(context, library);
    Manifest manifest = manifest_write(context, &tables, &exports, text_format(arena, "tenon_runtime_%s", RUNTIME_KEY));
    tables_finish(&tables);

    Text *code = &image.sections[IMAGE_CODE];
    size_t enter = tables_symbol(&tables, text_format(arena, "tenon_enter_%s", RUNTIME_KEY));
    for (size_t i = 0; i < exports.items.count; i++) {
        LIST_PUSH(arena, &image.symbols,
                  (ImageSymbol){exports.items.items[i].name, IMAGE_CODE, code->size, ENTRY_BYTES});
        for (size_t j = 0; j < COUNT_OF(form->export); j++)
            add_patch(arena, &image, form->export[j], 0, manifest.exports.offset + i * sizeof(TenonExport));
        add_patch(arena, &image, form->jump, enter, 0);
        text_write(code, form->code, sizeof form->code);
    }
    if (library->shared)
        LIST_PUSH(arena, &image.symbols,
                  (ImageSymbol){TENON_MANIFEST_SYMBOL, IMAGE_DATA, manifest.library.offset, manifest.library.size});
    return image;
}

Bytes library_runtime_object(void) {
    return EMBEDDED_BYTES(RUNTIME_OBJECT);
}

Bytes library_runtime_source(void) {
    return EMBEDDED_BYTES(RUNTIME_SOURCE);
}

const char *library_runtime_options(Arena *arena, const Target *target) {
    return text_format(arena, "%s %s", RUNTIME_OPTIONS, target_machine_options(target));
}
