/* The evaluator's fast path, for stages that only move elements. */
#ifndef TENON_CORE_ARITHMETIC_EVALUATOR_COPY_H
#define TENON_CORE_ARITHMETIC_EVALUATOR_COPY_H

#include "core/ir/node.h"

/* The storage of a buffer. Only buffers that no stage writes may be read-only memory. */
typedef struct {
    char *bytes;
    int64_t count;
} FlatArray;

/* Runs a stage whose value is one load with affine indices, perhaps cast between float32 and a 16-bit float, and
 * perhaps zero outside affine bounds. `arrays` maps each BUFFER to its Array. False for any other stage, and for one
 * that reaches outside a buffer. */
bool evaluate_copy(Context *context, const Map *arrays, Node *stage);

#endif
