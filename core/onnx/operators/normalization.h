/* The parts of norms that other rows share. */
#ifndef TENON_CORE_ONNX_OPERATORS_NORMALIZATION_H
#define TENON_CORE_ONNX_OPERATORS_NORMALIZATION_H

#include "core/onnx/call.h"

/* A layer norm, or an RMS norm if it does not centre, over the dimensions from `axis` on. */
typedef struct {
    Node *scale, *bias; /* They broadcast to the data. The bias may be NULL. */
    int64_t axis;       /* It may count from the end. */
    double epsilon;
    bool centres;
} OnnxNorm;

/* The result has the scale's dtype. */
Node *onnx_normalize(OnnxCall *call, Node *data, const OnnxNorm *norm);

/* The statistics of each row, in float32 or wider, with the data's rank. */
Node *onnx_row_mean(OnnxCall *call, Node *data, const OnnxNorm *norm);
Node *onnx_row_inverse_deviation(OnnxCall *call, Node *data, const OnnxNorm *norm);

/* For the attribute `p`: the magnitudes to that power, in float32 or wider; and the root of a sum of them. */
Node *onnx_lp_terms(OnnxCall *call, Node *data);
Node *onnx_lp_root(OnnxCall *call, Node *sums);

/* Softmax or its logarithm, by Tenon's name for it, with the meaning that the attribute `axis` has in that opset. */
Node *onnx_softmax(OnnxCall *call, const char *name, Node *data, int64_t opset);

#endif
