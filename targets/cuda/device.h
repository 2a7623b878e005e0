/* From a legalized function to device code and the host code that starts it. */
#ifndef TENON_TARGETS_CUDA_DEVICE_H
#define TENON_TARGETS_CUDA_DEVICE_H

#include "targets/cuda/launch.h"
#include "targets/target.h"

/* A LIST of DEFINITIONs: the functions that device code calls, by their slots. */
#define ATTRIBUTE_CALLEES "tenon.cuda_callees"

/* split.c */

/* The host calls this slot to launch, with the words of targets/runtime/launch.h. */
enum { LAUNCH_SLOT = -1 };

typedef struct {
    Node *host;
    NodeList kernels;      /* PRIM_FUNCs with flat buffers, each the work of one thread. */
    LIST(int64_t) threads; /* The most in a block of each. */
} Launches;

Launches split_launches(Context *context, Node *function);

/* lower.c */

/* Each takes the address of the launch's cells (targets/runtime/launch.h). */
#define DEVICE_FAIL "cuda.fail"                       /* Records the number of a check, from 1, and gives it. */
#define DEVICE_EARLIER_FAILURE "cuda.earlier_failure" /* Gives the number that an earlier launch has left, or 0. */

typedef struct {
    NodeList helpers, kernels; /* Lowered PRIM_FUNCs. A kernel's parameters are 64-bit words, and then that address. */
    NodeList sites, messages;  /* Of the checks: INTEGERs and STRINGs. */
    LIST(bool) can_fail;       /* For each kernel. */
} DeviceProgram;

DeviceProgram lower_device(Context *context, const Launches *launches);

/* divisions.c */
Node *hoist_divisions(Context *context, Node *root);

/* narrow.c. Computes in 32 bits the 64-bit integers that are known to fit: a GPU has no wider arithmetic. */
Node *narrow_indices(Context *context, Node *function);

/* nvptx.c. OUTPUT_LLVM, or else PTX. */
Bytes nvptx_generate(Context *context, const DeviceProgram *program, const int64_t *threads, OutputKind output);

/* toolkit.c. Each fails if there is no toolkit. */

Bytes toolkit_libdevice(Diagnostics *diagnostics);
Bytes toolkit_assemble(Diagnostics *diagnostics, Bytes ptx, const char *architecture);

#endif
