/* The tables that stand beside host code. A running function has an array of locals. Its host code computes sizes into
 * them and branches; for all else it calls a slot, which stands for a run: a straight list of steps. So the
 * code holds no names, lines, callees or offsets of weights, and is the same for every graph of static shapes. */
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

/* In the locals of a spec of any rank, the number of elements follows room for the most sizes. */
enum { TENON_VALUE_COUNT = TENON_VALUE_FIELDS + TENON_MAXIMUM_RANK };

/* What a step does with its target; and with its operands. In a step's text, `{}` is the next value and `{{`
 * a brace. */
typedef enum {
    TENON_ACTION_KERNEL,   /* a kernel; its arguments */
    TENON_ACTION_CHECK,    /* a TenonCheck; two operands that must be equal, then values for the text */
    TENON_ACTION_PRINT,    /* nothing; values for the text */
    TENON_ACTION_RESERVE,  /* a local, to get the function's workspace; bytes */
    TENON_ACTION_ALLOCATE, /* a local, to get new memory; bytes */
    TENON_ACTION_RELEASE,  /* a local with memory from ALLOCATE, GROW, CALL or ADOPT, or 0; it becomes 0 */
    TENON_ACTION_CLAIM,    /* a local, to get the memory in which a result is computed; the result's number, bytes */
    TENON_ACTION_FINISH,   /* a result's number; its value, which is copied unless it lies in that memory */
    TENON_ACTION_COPY,     /* nothing; destination, source, bytes */
    TENON_ACTION_EXTEND,   /* a spec, to get an EXTEND; a result's number, an axis, a length, the argument */
    TENON_ACTION_SET,      /* a spec, whose locals get the value if it matches; the value */
    TENON_ACTION_READ,     /* the same, but the value is a tensor whose integers make a shape or a scalar */
    TENON_ACTION_CALL,     /* a function; the first of the specs that get its results, then its arguments */
    TENON_ACTION_DESCRIBE, /* the first of some locals, to get a TenonTensor and then its sizes; a tensor or a shape */
    TENON_ACTION_ADOPT,    /* a spec, whose locals get a copy of a TenonTensor; its address */
    TENON_ACTION_SCRATCH,  /* nothing; the address and the size of the scratch memory for the kernels that follow */
    TENON_ACTION_GROW,     /* a buffer's locals; the bytes that it must have room for. Its contents may be lost. */
    TENON_ACTION_ASSIGN,   /* nothing; pairs of a local and its value, which are all read before any is written */
    TENON_ACTION_CARRY, /* nothing; for each tensor of a loop: the locals of its two buffers, its new value's address,
                           bytes */
    TENON_ACTION_DRAW,  /* nothing; the address of an int64, to get the library's next random key */
    TENON_ACTION_COUNT
} TenonAction;

/* The locals of a buffer that a loop keeps from trip to trip. */
enum { TENON_BUFFER_ADDRESS, TENON_BUFFER_CAPACITY, TENON_BUFFER_FIELDS };

enum { TENON_TENSOR_WORDS = 6 /* The room that a TenonTensor takes. */ };

/* Tensors in a workspace are aligned so. A caller's may start anywhere, so it must have room to spare. */
enum { TENON_ALIGNMENT = 64 };

static inline int64_t tenon_padded_workspace(int64_t bytes) {
    return bytes ? bytes + TENON_ALIGNMENT : 0;
}

static inline int64_t tenon_aligned(int64_t bytes) {
    return (bytes + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT * TENON_ALIGNMENT;
}

/* A function's locals, with the room for a step's operands, lie on the stack unless they are more than this. */
enum { TENON_STACK_WORDS = 512 };

/* What they take of the workspace. */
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
