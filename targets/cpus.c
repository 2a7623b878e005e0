/* The CPUs that Tenon knows. Code is compiled for a CPU's level and tuned for the CPU, so the features that it may use,
 * which a library checks on its first call, are exactly those in these tables. */
#include "core/support/spelling.h"
#include "targets/cuda/cuda.h"
#include "targets/llvm/native.h"
#include "targets/target.h"

#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

typedef enum { V1, V2, V3, V4, NEON } LevelName;

enum {
    V2_LEAF1 = 1 << 0 /* SSE3 */ | 1 << 9 /* SSSE3 */ | 1 << 13 /* CX16 */ | 3 << 19 /* SSE4 */ | 1 << 23 /* POPCNT */,
    V2_EXTENDED = 1 << 0 /* LAHF */,
    V3_LEAF1 = V2_LEAF1 | 1 << 12 /* FMA */ | 1 << 22 /* MOVBE */ | 3 << 26 /* XSAVE */ | 1 << 28 /* AVX */ |
               1 << 29 /* F16C */,
    V3_LEAF7 = 1 << 3 /* BMI1 */ | 1 << 5 /* AVX2 */ | 1 << 8 /* BMI2 */,
    V3_EXTENDED = V2_EXTENDED | 1 << 5 /* LZCNT */,
    VNNI_LEAF7 = 1 << 11,
    YMM_STATE = 0x06,
    ZMM_STATE = 0xe6,
};
#define V4_LEAF7 (V3_LEAF7 | 3U << 16 /* F, DQ */ | 1U << 28 /* CD */ | 3U << 30 /* BW, VL */)

static const struct {
    const char *name;
    int vector_bytes, vector_registers;
    CpuNeeds needs;
} LEVELS[] = {
    [V1] = {"x86-64", 16, 16, {0}},
    [V2] = {"x86-64-v2", 16, 16, {V2_LEAF1, 0, 0, V2_EXTENDED, 0}},
    [V3] = {"x86-64-v3", 32, 16, {V3_LEAF1, V3_LEAF7, 0, V3_EXTENDED, YMM_STATE}},
    [V4] = {"x86-64-v4", 64, 32, {V3_LEAF1, V4_LEAF7, 0, V3_EXTENDED, ZMM_STATE}},
    [NEON] = {"generic", 16, 32, {0}},
};

typedef struct {
    const char *name;
    LevelName level;
    int level2_kilobytes;
    bool has_vnni;
} Cpu;

/* The first rows are the levels themselves, in their order. */
static const Cpu CPUS[] = {
    {"x86-64", V1, 256, false},         {"x86-64-v2", V2, 256, false},      {"x86-64-v3", V3, 256, false},
    {"x86-64-v4", V4, 1024, false},     {"generic", NEON, 512, false},      {"core2", V1, 2048, false},
    {"nehalem", V2, 256, false},        {"westmere", V2, 256, false},       {"sandybridge", V2, 256, false},
    {"ivybridge", V2, 256, false},      {"silvermont", V2, 512, false},     {"goldmont", V2, 512, false},
    {"tremont", V2, 512, false},        {"haswell", V3, 256, false},        {"core-avx2", V3, 256, false},
    {"broadwell", V3, 256, false},      {"skylake", V3, 256, false},        {"alderlake", V3, 1280, false},
    {"raptorlake", V3, 2048, false},    {"meteorlake", V3, 2048, false},    {"arrowlake", V3, 2048, false},
    {"lunarlake", V3, 2048, false},     {"sierraforest", V3, 1024, false},  {"skylake-avx512", V4, 1024, false},
    {"cascadelake", V4, 1024, true},    {"cooperlake", V4, 1024, true},     {"icelake-client", V4, 512, true},
    {"icelake-server", V4, 1280, true}, {"tigerlake", V4, 1280, true},      {"rocketlake", V4, 512, true},
    {"sapphirerapids", V4, 2048, true}, {"emeraldrapids", V4, 2048, true},  {"graniterapids", V4, 2048, true},
    {"znver1", V3, 512, false},         {"znver2", V3, 512, false},         {"znver3", V3, 512, false},
    {"znver4", V4, 1024, true},         {"znver5", V4, 1024, true},         {"cortex-a53", NEON, 256, false},
    {"cortex-a55", NEON, 128, false},   {"cortex-a57", NEON, 512, false},   {"cortex-a72", NEON, 512, false},
    {"cortex-a76", NEON, 512, false},   {"cortex-a78", NEON, 512, false},   {"cortex-x1", NEON, 1024, false},
    {"neoverse-n1", NEON, 1024, false}, {"neoverse-n2", NEON, 1024, false}, {"neoverse-v1", NEON, 1024, false},
    {"neoverse-v2", NEON, 1024, false}, {"ampere1", NEON, 2048, false},     {"apple-m1", NEON, 3072, false},
    {"apple-m2", NEON, 4096, false},    {"apple-m3", NEON, 4096, false},
};

static Architecture architecture_of(const Cpu *cpu) {
    return cpu->level == NEON ? ARCHITECTURE_AARCH64 : ARCHITECTURE_X86_64;
}

static CpuNeeds needs_of(const Cpu *cpu) {
    CpuNeeds needs = LEVELS[cpu->level].needs;
    needs.leaf7_ecx |= cpu->has_vnni ? VNNI_LEAF7 : 0;
    return needs;
}

#ifdef __x86_64__
#define HOST_ARCHITECTURE ARCHITECTURE_X86_64
#define HOST_TRIPLE "x86_64-unknown-linux-gnu"

static CpuNeeds host_features(void) {
    enum { OSXSAVE = 1 << 27 };
    CpuNeeds has = {0};
    unsigned unused;
    __get_cpuid(1, &unused, &unused, &has.leaf1_ecx, &unused);
    __get_cpuid_count(7, 0, &unused, &has.leaf7_ebx, &has.leaf7_ecx, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &has.leaf80000001_ecx, &unused);
    if (has.leaf1_ecx & OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(has.xcr0), "=d"(unused) : "c"(0));
    return has;
}
#else
#define HOST_ARCHITECTURE ARCHITECTURE_AARCH64
#define HOST_TRIPLE "aarch64-unknown-linux-gnu"

static CpuNeeds host_features(void) {
    return (CpuNeeds){0};
}
#endif

static bool runs_on(const Cpu *cpu, CpuNeeds has) {
    CpuNeeds needs = needs_of(cpu);
    return architecture_of(cpu) == HOST_ARCHITECTURE &&
           !(needs.leaf1_ecx & ~has.leaf1_ecx || needs.leaf7_ebx & ~has.leaf7_ebx || needs.leaf7_ecx & ~has.leaf7_ecx ||
             needs.leaf80000001_ecx & ~has.leaf80000001_ecx || needs.xcr0 & ~has.xcr0);
}

static const Cpu *find_cpu(const char *name) {
    for (size_t i = 0; i < COUNT_OF(CPUS); i++)
        if (!strcmp(CPUS[i].name, name))
            return &CPUS[i];
    return NULL;
}

/* A virtual machine may hide features of the CPU that it names, and a new CPU has no row: these get a level. */
static const Cpu *host_cpu(Arena *arena) {
    CpuNeeds has = host_features();
    const Cpu *named = find_cpu(native_cpu_name(arena)), *level = &CPUS[NEON];
    while (!runs_on(level, has))
        level--;
    return named && named->level == level->level && runs_on(named, has) ? named : level;
}

static const Cpu *choose_cpu(Diagnostics *diagnostics, const char *name, Architecture architecture) {
    if ((!name || !strcmp(name, "native")) && architecture == HOST_ARCHITECTURE)
        return host_cpu(diagnostics->arena);
    if (!name || !strcmp(name, "generic"))
        return &CPUS[architecture == ARCHITECTURE_X86_64 ? V1 : NEON];
    const Cpu *cpu = find_cpu(name);
    if (cpu && architecture_of(cpu) == architecture)
        return cpu;
    Suggestion suggestion = {.wanted = name};
    Text known = {.arena = diagnostics->arena};
    for (size_t i = 0; i < COUNT_OF(CPUS); i++)
        if (architecture_of(&CPUS[i]) == architecture) {
            suggestion_consider(&suggestion, CPUS[i].name);
            text_print(&known, "%s%s", known.size ? ", " : "", CPUS[i].name);
        }
    diagnostics_error(diagnostics, NO_LOCATION, "'%s' is not a known %s CPU%s", name,
                      architecture == ARCHITECTURE_X86_64 ? "x86-64" : "AArch64",
                      cpu ? "; give its architecture with --triple" : suggestion_text(diagnostics->arena, &suggestion));
    diagnostics_note(diagnostics, NO_LOCATION, "the known CPUs are %s", text_string(&known));
    diagnostics_stop(diagnostics);
}

/* Gives the triple its usual spelling, so that "aarch64-linux-gnu" and "aarch64-unknown-linux-gnu" share units. */
static void resolve_triple(Diagnostics *diagnostics, Target *target) {
    const char *triple = target->triple ? target->triple : HOST_TRIPLE;
    bool is_x86 = text_starts_with(triple, "x86_64-") || text_starts_with(triple, "amd64-");
    bool is_arm = text_starts_with(triple, "aarch64-") || text_starts_with(triple, "arm64-");
    bool is_elf = strstr(triple, "-linux") || strstr(triple, "-none") || text_ends_with(triple, "-elf");
    if ((!is_x86 && !is_arm) || !is_elf || strstr(triple, "x32") || strstr(triple, "ilp32"))
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "cannot build for '%s': the triple must be of x86-64 or AArch64 with ELF objects, such as "
                         "aarch64-linux-gnu; for any other machine, use --emit c",
                         triple);
    const char *system = !strstr(triple, "-linux") ? "none-elf" : strstr(triple, "musl") ? "linux-musl" : "linux-gnu";
    target->architecture = is_x86 ? ARCHITECTURE_X86_64 : ARCHITECTURE_AARCH64;
    target->triple = text_format(diagnostics->arena, "%s-unknown-%s", is_x86 ? "x86_64" : "aarch64", system);
}

bool target_is_foreign(const Target *target) {
    return target->architecture != HOST_ARCHITECTURE || !text_ends_with(target->triple, "linux-gnu");
}

void target_resolve(Diagnostics *diagnostics, Target *target) {
    resolve_triple(diagnostics, target);
    const Cpu *cpu = choose_cpu(diagnostics, target->cpu, target->architecture);
    bool has_vectors = target->kind == TARGET_LLVM;
    if (target->kind == TARGET_CUDA)
        target->cuda_architectures = cuda_resolve_architectures(diagnostics, target->cuda_architectures);
    target->cpu = cpu->name;
    target->baseline = LEVELS[cpu->level].name;
    target->features = cpu->has_vnni ? "+avx512vnni" : "";
    target->needs = needs_of(cpu);
    target->machine = (Machine){
        .vector_bytes = has_vectors ? LEVELS[cpu->level].vector_bytes : 0,
        .vector_registers = LEVELS[cpu->level].vector_registers,
        .level2_bytes = cpu->level2_kilobytes * 1024,
        .widens_float16 = has_vectors && cpu->level >= V3,
        .has_spare_adders = has_vectors && !strcmp(cpu->name, "znver4"), /* The only one where that has been timed. */
        .is_gpu = target->kind == TARGET_CUDA,
    };
}
