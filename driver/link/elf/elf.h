/* As much of 64-bit little-endian ELF as a link needs. */
#ifndef TENON_DRIVER_LINK_ELF_ELF_H
#define TENON_DRIVER_LINK_ELF_ELF_H

#include "core/support/file.h"
#include "targets/library/library.h"

/* `elf_object`, with unused bytes before the contents. Their number is a multiple of IMAGE_ALIGNMENT. */
Pieces elf_object_after_gap(Arena *arena, Platform platform, const Image *image, uint64_t gap);

/* An object for weights, without them. A linker gives them addresses, on a boundary of huge pages, and has nothing to
 * copy. */
Pieces elf_reserve(Arena *arena, Platform platform, const char *symbol, uint64_t size);

/* The symbols that an object refers to become keys of `needed`. */
void elf_add_undefined(Diagnostics *diagnostics, const char *name, Bytes object, Map *needed);

typedef struct {
    const char *name;
    uint32_t hash; /* ELF's, of the name. */
} ElfVersion;

/* One version of a shared library's symbol. */
typedef struct {
    const char *name;
    ElfVersion version;
    bool is_data;
} ElfExport;
typedef LIST(ElfExport) ElfExports;

/* Every version that a shared library defines of the symbols that are keys of `wanted`. */
ElfExports elf_exports(Diagnostics *diagnostics, const char *path, const Map *wanted);

/* A stand-in to link against: a shared library of that name with those symbols, one version of each, and no code. */
Pieces elf_stub(Arena *arena, Platform platform, const char *name, const ElfExports *exports);

/* A shared library with its own hash as its build ID, for which it must have a Hash's room. */
Bytes elf_set_build_id(Diagnostics *diagnostics, Bytes library);

/* A shared library, from any linker, with `contents` in the room that `elf_reserve` asked for. */
Pieces elf_fill(Diagnostics *diagnostics, Bytes library, const Pieces *contents);

#endif
