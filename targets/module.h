/* What a target does to a whole module, in order. These are the only steps before the split that depend on the target
 * or on --plain, --checked and -g. */
#ifndef TENON_TARGETS_MODULE_H
#define TENON_TARGETS_MODULE_H

#include "core/host/program.h"
#include "core/plan/product/precision.h"
#include "targets/target.h"

/* Stops the work at the first PrimFunc that cannot be built as its author wrote it: it has an access that is provably
 * outside its buffer, or a construct that the target lacks. Later steps assume that this passed. (check.c) */
void target_check(Context *context, const Target *target, Node *module);

/* From script form to kernel form. The result serves every CPU of a build. */
Node *target_kernel_form(Context *context, const Target *target, Node *module);

/* From kernel form to planned form. A plain build keeps the module as it is. */
Node *target_plan(Context *context, const Target *target, Node *module, Precisions *precisions);

/* From planned form to units and host code. */
Program *target_program(Context *context, const Target *target, Node *module);

/* The part of the runtime that drives a GPU. */
typedef struct {
    const char *name;   /* NULL if the target has none. */
    const char *symbol; /* Of its TenonAccelerator. */
    Bytes object;       /* For the machine that Tenon runs on. */
    Bytes source;       /* A whole C file, for any other. */
} Accelerator;

Accelerator target_accelerator(const Target *target);

/* One line that changes when the GPU's toolkit does, or "" if the target needs none. Fails if it is missing. */
const char *target_toolkit_identity(Diagnostics *diagnostics, const Target *target);

#endif
