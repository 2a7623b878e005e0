/* Floating-point arithmetic and conversions. An approximate instruction gives the nearest value, which its error
 * bound allows. Narrow types are computed in double and rounded once more; for these operations that changes nothing.
 */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/thread.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

static float single_from(uint64_t bits) {
    float value;
    return *(float *)memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
}

static uint64_t single_bits(float value) {
    uint32_t bits;
    return isnan(value) ? 0x7fffffff : *(uint32_t *)memcpy(&bits, &value, sizeof bits);
}

static double flushed(double value, Type type, bool flushes) {
    if (!flushes)
        return value;
    double least = type.bits == 64 ? DBL_MIN : type.bits == 16 && type.kind == CLASS_FLOAT ? 0x1p-14 : FLT_MIN;
    return fabs(value) < least ? copysign(0, value) : value;
}

static double half_from(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits & 0x8000 ? -size : size;
}

double float_decode(uint64_t bits, Type type, bool flushes) {
    double value;
    if (type.bits == 64)
        memcpy(&value, &bits, sizeof value);
    else if (type.bits == 32 || type.kind == CLASS_BFLOAT)
        value = single_from(bits << (32 - type.bits));
    else
        value = half_from(bits);
    return flushed(value, type, flushes);
}

/* A 16-bit float with `fraction_bits` after the point. */
static uint64_t narrow_bits(double value, int fraction_bits) {
    int bias = (1 << (14 - fraction_bits)) - 1, mode = fegetround();
    uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
    if (!isfinite(value))
        return isnan(value) ? 0x7fff : sign | infinity;
    int exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
    uint64_t bits = (uint64_t)fabs(nearbyint(ldexp(value, fraction_bits - exponent))) +
                    ((uint64_t)(exponent + bias - 1) << fraction_bits);
    bool overflows = mode == FE_TONEAREST || mode == (sign ? FE_DOWNWARD : FE_UPWARD);
    return sign | (bits < infinity ? bits : overflows ? infinity : infinity - 1);
}

uint64_t float_encode(double value, Type type, bool flushes) {
    uint64_t bits;
    if (type.bits == 64)
        memcpy(&bits, &value, sizeof bits);
    else
        bits = type.bits == 32 ? single_bits((float)value) : narrow_bits(value, type.kind == CLASS_FLOAT ? 10 : 7);
    return flushes ? float_encode(float_decode(bits, type, true), type, false) : bits;
}

static void set_rounding(const Instruction *instruction, int mode) {
    if (instruction->rounding != FE_TONEAREST)
        fesetround(mode);
}

static uint64_t encode_result(const Instruction *instruction, double value) {
    if (instruction->saturates)
        value = value > 1 ? 1 : value > 0 ? value : 0;
    return float_encode(value, instruction->type, instruction->flushes);
}

#define OPERATION_NAMES "add sub mul div min max copysign fma mad abs neg rcp sqrt rsqrt sin cos lg2 ex2 tanh"
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, COPY_SIGN, FUSED, MAD, ABSOLUTE, NEGATE, RECIPROCAL };
enum { ROOT = RECIPROCAL + 1, RECIPROCAL_ROOT, SINE, COSINE, LOGARITHM, POWER, TANH };

/* With `mode` (.NaN) a NaN wins, and otherwise it loses. -0 is below +0. */
static double extreme(const Instruction *instruction, double a, double b) {
    if (isnan(a) || isnan(b))
        return instruction->mode ? NAN : isnan(a) ? b : a;
    bool is_less = a < b || (a == b && signbit(a));
    return is_less == (instruction->variant == MINIMUM) ? a : b;
}

static double compute(const Instruction *instruction, double a, double b, double c) {
    switch (instruction->variant) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MINIMUM:
    case MAXIMUM: return extreme(instruction, a, b);
    case COPY_SIGN: return copysign(b, a);
    case FUSED:
    case MAD: return instruction->type.bits == 32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
    case ABSOLUTE: return fabs(a);
    case NEGATE: return -a;
    case RECIPROCAL: return 1 / a;
    case ROOT: return sqrt(a);
    case RECIPROCAL_ROOT: return 1 / sqrt(a);
    case SINE: return sin(a);
    case COSINE: return cos(a);
    case LOGARITHM: return log2(a);
    case POWER: return exp2(a);
    default: return tanh(a);
    }
}

HANDLER(run_arithmetic) {
    uint64_t result = 0;
    set_rounding(instruction, instruction->rounding);
    for (int shift = 0; shift <= 16 * instruction->type.is_pair; shift += 16) {
        double values[3] = {0};
        for (int i = 1; i < instruction->count; i++)
            values[i - 1] = float_decode(SLOT(i) >> shift, instruction->type, instruction->flushes);
        result |= encode_result(instruction, compute(instruction, values[0], values[1], values[2])) << shift;
    }
    SLOT(0) = result;
    set_rounding(instruction, FE_TONEAREST);
    return instruction + 1;
}

/* Most of the time goes to these. */
#define SINGLE(position) single_from(SLOT(position))
COMPUTES(run_single_add, single_bits(SINGLE(1) + SINGLE(2)))
COMPUTES(run_single_multiply, single_bits(SINGLE(1) * SINGLE(2)))
COMPUTES(run_single_fused, single_bits(fmaf(SINGLE(1), SINGLE(2), SINGLE(3))))

/* A long double holds every 64-bit integer. */
static long double integer_value(uint64_t bits, Type type) {
    return type.kind == CLASS_SIGNED ? (long double)(int64_t)extend(bits, type) : (long double)extend(bits, type);
}

static uint64_t saturated(long double value, Type type) {
    uint64_t greatest = low_bits(UINT64_MAX, type.bits - (type.kind == CLASS_SIGNED));
    uint64_t least = type.kind == CLASS_SIGNED ? ~greatest : 0;
    if (value >= (long double)greatest || value <= (long double)(int64_t)least)
        return value > 0 ? greatest : least;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

/* `mode` is set if the value is rounded to an integer. */
static uint64_t convert(const Instruction *instruction, uint64_t bits) {
    Type to = instruction->type, from = instruction->source;
    if (!type_is_float(from)) {
        long double exact = integer_value(bits, from);
        if (!type_is_float(to))
            return saturated(exact, to);
        return encode_result(instruction, to.bits == 32 ? (double)(float)exact : (double)exact);
    }
    double value = float_decode(bits, from, instruction->flushes && from.bits == 32);
    if (instruction->mode)
        value = nearbyint(value);
    if (type_is_float(to))
        return encode_result(instruction, value);
    /* NaN gives 0, except that a 64-bit source or result gives only the top bit. */
    if (isnan(value))
        return from.bits == 64 || to.bits == 64 ? extend((uint64_t)1 << (to.bits - 1), to) : 0;
    return saturated(value, to);
}

HANDLER(run_convert) {
    set_rounding(instruction, instruction->rounding);
    uint64_t result = convert(instruction, SLOT(1));
    SLOT(0) = instruction->type.is_pair ? result << 16 | convert(instruction, SLOT(2)) : result;
    set_rounding(instruction, FE_TONEAREST);
    return instruction + 1;
}

COMPUTES(run_convert_integer, extend(extend(SLOT(1), instruction->source), instruction->type))

static void take_modifiers(Statement *statement) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    Instruction *instruction = statement->instruction;
    int rounding = statement_take(statement, "rn rz rm rp rni rzi rmi rpi");
    instruction->rounding = modes[rounding < 0 ? 0 : rounding % 4];
    instruction->mode = rounding >= 4 || statement_has(statement, "NaN");
    instruction->flushes = statement_has(statement, "ftz");
    instruction->saturates = statement_has(statement, "sat");
    statement_has(statement, "approx full");
}

Handler *decode_float(Statement *statement) {
    Instruction *instruction = statement->instruction;
    Type type = instruction->type;
    if (statement_is(statement, "cvt") && instruction->source.bits && instruction->count == 2 + type.is_pair) {
        take_modifiers(statement);
        bool is_plain = !type_is_float(type) && !type_is_float(instruction->source) && !instruction->saturates;
        return is_plain ? run_convert_integer : run_convert;
    }
    int operation = word_position(OPERATION_NAMES, statement->opcode);
    int operands = operation >= ABSOLUTE ? 2 : operation >= FUSED ? 4 : 3;
    if (operation < 0 || !type_is_float(type) || instruction->count != operands)
        return NULL;
    take_modifiers(statement);
    instruction->variant = (uint8_t)operation;
    if (type.bits != 32 || instruction->rounding != FE_TONEAREST || instruction->flushes || instruction->saturates)
        return run_arithmetic;
    switch (operation) {
    case ADD: return run_single_add;
    case MULTIPLY: return run_single_multiply;
    case FUSED: return run_single_fused;
    default: return run_arithmetic;
    }
}
