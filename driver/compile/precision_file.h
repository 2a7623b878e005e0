/* The value of --precision: one precision for all products, or a file with a choice for each (docs/calibration.md). */
#ifndef TENON_DRIVER_COMPILE_PRECISION_FILE_H
#define TENON_DRIVER_COMPILE_PRECISION_FILE_H

#include "core/plan/product/precision.h"
#include "driver/command.h"

typedef struct {
    const char *name;
    Precision precision;
    Location location;
} PrecisionLine;

typedef struct {
    Precisions precisions;     /* For the planner. */
    LIST(PrecisionLine) lines; /* Those that name a product. */
    const char *identity;      /* Of the choices alone, so that a comment or a new path rebuilds nothing. */
} PrecisionOption;

PrecisionOption *precision_option_read(Command *command);

/* Adds the choices in a file's contents, which a zero byte must follow. */
void precision_file_parse(Diagnostics *diagnostics, const char *path, Bytes contents, PrecisionOption *option);

/* After planning: stops the work if a line names no product. */
void precision_option_require_used(Diagnostics *diagnostics, const PrecisionOption *option);

/* Each appends a line of such a file. */
void precision_file_print_default(Text *file, Precision precision);
void precision_file_print_choice(Text *file, Precision precision, const char *name);

/* A name as the file spells it, which holds no control character. */
const char *precision_file_spell(Arena *arena, const char *name);

#endif
