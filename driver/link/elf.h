/* As much of 64-bit little-endian ELF as a link needs. `machine` is an EM_ number from <elf.h>. */
#ifndef TENON_DRIVER_LINK_ELF_H
#define TENON_DRIVER_LINK_ELF_H

#include "core/support/file.h"
#include "targets/library/library.h"

enum { ELF_DATA_ALIGNMENT = 64 };

Bytes elf_from_image(Arena *arena, int machine, const Image *image);

/* An object that defines one hidden symbol, at the start of read-only `contents`. On x86-64 they are marked as large,
 * so that they may lie further than 2 GB from the code. The file has `gap` unused bytes before them, which is a
 * multiple of ELF_DATA_ALIGNMENT. */
Pieces elf_from_data(Arena *arena, int machine, const char *symbol, const Pieces *contents, uint64_t gap);

/* The same without the contents. A linker gives them addresses, on a boundary of huge pages, and has nothing to copy.
 */
Pieces elf_reserve(Arena *arena, int machine, const char *symbol, uint64_t size);

/* The global symbols that an object defines. Those that it refers to become keys of `needed`. */
Strings elf_symbols(Diagnostics *diagnostics, const char *name, Bytes object, Map *needed);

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
Pieces elf_stub(Arena *arena, int machine, const char *name, const ElfExports *exports);

/* A shared library with its own hash as its build ID, for which it must have a Hash's room. */
Bytes elf_set_build_id(Diagnostics *diagnostics, Bytes library);

/* A shared library, from any linker, with `contents` in the room that `elf_reserve` asked for. */
Pieces elf_fill(Diagnostics *diagnostics, Bytes library, const Pieces *contents);

#endif
