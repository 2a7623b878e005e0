/* What code is made for, and the two steps from a unit to its object: legalize, then generate. */
#ifndef TENON_TARGETS_TARGET_H
#define TENON_TARGETS_TARGET_H

#include "core/ir/node.h"
#include "core/plan/machine.h"
#include "core/support/json.h"
#include "core/support/platform.h"

typedef enum { TARGET_LLVM, TARGET_C, TARGET_CUDA } TargetKind;

enum { AVX512_BYTES = 64 };

/* The bits that the CPU must have for the code to run (targets/runtime/features.h). */
typedef struct {
    uint32_t words[5];
} CpuNeeds;

typedef struct {
    /* The user's choices. A NULL triple or CPU means the build machine's, but in a cross build and for CUDA, where they
     * describe the host, a NULL CPU means the architecture's baseline. */
    TargetKind kind;
    const char *triple, *cpu;       /* One CPU. */
    const char *cuda_architectures; /* As given: "sm_80,sm_90", or NULL. */
    bool is_cross;                  /* The code is for another machine, even if that has this one's system. */
    bool checked, debug, plain;
    bool checked_all; /* Checks scheduled kernels too, and unlike `checked` leaves the plan as it is. */

    /* Set by `target_resolve`. */
    Platform platform;
    const char *baseline; /* The instruction set, by a name that both LLVM and `cc -march=` know. */
    const char *features; /* What the CPU adds to it, as LLVM spells that: "+avx512vnni", or "". */
    CpuNeeds needs;
    Machine machine;
} Target;

/* "llvm", "c" or "cuda". */
const char *target_kind_name(TargetKind kind);
bool target_kind_parse(const char *name, TargetKind *kind);

/* Fills in the triple, the CPU and what follows from them, or fails if either is unknown. It is cheap, and resolving
 * the resulting names again, on any machine, gives the same target. */
void target_resolve(Diagnostics *diagnostics, Target *target);

/* One line with all that a unit's code depends on but the unit and Tenon's own build: for keys, and for `explain`. */
const char *target_identity(Arena *arena, const Target *target);

/* A target as the build steps read it, and back. It holds all that `target_identity` does. */
json_t *target_to_json(Arena *arena, const Target *target);
Target target_from_json(Diagnostics *diagnostics, const json_t *description);

/* Returns the PRIM_FUNC with loops in place of its stages. */
Node *target_legalize(Context *context, const Target *target, Node *function);

typedef enum { OUTPUT_OBJECT, OUTPUT_TIR, OUTPUT_LLVM, OUTPUT_ASSEMBLY, OUTPUT_C, OUTPUT_PTX } OutputKind;

typedef struct {
    Node *function;     /* A legalized PRIM_FUNC whose locations are sites (core/ir/stream.h). */
    const char *symbol; /* Defined as a weak, hidden TenonKernel (core/host/abi.h). A C identifier. */

    /* For debuggers and for the readers of C. Any may be NULL. */
    const char *name, *source_path;
    const uint32_t *lines; /* The line of each site, or 0; item 0 is unused. */
    size_t line_count;
} Unit;

/* The line that a statement of the unit comes from, or 0. */
static inline uint32_t unit_line(const Unit *unit, const Node *statement) {
    return statement->location && statement->location < unit->line_count ? unit->lines[statement->location] : 0;
}

/* TARGET_C has no OUTPUT_OBJECT: compile its OUTPUT_C, a whole translation unit, with `target_c_options`. */
Bytes target_generate(Context *context, const Target *target, const Unit *unit, OutputKind output);

/* Compiles a small kernel for the build machine and drops the result, so that the next `target_generate` is quicker.
 * It may run on another thread meanwhile, but not in a process that generates code for another architecture. False if
 * it fails. */
bool target_rehearse(void);

/* The C compiler's options for a unit, as plain words with spaces between them. */
const char *target_c_options(Arena *arena, const Target *target);

/* Set by `target_legalize` on a function whose stages had plans: `a * b + c` may be fused, and its loops need no more
 * optimizing. */
#define ATTRIBUTE_SCHEDULED "tenon.scheduled"

/* No buffer that the function writes overlaps another. Set by `target_legalize` on a function that had stages, or
 * that promises so with "tirx.noalias". */
#define ATTRIBUTE_DISTINCT "tenon.distinct"

#endif
