/* Conversions between element types. A narrow type is held in a wider dtype, so converting to one rounds the value to
 * the nearest that it has: to float8e4m3fn, whose numbers from 16 to 32 are 2 apart, 19.1 becomes 20.0. */
#include "core/onnx/operators/cast.h"

#include "core/onnx/families.h"

#include <math.h>

#define NUMBER(number) onnx_like(call, x, number)

static Node *wrap_integer(OnnxCall *call, Node *x, const OnnxElement *element) {
    x = onnx_cast(call, dtype_is_float(tensor_dtype(x)) ? onnx_cast(call, x, DTYPE_INDEX) : x, element->dtype);
    Node *unused_bits = NUMBER(element->dtype.bits - element->bits);
    return R("right_shift", R("left_shift", x, unused_bits), unused_bits);
}

static double greatest_number(const OnnxElement *element) {
    unsigned code = (1U << (element->exponent_bits + element->mantissa_bits)) - 1;
    while (!isfinite(onnx_element_decode(element, code)))
        code--;
    return onnx_element_decode(element, code);
}

/* The greatest power of two that is at most the magnitude of a normal float64: its exponent's bits alone. */
static Node *leading_power(OnnxCall *call, Node *x) {
    Node *mask = onnx_literal(call, DTYPE_INDEX, EMPTY_LIST, LIST_OF(INDEX((int64_t)0x7FF << 52)));
    return R("reinterpret", R("bitwise_and", R("reinterpret", x, DTYPE(DTYPE_INDEX)), mask), DTYPE(DTYPE_FLOAT(64)));
}

/* Rounds to the element's precision, with ties to even, as if its exponent had no upper limit. */
static Node *round_mantissa(OnnxCall *call, Node *x, const OnnxElement *element) {
    Node *power =
        R("clip", leading_power(call, x), REAL(ldexp(1, 1 - element->bias)), REAL(greatest_number(element) * 4));
    Node *spacing = onnx_scale(call, power, ldexp(1, -element->mantissa_bits));
    return R("multiply", R("round", R("divide", x, spacing)), spacing);
}

static Node *round_float(OnnxCall *call, Node *x, const OnnxElement *element) {
    double greatest = greatest_number(element);
    x = round_mantissa(call, x, element);
    if (element->specials == SPECIALS_NEGATIVE_ZERO)
        x = R("where", R("equal", x, NUMBER(0)), NUMBER(0), x);
    if (element->specials == SPECIALS_NONE)
        x = R("where", R("isnan", x), NUMBER(-0.0), x);
    if (element->specials == SPECIALS_NONE || onnx_integer(call, "saturate", 1))
        return R("clip", x, REAL(-greatest), REAL(greatest));
    Node *overflows = R("greater", R("abs", x), NUMBER(greatest));
    return R("where", overflows, onnx_scale(call, x, element->specials == SPECIALS_IEEE ? INFINITY : NAN), x);
}

/* For a type that has only an exponent. It has no sign, and no zero. */
static Node *round_to_power(OnnxCall *call, Node *x, const OnnxElement *element) {
    enum { UP, DOWN, NEAREST };
    int mode = onnx_choice(call, "round_mode", "up|down|nearest");
    double least = onnx_element_decode(element, 0), greatest = greatest_number(element);
    Node *magnitude = R("abs", x), *bounded = R("clip", magnitude, REAL(least), REAL(greatest));
    Node *power = leading_power(call, bounded);
    if (mode != DOWN) {
        Node *rises =
            mode == UP ? R("greater", bounded, power) : R("greater_equal", bounded, onnx_scale(call, power, 1.5));
        power = R("where", rises, onnx_scale(call, power, 2), power);
    }
    Node *is_number = R("equal", bounded, onnx_integer(call, "saturate", 1) ? bounded : magnitude);
    return R("where", is_number, power, NUMBER(NAN));
}

Node *onnx_convert(OnnxCall *call, Node *tensor, const OnnxElement *element) {
    call->narrow = onnx_element_is_narrow(element) ? element : NULL;
    if (!call->narrow)
        return onnx_cast(call, tensor, element->dtype);
    if (!dtype_is_float(element->dtype))
        return wrap_integer(call, tensor, element);
    Node *exact = onnx_cast(call, tensor, DTYPE_FLOAT(64));
    return onnx_cast(call, (element->mantissa_bits ? round_float : round_to_power)(call, exact, element),
                     element->dtype);
}

static const OnnxElement *target_type(OnnxCall *call) {
    const OnnxElement *element = onnx_element_type(call, "to");
    if (!element)
        ONNX_FAIL(call, "it needs the attribute 'to'");
    return element;
}

static Node *translate_cast(OnnxCall *call) {
    return onnx_convert(call, onnx_input(call, "input"), target_type(call));
}

static Node *translate_cast_like(OnnxCall *call) {
    OnnxValue target = onnx_value(call, "target_type");
    const OnnxElement *element = target.stored ? target.stored->element : target.narrow;
    if (element && !dtype_is_void(element->dtype))
        return onnx_convert(call, onnx_input(call, "input"), element);
    call->narrow = NULL;
    return onnx_cast(call, onnx_input(call, "input"), tensor_dtype(onnx_tensor(call, target)));
}

static Node *translate_bit_cast(OnnxCall *call) {
    const OnnxElement *element = target_type(call);
    if (call->narrow || onnx_element_is_narrow(element))
        ONNX_FAIL(call, "the bits of %s cannot be reinterpreted", (call->narrow ? call->narrow : element)->name);
    return R("reinterpret", onnx_input(call, "input"), DTYPE(element->dtype));
}

const OnnxOperator ONNX_CAST_OPERATORS[] = {
    {"BitCast", 1, "input; to", translate_bit_cast, NULL},
    {"Cast", 6, "input; to, saturate, round_mode", translate_cast, NULL},
    {"CastLike", 1, "input, target_type; saturate, round_mode", translate_cast_like, NULL},
    {0},
};
