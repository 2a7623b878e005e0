/* Operators that pass a value on, or hold one. */
#include "core/onnx/families.h"

static Node *translate_identity(OnnxCall *call) {
    call->outputs[0] = call->inputs[0];
    return NULL;
}

static Node *translate_constant(OnnxCall *call) {
    static const char *const TENSORS[] = {"value", "sparse_value"};
    static const struct {
        const char *name;
        DataType dtype;
        bool is_list;
    } NUMBERS[] = {{"value_float", {TYPE_FLOAT, 32, 1}, false},
                   {"value_floats", {TYPE_FLOAT, 32, 1}, true},
                   {"value_int", {TYPE_INT, 64, 1}, false},
                   {"value_ints", {TYPE_INT, 64, 1}, true}};
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++) {
        Node *numbers = onnx_constants(call, NUMBERS[i].name);
        if (numbers && (NUMBERS[i].is_list || numbers->count == 1))
            return onnx_literal(call, NUMBERS[i].dtype,
                                NUMBERS[i].is_list ? LIST_OF(INDEX(numbers->count)) : EMPTY_LIST, numbers);
    }
    for (size_t i = 0; i < COUNT_OF(TENSORS); i++) {
        const OnnxAttribute *attribute = onnx_attribute(call, TENSORS[i], ONNX_TENSOR);
        if (attribute) {
            call->outputs[0] = onnx_stored_value(attribute->tensor);
            return NULL;
        }
    }
    ONNX_FAIL(call, "it has no value");
}

const OnnxOperator ONNX_CONSTANT_OPERATORS[] = {
    {"Constant", 1, "; value, sparse_value, value_float, value_floats, value_int, value_ints", translate_constant,
     NULL},
    {"Identity", 1, "input", translate_identity, NULL},
    {0},
};
