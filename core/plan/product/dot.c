/* The table of instructions, and how to find a machine's rows in it. For example, `vpdpbusd` multiplies four unsigned
 * bytes by four signed ones and adds them to an int32, so a term takes a quarter of the time of one in float32. */
#include "core/plan/product/dot.h"

#include <string.h>

#define U8 {TYPE_UINT, 8, 1}
#define S8 {TYPE_INT, 8, 1}
#define S16 {TYPE_INT, 16, 1}
#define S32 {TYPE_INT, 32, 1}
#define F16 {TYPE_FLOAT, 16, 1}
#define BF16 {TYPE_BFLOAT, 16, 1}
#define F32 {TYPE_FLOAT, 32, 1}

/* `pmaddubsw` saturates on whole bytes, so it only gets factors of four bits, and bytes go to `pmaddwd`.
 * It takes them four at a time only where it shares them with a CPU that does. */
static const Dot DOTS[] = {
    {"vpdpbusd", FEATURE_VNNI, U8, S8, S32, 4, 0.25, INTRINSIC_DOT_BYTES, false, false},
    {"vpdpbusd-swapped", FEATURE_VNNI, S8, U8, S32, 4, 0.25, INTRINSIC_DOT_BYTES, true, false},
    {"usdot", FEATURE_I8MM, U8, S8, S32, 4, 0.25, INTRINSIC_DOT_BYTES, false, false},
    {"sdot", FEATURE_DOT_PRODUCT, S8, S8, S32, 4, 0.25, INTRINSIC_DOT_SIGNED_BYTES, false, false},
    {"pmaddubsw", FEATURE_SSSE3, S8, U8, S32, 4, 0.4, INTRINSIC_DOT_BYTE_PAIRS, true, true},
    {"vdpbf16ps", FEATURE_AVX512_BFLOAT16, BF16, BF16, F32, 2, 0.5, INTRINSIC_DOT_BFLOATS, false, false},
    {"bfdot", FEATURE_NEON_BFLOAT16, BF16, BF16, F32, 2, 0.5, INTRINSIC_DOT_BFLOATS, false, false},
    {"vpdpwssd", FEATURE_VNNI, S16, S16, S32, 2, 0.5, INTRINSIC_DOT_SHORTS, false, false},
    {"pmaddwd", FEATURE_SSE2, S16, S16, S32, 2, 0.65, INTRINSIC_DOT_SHORTS, false, true},
    {"pmaddwd-twice", FEATURE_SSE2, S16, S8, S32, 4, 0.72, INTRINSIC_DOT_SHORTS, false, true},
    {"mma-float16", FEATURE_TENSOR_CORES, F16, F16, F32, 1, 0.07, INTRINSIC_MULTIPLY_ADD, false, false},
    {"mma-bfloat16", FEATURE_TENSOR_CORES, BF16, BF16, F32, 1, 0.07, INTRINSIC_MULTIPLY_ADD, false, false},
    {"mma-s8-s8", FEATURE_TENSOR_CORES, S8, S8, S32, 1, 0.035, INTRINSIC_MULTIPLY_ADD, false, false},
    {"mma-u8-s8", FEATURE_TENSOR_CORES, U8, S8, S32, 1, 0.035, INTRINSIC_MULTIPLY_ADD, false, false},
    {"mma-s8-u8", FEATURE_TENSOR_CORES, S8, U8, S32, 1, 0.035, INTRINSIC_MULTIPLY_ADD, false, false},
    {"mma-u8-u8", FEATURE_TENSOR_CORES, U8, U8, S32, 1, 0.035, INTRINSIC_MULTIPLY_ADD, false, false},
    {"fma", 0, F32, F32, F32, 1, 1, INTRINSIC_MULTIPLY_ADD, false, false},
};

const Dot *next_dot(const Machine *machine, const Dot *dot) {
    for (dot = dot ? dot + 1 : DOTS; dot < DOTS + COUNT_OF(DOTS); dot++)
        if (!(dot->features & ~machine->features))
            return dot;
    return NULL;
}

const Dot *find_dot(const Machine *machine, DataType left, DataType right) {
    const Dot *dot = next_dot(machine, NULL);
    while (dot && !(dtype_equal(dot->left, left) && dtype_equal(dot->right, right)))
        dot = next_dot(machine, dot);
    return dot;
}

const Dot *plain_dot(void) {
    return &DOTS[COUNT_OF(DOTS) - 1];
}

const Dot *dot_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(DOTS); i++)
        if (!strcmp(DOTS[i].name, name))
            return &DOTS[i];
    return NULL;
}

bool machine_has_intrinsic(const Machine *machine, Intrinsic intrinsic) {
    const Dot *dot = next_dot(machine, NULL);
    while (dot && dot->intrinsic != intrinsic)
        dot = next_dot(machine, dot);
    return dot;
}

Machine machine_in_common(const Machine *first, const Machine *second) {
    const unsigned for_floats = FEATURE_AVX512_BFLOAT16 | FEATURE_NEON_BFLOAT16;
    Machine common = first->vector_bytes > second->vector_bytes ? *first : *second;
    common.features = ((first->features | second->features) & ~for_floats) | (first->features & second->features);
    common.widens_float16 = first->widens_float16 && second->widens_float16;
    common.common = NULL;
    return common;
}
