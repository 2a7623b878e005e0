/* The functions that a library exports, as the header declares them and as the entry points define them. */
#ifndef TENON_TARGETS_LIBRARY_EXPORTS_H
#define TENON_TARGETS_LIBRARY_EXPORTS_H

#include "targets/library/library.h"
#include "targets/runtime/manifest.h"

#define FFI_PREFIX "__tvm_ffi_"

typedef struct {
    const char *type, *name; /* The type ends with a space or a star. */
    char letter;             /* As in a TenonExport's signature. */
    const char *stem;        /* The name as a part of longer ones, where it cannot be taken for a macro. */
} ExportParameter;

typedef struct {
    TenonExportKind kind;
    size_t function, result;
    const char *type, *name;
    LIST(ExportParameter) parameters;
} Export;

static inline bool export_is_for_ffi(const Export *export) {
    return export->kind == TENON_EXPORT_FFI || export->kind == TENON_EXPORT_FFI_SEED;
}

typedef struct {
    const Library *library;
    Arena *arena;
    Map names; /* Those that the header has at file scope. */

    /* Each CALL is followed by its function's WORKSPACE and SHAPEs, if they are not constants. */
    LIST(Export) items;
    const char *table_symbol; /* Of the TenonExports, in an object file. */
    const char *release;      /* The name of the function that frees a result. */
} Exports;

Exports exports_list(Context *context, const Library *library);

/* The name, or one like it that is not yet in use at file scope. */
const char *exports_claim(Exports *exports, const char *name);

/* The letters of its parameters; and that of its result, which is `v` for none. */
const char *export_signature(Arena *arena, const Export *export);
char export_result_letter(const Export *export);

/* Such as `int model_main(const TenonTensor *x, ...)`, in lines of a readable length. */
void export_write_prototype(Text *text, const Export *export);

/* The size of a function's workspace on every CPU, or -1 if it depends on symbols. */
int64_t library_workspace_bytes(const Library *library, size_t function);

/* A function's specs in the manifest's order: the parameters, the results, and then those of its steps. */
const ProgramSpec *library_spec(const ProgramFunction *function, size_t index);

/* The variants agree on all that a caller sees of a function, so this is the first one's. */
static inline const ProgramFunction *library_function(const Library *library, size_t function) {
    return library->variants[0].program->functions.items[function];
}

#endif
