#include "driver/link/object.h"

#include <string.h>

Pieces object_write(Arena *arena, Platform platform, const Image *image) {
    static Pieces (*const WRITERS[])(Arena *, Platform, const Image *) = {[FORMAT_ELF] = elf_object,
                                                                          [FORMAT_COFF] = coff_object,
                                                                          [FORMAT_MACH_O] = macho_object,
                                                                          [FORMAT_WASM] = wasm_object};
    return WRITERS[platform.system->format](arena, platform, image);
}

Pieces object_archive(Diagnostics *diagnostics, Platform platform, const Members *members) {
    return (platform.system->format == FORMAT_MACH_O ? archive_pieces_for_apple : archive_pieces)(diagnostics, members);
}

Image image_of_weights(Arena *arena, const char *symbol, Pieces contents) {
    Image image = {contents, .is_weights = true};
    LIST_PUSH(arena, &image.symbols, (ImageSymbol){symbol, SYMBOL_HIDDEN, .size = pieces_size(&contents)});
    return image;
}

Pieces image_with_addends(Arena *arena, const Image *image) {
    if (!image->pointers.count)
        return image->contents;
    Bytes bytes = pieces_join(arena, &image->contents);
    LIST_FOR_EACH (pointer, &image->pointers)
        memcpy((char *)bytes.data + pointer->offset, &pointer->addend, sizeof pointer->addend);
    return pieces_of(arena, bytes);
}

Pieces object_join(Arena *arena, const Text *head, const Pieces *contents, const Text *tail) {
    Pieces file = pieces_of(arena, text_bytes(head));
    LIST_FOR_EACH (piece, contents)
        LIST_PUSH(arena, &file, *piece);
    LIST_PUSH(arena, &file, (Piece){.data = text_string(tail), .size = tail->size});
    return file;
}
