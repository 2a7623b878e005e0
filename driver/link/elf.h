/* As much of 64-bit little-endian ELF as a link needs. `machine` is an EM_ number from <elf.h>. */
#ifndef TENON_DRIVER_LINK_ELF_H
#define TENON_DRIVER_LINK_ELF_H

#include "core/support/file.h"
#include "targets/library/library.h"

Bytes elf_from_image(Arena *arena, int machine, const Image *image);

/* An object that defines one hidden symbol, at the start of `contents`, in a read-only section of that name. On x86-64
 * the section is marked as large, so that it may lie further than 2 GB from the code. */
Pieces elf_from_data(Arena *arena, int machine, const char *section, const char *symbol, const Pieces *contents);

/* The global symbols that an object defines. Those that it refers to become keys of `needed`. */
Strings elf_symbols(Diagnostics *diagnostics, const char *name, Bytes object, Map *needed);

/* A stand-in to link against: a shared library's name and versions, and only the symbols that are needed. */
Pieces elf_stub(Diagnostics *diagnostics, const char *path, const Map *needed);

/* A shared library with `contents` in place of its last segment, which holds only the section of that name. */
Pieces elf_fill_segment(Diagnostics *diagnostics, Bytes library, const char *section, const Pieces *contents);

#endif
