/* Initializers and constants become literals or weights.
 *
 * A literal is part of the program, so that kernels can be specialized to it: that suits the 0.5 in a formula, and a
 * list of sizes. A weight is a parameter, whose values reach no kernel: that suits whatever training changes. */
#include "core/onnx/reader.h"

enum { LONGEST_LITERAL = 8 };

const char *onnx_claim_name(OnnxReader *reader, const char *wanted) {
    Arena *arena = reader->context->arena;
    const char *name = wanted;
    for (int *clashes = map_get_string(&reader->parameter_names, wanted);
         map_get_string(&reader->parameter_names, name);)
        name = text_format(arena, "%s_%d", wanted, ++*clashes);
    map_put_string(&reader->parameter_names, name, ARENA_NEW(arena, int, 1));
    return name;
}

static Node *shape_of(OnnxCall *call, const OnnxTensor *tensor) {
    Node *sizes[MAXIMUM_RANK];
    for (size_t i = 0; i < tensor->shape.count; i++)
        sizes[i] = INDEX(tensor->shape.items[i]);
    return make_shape(call->context, sizes, tensor->shape.count);
}

static bool suits_literal(const OnnxReader *reader, const OnnxTensor *tensor, int64_t count) {
    DataType dtype = tensor->element->dtype;
    bool may_be_sizes = dtype.code == TYPE_BOOL || (dtype.code == TYPE_INT && dtype.bits >= 32);
    bool is_lone = !tensor->shape.count || (tensor->is_attribute && count == 1);
    bool is_list_of_sizes = may_be_sizes && count <= LONGEST_LITERAL;
    return !count || is_list_of_sizes || (is_lone && !reader->request->expects_retraining);
}

static Node *add_weight(OnnxCall *call, const OnnxTensor *tensor, DataType dtype, Node *shape) {
    OnnxReader *reader = call->scope->reader;
    Context *context = call->context;
    Node *parameter = map_get(&reader->parameters, tensor);
    if (parameter)
        return parameter;
    parameter =
        relax_parameter(reader->main, onnx_claim_name(reader, tensor->name), make_tensor_type(context, dtype, shape));
    if (make_product(context, shape)->value.integer <= MOST_KNOWN_ELEMENTS)
        relax_reveal(reader->main, parameter, make_constant(context, dtype, shape, tensor->bytes));
    map_put(&reader->parameters, tensor, parameter);
    map_put(&reader->parameters, parameter, (void *)tensor);
    LIST_PUSH(context->arena, &reader->weights, (OnnxWeight){parameter, tensor});
    return parameter;
}

/* Narrow types */

static Node *decode_floats(OnnxCall *call, const OnnxElement *element, Node *codes) {
    NodeList numbers = {0};
    for (unsigned code = 0; code < 1U << element->bits; code++)
        LIST_PUSH(call->context->arena, &numbers, REAL(onnx_element_decode(element, code)));
    Node *table = onnx_literal(call, element->dtype, LIST_OF(INDEX((int64_t)numbers.count)),
                               make_list(call->context, LIST_ITEMS(&numbers)));
    return R("take(axis)", table, codes, INDEX(0));
}

static Node *decode(OnnxCall *call, const OnnxElement *element, Node *codes) {
    if (element->dtype.code != TYPE_INT)
        return dtype_is_float(element->dtype) ? decode_floats(call, element, codes) : codes;
    codes = onnx_cast(call, codes, element->dtype);
    Node *sign = onnx_like(call, codes, 1 << (element->bits - 1));
    return R("subtract", R("bitwise_xor", codes, sign), sign);
}

/* The weight is the packed bytes, as they lie in the file. */
static Node *widen_narrow(OnnxCall *call, const OnnxTensor *tensor) {
    Node *shape = shape_of(call, tensor), *count = make_product(call->context, shape);
    Node *bytes =
        add_weight(call, tensor, DTYPE_UINT(8), MAKE(call->context, NODE_SHAPE, INDEX((int64_t)tensor->bytes.size)));
    Node *codes = onnx_unpack(call, bytes, tensor->element->bits);
    if (tensor_size(codes, 0) != count)
        codes = R("strided_slice", codes, LIST_OF(INDEX(0)), LIST_OF(INDEX(0)), LIST_OF(count));
    return decode(call, tensor->element, onnx_reshape(call, codes, shape));
}

static void check_elements(OnnxCall *call, const OnnxTensor *tensor) {
    if (dtype_is_void(tensor->element->dtype))
        ONNX_FAIL(call, "the tensor '%s' is of %s, which is not supported", tensor->name, tensor->element->name);
    for (size_t i = 0; tensor->element->dtype.code == TYPE_BOOL && i < tensor->bytes.size; i++)
        if (tensor->bytes.data[i] & ~1)
            ONNX_FAIL(call, "the tensor '%s' has a bool that is neither 0 nor 1", tensor->name);
}

Node *onnx_stored_tensor(OnnxCall *call, const OnnxTensor *tensor, bool may_be_literal) {
    if (!map_get(&call->scope->reader->parameters, tensor))
        check_elements(call, tensor);
    if (onnx_element_is_narrow(tensor->element))
        return widen_narrow(call, tensor);
    Node *shape = shape_of(call, tensor);
    if (may_be_literal && suits_literal(call->scope->reader, tensor, make_product(call->context, shape)->value.integer))
        return make_constant(call->context, tensor->element->dtype, shape, tensor->bytes);
    return add_weight(call, tensor, tensor->element->dtype, shape);
}
