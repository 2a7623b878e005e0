/* The parts of `apply_winograd`. */
#ifndef TENON_CORE_PLAN_WINOGRAD_CONVOLUTION_H
#define TENON_CORE_PLAN_WINOGRAD_CONVOLUTION_H

#include "core/plan/graph.h"
#include "core/plan/winograd/transforms.h"

/* The plain filters lie in panels of this many on every machine: a cache line of float32. */
enum { PANEL_WIDTH = 16 };

enum { SMALL_TILE = 2 }; /* Of F(2, 3). */

/* A convolution that is being rewritten. Its window has two sides, for height and width. The second side of a signal
 * has one position and one tap. */
typedef struct {
    Graph *graph;
    Value *value;
    Steps *steps;
    Map *named_sizes; /* The variables that fold.c has bound among those steps. NULL if it must bind none. */

    Node *image, *weights;        /* The loads. */
    Node *positions[2], *taps[2]; /* The axes of the result and of the window. */
    int dimensions[2];            /* The image's operands in which they meet. */
    int64_t dilations[2];
    Node *channel, *filter;
    Node *outer;          /* A LIST of the result's other axes. */
    Node *origin;         /* The weight that the filters are mostly made from, or else their buffer. */
    bool needs_folding;   /* It is not in the plain form of fold.c. */
    bool has_whole_tiles; /* The image holds all pixels that the last tiles read. */

    const Variant *variant; /* NULL if it stays as it is. */
    bool is_stored;         /* The build transforms its filters. Otherwise each call does. */
    bool is_exact;          /* Its factors are codes, and integers.c rewrites it. */

    Node *batch;                /* The outer axis, or one of extent 1. */
    Node *group;                /* Counts the parts of a long window, each of which has the variant's taps. */
    Node *tiles[2], *points[2]; /* The axes that count the tiles, and the points of one. */
    Node *padded_filter;        /* Like `filter`, up to a whole number of panels. */
    Node *plain;                /* Like `weights`, but at that axis and from the panels. */
} Convolution;

typedef LIST(Convolution) Convolutions;

/* An axis's extent; 0 if that is symbolic. */
static inline int64_t length_of(const Node *axis) {
    return axis_extent(axis)->kind == NODE_INTEGER ? axis_extent(axis)->value.integer : 0;
}

static inline bool is_signal(const Convolution *convolution) {
    return length_of(convolution->taps[1]) == 1;
}

static inline int64_t count_taps(const Convolution *convolution) {
    return length_of(convolution->taps[0]) * length_of(convolution->taps[1]);
}

/* What a variant of the convolution does along a side. */
static inline const Variant *along_side(const Convolution *convolution, const Variant *variant, int side) {
    return side && is_signal(convolution) ? &UNTRANSFORMED : variant;
}

static inline int tile_along(const Convolution *convolution, int side) {
    return along_side(convolution, convolution->variant, side)->tile;
}

/* match.c */

/* Takes a Convolution that has only its graph and value. If the value is one, this sets the loads and their axes. */
bool match_convolution(Convolution *convolution);

/* The part of that which sets the axes, once the loads are set. */
bool match_axes(Convolution *convolution);

Node *find_origin(Graph *graph, const Node *weights); /* Of a load. */

/* fold.c */

/* Copies the image, and returns a convolution of the copy that needs no folding and has been cut into tiles. */
Convolution fold_convolution(const Convolution *old);

/* Stores the folded one's result, and returns a load of it at the old one's axes. */
Node *unfold_result(const Convolution *old, const Convolution *folded, Node *result);

/* choice.c */

/* Sets each one's `variant` and `is_stored`. */
void choose_methods(Graph *graph, Convolutions *convolutions);

/* For one whose factors are codes. False if it is better left as it is. */
bool choose_exact_method(Convolution *convolution);

double count_tiles(const Convolution *convolution, const Variant *variant); /* Roughly. */
int64_t count_groups(const Convolution *convolution, const Variant *variant);
double transformed_bytes(const Convolution *convolution);

/* Whether it is an F(2, 3) whose product takes 16 bits or 8. Each result of F(2, 3) comes only from the pixels of its
 * own window, and its errors grow too little to show beside such rounding. So no tile need be computed directly. */
bool is_narrowed_small(const Convolution *convolution);

/* In which the plain filters are stored. */
DataType plain_dtype(const Convolution *convolution);

/* filters.c */

/* The dtype that the weights came in, if they have only been widened since. */
DataType narrowest_dtype(const Convolution *convolution);

/* Whether the plain filters would have to be stored wider than they came. */
bool would_widen_filters(const Convolution *convolution);

/* Sets `padded_filter` and `plain`. */
void store_plain_filters(Convolution *convolution);

/* Returns a load of them, at the convolution's points, filter and channel. */
Node *store_transformed_filters(const Convolution *convolution);

/* The call transforms a piece of the filters at a time: a few columns, over a block of the channels. */
typedef struct {
    Node *piece, *column; /* Axes that together count the padded filters. */
    Node *block, *within; /* Likewise for the channels. */
    Node *element;        /* At those, and at the convolution's points and group. */
    Node *ahead;          /* For PLAN_AHEAD. */
} FilterPieces;

/* The transformed filters lack a constant factor for each point. `filter_scale` gives it, for the sums to take. */
FilterPieces transform_filters_in_call(const Convolution *convolution);
Node *filter_scale(const Convolution *convolution);

/* winograd.c */

/* The choice whose number the selector is. Those past the last are NULL. */
Node *select_by(Node *selector, Node *const choices[LARGEST_SPAN]);

/* The cells that it does not have are NULL. */
typedef struct {
    Node *cells[LARGEST_SPAN][LARGEST_SPAN];
} Grid;

/* Transforms a grid along both sides, and returns the result that the two selectors pick. Once they are unrolled, all
 * share their work. */
Node *transform_grid(const Convolution *convolution, Transform *transform, const Grid *grid, Node *const *selectors);

/* Whether all of the transformed filters exist at once, and fit the cache. For few tiles, the call does better to
 * make them a piece at a time. */
bool has_resident_filters(const Convolution *convolution);

/* Splits a stage's axis of filters. The loop over the pieces goes outermost, so that each is fetched once. */
Node *order_by_piece(Node *stage, Node *filter, Node *piece, Node *column);

/* Sets `batch`, `group`, `tiles` and `points`. */
void cut_into_tiles(Convolution *convolution);

/* How many pixels one tile reads along a side, and an axis over those that all of them read. */
int64_t tile_reach(const Convolution *convolution, int side);
Node *covered_pixels(const Convolution *convolution, int side);

/* A REDUCE over those of the axes that have more than one point. */
Node *reduce_over(NodeKind combiner, Node *const *axes, size_t count, Node *term);

/* These return a load of a new value over the tiles, the points and one more axis. */
Node *add_tiled(const Convolution *convolution, Node *channel, Node *element);
Node *add_transformed_input(const Convolution *convolution);

/* The convolution's result at its own axes, from the buffer of such a value over the filters. */
Node *transform_output(const Convolution *convolution, Node *products);

/* Puts a new value before the convolution's own. */
Value *convolution_add_stage(const Convolution *convolution, Node *const *axes, size_t count, Node *expression);

/* The image at a row and a column, in the convolution's batch and channel. The last tiles find zeros past its end. */
Node *convolution_pixel(const Convolution *convolution, Node *row, Node *column);

/* contrast.c */

/* Returns the buffer of a new value that says whether each row of tiles must be computed directly. */
Node *add_contrast_test(const Convolution *convolution);

/* exactness.c */

/* Sets `is_learned` and `is_decisive` for all values. */
void mark_exactness(Graph *graph);

#endif
