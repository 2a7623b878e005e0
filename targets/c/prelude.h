/* What the code of Tenon's kernels relies on. */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kernels count on NaNs and infinities, and on each operation being rounded as it is written. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math, -Ofast and their parts would make these kernels wrong; add -fno-fast-math for this file"
#endif

/* Clang has no macro for some of those parts, but can turn them off. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(precise, on)
#pragma clang fp reassociate(off) contract(off)
#endif

/* GCC 12 gets several integer reductions in one loop wrong when it vectorizes them together. */
#if defined(__GNUC__) && !defined(__clang__)
#define TENON_SCALAR_LOOPS __attribute__((optimize("no-tree-loop-vectorize")))
#else
#define TENON_SCALAR_LOOPS
#endif

#if defined(__GNUC__) || defined(__clang__)
#define TENON_HELPER static inline __attribute__((unused))
#define TENON_ALLOCATOR static __attribute__((unused, malloc, noinline))
#define TENON_MAY_ALIAS __attribute__((may_alias))
#ifdef _WIN32
#define TENON_UNIT
#else
#define TENON_UNIT __attribute__((weak, visibility("hidden")))
#endif
#define TENON_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define TENON_QUOTED(text) #text
#define TENON_LABEL(prefix, name) __asm__(TENON_QUOTED(prefix) name)
/* A name of our own keeps the user's function from clashing with a declaration in some header. */
#define TENON_EXTERN(result, local, name, parameters) \
    extern result local parameters TENON_LABEL(__USER_LABEL_PREFIX__, #name)

/* These would judge the script's logic, which was given and cannot be changed here. */
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Woverlength-strings"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Waggressive-loop-optimizations"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif
#else
#define TENON_HELPER static inline
#define TENON_ALLOCATOR static inline
#define TENON_MAY_ALIAS
#define TENON_UNIT
#define TENON_PREFETCH(address) ((void)(address))
#define TENON_EXTERN(result, local, name, parameters) \
    extern result name parameters;                    \
    static result(*const local) parameters = name
#endif

/* For memory that is also reached as another type. */
typedef int8_t TENON_MAY_ALIAS tenon_any_int8;
typedef int16_t TENON_MAY_ALIAS tenon_any_int16;
typedef int32_t TENON_MAY_ALIAS tenon_any_int32;
typedef int64_t TENON_MAY_ALIAS tenon_any_int64;
typedef uint8_t TENON_MAY_ALIAS tenon_any_uint8;
typedef uint16_t TENON_MAY_ALIAS tenon_any_uint16;
typedef uint32_t TENON_MAY_ALIAS tenon_any_uint32;
typedef uint64_t TENON_MAY_ALIAS tenon_any_uint64;
typedef float TENON_MAY_ALIAS tenon_any_float32;
typedef double TENON_MAY_ALIAS tenon_any_float64;
typedef void *TENON_MAY_ALIAS tenon_any_handle;

#define TENON_REINTERPRET(To, From, value) \
    ((union {                              \
         From from;                        \
         To to;                            \
     }){value}                             \
         .to)

#ifdef FP_FAST_FMAF
#define tenon_fmaf fmaf
#define tenon_fma fma
#else
#define tenon_fmaf(a, b, c) ((a) * (b) + (c))
#define tenon_fma(a, b, c) ((a) * (b) + (c))
#endif

TENON_HELPER int64_t tenon_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

TENON_HELPER int64_t tenon_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

TENON_HELPER uint64_t tenon_unsigned_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

TENON_HELPER uint64_t tenon_unsigned_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

TENON_HELPER uint64_t tenon_abs(int64_t a) {
    return a < 0 ? 0 - (uint64_t)a : (uint64_t)a;
}

TENON_HELPER int tenon_popcount(uint64_t bits) {
    int count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

TENON_HELPER int tenon_leading_zeros(uint64_t bits, int width) {
    for (; bits; bits >>= 1)
        width--;
    return width;
}

/* The memory of a buffer that is too large for the stack. */
TENON_ALLOCATOR void *TVMBackendAllocWorkspace(TenonFrame *frame, int64_t bytes) {
    return frame->allocate(frame, bytes);
}

TENON_HELPER void TVMBackendFreeWorkspace(TenonFrame *frame, void *memory) {
    frame->release(frame, memory);
}
