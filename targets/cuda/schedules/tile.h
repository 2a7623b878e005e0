/* A block's product of two tiles, which products and attention are made of. The factors are expressions, and are
 * computed as they are fetched, so a convolution is a product too. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_TILE_H
#define TENON_TARGETS_CUDA_SCHEDULES_TILE_H

#include "core/plan/product/dot.h"
#include "targets/cuda/schedules/schedule.h"

/* One factor, and the tile of it that a block holds. */
typedef struct {
    Node *value;
    Node *axes;          /* LIST of the stage's axes that only this factor uses. */
    Node *first;         /* The number of the block's first point of those. */
    int tile;            /* How many points a block takes. */
    int places;          /* How many threads share them out, or on tensor cores how many warps. */
    bool is_along_depth; /* Adjacent terms are closer in memory than adjacent points are. */

    /* In shared memory. */
    Node *buffer;
    bool has_deep_lines; /* Adjacent terms lie side by side, and not adjacent points. */
    int own_stride, depth_stride, size;
} TileFactor;

enum { ROWS, COLUMNS };
enum { MMA_DEPTH_BYTES = 32 /* Of the terms that one instruction adds to each sum. */ };

typedef struct {
    Context *context;
    TileFactor factors[2];
    Node *depth_axes; /* LIST */
    DataType dtype;   /* Of the sums. */
    int depth;        /* Of a tile. */
    bool uses_tensor_cores;
    Node *thread;
} Tiling;

/* tile.c. Each thread has the sums of some rows and some columns, and keeps them in a local buffer. */

/* Sets whether tensor cores are used, and the factors' values in the dtypes that the instruction takes. */
void tile_take_factors(Tiling *tiling, const Dot *dot, Node *rows, Node *columns);

/* The least number of points that a place has on one side. A tile is a multiple of it for each. */
int tile_unit(const Tiling *tiling, int side);
int tile_count_threads(const Tiling *tiling);

/* The threads that have the same rows. On tensor cores, one warp must have all the columns. */
Team tile_row_team(const Tiling *tiling);

/* An axis that counts a thread's rows or columns, and the place of one of them in the tile. */
Node *tile_share(const Tiling *tiling, int side);
Node *tile_place(const Tiling *tiling, int side, Node *share);

/* `node` at that row or column. Past the end of the factor it is at the last one. */
Node *tile_at_place(const Tiling *tiling, int side, Node *node, Node *share);

/* Allocates a thread's sums and clears them. */
Node *code_tile_sums(Code *code, const Tiling *tiling, DataType dtype);

/* The LOAD of one sum, and the loops over all. `shares` has an axis for each side. */
Node *tile_sum(const Tiling *tiling, Node *sums, Node *const *shares);
Node *tile_for_each(const Tiling *tiling, Node *const *shares, Node *body);

/* Adds to `sums` the product of the tiles in one `copy` of the factors' buffers. */
Node *tile_multiply(const Tiling *tiling, Node *sums, Node *copy);

/* Writes the sums, in its dtype, to a row-major tile in shared memory whose rows are `stride` apart. */
Node *tile_spill(const Tiling *tiling, Node *sums, Node *tile, int stride);

/* fetch.c */

bool tile_lies_along_depth(const Tiling *tiling, int side);

/* A LIST of two axes, which count the tiles of the rows and of the columns. It sets the factors' `first` in terms of
 * those axes. */
Node *tile_grid(Tiling *tiling);

/* Lays out the factors' lines and allocates `copies` of each. Returns a buffer for the last tiling's sums, in that
 * dtype, which takes the place of all the factors once they are done with. */
Node *code_shared_tiles(Code *code, Tiling *tilings, size_t count, int copies, DataType dtype);

/* A thread's share of a tile, once it is in registers. */
typedef struct {
    Fetch fetch;
    Node *value;       /* Zero outside the factor. */
    Node *own, *depth; /* Its place in the tile. */
    Node *is_in_tile;
} FetchedTile;

/* The tile whose depth begins at `start`. */
FetchedTile tile_fetch(const Tiling *tiling, int side, Node *start, Code *registers, Code *code);

/* Stores that share in one `copy` of the factor's buffer in shared memory. */
Node *tile_post(const Tiling *tiling, int side, const FetchedTile *fetched, Node *copy);

/* The sums leave through shared memory, so that the epilogue is one short loop whose stores are coalesced. The first
 * puts them there. The second carries out a STAGE, in which `sum` may stand for one, at each point of the tile. */
Node *tile_gather(const Tiling *tiling, Node *sums, Node *spilled);
Node *tile_store(const Tiling *tiling, Node *stage, Node *sum, Node *spilled);

#endif
