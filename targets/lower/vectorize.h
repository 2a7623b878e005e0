/* Widening: a scalar expression over a lane variable becomes one vector expression. */
#ifndef TENON_TARGETS_LOWER_VECTORIZE_H
#define TENON_TARGETS_LOWER_VECTORIZE_H

#include "core/ir/node.h"

/* Buffers of this scope are registers: all of their lanes may be touched, whatever the mask. */
#define SCOPE_REGISTERS "registers"

enum { MOST_WIDENED_LANES = 64 };

typedef struct {
    Context *context;
    Node *lane; /* A variable that stands for 0, 1, ... */
    int count;
    Node *mask;        /* The lanes that count, or NULL for all. Lane 0 always counts. */
    bool masks_guards; /* A load under a scalar guard is better masked than branched around. */
    bool avoids_masks; /* A guard that varies among the lanes is worth a branch for vectors that all pass it. */
    Node *is_whole;    /* If the mask often has all lanes: the scalar that says so, for a store to go without it. */
} Lanes;

/* The expression must be scalar, with flat buffers and no LET or call. The result has `lanes->count` lanes. Lanes that
 * do not count touch no memory and fail no check. */
Node *vectorize_value(const Lanes *lanes, Node *expression);

/* Stores a widened value at a scalar address, where the scalar condition holds if there is one. */
Node *vectorize_store(const Lanes *lanes, Node *buffer, Node *address, Node *value, Node *condition);

/* A comparison of integers at whichever end of an axis it is less likely to hold, so that it then holds throughout:
 * `x + lane < n` gives `x + last < n`. With the ends swapped, it is the likelier one. NULL if the ends say nothing. */
Node *at_worst_end(Context *context, Node *comparison, Node *axis, Node *first, Node *last);

/* Whether only the second arm of a choice has loads that must be gathered along the axis, as in a reflection. */
bool has_slow_border(Context *context, const Node *choice, Node *axis);

/* Combines the lanes of a vector, whose count is a power of two, into a scalar. */
Node *vectorize_fold(Context *context, NodeKind combiner, Node *vector);

/* Transposes a square of `count` vectors in place; the count is a power of two. */
void vectorize_transpose(Context *context, Node **vectors, int count);

#endif
