/* The typing of scalar and vector expressions: literals, promotion and the operators. */
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

bool node_is_scalar(const Node *node) {
    return node_is_in(node, KINDS_EXPRESSION) && !dtype_is_void(node->dtype);
}

static bool is_whole(DataType dtype) {
    return dtype_is_integer(dtype) || dtype.code == TYPE_BOOL;
}

DataType promoted_dtype(DataType a, DataType b) {
    if (a.code == TYPE_BOOL || b.code == TYPE_BOOL)
        return a.code == TYPE_BOOL ? b : a;
    if (dtype_is_float(a) != dtype_is_float(b))
        return dtype_is_float(a) ? a : b;
    if (a.bits != b.bits || a.code == b.code)
        return a.bits >= b.bits ? a : b;
    return dtype_is_float(a) ? DTYPE_FLOAT(32) : DTYPE_UINT(a.bits);
}

static bool fits(WideInteger value, DataType dtype) {
    int bits = dtype.code == TYPE_BOOL ? 1 : dtype.bits - (dtype.code == TYPE_INT);
    WideInteger end = (WideInteger)1 << bits;
    return value < end && value >= (dtype.code == TYPE_INT ? -end : 0);
}

Node *scalar_literal(Reader *reader, Object number, DataType dtype) {
    if (dtype_is_float(dtype))
        return make_float(reader->context, dtype, as_real(reader, number));
    if (number.kind == OBJECT_REAL && number.real == trunc(number.real) && fabs(number.real) < 0x1p64)
        number = (Object){.kind = OBJECT_INTEGER, .location = number.location, .integer = (WideInteger)number.real};
    if (!is_whole(dtype) || number.kind == OBJECT_REAL || !fits(number.integer, dtype))
        FAIL(reader, number.location ? number.location : reader->context->location, "this number does not fit in %s",
             dtype_name(dtype).text);
    return make_integer(reader->context, dtype, (int64_t)number.integer);
}

Node *scalar_limit(Reader *reader, DataType dtype, NodeKind end) {
    /* In the order of their codes. */
    static const double MINIFLOATS[] = {15.5, 240, 30, 448, 240, 57344, 57344, 0x1p127, 7.5, 28, 6};
    if (dtype_is_integer(dtype))
        return make_identity(reader->context, end == NODE_MINIMUM ? NODE_MAXIMUM : NODE_MINIMUM, dtype);
    if (dtype.code == TYPE_BOOL)
        return make_integer(reader->context, dtype, end == NODE_MAXIMUM);
    if (!dtype_is_float(dtype))
        CONTEXT_FAIL(reader->context, "%s has no least or greatest value", dtype_name(dtype).text);
    double greatest = dtype.code >= TYPE_MINIFLOAT ? MINIFLOATS[dtype.code - TYPE_MINIFLOAT]
                      : dtype.code == TYPE_BFLOAT  ? 0x1.FEp127
                      : dtype.bits == 16           ? 65504
                      : dtype.bits == 32           ? FLT_MAX
                                                   : DBL_MAX;
    return make_float(reader->context, dtype, end == NODE_MINIMUM ? -greatest : greatest);
}

static DataType default_dtype(Object number) {
    if (number.kind != OBJECT_INTEGER)
        return number.kind == OBJECT_BOOL ? DTYPE_BOOL : DTYPE_FLOAT(32);
    return fits(number.integer, DTYPE_INT(32)) ? DTYPE_INT(32)
           : number.integer > INT64_MAX        ? DTYPE_UINT(64)
                                               : DTYPE_INDEX;
}

Node *as_scalar(Reader *reader, Object object) {
    if (object_is_number(object))
        return scalar_literal(reader, object, default_dtype(object));
    if (object_is_node(object, NODE_REGION))
        return buffer_load_region(reader, object);
    object = relax_settle(reader, object.kind == OBJECT_META ? object.items[0] : object);
    if ((object.kind != OBJECT_NODE && object.kind != OBJECT_LOCAL) || !node_is_scalar(object.node))
        object_fail(reader, object, "a scalar");
    return object.node;
}

Node *as_index(Reader *reader, Object object) {
    Node *index = as_scalar(reader, object);
    if (!dtype_is_integer(index->dtype) || index->dtype.lanes != 1)
        object_fail(reader, object, "an integer");
    return index;
}

Node *as_condition(Reader *reader, Object object) {
    Node *value = as_scalar(reader, object);
    if (!is_whole(value->dtype) || value->dtype.lanes != 1)
        object_fail(reader, object, "a condition");
    return value->dtype.code == TYPE_BOOL ? value : NOT_EQUAL(value, 0);
}

Node *as_typed(Reader *reader, Object object, DataType dtype) {
    Node *value = object_is_number(object) && dtype_is_float(dtype) ? scalar_literal(reader, object, dtype)
                                                                    : as_scalar(reader, object);
    bool is_handle = dtype.code == TYPE_HANDLE;
    bool lanes_agree = value->dtype.lanes == 1 || value->dtype.lanes == dtype.lanes;
    if (dtype_is_void(dtype) || !lanes_agree || is_handle != (value->dtype.code == TYPE_HANDLE))
        object_fail(reader, object, text_format(reader->context->arena, "a value of type %s", dtype_name(dtype).text));
    return make_broadcast(reader->context, CAST(dtype, value), dtype.lanes);
}

/* The `n` of `n * T.vscale()`, either way round, or NULL. */
static Node *factor_of_vscale(const Node *lanes) {
    for (size_t i = 0; i < 2 && lanes->kind == NODE_MULTIPLY; i++)
        if (node_is_opaque(lanes->operands[i], "vscale"))
            return lanes->operands[1 - i];
    return NULL;
}

int as_lanes(Reader *reader, Object object) {
    Node *lanes = as_index(reader, object);
    Node *scalable = factor_of_vscale(lanes);
    lanes = scalable ? scalable : simplify(reader->context, lanes);
    if (lanes->kind != NODE_INTEGER || lanes->value.integer < 1 || lanes->value.integer > INT16_MAX)
        FAIL(reader, object.location, "a vector must have a constant number of lanes, from 1 to %d", INT16_MAX);
    if (scalable && !reader->request->inspecting)
        FAIL(reader, object.location, "scalable vectors are not supported in a build");
    return (int)lanes->value.integer | (scalable ? SCALABLE_LANES : 0);
}

static int common_lanes(Reader *reader, int lanes, const Node *other) {
    if (lanes != 1 && other->dtype.lanes != 1 && lanes != other->dtype.lanes)
        CONTEXT_FAIL(reader->context, "a vector of %d lanes cannot be combined with %s", lanes & INT16_MAX,
                     dtype_name(other->dtype).text);
    return lanes == 1 ? other->dtype.lanes : lanes;
}

void scalar_unify(Reader *reader, const Object *objects, size_t count, Node **nodes) {
    DataType element = DTYPE_BOOL;
    int lanes = 1;
    for (size_t i = 0; i < count; i++) {
        nodes[i] = object_is_number(objects[i]) ? NULL : as_scalar(reader, objects[i]);
        DataType dtype = nodes[i] ? dtype_element(nodes[i]->dtype) : default_dtype(objects[i]);
        if (i && (dtype.code == TYPE_HANDLE) != (element.code == TYPE_HANDLE))
            CONTEXT_FAIL(reader->context, "a handle cannot be combined with a number");
        element = promoted_dtype(element, dtype);
        lanes = nodes[i] ? common_lanes(reader, lanes, nodes[i]) : lanes;
    }
    for (size_t i = 0; i < count; i++)
        nodes[i] = as_typed(reader, nodes[i] ? object_node(nodes[i]) : objects[i], dtype_with_lanes(element, lanes));
}

/* In a test for equality, a bare number takes the other operand's dtype if that can hold it. */
static Object literal_like(Reader *reader, Object number, Object other) {
    if (!object_is_number(number) || object_is_number(other))
        return number;
    DataType dtype = dtype_element(as_scalar(reader, other)->dtype);
    bool holds =
        dtype_is_float(dtype) || (is_whole(dtype) && number.kind != OBJECT_REAL && fits(number.integer, dtype));
    return holds ? object_node(scalar_literal(reader, number, dtype)) : number;
}

Node *scalar_binary(Reader *reader, NodeKind kind, Object a, Object b) {
    bool tests_equality = kind == NODE_EQUAL || kind == NODE_NOT_EQUAL;
    Node *nodes[2];
    if (tests_equality)
        scalar_unify(reader, OBJECTS(literal_like(reader, a, b), literal_like(reader, b, a)), nodes);
    else
        scalar_unify(reader, OBJECTS(a, b), nodes);
    DataType dtype = nodes[0]->dtype;
    if (dtype.code == TYPE_HANDLE && !tests_equality)
        CONTEXT_FAIL(reader->context, "handles have no arithmetic");
    if ((kind == NODE_AND || kind == NODE_OR) && dtype.code != TYPE_BOOL)
        CONTEXT_FAIL(reader->context, "'and' and 'or' take bools, not %s", dtype_name(dtype).text);
    if ((kind == NODE_FLOOR_DIVIDE || kind == NODE_FLOOR_MODULO) && !is_whole(dtype))
        CONTEXT_FAIL(reader->context, "'//' and '%%' take integers, not %s", dtype_name(dtype).text);
    if (kind_is_in(kind, KINDS_DIVISION) && node_is_integer(nodes[1], 0))
        CONTEXT_FAIL(reader->context, "this divides an integer by zero");
    return BINARY(kind, nodes[0], nodes[1]);
}

static Node *divide(Reader *reader, Object a, Object b) {
    Node *quotient = scalar_binary(reader, NODE_DIVIDE, a, b);
    if (quotient->dtype.code == TYPE_INT)
        CONTEXT_FAIL(reader->context,
                     "'/' on integers is ambiguous; write '//' to round down, or T.truncdiv to round toward zero");
    return quotient;
}

Node *scalar_operate(Reader *reader, TokenKind token, Object a, Object b) {
    static const uint8_t KINDS[TOKEN_COUNT] = {
        [TOKEN_PLUS] = NODE_ADD,
        [TOKEN_MINUS] = NODE_SUBTRACT,
        [TOKEN_STAR] = NODE_MULTIPLY,
        [TOKEN_DOUBLE_SLASH] = NODE_FLOOR_DIVIDE,
        [TOKEN_PERCENT] = NODE_FLOOR_MODULO,
        [TOKEN_EQUAL] = NODE_EQUAL,
        [TOKEN_NOT_EQUAL] = NODE_NOT_EQUAL,
        [TOKEN_LESS] = NODE_LESS,
        [TOKEN_LESS_EQUAL] = NODE_LESS_EQUAL,
        [TOKEN_GREATER] = NODE_GREATER,
        [TOKEN_GREATER_EQUAL] = NODE_GREATER_EQUAL,
        [TOKEN_AND] = NODE_AND,
        [TOKEN_OR] = NODE_OR,
    };
    static const uint8_t FUNCTIONS[TOKEN_COUNT] = {
        [TOKEN_AMPERSAND] = INTRINSIC_BITWISE_AND,   [TOKEN_BAR] = INTRINSIC_BITWISE_OR,
        [TOKEN_CARET] = INTRINSIC_BITWISE_XOR,       [TOKEN_SHIFT_LEFT] = INTRINSIC_SHIFT_LEFT,
        [TOKEN_SHIFT_RIGHT] = INTRINSIC_SHIFT_RIGHT, [TOKEN_DOUBLE_STAR] = INTRINSIC_POW,
    };
    if (KINDS[token])
        return scalar_binary(reader, KINDS[token], a, b);
    if (FUNCTIONS[token])
        return scalar_intrinsic(reader, FUNCTIONS[token], (Object[]){a, b});
    if (token != TOKEN_SLASH)
        CONTEXT_FAIL(reader->context, "'%s' cannot be applied to scalars", token_spelling(token));
    return divide(reader, a, b);
}

Node *scalar_unary(Reader *reader, TokenKind token, Object operand) {
    Context *context = reader->context;
    Node *value = as_scalar(reader, operand);
    if (token == TOKEN_TILDE)
        return scalar_intrinsic(reader, INTRINSIC_BITWISE_NOT, &operand);
    if (token == TOKEN_NOT)
        return NOT(value->dtype.code == TYPE_BOOL ? value : as_condition(reader, operand));
    if (token == TOKEN_PLUS)
        return value;
    if (value->kind == NODE_FLOAT)
        return make_float(context, value->dtype, -value->value.real);
    if (dtype_is_float(value->dtype))
        return MATH(NEGATE, value);
    return scalar_binary(reader, NODE_MULTIPLY, operand,
                         dtype_is_integer(value->dtype) ? object_node(make_integer(context, value->dtype, -1))
                                                        : object_integer(-1));
}

Node *scalar_choice(Reader *reader, NodeKind kind, Object condition, Object then, Object otherwise) {
    Node *test = as_scalar(reader, condition), *values[2];
    scalar_unify(reader, OBJECTS(then, otherwise), values);
    if (test->dtype.lanes == 1 || test->dtype.code != TYPE_BOOL)
        test = as_condition(reader, condition);
    common_lanes(reader, values[0]->dtype.lanes, test);
    if (kind == NODE_SELECT || test->dtype.lanes > 1)
        return SELECT(test, values[0], values[1]);
    return IF_THEN_ELSE(test, values[0], values[1]);
}

/* Index arithmetic written with bits is still constant. */
static Node *intrinsic_on_bits(Context *context, Intrinsic intrinsic, Node *const *operands, size_t count) {
    Node *node = notation_intrinsic(intrinsic, operands, count);
    bool is_constant = operands[FIRST_OPERAND]->kind == NODE_INTEGER && operands[count - 1]->kind == NODE_INTEGER;
    Node *folded = is_constant && dtype_is_computable(node->dtype) ? evaluate_scalar(context, node) : NULL;
    return folded ? folded : node;
}

/* A function that is only for floats takes integers as float32. */
static Node *intrinsic_on_integers(Context *context, Intrinsic intrinsic, Node **operands, size_t count) {
    if (intrinsic_is_in(intrinsic, INTRINSICS_ROUNDING))
        return operands[FIRST_OPERAND];
    if (intrinsic == INTRINSIC_IS_NAN)
        return make_integer(context, dtype_with_lanes(DTYPE_BOOL, operands[FIRST_OPERAND]->dtype.lanes), false);
    if (intrinsic == INTRINSIC_MULTIPLY_ADD)
        return PLUS(TIMES(operands[FIRST_OPERAND], operands[SECOND_OPERAND]), operands[THIRD_OPERAND]);
    bool takes_integers = intrinsic_is_in(intrinsic, INTRINSICS_ARITHMETIC | INTRINSICS_INTEGER_DOT) ||
                          intrinsic == INTRINSIC_POW || intrinsic == INTRINSIC_LIKELY;
    for (size_t i = 0; i < count && !takes_integers; i++)
        operands[i] = CAST(DTYPE_FLOAT(32), operands[i]);
    return notation_intrinsic(intrinsic, operands, count);
}

Node *scalar_intrinsic(Reader *reader, Intrinsic intrinsic, const Object *arguments) {
    Context *context = reader->context;
    size_t count = (size_t)intrinsic_arity(intrinsic);
    Node *operands[MOST_LANEWISE_OPERANDS];
    assert(count >= 1 && count <= COUNT_OF(operands));
    scalar_unify(reader, arguments, count, operands);
    DataType dtype = operands[FIRST_OPERAND]->dtype;
    bool on_bits = intrinsic_is_in(intrinsic, INTRINSICS_BITWISE);
    bool is_dot = intrinsic_is_in(intrinsic, INTRINSICS_DOT);
    DataType word = intrinsic_is_in(intrinsic, INTRINSICS_FLOAT_DOT) ? DTYPE_FLOAT(32) : DTYPE_INT(32);
    bool misuses_handle = (dtype.code == TYPE_HANDLE) != (intrinsic == INTRINSIC_PREFETCH);
    bool misuses_dot = is_dot && !dtype_equal(dtype_element(dtype), word);
    if (misuses_handle || misuses_dot || (on_bits && !is_whole(dtype)))
        CONTEXT_FAIL(context, "T.%s cannot be applied to %s", intrinsic_name(intrinsic), dtype_name(dtype).text);
    if (on_bits)
        return intrinsic_on_bits(context, intrinsic, operands, count);
    return is_whole(dtype) ? intrinsic_on_integers(context, intrinsic, operands, count)
                           : notation_intrinsic(intrinsic, operands, count);
}
