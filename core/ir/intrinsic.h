/* The built-in functions that every target computes. Any other `T.name(...)` is an OPAQUE node. */
#ifndef TENON_CORE_IR_INTRINSIC_H
#define TENON_CORE_IR_INTRINSIC_H

#include <stdbool.h>

/* Each intrinsic is in one class. Test it with `intrinsic_is_in`, against a class or a union of them. */
typedef enum {
    INTRINSICS_ARITHMETIC = 1 << 0,
    INTRINSICS_ROUNDING = 1 << 1, /* To a whole number. */
    INTRINSICS_MATH = 1 << 2,     /* The other functions of C's math library, and their like. */
    INTRINSICS_INTEGER_DOT = 1 << 3,
    INTRINSICS_FLOAT_DOT = 1 << 4,
    INTRINSICS_BITWISE = 1 << 5,
    INTRINSICS_OTHER = 1 << 6,

    INTRINSICS_DOT = INTRINSICS_INTEGER_DOT | INTRINSICS_FLOAT_DOT,
} IntrinsicClass;

/* X(intrinsic, name in scripts, arguments, class). Unless a row says otherwise, it works lane by lane, and its
 * arguments and result have one dtype. */
// clang-format off
#define INTRINSICS(X)                                                                                                  \
    X(ABS, "fabs", 1, ARITHMETIC) /* integers too */                                                                   \
    X(NEGATE, "negate", 1, ARITHMETIC) /* flips a float's sign, a zero's too */                                        \
    X(FLOOR, "floor", 1, ROUNDING)                                                                                     \
    X(CEIL, "ceil", 1, ROUNDING)                                                                                       \
    X(TRUNC, "trunc", 1, ROUNDING)                                                                                     \
    X(ROUND, "round", 1, ROUNDING)                                                                                     \
    X(NEARBYINT, "nearbyint", 1, ROUNDING) /* both send ties to even */                                                \
    X(SQRT, "sqrt", 1, MATH)                                                                                           \
    X(RSQRT, "rsqrt", 1, MATH)                                                                                         \
    X(SIGMOID, "sigmoid", 1, MATH)                                                                                     \
    X(ERF, "erf", 1, MATH)                                                                                             \
    X(EXP, "exp", 1, MATH)                                                                                             \
    X(EXP2, "exp2", 1, MATH)                                                                                           \
    X(EXP10, "exp10", 1, MATH)                                                                                         \
    X(EXPM1, "expm1", 1, MATH)                                                                                         \
    X(LOG, "log", 1, MATH)                                                                                             \
    X(LOG2, "log2", 1, MATH)                                                                                           \
    X(LOG10, "log10", 1, MATH)                                                                                         \
    X(LOG1P, "log1p", 1, MATH)                                                                                         \
    X(SIN, "sin", 1, MATH)                                                                                             \
    X(COS, "cos", 1, MATH)                                                                                             \
    X(TAN, "tan", 1, MATH)                                                                                             \
    X(ASIN, "asin", 1, MATH)                                                                                           \
    X(ACOS, "acos", 1, MATH)                                                                                           \
    X(ATAN, "atan", 1, MATH)                                                                                           \
    X(SINH, "sinh", 1, MATH)                                                                                           \
    X(COSH, "cosh", 1, MATH)                                                                                           \
    X(TANH, "tanh", 1, MATH)                                                                                           \
    X(ASINH, "asinh", 1, MATH)                                                                                         \
    X(ACOSH, "acosh", 1, MATH)                                                                                         \
    X(ATANH, "atanh", 1, MATH)                                                                                         \
    X(POW, "pow", 2, MATH) /* integers too */                                                                          \
    X(FMOD, "fmod", 2, MATH)                                                                                           \
    X(ATAN2, "atan2", 2, MATH)                                                                                         \
    X(HYPOT, "hypot", 2, MATH)                                                                                         \
    X(COPYSIGN, "copysign", 2, MATH)                                                                                   \
    X(NEXTAFTER, "nextafter", 2, MATH)                                                                                 \
    X(LDEXP, "ldexp", 2, MATH)                                                                                         \
    X(MULTIPLY_ADD, "fma", 3, ARITHMETIC) /* a * b + c, fused where the machine can */                                 \
    X(DOT_BYTES, "dot_bytes", 3, INTEGER_DOT) /* int32: c + the unsigned bytes of a dotted with the signed of b */     \
    X(DOT_SIGNED_BYTES, "dot_signed_bytes", 3, INTEGER_DOT) /* the same with signed bytes in both */                   \
    X(DOT_SHORTS, "dot_shorts", 3, INTEGER_DOT) /* the same with the two int16 of each */                              \
    X(DOT_BYTE_PAIRS, "dot_byte_pairs", 3, INTEGER_DOT) /* DOT_BYTES in each int16; a pair's sum saturates */          \
    X(DOT_BFLOATS, "dot_bfloats", 3, FLOAT_DOT) /* float32: c + the two bfloat16 of a dotted with those of b */        \
    X(IS_NAN, "isnan", 1, OTHER) /* gives bool */                                                                      \
    X(BITWISE_AND, "bitwise_and", 2, BITWISE)                                                                          \
    X(BITWISE_OR, "bitwise_or", 2, BITWISE)                                                                            \
    X(BITWISE_XOR, "bitwise_xor", 2, BITWISE)                                                                          \
    X(BITWISE_NOT, "bitwise_not", 1, BITWISE)                                                                          \
    X(SHIFT_LEFT, "shift_left", 2, BITWISE)                                                                            \
    X(SHIFT_RIGHT, "shift_right", 2, BITWISE)                                                                          \
    X(POPCOUNT, "popcount", 1, BITWISE)                                                                                \
    X(COUNT_LEADING_ZEROS, "clz", 1, BITWISE)                                                                          \
    X(REINTERPRET, "reinterpret", 1, OTHER) /* the same bits as the node's dtype */                                    \
    X(LIKELY, "likely", 1, OTHER)                                                                                      \
    X(COARSE, "coarse", 1, OTHER) /* its argument, which a product may round to 8 bits as a factor */                  \
    X(ADDRESS_OF, "address_of", 1, OTHER) /* of a LOAD, which is not performed; gives a handle */                      \
    X(PREFETCH, "prefetch", 1, OTHER) /* a handle, which may point anywhere; gives nothing */
// clang-format on

#define X(intrinsic, name, arguments, class) INTRINSIC_##intrinsic,
typedef enum { INTRINSICS(X) INTRINSIC_COUNT } Intrinsic;
#undef X

const char *intrinsic_name(Intrinsic intrinsic);
int intrinsic_arity(Intrinsic intrinsic);
bool intrinsic_is_in(Intrinsic intrinsic, unsigned classes);

#endif
