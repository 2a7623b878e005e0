#include "core/arithmetic/element.h"

#include "core/arithmetic/float16.h"
#include "core/ir/make.h"
#include "core/ir/tensor.h"

#include <string.h>

Node *constant_element(Context *context, const Node *constant, size_t offset) {
    DataType dtype = constant->operands[CONSTANT_TYPE]->dtype;
    size_t width = (size_t)dtype_bytes(dtype);
    NodeValue value = {0};
    memcpy(&value, constant->value.tensor->bytes.data + offset * width, width);
    if (!dtype_is_float(dtype))
        return make_integer(context, dtype, value.integer);
    Float32 single = {.bits = (uint32_t)value.integer};
    if (dtype.bits == 16)
        single.bits = (dtype.code == TYPE_BFLOAT ? bfloat16_widen : float16_widen)((uint16_t)single.bits);
    return make_float(context, dtype, dtype.bits == 64 ? value.real : single.real);
}

void element_store(DataType dtype, NodeValue value, void *bytes) {
    if (dtype_is_float(dtype) && dtype.bits < 64) {
        Float32 single = {(float)dtype_round(dtype, value.real)};
        value.integer = dtype.bits == 32 ? single.bits
                                         : (dtype.code == TYPE_BFLOAT ? bfloat16_narrow : float16_narrow)(single.bits);
    }
    memcpy(bytes, &value, (size_t)dtype_bytes(dtype));
}
