/* Loops that go along a line one element after another, and that a GPU can do in parallel all the same. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_LINES_H
#define TENON_TARGETS_CUDA_SCHEDULES_LINES_H

#include "targets/cuda/launch.h"

/* scan.c. If the body keeps a running sum, product or extreme, a launch with a block for each point of the axes (a
 * LIST); otherwise NULL. */
Node *schedule_scan(Context *context, const Node *axes, Node *body);

/* sort.c. Puts parallel loops in place of the code that operators mark with ATTRIBUTE_SORTS. */
Node *parallelize_sorts(Context *context, Node *function);

#endif
