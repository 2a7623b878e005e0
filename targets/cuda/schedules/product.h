/* Tiled products. Any sum of products is a batch of matrix products once its axes are sorted by which factor uses them,
 * so a convolution is one too: its factors are expressions, and are computed as they are fetched. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_PRODUCT_H
#define TENON_TARGETS_CUDA_SCHEDULES_PRODUCT_H

#include "targets/cuda/schedules/schedule.h"

/* One factor, and the tile of it that a block holds. */
typedef struct {
    Node *value;
    Node *axes;          /* LIST of the stage's axes that only this factor uses. */
    int tile;            /* How many of their points a block takes. */
    bool is_along_depth; /* Adjacent terms are closer in memory than adjacent points are. */

    /* In shared memory: two tiles, one to use while the other is filled. */
    Node *buffer;
    int own_stride, depth_stride, size;
} TileFactor;

enum { ROWS, COLUMNS };
enum { SMALL_TILE = 32, MIDDLE_TILE = 64, LARGE_TILE = 128 };

typedef struct {
    Context *context;
    TileFactor factors[2]; /* Adjacent columns are adjacent in the result. */
    DataType dtype;        /* Of the sums. */
    int depth;             /* Of a tile. */
    bool uses_tensor_cores;
    Node *thread;
} Tiling;

/* How a block multiplies its tiles. Each thread keeps its share of the sums in a local buffer. */

/* Sets the depth and the factors' strides and sizes, and returns the number of threads. */
int tile_arrange(Tiling *tiling);
int tile_sums_per_thread(const Tiling *tiling);

/* Adds to `sums` the product of the tiles in one `half` of the factors' buffers. */
Node *tile_multiply(const Tiling *tiling, Node *sums, Node *half);

/* Writes the sums to a row-major tile in shared memory whose rows are `stride` apart. */
Node *tile_spill(const Tiling *tiling, Node *sums, Node *tile, int stride);

#endif
