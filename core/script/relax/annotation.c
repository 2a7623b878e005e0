/* Relax types as scripts spell them. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

Node *as_size(Reader *reader, Object object) {
    if (object.kind == OBJECT_INTEGER)
        return make_index(reader->context, as_integer(reader, object));
    if (object.kind == OBJECT_NONE)
        object_fail(reader, object, "a size: a number, or a name such as \"n\"");
    Node *size = as_index(reader, object.kind == OBJECT_STRING ? size_of_string(reader, object) : object);
    reader_spend_on_tree(reader, size);
    return simplify(reader->context, CAST(DTYPE_INDEX, size));
}

static bool holds_types(const Node *type) {
    return node_is(type, NODE_TUPLE_TYPE) || node_is(type, NODE_FUNCTION_TYPE) || node_is(type, NODE_LIST);
}

void reader_spend_on_type(Reader *reader, const Node *type) {
    if (!holds_types(type))
        return;
    reader_spend(reader, type->count / 64);
    NODE_FOR_EACH (part, type) {
        reader_spend(reader, holds_types(*part));
        reader_spend_on_type(reader, *part);
    }
}

static Node *as_shape(Reader *reader, Object sizes) {
    if (object_is_node(sizes, NODE_VARIABLE) && node_is(sizes.node->operands[VARIABLE_TYPE], NODE_SHAPE_TYPE))
        return sizes.node;
    if (!object_is_sequence(sizes) && !object_is_node(sizes, NODE_SHAPE))
        object_fail(reader, sizes, "a shape: a tuple or a list of sizes");
    Node *shape = as_nodes(reader, NODE_SHAPE, sizes, as_size);
    shape_check(reader->context, shape, sizes.location);
    return shape;
}

static NodeValue given_rank(Reader *reader, const Node *shape, Object ndim) {
    int64_t known = !shape                      ? UNKNOWN_RANK
                    : shape->kind == NODE_SHAPE ? (int64_t)shape->count
                                                : shape->operands[VARIABLE_TYPE]->value.integer;
    int64_t rank = object_is_given(ndim) ? as_integer(reader, ndim) : UNKNOWN_RANK;
    if (rank < UNKNOWN_RANK || rank > MAXIMUM_RANK)
        FAIL(reader, ndim.location, "a rank must be from 0 to %d, or -1 if it is unknown", MAXIMUM_RANK);
    if (rank != UNKNOWN_RANK && known != UNKNOWN_RANK && rank != known)
        FAIL(reader, ndim.location, "the shape has %d dimensions, not %d", (int)known, (int)rank);
    return INTEGER_VALUE(known == UNKNOWN_RANK ? rank : known);
}

static Object call_tensor(ScriptCall *call) {
    Reader *reader = call->reader;
    Object sizes = call->arguments[0], dtype = call->arguments[1];
    if (sizes.kind == OBJECT_STRING && !object_is_given(dtype)) {
        dtype = sizes;
        sizes = NONE_OBJECT;
    }
    Node *shape = object_is_given(sizes) ? as_shape(reader, sizes) : NULL;
    Node *device = object_is_given(call->arguments[2]) ? as_device(reader, call->arguments[2]) : NULL;
    return object_node(node_create(call->context, NODE_TENSOR_TYPE, as_dtype(reader, dtype),
                                   given_rank(reader, shape, call->arguments[3]), NODES(shape, device)));
}

static Object call_shape(ScriptCall *call) {
    Node *shape = object_is_given(call->arguments[0]) ? as_shape(call->reader, call->arguments[0]) : NULL;
    if (node_is(shape, NODE_VARIABLE))
        return object_node(shape->operands[VARIABLE_TYPE]);
    return object_node(node_create(call->context, NODE_SHAPE_TYPE, DTYPE_VOID,
                                   given_rank(call->reader, shape, call->arguments[1]), NODES(shape)));
}

static Object call_tuple(ScriptCall *call) {
    bool listed = call->rest.count == 1 && object_is_sequence(call->rest.items[0]);
    return object_node(as_nodes(call->reader, NODE_TUPLE_TYPE, listed ? call->rest.items[0] : call->rest, as_type));
}

static Object call_prim(ScriptCall *call) {
    Object dtype = call->arguments[0], value = call->arguments[1];
    if (object_is_given(dtype))
        return object_node(as_scalar_type(call->reader, dtype));
    if (!object_is_given(value))
        CALL_FAIL(call, "R.Prim needs a dtype");
    return object_node(type_of(call->context, value.kind == OBJECT_STRING ? as_size(call->reader, value)
                                                                          : as_atom(call->reader, value)));
}

static Object call_any(ScriptCall *call) {
    return object_node(make_any_type(call->context));
}

static Object call_callable(ScriptCall *call) {
    Reader *reader = call->reader;
    const Object *given = call->arguments;
    Node *parameters =
        object_is_given(given[0]) ? as_nodes(reader, NODE_LIST, as_several(reader, given[0]), as_type) : NULL;
    Node *result = object_is_given(given[1]) ? as_type(reader, given[1]) : make_any_type(call->context);
    bool is_pure = object_is_given(given[2]) ? as_truth(reader, given[2]) : parameters != NULL;
    return object_node(node_create(call->context, NODE_FUNCTION_TYPE, DTYPE_VOID,
                                   INTEGER_VALUE(is_pure ? 0 : FUNCTION_IMPURE), NODES(parameters, result)));
}

const Builtin TYPE_BUILTINS[] = {
    {"R.Tensor", "| shape dtype vdevice ndim", call_tensor, 0},
    {"R.Shape", "| values ndim", call_shape, 0},
    {"R.Tuple", "*", call_tuple, 0},
    {"R.Prim", "| dtype value", call_prim, 0},
    {"R.Any", "", call_any, 0},
    {"R.Callable", "| params ret purity derive_func", call_callable, 0},
    {0},
};

static bool path_names_type(Object object) {
    for (const Builtin *row = TYPE_BUILTINS; object.kind == OBJECT_PATH && row->name; row++)
        if (row->call == object.path->builtin.call)
            return true;
    return false;
}

Node *as_type(Reader *reader, Object annotation) {
    if (annotation.kind == OBJECT_NODE && node_is_type(annotation.node)) {
        reader_spend_on_type(reader, annotation.node);
        return annotation.node;
    }
    if (annotation.kind == OBJECT_NONE)
        return make_node(reader->context, NODE_TUPLE_TYPE, NULL, 0);
    if (path_names_type(annotation))
        return invoke(reader, annotation, NULL, 0).node;
    bool is_dtype = annotation.kind == OBJECT_PATH && annotation.path->is_dtype;
    bool is_scalar_variable = object_is_node(annotation, NODE_VARIABLE) && node_is_scalar(annotation.node);
    if (!is_dtype && !is_scalar_variable)
        object_fail(reader, annotation, "a type such as R.Tensor(...)");
    return as_scalar_type(reader, annotation);
}

static Object inspect(Reader *reader, Node *tensor, const char *field, bool by_axis) {
    Object callee = path_object(reader, text_format(reader->context->arena, "R.inspect.tensor_%s", field));
    return by_axis ? object_sequence(reader, OBJECT_METHOD, OBJECTS(callee, object_node(tensor)))
                   : invoke(reader, callee, OBJECTS(object_node(tensor)));
}

/* What a tensor's type does not say is read from the tensor when the function runs. */
static Object field_at_run_time(Reader *reader, Node *tensor, const Node *type, const char *name) {
    if (!strcmp(name, "dtype") && dtype_is_void(type->dtype))
        return object_sequence(reader, OBJECT_DICTIONARY,
                               OBJECTS(object_string(".bits"), inspect(reader, tensor, "dtype_bits", false),
                                       object_string(".lanes"), inspect(reader, tensor, "dtype_lanes", false),
                                       object_string(".type_code"), inspect(reader, tensor, "dtype_code", false)));
    bool is_unknown_rank = !strcmp(name, "ndim") && type->value.integer == UNKNOWN_RANK;
    if (is_unknown_rank || !strcmp(name, "byte_offset") || !strcmp(name, "elem_offset"))
        return inspect(reader, tensor, name, false);
    if (!strcmp(name, "strides") || (!strcmp(name, "shape") && !type_shape(type)))
        return inspect(reader, tensor, strcmp(name, "shape") ? "stride_i" : "shape_i", true);
    return (Object){0};
}

Object type_attribute(Reader *reader, Node *node, const char *name) {
    Context *context = reader->context;
    Node *type = node_is_type(node) ? node : type_of(context, node);
    Object field =
        type != node && type->kind == NODE_TENSOR_TYPE ? field_at_run_time(reader, node, type, name) : (Object){0};
    if (field.kind)
        return field;
    if (!strcmp(name, "struct_info") || !strcmp(name, "ty"))
        return object_node(type);
    if (!strcmp(name, "dtype") && (type->kind == NODE_TENSOR_TYPE || type->kind == NODE_PRIM_TYPE))
        return object_string(text_format(context->arena, "%s", dtype_name(type->dtype).text));
    if (!strcmp(name, "ndim") && type_has_rank(type))
        return object_integer(type->value.integer);
    if ((!strcmp(name, "shape") || !strcmp(name, "values")) && type_has_rank(type))
        return object_node(type_shape(type) ? type_shape(type) : type->operands[TYPE_SHAPE]);
    if (!strcmp(name, "fields") && type->kind == NODE_TUPLE_TYPE)
        return object_of_nodes(reader, type->operands, type->count);
    if (!strcmp(name, "value") && (node->kind == NODE_INTEGER || node->kind == NODE_FLOAT))
        return object_of_literal(node);
    return (Object){0};
}
