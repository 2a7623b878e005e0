/* Kernels are compiled for the default floating-point mode: rounding to nearest, with subnormals kept and no traps. A
 * caller may have chosen another, as audio code and programs linked with -ffast-math do, so each thread that enters the
 * library sets the default and gives the old mode back. The library's own threads start inside a call, so they have the
 * default too. Writing the register is slow, so a caller in the default mode pays only for reading it. */
#include "targets/runtime/runtime.h"

#if defined(__SSE__)

/* The low bits of MXCSR are flags, which record what has happened. */
enum { TENON_DEFAULT_MODE = 0x1F80, TENON_MODE_FLAGS = 0x3F };

static TenonFloatMode tenon_read_mode(void) {
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static void tenon_write_mode(TenonFloatMode mode) {
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

#elif defined(__aarch64__)

enum { TENON_DEFAULT_MODE = 0, TENON_MODE_FLAGS = 0 };

static TenonFloatMode tenon_read_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (TenonFloatMode)mode;
}

static void tenon_write_mode(TenonFloatMode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}

#else

/* WebAssembly has only the default mode. Emitted C on any other machine runs in its caller's mode. */
enum { TENON_DEFAULT_MODE = 0, TENON_MODE_FLAGS = 0 };

static TenonFloatMode tenon_read_mode(void) {
    return TENON_DEFAULT_MODE;
}

static void tenon_write_mode(TenonFloatMode mode) {
    (void)mode;
}

#endif

static bool tenon_is_default_mode(TenonFloatMode mode) {
    return (mode & ~(TenonFloatMode)TENON_MODE_FLAGS) == TENON_DEFAULT_MODE;
}

TENON_INTERNAL TenonFloatMode tenon_enter_float_mode(void) {
    TenonFloatMode before = tenon_read_mode();
    if (!tenon_is_default_mode(before))
        tenon_write_mode(TENON_DEFAULT_MODE);
    return before;
}

TENON_INTERNAL void tenon_leave_float_mode(TenonFloatMode before) {
    if (!tenon_is_default_mode(before))
        tenon_write_mode(before);
}
