/* The positions that a slice takes along one axis. Bounds and strides are int64, and may be symbolic or loaded. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_SPAN_H
#define TENON_CORE_OPERATORS_FAMILIES_SPAN_H

#include "core/operators/builder.h"

/* No axis is this long, so a bound or stride beyond it can be cut down, and arithmetic on it then cannot overflow. */
#define FARTHEST ((int64_t)1 << 60)

typedef struct {
    Node *start, *length; /* The start is inside the axis unless the length is 0. */
} Span;

/* Python's `begin:end:stride` along an axis of that size. The stride is not 0. */
Span span_of(Builder *builder, Node *begin, Node *end, Node *stride, Node *size);

/* A constant brought within FARTHEST of zero; anything else as it is. */
Node *span_cut_down(Node *value);

/* The length if no symbolic bound needs clamping. The bounds and the stride have been cut down. */
Node *span_assumed_length(Builder *builder, Node *begin, Node *end, Node *stride, Node *size);

#endif
