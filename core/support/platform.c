#include "core/support/platform.h"

#include "core/support/file.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *title, *name, *other_name;
    int pointer_bytes;
} ARCHITECTURES[] = {
    [ARCHITECTURE_X86_64] = {"x86-64", "x86_64", "amd64", 8},
    [ARCHITECTURE_AARCH64] = {"AArch64", "aarch64", "arm64", 8},
    [ARCHITECTURE_WASM32] = {"WebAssembly", "wasm32", "wasm32", 4},
};

enum { X86_64 = 1 << ARCHITECTURE_X86_64, AARCH64 = 1 << ARCHITECTURE_AARCH64, WASM32 = 1 << ARCHITECTURE_WASM32 };

/* A library for Linux needs none of the compiler's start files, and many systems' lack the note on landing pads. */
#define LINUX_LIKE .shared_suffix = ".so", "", "-lm -pthread", "-shared -nostartfiles", .suits_gnu_linker = true

/* The first is the build machine's. Each system's options keep times and paths out of a shared library, and `-O2` keeps
 * out the sanitizer that `zig cc` would add. */
static const System SYSTEMS[] = {
    {"unknown-linux-gnu", "linux linux-gnu", X86_64 | AARCH64, FORMAT_ELF, "linux-gnu-gcc", LINUX_LIKE,
     .has_glibc = true},
    {"unknown-linux-musl", "linux-musl", X86_64 | AARCH64, FORMAT_ELF, "linux-musl-gcc", LINUX_LIKE},
    {"unknown-none-elf", "none elf none-elf", X86_64 | AARCH64, FORMAT_ELF, "none-elf-gcc", LINUX_LIKE},
    {"unknown-linux-android", "linux-android", X86_64 | AARCH64, FORMAT_ELF, NULL, ".so", "", "-lm",
     "-shared -Wl,-z,max-page-size=16384", .default_level = "24"},
    {"w64-windows-gnu", "mingw windows-gnu", X86_64, FORMAT_COFF, "w64-mingw32-gcc", ".dll", ".exe", "",
     .shared_options = "-shared -static-libgcc -Wl,--no-insert-timestamp"},
    {"pc-windows-msvc", "windows windows-msvc", X86_64, FORMAT_COFF, NULL, ".dll", ".exe", "",
     .shared_options = "-shared -fuse-ld=lld -Wl,-Brepro", .missing_math = "hypotf ldexpf"},
    {"apple-macosx11.0", "darwin macos macosx macos-none", X86_64 | AARCH64, FORMAT_MACH_O, NULL, ".dylib", "", "",
     .shared_options = "-shared -O2 -Wl,-S"},
    {"unknown-wasi", "wasi wasip wasi-musl", WASM32, FORMAT_WASM, NULL, ".wasm", ".wasm", "-lm",
     .shared_options = "-mexec-model=reactor -Wl,--export=malloc,--export=free,--stack-first,--strip-debug"},
};

/* Triples */

static const char *without_version(Arena *arena, const char *word) {
    size_t size = strlen(word);
    while (size && (isdigit((unsigned char)word[size - 1]) || word[size - 1] == '.'))
        size--;
    return arena_copy(arena, word, size);
}

/* Anyone may be a vendor of Linux. Before any other system, an unknown word is more likely a system itself. */
static bool is_vendor(const Strings *words, size_t index) {
    static const char *const VENDORS[] = {"unknown", "pc", "apple", "w64"};
    bool precedes_linux = index + 1 < words->count && !strcmp(words->items[index + 1], "linux");
    return precedes_linux || text_is_among(words->items[index], VENDORS, COUNT_OF(VENDORS));
}

/* What follows the architecture, as in a System's spellings: "x86_64-apple-darwin23.1" gives "darwin". */
static const char *system_spelling(Arena *arena, const Strings *words) {
    Text spelling = {.arena = arena};
    for (size_t i = 1; i < words->count; i++)
        if (!is_vendor(words, i))
            text_print(&spelling, "%s%s", spelling.size ? "-" : "", without_version(arena, words->items[i]));
    return text_string(&spelling);
}

static const System *find_system(Arena *arena, const char *spelling, Architecture architecture) {
    for (const System *system = SYSTEMS; system < SYSTEMS + COUNT_OF(SYSTEMS); system++) {
        Strings spellings = text_split(arena, system->spellings, ' ');
        if (system->architectures >> architecture & 1 && text_is_among(spelling, LIST_ITEMS(&spellings)))
            return system;
    }
    return NULL;
}

static Architecture find_architecture(const char *name) {
    Architecture architecture = 0;
    while (architecture < ARCHITECTURE_COUNT && strcmp(name, ARCHITECTURES[architecture].name) != 0 &&
           strcmp(name, ARCHITECTURES[architecture].other_name) != 0)
        architecture++;
    return architecture;
}

static const char *api_level(Arena *arena, const System *system, const char *triple) {
    if (!system->default_level)
        return "";
    const char *given = triple + strlen(without_version(arena, triple));
    return *given ? given : system->default_level;
}

bool platform_parse(Arena *arena, const char *triple, Platform *platform) {
    *platform = (Platform){.architecture = HOST_ARCHITECTURE, .system = SYSTEMS};
    if (triple) {
        Strings words = text_split(arena, triple, '-');
        platform->architecture = find_architecture(words.items[0]);
        platform->system = find_system(arena, system_spelling(arena, &words), platform->architecture);
    }
    if (!platform->system)
        return false;
    platform->triple = text_format(arena, "%s-%s%s", ARCHITECTURES[platform->architecture].name, platform->system->name,
                                   triple ? api_level(arena, platform->system, triple) : "");
    return true;
}

Platform platform_find(Diagnostics *diagnostics, const char *triple) {
    Platform platform;
    if (platform_parse(diagnostics->arena, triple, &platform))
        return platform;
    diagnostics_fail(diagnostics, NO_LOCATION,
                     "cannot build for '%s': the triple must be x86_64 or aarch64 with linux-gnu, linux-musl, "
                     "linux-android, apple-darwin or none-elf, or else x86_64-w64-mingw32, x86_64-pc-windows-msvc or "
                     "wasm32-wasi; for any other machine or system, use --emit c",
                     triple);
}

/* What follows from a row */

const char *architecture_title(Architecture architecture) {
    return ARCHITECTURES[architecture].title;
}

bool platform_is_foreign(Platform platform) {
    return platform.architecture != HOST_ARCHITECTURE || platform.system != SYSTEMS;
}

int platform_pointer_bytes(Platform platform) {
    return ARCHITECTURES[platform.architecture].pointer_bytes;
}

bool platform_has_landing_pads(Platform platform) {
    return platform.system->format == FORMAT_ELF;
}

const char *platform_symbol_prefix(Platform platform) {
    return platform.system->format == FORMAT_MACH_O ? "_" : "";
}

bool platform_has_ffi(Platform platform) {
    return platform.system->format == FORMAT_ELF;
}

/* Code and data refer to each other by 32-bit offsets, and weights lie between them. Only ELF can put them aside: on
 * x86-64 as a large section, and in a shared library as a segment of their own. */
uint64_t platform_most_weights(Platform platform, bool is_shared) {
    enum { MOST_NEAR_BYTES = 2000 * 1000 * 1000 };
    bool lie_aside =
        platform.system->format == FORMAT_ELF && (is_shared || platform.architecture == ARCHITECTURE_X86_64);
    return lie_aside ? UINT64_MAX : MOST_NEAR_BYTES;
}

const char *platform_compiler(Arena *arena, Platform platform) {
    if (!platform.system->compiler)
        return "clang";
    return text_format(arena, "%s-%s", ARCHITECTURES[platform.architecture].name, platform.system->compiler);
}

/* On ELF: landing pads, and no call to a helper that older compilers' libraries lack. targets/runtime/build.cmake has
 * the same for the build machine. */
const char *platform_c_options(Platform platform) {
    if (platform.system->format == FORMAT_WASM)
        return "-msimd128 -mbulk-memory -mnontrapping-fptoint";
    if (platform.system->format == FORMAT_COFF) /* There GCC does not align the stack for wider vectors. */
        return "-mprefer-vector-width=128";
    if (!platform_has_landing_pads(platform))
        return "";
    return platform.architecture == ARCHITECTURE_X86_64 ? "-fPIC -fcf-protection=full"
                                                        : "-fPIC -mbranch-protection=bti -mno-outline-atomics";
}

const char *platform_shared_suffix_in(const char *path) {
    for (const char *dot = path_name(path); (dot = strchr(dot, '.')); dot++)
        for (const System *system = SYSTEMS; system < SYSTEMS + COUNT_OF(SYSTEMS); system++) {
            const char *rest =
                text_starts_with(dot, system->shared_suffix) ? dot + strlen(system->shared_suffix) : NULL;
            if (rest && !rest[strspn(rest, ".0123456789")])
                return dot;
        }
    return NULL;
}
