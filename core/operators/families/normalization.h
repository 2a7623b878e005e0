/* The part of softmax that attention shares. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_NORMALIZATION_H
#define TENON_CORE_OPERATORS_FAMILIES_NORMALIZATION_H

#include "core/operators/builder.h"

/* The stages of a softmax along one dimension. Returns the last, which has the data's dtype. */
Node *softmax_along(Builder *builder, Node *data, int axis);

/* The same along the last dimension, where a row that holds only -inf gives zeros. `sinks` may be NULL, or has an
 * element for each row: a further logit, whose share goes nowhere. */
Node *softmax_of_masked(Builder *builder, Node *data, Node *sinks);

#endif
