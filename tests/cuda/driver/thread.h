/* The state of a running kernel, as the instructions see it. */
#ifndef TENON_TESTS_CUDA_THREAD_H
#define TENON_TESTS_CUDA_THREAD_H

#include "tests/cuda/driver/memory.h"
#include "tests/cuda/driver/program.h"

#include <setjmp.h>

/* The library exports what this header declares, and nothing else. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* A launch, with its own copy of the parameters. */
typedef struct {
    const Function *function;
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared_bytes;
    char *parameters; /* As they lie at the start of the function's frame. */
} Launch;

/* One lane's access to global or shared memory. */
typedef struct {
    const Instruction *instruction;
    uint64_t address, turn;
    uint32_t lane, size, part;
    bool is_shared;
} Note;

/* Of a launch. Instructions are counted for each thread, and requests to global memory for each warp. The narrow
 * bytes are those of the used ones that a thread accesses one or two at a time. */
typedef struct {
    uint64_t requests, moved_bytes, used_bytes, narrow_bytes, instructions, multiply_adds, divisions;
    uint32_t worst_conflict;
    LIST(Note) notes; /* Of the warp that is running. */
} Counts;

void counts_note(const Thread *thread, const Instruction *instruction, bool is_shared, uint64_t address, uint32_t size);
void counts_end_warp(Counts *counts);
void counts_print(const Counts *counts);

/* What one block did in the phases from `first` to before `end`. */
typedef struct {
    uint64_t first, end;
} Release;
typedef LIST(Release) Releases;

typedef struct {
    const Launch *launch;
    Arena *arena;
    uint32_t index[3];
    Thread *threads;
    uint32_t thread_count;
    char *shared;
    uint32_t shared_bytes;
    History *shared_history; /* For each byte. */
    bool checks_global;
    Counts *counts; /* NULL unless STAND_IN_COUNTS is set. */

    /* The phase advances at each barrier and each new block, and is never reused. */
    uint64_t phase, first_of_block, first_of_launch;

    Map releases;             /* The Releases of the launch at each address. */
    const Releases *acquired; /* The last that some block has acquired, and the phase in which it did. */
    uint64_t acquired_phase;
    jmp_buf recovery;
} Block;

typedef struct Frame {
    struct Frame *caller;
    struct Frame *spare; /* The room that the last call from here used. */
    const Function *function;
    const Instruction *call;
    uint64_t *slots;
    uint32_t slot_capacity;
    uint32_t base; /* In local memory. */
} Frame;

typedef enum { THREAD_READY, THREAD_AT_WARP, THREAD_AT_BARRIER, THREAD_ENDED } ThreadState;

/* Completes a warp's instruction. `lanes` has NULL for each lane that takes no part. */
typedef void Collective(Thread *const *lanes, const Instruction *instruction);

struct Thread {
    uint64_t *slots; /* The current frame's. */
    Block *block;
    Frame *frame;
    char *local;
    uint32_t local_bytes, local_capacity;
    uint32_t number; /* In the block. */
    bool carry;
    ThreadState state;
    const Instruction *at; /* Where it waits or starts. */
    Collective *collective;
    uint32_t members; /* The lanes that it waits for; 0 for just those that have come to the same place. */
    uint32_t warp_phase;
    const char *row; /* That it gives to a load of matrices. */
};

/* Runs a whole grid. A fault is described on standard error. Looking for races in global memory takes much more room.
 */
CUresult launch_execute(const Launch *launch, bool checks_global);

/* The bytes that a load reads at an address, once it has been checked. */
const char *thread_read(const Thread *thread, const Instruction *instruction, uint64_t address);

/* Stops the launch. */
_Noreturn void thread_fault(const Thread *thread, const Instruction *instruction, CUresult status, const char *format,
                            ...) PRINTF_LIKE(4);

/* Makes a frame for `function` the thread's current one. */
void thread_enter(Thread *thread, const Function *function, const Instruction *call);

#define HANDLER(name) static const Instruction *name(Thread *thread, const Instruction *instruction)
#define SLOT(position) (thread->slots[instruction->slots[position]])

/* Defines a handler that sets its first operand to an expression. */
#define COMPUTES(name, ...)      \
    HANDLER(name) {              \
        SLOT(0) = (__VA_ARGS__); \
        return instruction + 1;  \
    }

static inline uint64_t low_bits(uint64_t value, int bits) {
    return bits >= 64 ? value : value & (((uint64_t)1 << bits) - 1);
}

static inline uint64_t extend(uint64_t value, Type type) {
    int spare = 64 - type.bits;
    return type.kind == CLASS_SIGNED ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

static inline bool type_is_float(Type type) {
    return type.kind >= CLASS_FLOAT;
}

static inline int type_bytes(Type type) {
    return (type.bits + 7) / 8 * (type.is_pair ? 2 : 1);
}

/* One element's bits as a number, and back in the current rounding mode. */
double float_decode(uint64_t bits, Type type, bool flushes);
uint64_t float_encode(double value, Type type, bool flushes);

#endif
