/* Operators that work element by element, with NumPy's broadcasting. */
#include "core/operators/families/elementwise.h"

#include "core/operators/families.h"

#include <math.h>

/* One operand */

typedef Node *Unary(Builder *builder, Node *x);

static Node *map_elements(Builder *builder, Unary *function) {
    Node *x = builder->arguments[0], *axes = builder_axes(builder, buffer_shape(x));
    return builder_stage(builder, builder->row->name, axes, function(builder, builder_load(builder, x, axes)));
}

static bool is_bool(const Node *value) {
    return value->dtype.code == TYPE_BOOL;
}

static Node *truth(Node *value) {
    return CAST(DTYPE_BOOL, value);
}

static Node *call_intrinsic(Builder *builder, Node *x) {
    return notation_intrinsic((Intrinsic)builder->row->variant, &x, 1);
}

static Node *build_function(Builder *builder) {
    builder_require_float(builder, builder->arguments[0]);
    return map_elements(builder, call_intrinsic);
}

static Node *build_rounding(Builder *builder) {
    Node *x = builder->arguments[0];
    return dtype_is_float(x->dtype) ? map_elements(builder, call_intrinsic) : x;
}

typedef enum { ABSOLUTE, NEGATIVE, SQUARE, SIGN, IS_NAN, IS_INFINITE, IS_FINITE, LOGICAL_NOT, BITWISE_NOT } UnaryKind;

static Node *sign(Node *x) {
    Node *otherwise = x->dtype.code == TYPE_UINT ? x : SELECT(LESS(x, 0), -1, x);
    return is_bool(x) ? x : SELECT(GREATER(x, 0), 1, otherwise);
}

static Node *unary_value(Builder *builder, Node *x) {
    Context *context = builder->context;
    bool is_float = dtype_is_float(x->dtype);
    switch ((UnaryKind)builder->row->variant) {
    case ABSOLUTE: return is_bool(x) || x->dtype.code == TYPE_UINT ? x : MATH(ABS, x);
    case NEGATIVE: return is_float ? MATH(NEGATE, x) : is_bool(x) ? x : MINUS(0, x);
    case SQUARE: return is_bool(x) ? x : TIMES(x, x);
    case SIGN: return sign(x);
    case IS_NAN: return is_float ? MATH(IS_NAN, x) : make_bool(context, false);
    case IS_INFINITE: return is_float ? EQUAL(MATH(ABS, x), INFINITY) : make_bool(context, false);
    case IS_FINITE: return is_float ? LESS(MATH(ABS, x), INFINITY) : make_bool(context, true);
    case LOGICAL_NOT: return CAST(x->dtype, NOT(truth(x)));
    case BITWISE_NOT: break;
    }
    if (is_bool(x))
        return NOT(x);
    builder_require_integer(builder, builder->arguments[0]);
    return MATH(BITWISE_NOT, x);
}

static Node *build_unary(Builder *builder) {
    return map_elements(builder, unary_value);
}

static Node *convert(Builder *builder, Node *x) {
    return CAST(builder_dtype(builder, "dtype", x->dtype), x);
}

static Node *build_astype(Builder *builder) {
    return map_elements(builder, convert);
}

/* A bool is a byte that is 0 or 1, so any other byte gives true. */
static Node *reinterpret(Builder *builder, Node *x) {
    DataType dtype = builder_dtype(builder, "dtype", x->dtype);
    if (dtype.bits != x->dtype.bits || dtype.lanes != x->dtype.lanes)
        builder_fail(builder, "the two dtypes must have the same width");
    return is_bool(x) || dtype.code == TYPE_BOOL ? CAST(dtype, x) : make_reinterpret(builder->context, dtype, x);
}

static Node *build_reinterpret(Builder *builder) {
    return map_elements(builder, reinterpret);
}

/* Applies one of clip's bounds. One that an integer dtype cannot hold saturates, as a float's cast would. */
static Node *apply_bound(Builder *builder, NodeKind extreme, Node *x, Node *bound) {
    Context *context = builder->context;
    if (bound->kind == NODE_FLOAT && bound->value.real == (extreme == NODE_MAXIMUM ? -INFINITY : INFINITY))
        return x;
    if (dtype_is_integer(x->dtype) && bound->dtype.code == TYPE_INT) {
        bound = GREATEST(CAST(DTYPE_INDEX, bound), make_identity(context, NODE_MAXIMUM, x->dtype)->value.integer);
        if (x->dtype.bits < 64)
            bound = LEAST(bound, make_identity(context, NODE_MINIMUM, x->dtype)->value.integer);
    }
    if (bound->kind == NODE_FLOAT && dtype_is_integer(x->dtype) && fabs(bound->value.real) < 0x1p62)
        return apply_bound(builder, extreme, x, INDEX((int64_t)bound->value.real));
    return BINARY(extreme, x, CAST(x->dtype, bound));
}

static Node *clip(Builder *builder, Node *x) {
    x = apply_bound(builder, NODE_MAXIMUM, x, builder_argument(builder, "min"));
    return apply_bound(builder, NODE_MINIMUM, x, builder_argument(builder, "max"));
}

static Node *build_clip(Builder *builder) {
    return map_elements(builder, clip);
}

/* Several operands, which are tensors or scalars */

/* Replaces each operand with its element at a new LIST of axes, which is NULL if all are scalars. */
static Node *load_operands(Builder *builder, Node **values, size_t count) {
    Node *shape = NULL;
    for (size_t i = 0; i < count; i++) {
        if (values[i]->kind == NODE_BUFFER)
            shape = shape ? builder_broadcast(builder, shape, buffer_shape(values[i])) : buffer_shape(values[i]);
        else if (type_of(builder->context, values[i])->kind != NODE_PRIM_TYPE || values[i]->dtype.code == TYPE_HANDLE)
            builder_fail(builder, "the operands must be tensors or scalars");
    }
    Node *axes = shape ? builder_axes(builder, shape) : NULL;
    for (size_t i = 0; i < count; i++)
        if (values[i]->kind == NODE_BUFFER)
            values[i] = builder_load_broadcast(builder, values[i], axes);
    return axes;
}

static Node *finish(Builder *builder, Node *axes, Node *value) {
    return axes ? builder_stage(builder, builder->row->name, axes, value) : value;
}

typedef Node *Binary(Builder *builder, Node *a, Node *b);

/* The operands have one dtype, but either may be bool. */
static Node *combine_as(Builder *builder, DataType result, Binary *function) {
    Node *values[] = {builder->arguments[0], builder->arguments[1]};
    if (!is_bool(values[0]) && !is_bool(values[1]) && !dtype_is_void(values[0]->dtype) &&
        !dtype_is_void(values[1]->dtype))
        builder_require_same_dtype(builder, values[0], values[1]);
    Node *axes = load_operands(builder, values, 2), *a = values[0], *b = values[1];
    DataType common = is_bool(a) ? b->dtype : a->dtype;
    return finish(builder, axes, CAST(result, function(builder, CAST(common, a), CAST(common, b))));
}

static Node *combine_elements(Builder *builder, Binary *function) {
    return combine_as(builder, builder->arguments[0]->dtype, function);
}

static Node *as_number(Node *value) {
    return is_bool(value) ? CAST(DTYPE_UINT(8), value) : value;
}

/* Scalar operands are values and not sizes, so constant ones wrap. */
static Node *apply_kind(Builder *builder, Node *a, Node *b) {
    return BINARY((NodeKind)builder->row->variant, as_number(a), as_number(b));
}

static Node *build_arithmetic(Builder *builder) {
    return combine_elements(builder, apply_kind);
}

static Node *build_comparison(Builder *builder) {
    return combine_as(builder, DTYPE_BOOL, apply_kind);
}

/* Floored division of floats goes through the exact remainder, so that the quotient and the remainder agree. */
static Node *floor_floats(Builder *builder, NodeKind kind, Node *a, Node *b) {
    Node *remainder = MATH(FMOD, a, b), *zero = make_integer(builder->context, a->dtype, 0);
    Node *is_off = AND(NOT_EQUAL(remainder, 0), NOT_EQUAL(LESS(b, 0), LESS(remainder, 0)));
    if (kind == NODE_FLOOR_MODULO)
        return SELECT(is_off, PLUS(remainder, b), SELECT(EQUAL(remainder, 0), MATH(COPYSIGN, zero, b), remainder));
    Node *truncated = MATH(ROUND, OVER(MINUS(a, remainder), b));
    Node *floored = SELECT(is_off, MINUS(truncated, 1), truncated);
    return SELECT(EQUAL(b, 0), OVER(a, b), SELECT(EQUAL(floored, 0), MATH(COPYSIGN, zero, OVER(a, b)), floored));
}

static Node *divide(Builder *builder, Node *a, Node *b) {
    NodeKind kind = (NodeKind)builder->row->variant;
    if (!dtype_is_float(a->dtype) || kind == NODE_DIVIDE)
        return apply_kind(builder, a, b);
    return kind == NODE_REMAINDER ? MATH(FMOD, a, b) : floor_floats(builder, kind, builder_widen(a), builder_widen(b));
}

static Node *build_division(Builder *builder) {
    return combine_elements(builder, divide);
}

static Node *apply_intrinsic(Builder *builder, Node *a, Node *b) {
    Intrinsic intrinsic = (Intrinsic)builder->row->variant;
    a = as_number(a);
    if (intrinsic == INTRINSIC_ATAN2)
        builder_require_float(builder, a);
    else if (intrinsic != INTRINSIC_POW)
        builder_require_integer(builder, a);
    return notation_intrinsic(intrinsic, NODES(a, as_number(b)));
}

static Node *build_intrinsic(Builder *builder) {
    return combine_elements(builder, apply_intrinsic);
}

static Node *apply_logic(Builder *builder, Node *a, Node *b) {
    return BINARY((NodeKind)builder->row->variant, truth(a), truth(b));
}

static Node *build_logic(Builder *builder) {
    return combine_elements(builder, apply_logic);
}

/* Equal infinities would give NaN as a difference. */
Node *log_of_summed_exponentials(Node *a, Node *b) {
    Node *gap = SELECT(EQUAL(a, b), 0, MATH(NEGATE, MATH(ABS, MINUS(a, b))));
    return PLUS(GREATEST(a, b), MATH(LOG1P, MATH(EXP, gap)));
}

static Node *log_add_exp(Builder *builder, Node *a, Node *b) {
    builder_require_float(builder, a);
    return log_of_summed_exponentials(builder_widen(a), builder_widen(b));
}

static Node *build_log_add_exp(Builder *builder) {
    return combine_elements(builder, log_add_exp);
}

static Node *build_where(Builder *builder) {
    Node *values[] = {builder->arguments[0], builder->arguments[1], builder->arguments[2]};
    builder_require_same_dtype(builder, values[1], values[2]);
    Node *axes = load_operands(builder, values, 3);
    return finish(builder, axes, SELECT(values[0], values[1], values[2]));
}

static Node *build_multiply_add(Builder *builder) {
    Node *values[] = {builder->arguments[0], builder->arguments[1], builder->arguments[2]};
    DataType dtype = values[0]->dtype;
    builder_require_same_dtype(builder, values[0], values[1]);
    builder_require_same_dtype(builder, values[0], values[2]);
    Node *axes = load_operands(builder, values, 3);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = builder_widen(as_number(values[i]));
    return finish(builder, axes, CAST(dtype, PLUS(TIMES(values[0], values[1]), values[2])));
}

static Node *respell_masked_fill(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x"), *value = builder_argument(builder, "value");
    Node *filled =
        operator_call(context, "full_like", NODES(x, value, make_dtype(context, type_of(context, value)->dtype)));
    return operator_call(context, "where", NODES(builder_argument(builder, "mask"), filled, x));
}

#define TWO "x1:value, x2:value"

const Operator ELEMENTWISE_OPERATORS[] = {
    {"abs", "x", .build = build_unary, .variant = ABSOLUTE},
    {"acos", "x", .build = build_function, .variant = INTRINSIC_ACOS},
    {"acosh", "x", .build = build_function, .variant = INTRINSIC_ACOSH},
    {"asin", "x", .build = build_function, .variant = INTRINSIC_ASIN},
    {"asinh", "x", .build = build_function, .variant = INTRINSIC_ASINH},
    {"astype", "x, dtype:dtype", .build = build_astype},
    {"atan", "x", .build = build_function, .variant = INTRINSIC_ATAN},
    {"atanh", "x", .build = build_function, .variant = INTRINSIC_ATANH},
    {"bitwise_not", "x", .build = build_unary, .variant = BITWISE_NOT},
    {"ceil", "x", .build = build_rounding, .variant = INTRINSIC_CEIL},
    {"clip", "x, min:scalar, max:scalar", .build = build_clip},
    {"coarse", "x", .build = build_function, .variant = INTRINSIC_COARSE},
    {"cos", "x", .build = build_function, .variant = INTRINSIC_COS},
    {"cosh", "x", .build = build_function, .variant = INTRINSIC_COSH},
    {"erf", "x", .build = build_function, .variant = INTRINSIC_ERF},
    {"exp", "x", .build = build_function, .variant = INTRINSIC_EXP},
    {"expm1", "x", .build = build_function, .variant = INTRINSIC_EXPM1},
    {"floor", "x", .build = build_rounding, .variant = INTRINSIC_FLOOR},
    {"isfinite", "x", .build = build_unary, .variant = IS_FINITE},
    {"isinf", "x", .build = build_unary, .variant = IS_INFINITE},
    {"isnan", "x", .build = build_unary, .variant = IS_NAN},
    {"log", "x", .build = build_function, .variant = INTRINSIC_LOG},
    {"log1p", "x", .build = build_function, .variant = INTRINSIC_LOG1P},
    {"logical_not", "x", .build = build_unary, .variant = LOGICAL_NOT},
    {"negative", "x", .build = build_unary, .variant = NEGATIVE},
    {"reinterpret", "x, dtype:dtype", .build = build_reinterpret},
    {"round", "x", .build = build_rounding, .variant = INTRINSIC_ROUND},
    {"rsqrt", "x", .build = build_function, .variant = INTRINSIC_RSQRT},
    {"sigmoid", "x", .build = build_function, .variant = INTRINSIC_SIGMOID},
    {"sign", "x", .build = build_unary, .variant = SIGN},
    {"sin", "x", .build = build_function, .variant = INTRINSIC_SIN},
    {"sinh", "x", .build = build_function, .variant = INTRINSIC_SINH},
    {"sqrt", "x", .build = build_function, .variant = INTRINSIC_SQRT},
    {"square", "x", .build = build_unary, .variant = SQUARE},
    {"tan", "x", .build = build_function, .variant = INTRINSIC_TAN},
    {"tanh", "x", .build = build_function, .variant = INTRINSIC_TANH},
    {"trunc", "x", .build = build_rounding, .variant = INTRINSIC_TRUNC},
    {"wrap_param", "data, dtype:dtype='float32'", .build = build_astype},

    {"add", TWO, .build = build_arithmetic, .variant = NODE_ADD},
    {"atan2", TWO, .build = build_intrinsic, .variant = INTRINSIC_ATAN2},
    {"bitwise_and", TWO, .build = build_intrinsic, .variant = INTRINSIC_BITWISE_AND},
    {"bitwise_or", TWO, .build = build_intrinsic, .variant = INTRINSIC_BITWISE_OR},
    {"bitwise_xor", TWO, .build = build_intrinsic, .variant = INTRINSIC_BITWISE_XOR},
    {"divide", TWO, .build = build_division, .variant = NODE_DIVIDE},
    {"equal", TWO, .build = build_comparison, .variant = NODE_EQUAL},
    {"floor_divide", TWO, .build = build_division, .variant = NODE_FLOOR_DIVIDE},
    {"floor_mod", TWO, .build = build_division, .variant = NODE_FLOOR_MODULO},
    {"greater", TWO, .build = build_comparison, .variant = NODE_GREATER},
    {"greater_equal", TWO, .build = build_comparison, .variant = NODE_GREATER_EQUAL},
    {"left_shift", TWO, .build = build_intrinsic, .variant = INTRINSIC_SHIFT_LEFT},
    {"less", TWO, .build = build_comparison, .variant = NODE_LESS},
    {"less_equal", TWO, .build = build_comparison, .variant = NODE_LESS_EQUAL},
    {"log_add_exp", TWO, .build = build_log_add_exp},
    {"logical_and", TWO, .build = build_logic, .variant = NODE_AND},
    {"logical_or", TWO, .build = build_logic, .variant = NODE_OR},
    {"logical_xor", TWO, .build = build_logic, .variant = NODE_NOT_EQUAL},
    {"maximum", TWO, .build = build_arithmetic, .variant = NODE_MAXIMUM},
    {"minimum", TWO, .build = build_arithmetic, .variant = NODE_MINIMUM},
    {"mod", TWO, .build = build_division, .variant = NODE_REMAINDER},
    {"multiply", TWO, .build = build_arithmetic, .variant = NODE_MULTIPLY},
    {"not_equal", TWO, .build = build_comparison, .variant = NODE_NOT_EQUAL},
    {"power", TWO, .build = build_intrinsic, .variant = INTRINSIC_POW},
    {"right_shift", TWO, .build = build_intrinsic, .variant = INTRINSIC_SHIFT_RIGHT},
    {"subtract", TWO, .build = build_arithmetic, .variant = NODE_SUBTRACT},

    {"ewise_fma", "x1, x2, x3", .build = build_multiply_add},
    {"masked_fill", "x, mask, value", .flags = OPERATOR_ABBREVIATION, .respell = respell_masked_fill},
    {"where", "condition:mask, x1, x2", .build = build_where},
    {0},
};
