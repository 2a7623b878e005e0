/* Launches for loops that are neither stages nor bound to threads. Each returns host statements. */
#ifndef TENON_TARGETS_CUDA_LOOPS_H
#define TENON_TARGETS_CUDA_LOOPS_H

#include "targets/cuda/launch.h"

/* Whether the host can work out when, and how often, the body of a FOR or an IF runs. */
bool has_plain_header(Context *context, const Node *statement);

/* Whether it is a LOOP_PARALLEL with such a header. */
bool is_parallel(Context *context, const Node *statement);

/* A thread for each trip of that loop and of those directly inside it, or a block for each row or line. */
Node *launch_parallel(Context *context, Node *loop);

/* One thread. */
Node *launch_serial(Context *context, Node *statement);

#endif
