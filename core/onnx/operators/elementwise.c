/* Arithmetic, logic and comparison, element by element. A variant names one of Tenon's operators. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

#include <math.h>

static Node *translate_unary(OnnxCall *call) {
    return R(call->row->variant, onnx_input(call, "X"));
}

/* Tenon's operators let a bool stand beside any dtype, and ONNX's do not. */
static Node *combine(OnnxCall *call, const char *operator_name, Node *a, Node *b) {
    if (!dtype_equal(tensor_dtype(a), tensor_dtype(b)))
        ONNX_FAIL(call, "its inputs must have one type");
    return R(operator_name, a, b);
}

static Node *combine_inputs(OnnxCall *call, const char *operator_name) {
    Node *a = onnx_input(call, "A");
    return combine(call, operator_name, a, onnx_input(call, "B"));
}

static Node *translate_binary(OnnxCall *call) {
    return combine_inputs(call, call->row->variant);
}

static Node *translate_mod(OnnxCall *call) {
    return combine_inputs(call, onnx_integer(call, "fmod", 0) ? "mod" : "floor_mod");
}

static Node *translate_bit_shift(OnnxCall *call) {
    if (!onnx_has(call, "direction"))
        ONNX_FAIL(call, "it needs the attribute 'direction'");
    return combine_inputs(call, onnx_choice(call, "direction", "LEFT|RIGHT") ? "right_shift" : "left_shift");
}

/* All the inputs combined, in their wide dtype. */
static Node *fold_inputs(OnnxCall *call, const Node *inputs) {
    Node *total = onnx_widen(call, item_of(inputs, 0));
    for (size_t i = 1; i < inputs->count; i++)
        total = combine(call, call->row->variant, total, onnx_widen(call, inputs->operands[i]));
    return total;
}

static Node *translate_variadic(OnnxCall *call) {
    Node *inputs = onnx_inputs(call, "data");
    return onnx_cast(call, fold_inputs(call, inputs), tensor_dtype(item_of(inputs, 0)));
}

static Node *translate_mean(OnnxCall *call) {
    Node *inputs = onnx_inputs(call, "data"), *total = fold_inputs(call, inputs);
    return onnx_cast(call, R("divide", total, onnx_like(call, total, inputs->count)), tensor_dtype(item_of(inputs, 0)));
}

/* Powers */

static Node *reciprocal(OnnxCall *call, Node *x) {
    return R("divide", onnx_like(call, x, 1), x);
}

static Node *translate_reciprocal(OnnxCall *call) {
    return reciprocal(call, onnx_input(call, "X"));
}

/* The power as products or a root, if those round at most twice; or NULL. */
static Node *small_power(OnnxCall *call, Node *x, double exponent) {
    if (exponent == 1)
        return x;
    if (exponent == 2 || exponent == 3 || exponent == 4) {
        Node *square = R("square", x);
        return exponent == 2 ? square : R("multiply", square, exponent == 3 ? x : square);
    }
    if (!dtype_is_float(tensor_dtype(x)))
        return NULL;
    return exponent == 0.5    ? R("sqrt", x)
           : exponent == -0.5 ? R("rsqrt", x)
           : exponent == -1   ? reciprocal(call, x)
                              : NULL;
}

/* The exponent if it is one constant that leaves the shape alone, and otherwise NaN. */
static double constant_exponent(OnnxCall *call, const Node *base, const Node *exponent) {
    Node *numbers = tensor_rank(exponent) <= tensor_rank(base) ? onnx_constants_if_known(call, "Y") : NULL;
    if (!numbers || numbers->count != 1)
        return NAN;
    const Node *number = item_of(numbers, 0);
    return number->kind == NODE_FLOAT ? number->value.real : (double)number->value.integer;
}

/* What a power of mixed types is computed in. A float32 would lose the parity of a large integer exponent. */
static DataType power_dtype(DataType base, DataType exponent) {
    if (dtype_equal(base, exponent))
        return base;
    if (!dtype_is_float(base) && !dtype_is_float(exponent))
        return DTYPE_INDEX;
    bool fits = dtype_is_float(base) && base.bits <= 32 && exponent.bits <= (dtype_is_float(exponent) ? 32 : 16);
    return DTYPE_FLOAT(fits ? 32 : 64);
}

static Node *translate_pow(OnnxCall *call) {
    Node *x = onnx_input(call, "X"), *y = onnx_input(call, "Y");
    Node *power = small_power(call, onnx_widen(call, x), constant_exponent(call, x, y));
    if (!power) {
        DataType dtype = power_dtype(tensor_dtype(x), tensor_dtype(y));
        Node *base = onnx_cast(call, x, dtype);
        power = R("power", base, onnx_cast(call, y, dtype));
    }
    return onnx_cast(call, power, tensor_dtype(x));
}

/* Choices */

static Node *translate_erf(OnnxCall *call) {
    Node *x = onnx_input(call, "X");
    DataType dtype = tensor_dtype(x);
    return onnx_cast(call, R("erf", onnx_cast(call, x, dtype_is_float(dtype) ? dtype : DTYPE_FLOAT(64))), dtype);
}

static Node *translate_is_inf(OnnxCall *call) {
    Node *x = onnx_input(call, "X");
    bool negative = onnx_integer(call, "detect_negative", 1), positive = onnx_integer(call, "detect_positive", 1);
    if (negative == positive || !dtype_is_float(tensor_dtype(x)))
        return negative ? R("isinf", x) : R("zeros_like", x, DTYPE(DTYPE_BOOL));
    return R("equal", x, onnx_like(call, x, positive ? INFINITY : -INFINITY));
}

static Node *translate_where(OnnxCall *call) {
    Node *condition = onnx_input(call, "condition"), *x = onnx_input(call, "X");
    call->narrow = onnx_value(call, "X").narrow;
    return R("where", condition, x, onnx_input(call, "Y"));
}

/* A bound is an attribute before opset 11. */
static Node *apply_bound(OnnxCall *call, const char *operator_name, Node *x, const char *name) {
    if (!onnx_has(call, name))
        return x;
    Node *bound = onnx_scalar(call, name, onnx_input(call, name));
    return combine(call, operator_name, x, bound ? bound : onnx_like(call, x, onnx_real(call, name, 0)));
}

static Node *translate_clip(OnnxCall *call) {
    return apply_bound(call, "minimum", apply_bound(call, "maximum", onnx_input(call, "X"), "min"), "max");
}

const OnnxOperator ONNX_ELEMENTWISE_OPERATORS[] = {
    {"Abs", 1, "X", translate_unary, "abs"},
    {"Acos", 1, "X", translate_unary, "acos"},
    {"Acosh", 1, "X", translate_unary, "acosh"},
    {"Asin", 1, "X", translate_unary, "asin"},
    {"Asinh", 1, "X", translate_unary, "asinh"},
    {"Atan", 1, "X", translate_unary, "atan"},
    {"Atanh", 1, "X", translate_unary, "atanh"},
    {"BitwiseNot", 1, "X", translate_unary, "bitwise_not"},
    {"Ceil", 1, "X", translate_unary, "ceil"},
    {"Cos", 1, "X", translate_unary, "cos"},
    {"Cosh", 1, "X", translate_unary, "cosh"},
    {"Exp", 1, "X", translate_unary, "exp"},
    {"Expm1", 1, "X", translate_unary, "expm1"},
    {"Floor", 1, "X", translate_unary, "floor"},
    {"IsNaN", 1, "X", translate_unary, "isnan"},
    {"Log", 1, "X", translate_unary, "log"},
    {"Log1p", 1, "X", translate_unary, "log1p"},
    {"Neg", 1, "X", translate_unary, "negative"},
    {"Not", 1, "X", translate_unary, "logical_not"},
    {"Round", 1, "X", translate_unary, "round"},
    {"Sign", 1, "X", translate_unary, "sign"},
    {"Sin", 1, "X", translate_unary, "sin"},
    {"Sinh", 1, "X", translate_unary, "sinh"},
    {"Sqrt", 1, "X", translate_unary, "sqrt"},
    {"Tan", 1, "X", translate_unary, "tan"},

    {"Add", 1, "A, B", translate_binary, "add"},
    {"And", 1, "A, B", translate_binary, "logical_and"},
    {"BitwiseAnd", 1, "A, B", translate_binary, "bitwise_and"},
    {"BitwiseOr", 1, "A, B", translate_binary, "bitwise_or"},
    {"BitwiseXor", 1, "A, B", translate_binary, "bitwise_xor"},
    {"Div", 1, "A, B", translate_binary, "divide"},
    {"Equal", 1, "A, B", translate_binary, "equal"},
    {"Greater", 1, "A, B", translate_binary, "greater"},
    {"GreaterOrEqual", 1, "A, B", translate_binary, "greater_equal"},
    {"Less", 1, "A, B", translate_binary, "less"},
    {"LessOrEqual", 1, "A, B", translate_binary, "less_equal"},
    {"Mul", 1, "A, B", translate_binary, "multiply"},
    {"Or", 1, "A, B", translate_binary, "logical_or"},
    {"Sub", 1, "A, B", translate_binary, "subtract"},
    {"Xor", 1, "A, B", translate_binary, "logical_xor"},

    {"BitShift", 1, "A, B; direction", translate_bit_shift, NULL},
    {"Clip", 1, "X; min, max", translate_clip, NULL},
    {"Clip", 11, "X, min?, max?", translate_clip, NULL},
    {"Erf", 1, "X", translate_erf, NULL},
    {"IsInf", 1, "X; detect_negative, detect_positive", translate_is_inf, NULL},
    {"Max", 1, "data...", translate_variadic, "maximum"},
    {"Mean", 1, "data...", translate_mean, "add"},
    {"Min", 1, "data...", translate_variadic, "minimum"},
    {"Mod", 1, "A, B; fmod", translate_mod, NULL},
    {"Pow", 1, "X, Y", translate_pow, NULL},
    {"Reciprocal", 1, "X", translate_reciprocal, NULL},
    {"Sum", 1, "data...", translate_variadic, "add"},
    {"Where", 1, "condition, X, Y", translate_where, NULL},
    {0},
};
