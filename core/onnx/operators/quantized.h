/* Quantized tensors, for the rows that take or give them. Every such row is spelled with `quantize`, `dequantize`, and
 * int32 products of codes less their zero points, which the planner recognizes. */
#ifndef TENON_CORE_ONNX_OPERATORS_QUANTIZED_H
#define TENON_CORE_ONNX_OPERATORS_QUANTIZED_H

#include "core/onnx/call.h"

/* It stands for `(codes - zero) * scale`. A zero point that is NULL is 0. */
typedef struct {
    Node *codes, *scale, *zero;
} OnnxQuantized;

/* Three inputs by their names. The scale and the zero point are weights. */
OnnxQuantized onnx_quantized(OnnxCall *call, const char *codes, const char *scale, const char *zero);

/* As DynamicQuantizeLinear does it: uint8 codes that span the tensor's range and 0. */
OnnxQuantized onnx_quantize_dynamically(OnnxCall *call, Node *data);

/* With one scale, one for each slice along the axis, or a tensor of the codes' rank with one for each of equal blocks.
 * The result of the first is float32. The second takes the dtype from the zero point, if there is one. */
Node *onnx_dequantize(OnnxCall *call, OnnxQuantized tensor, int axis);
Node *onnx_quantize(OnnxCall *call, Node *data, Node *scale, Node *zero, int axis, DataType dtype);

/* Scales or zero points for blocks along an axis, of which the last may be short, in a form that those two take. */
Node *onnx_blocks(OnnxCall *call, Node *parameter, const Node *data, int axis, int64_t block_size);

/* The matrix product, in float32, from exact integer sums. A vector of scales or zero points has one for each row of
 * `a`, or for each column of `b`. */
Node *onnx_quantized_product(OnnxCall *call, OnnxQuantized a, OnnxQuantized b);

/* For `channels_last`, an image with its channels moved to the second dimension, and back; else the image itself. */
Node *onnx_channels_first(OnnxCall *call, Node *image);
Node *onnx_channels_restored(OnnxCall *call, Node *image);

#endif
