/* All of a library that is neither a unit nor a weight: its header, its manifest and entry points, and the runtime. */
#ifndef TENON_TARGETS_LIBRARY_LIBRARY_H
#define TENON_TARGETS_LIBRARY_LIBRARY_H

#include "core/host/program.h"
#include "core/support/file.h"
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
    bool shared;        /* It exports its functions from a shared library, and has `__tvm_ffi_` symbols. */
    const LibraryVariant *variants;
    size_t variant_count;

    /* One block for all variants: a symbol, or the base name of a file beside the library, or neither if it is empty.
     * The file is `weights_bytes` long and ends with the hash, as a Hash lies in memory. */
    const char *weights_symbol, *weights_file;
    int64_t weights_bytes;
    Hash weights_hash;
    int64_t table_offset, table_bytes; /* The largest weight that is only looked up in, if there is one. */

    const char *accelerator_symbol; /* A TenonAccelerator (targets/runtime/accelerator.h), or NULL. */
} Library;

/* NAME.h. It needs only the prefix and the variants' targets and programs. */
Bytes library_header(Context *context, const Library *library);

/* An object with the fields that a report has for the functions. */
json_t *library_signatures(Context *context, const Library *library);

static inline Platform library_platform(const Library *library) {
    return library->variants[0].target->platform;
}

/* Another object defines the last two. SYMBOL_OTHER_KERNEL is a TenonKernel, which WebAssembly must tell from data. */
typedef enum { SYMBOL_LOCAL, SYMBOL_HIDDEN, SYMBOL_EXPORTED, SYMBOL_OTHER_DATA, SYMBOL_OTHER_KERNEL } SymbolKind;

typedef struct {
    const char *name;
    SymbolKind kind;
    size_t offset, size;
} ImageSymbol;

static inline bool image_defines(const ImageSymbol *symbol) {
    return symbol->kind != SYMBOL_OTHER_DATA && symbol->kind != SYMBOL_OTHER_KERNEL;
}

/* A place in the contents, which holds zeros, for the address of a symbol. */
typedef struct {
    size_t offset, symbol;
    uint32_t addend;
} ImagePointer;

/* What an object file of any format holds, if it is only data. */
typedef struct {
    Pieces contents;
    bool is_weights;             /* They are read-only, and another library may have them under the same name. */
    LIST(ImageSymbol) symbols;   /* The local ones, then the others that it defines, and then the rest. */
    LIST(ImagePointer) pointers; /* In the order of their offsets. */
} Image;

/* The manifest, and the entry points as an object file. They are linked with the units, the weights and the runtime. */
Image library_image(Context *context, const Library *library);
Bytes library_entries(Context *context, const Library *library);

/* The entry points' names, and a hash of all that their object depends on but Tenon's own build. */
typedef struct {
    Strings names;
    Hash hash;
} Interface;

Interface library_interface(Context *context, const Library *library);

/* Both as C, for `--emit c`: append it to `library_prelude` and the definitions of the units and the weights. */
Bytes library_source(Context *context, const Library *library);

/* The runtime as the start of a self-contained C file, with core/host/abi.h in it. Its functions are static. */
Bytes library_prelude(void);

/* The runtime to link: an object for the machine that Tenon runs on, and for any other a whole C file, with the
 * options that it is compiled with. Its one global symbol is weak and hidden, and carries a hash of its source. */
Bytes library_runtime_object(void);
Bytes library_runtime_source(void);
const char *library_runtime_options(Arena *arena, Platform platform);
const char *library_runtime_symbol(void);

/* A whole program that calls the library which it is linked with: targets/runtime/guest.c. */
Bytes library_guest_source(void);

#endif
