/* The part of softmax that attention shares. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_NORMALIZATION_H
#define TENON_CORE_OPERATORS_FAMILIES_NORMALIZATION_H

#include "core/operators/builder.h"

/* The stages of a softmax along one dimension. Returns the last, which has the data's dtype. */
Node *softmax_along(Builder *builder, Node *data, int axis);

#endif
