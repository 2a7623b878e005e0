/* Each operation is a plain loop over 64-bit lanes, and then a second loop that brings them into the result's dtype. */
#include "core/arithmetic/evaluator/lanes.h"

#include "core/arithmetic/float16.h"
#include "core/ir/intrinsic.h"
#include "core/support/integer.h"

#include <math.h>
#include <string.h>

#define EACH(statement)                  \
    for (size_t i = 0; i < count; i++) { \
        statement;                       \
    }

/* Bits and values. A NaN is moved by hand, as the hardware's conversion would alter a signalling one. */

static inline Lane float32_decode(uint32_t bits) {
    uint64_t nan = (uint64_t)(bits >> 31) << 63 | 0x7FFULL << 52 | (uint64_t)(bits & 0x7FFFFF) << 29;
    uint64_t number = (Lane){.real = (Float32){.bits = bits}.real}.bits;
    return (Lane){.bits = (bits & 0x7FFFFFFF) > 0x7F800000 ? nan : number};
}

static inline uint32_t float32_encode(Lane value) {
    if (isnan(value.real))
        return (uint32_t)(value.bits >> 63) << 31 | 0x7F800000 | (uint32_t)(value.bits >> 29 & 0x7FFFFF);
    return (Float32){(float)value.real}.bits;
}

/* As `dtype_wrap` for an integer of under 64 bits, in a form that a loop can take a vector at a time. */
static inline uint64_t extend(DataType dtype, uint64_t bits) {
    uint64_t mask = UINT64_MAX >> (64 - dtype.bits), sign = dtype.code == TYPE_INT ? mask / 2 + 1 : 0;
    return ((bits & mask) ^ sign) - sign;
}

static inline Lane decode(DataType dtype, uint64_t bits) {
    if (dtype.bits == 64)
        return (Lane){.bits = bits};
    if (!dtype_is_float(dtype))
        return (Lane){.bits = dtype.code == TYPE_BOOL ? bits != 0 : extend(dtype, bits)};
    if (dtype.bits == 32)
        return float32_decode((uint32_t)bits);
    return float32_decode(dtype.code == TYPE_BFLOAT ? bfloat16_widen((uint16_t)bits) : float16_widen((uint16_t)bits));
}

static inline uint64_t encode(DataType dtype, Lane value) {
    if (dtype.bits == 64 || !dtype_is_float(dtype))
        return value.bits & UINT64_MAX >> (64 - dtype.bits);
    uint32_t bits = float32_encode(value);
    return dtype.bits == 32 ? bits : dtype.code == TYPE_BFLOAT ? bfloat16_narrow(bits) : float16_narrow(bits);
}

static inline void load_sized(DataType dtype, size_t size, Lane *values, const char *array, const Lane *offsets,
                              size_t count) {
    uint64_t *lanes = &values->bits;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, array + offsets[i].bits * size, size);
        lanes[i] = bits;
    }
    EACH(lanes[i] = decode(dtype, lanes[i]).bits)
}

static inline void store_sized(DataType dtype, size_t size, const Lane *values, char *array, const Lane *offsets,
                               size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = encode(dtype, values[i]);
        memcpy(array + offsets[i].bits * size, &bits, size);
    }
}

/* Calls the function with a constant size, and with a constant dtype for the commonest. */
#define BY_SIZE(function, dtype, ...)              \
    if (dtype_equal(dtype, DTYPE_FLOAT(32)))       \
        function(DTYPE_FLOAT(32), 4, __VA_ARGS__); \
    else if ((dtype).bits == 8)                    \
        function(dtype, 1, __VA_ARGS__);           \
    else if ((dtype).bits == 16)                   \
        function(dtype, 2, __VA_ARGS__);           \
    else if ((dtype).bits == 32)                   \
        function(dtype, 4, __VA_ARGS__);           \
    else                                           \
        function(dtype, 8, __VA_ARGS__)

ANY_WIDTH void lanes_load(DataType dtype, Lane *values, const char *array, const Lane *offsets, size_t count) {
    BY_SIZE(load_sized, dtype, values, array, offsets, count);
}

ANY_WIDTH void lanes_store(DataType dtype, const Lane *values, char *array, const Lane *offsets, size_t count) {
    BY_SIZE(store_sized, dtype, values, array, offsets, count);
}

/* Into the dtype */

/* Machines disagree on the sign and payload of a NaN that they compute. */
static inline double one_nan(double value) {
    return value == value ? value : (double)NAN;
}

static double round_to_half(DataType dtype, Lane value) {
    bool is_float32 = (double)(float)value.real == value.real;
    return is_float32 ? decode(dtype, encode(dtype, value)).real : dtype_round(dtype, value.real);
}

static void narrow(DataType dtype, Lane *values, size_t count) {
    /* GCC does not vectorize a loop that updates unions in place. */
    uint64_t *bits = &values->bits;
    double *reals = &values->real;
    if (dtype.code == TYPE_BOOL)
        EACH(bits[i] = bits[i] != 0)
    else if (!dtype_is_float(dtype) && dtype.bits < 64)
        EACH(bits[i] = extend(dtype, bits[i]))
    else if (dtype_is_float(dtype) && dtype.bits == 64)
        EACH(reals[i] = one_nan(reals[i]))
    else if (dtype.bits == 32)
        EACH(reals[i] = one_nan((float)reals[i]))
    else if (dtype.bits == 16)
        EACH(values[i].real = one_nan(round_to_half(dtype, values[i])))
}

static Lane saturate(DataType dtype, double value) {
    uint64_t highest = UINT64_MAX >> (64 - dtype.bits + (dtype.code == TYPE_INT));
    Lane lowest = {.bits = dtype.code == TYPE_INT ? ~highest : 0};
    if (isnan(value))
        return (Lane){0};
    if (value >= (double)highest)
        return (Lane){.bits = highest};
    if (value <= (double)lowest.integer)
        return lowest;
    return value < 0 ? (Lane){.integer = (int64_t)value} : (Lane){.bits = (uint64_t)value};
}

static void cast(DataType from, DataType to, Lane *restrict out, const Lane *restrict a, size_t count) {
    bool is_unsigned = from.code == TYPE_UINT;
    if (dtype_is_float(from) == dtype_is_float(to))
        EACH(out[i].bits = a[i].bits)
    else if (to.code == TYPE_BOOL)
        EACH(out[i].bits = a[i].real != 0)
    else if (dtype_is_float(from))
        EACH(out[i] = saturate(to, a[i].real))
    else if (to.bits == 32) /* By way of double it would round twice. */
        EACH(out[i].real = is_unsigned ? (float)a[i].bits : (float)a[i].integer)
    else
        EACH(out[i].real = is_unsigned ? (double)a[i].bits : (double)a[i].integer)
}

/* Integers */

static inline uint64_t divide(NodeKind kind, bool is_unsigned, Lane a, Lane b) {
    bool wants_quotient = kind == NODE_DIVIDE || kind == NODE_FLOOR_DIVIDE;
    if (!b.bits)
        return 0;
    if (is_unsigned)
        return wants_quotient ? a.bits / b.bits : a.bits % b.bits;
    if (b.integer == -1)
        return wants_quotient ? -a.bits : 0;
    if (kind == NODE_DIVIDE || kind == NODE_REMAINDER)
        return (uint64_t)(wants_quotient ? a.integer / b.integer : a.integer % b.integer);
    return (uint64_t)(wants_quotient ? integer_floor_divide(a.integer, b.integer)
                                     : integer_floor_modulo(a.integer, b.integer));
}

/* Indices into packed weights are mostly divided by one power of two, and a shift or a mask is many times quicker. */
static bool divide_by_power_of_two(NodeKind kind, DataType dtype, Lane *restrict out, const Lane *restrict a,
                                   const Lane *restrict b, size_t count) {
    uint64_t divisor = count ? b->bits : 0, differences = 0;
    EACH(differences |= b[i].bits ^ divisor)
    bool floors = kind == NODE_FLOOR_DIVIDE || kind == NODE_FLOOR_MODULO;
    if (!floors || dtype.code != TYPE_INT || differences || (int64_t)divisor <= 0 || divisor & (divisor - 1))
        return false;
    int shift = __builtin_ctzll(divisor);
    if (kind == NODE_FLOOR_DIVIDE)
        EACH(out[i].integer = a[i].integer >> shift)
    else
        EACH(out[i].bits = a[i].bits & (divisor - 1))
    return true;
}

static void integer_binary(NodeKind kind, DataType dtype, Lane *restrict out, const Lane *restrict a,
                           const Lane *restrict b, size_t count) {
    /* With the sign flipped, signed values compare as unsigned ones. */
    uint64_t flip = dtype.code == TYPE_INT ? 1ULL << 63 : 0;
    switch (kind) {
    case NODE_ADD: EACH(out[i].bits = a[i].bits + b[i].bits) break;
    case NODE_SUBTRACT: EACH(out[i].bits = a[i].bits - b[i].bits) break;
    case NODE_MULTIPLY: EACH(out[i].bits = a[i].bits * b[i].bits) break;
    case NODE_MINIMUM: EACH(out[i].bits = (a[i].bits ^ flip) < (b[i].bits ^ flip) ? a[i].bits : b[i].bits) break;
    case NODE_MAXIMUM: EACH(out[i].bits = (a[i].bits ^ flip) > (b[i].bits ^ flip) ? a[i].bits : b[i].bits) break;
    case NODE_EQUAL: EACH(out[i].bits = a[i].bits == b[i].bits) break;
    case NODE_NOT_EQUAL: EACH(out[i].bits = a[i].bits != b[i].bits) break;
    case NODE_LESS: EACH(out[i].bits = (a[i].bits ^ flip) < (b[i].bits ^ flip)) break;
    case NODE_LESS_EQUAL: EACH(out[i].bits = (a[i].bits ^ flip) <= (b[i].bits ^ flip)) break;
    case NODE_GREATER: EACH(out[i].bits = (a[i].bits ^ flip) > (b[i].bits ^ flip)) break;
    case NODE_GREATER_EQUAL: EACH(out[i].bits = (a[i].bits ^ flip) >= (b[i].bits ^ flip)) break;
    default:
        if (!divide_by_power_of_two(kind, dtype, out, a, b, count))
            EACH(out[i].bits = divide(kind, !flip, a[i], b[i]))
        break;
    }
}

static uint64_t integer_power(DataType dtype, Lane base, Lane exponent) {
    if (dtype.code == TYPE_INT && exponent.integer < 0 && base.integer != 1 && base.integer != -1)
        return 0;
    uint64_t result = 1;
    for (; exponent.bits; exponent.bits >>= 1, base.bits *= base.bits)
        result *= exponent.bits & 1 ? base.bits : 1;
    return result;
}

static uint64_t shift_right(DataType dtype, Lane value, Lane distance) {
    uint64_t fill = dtype.code == TYPE_INT && value.integer < 0 ? UINT64_MAX : 0;
    return (distance.bits < dtype.bits ? (value.bits ^ fill) >> distance.bits : 0) ^ fill;
}

static uint64_t leading_zeros(DataType dtype, Lane value) {
    return value.bits ? (uint64_t)__builtin_clzll(value.bits << (64 - dtype.bits)) : dtype.bits;
}

static void integer_intrinsic(Intrinsic intrinsic, DataType dtype, Lane *restrict out, const Lane *const in[3],
                              size_t count) {
    const Lane *a = in[0], *b = in[1], *c = in[2];
    switch (intrinsic) {
    case INTRINSIC_ABS: EACH(out[i].bits = dtype.code == TYPE_INT && a[i].integer < 0 ? -a[i].bits : a[i].bits) break;
    case INTRINSIC_NEGATE: EACH(out[i].bits = -a[i].bits) break;
    case INTRINSIC_POW: EACH(out[i].bits = integer_power(dtype, a[i], b[i])) break;
    case INTRINSIC_FMOD: integer_binary(NODE_REMAINDER, dtype, out, a, b, count); break;
    case INTRINSIC_MULTIPLY_ADD: EACH(out[i].bits = a[i].bits * b[i].bits + c[i].bits) break;
    case INTRINSIC_IS_NAN: EACH(out[i].bits = 0) break;
    case INTRINSIC_BITWISE_AND: EACH(out[i].bits = a[i].bits & b[i].bits) break;
    case INTRINSIC_BITWISE_OR: EACH(out[i].bits = a[i].bits | b[i].bits) break;
    case INTRINSIC_BITWISE_XOR: EACH(out[i].bits = a[i].bits ^ b[i].bits) break;
    case INTRINSIC_BITWISE_NOT: EACH(out[i].bits = dtype.code == TYPE_BOOL ? !a[i].bits : ~a[i].bits) break;
    case INTRINSIC_SHIFT_LEFT: EACH(out[i].bits = b[i].bits < dtype.bits ? a[i].bits << b[i].bits : 0) break;
    case INTRINSIC_SHIFT_RIGHT: EACH(out[i].bits = shift_right(dtype, a[i], b[i])) break;
    case INTRINSIC_POPCOUNT: EACH(out[i].integer = __builtin_popcountll(encode(dtype, a[i]))) break;
    case INTRINSIC_COUNT_LEADING_ZEROS: EACH(out[i].bits = leading_zeros(dtype, a[i])) break;
    default: EACH(out[i] = a[i]) break; /* The roundings, and LIKELY. */
    }
}

/* Floats. A double holds over twice the digits of any narrower float, so rounding twice changes no basic operation. */

static double floor_modulo(double a, double b) {
    double remainder = fmod(a, b);
    return remainder == 0 ? copysign(0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* A NaN in either operand is passed on. */
static inline double pick(bool takes_first, double first, double second) {
    return takes_first || first != first ? first : second;
}

static void float_binary(NodeKind kind, DataType dtype, Lane *restrict out, const Lane *restrict a,
                         const Lane *restrict b, size_t count) {
    switch (kind) {
    case NODE_ADD: EACH(out[i].real = a[i].real + b[i].real) break;
    case NODE_SUBTRACT: EACH(out[i].real = a[i].real - b[i].real) break;
    case NODE_MULTIPLY: EACH(out[i].real = a[i].real * b[i].real) break;
    case NODE_DIVIDE: EACH(out[i].real = a[i].real / b[i].real) break;
    case NODE_REMAINDER: EACH(out[i].real = fmod(a[i].real, b[i].real)) break;
    case NODE_FLOOR_DIVIDE: EACH(out[i].real = floor(dtype_round(dtype, a[i].real / b[i].real))) break;
    case NODE_FLOOR_MODULO: EACH(out[i].real = floor_modulo(a[i].real, b[i].real)) break;
    case NODE_MINIMUM: EACH(out[i].real = pick(a[i].real < b[i].real, a[i].real, b[i].real)) break;
    case NODE_MAXIMUM: EACH(out[i].real = pick(a[i].real > b[i].real, a[i].real, b[i].real)) break;
    case NODE_EQUAL: EACH(out[i].bits = a[i].real == b[i].real) break;
    case NODE_NOT_EQUAL: EACH(out[i].bits = a[i].real != b[i].real) break;
    case NODE_LESS: EACH(out[i].bits = a[i].real < b[i].real) break;
    case NODE_LESS_EQUAL: EACH(out[i].bits = a[i].real <= b[i].real) break;
    case NODE_GREATER: EACH(out[i].bits = a[i].real > b[i].real) break;
    default: EACH(out[i].bits = a[i].real >= b[i].real) break;
    }
}

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

/* libm picks its double functions by the CPU, and they differ in the last place. The extra digits hide that. */
static long double (*const FUNCTIONS[INTRINSIC_COUNT])(long double) = {
    [INTRINSIC_SIGMOID] = sigmoid, [INTRINSIC_ERF] = erfl,     [INTRINSIC_EXP] = expl,   [INTRINSIC_EXP2] = exp2l,
    [INTRINSIC_EXP10] = exp10l,    [INTRINSIC_EXPM1] = expm1l, [INTRINSIC_LOG] = logl,   [INTRINSIC_LOG2] = log2l,
    [INTRINSIC_LOG10] = log10l,    [INTRINSIC_LOG1P] = log1pl, [INTRINSIC_SIN] = sinl,   [INTRINSIC_COS] = cosl,
    [INTRINSIC_TAN] = tanl,        [INTRINSIC_ASIN] = asinl,   [INTRINSIC_ACOS] = acosl, [INTRINSIC_ATAN] = atanl,
    [INTRINSIC_SINH] = sinhl,      [INTRINSIC_COSH] = coshl,   [INTRINSIC_TANH] = tanhl, [INTRINSIC_ASINH] = asinhl,
    [INTRINSIC_ACOSH] = acoshl,    [INTRINSIC_ATANH] = atanhl,
};

static double next_after(DataType dtype, Lane from, Lane toward) {
    if (!islessgreater(from.real, toward.real))
        return isnan(from.real) ? from.real : toward.real;
    if (from.real == 0)
        return copysign(decode(dtype, 1).real, toward.real);
    bool grows = (toward.real > from.real) == (from.real > 0);
    return decode(dtype, encode(dtype, from) + (grows ? 1 : UINT64_MAX)).real;
}

static void float_intrinsic(Intrinsic intrinsic, DataType dtype, Lane *restrict out, const Lane *const in[3],
                            size_t count) {
    const Lane *a = in[0], *b = in[1], *c = in[2];
    switch (intrinsic) {
    case INTRINSIC_ABS: EACH(out[i].real = fabs(a[i].real)) break;
    case INTRINSIC_NEGATE: EACH(out[i].real = -a[i].real) break;
    case INTRINSIC_FLOOR: EACH(out[i].real = floor(a[i].real)) break;
    case INTRINSIC_CEIL: EACH(out[i].real = ceil(a[i].real)) break;
    case INTRINSIC_TRUNC: EACH(out[i].real = trunc(a[i].real)) break;
    case INTRINSIC_ROUND:
    case INTRINSIC_NEARBYINT: EACH(out[i].real = rint(a[i].real)) break;
    case INTRINSIC_SQRT: EACH(out[i].real = sqrt(a[i].real)) break;
    case INTRINSIC_RSQRT: EACH(out[i].real = 1 / sqrt(a[i].real)) break;
    case INTRINSIC_POW: EACH(out[i].real = (double)powl(a[i].real, b[i].real)) break;
    case INTRINSIC_FMOD: float_binary(NODE_REMAINDER, dtype, out, a, b, count); break;
    case INTRINSIC_ATAN2: EACH(out[i].real = (double)atan2l(a[i].real, b[i].real)) break;
    case INTRINSIC_HYPOT: EACH(out[i].real = (double)hypotl(a[i].real, b[i].real)) break;
    case INTRINSIC_COPYSIGN: EACH(out[i].real = copysign(a[i].real, b[i].real)) break;
    case INTRINSIC_NEXTAFTER: EACH(out[i].real = next_after(dtype, a[i], b[i])) break;
    case INTRINSIC_LDEXP: EACH(out[i].real = ldexp(a[i].real, (int)saturate(DTYPE_INT(32), b[i].real).integer)) break;
    case INTRINSIC_MULTIPLY_ADD: EACH(out[i].real = fma(a[i].real, b[i].real, c[i].real)) break;
    case INTRINSIC_IS_NAN: EACH(out[i].bits = isnan(a[i].real) != 0) break;
    default: EACH(out[i].real = FUNCTIONS[intrinsic] ? (double)FUNCTIONS[intrinsic](a[i].real) : a[i].real) break;
    }
}

static void choose(Lane *restrict out, const Lane *restrict condition, const Lane *restrict then,
                   const Lane *restrict otherwise, size_t count){
    EACH(out[i].bits = (then[i].bits & -condition[i].bits) | (otherwise[i].bits & (condition[i].bits - 1)))}

ANY_WIDTH void lanes_compute(const Operation *operation, Lane *result,
                             const Lane *const operands[MOST_LANEWISE_OPERANDS], size_t count) {
    DataType from = operation->operand, to = operation->result;
    const Lane *a = operands[FIRST_OPERAND], *b = operands[SECOND_OPERAND];
    switch (operation->kind) {
    case NODE_SELECT: choose(result, a, b, operands[THIRD_OPERAND], count); return;
    case NODE_NOT: EACH(result[i].bits = a[i].bits ^ 1) return;
    case NODE_CAST: cast(from, to, result, a, count); break;
    case NODE_INTRINSIC:
        if (operation->value == INTRINSIC_REINTERPRET) {
            EACH(result[i].bits = decode(to, encode(from, a[i])).bits)
            return;
        }
        if (dtype_is_float(from))
            float_intrinsic((Intrinsic)operation->value, from, result, operands, count);
        else
            integer_intrinsic((Intrinsic)operation->value, from, result, operands, count);
        break;
    default:
        if (dtype_is_float(from))
            float_binary(operation->kind, from, result, a, b, count);
        else
            integer_binary(operation->kind, from, result, a, b, count);
        break;
    }
    narrow(to, result, count);
}
