/* The parts of `apply_winograd`. */
#ifndef TENON_CORE_PLAN_WINOGRAD_CONVOLUTION_H
#define TENON_CORE_PLAN_WINOGRAD_CONVOLUTION_H

#include "core/plan/graph.h"
#include "core/plan/winograd/transforms.h"

/* A 3x3 convolution that is being rewritten. */
typedef struct {
    Graph *graph;
    Value *value;
    Steps *steps;
    Node *image, *weights;          /* The loads. */
    Node *positions[2], *taps[2];   /* The axes of the result and of the window, for height and width. */
    int dimensions[2];              /* Where the image is indexed by their sums. */
    Node *channel, *filter, *batch; /* A match may find no batch. */
    const Variant *variant;
    int span;
    Node *tiles[2]; /* The axes that count them. */
} Convolution;

/* winograd.c */

/* Puts a new value before the convolution's own. */
Value *convolution_add_stage(const Convolution *convolution, Node *const *axes, size_t count, Node *expression);

/* The image at a row and a column, in the convolution's batch and channel. The last tiles find zeros past its end. */
Node *convolution_pixel(const Convolution *convolution, Node *row, Node *column);

/* contrast.c */

/* Returns the buffer of a new value that says, for each batch and row of tiles, whether it must be computed directly.
 */
Node *add_contrast_test(const Convolution *convolution);

/* exactness.c */

/* Sets `learned` and `decisive` for all values. */
void mark_exactness(Graph *graph);

/* Whether a constant looks like learned weights, once the graph has been marked. */
bool is_learned(Graph *graph, const Value *value);

#endif
