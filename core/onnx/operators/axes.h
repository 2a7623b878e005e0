/* Sizes and axes as expressions. An axis may be data, so the questions about it are answered by expressions too, and
 * these fold to constants in the usual case that it is not. */
#ifndef TENON_CORE_ONNX_OPERATORS_AXES_H
#define TENON_CORE_ONNX_OPERATORS_AXES_H

#include "core/onnx/call.h"

Node *onnx_sizes(OnnxCall *call, const Node *values); /* `relax_as_size` for a LIST. */

/* A LIST of distinct axes below `rank`, from an attribute or an input; or NULL if that is left out. */
Node *onnx_axes(OnnxCall *call, const char *name, int rank);
Node *onnx_first_axes(OnnxCall *call, int count); /* The LIST from 0 up to `count`. */
Node *onnx_axis_range(OnnxCall *call, int first, int end);

bool onnx_are_constant(const Node *list);
Node *onnx_is_listed(OnnxCall *call, const Node *axes, int axis);

/* Of `values`, which has one for each of the axes, the one for `axis`; or the fallback if that is not listed. */
Node *onnx_value_for(const Node *axes, const Node *values, int axis, Node *fallback);

/* The LIST of the sizes whose axes are not listed. */
Node *onnx_unlisted(OnnxCall *call, const Node *sizes, const Node *axes);

/* The tensor with one of its axes moved to another place. */
Node *onnx_move_axis(OnnxCall *call, Node *tensor, int from, int to);

/* The only number of an attribute or an input, as an int64 expression; or NULL if it is left out. */
Node *onnx_index(OnnxCall *call, const char *name);

/* A tensor of one element, or NULL, as one of rank 0. */
Node *onnx_scalar(OnnxCall *call, const char *name, Node *tensor);

/* The part of a tensor from `begin` up to `end` along an axis. The call fails unless that lies inside it. */
Node *onnx_slice(OnnxCall *call, Node *tensor, int axis, Node *begin, Node *end);

#endif
