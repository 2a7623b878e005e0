/* The built-in functions that every target computes. Any other `T.name(...)` is an OPAQUE node. */
#ifndef TENON_CORE_IR_INTRINSIC_H
#define TENON_CORE_IR_INTRINSIC_H

/* X(intrinsic, name in scripts, arguments). Unless a row says otherwise, it works lane by lane, and its arguments
 * and result have one dtype. */
// clang-format off
#define INTRINSICS(X)                                                                                       \
    X(ABS, "fabs", 1) /* integers too */                                                                    \
    X(NEGATE, "negate", 1) /* flips a float's sign, a zero's too */                                         \
    X(FLOOR, "floor", 1)                                                                                    \
    X(CEIL, "ceil", 1)                                                                                      \
    X(TRUNC, "trunc", 1)                                                                                    \
    X(ROUND, "round", 1)                                                                                    \
    X(NEARBYINT, "nearbyint", 1) /* both send ties to even */                                               \
    X(SQRT, "sqrt", 1)                                                                                      \
    X(RSQRT, "rsqrt", 1)                                                                                    \
    X(SIGMOID, "sigmoid", 1)                                                                                \
    X(ERF, "erf", 1)                                                                                        \
    X(EXP, "exp", 1)                                                                                        \
    X(EXP2, "exp2", 1)                                                                                      \
    X(EXP10, "exp10", 1)                                                                                    \
    X(EXPM1, "expm1", 1)                                                                                    \
    X(LOG, "log", 1)                                                                                        \
    X(LOG2, "log2", 1)                                                                                      \
    X(LOG10, "log10", 1)                                                                                    \
    X(LOG1P, "log1p", 1)                                                                                    \
    X(SIN, "sin", 1)                                                                                        \
    X(COS, "cos", 1)                                                                                        \
    X(TAN, "tan", 1)                                                                                        \
    X(ASIN, "asin", 1)                                                                                      \
    X(ACOS, "acos", 1)                                                                                      \
    X(ATAN, "atan", 1)                                                                                      \
    X(SINH, "sinh", 1)                                                                                      \
    X(COSH, "cosh", 1)                                                                                      \
    X(TANH, "tanh", 1)                                                                                      \
    X(ASINH, "asinh", 1)                                                                                    \
    X(ACOSH, "acosh", 1)                                                                                    \
    X(ATANH, "atanh", 1)                                                                                    \
    X(POW, "pow", 2) /* integers too */                                                                     \
    X(FMOD, "fmod", 2)                                                                                      \
    X(ATAN2, "atan2", 2)                                                                                    \
    X(HYPOT, "hypot", 2)                                                                                    \
    X(COPYSIGN, "copysign", 2)                                                                              \
    X(NEXTAFTER, "nextafter", 2)                                                                            \
    X(LDEXP, "ldexp", 2)                                                                                    \
    X(MULTIPLY_ADD, "fma", 3) /* a * b + c, fused where the machine can */                                  \
    X(DOT_BYTES, "dot_bytes", 3) /* int32: c + the unsigned bytes of a dotted with the signed bytes of b */ \
    X(DOT_SIGNED_BYTES, "dot_signed_bytes", 3) /* the same with signed bytes in both */                     \
    X(DOT_SHORTS, "dot_shorts", 3) /* the same with the two int16 of each */                                \
    X(DOT_BYTE_PAIRS, "dot_byte_pairs", 3) /* DOT_BYTES in each int16 apart; a pair's sum saturates */      \
    X(DOT_BFLOATS, "dot_bfloats", 3) /* float32: c + the two bfloat16 of a dotted with those of b */        \
    X(IS_NAN, "isnan", 1) /* gives bool */                                                                  \
    X(BITWISE_AND, "bitwise_and", 2)                                                                        \
    X(BITWISE_OR, "bitwise_or", 2)                                                                          \
    X(BITWISE_XOR, "bitwise_xor", 2)                                                                        \
    X(BITWISE_NOT, "bitwise_not", 1)                                                                        \
    X(SHIFT_LEFT, "shift_left", 2)                                                                          \
    X(SHIFT_RIGHT, "shift_right", 2)                                                                        \
    X(POPCOUNT, "popcount", 1)                                                                              \
    X(COUNT_LEADING_ZEROS, "clz", 1)                                                                        \
    X(REINTERPRET, "reinterpret", 1) /* the same bits as the node's dtype */                                \
    X(LIKELY, "likely", 1)                                                                                  \
    X(COARSE, "coarse", 1) /* its argument, which a product may round to 8 bits as a factor */              \
    X(ADDRESS_OF, "address_of", 1) /* of a LOAD, which is not performed; gives a handle */                  \
    X(PREFETCH, "prefetch", 1) /* a handle, which may point anywhere; gives nothing */
// clang-format on

#define X(intrinsic, name, arguments) INTRINSIC_##intrinsic,
typedef enum { INTRINSICS(X) INTRINSIC_COUNT } Intrinsic;
#undef X

const char *intrinsic_name(Intrinsic intrinsic);
int intrinsic_arity(Intrinsic intrinsic);

#endif
