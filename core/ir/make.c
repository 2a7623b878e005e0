#include "core/ir/make.h"

#include "core/ir/notation.h"
#include "core/ir/tensor.h"

#include <math.h>
#include <string.h>

Node *make_node(Context *context, NodeKind kind, Node *const *operands, size_t count) {
    return node_create(context, kind, DTYPE_VOID, NO_VALUE, operands, count);
}

Node *make_list(Context *context, Node *const *items, size_t count) {
    return make_node(context, NODE_LIST, items, count);
}

Node *make_named(Context *context, NodeKind kind, const char *text) {
    NodeValue value = {.text = context_intern_string(context, text)};
    return node_create(context, kind, DTYPE_VOID, value, NULL, 0);
}

Node *make_string(Context *context, const char *text) {
    return make_named(context, NODE_STRING, text);
}

Node *make_dtype(Context *context, DataType dtype) {
    return node_create(context, NODE_DTYPE, dtype, NO_VALUE, NULL, 0);
}

Node *make_entry(Context *context, Node *dictionary, const char *key, Node *value) {
    size_t count = dictionary ? dictionary->count : 0, at = 0, kept = 0;
    Node **items = ARENA_NEW(context->arena, Node *, count + 2);
    while (at < count && strcmp(dictionary->operands[at]->value.text, key) < 0) {
        items[kept++] = dictionary->operands[at++];
        items[kept++] = dictionary->operands[at++];
    }
    if (at < count && !strcmp(dictionary->operands[at]->value.text, key))
        at += 2;
    if (value) {
        items[kept++] = make_string(context, key);
        items[kept++] = value;
    }
    while (at < count)
        items[kept++] = dictionary->operands[at++];
    return kept ? make_node(context, NODE_DICTIONARY, items, kept) : NULL;
}

Node *make_integer(Context *context, DataType dtype, int64_t value) {
    if (dtype_is_float(dtype))
        return make_float(context, dtype, (double)value);
    NodeValue wrapped = {.integer = dtype_wrap(dtype, value)};
    return make_broadcast(context, node_create(context, NODE_INTEGER, dtype_element(dtype), wrapped, NULL, 0),
                          dtype.lanes);
}

Node *make_float(Context *context, DataType dtype, double value) {
    NodeValue rounded = {.real = isnan(value) ? NAN : dtype_round(dtype, value)};
    return make_broadcast(context, node_create(context, NODE_FLOAT, dtype_element(dtype), rounded, NULL, 0),
                          dtype.lanes);
}

Node *make_index(Context *context, int64_t value) {
    return node_create(context, NODE_INTEGER, DTYPE_INDEX, INTEGER_VALUE(value), NULL, 0);
}

Node *make_bool(Context *context, bool value) {
    return make_integer(context, DTYPE_BOOL, value);
}

Node *make_identity(Context *context, NodeKind combiner, DataType dtype) {
    if (combiner != NODE_MINIMUM && combiner != NODE_MAXIMUM)
        return make_integer(context, dtype, combiner == NODE_MULTIPLY || combiner == NODE_AND);
    if (dtype_is_float(dtype))
        return make_float(context, dtype, combiner == NODE_MINIMUM ? INFINITY : -INFINITY);
    int64_t lowest = dtype.code == TYPE_INT ? (int64_t)(UINT64_MAX << (dtype.bits - 1)) : 0;
    return make_integer(context, dtype, combiner == NODE_MINIMUM ? ~lowest : lowest);
}

static Node *named(Node *node, const char *name) {
    node->name = name;
    return node;
}

Node *make_bounded(Context *context, const char *name, DataType dtype, Node *low, Node *end) {
    return named(node_create(context, NODE_VARIABLE, dtype, NO_VALUE, NODES(NULL, low, end)), name);
}

Node *make_variable(Context *context, const char *name, DataType dtype) {
    return make_bounded(context, name, dtype, NULL, NULL);
}

Node *make_size(Context *context, const char *name) {
    return make_bounded(context, name, DTYPE_INDEX, make_index(context, 0), NULL);
}

Node *make_axis(Context *context, const char *name, Node *extent) {
    return make_bounded(context, name, extent->dtype, make_integer(context, extent->dtype, 0), extent);
}

Node *make_typed_variable(Context *context, const char *name, Node *type) {
    if (type->kind == NODE_PRIM_TYPE)
        return make_variable(context, name, type->dtype);
    DataType dtype = type->kind == NODE_POINTER_TYPE ? DTYPE_HANDLE : DTYPE_VOID;
    return named(node_create(context, NODE_VARIABLE, dtype, NO_VALUE, NODES(type, NULL, NULL)), name);
}

Node *make_buffer(Context *context, const char *name, DataType dtype, Node *shape) {
    Node *operands[BUFFER_OPERANDS] = {[BUFFER_SHAPE] = shape};
    return named(node_create(context, NODE_BUFFER, dtype, NO_VALUE, operands, BUFFER_OPERANDS), name);
}

Node *make_product(Context *context, const Node *sizes) {
    /* Most shapes are static, and need no node for each step. */
    uint64_t known = 1;
    size_t i = 0;
    for (; i < sizes->count && sizes->operands[i]->kind == NODE_INTEGER; i++)
        known *= (uint64_t)sizes->operands[i]->value.integer;
    Node *product = make_index(context, (int64_t)known);
    for (; i < sizes->count; i++)
        product = TIMES(product, CAST(DTYPE_INDEX, sizes->operands[i]));
    return product;
}

Node *make_reinterpret(Context *context, DataType element, Node *value) {
    DataType dtype = dtype_with_lanes(element, value->dtype.lanes * value->dtype.bits / element.bits);
    if (dtype_equal(dtype, value->dtype))
        return value;
    return node_create(context, NODE_INTRINSIC, dtype, INTEGER_VALUE(INTRINSIC_REINTERPRET), NODES(value));
}

Node *make_require(Context *context, Failure failure, Node *condition, Node *result) {
    if (node_is_integer(condition, 1))
        return result;
    return node_create(context, NODE_REQUIRE, result->dtype, INTEGER_VALUE(failure), NODES(condition, result));
}

Node *make_ramp(Context *context, Node *base, Node *stride, int lanes) {
    if (lanes == 1)
        return base;
    return node_create(context, NODE_RAMP, dtype_with_lanes(base->dtype, lanes), NO_VALUE, NODES(base, stride));
}

Node *make_broadcast(Context *context, Node *value, int lanes) {
    if (lanes <= 1 || value->dtype.lanes == lanes)
        return value;
    return node_create(context, NODE_BROADCAST, dtype_with_lanes(value->dtype, lanes), NO_VALUE, NODES(value));
}

Node *make_shuffle(Context *context, Node *const *vectors, size_t vector_count, const int *lanes, int lane_count) {
    Node **picks = ARENA_NEW(context->arena, Node *, lane_count);
    for (int i = 0; i < lane_count; i++)
        picks[i] = make_integer(context, DTYPE_INT(32), lanes[i]);
    Node *operands[] = {make_list(context, vectors, vector_count), make_list(context, picks, lane_count)};
    return node_create(context, NODE_SHUFFLE, dtype_with_lanes(vectors[0]->dtype, lane_count), NO_VALUE, operands, 2);
}

Node *make_opaque(Context *context, const char *name, DataType dtype, Node *const *arguments, size_t count) {
    return node_create(context, NODE_OPAQUE, dtype, (NodeValue){.text = context_intern_string(context, name)},
                       arguments, count);
}

static Node *make_access(Context *context, NodeKind kind, DataType dtype, Node *const *head, size_t head_count,
                         Node *const *indices, size_t count) {
    Node *operands[STORE_INDICES + MAXIMUM_RANK];
    if (count > MAXIMUM_RANK)
        CONTEXT_FAIL(context, "a buffer may have at most %d dimensions", MAXIMUM_RANK);
    for (size_t i = 0; i < head_count + count; i++)
        operands[i] = i < head_count ? head[i] : indices[i - head_count];
    return node_create(context, kind, dtype, NO_VALUE, operands, head_count + count);
}

Node *make_masked_load(Context *context, Node *buffer, Node *mask, Node *const *indices, size_t count) {
    int lanes = buffer->dtype.lanes * (count ? indices[count - 1]->dtype.lanes : 1);
    return make_access(context, NODE_LOAD, dtype_with_lanes(buffer->dtype, lanes), NODES(buffer, mask), indices, count);
}

Node *make_load(Context *context, Node *buffer, Node *const *indices, size_t count) {
    return make_masked_load(context, buffer, NULL, indices, count);
}

Node *make_data(Context *context, Node *buffer) {
    Node *data = buffer->operands[BUFFER_DATA];
    return data ? data : node_create(context, NODE_DATA, DTYPE_HANDLE, NO_VALUE, NODES(buffer));
}

Node *make_masked_store(Context *context, Node *buffer, Node *mask, Node *value, Node *const *indices, size_t count) {
    return make_access(context, NODE_STORE, DTYPE_VOID, NODES(buffer, mask, value), indices, count);
}

Node *make_store(Context *context, Node *buffer, Node *value, Node *const *indices, size_t count) {
    return make_masked_store(context, buffer, NULL, value, indices, count);
}

Node *make_assignment(Context *context, const Node *element, Node *value) {
    return make_store(context, element->operands[LOAD_BUFFER], value, element->operands + LOAD_INDICES,
                      element->count - LOAD_INDICES);
}

Node *make_sequence(Context *context, Node *const *statements, size_t count) {
    NodeList flat = {0};
    for (size_t i = 0; i < count; i++) {
        if (node_is(statements[i], NODE_SEQUENCE))
            node_list_append(context, &flat, statements[i]);
        else if (statements[i])
            LIST_PUSH(context->arena, &flat, statements[i]);
    }
    return flat.count == 1 ? flat.items[0] : make_node(context, NODE_SEQUENCE, LIST_ITEMS(&flat));
}

Node *statements_of(Context *context, Node *body) {
    return body->kind == NODE_SEQUENCE ? body : MAKE(context, NODE_SEQUENCE, body);
}

Node *make_for(Context *context, LoopKind kind, Node *variable, Node *start, Node *extent, Node *body) {
    Node *operands[] = {[FOR_VARIABLE] = variable, [FOR_START] = start, [FOR_EXTENT] = extent, [FOR_BODY] = body};
    return node_create(context, NODE_FOR, DTYPE_VOID, INTEGER_VALUE(kind), operands, FOR_OPERANDS);
}

Node *make_loop(Context *context, LoopKind kind, Node *axis, Node *body) {
    return make_for(context, kind, axis, axis->operands[VARIABLE_LOW], axis_extent(axis), body);
}

Node *make_if(Context *context, Node *condition, Node *then, Node *otherwise) {
    if (condition->kind == NODE_INTEGER)
        return make_sequence(context, NODES(condition->value.integer ? then : otherwise));
    return MAKE(context, NODE_IF, condition, then, otherwise);
}

Node *make_stage(Context *context, Node *buffer, Node *axes, Node *value) {
    return MAKE(context, NODE_STAGE, buffer, axes, axes, value, NULL);
}

Node *make_prim_func(Context *context, Node *parameters, Node *body) {
    NodeValue flags = INTEGER_VALUE(FUNCTION_PRIVATE);
    return node_create(context, NODE_PRIM_FUNC, DTYPE_VOID, flags, NODES(parameters, NULL, NULL, body));
}

Node *make_shape(Context *context, Node *const *sizes, size_t count) {
    return make_node(context, NODE_SHAPE, sizes, count);
}

Node *make_tensor_type(Context *context, DataType dtype, Node *shape) {
    return node_create(context, NODE_TENSOR_TYPE, dtype, INTEGER_VALUE(shape->count), NODES(shape, NULL));
}

Node *make_constant(Context *context, DataType dtype, Node *shape, Bytes bytes) {
    Hash hash = hash_bytes(bytes.data, bytes.size);
    TensorData *data = map_get_bytes(&context->tensors, &hash, sizeof hash);
    if (!data) {
        data = arena_copy(context->arena, &(TensorData){.bytes = bytes, .hash = hash}, sizeof(TensorData));
        map_put_bytes(&context->tensors, &data->hash, sizeof hash, data);
    }
    return node_create(context, NODE_CONSTANT, DTYPE_VOID, (NodeValue){.tensor = data},
                       NODES(make_tensor_type(context, dtype, shape)));
}

Node *make_field(Context *context, Node *tuple, int64_t position) {
    return node_create(context, NODE_FIELD, DTYPE_VOID, INTEGER_VALUE(position), NODES(tuple));
}

Node *make_any_type(Context *context) {
    return make_node(context, NODE_ANY_TYPE, NULL, 0);
}

Node *make_prim_type(Context *context, DataType dtype) {
    return node_create(context, NODE_PRIM_TYPE, dtype, NO_VALUE, NULL, 0);
}

static Node *types_of(Context *context, NodeKind kind, const Node *values) {
    Node **types = ARENA_NEW(context->arena, Node *, values->count);
    for (size_t i = 0; i < values->count; i++)
        types[i] = type_of(context, values->operands[i]);
    return make_node(context, kind, types, values->count);
}

static Node *function_type(Context *context, const Node *function) {
    Node *parameters = types_of(context, NODE_LIST, function->operands[FUNCTION_PARAMETERS]);
    NodeValue flags = INTEGER_VALUE(function->value.integer & FUNCTION_IMPURE);
    return node_create(context, NODE_FUNCTION_TYPE, DTYPE_VOID, flags,
                       NODES(parameters, function->operands[FUNCTION_RESULT]));
}

Node *type_of(Context *context, Node *value) {
    switch (value->kind) {
    case NODE_CONSTANT:
    case NODE_FOLD:
    case NODE_APPLY:
    case NODE_LOOP:
    case NODE_REPEAT:
    case NODE_EXTEND:
    case NODE_TRIM:
    case NODE_CONDITIONAL: return value->operands[RESULT_TYPE];
    case NODE_SHAPE:
        return node_create(context, NODE_SHAPE_TYPE, DTYPE_VOID, INTEGER_VALUE(value->count), NODES(value));
    case NODE_TUPLE: return types_of(context, NODE_TUPLE_TYPE, value);
    case NODE_FIELD: return type_of(context, value->operands[FIELD_TUPLE])->operands[value->value.integer];
    case NODE_BODY: return type_of(context, value->operands[BODY_RESULT]);
    case NODE_FUNCTION: return function_type(context, value);
    default: break;
    }
    if (value->kind == NODE_VARIABLE && value->operands[VARIABLE_TYPE])
        return value->operands[VARIABLE_TYPE];
    if (value->kind == NODE_DTYPE || dtype_is_void(value->dtype))
        return make_any_type(context);
    return make_prim_type(context, value->dtype);
}

Node *type_shape(const Node *type) {
    Node *shape = type_has_rank(type) ? type->operands[TYPE_SHAPE] : NULL;
    return node_is(shape, NODE_VARIABLE) ? type_shape(shape->operands[VARIABLE_TYPE]) : shape;
}
