/* Algebra on index expressions. It needs no environment: a variable's bounds are part of it (see VARIABLE_LOW).
 * Signed scalar arithmetic of 32 bits or more on unbounded variables is taken not to overflow, unless its constants
 * are vast. Arithmetic on loaded values, and on other integers, wraps; it and floats are left as they are. Answers are
 * remembered, so asking again is cheap. */
#ifndef TENON_CORE_ARITHMETIC_SIMPLIFY_H
#define TENON_CORE_ARITHMETIC_SIMPLIFY_H

#include "core/ir/node.h"

/* Simplifies every expression in or below `node`, which may be NULL, a type or a statement. Variables and buffers
 * stay as they are. Index expressions come out in a canonical form, so equal polynomials are one node. */
Node *simplify(Context *context, Node *node);

/* True if the claim certainly holds; false if it does not, or if that cannot be told. */
bool prove(Context *context, Node *condition);
bool prove_equal(Context *context, Node *a, Node *b); /* Of integers of any widths, or of SHAPEs or LISTs of them. */

/* For a comparison of indices such as `i < n`, what is not negative just where it holds: `n - i - 1`. Else NULL. */
Node *comparison_slack(Context *context, const Node *test);

/* Inclusive. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct {
    int64_t low, high;
} Bounds;

Bounds bounds_of(Context *context, Node *integer);

/* All values of a dtype. Integers of 64 bits have no bounds, and neither have floats. */
Bounds dtype_bounds(DataType dtype);

/* The smallest bounds that hold both. */
Bounds join_bounds(Bounds a, Bounds b);

/* How much `index` grows when `variable` grows by one; NULL unless that is the same at every value. */
Node *stride_of(Context *context, Node *index, Node *variable);

/* The offset of an element in a compact row-major array of that SHAPE, as an index; and the indices, as a LIST, of an
 * offset that lies inside one. Both are simplified. */
Node *flatten_indices(Context *context, const Node *shape, Node *const *indices);
Node *unflatten_offset(Context *context, const Node *shape, Node *offset);

#endif
