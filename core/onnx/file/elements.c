/* The table of element types, by their numbers in onnx.proto. */
#include "core/onnx/file/elements.h"

#include <math.h>

#define PLAIN(name, code, width) {name, {code, width, 1}, .bits = width}
#define NARROW_INTEGER(name, code, width) {name, {code, 8, 1}, .bits = width}
#define NARROW_FLOAT(name, width, ...) {name, {TYPE_FLOAT, 32, 1}, width, __VA_ARGS__}

static const OnnxElement ELEMENTS[] = {
    [0] = {.name = "an unknown type"},
    [1] = PLAIN("float32", TYPE_FLOAT, 32),
    [2] = PLAIN("uint8", TYPE_UINT, 8),
    [3] = PLAIN("int8", TYPE_INT, 8),
    [4] = PLAIN("uint16", TYPE_UINT, 16),
    [5] = PLAIN("int16", TYPE_INT, 16),
    [6] = PLAIN("int32", TYPE_INT, 32),
    [7] = PLAIN("int64", TYPE_INT, 64),
    [8] = {.name = "string"},
    [9] = PLAIN("bool", TYPE_BOOL, 8),
    [10] = PLAIN("float16", TYPE_FLOAT, 16),
    [11] = PLAIN("float64", TYPE_FLOAT, 64),
    [12] = PLAIN("uint32", TYPE_UINT, 32),
    [13] = PLAIN("uint64", TYPE_UINT, 64),
    [14] = {.name = "complex64"},
    [15] = {.name = "complex128"},
    [16] = PLAIN("bfloat16", TYPE_BFLOAT, 16),
    [17] = NARROW_FLOAT("float8e4m3fn", 8, 4, 3, 7, SPECIALS_HIGHEST_CODE),
    [18] = NARROW_FLOAT("float8e4m3fnuz", 8, 4, 3, 8, SPECIALS_NEGATIVE_ZERO),
    [19] = NARROW_FLOAT("float8e5m2", 8, 5, 2, 15, SPECIALS_IEEE),
    [20] = NARROW_FLOAT("float8e5m2fnuz", 8, 5, 2, 16, SPECIALS_NEGATIVE_ZERO),
    [21] = NARROW_INTEGER("uint4", TYPE_UINT, 4),
    [22] = NARROW_INTEGER("int4", TYPE_INT, 4),
    [23] = NARROW_FLOAT("float4e2m1", 4, 2, 1, 1, SPECIALS_NONE),
    [24] = NARROW_FLOAT("float8e8m0", 8, 8, 0, 127, SPECIALS_HIGHEST_CODE),
    [25] = NARROW_INTEGER("uint2", TYPE_UINT, 2),
    [26] = NARROW_INTEGER("int2", TYPE_INT, 2),
    [27] = {.name = "float6e2m3"},
    [28] = {.name = "float6e3m2"},
};

const OnnxElement *onnx_element(int64_t code) {
    return &ELEMENTS[code > 0 && code < (int64_t)COUNT_OF(ELEMENTS) ? code : 0];
}

double onnx_element_decode(const OnnxElement *element, unsigned code) {
    unsigned sign_bit = 1U << (element->exponent_bits + element->mantissa_bits), one = 1U << element->mantissa_bits;
    unsigned magnitude = code % sign_bit, exponent = magnitude / one, mantissa = magnitude % one;
    double sign = code & sign_bit ? -1 : 1;
    if (element->specials == SPECIALS_IEEE && exponent == (1U << element->exponent_bits) - 1)
        return mantissa ? NAN : sign * INFINITY;
    if ((element->specials == SPECIALS_HIGHEST_CODE && magnitude == sign_bit - 1) ||
        (element->specials == SPECIALS_NEGATIVE_ZERO && code == sign_bit))
        return NAN;
    bool is_subnormal = !exponent && element->mantissa_bits;
    int scale = (is_subnormal ? 1 : (int)exponent) - element->bias - element->mantissa_bits;
    return sign * ldexp(is_subnormal ? mantissa : one + mantissa, scale);
}
