/* Sizes, lists of axes that may be data, and slices. */
#include "core/onnx/operators/axes.h"

#include "core/ir/tensor.h"

/* Sizes */

Node *onnx_sizes(OnnxCall *call, const Node *values) {
    if (values->count > MAXIMUM_RANK)
        ONNX_FAIL(call, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
    Node *sizes[MAXIMUM_RANK];
    for (size_t i = 0; i < values->count; i++)
        sizes[i] = relax_as_size(call->builder, values->operands[i]);
    return make_list(call->context, sizes, values->count);
}

/* Axes */

static Node *wrap_axis(OnnxCall *call, Node *axis, int rank) {
    if (axis->kind == NODE_INTEGER)
        return INDEX(onnx_axis(call, axis->value.integer, rank));
    relax_require(call->builder, AND(AT_LEAST(axis, -rank), LESS(axis, rank)), "an axis is out of range");
    return MODULO(axis, rank);
}

Node *onnx_axes(OnnxCall *call, const char *name, int rank) {
    Node *given = onnx_indices(call, name), *axes[MAXIMUM_RANK];
    if (!given)
        return NULL;
    if ((int)given->count > rank || rank > MAXIMUM_RANK)
        ONNX_FAIL(call, "'%s' names too many axes", name);
    for (size_t i = 0; i < given->count; i++) {
        axes[i] = wrap_axis(call, given->operands[i], rank);
        for (size_t j = 0; j < i; j++)
            relax_require(call->builder, NOT_EQUAL(axes[i], axes[j]), "an axis is named twice");
    }
    return make_list(call->context, axes, given->count);
}

Node *onnx_axis_range(OnnxCall *call, int first, int end) {
    return items_slice(onnx_first_axes(call, end), first, end);
}

Node *onnx_first_axes(OnnxCall *call, int count) {
    Node **axes = ARENA_NEW(call->context->arena, Node *, (size_t)count);
    for (int i = 0; i < count; i++)
        axes[i] = INDEX(i);
    return make_list(call->context, axes, (size_t)count);
}

bool onnx_are_constant(const Node *list) {
    NODE_FOR_EACH (item, list)
        if ((*item)->kind != NODE_INTEGER)
            return false;
    return true;
}

Node *onnx_is_listed(OnnxCall *call, const Node *axes, int axis) {
    Node *is_listed = BOOLEAN(false);
    NODE_FOR_EACH (each, axes)
        is_listed = OR(is_listed, EQUAL(*each, axis));
    return is_listed;
}

Node *onnx_value_for(const Node *axes, const Node *values, int axis, Node *fallback) {
    for (size_t i = 0; i < axes->count; i++)
        fallback = SELECT(EQUAL(axes->operands[i], axis), values->operands[i], fallback);
    return fallback;
}

Node *onnx_unlisted(OnnxCall *call, const Node *sizes, const Node *axes) {
    int count = (int)(sizes->count - axes->count);
    Node *places = items_repeat(INDEX(-1), (int)sizes->count), *place = INDEX(0), *kept[MAXIMUM_RANK];
    for (int i = 0; i < (int)sizes->count; i++) {
        Node *is_listed = onnx_is_listed(call, axes, i);
        places = node_with(call->context, places, (size_t)i, SELECT(is_listed, -1, place));
        place = PLUS(place, SELECT(is_listed, 0, 1));
    }
    for (int i = 0; i < count; i++)
        kept[i] = relax_as_size(call->builder, onnx_value_for(places, sizes, i, INDEX(0)));
    return make_list(call->context, kept, (size_t)count);
}

Node *onnx_move_axis(OnnxCall *call, Node *tensor, int from, int to) {
    Node *others = items_splice(onnx_first_axes(call, tensor_rank(tensor)), from, 1, NULL);
    Node *order = items_splice(others, to, 0, LIST_OF(INDEX(from)));
    return from == to ? tensor : R("permute_dims", tensor, order);
}

/* Single numbers and parts */

Node *onnx_index(OnnxCall *call, const char *name) {
    Node *numbers = onnx_indices(call, name);
    if (numbers && numbers->count != 1)
        ONNX_FAIL(call, "'%s' must be one number, but has %u", name, numbers->count);
    return numbers ? item_of(numbers, 0) : NULL;
}

Node *onnx_scalar(OnnxCall *call, const char *name, Node *tensor) {
    if (!tensor)
        return NULL;
    if (prove(call->context, NOT_EQUAL(make_product(call->context, tensor_shape(tensor)), 1)))
        ONNX_FAIL(call, "'%s' must have one element", name);
    if (tensor->kind != NODE_CONSTANT)
        return onnx_reshape(call, tensor, EMPTY_LIST);
    return make_constant(call->context, tensor_dtype(tensor), make_shape(call->context, NULL, 0),
                         tensor->value.tensor->bytes);
}

Node *onnx_slice(OnnxCall *call, Node *tensor, int axis, Node *begin, Node *end) {
    Node *size = tensor_size(tensor, axis);
    if (node_is_integer(begin, 0) && prove_equal(call->context, end, size))
        return tensor;
    relax_require(call->builder, AND(AND(AT_LEAST(begin, 0), AT_MOST(begin, end)), AT_MOST(end, size)),
                  "a part lies outside its tensor");
    return R("strided_slice(assume_inbound)", tensor, LIST_OF(INDEX(axis)), LIST_OF(simplify(call->context, begin)),
             LIST_OF(simplify(call->context, end)), BOOLEAN(true));
}
