/* As much of 64-bit little-endian ELF as a link needs. `machine` is an EM_ number from <elf.h>. */
#ifndef TENON_DRIVER_LINK_ELF_H
#define TENON_DRIVER_LINK_ELF_H

#include "core/support/file.h"
#include "targets/library/library.h"

enum { ELF_DATA_ALIGNMENT = 64 };

Bytes elf_from_image(Arena *arena, int machine, const Image *image);

/* An object that defines one hidden symbol, at the start of `contents`, in a read-only section of that name. On x86-64
 * the section is marked as large, so that it may lie further than 2 GB from the code. */
Pieces elf_from_data(Arena *arena, int machine, const char *section, const char *symbol, const Pieces *contents);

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

/* A shared library with `contents` in place of its last segment, which holds only the section of that name. That must
 * be ELF_DATA_ALIGNMENT bytes long. */
Pieces elf_fill_segment(Diagnostics *diagnostics, Bytes library, const char *section, const Pieces *contents);

#endif
