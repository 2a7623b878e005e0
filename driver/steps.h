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

/* A unit from its stream and its description. */
Unit step_read_unit(Context *context, Hash key, const json_t *description, Bytes stream);

/* `target_generate`, once LLVM is ready. */
Bytes step_generate(Context *context, const Target *target, const Unit *unit, OutputKind output);

#endif
