/* The CPU's schedules: from a planned kernel's stages to tiled, vectorized and parallel loops. */
#ifndef TENON_TARGETS_CPU_SCHEDULE_H
#define TENON_TARGETS_CPU_SCHEDULE_H

#include "core/ir/node.h"
#include "core/plan/machine.h"

/* Returns the PRIM_FUNC with loops in place of every STAGE that has a plan; its parameters stay as they are. */
Node *cpu_schedule(Context *context, Node *function, const Machine *machine);

#endif
