#include "core/support/identifier.h"

#include <ctype.h>
#include <string.h>

/* In each list, a space stands on both sides of every word. */
static const char KEYWORDS[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace"
    " new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template this thread_local"
    " throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor"
    " xor_eq ";

static const char MACROS_AND_TYPES[] =
    " BUFSIZ CHAR_BIT EOF FILE HUGE_VAL I INFINITY M_E M_PI NAN NDEBUG NULL char16_t char32_t char8_t complex errno"
    " i386 imaginary linux math_errhandling noreturn ptrdiff_t size_t stderr stdin stdout unix wchar_t ";

/* Those whose names a script is likely to choose, and those that the runtime calls. */
static const char LIBRARY_FUNCTIONS[] =
    " abort abs access aligned_alloc assert atexit atof atoi bsearch calloc clock clock_gettime close div dlerror"
    " dlopen dlsym dup exit fclose fflush fgets fopen fork fprintf fread free fstat fwrite getchar getenv getpid index"
    " kill labs link madvise main malloc memchr memcmp memcpy memmove memset mmap munmap open pause pipe"
    " posix_memalign printf putchar puts qsort raise rand random read realloc remove rename scanf sched_getaffinity"
    " sched_yield select sigfillset signal sleep snprintf sprintf srand stat strcat strchr strcmp strcpy strcspn"
    " strdup strerror strlen strncmp strpbrk strrchr strstr strtod strtol strtoull sync sysconf system tdelete"
    " tdestroy tfind time tolower toupper tsearch unlink vsnprintf wait write ";

/* Each also has a form that ends with `f`, and one with `l`. */
static const char MATH_FUNCTIONS[] =
    " acos acosh asin asinh atan atan2 atanh cabs carg cbrt ceil conj copysign cos cosh erf erfc exp exp10 exp2 expm1"
    " fabs fdim floor fma fmax fmin fmod frexp gamma hypot ilogb isfinite isinf isnan ldexp lgamma llrint llround log"
    " log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder remquo rint round scalbn signbit"
    " sin sincos sinh sqrt tan tanh tgamma trunc ";

/* Families of macros whose names do not start with capitals alone. */
static const char *const MACRO_PREFIXES[] = {"L_c", "L_t", "P_t", "sa_", "si_", "sigev_"};

static bool is_listed(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *at = list; length && (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool belongs_to_others(const char *name) {
    return (name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]))) || text_starts_with(name, "Tenon") ||
           text_starts_with(name, "TENON_") || text_starts_with(name, "tenon_");
}

bool identifier_is_valid(const char *name) {
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return *name && !*end && !isdigit((unsigned char)*name);
}

bool identifier_is_reserved(const char *name) {
    bool is_integer_type =
        (text_starts_with(name, "int") || text_starts_with(name, "uint")) && text_ends_with(name, "_t");
    bool is_limit = isupper((unsigned char)name[0]) && (text_ends_with(name, "_MAX") || text_ends_with(name, "_MIN"));
    return belongs_to_others(name) || is_integer_type || is_limit || is_listed(KEYWORDS, name) ||
           is_listed(MACROS_AND_TYPES, name);
}

bool identifier_may_be_macro(const char *name) {
    enum { SHORTEST = 3 };
    for (size_t i = 0; i < COUNT_OF(MACRO_PREFIXES); i++)
        if (text_starts_with(name, MACRO_PREFIXES[i]))
            return true;
    int capitals = 0, at = 0;
    for (; name[at] && !islower((unsigned char)name[at]); at++)
        capitals += isupper((unsigned char)name[at]) != 0;
    return at >= SHORTEST && capitals >= 2;
}

const char *identifier_for_parameter(Arena *arena, const char *name) {
    name = text_identifier(arena, name);
    if (!*name || isdigit((unsigned char)*name) || belongs_to_others(name))
        return text_format(arena, "v%s", name);
    return identifier_is_reserved(name) ? text_format(arena, "%s_", name) : name;
}

static bool is_library_function(Arena *arena, const char *name) {
    bool has_suffix = text_ends_with(name, "f") || text_ends_with(name, "l");
    return is_listed(LIBRARY_FUNCTIONS, name) || is_listed(MATH_FUNCTIONS, name) ||
           text_starts_with(name, "pthread_") ||
           (has_suffix && is_listed(MATH_FUNCTIONS, arena_copy(arena, name, strlen(name) - 1)));
}

const char *identifier_for_function(Arena *arena, const char *name) {
    name = identifier_for_parameter(arena, name);
    return is_library_function(arena, name) ? text_format(arena, "%s_", name) : name;
}

bool identifier_is_typography(unsigned code) {
    return code == 0xA0 || code == 0xD7 || code == 0x3000 || code == 0xFEFF || (code >= 0x2000 && code < 0x2070) ||
           (code >= 0x2190 && code < 0x2300) || (code > 0xFF00 && code < 0xFF10) || (code >= 0xFF1A && code <= 0xFF20);
}

/* The blocks of Unicode that hold signs, pictures and controls, and no letters. */
static bool is_symbol(unsigned code) {
    static const unsigned RANGES[][2] = {{0x80, 0xA9},     {0xAB, 0xB4},      {0xB6, 0xB6},     {0xB8, 0xB9},
                                         {0xBB, 0xBF},     {0xF7, 0xF7},      {0x20A0, 0x20CF}, {0x2300, 0x2BFF},
                                         {0x2E00, 0x2FFF}, {0x3001, 0x3004},  {0x3008, 0x3020}, {0xE000, 0xF8FF},
                                         {0xFFE0, 0xFFFF}, {0x1F000, 0x1FAFF}};
    for (size_t i = 0; i < COUNT_OF(RANGES); i++)
        if (code >= RANGES[i][0] && code <= RANGES[i][1])
            return true;
    return identifier_is_typography(code);
}

char *identifier_for_python(Arena *arena, const char *name) {
    Text result = {.arena = arena};
    text_append(&result, isdigit((unsigned char)*name) ? "_" : "");
    for (size_t size; *name; name += size ? size : 1) {
        unsigned code;
        size = text_decode_character(name, &code);
        bool is_letter = size == 1 ? isalnum((int)code) : size && !is_symbol(code);
        text_write(&result, is_letter ? name : "_", is_letter ? size : 1);
    }
    return result.data;
}
