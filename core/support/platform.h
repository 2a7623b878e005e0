/* The systems that libraries are built for. All that differs between them outside the runtime is in this one table. */
#ifndef TENON_CORE_SUPPORT_PLATFORM_H
#define TENON_CORE_SUPPORT_PLATFORM_H

#include "core/support/diagnostics.h"

typedef enum { ARCHITECTURE_X86_64, ARCHITECTURE_AARCH64, ARCHITECTURE_WASM32, ARCHITECTURE_COUNT } Architecture;
typedef enum { FORMAT_ELF, FORMAT_COFF, FORMAT_MACH_O, FORMAT_WASM } ObjectFormat;

#ifdef __x86_64__
#define HOST_ARCHITECTURE ARCHITECTURE_X86_64
#else
#define HOST_ARCHITECTURE ARCHITECTURE_AARCH64
#endif

/* Options and commands are plain words with spaces between them. */
typedef struct {
    const char *name; /* How LLVM's triple ends. The calling convention and the reserved registers follow from it. */
    const char *spellings;  /* How a user's triple may end, without a vendor or versions. */
    unsigned architectures; /* A bit for each. */
    ObjectFormat format;
    const char *compiler; /* The usual cross compiler, after "ARCHITECTURE-"; or NULL for Clang. */

    const char *shared_suffix, *program_suffix;
    const char *libraries;      /* What the runtime and the units need, as the compiler's options. */
    const char *shared_options; /* The compiler's further options for a shared library. */
    const char *default_level;  /* For a system whose triples end in the number of an API. */
    const char *missing_math;   /* Functions of float32 that its C library has only in its headers, or NULL. */
    bool has_glibc;
    bool suits_gnu_linker; /* This machine's `ld.bfd` can link for it, if the architecture is the same. */
} System;

typedef struct {
    const char *triple; /* In LLVM's spelling, so that "aarch64-linux-gnu" and its like share their units. */
    Architecture architecture;
    const System *system;
} Platform;

/* A NULL triple is the build machine's. `platform_find` fails where `platform_parse` is false. */
bool platform_parse(Arena *arena, const char *triple, Platform *platform);
Platform platform_find(Diagnostics *diagnostics, const char *triple);

/* As people write it: "x86-64". */
const char *architecture_title(Architecture architecture);

/* Whether it is another than the one that Tenon runs on. */
bool platform_is_foreign(Platform platform);

int platform_pointer_bytes(Platform platform);

/* Whether code marks the targets of indirect branches, for CET or BTI. */
bool platform_has_landing_pads(Platform platform);

/* What the object format puts before each name of C. */
const char *platform_symbol_prefix(Platform platform);

/* Whether a library can leave symbols to the process that loads it, as its entry points for tvm-ffi must. */
bool platform_has_ffi(Platform platform);

/* The most bytes of weights that can be linked into a program or, if `is_shared`, into a library of their own. */
uint64_t platform_most_weights(Platform platform, bool is_shared);

/* The command of the compiler that is tried if the user names none. */
const char *platform_compiler(Arena *arena, Platform platform);

/* The compiler's options that all C in a library needs. */
const char *platform_c_options(Platform platform);

/* Where the suffix of a shared library starts in a path, such as `.dll` or `.so.1.2`; or NULL. */
const char *platform_shared_suffix_in(const char *path);

#endif
