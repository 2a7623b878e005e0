/* The pieces that device code is built from.
 *
 * A launch is a FOR bound to blockIdx.x directly around one bound to threadIdx.x, both over axes. Grids and blocks
 * have no other dimensions. Inside it, a buffer whose scope is "shared" belongs to the block, and any other but
 * counters to the thread. What has no place in the IR is an OPAQUE with one of the names below. */
#ifndef TENON_TARGETS_CUDA_LAUNCH_H
#define TENON_TARGETS_CUDA_LAUNCH_H

#include "core/ir/opaque.h"
#include "targets/lower/common.h"

#define DEVICE_BARRIER "cuda.barrier"
#define DEVICE_WARP_BARRIER "cuda.warp_barrier"
#define DEVICE_ACTIVE_LANES "cuda.active_lanes"
#define DEVICE_SHUFFLE "cuda.shuffle"   /* STRING mode, and PTX's four operands */
#define DEVICE_COPY "cuda.copy"         /* a zero of the vector dtype; where to; where from. Both are aligned to it. */
#define DEVICE_PRODUCT "cuda.product"   /* STRING of `mma`'s suffixes; a zero of C's dtype; where C, A and B are */
#define DEVICE_REGISTER "cuda.register" /* STRING such as "tid.x" */
#define DEVICE_SHARED "cuda.shared"     /* an offset in bytes; gives a handle */

/* A counter's address, and its highest value, past which it wraps to zero. Adds one, and gives the old value. It orders
 * memory across the whole GPU, as a release and an acquisition. */
#define DEVICE_ARRIVE "cuda.arrive"

/* The scope of a buffer of such counters, which all blocks share. They are zero at first, and must be left so. */
#define SCOPE_COUNTERS "cuda.counters"

/* An instruction that only computes: STRING of its name, and operands. All are scalars of 16 or 32 bits. */
#define DEVICE_COMPUTE "cuda.compute"

/* PTX's `ldmatrix`: STRING ".trans" or ""; the number of matrices, 2 or 4; where their words go; this lane's row. */
#define DEVICE_LOAD_MATRICES "cuda.load_matrices"

enum {
    WARP_SIZE = 32,
    MOST_THREADS = 1024,            /* In a block. */
    MOST_SHARED_BYTES = 227 * 1024, /* For a block, on the largest GPUs. */
    MOST_PARAMETERS = 32764 / 8,    /* In words, for a kernel. */
    WIDEST_ACCESS = 16,             /* In bytes. */
    BUSY_BLOCKS = 132,              /* So many blocks give each multiprocessor of a large GPU one. */
};

/* Statements in the making. */
typedef struct {
    Context *context;
    NodeList statements;
} Code;

void code_add(Code *code, Node *statement);
Node *code_sequence(const Code *code);

/* A Code can gather other nodes too. This is the LIST of them. */
Node *code_list(const Code *code);

/* Allocates a flat buffer. `scope` is "local", "shared" or NULL. */
Node *code_buffer(Code *code, const char *name, DataType dtype, Node *size, const char *scope);

/* A LOAD of a new local scalar that has been set to the value. */
Node *code_cell(Code *code, const char *name, Node *value);

/* The same for each value of a short axis. The LOAD is at that axis. */
Node *code_cells(Code *code, const char *name, Node *axis, Node *value);

/* The LIST of LOADs of all elements of a flat buffer. */
Node *cells_of(Context *context, Node *buffer);

/* Binds a new variable to an index that is not negative, and is known to lie below the end. */
Node *code_bind(Code *code, const char *name, Node *value, Node *end);

Node *make_barrier(Context *context);

/* PTX's `shfl.sync`, on a scalar of any dtype. The last three are uint32. */
Node *make_warp_shuffle(Context *context, const char *mode, Node *value, Node *amount, Node *control, Node *members);

Node *make_launch(Context *context, Node *block, Node *thread, Node *body);
bool is_launch(const Node *node);

/* How many operands of a loop or an IF come before its bodies; 0 for any other statement. */
size_t header_length(const Node *statement);

/* An element of a flat buffer, at an index that is simplified. */
Node *element_at(Node *buffer, Node *index);

/* allreduce.c */

/* Combines several scalars at once. Each member is a LIST with an item for each; `results` are in the variables. */
typedef struct {
    Node *left, *right, *results, *identities;
} Reducer;

/* Whether a REDUCE could combine by it. */
bool is_combiner(NodeKind kind);
Reducer make_reducer(Context *context, NodeKind combiner, DataType dtype);

/* The threads of a block that differ only in `thread / stride % extent`. The thread is the launch's axis. */
typedef struct {
    Node *thread;
    int64_t stride, extent;
} Team;

/* Leaves in the cells (a LIST of LOADs) of each thread the combination of its whole team's. Every thread of the block
 * must get here. If it `repeats`, this may run again with no barrier in between. */
void code_allreduce(Code *code, Team team, const Reducer *reducer, const Node *cells, bool repeats);

/* The same by one combiner, for one cell or a LIST of them. It may repeat only if the team lies within a warp. */
void code_combine(Code *code, Team team, NodeKind combiner, Node *cells);

/* Fails, at the context's location, if a block certainly has too many threads. */
void check_thread_count(Context *context, Node *threads);

#endif
