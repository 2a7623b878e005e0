/* How units and the runtime call each other. A unit's object defines one symbol, and refers to nothing but libm, the
 * C library's memory functions and the user's external functions: all else is reached through its frame. */
#ifndef TENON_CORE_HOST_ABI_H
#define TENON_CORE_HOST_ABI_H

#include <stdint.h>

/* An argument: a buffer's address, an integer or bool extended to 64 bits, or a float widened to a double. */
typedef union {
    void *pointer;
    int64_t integer;
    double real;
} TenonWord;

typedef struct TenonFrame TenonFrame;

/* A unit. It has a word for each parameter, and one more, where to put the result, if it returns one. It gives 0, or
 * the status that `fail`, `parallel` or `call` gave it. */
typedef int32_t TenonKernel(TenonFrame *frame, const TenonWord *arguments);

/* The iterations of a parallel loop from `begin` up to `end`. */
typedef int32_t TenonTask(TenonFrame *frame, const TenonWord *closure, int64_t begin, int64_t end);

/* The start of the runtime's record of one running unit. Its functions may be called from any of the unit's tasks. */
struct TenonFrame {
    /* Runs iterations 0 up to `count`, on several threads unless called from a task. */
    int32_t (*parallel)(TenonFrame *frame, TenonTask *task, const TenonWord *closure, int64_t count);

    /* Runs the unit that fills one of this unit's slots. */
    int32_t (*call)(TenonFrame *frame, int64_t slot, const TenonWord *arguments);

    /* Memory aligned to 64 bytes, or NULL. A unit releases its memory in the reverse order of allocation. If the unit
     * fails, the runtime does that. */
    void *(*allocate)(TenonFrame *frame, int64_t bytes);
    void (*release)(TenonFrame *frame, void *memory);

    /* Records why the call fails, at a site of this unit (core/ir/stream.h), and returns the status to pass up. */
    int32_t (*fail)(TenonFrame *frame, int32_t site, const char *message);

    /* Starts a kernel on the library's device. NULL in a library for the CPU. */
    int32_t (*launch)(TenonFrame *frame, const void *kernel, const TenonWord *arguments);

    /* Runs the rest of this unit, which needs more stack than a call may use of its caller's. */
    int32_t (*relocate)(TenonFrame *frame, TenonKernel *rest, const TenonWord *arguments);
};

#endif
