/* Relax values other than calls: literals, tuples, fields and Python's operators on tensors. */
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

static bool is_compound(Object object) {
    return object.kind == OBJECT_MATCH_CAST || object_is_node(object, NODE_APPLY) || object_is_node(object, NODE_FIELD);
}

bool relax_is_value(Object object) {
    if (object.kind != OBJECT_NODE)
        return object.kind == OBJECT_MATCH_CAST;
    NodeKind kind = object.node->kind;
    return kind_is_in(kind, KINDS_RELAX_VALUE | KINDS_TOP_LEVEL) || kind == NODE_EXTERN ||
           (kind == NODE_VARIABLE && dtype_is_void(object.node->dtype));
}

bool relax_is_primitive(Object object) {
    return object.kind == OBJECT_NODE &&
           (node_is_scalar(object.node) || object.node->kind == NODE_STRING || object.node->kind == NODE_DTYPE);
}

Object relax_settle(Reader *reader, Object object) {
    if (!is_compound(object))
        return object;
    Location outer = reader->context->location, location = object.location ? object.location : outer;
    reader->context->location = location;
    Node *variable = object.kind == OBJECT_NODE ? bind_value(reader, NULL, object.node)
                                                : bind_match(reader, NULL, object.items[0].node, object.items[1].node);
    reader->context->location = outer;
    return (Object){.kind = OBJECT_NODE, .location = location, .node = variable};
}

Node *as_value(Reader *reader, Object object) {
    Context *context = reader->context;
    switch (object.kind) {
    case OBJECT_BOOL:
    case OBJECT_INTEGER:
    case OBJECT_REAL:
    case OBJECT_STRING: return as_data(reader, object);
    case OBJECT_TUPLE:
    case OBJECT_LIST: return as_nodes(reader, NODE_TUPLE, object, as_atom);
    case OBJECT_FUNCTION: return function_reference(reader, object.function);
    case OBJECT_META: return as_atom(reader, object.items[0]);
    case OBJECT_MATCH_CAST: return relax_settle(reader, object).node;
    default: break;
    }
    if (!relax_is_value(object) && !relax_is_primitive(object))
        object_fail(reader, object, "a Relax value");
    if (node_is_scalar(object.node) && object.node->summary & (HAS_LOAD | HAS_REDUCE))
        CONTEXT_FAIL(context, "a Relax function cannot read a buffer");
    return object.node;
}

Node *as_atom(Reader *reader, Object object) {
    return as_value(reader, relax_settle(reader, object));
}

Object relax_operate(Reader *reader, TokenKind token, const Object *operands, size_t count) {
    static const char *const OPERATORS[TOKEN_COUNT] = {
        [TOKEN_PLUS] = "R.add",
        [TOKEN_MINUS] = "R.subtract",
        [TOKEN_STAR] = "R.multiply",
        [TOKEN_SLASH] = "R.divide",
        [TOKEN_DOUBLE_SLASH] = "R.floor_divide",
        [TOKEN_PERCENT] = "R.mod",
        [TOKEN_DOUBLE_STAR] = "R.power",
        [TOKEN_LESS] = "R.less",
        [TOKEN_LESS_EQUAL] = "R.less_equal",
        [TOKEN_GREATER] = "R.greater",
        [TOKEN_GREATER_EQUAL] = "R.greater_equal",
    };
    const char *name = count == 2 ? OPERATORS[token] : token == TOKEN_MINUS ? "R.negative" : NULL;
    if (count == 2 && token == TOKEN_PLUS &&
        object_is_sequence(operands[BINARY_LEFT]) != object_is_sequence(operands[BINARY_RIGHT]))
        return operate_binary(reader, token, as_sequence(reader, operands[BINARY_LEFT]),
                              as_sequence(reader, operands[BINARY_RIGHT]));
    if (!name)
        CONTEXT_FAIL(reader->context, "'%s' cannot be applied to %s%s", token_spelling(token),
                     object_describe(reader, operands[!relax_is_value(*operands)]),
                     token == TOKEN_EQUAL ? "; use R.equal"
                     : token == TOKEN_AT  ? "; use R.matmul"
                                          : "");
    for (size_t i = 0; i < count; i++)
        if (object_is_number(operands[i]))
            FAIL(reader, operands[i].location,
                 "a tensor cannot be combined with a bare number; write R.const(%s, dtype)",
                 object_format(reader, operands[i]));
    return invoke(reader, path_object(reader, name), operands, count);
}

Object relax_field(Reader *reader, Object tuple, Object index) {
    Context *context = reader->context;
    Node *value = as_atom(reader, tuple), *type = type_of(context, value);
    if (type->kind == NODE_SHAPE_TYPE && type_shape(type))
        return operate_subscript(reader, object_node(type_shape(type)), index);
    if (type->kind == NODE_TENSOR_TYPE)
        CONTEXT_FAIL(context, "only a tuple can be indexed; for a part of a tensor, use R.take or R.strided_slice");
    if (type->kind != NODE_TUPLE_TYPE)
        object_fail(reader, tuple, "a tuple");
    int64_t at = as_integer(reader, index), count = type->count;
    if (at < -count || at >= count)
        CONTEXT_FAIL(context, "the index %lld is outside a tuple of %u", (long long)at, type->count);
    at += at < 0 ? count : 0;
    return object_node(value->kind == NODE_TUPLE ? value->operands[at] : make_field(context, value, at));
}

static Object call_const(ScriptCall *call) {
    return object_node(as_constant(call->reader, call->arguments[0], as_dtype(call->reader, call->arguments[1])));
}

static Object call_shape(ScriptCall *call) {
    Node *shape = as_nodes(call->reader, NODE_SHAPE, call->arguments[0], as_size);
    if (shape->count > MAXIMUM_RANK)
        CALL_FAIL(call, "a shape may have at most %d dimensions", MAXIMUM_RANK);
    return object_node(shape);
}

static Object call_tuple(ScriptCall *call) {
    return object_node(as_nodes(call->reader, NODE_TUPLE, call->rest, as_atom));
}

static Object call_prim_value(ScriptCall *call) {
    Object value = call->arguments[0];
    if (object_is_given(call->arguments[1]))
        return object_node(as_typed(call->reader, value, as_dtype(call->reader, call->arguments[1])));
    return object_node(object_is_number(value) ? as_data(call->reader, value) : as_scalar(call->reader, value));
}

static Object call_named(ScriptCall *call) {
    return object_node(make_named(call->context, call->variant, as_text(call->reader, call->arguments[0])));
}

static Object call_dtype(ScriptCall *call) {
    return object_node(make_dtype(call->context, as_dtype(call->reader, call->arguments[0])));
}

static Object call_field(ScriptCall *call) {
    return relax_field(call->reader, call->arguments[0], call->arguments[1]);
}

static Object call_match_cast(ScriptCall *call) {
    Reader *reader = call->reader;
    Node *value = as_atom(reader, call->arguments[0]);
    return object_sequence(reader, OBJECT_MATCH_CAST,
                           OBJECTS(object_node(value), object_node(as_type(reader, call->arguments[1]))));
}

/* `x.astype(...)` is a method of scalars and of tensors. */
static Object call_astype(ScriptCall *call) {
    return invoke(call->reader, path_object(call->reader, relax_is_value(call->arguments[0]) ? "R.astype" : "T.cast"),
                  call->arguments, 2);
}

/* The types come after the arguments, for the operators that take any. */
static Object call_generic(ScriptCall *call) {
    Reader *reader = call->reader;
    Object arguments = as_sequence(reader, call->arguments[1]);
    Object types = call->arguments[call->arguments[2].kind ? 2 : 3];
    if (object_is_given(types))
        arguments = operate_binary(reader, TOKEN_PLUS, arguments, object_sequence(reader, OBJECT_TUPLE, &types, 1));
    return invoke(reader, registered_operation(reader, call->arguments[0]), LIST_ITEMS(&arguments));
}

const Builtin RELAX_BUILTINS[] = {
    {"R.Call", "op args | ty_args sinfo_args", call_generic, 0},
    {"R.const", "value | dtype", call_const, 0},
    {"R.shape", "value", call_shape, 0},
    {"R.tuple", "*", call_tuple, 0},
    {"R.prim_value", "value | dtype", call_prim_value, 0},
    {"R.str", "value", call_named, NODE_STRING},
    {"R.ExternFunc", "global_symbol | ty", call_named, NODE_EXTERN},
    {"R.dtype", "value", call_dtype, 0},
    {"R.TupleGetItem", "tuple_value index", call_field, 0},
    {"R.match_cast", "value ty", call_match_cast, 0},
    {"T.Expr.astype", "self dtype", call_astype, 0},
    {0},
};
