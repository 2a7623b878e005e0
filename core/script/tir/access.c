/* Subscripts of buffers: loads, stores and regions; and buffers' fields and methods. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/script/tir/tir.h"

#include <string.h>

static Node *as_buffer(Reader *reader, Object object) {
    if (!object_is_node(object, NODE_BUFFER))
        object_fail(reader, object, "a buffer");
    return object.node;
}

static const char *name_of(const Node *buffer) {
    return buffer->name ? buffer->name : "this buffer";
}

Node *range_between(Reader *reader, Object start, Object stop) {
    Context *context = reader->context;
    Node *ends[] = {as_index(reader, start), as_index(reader, stop)};
    scalar_unify(reader, OBJECTS(object_node(ends[0]), object_node(ends[1])), ends);
    /* The simplifier does not cancel loads, so `start + extent` is taken apart first. */
    bool is_sum = ends[1]->kind == NODE_ADD && ends[1]->operands[BINARY_LEFT] == ends[0];
    Node *extent = is_sum ? ends[1]->operands[BINARY_RIGHT] : MINUS(ends[1], ends[0]);
    return MAKE(context, NODE_RANGE, ends[0], node_is_integer(ends[0], 0) ? extent : simplify(context, extent));
}

static Node *range_of_slice(Reader *reader, const Object *slice, Node *size) {
    return range_between(reader, object_is_given(slice[0]) ? slice[0] : object_integer(0),
                         object_is_given(slice[1]) ? slice[1] : object_node(size));
}

static Node *range_of_index(Reader *reader, Node *index) {
    Context *context = reader->context;
    if (index->dtype.lanes > 1 && (index->kind != NODE_RAMP || !node_is_integer(index->operands[RAMP_STRIDE], 1)))
        CONTEXT_FAIL(context, "a region cannot have gaps");
    Node *start = index->dtype.lanes > 1 ? index->operands[RAMP_BASE] : index;
    return MAKE(context, NODE_RANGE, start, make_integer(context, start->dtype, index->dtype.lanes));
}

static Node *vector_index(Reader *reader, Node *range, Object step) {
    Context *context = reader->context;
    Node *start = range->operands[RANGE_START], *stride = as_typed(reader, step, start->dtype);
    Object lanes = object_node(node_is_integer(stride, 1) ? range->operands[RANGE_EXTENT]
                                                          : CEILING_QUOTIENT(range->operands[RANGE_EXTENT], stride));
    lanes.location = context->location;
    return make_ramp(context, start, stride, as_lanes(reader, lanes));
}

static Node *checked_load(Reader *reader, Node *buffer, const NodeList *indices) {
    int lanes = 1;
    LIST_FOR_EACH (index, indices) {
        if (lanes > 1)
            CONTEXT_FAIL(reader->context, "only the last index may be a vector");
        lanes = (*index)->dtype.lanes;
    }
    if (lanes > 1 && buffer->dtype.lanes > 1 && (int64_t)lanes * buffer->dtype.lanes > INT16_MAX)
        CONTEXT_FAIL(reader->context, "a vector may have at most %d lanes", INT16_MAX);
    return make_load(reader->context, buffer, LIST_ITEMS(indices));
}

Node *buffer_load_region(Reader *reader, Object region) {
    NodeList indices = {0};
    for (size_t i = 1; i < region.node->count; i++)
        LIST_PUSH(reader->context->arena, &indices, vector_index(reader, region.node->operands[i], object_integer(1)));
    return checked_load(reader, region.node->operands[REGION_BUFFER], &indices);
}

/* Until 2022 a pointer could be indexed. That declares a flat buffer over it, as long as it could be. */
static Node *flat_buffer(Reader *reader, Object pointer, DataType dtype, size_t rank) {
    Context *context = reader->context;
    Node *data = as_typed(reader, pointer, DTYPE_HANDLE), *type = type_of(context, data);
    Node *source = data->kind == NODE_DATA ? data->operands[DATA_BUFFER] : NULL;
    if (dtype_is_void(dtype) && (source || type->kind == NODE_POINTER_TYPE))
        dtype = source ? source->dtype : type->dtype;
    if (dtype_is_void(dtype))
        object_fail(reader, pointer, "a buffer");
    bool is_whole = source && dtype_equal(dtype, source->dtype) && !source->operands[BUFFER_STRIDES] &&
                    !source->operands[BUFFER_OFFSET];
    if (is_whole && !source->name && buffer_shape(source)->count == rank)
        return source;
    Node *size = is_whole ? make_product(context, buffer_shape(source)) : make_index(context, INT32_MAX);
    Node *buffer =
        node_with(context, make_buffer(context, "flat", dtype, make_shape(context, &size, 1)), BUFFER_DATA, data);
    buffer_allocate(reader, buffer);
    return buffer;
}

static Node *integer_index(Reader *reader, Object object) {
    Node *index = as_scalar(reader, object);
    if (!dtype_is_integer(index->dtype))
        object_fail(reader, object, "an integer index");
    return index;
}

static bool is_dense(Reader *reader, const Object *slice) {
    return !object_is_given(slice[2]) || as_integer(reader, slice[2]) == 1;
}

static Node *subscript(Reader *reader, Node *buffer, Object indices) {
    Node *shape = buffer_shape(buffer), *parts[1 + MAXIMUM_RANK] = {buffer};
    if (indices.count != shape->count)
        CONTEXT_FAIL(reader->context, "%s has %u dimension%s, but is given %zu ind%s", name_of(buffer), shape->count,
                     shape->count == 1 ? "" : "s", indices.count, indices.count == 1 ? "ex" : "ices");
    bool is_region = false, has_gaps = false;
    OBJECT_FOR_EACH (index, indices) {
        is_region |= index->kind == OBJECT_SLICE;
        has_gaps |= index->kind == OBJECT_SLICE && !is_dense(reader, index->items);
    }
    for (size_t i = 0; i < indices.count; i++) {
        Object index = indices.items[i];
        Node *part = index.kind == OBJECT_SLICE ? range_of_slice(reader, index.items, shape->operands[i])
                                                : integer_index(reader, index);
        if (has_gaps && index.kind == OBJECT_SLICE)
            part = vector_index(reader, part, object_is_given(index.items[2]) ? index.items[2] : object_integer(1));
        parts[1 + i] = is_region && !has_gaps && index.kind != OBJECT_SLICE ? range_of_index(reader, part) : part;
    }
    if (is_region && !has_gaps)
        return make_node(reader->context, NODE_REGION, parts, 1 + indices.count);
    return checked_load(reader, buffer, &(NodeList){parts + 1, indices.count, 0});
}

Node *buffer_subscript(Reader *reader, Object buffer, Object index) {
    Object indices = object_is_sequence(index) ? index : (Object){.kind = OBJECT_TUPLE, .items = &index, .count = 1};
    if (buffer.kind == OBJECT_LOCAL)
        buffer = object_node(buffer.node->operands[LOAD_BUFFER]);
    if (node_is_scalar(buffer.node) && buffer.node->dtype.code == TYPE_HANDLE)
        buffer.node = flat_buffer(reader, buffer, DTYPE_VOID, indices.count);
    return subscript(reader, as_buffer(reader, buffer), indices);
}

Node *as_region(Reader *reader, Object object) {
    if (object_is_node(object, NODE_REGION))
        return object.node;
    bool is_load = object.kind == OBJECT_LOCAL || object_is_node(object, NODE_LOAD);
    if (!is_load && !object_is_node(object, NODE_BUFFER))
        object_fail(reader, object, "a region of a buffer");
    Node *parts[1 + MAXIMUM_RANK] = {is_load ? object.node->operands[LOAD_BUFFER] : object.node};
    const Node *shape = buffer_shape(parts[0]);
    for (size_t i = 0; i < shape->count; i++)
        parts[1 + i] = is_load ? range_of_index(reader, object.node->operands[LOAD_INDICES + i])
                               : range_between(reader, object_integer(0), object_node(shape->operands[i]));
    return make_node(reader->context, NODE_REGION, parts, 1 + shape->count);
}

void buffer_store(Reader *reader, Object place, Object value) {
    Node *load = as_scalar(reader, place);
    if (load->kind != NODE_LOAD || reader->place.dialect == DIALECT_RELAX)
        FAIL(reader, place.location, "only an element of a buffer can be stored to");
    Node *const *parts = load->operands;
    Node *stored = as_typed(reader, value, load->dtype);
    body_emit(reader, make_masked_store(reader->context, parts[LOAD_BUFFER], parts[LOAD_MASK], stored,
                                        parts + LOAD_INDICES, load->count - LOAD_INDICES));
}

Object buffer_attribute(Reader *reader, Node *buffer, const char *name) {
    Context *context = reader->context;
    Node *shape = buffer_shape(buffer), *strides = buffer->operands[BUFFER_STRIDES];
    Node *offset = buffer->operands[BUFFER_OFFSET];
    if (!strcmp(name, "shape"))
        return object_of_nodes(reader, shape->operands, shape->count);
    if (!strcmp(name, "strides"))
        return object_of_nodes(reader, strides ? strides->operands : NULL, strides ? strides->count : 0);
    if (!strcmp(name, "elem_offset"))
        return object_node(offset ? offset
                                  : make_integer(context, shape->count ? item_of(shape, 0)->dtype : DTYPE_INT(32), 0));
    if (!strcmp(name, "dtype"))
        return object_string(text_format(context->arena, "%s", dtype_name(buffer->dtype).text));
    if (!strcmp(name, "ndim"))
        return object_integer(shape->count);
    if (!strcmp(name, "data"))
        return object_node(make_data(context, buffer));
    return !strcmp(name, "ty") ? object_node(buffer) : (Object){0};
}

Object subscript_annotation(Reader *reader, Object path, Object index) {
    if (path_is(path, "T.let"))
        return (Object){.kind = OBJECT_LET, .node = as_scalar_type(reader, index)};
    if (path.path->is_dtype && !path_is(path, "T.handle"))
        return invoke(reader, path_object(reader, "T.alloc_local"), OBJECTS(index, path));
    if (!path_is(path, "T.Buffer") && !path_is(path, "T.handle") && !path_is(path, "R.Tensor") &&
        !path_is(path, "R.Tuple"))
        object_fail(reader, path, "a buffer, a tuple or a list");
    bool spreads = index.kind == OBJECT_TUPLE &&
                   (path_is(path, "R.Tuple") || (index.count == 2 && index.items[1].kind == OBJECT_STRING));
    return spreads ? invoke(reader, path, LIST_ITEMS(&index)) : invoke(reader, path, &index, 1);
}

/* A load of so many lanes, starting at a scalar index, under a mask that may be absent. */
static Object masked_element(ScriptCall *call, Object buffer, Object index, int lanes, Object predicate) {
    Reader *reader = call->reader;
    Context *context = call->context;
    Node *load =
        as_scalar(reader, object_node(subscript(reader, as_buffer(reader, buffer), as_several(reader, index))));
    if (load->dtype.lanes == 1 && lanes > 1 && load->count > LOAD_INDICES) {
        Node *last = load->operands[load->count - 1];
        load = node_with(context, load, load->count - 1,
                         make_ramp(context, last, make_integer(context, last->dtype, 1), lanes));
    }
    load = make_load(context, buffer.node, load->operands + LOAD_INDICES, load->count - LOAD_INDICES);
    Node *mask = object_is_given(predicate)
                     ? as_typed(reader, predicate, dtype_with_lanes(DTYPE_BOOL, load->dtype.lanes))
                     : NULL;
    return object_node(node_with(context, load, LOAD_MASK, node_is_integer(mask, 1) ? NULL : mask));
}

static Object call_vload(ScriptCall *call) {
    const Object *given = call->arguments;
    return masked_element(call, given[0], given[1], as_dtype(call->reader, given[2]).lanes, given[3]);
}

enum { INDEX_FIRST, VALUE_FIRST };

static Object call_vstore(ScriptCall *call) {
    const Object *given = call->arguments;
    Object value = given[call->variant == VALUE_FIRST ? 1 : 2], index = given[call->variant == VALUE_FIRST ? 2 : 1];
    int lanes = as_scalar(call->reader, value)->dtype.lanes;
    buffer_store(call->reader, masked_element(call, given[0], index, lanes, given[3]), value);
    return NONE_OBJECT;
}

/* `T.masked_load(dtype, buffer, indices..., mask)` and `T.masked_store(buffer, value, indices..., mask)` */
static Object call_masked(ScriptCall *call) {
    Object indices = call->rest;
    if (!indices.count)
        CALL_FAIL(call, "%s needs a mask after its indices", call->path->name);
    Object mask = indices.items[--indices.count];
    if (call->variant == NODE_LOAD)
        return masked_element(call, call->arguments[1], indices, 1, mask);
    buffer_store(call->reader, masked_element(call, call->arguments[0], indices, 1, mask), call->arguments[1]);
    return NONE_OBJECT;
}

static Object call_raw_load(ScriptCall *call) {
    const Object *given = call->arguments;
    Node *buffer = flat_buffer(call->reader, given[1], dtype_element(as_dtype(call->reader, given[0])), 1);
    return masked_element(call, object_node(buffer), given[2], 1, given[3]);
}

static Object call_raw_store(ScriptCall *call) {
    DataType dtype = dtype_element(as_scalar(call->reader, call->arguments[2])->dtype);
    call->arguments[0] = object_node(flat_buffer(call->reader, call->arguments[0], dtype, 1));
    return call_vstore(call);
}

static Object call_scope(ScriptCall *call) {
    Node *scope = as_buffer(call->reader, call->arguments[0])->operands[BUFFER_SCOPE];
    return object_string(scope ? scope->value.text : "global");
}

/* The elements from a buffer's first to past its last, less those that are skipped. */
static Node *extent_after(Reader *reader, Node *buffer, DataType dtype, Object skipped) {
    Context *context = reader->context;
    Node *strides = buffer->operands[BUFFER_STRIDES], *shape = buffer_shape(buffer);
    Node *size =
        strides ? scalar_binary(reader, NODE_MULTIPLY, object_node(item_of(strides, 0)), object_node(item_of(shape, 0)))
                : make_product(context, shape);
    return scalar_binary(reader, NODE_SUBTRACT, object_node(simplify(context, CAST(dtype, size))), skipped);
}

static int64_t as_access_mask(Reader *reader, Object mask) {
    enum { READS = 1, WRITES = 2 };
    if (mask.kind != OBJECT_STRING)
        return as_integer(reader, mask);
    return (strchr(mask.text, 'r') ? READS : 0) | (strchr(mask.text, 'w') ? WRITES : 0);
}

static Object call_access_ptr(ScriptCall *call) {
    enum { GIVEN_BUFFER, GIVEN_MASK, GIVEN_OFFSET = 4, GIVEN_EXTENT };
    Reader *reader = call->reader;
    Context *context = call->context;
    const Object *given = call->arguments;
    Node *buffer = as_buffer(reader, given[GIVEN_BUFFER]);
    Object start = buffer_attribute(reader, buffer, "elem_offset");
    Object skipped = given[GIVEN_OFFSET].kind ? given[GIVEN_OFFSET] : object_integer(0);
    Node *extent = object_is_given(given[GIVEN_EXTENT]) ? as_index(reader, given[GIVEN_EXTENT])
                                                        : extent_after(reader, buffer, start.node->dtype, skipped);
    Node *mask = make_integer(context, DTYPE_INT(32), as_access_mask(reader, given[GIVEN_MASK]));
    Node *name = make_string(context, dtype_name(buffer->dtype).text);
    Node *element = make_opaque(context, "type_annotation", buffer->dtype, &name, 1);
    Node *offset = scalar_binary(reader, NODE_ADD, start, skipped);
    return object_node(make_opaque(context, "tvm_access_ptr", DTYPE_HANDLE,
                                   NODES(element, make_data(context, buffer), offset, extent, mask)));
}

const Builtin ACCESS_BUILTINS[] = {
    {"T.Buffer.vload", "self begin | dtype predicate", call_vload, 0},
    {"T.Buffer.vstore", "self begin value | predicate", call_vstore, INDEX_FIRST},
    {"T.Buffer.scope", "self", call_scope, 0},
    {"T.Buffer.access_ptr", "self access_mask | ptr_type content_lanes offset extent", call_access_ptr, 0},
    {"T.BufferLoad", "buffer indices | dtype predicate", call_vload, 0},
    {"T.buffer_store", "buffer value indices | predicate", call_vstore, VALUE_FIRST},
    {"T.masked_load", "dtype buffer *", call_masked, NODE_LOAD},
    {"T.masked_store", "buffer value *", call_masked, NODE_STORE},
    {"T.load", "dtype var index | predicate", call_raw_load, 0},
    {"T.store", "var index value | predicate", call_raw_store, INDEX_FIRST},
    {0},
};
