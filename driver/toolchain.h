/* The programs that a build depends on, and their identities. */
#ifndef TENON_DRIVER_TOOLCHAIN_H
#define TENON_DRIVER_TOOLCHAIN_H

#include "core/support/hash.h"
#include "core/support/platform.h"

/* Of this program's code, LLVM's included: its build ID. */
Hash tenon_identity(void);
const char *tenon_path(Diagnostics *diagnostics);

/* The command of the C compiler for a platform: `chosen` if that is not NULL. */
const char *compiler_find(Diagnostics *diagnostics, Platform platform, const char *chosen);

/* Whether the command names the folder of another system's headers and libraries. */
bool compiler_has_sysroot(Arena *arena, const char *command);

/* The same command, to be run from any folder. */
const char *compiler_anchor(Diagnostics *diagnostics, const char *command);

/* A command such as "ccache gcc" as words. A backslash keeps the character after it, and the path of a file that
 * exists is one word. */
Strings compiler_words(Arena *arena, const char *command);
void compiler_add_words(Arena *arena, Strings *words, const char *text);

/* One line: its version, and a hash of its program. */
const char *compiler_identity(Diagnostics *diagnostics, const char *command);

/* Fails unless the compiler's own triple is one that Tenon supports, and suits the platform. */
void compiler_require_platform(Diagnostics *diagnostics, const char *command, Platform platform);

/* The command that compiles for the platform: Clang is told of it. Fails if another compiler cannot do so. */
const char *compiler_aim(Diagnostics *diagnostics, const char *command, Platform platform);

/* The path of a library that the compiler would link, or the bare name if it has none. */
const char *compiler_find_library(Diagnostics *diagnostics, const char *command, const char *name);

/* Compiles C to an object. `options` are plain words. Temporary files go in `folder`. */
Bytes compiler_run(Diagnostics *diagnostics, const char *command, const char *options, Bytes source,
                   const char *folder);

#endif
