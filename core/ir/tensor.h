/* The bytes of a constant tensor. Its shape and dtype stand in the CONSTANT node's type. */
#ifndef TENON_CORE_IR_TENSOR_H
#define TENON_CORE_IR_TENSOR_H

#include "core/ir/dtype.h"
#include "core/support/hash.h"
#include "core/support/text.h"

typedef struct TensorData {
    Bytes bytes; /* Compact, row-major and little-endian, but perhaps not aligned. */
    Hash hash;   /* Of the bytes. */

    /* The narrowest dtype that holds every element exactly; void if that has not been looked into. */
    DataType exact_in;
    bool looks_learned; /* See core/plan/learned.h. Only a weight from a parameter file has been looked into. */
    bool is_zero;       /* It is such a weight, and all of its bytes are zero, as symmetric zero points are. */

    const char *name; /* Set for a weight, whose values must reach no kernel. */

    /* For a weight whose values may be replaced without compiling again, what identifies it in the layout of the
     * weights, since its contents cannot. Otherwise it is zero. */
    Hash role;

    /* Where a weight's bytes lie, unless they had to be decoded. They are then a mapping that a rebuild should not
     * touch. */
    const char *path;
    uint64_t offset;
} TensorData;

#endif
