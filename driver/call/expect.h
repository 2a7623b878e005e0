/* Compares results: with the arrays of `tenon run --expect`, or with those of another build. */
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

typedef struct {
    const char *difference; /* What follows the name of the result in a message; NULL if they agree. */
    double greatest;        /* Of the differences between finite floats. */
} Comparison;

/* `source` says where the wanted array is from. */
Comparison expect_compare(Diagnostics *diagnostics, Array got, Array wanted, const char *source, Tolerance tolerance);

/* Reports an error, and goes on, unless the result of that name has the file's dtype, shape and values. */
void expect_result(Command *command, const char *name, Array got, const char *path, Tolerance tolerance);

#endif
