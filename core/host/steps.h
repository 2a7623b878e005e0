/* The tables that stand beside host code. A running function has an array of words. Its host code computes sizes into
 * them and branches; for all else it calls its one slot with the number of a run: a straight list of steps. So the
 * code holds no names, lines, callees or offsets of weights, and is the same for every graph of static shapes. */
#ifndef TENON_CORE_HOST_STEPS_H
#define TENON_CORE_HOST_STEPS_H

#include <stdint.h>

/* The words that every function starts with. */
enum { TENON_WORD_ZERO, TENON_WORD_WEIGHTS, TENON_WORDS_FIXED };

/* Stands for words[base] + words[offset] + constant. A float is the bits of a double. */
typedef struct {
    int32_t base, offset;
    int64_t constant;
} TenonOperand;

typedef enum { TENON_KIND_TENSOR, TENON_KIND_SHAPE, TENON_KIND_SCALAR } TenonKind;

/* A value, among operands or in words, is these fields and then its sizes. A value whose rank is known only at run
 * time points to its sizes instead. A dtype is code | bits << 8 | lanes << 16. */
enum {
    TENON_VALUE_KIND,
    TENON_VALUE_DATA, /* A tensor's first byte, or the scalar itself. */
    TENON_VALUE_DTYPE,
    TENON_VALUE_RANK,
    TENON_VALUE_SIZES, /* The address of the sizes, or 0 if they follow. */
    TENON_VALUE_FIELDS
};

/* What a step does with its `target` and its operands. */
#define TENON_ACTIONS(X)                                                                                              \
    X(KERNEL)   /* the kernel; its arguments */                                                                       \
    X(CHECK)    /* fails unless the first two operands are equal. The text is a format for the values that follow. */ \
    X(PRINT)    /* writes a line: the text is a format for the values */                                              \
    X(RESERVE)  /* a word, to get the function's workspace; bytes */                                                  \
    X(ALLOCATE) /* a word, to get new memory; bytes */                                                                \
    X(RELEASE)  /* memory from ALLOCATE or CALL, or 0 */                                                              \
    X(CLAIM)    /* a word, to get the memory in which a result is computed; the result's number, bytes */             \
    X(FINISH)   /* the result's number; its value, which is copied unless it lies in that memory */                   \
    X(COPY)     /* destination, source, bytes */                                                                      \
    X(READ)     /* the first of some words, to get the elements of a tensor of integers; the tensor */                \
    X(SET)      /* a pattern, whose words get the value if it matches; the value */                                   \
    X(CALL)     /* the function; the first pattern for its results, then its arguments */                             \
    X(DESCRIBE) /* a word, to get the address of a TenonTensor in the words after it; a value, or none for zeros */   \
    X(ADOPT)    /* a pattern, whose words get a copy of the TenonTensor that the operand points to */

#define X(action) TENON_ACTION_##action,
typedef enum { TENON_ACTIONS(X) TENON_ACTION_COUNT } TenonAction;
#undef X

/* The words after a DESCRIBE's target: the TenonTensor, then its sizes. */
enum { TENON_TENSOR_WORDS = 6 };

enum { TENON_ANY = -1 /* For a rank or a size. */, TENON_MAXIMUM_RANK = 32 };

typedef enum {
    TENON_PATTERN_WRITTEN = 1, /* A PrimFunc's buffer that it may write to. */
    TENON_PATTERN_VIEW = 2,    /* A result that, unless the caller supplies it, shares an argument's memory. */
    TENON_PATTERN_REUSES = 4,  /* A result that the caller may supply in that argument's memory. */
} TenonPatternFlags;

#endif
