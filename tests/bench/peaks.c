/* Prints, for each dot instruction of this x86 CPU, how many billion operations a second one core does in a bare loop
 * of it. A multiplication and an addition are two. An instruction that does not add is timed with its addition. */
#include <stdio.h>
#include <time.h>

enum { TRIPS = 1000000, SUMS = 12, ROUNDS = 15 };

#define EACH_SUM(step, r) step(r, 0) step(r, 1) step(r, 2) step(r, 3) step(r, 4) step(r, 5) EACH_LATER_SUM(step, r)
#define EACH_LATER_SUM(step, r) step(r, 6) step(r, 7) step(r, 8) step(r, 9) step(r, 10) step(r, 11)

#define FUSED(name, r, sum) name " %%" r "14, %%" r "15, %%" r #sum "\n"
#define APART(name, add, r, sum) FUSED(name, r, 13) add " %%" r "13, %%" r #sum ", %%" r #sum "\n"

#define FMA(r, sum) FUSED("vfmadd231ps", r, sum)
#define PMADDWD(r, sum) APART("vpmaddwd", "vpaddd", r, sum)
#define PMADDUBSW(r, sum) APART("vpmaddubsw", "vpaddw", r, sum)
#define VPDPBUSD(r, sum) FUSED("vpdpbusd", r, sum)
#define VPDPWSSD(r, sum) FUSED("vpdpwssd", r, sum)
#define VDPBF16PS(r, sum) FUSED("vdpbf16ps", r, sum)
#define VEX_VPDPBUSD(r, sum) "%{vex%} " VPDPBUSD(r, sum)
#define VEX_VPDPWSSD(r, sum) "%{vex%} " VPDPWSSD(r, sum)

/* The code around it uses no vector register while the loop runs. */
#define LOOP(function, step, r)                                                                          \
    static __attribute__((noinline)) void function(void) {                                               \
        long trips = TRIPS;                                                                              \
        __asm__ volatile("vzeroall\n1:\n" EACH_SUM(step, r) "dec %0\njnz 1b\nvzeroupper" : "+r"(trips)); \
    }

LOOP(fma_256, FMA, "ymm")
LOOP(pmaddwd_256, PMADDWD, "ymm")
LOOP(pmaddubsw_256, PMADDUBSW, "ymm")
LOOP(vpdpbusd_256, VEX_VPDPBUSD, "ymm")
LOOP(vpdpwssd_256, VEX_VPDPWSSD, "ymm")
LOOP(fma_512, FMA, "zmm")
LOOP(pmaddwd_512, PMADDWD, "zmm")
LOOP(pmaddubsw_512, PMADDUBSW, "zmm")
LOOP(vpdpbusd_512, VPDPBUSD, "zmm")
LOOP(vpdpwssd_512, VPDPWSSD, "zmm")
LOOP(vdpbf16ps_512, VDPBF16PS, "zmm")

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void report(const char *name, void (*volatile loop)(void), int terms) {
    double least = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        loop();
        double seconds = now() - start;
        least = seconds < least ? seconds : least;
    }
    printf("%s %.1f\n", name, 2e-9 * TRIPS * SUMS * terms / least);
}

int main(void) {
    int is_wide = __builtin_cpu_supports("avx512bw"), lanes = is_wide ? 16 : 8;
    report("fma", is_wide ? fma_512 : fma_256, lanes);
    report("pmaddwd", is_wide ? pmaddwd_512 : pmaddwd_256, 2 * lanes);
    report("pmaddubsw", is_wide ? pmaddubsw_512 : pmaddubsw_256, 4 * lanes);
    if (is_wide ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni")) {
        report("vpdpbusd", is_wide ? vpdpbusd_512 : vpdpbusd_256, 4 * lanes);
        report("vpdpwssd", is_wide ? vpdpwssd_512 : vpdpwssd_256, 2 * lanes);
    }
    if (__builtin_cpu_supports("avx512bf16"))
        report("vdpbf16ps", vdpbf16ps_512, 2 * lanes);
    return 0;
}
