/* Reads the attributes of a sliding window. */
#include "core/onnx/operators/window.h"

enum { MOST_SPATIAL = 3 };

Node *onnx_steps(OnnxCall *call, const char *name, int count, int64_t fallback) {
    const OnnxAttribute *attribute = onnx_attribute(call, name, ONNX_INTEGERS);
    if (!attribute || !attribute->integers.count)
        return items_repeat(INDEX(fallback), count);
    if (attribute->integers.count != (size_t)count)
        ONNX_FAIL(call, "'%s' must have %d values, but has %zu", name, count, attribute->integers.count);
    LIST_FOR_EACH (step, &attribute->integers)
        if (*step < 0 || *step > INT32_MAX)
            ONNX_FAIL(call, "'%s' cannot hold %lld", name, (long long)*step);
    return onnx_constants(call, name);
}

OnnxWindow onnx_window(OnnxCall *call, int rank) {
    enum { NOT_SET, EMPTY, VALID, SAME_UPPER, SAME_LOWER };
    OnnxWindow window = {rank, onnx_steps(call, "strides", rank, 1), onnx_steps(call, "dilations", rank, 1), NULL};
    switch (onnx_choice(call, "auto_pad", "NOTSET||VALID|SAME_UPPER|SAME_LOWER")) {
    case VALID: window.padding = items_repeat(INDEX(0), 2 * rank); break;
    case SAME_UPPER: window.padding = STRING("same_upper"); break;
    case SAME_LOWER: window.padding = STRING("same_lower"); break;
    default: window.padding = onnx_steps(call, "pads", 2 * rank, 0);
    }
    return window;
}

int onnx_spatial_rank(OnnxCall *call, const Node *image) {
    onnx_require_rank(call, "X", image, 3, MOST_SPATIAL + 2);
    return tensor_rank(image) - 2;
}

Node *onnx_along(OnnxCall *call, Node *vector, int axis, int rank) {
    Node *count = make_product(call->context, tensor_shape(vector));
    return onnx_reshape(call, vector, items_splice(items_repeat(INDEX(1), rank), axis, 1, LIST_OF(count)));
}
