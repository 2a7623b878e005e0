/* The GPU's schedules: from STAGEs to launches. They go by a stage's structure, and know no operator. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_SCHEDULE_H
#define TENON_TARGETS_CUDA_SCHEDULES_SCHEDULE_H

#include "core/plan/kernel.h"
#include "targets/cuda/launch.h"

/* schedule.c. Each returns host statements: launches, and ALLOCATEs of the memory between them. */

Node *schedule_stage(Context *context, Node *stage);

/* joint.c. The host's statements for the body of a kernel with ATTRIBUTE_PROLOGUE. They have one launch, unless the
 * schedules of its statements do not fit together. */
Node *schedule_jointly(Context *context, Node *body, size_t prologue_length);

/* parts.c */

/* A launch's blocks fall into groups of so many blocks each. `group` is that of the block in hand. */
typedef struct {
    Node *thread, *group, *groups, *blocks;
} Meeting;

/* Runs the body in only the last block of each group to get here, which sees all that the others have stored. Every
 * thread of each of those blocks must get here, once. */
Node *by_last_block(Context *context, Meeting meeting, Node *body);

/* Whether the total has other reductions, and so is too much for the last block. */
bool needs_own_launch(Context *context, const ReductionParts *parts);

/* The host's statements around the launch that computes the parts. */
Node *launch_parts(Context *context, const ReductionParts *parts, Node *launch);

/* rows.c. Each takes ALLOCATEs and STAGEs. */

/* The statements with which a block computes them, with the temporaries in shared memory. The last stage has no barrier
 * after it. */
Node *compute_in_block(Context *context, Node *body, Node *thread);
Node *launch_one_block(Context *context, Node *body);

/* Of a parallel loop over rows. NULL if a thread would do for each. */
Node *schedule_rows(Context *context, Node *loop);

/* NULL unless they are so small that one block is quicker than a launch for each. */
Node *schedule_small(Context *context, Node *body);

/* product.c. NULL unless the reduction is a product of matrices that are both large enough to tile. */
Node *schedule_product(Context *context, Node *stage, Node *reduce);

/* attention/schedule.c: a launch, or the host's choice between two. */
Node *schedule_attention_launch(Context *context, Node *stage);

/* points.c */

/* Returns the axis of a launch that has a block for each point of a LIST of axes, and binds those to that point. */
Node *code_number_blocks(Code *code, const Node *axes);

/* `node` at the point of the axes (a LIST) that has that number in row-major order. */
Node *at_number(Context *context, Node *node, const Node *axes, Node *number);

/* The same for a STAGE and its own axes. The result is a STAGE with none. */
Node *stage_at(Context *context, Node *stage, Node *number);

/* TVM's own kernels load past a buffer's end in the branch of a SELECT that they drop, which a GPU does not forgive.
 * This evaluates only one branch of a SELECT whose loads are not known to be inside. */
Node *guard_selects(Context *context, Node *root);

/* The value with its reductions done by this thread alone, in statements added to the code. */
Node *code_compute(Code *code, Node *value);

/* The statements that carry out a STAGE with no axes. */
Node *store_point(Context *context, Node *stage);

/* The offset in its buffer of a LOAD or a STAGE. */
Node *offset_of(Context *context, const Node *access);

/* Roughly how many elements apart are the accesses of neighbours along an axis: the most over the loads in `user`, or
 * that of a STAGE's own store. 0 if they do not move. */
int64_t step_along(Context *context, Node *user, Node *axis);

/* A LIST of axes in the order that leaves the shortest step last. */
Node *order_axes(Context *context, const Node *axes, Node *user);
Node *stage_in_store_order(Context *context, Node *stage);

/* Calls back for each node of an expression that is certain to be evaluated, operands first. With `enters_reductions`
 * that is taken to include their sources. */
void for_each_evaluated(Context *context, Node *value, bool enters_reductions, void (*visit)(void *state, Node *node),
                        void *state);

/* vector.c. A run is the elements that an access touches as `lane`, a short axis, goes through its values. */

enum { LONGEST_RUN = 16 /* In elements. Widened, a longer one would take too many registers. */ };

/* Whether they are adjacent, and aligned to their number or to the widest access. */
bool is_aligned_run(Context *context, const Node *access, Node *lane);

/* The most points of a LIST of axes, a power of two up to `most`, over which each of the value's loads stays put or
 * reads an aligned run that one access can hold. */
int longest_run(Context *context, Node *value, const Node *axes, int most);

/* The value with its aligned runs read ahead into registers, each in one access if its buffer is aligned too. */
Node *code_read_runs(Code *code, Node *value, Node *lane);

/* The same for each value of a second short axis. A run that does not move with that is read once. */
Node *code_read_rounds(Code *code, Node *value, Node *lane, Node *round);

/* A STAGE of which each thread takes so many points. */
typedef struct {
    Node *stage;
    int lanes;
} StageRuns;

/* The statements for the run that has a number, if it exists. NULL unless the stage is elementwise and stores whole
 * runs. */
Node *compute_run(Context *context, StageRuns runs, Node *number);

/* A thread reads a run in each of a few rounds. Both are axes. */
typedef struct {
    Code *registers; /* Gets the ALLOCATE, which must outlast every use of what is read. */
    Node *round, *lane;
} Fetch;

/* Adds the statements that read a value, and returns it in terms of the registers. It is zero where it does not exist,
 * which must be the same for a whole run. Conversions wait until it is used, so that the thread need not wait for the
 * loads. */
Node *code_fetch(Code *code, const Fetch *fetch, Node *value, Node *exists);

/* transpose.c. Each takes a stage that is in store order. */

/* Its stage is NULL unless this one turns a tensor over. */
StageRuns turn_stage(Context *context, Node *stage);

/* A reduction loads far more than it stores. So if it turns its source over, its axes are put in the order of that. */
Node *turn_reduction(Context *context, Node *stage, const Node *reduce);

#endif
