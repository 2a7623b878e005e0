/* Constant tensors that a script spells out: nested lists, and the simplest of NumPy's arrays. */
#include "core/arithmetic/element.h"
#include "core/ir/tensor.h"
#include "core/script/tir/tir.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* What nested lists, arrays and numbers come to. */
typedef struct {
    Node *sizes[MAXIMUM_RANK];
    size_t rank;
    DataType dtype; /* What NumPy would choose; void until an element is met. */
} ArrayType;

enum { BYTES_PER_STEP = 64 };

static Node *type_of_array(Object array) {
    return array.node->operands[CONSTANT_TYPE];
}

/* It stops short of overflow, far past what the limit on work lets through. */
static size_t count_elements(Node *shape) {
    double count = 1;
    NODE_FOR_EACH (size, shape)
        count = fmin(count * (double)(*size)->value.integer, 0x1p52);
    return (size_t)count;
}

static void note_size(Reader *reader, ArrayType *inferred, size_t axis, size_t size, Location location) {
    if (axis == MAXIMUM_RANK)
        FAIL(reader, location, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
    if (axis == inferred->rank && dtype_is_void(inferred->dtype))
        inferred->sizes[inferred->rank++] = make_index(reader->context, (int64_t)size);
    if (axis >= inferred->rank || !node_is_integer(inferred->sizes[axis], (int64_t)size))
        FAIL(reader, location, "the rows of this constant differ in length");
}

static void note_elements(Reader *reader, ArrayType *inferred, size_t rank, DataType dtype, Location location) {
    if (rank != inferred->rank)
        FAIL(reader, location, "the rows of this constant differ in length");
    inferred->dtype = dtype_is_void(inferred->dtype) ? dtype : promoted_dtype(inferred->dtype, dtype);
}

static bool is_array(Object object) {
    return object.kind == OBJECT_ARRAY || object_is_node(object, NODE_CONSTANT);
}

static void require_storable(Reader *reader, DataType dtype) {
    if (dtype.lanes != 1 || dtype.code == TYPE_HANDLE || !dtype_is_computable(dtype))
        CONTEXT_FAIL(reader->context, "a constant of dtype %s is not supported", dtype_name(dtype).text);
}

/* A Python number or a literal. A string may spell one, such as "inf". */
static Object as_element(Reader *reader, Object object) {
    if (object.kind == OBJECT_STRING)
        return invoke(reader, path_object(reader, "float"), &object, 1);
    as_real(reader, object);
    return object;
}

static DataType element_dtype(Object element) {
    switch (element.kind) {
    case OBJECT_BOOL: return DTYPE_BOOL;
    case OBJECT_INTEGER: return DTYPE_INDEX;
    case OBJECT_REAL: return DTYPE_FLOAT(64);
    default: return element.node->dtype;
    }
}

static void infer_array_type(Reader *reader, ArrayType *inferred, Object object, size_t axis) {
    reader_spend(reader, 1);
    if (is_array(object)) {
        const Node *type = type_of_array(object);
        require_storable(reader, type->dtype);
        NODE_FOR_EACH (size, type_shape(type))
            note_size(reader, inferred, axis++, (size_t)(*size)->value.integer, object.location);
        note_elements(reader, inferred, axis, type->dtype, object.location);
    } else if (object_is_sequence(object)) {
        note_size(reader, inferred, axis, object.count, object.location);
        OBJECT_FOR_EACH (item, object)
            infer_array_type(reader, inferred, *item, axis + 1);
    } else {
        note_elements(reader, inferred, axis, element_dtype(as_element(reader, object)), object.location);
    }
}

/* Each of these returns where it stopped. A Python number must fit, but another dtype's integer wraps. */
static char *store_element(Reader *reader, DataType dtype, Object element, char *out) {
    bool is_real = element.kind == OBJECT_REAL || object_is_node(element, NODE_FLOAT);
    double real = as_real(reader, element);
    if (dtype_is_float(dtype))
        element_store(dtype, (NodeValue){.real = isnan(real) ? NAN : real}, out);
    else if (dtype.code == TYPE_BOOL)
        *out = (char)(real != 0);
    else if (is_real)
        element_store(dtype, scalar_literal(reader, object_real(trunc(real)), dtype)->value, out);
    else
        element_store(dtype,
                      element.kind == OBJECT_NODE ? element.node->value : scalar_literal(reader, element, dtype)->value,
                      out);
    return out + dtype_bytes(dtype);
}

static char *store_again(DataType dtype, char *out) {
    size_t width = (size_t)dtype_bytes(dtype);
    return (char *)memcpy(out, out - width, width) + width;
}

/* A large array is mostly one that is filled, so equal neighbours are converted once. */
static char *store_array(Reader *reader, DataType dtype, Object array, char *out) {
    const char *bytes = array.node->value.tensor->bytes.data;
    size_t count = count_elements(type_shape(type_of_array(array)));
    size_t width = (size_t)dtype_bytes(type_of_array(array)->dtype);
    for (size_t i = 0; i < count; i++) {
        if (i && !memcmp(bytes + i * width, bytes + (i - 1) * width, width)) {
            out = store_again(dtype, out);
            continue;
        }
        reader_spend(reader, 1);
        out = store_element(reader, dtype, object_node(constant_element(reader->context, array.node, i)), out);
    }
    return out;
}

static char *store_object(Reader *reader, DataType dtype, Object object, char *out) {
    if (is_array(object))
        return store_array(reader, dtype, object, out);
    if (!object_is_sequence(object))
        return store_element(reader, dtype, as_element(reader, object), out);
    OBJECT_FOR_EACH (item, object)
        out = store_object(reader, dtype, *item, out);
    return out;
}

/* The contents have the shape, or are one element that fills it. */
static Node *pack(Reader *reader, DataType dtype, Node *shape, Object contents) {
    require_storable(reader, dtype);
    size_t size = count_elements(shape) * (size_t)dtype_bytes(dtype);
    reader_spend(reader, size / BYTES_PER_STEP);
    char *bytes = ARENA_NEW(reader->context->arena, char, size);
    for (char *out = size ? store_object(reader, dtype, contents, bytes) : bytes; out < bytes + size;)
        out = store_again(dtype, out);
    return make_constant(reader->context, dtype, shape, (Bytes){bytes, size});
}

typedef enum { AS_NUMPY, AS_RELAX /* has 32 bits where NumPy has 64 */ } Defaults;

static Node *convert(Reader *reader, Object object, DataType dtype, Defaults defaults) {
    if (object.kind == OBJECT_ARRAY && dtype_equal(type_of_array(object)->dtype, dtype))
        return object.node;
    ArrayType inferred = {0};
    infer_array_type(reader, &inferred, object, 0);
    if (dtype_is_void(dtype)) {
        dtype = dtype_is_void(inferred.dtype) ? DTYPE_FLOAT(64) : inferred.dtype;
        dtype.bits = defaults == AS_RELAX && dtype.bits == 64 && dtype.code != TYPE_UINT ? 32 : dtype.bits;
    }
    return pack(reader, dtype, make_shape(reader->context, inferred.sizes, inferred.rank), object);
}

Node *as_constant(Reader *reader, Object object, DataType dtype) {
    if (object.kind == OBJECT_ARRAY && dtype_is_void(dtype) && type_of_array(object)->dtype.bits < 64)
        return object.node;
    return convert(reader, object, dtype, AS_RELAX);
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

/* With a true variant, the result may be the array that is given. */
static Object call_array(ScriptCall *call) {
    Object given = call->arguments[0];
    Object array = array_of(convert(call->reader, given, numpy_dtype(call->reader, call->arguments[1]), AS_NUMPY));
    array.identity = call->variant && given.kind == OBJECT_ARRAY ? given.identity : NULL;
    return array;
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

/* The variant of a function whose second argument fills the array. Any other variant is itself the number that fills
 * it. */
enum { FILL_WITH_ARGUMENT = -1 };

static Object call_filled(ScriptCall *call) {
    Reader *reader = call->reader;
    bool takes_value = call->variant == FILL_WITH_ARGUMENT;
    Object value = takes_value ? call->arguments[1] : object_real(call->variant);
    ArrayType inferred = {0};
    infer_array_type(reader, &inferred, value, 0);
    if (inferred.rank)
        object_fail(reader, value, "a number");
    DataType dtype = numpy_dtype(reader, call->arguments[1 + takes_value]);
    Node *shape = as_static_shape(reader, call->arguments[0]);
    return array_of(pack(reader, dtype_is_void(dtype) ? inferred.dtype : dtype, shape, value));
}

static Object call_arange(ScriptCall *call) {
    size_t count = call->arguments[2].kind ? 3 : call->arguments[1].kind ? 2 : 1;
    Object numbers = invoke(call->reader, path_object(call->reader, "range"), call->arguments, count);
    DataType dtype = numpy_dtype(call->reader, call->arguments[3]);
    return array_of(convert(call->reader, numbers, dtype_is_void(dtype) ? DTYPE_INDEX : dtype, AS_NUMPY));
}

/* A size of -1 takes what the others leave of the count. */
static Object with_rest_filled(Reader *reader, Object sizes, size_t count) {
    Object *items = arena_copy(reader->context->arena, sizes.items, sizes.count * sizeof(Object)), *rest = NULL;
    for (size_t i = 0; i < sizes.count; i++) {
        int64_t size = as_integer(reader, items[i]);
        rest = size == -1 ? &items[i] : rest;
        count /= size > 0 ? (size_t)size : 1;
    }
    if (rest)
        *rest = object_integer(count);
    sizes.items = items;
    return sizes;
}

static Object call_reshape(ScriptCall *call) {
    Reader *reader = call->reader;
    Object array = call->arguments[0];
    if (array.kind != OBJECT_ARRAY)
        object_fail(reader, array, "an array");
    Node *type = type_of_array(array);
    Object sizes = as_several(reader, call->rest.count == 1 ? call->rest.items[0] : call->rest);
    Node *shape = as_static_shape(reader, with_rest_filled(reader, sizes, count_elements(type_shape(type))));
    if (count_elements(shape) != count_elements(type_shape(type)))
        CALL_FAIL(call, "an array of shape %s cannot take the shape %s", node_text(call->context, type_shape(type)),
                  node_text(call->context, shape));
    array.node =
        node_with(call->context, array.node, CONSTANT_TYPE, make_tensor_type(call->context, type->dtype, shape));
    return array;
}

/* np.iinfo and np.finfo */
static Object call_limits(ScriptCall *call) {
    Reader *reader = call->reader;
    DataType dtype = dtype_element(numpy_dtype(reader, call->arguments[0]));
    Object least = object_of_literal(scalar_limit(reader, dtype, NODE_MINIMUM));
    Object greatest = object_of_literal(scalar_limit(reader, dtype, NODE_MAXIMUM));
    double epsilon = dtype.bits == 64            ? DBL_EPSILON
                     : dtype.bits == 32          ? FLT_EPSILON
                     : dtype.code == TYPE_BFLOAT ? 0x1p-7
                                                 : 0x1p-10;
    return object_sequence(reader, OBJECT_DICTIONARY,
                           OBJECTS(object_string(".min"), least, object_string(".max"), greatest,
                                   object_string(".bits"), object_integer(dtype.bits), object_string(".eps"),
                                   object_real(epsilon)));
}

Object array_scalar(ScriptCall *call) {
    Object number = object_is_number(call->arguments[0])
                        ? call->arguments[0]
                        : invoke(call->reader, path_object(call->reader, "float"), call->arguments, 1);
    return object_node(constant_element(call->context, convert(call->reader, number, call->path->dtype, AS_NUMPY), 0));
}

static Object call_dtype(ScriptCall *call) {
    return object_node(make_dtype(call->context, numpy_dtype(call->reader, call->arguments[0])));
}

const Builtin ARRAY_BUILTINS[] = {
    {"np.array", "object | dtype", call_array, 0},
    {"np.asarray", "a | dtype", call_array, true},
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
