/* Products: what the planner recognizes, what it writes into a stage's plan, and how a schedule reads that.
 *
 * A stage is a product if its plan has PLAN_DOT, which names a row of dot.h. Its expression still says all that it
 * means, in one of these forms:
 *
 *     sum(depth: left * right)
 *     sum(depth: fma(left, right, 0))
 *     sum(blocks, depth: float(fma(left, right, offset if first else 0)) * scale)
 *
 * In the last, the `scale` and the `offset` are the same for all terms of a block, and either may be missing. If the
 * row takes several terms at once, the last axis of the sum counts those, and they lie side by side in both factors.
 * The last two may have their term in a `select(guard, term, 0)`, which only says what a schedule need not compute. */
#ifndef TENON_CORE_PLAN_PRODUCT_PRODUCT_H
#define TENON_CORE_PLAN_PRODUCT_PRODUCT_H

#include "core/plan/kernel.h"
#include "core/plan/product/dot.h"
#include "core/plan/product/precision.h"

/* contraction.c */

typedef enum { LEFT, RIGHT, SIDES } Side;

/* Any sum of products is a batch of matrix products, once its axes are sorted by the factors that use them. */
typedef struct {
    Node *reduce;
    Node *term; /* The MULTIPLY or the MULTIPLY_ADD. */
    Node *factors[SIDES];
    Node *own_axes[SIDES]; /* LISTs of the stage's axes that only one factor uses: the rows, and the columns. */
    Node *batch_axes;      /* The LIST of the others. */
    Node *scale, *offset;  /* Of a block; or NULL. */
    int block_axes;        /* How many of the sum's first axes count its blocks. */
    Node *guard;           /* NULL, or a condition on the sum's first axis under which alone a term is not zero. */
} Contraction;

/* With fewer rows or columns than this, a GPU takes a product as a few products of a matrix and a vector. */
enum { SHORTEST_TILED_SIDE = 8 };

/* The one recognizer. `reduce` is a REDUCE in the stage, or NULL. */
bool find_contraction(Context *context, const Node *stage, Node *reduce, Contraction *contraction);

/* The row that takes the factors as they are, but for a cast to the dtype of the sum. */
const Dot *contraction_dot(const Machine *machine, const Contraction *contraction);

/* A factor in the dtype that the row takes it in. */
Node *contraction_operand(const Contraction *contraction, const Dot *dot, Side side);

/* The row that the stage's plan names, or NULL. */
const Dot *stage_dot(const Node *stage);
Node *stage_with_dot(Context *context, Node *stage, const Dot *dot); /* NULL removes it. */

/* The same for a product whose factors the planner has written for the row: it sets or removes PLAN_CODED too. */
Node *stage_with_codes(Context *context, Node *stage, const Dot *dot);

/* A planned product in which only one factor varies along the vector axis: the other is broadcast against it. */
typedef struct {
    const Dot *dot;
    Node *reduce, *column_axis;
    Node *broadcast, *panel; /* The factors, as they are stored if the row takes several terms. */
    Node *row_axis;          /* The last axis that the panel does not use, or NULL. */
    Node *term_axis;         /* It counts the terms of one instruction; NULL if that takes one. */

    Node *term, *scale, *offset, *guard; /* As in the Contraction. */
    int block_axes;                      /* How many of the sum's first axes count its blocks. */
} Product;

bool stage_is_product(Context *context, const Node *stage, Product *product);

/* Roughly how many terms it has. */
double product_depth(Context *context, const Product *product);

/* method.c: the row that a large product of floats and a weight gets under that precision, in the whole library. */
const Dot *dot_for_rounding(const Machine *machine, Precision precision, bool is_amplified);

/* tile.c */

/* The block of results that stays in registers. */
typedef struct {
    int rows, vectors;
} Tile;

/* The size of equal strips of at most `most`, so that the last overlaps its neighbour as little as it can. */
int even_share(int64_t count, int most);

/* The best tile that the stage's PLAN_PANEL, if it has one, allows. Its axes should be merged. */
Tile product_tile(Context *context, const Machine *machine, const Node *stage, const Product *product);

#endif
