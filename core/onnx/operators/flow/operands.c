/* Small steps that the rows for branches, loops and signals share. */
#include "core/onnx/operators/flow/flow.h"

Node *onnx_read_integer(OnnxCall *call, const char *name, Node *tensor) {
    if (!tensor)
        return NULL;
    if (dtype_is_float(tensor_dtype(tensor)))
        ONNX_FAIL(call, "'%s' must be an integer or a bool", name);
    return item_of(relax_read_elements(call->builder, onnx_scalar(call, name, tensor)), 0);
}

Node *onnx_truth(OnnxCall *call, const char *name, Node *tensor) {
    Node *number = onnx_read_integer(call, name, tensor);
    if (node_is(number, NODE_CAST) && number->operands[UNARY_OPERAND]->dtype.code == TYPE_BOOL)
        return number->operands[UNARY_OPERAND];
    return number ? simplify(call->context, NOT_EQUAL(number, 0)) : NULL;
}

Node *onnx_count_tensor(OnnxCall *call, Node *count) {
    Node *shape = MAKE(call->context, NODE_SHAPE, relax_as_size(call->builder, count));
    return onnx_reshape(call, R("shape_to_tensor", shape), EMPTY_LIST);
}

const OnnxGraph *onnx_graph(OnnxCall *call, const char *name) {
    const OnnxAttribute *attribute = onnx_attribute(call, name, ONNX_GRAPH);
    if (!attribute)
        ONNX_FAIL(call, "it needs the attribute '%s'", name);
    return attribute->graph;
}
