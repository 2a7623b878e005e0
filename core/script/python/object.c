/* Making, comparing, describing and converting objects. */
#include "core/passes/passes.h"
#include "core/script/python/scope.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

Object object_sequence(Reader *reader, ObjectKind kind, const Object *items, size_t count) {
    reader_spend(reader, count);
    const Object *copy = count ? arena_copy(reader->context->arena, items, count * sizeof(Object)) : NULL;
    return identity_give(reader,
                         (Object){.kind = kind, .location = reader->context->location, .items = copy, .count = count});
}

Object object_of_nodes(Reader *reader, Node *const *nodes, size_t count) {
    reader_spend(reader, count);
    Object *items = ARENA_NEW(reader->context->arena, Object, count);
    for (size_t i = 0; i < count; i++) {
        items[i] = object_node(nodes[i]);
        items[i].location = reader->context->location;
    }
    return (Object){.kind = OBJECT_TUPLE, .location = reader->context->location, .items = items, .count = count};
}

void object_spread(Reader *reader, ObjectList *list, Object object) {
    reader_spend(reader, object.count);
    OBJECT_FOR_EACH (item, object)
        LIST_PUSH(reader->context->arena, list, *item);
}

Object object_of_literal(const Node *literal) {
    if (literal->kind == NODE_FLOAT)
        return object_real(literal->value.real);
    return object_integer(literal->dtype.code == TYPE_UINT ? (WideInteger)(uint64_t)literal->value.integer
                                                           : literal->value.integer);
}

static bool items_equal(Reader *reader, Object a, Object b) {
    reader_descend(reader);
    bool equal = a.count == b.count;
    for (size_t i = 0; equal && i < a.count; i++)
        equal = object_equal(reader, a.items[i], b.items[i]);
    reader->place.depth--;
    return equal;
}

bool object_equal(Reader *reader, Object a, Object b) {
    reader_spend(reader, 1);
    if (object_is_number(a) && object_is_number(b))
        return a.kind == OBJECT_REAL || b.kind == OBJECT_REAL ? as_real(reader, a) == as_real(reader, b)
                                                              : a.integer == b.integer;
    if (a.kind != b.kind || a.kind <= OBJECT_NONE)
        return a.kind == b.kind;
    if (a.kind == OBJECT_STRING) {
        reader_spend(reader, strlen(a.text) / LONG_STRING);
        return !strcmp(a.text, b.text);
    }
    if (a.kind == OBJECT_DICTIONARY)
        return dictionary_equal(reader, a, b);
    return a.kind <= OBJECT_MATCH_CAST ? items_equal(reader, a, b) : a.node == b.node;
}

static const char *describe_node(Context *context, Node *node) {
    if (node->kind == NODE_BUFFER || node->kind == NODE_REGION)
        return node->kind == NODE_BUFFER ? "a buffer" : "a region of a buffer";
    if (node_is_type(node))
        return text_format(context->arena, "the type %s", node_text(context, node));
    if (node->kind == NODE_OPAQUE && dtype_is_void(node->dtype))
        return text_format(context->arena, "a call of '%s', which has no value", node->value.text);
    Node *type = type_of(context, node);
    return text_format(context->arena, "a value of type %s",
                       type->kind == NODE_PRIM_TYPE ? dtype_name(type->dtype).text : node_text(context, type));
}

const char *object_describe(Reader *reader, Object object) {
    static const char *const KINDS[] = {
        [OBJECT_ABSENT] = "nothing",
        [OBJECT_NONE] = "None",
        [OBJECT_BOOL] = "a bool",
        [OBJECT_INTEGER] = "an integer",
        [OBJECT_REAL] = "a float",
        [OBJECT_STRING] = "a string",
        [OBJECT_TUPLE] = "a tuple",
        [OBJECT_LIST] = "a list",
        [OBJECT_DICTIONARY] = "a dictionary",
        [OBJECT_SLICE] = "a slice",
        [OBJECT_METHOD] = "a method",
        [OBJECT_META] = "a meta variable",
        [OBJECT_MATCH_CAST] = "a match_cast",
        [OBJECT_ARRAY] = "a NumPy array",
        [OBJECT_LET] = "T.let",
        [OBJECT_THREAD] = "a thread that is not launched",
        [OBJECT_CLOSURE] = "a Python function",
        [OBJECT_MACRO] = "a macro",
        [OBJECT_CLASS] = "a Python class",
        [OBJECT_MODULE] = "a module",
        [OBJECT_FUNCTION] = "a function",
        [OBJECT_FAULTY] = "an error",
    };
    if (object.kind == OBJECT_NODE || object.kind == OBJECT_LOCAL)
        return describe_node(reader->context, object.node);
    return object.kind == OBJECT_PATH ? text_format(reader->context->arena, "'%s'", object.path->name)
                                      : KINDS[object.kind];
}

void object_fail(Reader *reader, Object object, const char *wanted) {
    if (object.kind == OBJECT_PATH && !object.path->builtin.call)
        path_fail(reader, object);
    Location location = object.location ? object.location : reader->context->location;
    FAIL(reader, location, "expected %s, but found %s", wanted, object_describe(reader, object));
}

/* Unlike the printer, Python writes a whole number in full up to 1e16. */
static const char *format_real(Context *context, double real) {
    if (!isfinite(real))
        return isnan(real) ? "nan" : real < 0 ? "-inf" : "inf";
    if (real == trunc(real) && fabs(real) < 1e16)
        return text_format(context->arena, "%.1f", real);
    return node_text(context, make_float(context, DTYPE_FLOAT(64), real));
}

const char *object_format(Reader *reader, Object object) {
    Context *context = reader->context;
    if (object.kind == OBJECT_NONE || object.kind == OBJECT_BOOL)
        return object.kind == OBJECT_NONE ? "None" : object.integer ? "True" : "False";
    if (object.kind == OBJECT_INTEGER)
        return text_format(context->arena, "%" PRId64, as_integer(reader, object));
    if (object.kind == OBJECT_REAL)
        return format_real(context, object.real);
    if (object.kind == OBJECT_NODE && !dtype_is_void(object.node->dtype) &&
        node_is_in(object.node, KINDS_EXPRESSION | KINDS_WORD))
        return node_text(context, object.node);
    return as_text(reader, object);
}

int64_t as_integer(Reader *reader, Object object) {
    if (object_is_node(object, NODE_INTEGER))
        return object.node->value.integer;
    if (object.kind != OBJECT_INTEGER && object.kind != OBJECT_BOOL)
        object_fail(reader, object, "a constant integer");
    if (object.integer != (int64_t)object.integer)
        FAIL(reader, object.location, "this integer does not fit in int64");
    return (int64_t)object.integer;
}

double as_real(Reader *reader, Object object) {
    if (object_is_number(object))
        return object.kind == OBJECT_REAL ? object.real : (double)object.integer;
    if (!object_is_node(object, NODE_FLOAT) && !object_is_node(object, NODE_INTEGER))
        object_fail(reader, object, "a constant number");
    return as_real(reader, object_of_literal(object.node));
}

bool as_truth(Reader *reader, Object object) {
    if (object.kind <= OBJECT_NONE)
        return false;
    if (object.kind == OBJECT_STRING)
        return *object.text;
    if (object_is_sequence(object) || object.kind == OBJECT_DICTIONARY)
        return object.count;
    if (object.kind == OBJECT_PATH && !object.path->builtin.call)
        path_fail(reader, object);
    return object.kind >= OBJECT_PATH || as_real(reader, object) != 0;
}

const char *as_text(Reader *reader, Object object) {
    if (object_is_node(object, NODE_STRING))
        return object.node->value.text;
    if (object.kind != OBJECT_STRING)
        object_fail(reader, object, "a string");
    return object.text;
}

void require_buildable(Reader *reader, DataType dtype, Location location) {
    Location outer = reader->context->location;
    reader->context->location = location ? location : outer;
    if (!reader->request->inspecting)
        dtype_require_computable(reader->context, dtype);
    reader->context->location = outer;
}

DataType as_dtype(Reader *reader, Object object) {
    DataType dtype = DTYPE_VOID;
    if (object.kind == OBJECT_STRING) {
        if (!dtype_parse(object.text, &dtype) && !dtype_parse(respell_dtype(object.text), &dtype))
            FAIL(reader, object.location, "'%s' is not a dtype%s", object.text,
                 dtype_advice(reader->context->arena, object.text));
    } else if (object.kind == OBJECT_PATH && object.path->is_dtype) {
        dtype = object.path->dtype;
    } else if (object_is_node(object, NODE_DTYPE) || object_is_node(object, NODE_PRIM_TYPE)) {
        dtype = object.node->dtype;
    } else if (object_is_node(object, NODE_POINTER_TYPE)) {
        dtype = DTYPE_HANDLE;
    } else if (object_is_given(object)) {
        object_fail(reader, object, "a dtype");
    }
    require_buildable(reader, dtype, object.location);
    return dtype;
}

static Object characters_of(Reader *reader, const char *text) {
    ObjectList characters = {0};
    for (size_t size; *text; text += size) {
        for (size = 1; (text[size] & 0xC0) == 0x80;)
            size++;
        reader_spend(reader, 1);
        LIST_PUSH(reader->context->arena, &characters, object_string(context_intern(reader->context, text, size)));
    }
    return object_sequence(reader, OBJECT_TUPLE, LIST_ITEMS(&characters));
}

static Object keys_of(Reader *reader, Object dictionary) {
    Object *keys = ARENA_NEW(reader->context->arena, Object, dictionary.count / 2);
    for (size_t i = 0; i < dictionary.count; i += 2)
        keys[i / 2] = dictionary.items[i];
    return object_sequence(reader, OBJECT_TUPLE, keys, dictionary.count / 2);
}

static Object fields_of(Reader *reader, Object tuple, size_t count) {
    ObjectList fields = {0};
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(reader->context->arena, &fields, operate_subscript(reader, tuple, object_integer(i)));
    return object_sequence(reader, OBJECT_TUPLE, fields.items, count);
}

Object as_sequence(Reader *reader, Object object) {
    if (object_is_sequence(object))
        return object;
    if (object.kind == OBJECT_STRING)
        return characters_of(reader, object.text);
    if (object.kind == OBJECT_DICTIONARY)
        return keys_of(reader, object);
    if (object_is_node(object, NODE_SHAPE) || object_is_node(object, NODE_TUPLE) || object_is_node(object, NODE_LIST))
        return object_of_nodes(reader, object.node->operands, object.node->count);
    Node *type = object.kind == OBJECT_NODE ? type_of(reader->context, object.node) : NULL;
    if (!node_is(type, NODE_TUPLE_TYPE))
        object_fail(reader, object, "a tuple or a list");
    return fields_of(reader, object, type->count);
}

Object as_several(Reader *reader, Object object) {
    if (object_is_sequence(object) || object_is_node(object, NODE_SHAPE))
        return as_sequence(reader, object);
    return object_sequence(reader, OBJECT_TUPLE, &object, 1);
}

Node *as_nodes(Reader *reader, NodeKind kind, Object sequence, Node *(*convert)(Reader *reader, Object item)) {
    sequence = as_sequence(reader, sequence);
    reader_spend(reader, sequence.count);
    reader_descend(reader);
    Node *few[8],
        **nodes = sequence.count <= COUNT_OF(few) ? few : ARENA_NEW(reader->context->arena, Node *, sequence.count);
    for (size_t i = 0; i < sequence.count; i++)
        nodes[i] = convert(reader, sequence.items[i]);
    reader->place.depth--;
    return make_node(reader->context, kind, nodes, sequence.count);
}

/* TVM's printer has put a dtype on the numbers in attributes in some releases and not in others, so none is kept. */
static Node *plain_literal(Context *context, Node *node) {
    if (node->kind == NODE_INTEGER && node->dtype.code != TYPE_BOOL)
        return make_index(context, node->value.integer);
    return node->kind == NODE_FLOAT ? make_float(context, DTYPE_FLOAT(64), node->value.real) : node;
}

Node *as_data(Reader *reader, Object object) {
    Context *context = reader->context;
    switch (object.kind) {
    case OBJECT_ABSENT:
    case OBJECT_NONE: return NULL;
    case OBJECT_BOOL: return make_bool(context, object.integer);
    case OBJECT_INTEGER: return make_index(context, as_integer(reader, object));
    case OBJECT_REAL: return make_float(context, DTYPE_FLOAT(64), object.real);
    case OBJECT_STRING: return make_string(context, object.text);
    case OBJECT_TUPLE:
    case OBJECT_LIST: return as_nodes(reader, NODE_LIST, object, as_data);
    case OBJECT_DICTIONARY: {
        Node *entries = as_entries(reader, NULL, object);
        return entries ? entries : make_node(context, NODE_DICTIONARY, NULL, 0);
    }
    case OBJECT_NODE:
    case OBJECT_LOCAL:
    case OBJECT_ARRAY: return plain_literal(context, object.node);
    case OBJECT_FUNCTION: return function_reference(reader, object.function);
    case OBJECT_PATH: return make_string(context, dtype_name(as_dtype(reader, object)).text);
    default: object_fail(reader, object, "a number, a string, a list or a dictionary");
    }
}
