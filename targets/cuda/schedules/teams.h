/* Each point of a stage gets a team of threads, which share its reductions. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_TEAMS_H
#define TENON_TARGETS_CUDA_SCHEDULES_TEAMS_H

#include "targets/cuda/schedules/schedule.h"

enum { SHORTEST_SHARE = 8 /* Of a reduction, for a thread. */ };

typedef struct {
    int64_t size, threads; /* Of a team, and of a block. */
    bool is_adjacent;      /* Adjacent threads are of one team. Otherwise they have adjacent points. */
    int64_t width;         /* How many adjacent points a team has. It divides their number. */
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

/* Whether one thread is best for each point: a team would spend more on finding its few terms than on combining them.
 */
bool is_short_window(Context *context, const Node *stage, const Node *reduce);

/* The statements with which a block computes as many points as its teams have. `round` counts such sets of points. */
Node *compute_by_teams(Context *context, Node *stage, Teams teams, Node *thread, Node *round);

/* What one team computes. */
typedef struct {
    Team team;
    Node *stage; /* It has no axes. */
    Node *point; /* The axis that counts the team's points. */
    Node *is_active;
} TeamShare;

Node *rank_in(Context *context, Team team);

/* runs.c */

/* How many adjacent terms a thread should read at once, and how many points a team should have. Either may be 1. */
int64_t choose_run(Context *context, const Node *stage, Node *reduce);
int64_t choose_width(Context *context, const Node *stage, Node *reduce, bool is_adjacent);

/* This thread's share of a reduction, as a LOAD at the team's point. NULL, with nothing added, if it has no runs. */
Node *code_reduce_runs(Code *code, const TeamShare *share, Node *reduce);

#endif
