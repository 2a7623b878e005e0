/* The steps that Ninja and Bazel run. Each reads a file of tasks (graphgen/task.h) and needs nothing else. */
#ifndef TENON_DRIVER_COMPILE_STEPS_H
#define TENON_DRIVER_COMPILE_STEPS_H

#include "graphgen/task.h"
#include "targets/target.h"

typedef enum { STEP_LEGALIZE, STEP_CODEGEN, STEP_PACK } StepKind;

typedef struct {
    StepKind kind;
    const char *input;
    const char *output; /* An archive; or, if it ends in `/`, a folder to get a file for each product. */
    bool (*log)(void *state, const char *line); /* May be NULL. */
    void *state;
} BuildStep;

/* False if a task fails. That is logged, or without a log reported. */
bool step_run(Diagnostics *diagnostics, const BuildStep *step);

/* The lines of a log, which a command prints if it has --log:
 *   @done STEP KEY DIGEST START END PROCESS
 *   @failed KEY SITE, and then each line of its messages after "@say " */
#define LOG_DONE "@done "
#define LOG_FAILED "@failed "
#define LOG_SAY "@say "
enum { DONE_STEP = 1, DONE_KEY, DONE_DIGEST, DONE_START, DONE_END, DONE_PROCESS, DONE_WORDS };

/* A unit from its stream and its description. */
Unit step_read_unit(Context *context, Hash key, const json_t *description, Bytes stream);

/* `target_generate`, once LLVM is ready. */
Bytes step_generate(Context *context, const Target *target, const Unit *unit, OutputKind output);

#endif
