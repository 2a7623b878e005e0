/* The tables that stand beside host code, which the runtime interprets.
 *
 * A running function has an array of 64-bit *locals*, which hold its sizes and addresses. A *step* is one instruction,
 * such as "run this kernel". Host code only computes sizes into locals and branches. For all else it calls one of its
 * slots, which stands for a *run*: a straight list of steps.
 *
 *     host code:  locals[9] = locals[8] * 4; run 0         run 0:  CLAIM local 10: result 0, locals[9] bytes
 *                                                                  KERNEL 0: locals[4], locals[10], locals[8]
 *                                                                  FINISH result 0
 *
 * So the code holds no names, lines, callees or offsets of weights, and is the same for every graph of static shapes.
 *
 * A *spec* says what a parameter, a result or a value that arrives at run time must be: its kind, dtype and shape. It
 * also names the locals that get the value. */
#ifndef TENON_CORE_HOST_STEPS_H
#define TENON_CORE_HOST_STEPS_H

#include <stdint.h>

/* Every function's locals start with 0, the address of the weights, and the address of the locals themselves. */
enum { TENON_LOCAL_ZERO, TENON_LOCAL_WEIGHTS, TENON_LOCAL_SELF, TENON_LOCALS_FIXED };

/* Stands for locals[base] + locals[offset] + constant. A float is the bits of a double. */
typedef struct {
    int32_t base, offset;
    int64_t constant;
} TenonOperand;

typedef enum { TENON_KIND_TENSOR, TENON_KIND_SHAPE, TENON_KIND_SCALAR } TenonKind;

/* A value, among operands or in locals, is these fields and then its sizes. A value whose rank is known only at run
 * time points to its sizes instead. A dtype is code | bits << 8 | lanes << 16. */
enum {
    TENON_VALUE_KIND,
    TENON_VALUE_DATA, /* A tensor's first byte, or the scalar itself. */
    TENON_VALUE_DTYPE,
    TENON_VALUE_RANK,
    TENON_VALUE_SIZES, /* The address of the sizes, or 0 if they follow. */
    TENON_VALUE_FIELDS
};

enum { TENON_ANY = -1 /* For a rank or a size. */, TENON_MAXIMUM_RANK = 32 };

/* A spec of unknown rank has locals for TENON_MAXIMUM_RANK sizes, and then one for the number of elements. */
enum { TENON_VALUE_COUNT = TENON_VALUE_FIELDS + TENON_MAXIMUM_RANK };

/* What a step does. A step has a target, which is a number, and a list of operands. In its text, `{}` stands for the
 * next value among the operands, and `{{` for a brace. Libraries hold these numbers, so new actions go last. */
typedef enum {
    /* Runs the target kernel, with the operands as its arguments. */
    TENON_ACTION_KERNEL,

    /* Fails with the step's text unless the first two operands are equal. The target is a TenonCheck. */
    TENON_ACTION_CHECK,

    /* Prints the step's text. */
    TENON_ACTION_PRINT,

    /* Puts the address of the function's workspace in the target local. The operand is its size in bytes. */
    TENON_ACTION_RESERVE,

    /* Allocates as many bytes as the operand says, and puts their address in the target local. */
    TENON_ACTION_ALLOCATE,

    /* Frees what ALLOCATE, GROW, CALL or ADOPT put in the target local, if anything, and sets the local to 0. */
    TENON_ACTION_RELEASE,

    /* Finds the memory in which a result is to be computed, the caller's if that can be, and puts its address in the
     * target local. The operands are the result's number and its size in bytes. */
    TENON_ACTION_CLAIM,

    /* Returns the value in the operands as the target result. It is copied unless it lies in the claimed memory. */
    TENON_ACTION_FINISH,

    /* Copies memory. The operands are the destination, the source and the number of bytes. */
    TENON_ACTION_COPY,

    /* Finds a buffer for a result that is an argument with more rows, such as a KV cache, and puts the old rows in it
     * unless they are there already. The target spec gets the buffer, which may be longer than is asked for. The
     * operands are the result's number (or -1), the axis that grows, its new length, and the argument as a value. */
    TENON_ACTION_EXTEND,

    /* Checks the value in the operands against the target spec, and stores it in that spec's locals. */
    TENON_ACTION_SET,

    /* The same, but the operands are a tensor of integers, whose contents are stored as a shape or a scalar. */
    TENON_ACTION_READ,

    /* Calls the target function. The first operand is the first of the specs that get its results, and the others are
     * its arguments, as values. */
    TENON_ACTION_CALL,

    /* Describes a tensor or a shape for a C function: it writes a TenonTensor, and then the sizes, into the locals from
     * the target on. */
    TENON_ACTION_DESCRIBE,

    /* Stores a copy of the tensor that a C function has described in the target spec's locals. The operand is the
     * address of that TenonTensor. */
    TENON_ACTION_ADOPT,

    /* Gives the kernels that follow their scratch memory. The operands are its address and its size. */
    TENON_ACTION_SCRATCH,

    /* Makes the buffer at the target local hold at least as many bytes as the operand says. The buffer may lose its
     * contents. */
    TENON_ACTION_GROW,

    /* Sets locals. The operands are pairs of a local's number and its new value, all read before any is written. */
    TENON_ACTION_ASSIGN,

    /* Passes a loop's tensors on to the next trip. Each has three operands: the first local of its two buffers, the
     * address of its new value, and that value's size in bytes. */
    TENON_ACTION_CARRY,

    /* Writes the library's next random key, an int64, at the address in the operand. */
    TENON_ACTION_DRAW,

    TENON_ACTION_COUNT
} TenonAction;

/* The places of the operands, for the actions that have several. If the last name is a plural, it stands for all the
 * operands that follow. */
enum { TENON_CHECK_LEFT, TENON_CHECK_RIGHT, TENON_CHECK_VALUES };
enum { TENON_CLAIM_RESULT, TENON_CLAIM_BYTES };
enum { TENON_COPY_DESTINATION, TENON_COPY_SOURCE, TENON_COPY_BYTES };
enum { TENON_EXTEND_RESULT, TENON_EXTEND_AXIS, TENON_EXTEND_LENGTH, TENON_EXTEND_FIELDS };
enum { TENON_CALL_RESULT_SPEC, TENON_CALL_ARGUMENTS };
enum { TENON_SCRATCH_ADDRESS, TENON_SCRATCH_SIZE };

/* These operands repeat, with the stride that ends each list. */
enum { TENON_ASSIGN_LOCAL, TENON_ASSIGN_VALUE, TENON_ASSIGN_STRIDE };
enum { TENON_CARRY_LOCAL, TENON_CARRY_ADDRESS, TENON_CARRY_BYTES, TENON_CARRY_STRIDE };

/* The locals of a buffer that a loop keeps from trip to trip. */
enum { TENON_BUFFER_ADDRESS, TENON_BUFFER_CAPACITY, TENON_BUFFER_FIELDS };

enum { TENON_TENSOR_WORDS = 6 /* How many locals a TenonTensor fills. */ };

/* Tensors in a workspace are aligned so. A caller's may start anywhere, so it must be that much larger. */
enum { TENON_ALIGNMENT = 64 };

static inline int64_t tenon_padded_workspace(int64_t bytes) {
    return bytes ? bytes + TENON_ALIGNMENT : 0;
}

static inline int64_t tenon_aligned(int64_t bytes) {
    return (bytes + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT * TENON_ALIGNMENT;
}

/* A function's locals, and after them a step's operands, lie on the stack unless together they are more than this. */
enum { TENON_STACK_WORDS = 512 };

/* The bytes of the workspace that they take if they are too many for the stack. */
static inline int64_t tenon_spilled_bytes(uint64_t local_count) {
    return local_count > TENON_STACK_WORDS ? tenon_aligned((int64_t)(local_count * sizeof(int64_t))) : 0;
}

/* A kernel keeps its smallest buffers on the stack, and the others of constant size in its thread's scratch memory,
 * each up to these totals. */
enum { TENON_KERNEL_STACK_BYTES = 4 << 10, TENON_SCRATCH_BYTES = 256 << 10 };

/* What a check is of, which decides the status of its failure. */
typedef enum {
    TENON_CHECK_ARGUMENT,
    TENON_CHECK_CONDITION,
    TENON_CHECK_SIZE,
    TENON_CHECK_MEASURED = 4 /* A flag beside those: a call that only asks for sizes makes the check too. */
} TenonCheck;

typedef enum {
    TENON_SPEC_WRITTEN = 1, /* A tensor that a PrimFunc may write to. */
    TENON_SPEC_VIEW = 2,    /* A result that, unless the caller supplies it, shares an argument's memory. */
    TENON_SPEC_REUSES = 4,  /* A result that the caller may supply in that argument's memory. */
    TENON_SPEC_STRIDED = 8, /* Such a result that extends its argument, or the argument: it is used where it lies. */
    TENON_SPEC_LATE = 16,   /* Such a result that is begun while the argument is needed, and so gets there by a copy. */
} TenonSpecFlags;

#endif
