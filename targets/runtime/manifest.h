/* A library's manifest: the data that each link writes, and that the runtime and `tenon run` read. The fields mean
 * what those of the same name in core/host/program.h do. Every struct is aligned to 8 bytes, even where pointers are
 * smaller, as targets/library/tables.h writes them. */
#ifndef TENON_TARGETS_RUNTIME_MANIFEST_H
#define TENON_TARGETS_RUNTIME_MANIFEST_H

#include "core/host/abi.h"
#include "core/host/steps.h"
#include "targets/runtime/types.h"

typedef struct {
    _Alignas(8) const char *file; /* A base name. */
    int32_t site, line;
} TenonSite;

typedef struct {
    _Alignas(8) TenonKernel *code;
    const char *name, *symbol;
    const int32_t *slots;
    const TenonSite *sites;
    int32_t site_count;
} TenonKernelEntry;

typedef struct {
    int32_t action, target, first_operand, operand_count;
} TenonStep;

typedef struct {
    double factor;
    int32_t local;
} TenonCost;

/* What only messages and profiles need of a step. */
typedef struct {
    const char *text, *function, *file;
    int32_t line;
    TenonCost operations, bytes;
} TenonStepNote;

typedef struct {
    _Alignas(8) const char *name;
    const int64_t *sizes; /* TENON_ANY where they are not constant. */
    const int32_t *size_locals;
    int32_t kind;  /* TenonKind */
    int32_t dtype; /* code | bits << 8 | lanes << 16, or 0 for any. */
    int32_t rank, local, flags, argument;
} TenonSpec;

typedef struct {
    const char *name;
    TenonKernel *code;
    const TenonSpec *specs; /* The parameters, the results, and then the others. */
    const char *parameter_layout, *result_layout;
    const TenonStep *steps;
    const TenonStepNote *notes; /* One for each step. */
    const TenonOperand *operands;
    const int32_t *runs, *symbol_locals;
    TenonOperand workspace;
    int32_t is_public, is_kernel, parameter_count, result_count, step_count, symbol_count;
    int32_t local_count, most_operands;
} TenonFunction;

enum { TENON_NEEDS = 5 /* The words of features.h. */ };

/* The program for one CPU. All variants have the same public functions, first and in the same order. */
typedef struct {
    _Alignas(8) const char *cpu;
    const TenonKernelEntry *kernels;
    const TenonFunction *functions;
    int32_t function_count;
    uint32_t needs[TENON_NEEDS];
} TenonVariant;

/* Totals for one step, which a profiled call adds to. */
typedef struct {
    const char *kernel; /* NULL until the step has run a kernel. */
    const char *symbol; /* Of its unit; NULL for a recursive call. */
    const TenonStepNote *note;
    uint32_t calls;
    uint32_t tasks; /* The most that one of its loops offered to threads. The first release leaves this 0. */
    double seconds, operations, bytes;
} TenonTiming;

typedef struct TenonLibrary TenonLibrary;
typedef struct TenonExport TenonExport;

/* The runtime, for callers that know a library only by its manifest. */
typedef struct {
    /* `values` has a word for each parameter and then each result, as in the header: a pointer to a TenonTensor for a
     * tensor or a shape (an int64 vector); a scalar parameter itself; a pointer to a word for a scalar result.
     * `context` may be NULL. `timings` is NULL, or has the library's `most_steps` items. */
    int32_t (*call)(const TenonLibrary *library, int32_t function, const TenonWord *values, TenonContext *context,
                    TenonTiming *timings);
    void (*release)(TenonTensor *result);
    const char *(*error)(void);

    /* Gives what an exported function returns. Only that library's own entry points may use it. */
    int64_t (*enter)(const TenonExport *exports, int32_t index, const TenonWord *arguments);
} TenonRuntime;

/* All that changes in a library. It starts as zeros. */
typedef struct {
    _Atomic(const TenonVariant *) variant;

    /* Only in a library that draws random keys. No field is wider than a pointer, which any machine has atomics for. */
    _Atomic(uint32_t) seed_low, seed_high;
    _Atomic(uintptr_t) draws;
} TenonLibraryState;

static inline void tenon_set_seed(TenonLibraryState *state, uint64_t seed) {
    state->seed_low = (uint32_t)seed;
    state->seed_high = (uint32_t)(seed >> 32);
    state->draws = 0;
}

enum { TENON_MANIFEST_VERSION = 1 };

struct TenonLibrary {
    int32_t version, variant_count, most_steps;
    const TenonRuntime *runtime;
    const struct TenonAccelerator *accelerator; /* NULL for the CPU. */
    const TenonVariant *variants;               /* The most demanding first. */

    /* The weights are linked in, or else lie in a file beside the library that ends with their hash. */
    const char *weights, *weights_file;
    int64_t weights_bytes;
    uint64_t weights_hash[2];
    TenonLibraryState *state;
    int64_t table_offset, table_bytes; /* The largest weight that is only looked up in. Older libraries end before. */
};

/* A shared library exports its TenonLibrary under this name. */
#define TENON_MANIFEST_SYMBOL "__tvm_ffi__tenon_manifest"

/* Each exported function hands its arguments and one of these to the runtime. */
typedef enum {
    TENON_EXPORT_CALL,
    TENON_EXPORT_FFI,
    TENON_EXPORT_WORKSPACE,
    TENON_EXPORT_SHAPE,
    TENON_EXPORT_RELEASE,
    TENON_EXPORT_DESTROY,
    TENON_EXPORT_ERROR,
    TENON_EXPORT_SEED,
    TENON_EXPORT_FFI_SEED
} TenonExportKind;

struct TenonExport {
    _Alignas(8) const TenonLibrary *library;

    /* A letter for each argument: `p`ointer, `i`nteger, `n` for a size, `c` for a C int, `b`ool or `f`loat. */
    const char *signature;
    int32_t kind, function, result;
};

#endif
