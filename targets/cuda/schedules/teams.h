/* Each point of a stage gets a team of threads, which share its reductions. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_TEAMS_H
#define TENON_TARGETS_CUDA_SCHEDULES_TEAMS_H

#include "targets/cuda/schedules/schedule.h"

enum { SHORTEST_SHARE = 8 /* Of a reduction, for a thread. */ };

typedef struct {
    int64_t size, threads; /* Of a team, and of a block. */
    bool is_adjacent;      /* Adjacent threads are of one team. Otherwise they have adjacent points. */
} Teams;

/* The innermost REDUCE over a box that every evaluation of the value needs once; or NULL. */
Node *next_reduction(Context *context, Node *value);

/* Its number of terms. A negative extent is an empty one. */
Node *reduction_length(Context *context, const Node *reduce);

/* The reduction of only those terms whose number is `position`, as `step` goes through its values, and for which the
 * condition, which may be NULL, holds. It starts from the identity. */
Node *reduce_some(Context *context, const Node *reduce, Node *step, Node *position, Node *condition);

/* Whether adjacent terms are closer in memory than adjacent points are. The stage must be in store order. */
bool runs_along(Context *context, const Node *stage, const Node *reduce);

/* The statements with which a block computes as many points as it has teams. `round` counts such sets of points. */
Node *compute_by_teams(Context *context, Node *stage, Teams teams, Node *thread, Node *round);

#endif
