/* The parts of `apply_winograd`. */
#ifndef TENON_CORE_PLAN_WINOGRAD_CONVOLUTION_H
#define TENON_CORE_PLAN_WINOGRAD_CONVOLUTION_H

#include "core/plan/graph.h"
#include "core/plan/winograd/transforms.h"

/* The plain filters lie in panels of this many on every machine: a cache line of float32. */
enum { PANEL_WIDTH = 16 };

enum { SMALL_TILE = 2 }; /* Of F(2, 3). */

/* A 3x3 convolution that is being rewritten. */
typedef struct {
    Graph *graph;
    Value *value;
    Steps *steps;
    Node *image, *weights;          /* The loads. */
    Node *positions[2], *taps[2];   /* The axes of the result and of the window, for height and width. */
    int dimensions[2];              /* Where the image is indexed by their sums. */
    Node *channel, *filter, *batch; /* A match may find no batch. */
    Node *origin;                   /* The weight that the filters are mostly made from, or else their buffer. */

    const Variant *variant; /* NULL if it stays as it is. */
    bool is_stored;         /* The build transforms its filters. Otherwise each call does. */
    bool is_exact;          /* Its factors are codes, and integers.c rewrites it. */

    int span;
    Node *tiles[2], *points[2]; /* The axes that count the tiles, and the points of one. */
    Node *padded_filter;        /* Like `filter`, up to a whole number of panels. */
    Node *plain;                /* Like `weights`, but at that axis and from the panels. */
} Convolution;

typedef LIST(Convolution) Convolutions;

/* An axis's extent; 0 if that is symbolic. */
static inline int64_t length_of(const Node *axis) {
    return axis_extent(axis)->kind == NODE_INTEGER ? axis_extent(axis)->value.integer : 0;
}

/* match.c */

/* Takes a Convolution that has only its graph and value. If the value is one, this sets the loads and their axes. */
bool match_convolution(Convolution *convolution);

/* The part of that which sets the axes, once the loads are set. */
bool match_axes(Convolution *convolution);

Node *find_origin(Graph *graph, const Node *weights); /* Of a load. */

/* choice.c */

/* Sets each one's `variant` and `is_stored`. */
void choose_methods(Graph *graph, Convolutions *convolutions);

/* For one whose factors are codes. False if it is better left as it is. */
bool choose_exact_method(Convolution *convolution);

double count_tiles(const Convolution *convolution, int tile); /* Roughly. */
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
    Node *element;        /* At those, and at the convolution's points. */
    Node *ahead;          /* For PLAN_AHEAD. */
} FilterPieces;

/* The transformed filters lack a constant factor for each point. `filter_scale` gives it, for the sums to take. */
FilterPieces transform_filters_in_call(const Convolution *convolution);
Node *filter_scale(const Convolution *convolution);

/* winograd.c */

/* The choice whose number the selector is. */
Node *select_by(Node *selector, Node *const *choices, int count);

/* Transforms a square of that side, and returns the result that the two selectors pick, of `count` by `count`. Once
 * they are unrolled, all share their work. */
Node *transform_square(Transform *transform, Node *square[][LARGEST_SPAN], int side, Node *const *selectors, int count);

/* Whether all of the transformed filters exist at once, and fit the cache. */
bool has_resident_filters(const Convolution *convolution);

/* Splits a stage's axis of filters. The loop over the pieces goes outermost, so that each is fetched once. */
Node *order_by_piece(Node *stage, Node *filter, Node *piece, Node *column);

/* Sets `span`, `tiles` and `points`, and a batch if there is none. */
void cut_into_tiles(Convolution *convolution);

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
