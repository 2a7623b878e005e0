/* Arithmetic on 64-bit integers that C lacks. As with C's own, a divisor must not be zero, and nothing may overflow. */
#ifndef TENON_CORE_SUPPORT_INTEGER_H
#define TENON_CORE_SUPPORT_INTEGER_H

#include <stdint.h>

static inline int64_t integer_minimum(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t integer_maximum(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t integer_floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Has the divisor's sign. */
static inline int64_t integer_floor_modulo(int64_t a, int64_t b) {
    return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

static inline int64_t integer_ceiling_divide(int64_t a, int64_t b) {
    return a / b + (a % b != 0 && (a < 0) == (b < 0));
}

/* The greatest one, of numbers that are not negative. */
static inline int64_t integer_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
