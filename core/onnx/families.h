/* The ONNX operator table is these families. Each is an array of rows, ended by `{0}`, in a file of operators/. */
#ifndef TENON_CORE_ONNX_FAMILIES_H
#define TENON_CORE_ONNX_FAMILIES_H

#include "core/onnx/call.h"

/* X(array, heading in the manual) */
#define ONNX_FAMILIES(X)                                        \
    X(ONNX_CONSTANT_OPERATORS, "Constants")                     \
    X(ONNX_BRANCH_OPERATORS, "Branches")                        \
    X(ONNX_ITERATION_OPERATORS, "Loops")                        \
    X(ONNX_SEQUENCE_OPERATORS, "Sequences and optionals")       \
    X(ONNX_RECURRENT_OPERATORS, "Recurrent layers")             \
    X(ONNX_SIGNAL_OPERATORS, "Signals")                         \
    X(ONNX_RANDOM_OPERATORS, "Random numbers")                  \
    X(ONNX_ELEMENTWISE_OPERATORS, "Elementwise")                \
    X(ONNX_ACTIVATION_OPERATORS, "Activations")                 \
    X(ONNX_CAST_OPERATORS, "Types")                             \
    X(ONNX_PACKING_OPERATORS, "Packing")                        \
    X(ONNX_SHAPE_OPERATORS, "Shapes")                           \
    X(ONNX_MOVEMENT_OPERATORS, "Data movement")                 \
    X(ONNX_INDEXING_OPERATORS, "Indexing")                      \
    X(ONNX_CREATION_OPERATORS, "Creation")                      \
    X(ONNX_REDUCTION_OPERATORS, "Reductions and orderings")     \
    X(ONNX_PRODUCT_OPERATORS, "Products")                       \
    X(ONNX_CONVOLUTION_OPERATORS, "Convolution")                \
    X(ONNX_POOLING_OPERATORS, "Pooling")                        \
    X(ONNX_ATTENTION_OPERATORS, "Attention")                    \
    X(ONNX_MULTIHEAD_OPERATORS, "Fused attention")              \
    X(ONNX_GROUP_QUERY_OPERATORS, "Attention with a cache")     \
    X(ONNX_ROTARY_OPERATORS, "Rotary embeddings")               \
    X(ONNX_STATEFUL_OPERATORS, "Layers with a state")           \
    X(ONNX_GATED_OPERATORS, "Gated units")                      \
    X(ONNX_RESIDUAL_OPERATORS, "Fused sums and norms")          \
    X(ONNX_NORMALIZATION_OPERATORS, "Norms")                    \
    X(ONNX_SOFTMAX_OPERATORS, "Softmax and losses")             \
    X(ONNX_RESIZE_OPERATORS, "Resizing")                        \
    X(ONNX_SAMPLING_OPERATORS, "Grids, regions and boxes")      \
    X(ONNX_QUANTIZED_OPERATORS, "Quantization")                 \
    X(ONNX_QUANTIZED_PRODUCT_OPERATORS, "Quantized products")   \
    X(ONNX_QUANTIZED_LAYER_OPERATORS, "Quantized layers")       \
    X(ONNX_QUANTIZED_WEIGHT_OPERATORS, "Weights of a few bits") \
    X(ONNX_GGUF_OPERATORS, "GGUF blocks")

#define X(array, heading) extern const OnnxOperator array[];
ONNX_FAMILIES(X)
#undef X

#endif
