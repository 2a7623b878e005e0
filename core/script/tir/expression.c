/* The `T.` functions that build scalar and vector expressions. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/script/tir/tir.h"

#include <math.h>
#include <string.h>

static Node *typed_value(ScriptCall *call, Object value, DataType dtype) {
    Reader *reader = call->reader;
    if (value.kind == OBJECT_STRING)
        value = invoke(reader, path_object(reader, "float"), &value, 1);
    return object_is_number(value) ? scalar_literal(reader, value, dtype) : as_typed(reader, value, dtype);
}

Object scalar_construct(ScriptCall *call) {
    DataType dtype = call->path->dtype;
    require_buildable(call->reader, dtype, call->context->location);
    if (object_is_given(call->arguments[0]))
        return object_node(typed_value(call, call->arguments[0], dtype));
    if (dtype_is_void(dtype))
        CALL_FAIL(call, "a variable cannot be void");
    return object_node(size_declare(call->reader, make_prim_type(call->context, dtype)));
}

static DataType value_dtype(Reader *reader, Object name) {
    DataType dtype = as_dtype(reader, name);
    if (dtype_is_void(dtype))
        object_fail(reader, name, "a dtype other than void");
    return dtype;
}

static Object call_var(ScriptCall *call) {
    return object_node(
        size_declare(call->reader, make_prim_type(call->context, value_dtype(call->reader, call->arguments[0]))));
}

static Object call_handle(ScriptCall *call) {
    Context *context = call->context;
    const Object *given = call->arguments;
    if (!object_is_given(given[0]))
        return object_node(size_declare(call->reader, make_prim_type(context, DTYPE_HANDLE)));
    Node *where = given[1].kind ? storage_scope(context, as_text(call->reader, given[1])) : NULL;
    Node *type = node_create(context, NODE_POINTER_TYPE, as_dtype(call->reader, given[0]), NO_VALUE, NODES(where));
    return object_node(size_declare(call->reader, type));
}

/* As a variant, the position of the dtype. */
enum { DTYPE_FIRST, DTYPE_SECOND };

static Object call_literal(ScriptCall *call) {
    Object dtype = call->arguments[call->variant], value = call->arguments[1 - call->variant];
    return object_node(object_is_given(dtype) ? typed_value(call, value, value_dtype(call->reader, dtype))
                                              : as_scalar(call->reader, value));
}

static Object call_cast(ScriptCall *call) {
    Reader *reader = call->reader;
    Object value = call->arguments[1 - call->variant];
    DataType dtype = value_dtype(reader, call->arguments[call->variant]);
    if (dtype.lanes == 1 && !object_is_number(value))
        dtype.lanes = as_scalar(reader, value)->dtype.lanes;
    return object_node(as_typed(reader, value, dtype));
}

static Object call_reinterpret(ScriptCall *call) {
    Reader *reader = call->reader;
    if (call->rest.count + (call->keyword_count == 1) != 2 || call->keyword_count > 1)
        CALL_FAIL(call, "T.reinterpret takes a dtype and a value");
    DataType dtype = value_dtype(reader, call->keyword_count ? call->keywords[0].value : call->rest.items[0]);
    Node *value = as_scalar(reader, call->rest.items[call->rest.count - 1]);
    if (dtype.bits * dtype.lanes != value->dtype.bits * value->dtype.lanes)
        CALL_FAIL(call, "%s cannot be reinterpreted as %s, which has another number of bits",
                  dtype_name(value->dtype).text, dtype_name(dtype).text);
    return object_node(make_reinterpret(call->context, dtype, value));
}

static Object call_binary(ScriptCall *call) {
    return object_node(scalar_binary(call->reader, call->variant, call->arguments[0], call->arguments[1]));
}

static Object call_connective(ScriptCall *call) {
    Object result = call->arguments[0];
    OBJECT_FOR_EACH (next, call->rest)
        result = object_node(scalar_binary(call->reader, call->variant, result, *next));
    return result;
}

static Object call_not(ScriptCall *call) {
    return object_node(scalar_unary(call->reader, TOKEN_NOT, call->arguments[0]));
}

static Object call_ceildiv(ScriptCall *call) {
    Reader *reader = call->reader;
    Object sum = object_node(scalar_binary(reader, NODE_ADD, call->arguments[0], call->arguments[1]));
    Object raised = object_node(
        scalar_binary(reader, NODE_SUBTRACT, sum, object_node(make_integer(call->context, sum.node->dtype, 1))));
    return object_node(scalar_binary(reader, NODE_FLOOR_DIVIDE, raised, call->arguments[1]));
}

static Object call_choice(ScriptCall *call) {
    return object_node(
        scalar_choice(call->reader, call->variant, call->arguments[0], call->arguments[1], call->arguments[2]));
}

static Object call_limit(ScriptCall *call) {
    return object_node(scalar_limit(call->reader, as_dtype(call->reader, call->arguments[0]), call->variant));
}

static Object call_infinity(ScriptCall *call) {
    return object_node(scalar_literal(call->reader, object_real(INFINITY), as_dtype(call->reader, call->arguments[0])));
}

/* T.isinf, with NODE_EQUAL, and T.isfinite, with NODE_LESS */
static Object call_finiteness(ScriptCall *call) {
    Context *context = call->context;
    Node *value = as_scalar(call->reader, call->arguments[0]);
    if (!dtype_is_float(value->dtype))
        return object_node(
            make_integer(context, dtype_with_lanes(DTYPE_BOOL, value->dtype.lanes), call->variant == NODE_LESS));
    return object_node(BINARY(call->variant, MATH(ABS, value), make_float(context, value->dtype, INFINITY)));
}

static Object call_ramp(ScriptCall *call) {
    Reader *reader = call->reader;
    Node *base = as_index(reader, call->arguments[0]), *stride = as_index(reader, call->arguments[1]);
    return object_node(make_ramp(call->context, base, CAST(base->dtype, stride), as_lanes(reader, call->arguments[2])));
}

static Object call_broadcast(ScriptCall *call) {
    Node *value = as_scalar(call->reader, call->arguments[0]);
    if (value->dtype.lanes != 1)
        object_fail(call->reader, call->arguments[0], "a value with one lane");
    return object_node(make_broadcast(call->context, value, as_lanes(call->reader, call->arguments[1])));
}

static Object call_shuffle(ScriptCall *call) {
    Reader *reader = call->reader;
    Node *vectors = as_nodes(reader, NODE_LIST, call->arguments[0], as_scalar);
    Object picks = as_sequence(reader, call->arguments[1]);
    int64_t total = 0;
    NODE_FOR_EACH (vector, vectors) {
        if (!dtype_equal(dtype_element((*vector)->dtype), dtype_element(item_of(vectors, 0)->dtype)))
            FAIL(reader, call->arguments[0].location, "these vectors have different dtypes");
        total += (*vector)->dtype.lanes;
    }
    int count = as_lanes(reader, (Object){.kind = OBJECT_INTEGER, .location = picks.location, .integer = picks.count});
    int *lanes = ARENA_NEW(call->context->arena, int, picks.count);
    reader_spend(reader, picks.count);
    for (int i = 0; i < count; i++) {
        int64_t lane = as_integer(reader, picks.items[i]);
        if (lane < 0 || lane >= total || lane > INT32_MAX)
            FAIL(reader, picks.items[i].location, "the vectors have no lane %lld", (long long)lane);
        lanes[i] = (int)lane;
    }
    return object_node(make_shuffle(call->context, vectors->operands, vectors->count, lanes, count));
}

static Object make_let(ScriptCall *call, Object declared, Object value, Object result) {
    Reader *reader = call->reader;
    Size *size = object_is_node(declared, NODE_VARIABLE) ? size_find(reader, declared.node) : NULL;
    if (!size)
        object_fail(reader, declared, "a variable that is only declared");
    Node *variable = node_rebuild(call->context, declared.node, declared.node->operands, declared.node->count);
    Node *body = node_replace(call->context, as_scalar(reader, result), declared.node, variable);
    return object_node(node_create(call->context, NODE_LET, body->dtype, NO_VALUE,
                                   NODES(variable, as_typed(reader, value, variable->dtype), body)));
}

static Object call_let_expression(ScriptCall *call) {
    Object where = call->arguments[1];
    if (where.kind != OBJECT_DICTIONARY || where.count != 2)
        object_fail(call->reader, where, "a dictionary of one variable and its value");
    return make_let(call, where.items[0], where.items[1], call->arguments[0]);
}

/* Until 2023 `T.let` was both the expression and the statement. */
static Object call_let(ScriptCall *call) {
    const Object *given = call->arguments;
    if (given[2].kind)
        return make_let(call, given[0], given[1], given[2]);
    return invoke(call->reader, path_object(call->reader, "T.bind"), OBJECTS(given[1], NONE_OBJECT, given[0]));
}

const Builtin SCALAR_BUILTINS[] = {
    {"T.var", "dtype | name", call_var, 0},
    {"T.handle", "| dtype storage_scope is_size_var", call_handle, 0},
    {"T.IntImm", "dtype value", call_literal, DTYPE_FIRST},
    {"T.const", "value | dtype", call_literal, DTYPE_SECOND},
    {"T.Cast", "dtype value", call_cast, DTYPE_FIRST},
    {"T.cast", "value dtype", call_cast, DTYPE_SECOND},
    {"T.reinterpret", "* **", call_reinterpret, 0},
    {"T.Add", "a b", call_binary, NODE_ADD},
    {"T.Sub", "a b", call_binary, NODE_SUBTRACT},
    {"T.Mul", "a b", call_binary, NODE_MULTIPLY},
    {"T.truncdiv", "a b | dtype", call_binary, NODE_DIVIDE},
    {"T.truncmod", "a b | dtype", call_binary, NODE_REMAINDER},
    {"T.floordiv", "a b | dtype", call_binary, NODE_FLOOR_DIVIDE},
    {"T.floormod", "a b | dtype", call_binary, NODE_FLOOR_MODULO},
    {"T.min", "a b | dtype", call_binary, NODE_MINIMUM},
    {"T.max", "a b | dtype", call_binary, NODE_MAXIMUM},
    {"T.EQ", "a b", call_binary, NODE_EQUAL},
    {"T.NE", "a b", call_binary, NODE_NOT_EQUAL},
    {"T.LT", "a b", call_binary, NODE_LESS},
    {"T.LE", "a b", call_binary, NODE_LESS_EQUAL},
    {"T.GT", "a b", call_binary, NODE_GREATER},
    {"T.GE", "a b", call_binary, NODE_GREATER_EQUAL},
    {"T.And", "a b", call_binary, NODE_AND},
    {"T.Or", "a b", call_binary, NODE_OR},
    {"T.all", "a *", call_connective, NODE_AND},
    {"T.any", "a *", call_connective, NODE_OR},
    {"T.Not", "a", call_not, 0},
    {"T.ceildiv", "lhs rhs | dtype", call_ceildiv, 0},
    {"T.Select", "condition true_value false_value", call_choice, NODE_SELECT},
    {"T.if_then_else", "cond t f | dtype", call_choice, NODE_IF_THEN_ELSE},
    {"T.min_value", "dtype", call_limit, NODE_MINIMUM},
    {"T.max_value", "dtype", call_limit, NODE_MAXIMUM},
    {"T.infinity", "dtype", call_infinity, 0},
    {"T.isinf", "x | dtype", call_finiteness, NODE_EQUAL},
    {"T.isfinite", "x | dtype", call_finiteness, NODE_LESS},
    {"T.Ramp", "base stride lanes", call_ramp, 0},
    {"T.Broadcast", "value lanes", call_broadcast, 0},
    {"T.Shuffle", "vectors indices", call_shuffle, 0},
    {"T.Let", "expr where", call_let_expression, 0},
    {"T.let", "v value | body", call_let, 0},
    {0},
};
