/* The CUDA target. A unit is an ordinary TenonKernel for the host, which holds its device code as data and starts it
 * through the frame's `launch` (targets/runtime/launch.h). docs/cuda.md gives the way through these files. */
#ifndef TENON_TARGETS_CUDA_CUDA_H
#define TENON_TARGETS_CUDA_CUDA_H

#include "core/host/program.h"
#include "core/support/embed.h"
#include "targets/target.h"

/* The accelerator (targets/runtime/cuda/), to link beside the runtime: an object for the machine that Tenon runs on, a
 * whole C file for any other, and the name of its TenonAccelerator. */
DECLARE_EMBEDDED(CUDA_RUNTIME_OBJECT);
DECLARE_EMBEDDED(CUDA_RUNTIME_SOURCE);
extern const char CUDA_ACCELERATOR_SYMBOL[];

/* Checks a list such as "sm_90,sm_80", or NULL for the default, and returns its one spelling. */
const char *cuda_resolve_architectures(Diagnostics *diagnostics, const char *list);

/* One line that changes when the toolkit does. Fails if there is no toolkit. */
const char *cuda_toolkit_identity(Diagnostics *diagnostics);

/* Reports what a GPU cannot run in a PRIM_FUNC as its author wrote it. */
void cuda_check(Context *context, Node *function);

/* Device code cannot call another unit. This gives each kernel of a MODULE in kernel form copies of its callees. */
Node *cuda_attach_callees(Context *context, Node *module);

/* The PRIM_FUNC with all of its accesses to memory inside launches (launch.h). */
Node *cuda_legalize(Context *context, Node *function);

/* The most launches that one call of the function makes. Infinite if a loop or a recursion has no known bound. Every
 * kernel must be one that `cuda_legalize` accepts. */
double cuda_count_launches(Context *context, const Program *program, const ProgramFunction *function);

/* OUTPUT_PTX, OUTPUT_LLVM and OUTPUT_TIR show the device's code; the other outputs are the host's. */
Bytes cuda_generate(Context *context, const Target *target, const Unit *unit, OutputKind output);

#endif
