/* The bits of float16 and bfloat16. Narrowing sends ties to even and keeps a NaN a NaN. Nothing here branches, so
 * loops over these functions vectorize. */
#ifndef TENON_CORE_ARITHMETIC_FLOAT16_H
#define TENON_CORE_ARITHMETIC_FLOAT16_H

#include <stdbool.h>
#include <stdint.h>

typedef union {
    float real;
    uint32_t bits;
} Float32;

static inline uint32_t choose_bits(bool condition, uint32_t then, uint32_t otherwise) {
    uint32_t mask = -(uint32_t)condition;
    return (then & mask) | (otherwise & ~mask);
}

static inline uint32_t bfloat16_widen(uint16_t bits) {
    return (uint32_t)bits << 16;
}

static inline uint16_t bfloat16_narrow(uint32_t bits) {
    uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    uint32_t nan = choose_bits(bits & 0x7F0000, bits, bits | 0x400000);
    return (uint16_t)(choose_bits((int32_t)(bits & 0x7FFFFFFF) > 0x7F800000, nan, rounded) >> 16);
}

/* A float32 has 13 more bits of fraction than a float16, and an exponent that is biased by 112 more. So the exponent
 * 113 is that of the least normal float16, and 143 is the first that is too large. */
static inline uint32_t float16_widen(uint16_t bits) {
    int32_t magnitude = bits & 0x7FFF;
    uint32_t normal = ((uint32_t)magnitude << 13) + choose_bits(magnitude >= 0x7C00, 224U << 23, 112U << 23);
    Float32 subnormal = {(float)magnitude * 0x1p-24F};
    return (uint32_t)(bits & 0x8000) << 16 | choose_bits(magnitude < 0x400, subnormal.bits, normal);
}

static inline uint16_t float16_narrow(uint32_t bits) {
    Float32 magnitude = {.bits = bits & 0x7FFFFFFF};
    int32_t size = (int32_t)magnitude.bits;
    /* The last place of one half is that of a subnormal float16, so this sum does the rounding. */
    Float32 subnormal = {magnitude.real + 0.5F};
    uint32_t normal = (magnitude.bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    uint32_t payload = bits >> 13 & 0x3FF;
    uint32_t special = 0x7C00 | choose_bits(size > 0x7F800000, choose_bits(payload, payload, 0x200), 0);
    uint32_t finite = choose_bits(size < 113 << 23, subnormal.bits - (126U << 23), normal);
    return (uint16_t)((bits >> 16 & 0x8000) | choose_bits(size >= 143 << 23, special, finite));
}

#endif
