/* The evaluator's arithmetic: one operation over a run of values. */
#ifndef TENON_CORE_ARITHMETIC_EVALUATOR_LANES_H
#define TENON_CORE_ARITHMETIC_EVALUATOR_LANES_H

#include "core/ir/node.h"

/* Every weight passes through a function with this mark, so it is compiled for wider vectors too. All versions give the
 * same bits. */
#if defined(__x86_64__) && __GNUC__ >= 12
#define ANY_WIDTH __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define ANY_WIDTH
#endif

/* An integer is extended to 64 bits by its own signedness. A float is the double of the same value. */
typedef union {
    int64_t integer;
    uint64_t bits;
    double real;
} Lane;

typedef struct {
    NodeKind kind;    /* ADD to GREATER_EQUAL, NOT, CAST, SELECT or INTRINSIC. */
    int64_t value;    /* That of the node. */
    DataType operand; /* The dtype of the first operand. */
    DataType result;
} Operation;

/* Any operand values are safe: a division by zero gives 0. */
void lanes_compute(const Operation *operation, Lane *result, const Lane *const operands[MOST_LANEWISE_OPERANDS],
                   size_t count);

/* Elements of an array, which need not be aligned, at offsets that lie inside it. */
void lanes_load(DataType dtype, Lane *values, const char *array, const Lane *offsets, size_t count);
void lanes_store(DataType dtype, const Lane *values, char *array, const Lane *offsets, size_t count);

#endif
