/* What the CPU can do, as the words of bits that a variant's needs are written in. The compiler reads them too. */
#ifndef TENON_TARGETS_RUNTIME_FEATURES_H
#define TENON_TARGETS_RUNTIME_FEATURES_H

#include "targets/runtime/manifest.h"

/* On x86-64: CPUID's registers. The last has XCR0 in its low half, and EAX of leaf 7, subleaf 1 in its high one. */
enum { TENON_LEAF1_ECX, TENON_LEAF7_EBX, TENON_LEAF7_ECX, TENON_EXTENDED_ECX, TENON_STATE };
enum { TENON_SUBLEAF_SHIFT = 16 };

/* On AArch64: Linux's capabilities. */
enum { TENON_HWCAP, TENON_HWCAP2 };

#if defined(__x86_64__)
#include <cpuid.h>

static inline void tenon_read_features(uint32_t has[TENON_NEEDS]) {
    enum { TENON_HAS_XCR0 = 1 << 27 };
    unsigned unused, subleaves = 0, subleaf = 0, state = 0;
    __get_cpuid(1, &unused, &unused, &has[TENON_LEAF1_ECX], &unused);
    __get_cpuid_count(7, 0, &subleaves, &has[TENON_LEAF7_EBX], &has[TENON_LEAF7_ECX], &unused);
    __get_cpuid(0x80000001, &unused, &unused, &has[TENON_EXTENDED_ECX], &unused);
    if (subleaves)
        __get_cpuid_count(7, 1, &subleaf, &unused, &unused, &unused);
    if (has[TENON_LEAF1_ECX] & TENON_HAS_XCR0)
        __asm__ volatile("xgetbv" : "=a"(state), "=d"(unused) : "c"(0));
    has[TENON_STATE] = (uint16_t)state | subleaf << TENON_SUBLEAF_SHIFT;
}
#elif defined(__aarch64__) && defined(__linux__) && __STDC_HOSTED__ && !defined(TENON_FREESTANDING)
#include <sys/auxv.h>

static inline void tenon_read_features(uint32_t has[TENON_NEEDS]) {
    has[TENON_HWCAP] = (uint32_t)getauxval(AT_HWCAP);
    has[TENON_HWCAP2] = (uint32_t)getauxval(AT_HWCAP2);
}
#else
/* With no system to ask, the CPU is taken to be the one that the library was built for. */
static inline void tenon_read_features(uint32_t has[TENON_NEEDS]) {
    has[TENON_HWCAP] = has[TENON_HWCAP2] = UINT32_MAX;
}
#endif

/* Whether this CPU has all of those bits. */
static inline bool tenon_cpu_has(const uint32_t needs[TENON_NEEDS]) {
    uint32_t has[TENON_NEEDS] = {0};
    tenon_read_features(has);
    for (int i = 0; i < TENON_NEEDS; i++)
        if (needs[i] & ~has[i])
            return false;
    return true;
}

#endif
