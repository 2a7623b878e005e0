/* The steps that Ninja and Bazel run. Each reads a file of tasks (graphgen/task.h) and needs nothing else. */
#ifndef TENON_DRIVER_STEPS_H
#define TENON_DRIVER_STEPS_H

#include "graphgen/task.h"
#include "targets/target.h"

/* With --log, a step prints these lines for the driver:
 *   @done STEP KEY DIGEST START END PROCESS
 *   @failed KEY SITE, and then each line of its messages after "@say " */
#define LOG_DONE "@done "
#define LOG_FAILED "@failed "
#define LOG_SAY "@say "

/* Compiles a unit's stream, legalized or not, as its description says. */
Bytes step_generate(Context *context, Hash key, const json_t *description, Bytes stream, bool is_legalized,
                    OutputKind output);

#endif
