/* Object files that hold only data, in each platform's format: a library's manifest, and its weights. Tenon writes them
 * itself, so that an edit runs no compiler for them, and weights go from file to file without being read. */
#ifndef TENON_DRIVER_LINK_OBJECT_H
#define TENON_DRIVER_LINK_OBJECT_H

#include "core/support/archive.h"
#include "targets/library/library.h"

Pieces object_write(Arena *arena, Platform platform, const Image *image);

/* A static library, in the format that the platform's linkers take. */
Pieces object_archive(Diagnostics *diagnostics, Platform platform, const Members *members);

/* An image of read-only `contents`, with one hidden symbol at their start. */
Image image_of_weights(Arena *arena, const char *symbol, Pieces contents);

/* For the formats' own files. Every format here is little-endian, as the build machine is. */

Pieces elf_object(Arena *arena, Platform platform, const Image *image);
Pieces coff_object(Arena *arena, Platform platform, const Image *image);
Pieces macho_object(Arena *arena, Platform platform, const Image *image);
Pieces wasm_object(Arena *arena, Platform platform, const Image *image);

enum { IMAGE_ALIGNMENT_BITS = 6, IMAGE_ALIGNMENT = 1 << IMAGE_ALIGNMENT_BITS };

/* The contents with each pointer's addend in its place, for a format whose relocations have no room for it. */
Pieces image_with_addends(Arena *arena, const Image *image);

/* A file of three parts. */
Pieces object_join(Arena *arena, const Text *head, const Pieces *contents, const Text *tail);

#endif
