/* The weights come from a file beside this one, as bytes. A call fails if that file is from another build. */

/* Clang's #embed takes twelve times the file's size in memory. It serves on Windows, where an assembler would take the
 * backslashes in a path for escapes. */
#ifdef __clang__
#ifdef _WIN32
#define TENON_PREFERS_EMBED
#endif
#elif __STDC_VERSION__ >= 202311L
#define TENON_PREFERS_EMBED
#endif

#if defined(__has_embed) && defined(TENON_PREFERS_EMBED) && !defined(TENON_WEIGHTS_PATH)
#ifdef __clang__
#pragma clang diagnostic ignored "-Wc23-extensions"
#endif
static const _Alignas(TENON_WEIGHTS_ALIGNMENT) unsigned char tenon_weight_bytes[TENON_WEIGHTS_BYTES] = {
#embed TENON_WEIGHTS_NAME
};
#define TENON_WEIGHTS_START ((const char *)tenon_weight_bytes)

#elif defined(__GNUC__) || defined(__clang__)
/* The assembler looks from the current folder, and then in those that -I names. */
#ifndef TENON_WEIGHTS_PATH
#define TENON_WEIGHTS_PATH __FILE__ TENON_WEIGHTS_SUFFIX
#endif
#define TENON_TEXT_OF(text) #text
#define TENON_TEXT(macro) TENON_TEXT_OF(macro)
#define TENON_WEIGHTS_LABEL TENON_TEXT(TENON_WEIGHTS_SYMBOL)

/* The name is a hash of the contents, so two files that define it can be linked together. */
#if defined(__APPLE__)
#define TENON_WEIGHTS_BEGIN                                                                             \
    ".pushsection __TEXT,__const\n.globl " TENON_WEIGHTS_LABEL "\n.private_extern " TENON_WEIGHTS_LABEL \
    "\n.weak_definition " TENON_WEIGHTS_LABEL "\n"
#define TENON_WEIGHTS_END ".popsection\n"
#elif defined(_WIN32)
#define TENON_WEIGHTS_BEGIN \
    ".section .rdata$" TENON_WEIGHTS_LABEL ",\"dr\"\n.linkonce discard\n.globl " TENON_WEIGHTS_LABEL "\n"
#define TENON_WEIGHTS_END ".text\n"
#elif defined(__wasm__)
#define TENON_WEIGHTS_BEGIN \
    ".section .rodata." TENON_WEIGHTS_LABEL ",\"\",@\n.weak " TENON_WEIGHTS_LABEL "\n.hidden " TENON_WEIGHTS_LABEL "\n"
#define TENON_WEIGHTS_END ".size " TENON_WEIGHTS_LABEL ", " TENON_TEXT(TENON_WEIGHTS_BYTES) "\n.text\n"
#else
#define TENON_WEIGHTS_BEGIN                                                                                           \
    ".pushsection .rodata." TENON_WEIGHTS_LABEL ",\"a\"\n.weak " TENON_WEIGHTS_LABEL "\n.hidden " TENON_WEIGHTS_LABEL \
    "\n"
#define TENON_WEIGHTS_END ".popsection\n"
#endif

__asm__(TENON_WEIGHTS_BEGIN
        ".balign " TENON_TEXT(TENON_WEIGHTS_ALIGNMENT) "\n" TENON_WEIGHTS_LABEL ":\n"
                                                       ".incbin \"" TENON_WEIGHTS_PATH "\"\n"
                                                       ".org " TENON_WEIGHTS_LABEL
                                                       " + " TENON_TEXT(TENON_WEIGHTS_BYTES) "\n" TENON_WEIGHTS_END);
extern const char tenon_weight_bytes[] __asm__(TENON_WEIGHTS_LABEL);
#define TENON_WEIGHTS_START tenon_weight_bytes

#else
#error "this compiler cannot include a file of weights; add --weights embedded to the command that wrote this file"
#endif
