/* The programs that a build depends on, and their identities. */
#ifndef TENON_DRIVER_TOOLCHAIN_H
#define TENON_DRIVER_TOOLCHAIN_H

#include "core/support/hash.h"
#include "targets/target.h"

/* Of this program's code, LLVM's included: its build ID. */
Hash tenon_identity(void);
const char *tenon_path(Diagnostics *diagnostics);

/* The command of the C compiler for a target: `chosen` if that is not NULL. */
const char *compiler_find(Diagnostics *diagnostics, const Target *target, const char *chosen);

/* Whether the command names the folder of another system's headers and libraries. */
bool compiler_has_sysroot(Arena *arena, const char *command);

/* The same command, to be run from any folder. */
const char *compiler_anchor(Diagnostics *diagnostics, const char *command);

/* A command such as "ccache gcc" as words. A backslash keeps the character after it, and the path of a file that
 * exists is one word. */
Strings compiler_words(Arena *arena, const char *command);

/* One line: its version, and a hash of its program. */
const char *compiler_identity(Diagnostics *diagnostics, const char *command);

/* Fails unless the compiler's own triple is one that Tenon supports, of the target's architecture. */
void compiler_check_triple(Diagnostics *diagnostics, const char *command, const Target *target);

/* The path of a library that the compiler would link, or the bare name if it has none. */
const char *compiler_find_library(Diagnostics *diagnostics, const char *command, const char *name);

/* Compiles C to an object. `options` are plain words. Temporary files go in `folder`. */
Bytes compiler_run(Diagnostics *diagnostics, const char *command, const char *options, Bytes source,
                   const char *folder);

#endif
