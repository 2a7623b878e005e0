/* Sorting in loop code, for the rows that need an order. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_SORT_H
#define TENON_CORE_OPERATORS_FAMILIES_SORT_H

#include "core/operators/builder.h"

/* A signed integer, of 32 bits where that is enough, that rises as the value does. NaN gives the greatest. */
Node *sort_key(Builder *builder, Node *value);

/* Gives the condition that element i must precede element j. */
typedef Node *Precedes(Builder *builder, void *state, Node *i, Node *j);

/* Fills an int64 vector with the numbers below its length, in that order; ties keep theirs. */
void sort_indices(Builder *builder, Node *order, Precedes *before, void *state);

/* Orders every line of `data` along the axis, and returns an int64 buffer of the positions of each line's first `count`
 * elements, which must exist. Its dimensions are the data's others, and then `count`. Ties keep their order, and NaN is
 * the greatest value. */
Node *sort_lines(Builder *builder, Node *data, int axis, Node *count, bool descending);

/* radix.c: fills an int64 vector with its positions, in the stable order of a signed key, which is an expression of the
 * variable `position`. */
void radix_sort(Builder *builder, Node *order, Node *key, Node *position);

#endif
