/* The CPUs that Tenon knows. Code is compiled for a CPU's level and tuned for the CPU, so the features that it may use,
 * which a library checks on its first call, are exactly those in these tables. */
#include "core/support/spelling.h"
#include "targets/cuda/cuda.h"
#include "targets/llvm/native.h"
#include "targets/runtime/features.h"
#include "targets/target.h"

#include <llvm/Config/llvm-config.h>
#include <string.h>

typedef enum { V1, V2, V3, V4, NEON, SIMD128 } LevelName;

enum {
    V2_LEAF1 = 1 << 0 /* SSE3 */ | 1 << 9 /* SSSE3 */ | 1 << 13 /* CX16 */ | 3 << 19 /* SSE4 */ | 1 << 23 /* POPCNT */,
    V2_EXTENDED = 1 << 0 /* LAHF */,
    V3_LEAF1 = V2_LEAF1 | 1 << 12 /* FMA */ | 1 << 22 /* MOVBE */ | 3 << 26 /* XSAVE */ | 1 << 28 /* AVX */ |
               1 << 29 /* F16C */,
    V3_LEAF7 = 1 << 3 /* BMI1 */ | 1 << 5 /* AVX2 */ | 1 << 8 /* BMI2 */,
    V3_EXTENDED = V2_EXTENDED | 1 << 5 /* LZCNT */,
    YMM_STATE = 0x06,
    ZMM_STATE = 0xe6,
};
#define V4_LEAF7 (V3_LEAF7 | 3U << 16 /* F, DQ */ | 1U << 28 /* CD */ | 3U << 30 /* BW, VL */)

/* Every browser since Safari 16.4 has them. */
#define WASM_FEATURES "+simd128,+bulk-memory,+nontrapping-fptoint,+sign-ext,+mutable-globals"

static const struct {
    const char *name;
    int vector_bytes, vector_registers;
    unsigned features;
    CpuNeeds needs;
} LEVELS[] = {
    [V1] = {"x86-64", 16, 16, FEATURE_SSE2, {{0}}},
    [V2] = {"x86-64-v2", 16, 16, FEATURE_SSE2 | FEATURE_SSSE3, {{V2_LEAF1, 0, 0, V2_EXTENDED, 0}}},
    [V3] = {"x86-64-v3", 32, 16, FEATURE_SSE2 | FEATURE_SSSE3, {{V3_LEAF1, V3_LEAF7, 0, V3_EXTENDED, YMM_STATE}}},
    [V4] = {"x86-64-v4", 64, 32, FEATURE_SSE2 | FEATURE_SSSE3, {{V3_LEAF1, V4_LEAF7, 0, V3_EXTENDED, ZMM_STATE}}},
    [NEON] = {"generic", 16, 32, 0, {{0}}},
    [SIMD128] = {"mvp", 16, 16, 0, {{0}}}, /* The engine may have as few registers as x86-64. */
};

/* What a CPU may add to its level. */
static const struct {
    MachineFeature feature;
    const char *name; /* LLVM's. */
    int word, bit;
} EXTENSIONS[] = {
    {FEATURE_AVX512_VNNI, "avx512vnni", TENON_LEAF7_ECX, 11},
    {FEATURE_AVX_VNNI, "avxvnni", TENON_STATE, TENON_SUBLEAF_SHIFT + 4},
    {FEATURE_AVX512_BFLOAT16, "avx512bf16", TENON_STATE, TENON_SUBLEAF_SHIFT + 5},
    {FEATURE_DOT_PRODUCT, "dotprod", TENON_HWCAP, 20},
    {FEATURE_I8MM, "i8mm", TENON_HWCAP2, 13},
    {FEATURE_NEON_BFLOAT16, "bf16", TENON_HWCAP2, 14},
};

enum {
    VNNI = FEATURE_AVX512_VNNI | FEATURE_VNNI,
    VNNI_BF16 = VNNI | FEATURE_AVX512_BFLOAT16,
    AVX_VNNI = FEATURE_AVX_VNNI | FEATURE_VNNI,
    SDOT = FEATURE_DOT_PRODUCT,
    I8MM_BF16 = SDOT | FEATURE_I8MM | FEATURE_NEON_BFLOAT16,
};

/* CPUs that Tenon treats alike. */
typedef struct {
    LevelName level;
    int level2_kilobytes;
    unsigned extensions;
    const char *names; /* LLVM's, with spaces between them. */
} Family;

/* The first rows are the levels themselves, in their order. */
static const Family FAMILIES[] = {
    {V1, 256, 0, "x86-64"},
    {V2, 256, 0, "x86-64-v2"},
    {V3, 256, 0, "x86-64-v3"},
    {V4, 1024, 0, "x86-64-v4"},
    {NEON, 512, 0, "generic"},
    {SIMD128, 256, 0, "simd128"},

    {V1, 512, 0, "atom bonnell amdfam10 barcelona btver1"},
    {V1, 512, 0, "athlon64 athlon64-sse3 athlon-fx k8 k8-sse3 opteron opteron-sse3"},
    {V1, 2048, 0, "nocona core2 penryn core_2_duo_ssse3 core_2_duo_sse4_1"},
    {V2, 256, 0, "nehalem corei7 core_i7_sse4_2 westmere core_aes_pclmulqdq"},
    {V2, 256, 0, "sandybridge corei7-avx core_2nd_gen_avx ivybridge core-avx-i core_3rd_gen_avx"},
    {V2, 512, 0, "silvermont slm atom_sse4_2 atom_sse4_2_movbe goldmont goldmont-plus goldmont_plus tremont"},
    {V2, 512, 0, "btver2"},
    {V2, 1024, 0, "bdver1 bdver2 bdver3"},
    {V3, 256, 0, "haswell core-avx2 core_4th_gen_avx core_4th_gen_avx_tsx"},
    {V3, 256, 0, "broadwell core_5th_gen_avx core_5th_gen_avx_tsx skylake"},
    {V3, 512, 0, "knl knm mic_avx512 bdver4 znver1 znver2 znver3"},
    {V3, 1024, AVX_VNNI, "gracemont sierraforest grandridge clearwaterforest"},
    {V3, 1280, AVX_VNNI, "alderlake"},
    {V3, 2048, AVX_VNNI, "raptorlake meteorlake arrowlake arrowlake-s arrowlake_s lunarlake pantherlake"},
    {V4, 256, 0, "cannonlake"},
    {V4, 1024, 0, "skylake-avx512 skylake_avx512 skx"},
    {V4, 512, VNNI, "icelake-client icelake_client rocketlake"},
    {V4, 1024, VNNI, "cascadelake"},
    {V4, 1024, VNNI_BF16, "cooperlake znver4 znver5"},
    {V4, 1280, VNNI, "icelake-server icelake_server tigerlake"},
    {V4, 2048, VNNI_BF16, "sapphirerapids emeraldrapids graniterapids graniterapids-d graniterapids_d"},

    {NEON, 128, 0, "cortex-a34 cortex-a35"},
    {NEON, 128, SDOT, "cortex-a55"},
    {NEON, 128, I8MM_BF16, "cortex-a510 cortex-a520 cortex-a520ae"},
    {NEON, 256, 0, "cortex-a53 falkor saphira thunderx thunderxt81 thunderxt83 thunderxt88 thunderx2t99"},
    {NEON, 256, SDOT, "cortex-a65 cortex-a65ae cortex-a75 cortex-r82 cortex-r82ae neoverse-e1"},
    {NEON, 512, 0, "cortex-a57 cortex-a72 cortex-a73 a64fx exynos-m3 kryo thunderx3t110 apple-a7"},
    {NEON, 512, SDOT, "cortex-a76 cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae cortex-a78c"},
    {NEON, 512, SDOT, "exynos-m4 exynos-m5 tsv110"},
    {NEON, 512, I8MM_BF16, "cortex-a710 cortex-a715 cortex-a720 cortex-a720ae cortex-a725"},
    {NEON, 1024, 0, "carmel"},
    {NEON, 1024, SDOT, "cortex-x1 cortex-x1c neoverse-n1"},
    {NEON, 1024, I8MM_BF16, "cortex-x2 cortex-x3 cortex-x4"},
    {NEON, 1024, I8MM_BF16, "neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-512tvb"},
    {NEON, 2048, 0, "apple-a10 apple-a11 apple-a12"},
    {NEON, 2048, SDOT, "apple-a13"},
    {NEON, 2048, I8MM_BF16, "cortex-x925 neoverse-v3 neoverse-v3ae ampere1 ampere1a ampere1b"},
    {NEON, 3072, SDOT, "apple-a14"},
    {NEON, 3072, I8MM_BF16, "oryon-1"},
    {NEON, 4096, I8MM_BF16, "apple-a15 apple-a16 apple-a17 apple-m4"},

#if LLVM_VERSION_MAJOR >= 20
    {V4, 2048, VNNI_BF16, "diamondrapids"},
    {NEON, 1024, I8MM_BF16, "fujitsu-monaka"},
#endif
#if LLVM_VERSION_MAJOR >= 21
    {NEON, 128, I8MM_BF16, "cortex-a320"},
    {NEON, 2048, I8MM_BF16, "gb10 olympus"},
#endif
};

/* Clang takes these names, but LLVM's back end knows only the second of each pair. */
static const char *const ALIASES[][2] = {
    {"cyclone", "apple-a7"},   {"apple-a8", "apple-a7"},  {"apple-a9", "apple-a7"},      {"apple-s4", "apple-a12"},
    {"apple-s5", "apple-a12"}, {"apple-m1", "apple-a14"}, {"apple-m2", "apple-a15"},     {"apple-m3", "apple-a16"},
    {"apple-a18", "apple-m4"}, {"grace", "neoverse-v2"},  {"cobalt-100", "neoverse-n2"},
};

typedef struct {
    const char *name;
    const Family *family; /* NULL if the name is unknown. */
} Cpu;

static Architecture architecture_of(const Family *family) {
    return family->level == SIMD128 ? ARCHITECTURE_WASM32
           : family->level == NEON  ? ARCHITECTURE_AARCH64
                                    : ARCHITECTURE_X86_64;
}

static CpuNeeds needs_of(const Family *family) {
    CpuNeeds needs = LEVELS[family->level].needs;
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (family->extensions & EXTENSIONS[i].feature)
            needs.words[EXTENSIONS[i].word] |= 1U << EXTENSIONS[i].bit;
    return needs;
}

static const char *spell_extensions(Arena *arena, const Family *family) {
    Text names = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (family->extensions & EXTENSIONS[i].feature)
            text_print(&names, "%s+%s", names.size ? "," : "", EXTENSIONS[i].name);
    return text_string(&names);
}

static bool runs_here(const Family *family) {
    CpuNeeds needs = needs_of(family);
    return architecture_of(family) == HOST_ARCHITECTURE && tenon_cpu_has(needs.words);
}

static bool lists_name(const char *names, const char *name) {
    for (size_t size; (size = strcspn(names, " ")); names += size + (names[size] == ' '))
        if (size == strlen(name) && !memcmp(names, name, size))
            return true;
    return false;
}

static Cpu find_cpu(const char *name) {
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++)
        name = strcmp(ALIASES[i][0], name) != 0 ? name : ALIASES[i][1];
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (lists_name(FAMILIES[i].names, name))
            return (Cpu){name, &FAMILIES[i]};
    return (Cpu){name, NULL};
}

static Cpu level_cpu(LevelName level) {
    return (Cpu){FAMILIES[level].names, &FAMILIES[level]};
}

/* A virtual machine may hide features of the CPU that it names, and a new CPU has no row: these get a level. */
static Cpu host_cpu(Arena *arena) {
    LevelName level = NEON;
    while (!runs_here(&FAMILIES[level]))
        level--;
    Cpu named = find_cpu(native_cpu_name(arena));
    return named.family && named.family->level == level && runs_here(named.family) ? named : level_cpu(level);
}

static _Noreturn void refuse_cpu(Diagnostics *diagnostics, Cpu cpu, Architecture architecture) {
    Arena *arena = diagnostics->arena;
    Suggestion suggestion = {.wanted = cpu.name};
    Text known = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        if (architecture_of(&FAMILIES[i]) != architecture)
            continue;
        Strings names = text_split(arena, FAMILIES[i].names, ' ');
        LIST_FOR_EACH (name, &names) {
            suggestion_consider(&suggestion, *name);
            text_print(&known, "%s%s", known.size ? ", " : "", *name);
        }
    }
    diagnostics_error(diagnostics, NO_LOCATION, "'%s' is not a known %s CPU%s", cpu.name,
                      architecture_title(architecture),
                      cpu.family ? "; give its architecture with --triple" : suggestion_text(arena, &suggestion));
    diagnostics_note(diagnostics, NO_LOCATION, "the known CPUs are %s", text_string(&known));
    diagnostics_stop(diagnostics);
}

/* A CUDA library's host code only starts kernels, so it gains nothing from a newer CPU. */
static Cpu choose_cpu(Diagnostics *diagnostics, const Target *target) {
    static const LevelName BASELINES[] = {
        [ARCHITECTURE_X86_64] = V1, [ARCHITECTURE_AARCH64] = NEON, [ARCHITECTURE_WASM32] = SIMD128};
    const char *usual = target->is_cross || target->kind == TARGET_CUDA ? "generic" : "native";
    const char *name = target->cpu ? target->cpu : usual;
    if (!strcmp(name, "native") && target->platform.architecture == HOST_ARCHITECTURE)
        return host_cpu(diagnostics->arena);
    if (!strcmp(name, "generic"))
        return level_cpu(BASELINES[target->platform.architecture]);
    Cpu cpu = find_cpu(name);
    if (!cpu.family || architecture_of(cpu.family) != target->platform.architecture)
        refuse_cpu(diagnostics, (Cpu){name, cpu.family}, target->platform.architecture);
    return cpu;
}

void target_resolve(Diagnostics *diagnostics, Target *target) {
    target->platform = platform_find(diagnostics, target->triple);
    target->triple = target->platform.triple;
    if (target->kind == TARGET_CUDA && !target->platform.system->suits_gnu_linker)
        diagnostics_fail(diagnostics, NO_LOCATION, "--target cuda builds only for Linux, not for %s", target->triple);
    Cpu cpu = choose_cpu(diagnostics, target);
    const Family *family = cpu.family;
    bool has_vectors = target->kind == TARGET_LLVM;
    if (target->kind == TARGET_CUDA)
        target->cuda_architectures = cuda_resolve_architectures(diagnostics, target->cuda_architectures);
    target->cpu = cpu.name;
    target->baseline = LEVELS[family->level].name;
    target->features = family->level == SIMD128 ? WASM_FEATURES : spell_extensions(diagnostics->arena, family);
    target->needs = needs_of(family);
    target->machine = (Machine){
        .vector_bytes = target->kind != TARGET_CUDA ? LEVELS[family->level].vector_bytes : 0,
        .vector_registers = LEVELS[family->level].vector_registers,
        .level2_bytes = family->level2_kilobytes * 1024,
        .features = has_vectors                   ? LEVELS[family->level].features | family->extensions
                    : target->kind == TARGET_CUDA ? FEATURE_TENSOR_CORES
                                                  : 0,
        .widens_float16 = has_vectors && family->level >= V3 && family->level != SIMD128,
        .is_gpu = target->kind == TARGET_CUDA,
    };
}
