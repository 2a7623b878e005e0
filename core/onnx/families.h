/* The ONNX operator table is these families. Each is an array of rows, ended by `{0}`, in a file of operators/. */
#ifndef TENON_CORE_ONNX_FAMILIES_H
#define TENON_CORE_ONNX_FAMILIES_H

#include "core/onnx/call.h"

/* X(array, heading in the manual) */
#define ONNX_FAMILIES(X)                         \
    X(ONNX_CONSTANT_OPERATORS, "Constants")      \
    X(ONNX_CONVOLUTION_OPERATORS, "Convolution") \
    X(ONNX_POOLING_OPERATORS, "Pooling")         \
    X(ONNX_NORMALIZATION_OPERATORS, "Norms")     \
    X(ONNX_SOFTMAX_OPERATORS, "Softmax and losses")

#define X(array, heading) extern const OnnxOperator array[];
ONNX_FAMILIES(X)
#undef X

#endif
