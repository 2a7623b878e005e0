/* The seam between the runtime and a device with its own memory. With an accelerator, all tensor data lies on the
 * device: the runtime only passes its addresses on. Shapes and scalars stay on the host. */
#ifndef TENON_TARGETS_RUNTIME_ACCELERATOR_H
#define TENON_TARGETS_RUNTIME_ACCELERATOR_H

#include "targets/runtime/manifest.h"

enum { TENON_MESSAGE_BYTES = 512 };

/* Where in the script something happens. */
typedef struct {
    const TenonStepNote *note;      /* NULL outside any step. */
    const TenonKernelEntry *kernel; /* The one that ran last. */
    int32_t site;                   /* In that kernel, or 0. */
} TenonPlace;

/* One call, as an accelerator sees it. */
typedef struct {
    const TenonLibrary *library;
    const char *weights; /* On the host; `begin` replaces it with their address on the device. */
    void *stream;
    int32_t device_id; /* Of the arguments, or 0. */
    bool waits;        /* The caller gave no stream, and expects the results to be ready. */
    void *state;       /* The accelerator's own. */

    /* A hook that returns a status other than 0 says why here. The runtime adds the function and the line: of
     * `failed_at` if that has a note, as it must when a kernel's failure comes to light later, and else of the step. */
    char reason[TENON_MESSAGE_BYTES];
    TenonPlace failed_at;

    /* `begin` sets these. */
    bool is_captured;               /* The work is only recorded, to be run later and any number of times. */
    int32_t cubin_count, ptx_count; /* Of the units whose device code has been loaded so far, in each form. */
} TenonSession;

/* What the thread that runs a frame has to itself. */
typedef struct {
    struct TenonActivation *active;
    const struct TenonSessionFrame *parent;    /* A worker has only this, which saves it reading the caller's memory. */
    char *scratch, *scratch_top, *scratch_end; /* Kernels' buffers are stacked here, up to the top. */
    uintptr_t stack_limit;                     /* See stack.c. */
    int32_t segment_count;
    bool is_relocated; /* The unit needs a large stack, and so do its tasks. */
} TenonThread;

/* What every frame begins with. */
typedef struct TenonSessionFrame {
    TenonFrame frame;
    TenonSession *session;
    TenonPlace place;
    TenonThread thread;
} TenonSessionFrame;

/* Evenly spaced runs of bytes. A pitch is the distance between their starts, and is at least their length. */
typedef struct {
    int64_t count, bytes, target_pitch, source_pitch;
} TenonRows;

/* The command uses these hooks, and sessions, with the libraries of earlier releases too. New members go last. */
typedef struct TenonAccelerator {
    int32_t device_type;

    /* `end` follows each `begin` that succeeds, after the last step and whether or not the call has failed. */
    int32_t (*begin)(TenonSession *session);
    int32_t (*end)(TenonSession *session);

    /* `allocate` gives NULL if it cannot. A result is released after its call, when `session` is NULL. */
    void *(*allocate)(TenonSession *session, int64_t bytes);
    void (*release)(TenonSession *session, void *memory, int32_t device_id);

    /* `read` waits for the work so far. So does a profile, by reading no bytes. */
    int32_t (*copy)(TenonSession *session, void *destination, const void *source, int64_t bytes);
    int32_t (*read)(TenonSession *session, void *host, const void *source, int64_t bytes);
    int32_t (*write)(TenonSession *session, void *destination, const void *host, int64_t bytes);
    int32_t (*launch)(TenonFrame *frame, const void *kernel, const TenonWord *arguments);
    int32_t (*copy_rows)(TenonSession *session, void *destination, const void *source, const TenonRows *rows);
} TenonAccelerator;

#endif
