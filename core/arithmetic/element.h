/* Single elements of constant tensors. The dtype is a computable scalar one. */
#ifndef TENON_CORE_ARITHMETIC_ELEMENT_H
#define TENON_CORE_ARITHMETIC_ELEMENT_H

#include "core/ir/node.h"

/* The element of a CONSTANT at a row-major offset, as an INTEGER or a FLOAT. */
Node *constant_element(Context *context, const Node *constant, size_t offset);

/* Writes the nearest value of the dtype. The bytes need not be aligned. */
void element_store(DataType dtype, NodeValue value, void *bytes);

#endif
