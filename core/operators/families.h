/* The operator table is these families. Each is an array of rows, ended by `{0}`, in the file that builds them. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_H
#define TENON_CORE_OPERATORS_FAMILIES_H

#include "core/operators/builder.h"

/* X(array, heading in the manual) */
#define OPERATOR_FAMILIES(X)                          \
    X(ELEMENTWISE_OPERATORS, "Elementwise")           \
    X(CREATION_OPERATORS, "Creation")                 \
    X(MANIPULATION_OPERATORS, "Manipulation")         \
    X(JOINING_OPERATORS, "Joining and splitting")     \
    X(INDEXING_OPERATORS, "Indexing")                 \
    X(REDUCTION_OPERATORS, "Reductions and products") \
    X(SET_OPERATORS, "Sets")                          \
    X(NETWORK_OPERATORS, "Activations and losses")    \
    X(NORMALIZATION_OPERATORS, "Softmax and norms")   \
    X(ATTENTION_OPERATORS, "Attention")               \
    X(DECODING_OPERATORS, "Positions and caches")     \
    X(CONVOLUTION_OPERATORS, "Convolution")           \
    X(PATCH_OPERATORS, "Patches")                     \
    X(POOLING_OPERATORS, "Pooling")                   \
    X(PADDING_OPERATORS, "Padding")                   \
    X(RESIZE_OPERATORS, "Resizing")                   \
    X(SAMPLING_OPERATORS, "Grids and regions")        \
    X(DETECTION_OPERATORS, "Detection")               \
    X(SORT_OPERATORS, "Sorting and searching")        \
    X(SCAN_OPERATORS, "Scans")                        \
    X(SCATTER_OPERATORS, "Scattering")                \
    X(QUANTIZATION_OPERATORS, "Quantization")         \
    X(EINSUM_OPERATORS, "Einstein summation")         \
    X(DETERMINANT_OPERATORS, "Determinants")          \
    X(FOURIER_OPERATORS, "Fourier transforms")        \
    X(RANDOM_OPERATORS, "Random numbers")             \
    X(CALL_OPERATORS, "Calls, shapes and effects")    \
    X(MEMORY_OPERATORS, "Memory")                     \
    X(TRAINING_OPERATORS, "Training and distribution")

#define X(array, heading) extern const Operator array[];
OPERATOR_FAMILIES(X)
#undef X

/* The flags of rows that have no stages. */
enum { PURE = OPERATOR_HOST, IMPURE = OPERATOR_HOST | OPERATOR_IMPURE };

/* Hooks for `infer` that families share. */
Node *infer_any(Builder *builder, Node *built);       /* R.Any */
Node *infer_nothing(Builder *builder, Node *built);   /* The empty tuple. */
Node *infer_unchanged(Builder *builder, Node *built); /* The first argument's type. */
Node *infer_outputs(Builder *builder, Node *built);   /* The tensors that `out_ty` lists. */

#endif
