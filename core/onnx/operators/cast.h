/* Conversions between ONNX's element types. */
#ifndef TENON_CORE_ONNX_OPERATORS_CAST_H
#define TENON_CORE_ONNX_OPERATORS_CAST_H

#include "core/onnx/call.h"

/* The tensor as Cast converts it, in the element's dtype: a narrow float is rounded as the node's `saturate` and
 * `round_mode` say, and a narrow integer wraps. The element becomes the call's `narrow` if it is one. */
Node *onnx_convert(OnnxCall *call, Node *tensor, const OnnxElement *element);

#endif
