/* The CPU's schedule for a stage that attends (core/plan/attention/attention.h). */
#ifndef TENON_TARGETS_CPU_ATTENTION_SCHEDULE_H
#define TENON_TARGETS_CPU_ATTENTION_SCHEDULE_H

#include "core/ir/node.h"
#include "core/plan/machine.h"

/* Returns the loops that take the stage's place. */
Node *schedule_attention(Context *context, const Machine *machine, Node *stage);

#endif
