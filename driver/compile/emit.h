/* `tenon build --emit`: text in place of a library. */
#ifndef TENON_DRIVER_COMPILE_EMIT_H
#define TENON_DRIVER_COMPILE_EMIT_H

#include "driver/command.h"

/* A path of "-" is the standard output. */
void emit_text(Command *command, const char *path);

/* Writes only the file of external weights. It compiles nothing. */
void emit_weights(Command *command, const char *path);

#endif
