/* The parts of `join_attention`. */
#ifndef TENON_CORE_PLAN_ATTENTION_PARTS_H
#define TENON_CORE_PLAN_ATTENTION_PARTS_H

#include "core/plan/attention/attention.h"
#include "core/plan/graph.h"

/* What is known of a value from those before it. */
typedef struct {
    const Value *dots; /* The sum of products that it is made from, element by element; perhaps itself. */
    bool has_powers;   /* An exponential lies on the way from that. */
    bool is_formula;   /* It is made from indices and literals alone. */
    bool is_expensive; /* It is a formula that takes a function such as log for each element of a matrix. */
    size_t place;      /* Among the graph's steps. */
} Lineage;

/* A sum of products that may be attention's second. */
typedef struct {
    Graph *graph;
    const Map *lineages, *readers; /* By value. */
    Value *result;
    const Value *dots;
    Attention attention;
} AttentionMatch;

/* expand.c: the weights as one expression of the queries and keys, in which every REDUCE over the keys has the key
 * axis itself. NULL if that cannot be had, or if the values in between would still be needed. */
Node *expand_weights(AttentionMatch *candidate, Node *weights);

/* A key or a value, in which a stage that only scales or widens it is inlined, so that a cache is not copied. */
Node *expand_operand(AttentionMatch *candidate, Node *factor);

/* softmax.c: if that expression is a softmax, sets the score, the dot, `maximum`, `total` and `drops_nan`, and returns
 * the factor by which all of a row's powers are multiplied. Otherwise NULL. */
Node *match_softmax(Context *context, Attention *attention, Node *weights);

/* ceiling.c */

/* The score of the keys for which one of its comparisons has that outcome. */
Node *score_given(const Attention *attention, Node *comparison, bool outcome);

/* A bias is any part of a score that does not depend on the dot. The functions are called only if they are needed. */
typedef struct {
    Node *dot;
    Node *(*largest_dot)(void *state);               /* In magnitude. */
    Node *(*greatest_bias)(void *state, Node *bias); /* NULL if biases cannot be bounded. */
    void *state;
} ScoreBounds;

/* An expression that the score does not exceed, or NULL. */
Node *score_ceiling(const ScoreBounds *bounds, Node *score);

/* hidden.c: sets `first_key`, `end_key` and `needs_all`, and adds the values that the last reads. */
void limit_keys(AttentionMatch *candidate, Steps *steps);

/* structure.c */

/* A REDUCE of the term over a new axis, which takes the place of the key axis. */
Node *reduce_over_keys(const Attention *attention, NodeKind combiner, Node *term);
Node *attention_power(const Attention *attention);

/* The REDUCE that `attention_of` will take for `sum`. */
Node *make_weighted_sum(const Attention *attention);

#endif
