/* Loop nests that their author bound to threads. They keep their schedule, and rely on these passes to be correct. */
#ifndef TENON_TARGETS_CUDA_BOUND_THREADS_H
#define TENON_TARGETS_CUDA_BOUND_THREADS_H

#include "targets/cuda/launch.h"

/* What a FOR is bound to. x, y and z follow one another. */
typedef enum { TAG_THREAD = 0, TAG_BLOCK = 3, TAG_COUNT = 6, TAG_VIRTUAL = TAG_COUNT, TAG_UNKNOWN, TAG_NONE } Tag;

Tag tag_of(const Node *loop);

/* Whether a statement holds a loop that is bound to a block or a thread. */
bool has_threads(Context *context, Node *statement);

/* Until a launch is complete, a reduction across threads is an EVALUATE of this OPAQUE. Its condition says whether the
 * thread contributes; all threads get the result. */
#define THREADS_REDUCE "cuda.reduce"
enum { THREADS_REDUCER /* LIST of a Reducer's members */, THREADS_CELLS, THREADS_CONDITION, THREADS_TAGS /* bits */ };

/* Reads such a LIST, or a T.comm_reducer, which has the same operands. */
Reducer reducer_of(const Node *members);

/* cross.c. Turns reduction blocks that are bound to threads, and `tvm_thread_allreduce`, into THREADS_REDUCE, and TVM's
 * barriers and shuffles into ours. It takes a PRIM_FUNC that still has its blocks. */
Node *lower_collectives(Context *context, Node *function);

/* threads.c. The launch of a statement without blocks. `buffers` is a LIST of the shared and local buffers that were
 * allocated outside it. */
Node *launch_threads(Context *context, Node *statement, const Node *buffers);

/* compact.c. Shrinks each shared and local buffer that the body allocates to the part that a block or a thread touches.
 * `indices` are the variables of the tags. */
Node *compact_buffers(Context *context, Node *body, Node *const *indices);

/* lockstep.c. A loop whose trips differ between threads, as one that all threads of the block go round together. All of
 * them must execute the new stores to the buffers that become keys of `common`, unless those stand under an IF. */
Node *keep_in_lockstep(Context *context, Node *loop, Map *common);

/* barriers.c. Adds a barrier wherever one thread's access to shared or global memory must come before that of another
 * in its block, and makes sure that all threads reach each barrier and reduction. */
Node *place_barriers(Context *context, Node *body, Node *thread);

#endif
