#include "core/support/identifier.h"

#include <ctype.h>
#include <string.h>

/* In each list, a space stands on both sides of every word. */
static const char KEYWORDS[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace "
    "new"
    " noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict"
    " return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true"
    " try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq ";

static const char MACROS_AND_TYPES[] =
    " BUFSIZ CHAR_BIT EOF FILE HUGE_VAL I INFINITY M_E M_PI NAN NDEBUG NULL char16_t char32_t char8_t complex errno "
    "i386"
    " imaginary linux math_errhandling noreturn ptrdiff_t size_t stderr stdin stdout unix wchar_t ";

/* Those whose names a script is likely to choose, and those that the runtime calls. */
static const char LIBRARY_FUNCTIONS[] =
    " abort abs access acos asin assert atan calloc ceil clock close cos cosh div erf exit exp expf fabs fclose fflush"
    " fgets floor fma fmod fopen free fstat fwrite gamma getenv getpid index link log logf madvise main malloc memcmp"
    " memcpy memmove memset mmap munmap open pow printf puts qsort rand random read realloc remainder remove rename "
    "round"
    " select signal sin sinh sleep snprintf sqrt strlen sync system tan tanh time trunc write ";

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

const char *identifier_for_parameter(Arena *arena, const char *name) {
    name = text_identifier(arena, name);
    if (!*name || isdigit((unsigned char)*name) || belongs_to_others(name))
        return text_format(arena, "v%s", name);
    return identifier_is_reserved(name) ? text_format(arena, "%s_", name) : name;
}

const char *identifier_for_function(Arena *arena, const char *name) {
    name = identifier_for_parameter(arena, name);
    return is_listed(LIBRARY_FUNCTIONS, name) ? text_format(arena, "%s_", name) : name;
}
