/* All of a library that is neither a unit nor a weight: its header, its manifest and entry points, and the runtime. */
#ifndef TENON_TARGETS_LIBRARY_LIBRARY_H
#define TENON_TARGETS_LIBRARY_LIBRARY_H

#include "core/host/program.h"
#include "targets/target.h"

/* The module as planned for one CPU. */
typedef struct {
    const Target *target;
    const Program *program;
    const char *const *unit_symbols; /* One for each unit. */
    const int64_t *constant_offsets; /* One for each constant: its place among the weights, a multiple of 64. */
} LibraryVariant;

typedef struct {
    const char *prefix; /* A C identifier. */
    bool shared;        /* Only a shared library has the `__tvm_ffi_` symbols. */
    const LibraryVariant *variants;
    size_t variant_count;

    /* One block for all variants: a symbol, or the base name of a file beside the library, or neither if it is empty.
     * The file is `weights_bytes` long and ends with the hash, as a Hash lies in memory. */
    const char *weights_symbol, *weights_file;
    int64_t weights_bytes;
    Hash weights_hash;

    const char *accelerator_symbol; /* A TenonAccelerator (targets/runtime/accelerator.h), or NULL. */
} Library;

/* NAME.h. It needs only the prefix and the variants' targets and programs. */
Bytes library_header(Context *context, const Library *library);

/* The contents of an object file. Both sections want an alignment of 16; the data is writable. */
typedef enum { IMAGE_UNDEFINED, IMAGE_CODE, IMAGE_DATA, IMAGE_SECTIONS } ImageSection;

/* A symbol with no name is local. The others are global, and hidden if they are undefined. */
typedef struct {
    const char *name;
    ImageSection section;
    size_t offset, size;
} ImageSymbol;

typedef struct {
    ImageSection section;
    size_t offset;
    uint32_t type; /* An R_X86_64_ or R_AARCH64_ number from <elf.h>. */
    size_t symbol;
    int64_t addend;
} ImageRelocation;

typedef struct {
    Text sections[IMAGE_SECTIONS];
    LIST(ImageSymbol) symbols; /* The local ones come first. */
    LIST(ImageRelocation) relocations;
} Image;

/* The manifest and the entry points, to be linked with the units, the weights and the runtime. */
Image library_image(Context *context, const Library *library);

/* The same as C, for `--emit c`: append it to `library_prelude` and the definitions of the units and the weights. */
Bytes library_source(Context *context, const Library *library);

/* The runtime as the start of a self-contained C file, with core/host/abi.h in it. Its functions are static. */
Bytes library_prelude(void);

/* The runtime to link: an object for the machine that Tenon runs on, and for any other a whole C file, with the
 * options that it is compiled with. Its few global symbols are weak and hidden, and carry a hash of its source. */
Bytes library_runtime_object(void);
Bytes library_runtime_source(void);
const char *library_runtime_options(Arena *arena, const Target *target);

#endif
