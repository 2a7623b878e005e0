/* Computation at build time. Results are as "Meaning" in docs/language.md describes, and are the same bits on every
 * build machine. An error (a failed REQUIRE, a division by zero, a load outside its buffer) stops the work, at the
 * location of the stage or else of the context. */
#ifndef TENON_CORE_ARITHMETIC_EVALUATE_H
#define TENON_CORE_ARITHMETIC_EVALUATE_H

#include "core/ir/node.h"

/* Runs the function of a FOLD, whose expressions are scalar and have no calls. There is one of `arguments` for each
 * parameter but the last: compact bytes, which need not be aligned. `result` has room for the last parameter, and is
 * all zeros on entry. The function's own buffers are freed before this returns. */
void evaluate_fold(Context *context, Node *function, const Bytes *arguments, void *result);

/* The INTEGER or FLOAT that a scalar expression comes to. NULL if it has free variables, loads, calls or fails. */
Node *evaluate_scalar(Context *context, Node *expression);

/* The narrowest dtype that holds every element exactly. For float32 that is bfloat16, else float16, else itself; for
 * any other dtype, itself. It returns at the first elements that rule out both. */
DataType narrowest_exact_dtype(DataType dtype, Bytes elements);

#endif
