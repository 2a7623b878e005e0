/* The functions behind notation.h's macros. They fold only what needs no proof: `x + 0` is x, but `x - x` stays. */
#include "core/ir/notation.h"

#include "core/support/integer.h"

#include <assert.h>

/* False for a division that fails or overflows, and for a uint64 past INT64_MAX. The evaluator deals with those. */
static bool fold_integers(NodeKind kind, DataType dtype, int64_t a, int64_t b, int64_t *result) {
    bool divides = kind_is_in(kind, KINDS_DIVISION);
    bool exceeds_int64 = dtype.code == TYPE_UINT && (a < 0 || b < 0);
    bool has_no_quotient = b == 0 || (b == -1 && a == INT64_MIN);
    if (exceeds_int64 || (divides && has_no_quotient))
        return false;
    switch (kind) {
    case NODE_ADD: *result = (int64_t)((uint64_t)a + (uint64_t)b); break;
    case NODE_SUBTRACT: *result = (int64_t)((uint64_t)a - (uint64_t)b); break;
    case NODE_MULTIPLY: *result = (int64_t)((uint64_t)a * (uint64_t)b); break;
    case NODE_DIVIDE: *result = a / b; break;
    case NODE_REMAINDER: *result = a % b; break;
    case NODE_FLOOR_DIVIDE: *result = integer_floor_divide(a, b); break;
    case NODE_FLOOR_MODULO: *result = integer_floor_modulo(a, b); break;
    case NODE_MINIMUM: *result = integer_minimum(a, b); break;
    case NODE_MAXIMUM: *result = integer_maximum(a, b); break;
    case NODE_EQUAL: *result = a == b; break;
    case NODE_NOT_EQUAL: *result = a != b; break;
    case NODE_LESS: *result = a < b; break;
    case NODE_LESS_EQUAL: *result = a <= b; break;
    case NODE_GREATER: *result = a > b; break;
    case NODE_GREATER_EQUAL: *result = a >= b; break;
    case NODE_AND: *result = a && b; break;
    default: *result = a || b; break;
    }
    return true;
}

/* What `a OP constant` comes to, or NULL. An operand that may fail or call is never dropped. */
static Node *fold_identity(Context *context, NodeKind kind, Node *a, Node *constant) {
    if (constant->kind != NODE_INTEGER)
        return NULL;
    int64_t number = constant->value.integer;
    Node *absorbed = a->summary & (HAS_CALL | HAS_REQUIRE) ? NULL : constant;
    switch (kind) {
    case NODE_ADD:
    case NODE_SUBTRACT: return number == 0 ? a : NULL;
    case NODE_MULTIPLY: return number == 1 ? a : number == 0 ? absorbed : NULL;
    case NODE_DIVIDE:
    case NODE_FLOOR_DIVIDE: return number == 1 ? a : NULL;
    case NODE_REMAINDER:
    case NODE_FLOOR_MODULO: return number == 1 && absorbed ? make_integer(context, a->dtype, 0) : NULL;
    case NODE_AND: return number ? a : absorbed;
    case NODE_OR: return number ? absorbed : a;
    default: return NULL;
    }
}

static int most_lanes(Node *const *values, size_t count) {
    int lanes = 1;
    for (size_t i = 0; i < count; i++)
        lanes = values[i]->dtype.lanes > lanes ? values[i]->dtype.lanes : lanes;
    return lanes;
}

static Node *node_beside(Context *context, NodeOrNumber given, NodeOrNumber other) {
    if (given.node)
        return given.node;
    DataType dtype = other.node ? other.node->dtype : given.is_real || other.is_real ? DTYPE_FLOAT(64) : DTYPE_INDEX;
    assert(!given.is_real || dtype_is_float(dtype));
    return given.is_real ? make_float(context, dtype, given.real) : make_integer(context, dtype, given.integer);
}

static bool overflows(NodeKind kind, const Node *a, const Node *b) {
    int64_t result;
    if (a->kind != NODE_INTEGER || b->kind != NODE_INTEGER || !dtype_equal(a->dtype, DTYPE_INDEX))
        return false;
    switch (kind) {
    case NODE_ADD: return __builtin_add_overflow(a->value.integer, b->value.integer, &result);
    case NODE_SUBTRACT: return __builtin_sub_overflow(a->value.integer, b->value.integer, &result);
    case NODE_MULTIPLY: return __builtin_mul_overflow(a->value.integer, b->value.integer, &result);
    default: return false;
    }
}

static _Noreturn void fail_overflow(Context *context) {
    const char *name = context->sized_operator;
    context->sized_operator = NULL;
    CONTEXT_FAIL(context, "R.%s: a size is too large for 64 bits", name);
}

Node *notation_binary(NodeKind kind, NodeOrNumber left, NodeOrNumber right) {
    Context *context = (left.node ? left.node : right.node)->context;
    Node *a = node_beside(context, left, right), *b = node_beside(context, right, left);
    int lanes = most_lanes(NODES(a, b));
    a = make_broadcast(context, a, lanes);
    b = make_broadcast(context, b, lanes);
    assert(kind_is_in(kind, KINDS_BINARY) && dtype_equal(a->dtype, b->dtype));
    DataType dtype =
        kind_is_in(kind, KINDS_COMPARISON | KINDS_CONNECTIVE) ? dtype_with_lanes(DTYPE_BOOL, lanes) : a->dtype;
    int64_t number;
    if (a->kind == NODE_INTEGER && b->kind == NODE_INTEGER &&
        fold_integers(kind, a->dtype, a->value.integer, b->value.integer, &number))
        return make_integer(context, dtype, number);
    Node *folded = fold_identity(context, kind, a, b);
    bool commutes = kind == NODE_ADD || kind == NODE_MULTIPLY || kind_is_in(kind, KINDS_CONNECTIVE);
    if (!folded && commutes)
        folded = fold_identity(context, kind, b, a);
    return folded ? folded : node_create(context, kind, dtype, NO_VALUE, NODES(a, b));
}

Node *notation_sized(NodeKind kind, NodeOrNumber left, NodeOrNumber right) {
    Context *context = (left.node ? left.node : right.node)->context;
    Node *a = node_beside(context, left, right), *b = node_beside(context, right, left);
    if (context->sized_operator && overflows(kind, a, b))
        fail_overflow(context);
    return BINARY(kind, a, b);
}

Node *notation_and(Node *a, Node *b) {
    return a && b ? BINARY(NODE_AND, a, b) : a ? a : b;
}

Node *notation_not(Node *a) {
    if (a->kind == NODE_INTEGER)
        return make_bool(a->context, !a->value.integer);
    return node_create(a->context, NODE_NOT, a->dtype, NO_VALUE, NODES(a));
}

Node *notation_ceiling_quotient(Node *a, NodeOrNumber b) {
    Node *divisor = node_beside(a->context, b, NODE_OR_NUMBER(a));
    return QUOTIENT(MINUS(PLUS(a, divisor), 1), divisor);
}

/* Past 2^53 a detour through double would round twice. A large uint64 is kept as a negative number. */
static bool fits_double(const Node *integer) {
    const int64_t limit = (int64_t)1 << 53;
    return integer->value.integer < limit && integer->value.integer >= (integer->dtype.code == TYPE_INT ? -limit : 0);
}

Node *notation_cast(DataType element, Node *value) {
    Context *context = value->context;
    DataType dtype = dtype_with_lanes(element, value->dtype.lanes);
    if (dtype_equal(dtype, value->dtype))
        return value;
    if (value->kind == NODE_FLOAT && dtype_is_float(dtype))
        return make_float(context, dtype, value->value.real);
    if (value->kind == NODE_INTEGER && dtype.code != TYPE_HANDLE && (!dtype_is_float(dtype) || fits_double(value)))
        return make_integer(context, dtype, value->value.integer);
    return node_create(context, NODE_CAST, dtype, NO_VALUE, NODES(value));
}

Node *notation_choice(NodeKind kind, Node *condition, NodeOrNumber if_true, NodeOrNumber if_false) {
    Context *context = condition->context;
    Node *then = node_beside(context, if_true, if_false), *otherwise = node_beside(context, if_false, if_true);
    int lanes = most_lanes(NODES(condition, then, otherwise));
    then = make_broadcast(context, then, lanes);
    otherwise = make_broadcast(context, otherwise, lanes);
    assert(condition->dtype.code == TYPE_BOOL && dtype_equal(then->dtype, otherwise->dtype));
    if (condition->kind == NODE_INTEGER)
        return condition->value.integer ? then : otherwise;
    return node_create(context, kind, then->dtype, NO_VALUE, NODES(condition, then, otherwise));
}

Node *notation_intrinsic(Intrinsic intrinsic, Node *const *arguments, size_t count) {
    Context *context = arguments[0]->context;
    Node *operands[MOST_LANEWISE_OPERANDS] = {0};
    assert((int)count == intrinsic_arity(intrinsic) && count >= 1 && count <= COUNT_OF(operands));
    int lanes = most_lanes(arguments, count);
    for (size_t i = 0; i < count; i++)
        operands[i] = make_broadcast(context, arguments[i], lanes);
    DataType dtype = intrinsic == INTRINSIC_IS_NAN       ? dtype_with_lanes(DTYPE_BOOL, lanes)
                     : intrinsic == INTRINSIC_ADDRESS_OF ? DTYPE_HANDLE
                     : intrinsic == INTRINSIC_PREFETCH   ? DTYPE_VOID
                                                         : operands[FIRST_OPERAND]->dtype;
    return node_create(context, NODE_INTRINSIC, dtype, INTEGER_VALUE(intrinsic), operands, count);
}

Node *notation_math(Intrinsic intrinsic, const NodeOrNumber *arguments, size_t count) {
    const NodeOrNumber *model = arguments;
    while (!model->node)
        model++;
    Node *operands[MOST_LANEWISE_OPERANDS] = {model->node};
    for (size_t i = 0; i < count; i++)
        operands[i] = node_beside(model->node->context, arguments[i], *model);
    return notation_intrinsic(intrinsic, operands, count);
}

Node *notation_load(Node *buffer, Node *const *indices, size_t count) {
    return make_load(buffer->context, buffer, indices, count);
}

Node *notation_reduce(NodeKind combiner, Node *axes, Node *source) {
    Context *context = source->context;
    Node *initial = make_identity(context, combiner, source->dtype);
    return node_create(context, NODE_REDUCE, source->dtype, INTEGER_VALUE(combiner), NODES(axes, source, initial));
}
