/* Random numbers. Only `random_key` has an effect: it takes the library's next key. The others are pure, and an element
 * is a hash of the key and its own offset, so no thread or target has a state of its own. */
#include "core/operators/families.h"

#include <math.h>

static Node *word(Builder *builder, uint64_t bits) {
    return make_integer(builder->context, DTYPE_UINT(64), (int64_t)bits);
}

static Node *fold_down(Node *bits, int shift) {
    return MATH(BITWISE_XOR, bits, MATH(SHIFT_RIGHT, bits, shift));
}

/* Output number `position` of SplitMix64 (Steele, Lea and Flood, 2014) from that state. */
static Node *split_mix(Builder *builder, Node *state, Node *position) {
    Node *bits = PLUS(CAST(DTYPE_UINT(64), state),
                      TIMES(CAST(DTYPE_UINT(64), PLUS(position, 1)), word(builder, 0x9E3779B97F4A7C15)));
    bits = TIMES(fold_down(bits, 30), word(builder, 0xBF58476D1CE4E5B9));
    bits = TIMES(fold_down(bits, 27), word(builder, 0x94D049BB133111EB));
    return fold_down(bits, 31);
}

/* A float64 from 0 up to 1 that the dtype holds exactly. A key has many independent streams. */
static Node *fraction(Builder *builder, int stream, const Node *axes, DataType dtype) {
    Node *key = builder_argument(builder, "key");
    builder_require_rank(builder, key, 0);
    builder_require_integer(builder, key);
    int digits = dtype.bits == 64 ? 53 : dtype.bits == 32 ? 24 : dtype.code == TYPE_BFLOAT ? 8 : 11;
    Node *offset = flatten_indices(builder->context, builder_argument(builder, "shape"), axes->operands);
    Node *bits = split_mix(builder, split_mix(builder, builder_load(builder, key, EMPTY_LIST), INDEX(stream)), offset);
    Node *whole = CAST(DTYPE_INDEX, MATH(SHIFT_RIGHT, bits, 64 - digits));
    return TIMES(CAST(DTYPE_FLOAT(64), whole), ldexp(1, -digits));
}

/* Box and Muller's method. It works in float64, so that targets whose logarithms differ still round to one result. */
static Node *normal(Builder *builder, const Node *axes) {
    Node *first = fraction(builder, 0, axes, DTYPE_FLOAT(64)), *second = fraction(builder, 1, axes, DTYPE_FLOAT(64));
    return TIMES(MATH(SQRT, TIMES(MATH(LOG, MINUS(1, first)), -2)), MATH(COS, TIMES(second, 2 * M_PI)));
}

enum { UNIFORM, NORMAL };

static Node *build_random(Builder *builder) {
    DataType dtype = builder_dtype(builder, "dtype", DTYPE_FLOAT(32));
    if (!dtype_is_float(dtype))
        builder_fail(builder, "the dtype must be a float");
    Node *axes = builder_axes(builder, builder_argument(builder, "shape"));
    Node *value = builder->row->variant == NORMAL ? normal(builder, axes) : fraction(builder, 0, axes, dtype);
    return builder_stage(builder, "random", axes, CAST(dtype, value));
}

static Node *infer_key(Builder *builder, Node *built) {
    (void)built;
    return make_tensor_type(builder->context, DTYPE_INDEX, make_shape(builder->context, NULL, 0));
}

const Operator RANDOM_OPERATORS[] = {
    {"random_key", "", .flags = IMPURE, .infer = infer_key},
    {"random_normal", "key, shape:shape, dtype:dtype='float32'", .build = build_random, .variant = NORMAL},
    {"random_uniform", "key, shape:shape, dtype:dtype='float32'", .build = build_random, .variant = UNIFORM},
    {0},
};
