/* Constant tensors that a script spells out: nested lists, and the simplest of NumPy's arrays. */
#include "core/arithmetic/element.h"
#include "core/ir/tensor.h"
#include "core/script/tir/tir.h"

#include <float.h>
#include <math.h>
#include <string.h>

Node *constant_create(Reader *reader, DataType dtype, Node *shape, Bytes bytes) {
    Context *context = reader->context;
    Hash hash = hash_bytes(bytes.data, bytes.size);
    TensorData *data = map_get_bytes(&reader->constants, &hash, sizeof hash);
    if (!data) {
        data = arena_copy(context->arena, &(TensorData){.bytes = bytes, .hash = hash}, sizeof(TensorData));
        map_put_bytes(&reader->constants, &data->hash, sizeof hash, data);
    }
    return node_create(context, NODE_CONSTANT, DTYPE_VOID, (NodeValue){.tensor = data},
                       NODES(make_tensor_type(context, dtype, shape)));
}

/* The elements of a tensor in row-major order, each a Python number or a literal. */
typedef struct {
    Node *sizes[MAXIMUM_RANK];
    size_t rank;
    ObjectList elements;
    DataType dtype; /* What NumPy would choose. */
} Elements;

static Node *type_of_array(Object array) {
    return array.node->operands[0];
}

/* It stops short of overflow, far past what the limit on work lets through. */
static size_t count_elements(Node *shape) {
    double count = 1;
    NODE_FOR_EACH (size, shape)
        count = fmin(count * (double)(*size)->value.integer, 0x1p52);
    return (size_t)count;
}

static void note_size(Reader *reader, Elements *elements, size_t axis, size_t size, Location location) {
    if (axis == MAXIMUM_RANK)
        FAIL(reader, location, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
    if (axis == elements->rank && !elements->elements.count)
        elements->sizes[elements->rank++] = make_index(reader->context, (int64_t)size);
    if (axis >= elements->rank || !node_is_integer(elements->sizes[axis], (int64_t)size))
        FAIL(reader, location, "the rows of this constant differ in length");
}

static void note_dtype(Elements *elements, DataType dtype) {
    elements->dtype = dtype_is_void(elements->dtype) ? dtype : promoted_dtype(elements->dtype, dtype);
}

static void gather_array(Reader *reader, Elements *elements, Object array, size_t axis) {
    Node *type = type_of_array(array), *shape = type_shape(type);
    for (size_t i = 0; i < shape->count; i++)
        note_size(reader, elements, axis + i, (size_t)shape->operands[i]->value.integer, array.location);
    if (axis + shape->count != elements->rank || type->dtype.lanes != 1 || !dtype_is_computable(type->dtype))
        FAIL(reader, array.location, "this array cannot be converted");
    size_t count = count_elements(shape);
    reader_spend(reader, count);
    note_dtype(elements, type->dtype);
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(reader->context->arena, &elements->elements,
                  object_node(constant_element(reader->context, array.node, i)));
}

static void gather(Reader *reader, Elements *elements, Object object, size_t axis) {
    reader_spend(reader, 1);
    if (object.kind == OBJECT_ARRAY || object_is_node(object, NODE_CONSTANT)) {
        gather_array(reader, elements, object, axis);
    } else if (object_is_sequence(object)) {
        note_size(reader, elements, axis, object.count, object.location);
        OBJECT_FOR_EACH (item, object)
            gather(reader, elements, *item, axis + 1);
    } else {
        if (axis != elements->rank)
            FAIL(reader, object.location, "the rows of this constant differ in length");
        if (object.kind == OBJECT_STRING)
            object = invoke(reader, path_object(reader, "float"), &object, 1);
        as_real(reader, object);
        note_dtype(elements, object.kind == OBJECT_NODE   ? object.node->dtype
                             : object.kind == OBJECT_BOOL ? DTYPE_BOOL
                             : object.kind == OBJECT_REAL ? DTYPE_FLOAT(64)
                                                          : DTYPE_INDEX);
        LIST_PUSH(reader->context->arena, &elements->elements, object);
    }
}

static NodeValue truncated(Reader *reader, Object number, bool is_real, DataType dtype) {
    Object whole = is_real ? invoke(reader, path_object(reader, "int"), &number, 1) : number;
    return scalar_literal(reader, whole, dtype)->value;
}

static void store_element(Reader *reader, DataType dtype, Object element, char *bytes) {
    bool is_real = element.kind == OBJECT_REAL || object_is_node(element, NODE_FLOAT);
    double real = as_real(reader, element);
    if (dtype_is_float(dtype))
        element_store(dtype, (NodeValue){.real = isnan(real) ? NAN : real}, bytes);
    else if (dtype.code == TYPE_BOOL)
        *bytes = (char)(real != 0);
    else if (element.kind == OBJECT_NODE && !is_real)
        element_store(dtype, element.node->value, bytes);
    else
        element_store(dtype, truncated(reader, element, is_real, dtype), bytes);
}

/* If there is one element, it fills the shape. */
static Node *pack(Reader *reader, DataType dtype, Node *shape, const ObjectList *elements) {
    if (dtype.lanes != 1 || dtype.code == TYPE_HANDLE || !dtype_is_computable(dtype))
        CONTEXT_FAIL(reader->context, "a constant of dtype %s is not supported", dtype_name(dtype).text);
    size_t count = count_elements(shape), width = (size_t)dtype_bytes(dtype);
    reader_spend(reader, count / 64 * width);
    char *bytes = ARENA_NEW(reader->context->arena, char, count *width);
    for (size_t i = 0; i < count; i++) {
        if (i < elements->count)
            store_element(reader, dtype, elements->items[i], bytes + i * width);
        else
            memcpy(bytes + i * width, bytes, width);
    }
    return constant_create(reader, dtype, shape, (Bytes){bytes, count * width});
}

static Node *convert(Reader *reader, Object object, DataType dtype, bool narrows) {
    if (object.kind == OBJECT_ARRAY && dtype_equal(type_of_array(object)->dtype, dtype))
        return object.node;
    Elements elements = {0};
    gather(reader, &elements, object, 0);
    if (dtype_is_void(dtype)) {
        dtype = dtype_is_void(elements.dtype) ? DTYPE_FLOAT(64) : elements.dtype;
        dtype.bits = narrows && dtype.bits == 64 && dtype.code != TYPE_UINT ? 32 : dtype.bits;
    }
    return pack(reader, dtype, make_shape(reader->context, elements.sizes, elements.rank), &elements.elements);
}

Node *as_constant(Reader *reader, Object object, DataType dtype) {
    if (object.kind == OBJECT_ARRAY && dtype_is_void(dtype) && type_of_array(object)->dtype.bits < 64)
        return object.node;
    return convert(reader, object, dtype, true);
}

static Object array_of(Node *constant) {
    return (Object){.kind = OBJECT_ARRAY, .node = constant};
}

static DataType numpy_dtype(Reader *reader, Object dtype) {
    return path_is(dtype, "float")  ? DTYPE_FLOAT(64)
           : path_is(dtype, "int")  ? DTYPE_INDEX
           : path_is(dtype, "bool") ? DTYPE_BOOL
                                    : as_dtype(reader, dtype);
}

static Object call_array(Call *call) {
    return array_of(convert(call->reader, call->arguments[0], numpy_dtype(call->reader, call->arguments[1]), false));
}

static Node *as_static_size(Reader *reader, Object size) {
    if (as_integer(reader, size) < 0)
        FAIL(reader, size.location, "a size cannot be negative");
    return make_index(reader->context, as_integer(reader, size));
}

static Node *as_static_shape(Reader *reader, Object sizes) {
    Node *shape = as_nodes(reader, NODE_SHAPE, as_several(reader, sizes), as_static_size);
    if (shape->count > MAXIMUM_RANK)
        FAIL(reader, sizes.location, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
    return shape;
}

enum { FILL_WITH_ARGUMENT = -1 };

static Object call_filled(Call *call) {
    Reader *reader = call->reader;
    bool takes_value = call->variant == FILL_WITH_ARGUMENT;
    Elements value = {0};
    gather(reader, &value, takes_value ? call->arguments[1] : object_real(call->variant), 0);
    if (value.rank)
        object_fail(reader, call->arguments[1], "a number");
    DataType dtype = numpy_dtype(reader, call->arguments[1 + takes_value]);
    return array_of(pack(reader, dtype_is_void(dtype) ? value.dtype : dtype,
                         as_static_shape(reader, call->arguments[0]), &value.elements));
}

static Object call_arange(Call *call) {
    size_t count = call->arguments[2].kind ? 3 : call->arguments[1].kind ? 2 : 1;
    Object numbers = invoke(call->reader, path_object(call->reader, "range"), call->arguments, count);
    DataType dtype = numpy_dtype(call->reader, call->arguments[3]);
    return array_of(convert(call->reader, numbers, dtype_is_void(dtype) ? DTYPE_INDEX : dtype, false));
}

static Object call_reshape(Call *call) {
    Reader *reader = call->reader;
    Object array = call->arguments[0];
    if (array.kind != OBJECT_ARRAY)
        object_fail(reader, array, "an array");
    Node *shape = as_static_shape(reader, call->rest.count == 1 ? call->rest.items[0] : call->rest),
         *type = type_of_array(array);
    if (count_elements(shape) != count_elements(type_shape(type)))
        CALL_FAIL(call, "an array of shape %s cannot take the shape %s", node_text(call->context, type_shape(type)),
                  node_text(call->context, shape));
    return array_of(node_with(call->context, array.node, 0, make_tensor_type(call->context, type->dtype, shape)));
}

static Object python_number(Node *literal) {
    if (literal->kind == NODE_FLOAT)
        return object_real(literal->value.real);
    return object_integer(literal->dtype.code == TYPE_UINT ? (WideInteger)(uint64_t)literal->value.integer
                                                           : literal->value.integer);
}

/* np.iinfo and np.finfo */
static Object call_limits(Call *call) {
    Reader *reader = call->reader;
    DataType dtype = dtype_element(numpy_dtype(reader, call->arguments[0]));
    Object least = python_number(scalar_limit(reader, dtype, NODE_MINIMUM)),
           greatest = python_number(scalar_limit(reader, dtype, NODE_MAXIMUM));
    double epsilon = dtype.bits == 64            ? DBL_EPSILON
                     : dtype.bits == 32          ? FLT_EPSILON
                     : dtype.code == TYPE_BFLOAT ? 0x1p-7
                                                 : 0x1p-10;
    return object_sequence(reader, OBJECT_DICTIONARY,
                           OBJECTS(object_string(".min"), least, object_string(".max"), greatest,
                                   object_string(".bits"), object_integer(dtype.bits), object_string(".eps"),
                                   object_real(epsilon)));
}

Object array_scalar(Call *call) {
    Object number = object_is_number(call->arguments[0])
                        ? call->arguments[0]
                        : invoke(call->reader, path_object(call->reader, "float"), call->arguments, 1);
    return object_node(constant_element(call->context, convert(call->reader, number, call->path->dtype, false), 0));
}

static Object call_dtype(Call *call) {
    return object_node(make_dtype(call->context, numpy_dtype(call->reader, call->arguments[0])));
}

const Builtin ARRAY_BUILTINS[] = {
    {"np.array", "object | dtype", call_array, 0},
    {"np.zeros", "shape | dtype", call_filled, 0},
    {"np.ones", "shape | dtype", call_filled, 1},
    {"np.full", "shape fill_value | dtype", call_filled, FILL_WITH_ARGUMENT},
    {"np.arange", "start | stop step dtype", call_arange, 0},
    {"np.ndarray.astype", "self dtype", call_array, 0},
    {"np.ndarray.reshape", "self *", call_reshape, 0},
    {"np.iinfo", "dtype", call_limits, 0},
    {"np.finfo", "dtype", call_limits, 0},
    {"np.dtype", "dtype", call_dtype, 0},
    {0},
};
