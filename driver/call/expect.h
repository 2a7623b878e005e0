/* `tenon run --expect`: compares results with the arrays in files. */
#ifndef TENON_DRIVER_CALL_EXPECT_H
#define TENON_DRIVER_CALL_EXPECT_H

#include "driver/arrays/array.h"
#include "driver/command.h"

/* How far a float may be from the expected one. Other elements must be equal. */
typedef struct {
    double relative, absolute;
} Tolerance;

/* The value of --tolerance, or the default. */
Tolerance expect_tolerance(const Command *command);

/* Reports an error, and goes on, unless the result of that name has the file's dtype, shape and values. */
void expect_result(Command *command, const char *name, Array got, const char *path, Tolerance tolerance);

#endif
