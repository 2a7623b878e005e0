/* The C emitter: units as C11 that people can read. */
#ifndef TENON_TARGETS_C_EMIT_H
#define TENON_TARGETS_C_EMIT_H

#include "targets/target.h"

/* A string literal, quotes included. */
const char *c_string(Arena *arena, const char *text);

/* Appends what every unit needs. The text of core/host/abi.h must come before it. */
void c_emit_prelude(Text *text);

/* Appends a unit. Its symbol is static, and all of its other names start with that symbol. */
void c_emit_unit(Context *context, Text *text, const Target *target, const Unit *unit);

/* A whole translation unit, whose one global symbol is the unit's. */
Bytes c_generate(Context *context, const Target *target, const Unit *unit);

#endif
