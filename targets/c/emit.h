/* The C emitter: units as C11 that people can read, and scheduled kernels also with the vectors of GCC and Clang. */
#ifndef TENON_TARGETS_C_EMIT_H
#define TENON_TARGETS_C_EMIT_H

#include "targets/target.h"

/* A string literal, quotes included. */
const char *c_string(Arena *arena, const char *text);

/* Appends what every unit needs. The text of core/host/abi.h must come before it. */
void c_emit_prelude(Text *text);

/* Appends a unit that is not legalized yet. Its symbol is static, and all of its other names start with that symbol.
 * Stages are scheduled for the target's vectors, for each narrower width and for none, and the preprocessor chooses. */
void c_emit_unit(Context *context, Text *text, const Target *target, const Unit *unit);

/* The file of weights that a C file includes is named after it, since an assembler can find it only by `__FILE__`. */
#define C_WEIGHTS_SUFFIX ".weights"

/* Appends what defines the symbol as the bytes of that file. */
void c_emit_inclusion(Text *text, const char *symbol, const char *file, uint64_t size, int alignment);

/* A whole translation unit, whose one global symbol is the unit's. */
Bytes c_generate(Context *context, const Target *target, const Unit *unit);

#endif
