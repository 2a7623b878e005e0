/* How long a task takes, for as long as no time has been recorded for it. */
#ifndef TENON_GRAPHGEN_ESTIMATE_H
#define TENON_GRAPHGEN_ESTIMATE_H

#include "graphgen/task.h"

/* In seconds. */
double estimate_task(Context *context, const Task *task);

#endif
