/* What the rows of convolutions and pools share, with each other and with their quantized forms. */
#ifndef TENON_CORE_ONNX_OPERATORS_WINDOW_H
#define TENON_CORE_ONNX_OPERATORS_WINDOW_H

#include "core/onnx/call.h"

#define ONNX_WINDOW_ATTRIBUTES "auto_pad, dilations, kernel_shape, pads, strides"

/* A node's attributes, in the form that Tenon's operators take. */
typedef struct {
    int rank;
    Node *strides, *dilations;
    Node *padding; /* A LIST of all befores and then all afters, or the STRING "same_upper" or "same_lower". */
} OnnxWindow;

OnnxWindow onnx_window(OnnxCall *call, int rank);

/* An attribute with that many integers, none negative. If it is left out or empty, they are all `fallback`. */
Node *onnx_steps(OnnxCall *call, const char *name, int count, int64_t fallback);

/* How many dimensions follow the batch and the channels. Fails unless a window can slide over that many. */
int onnx_spatial_rank(OnnxCall *call, const Node *image);

/* A vector, or one element, reshaped so that it broadcasts along an axis of a tensor of that rank. */
Node *onnx_along(OnnxCall *call, Node *vector, int axis, int rank);

/* What Conv, AveragePool and the global pools give, by the node's attributes. The bias may be NULL. */
Node *onnx_convolve(OnnxCall *call, Node *image, Node *weight, Node *bias);
Node *onnx_average_pool(OnnxCall *call, Node *image);
Node *onnx_global_pool(OnnxCall *call, const char *reduction, Node *image);

#endif
