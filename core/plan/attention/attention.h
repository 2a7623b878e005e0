/* Attention as one stage. Its value is any expression of three reductions over the keys,
 *
 *     maximum = max(j: score(j))                       where score(j) is a formula of sum(k: query[k] * key[j, k])
 *     total   = sum(j: exp(score(j) - maximum))
 *     sum     = sum(j: exp(score(j) - maximum) * value[j])
 *
 * which are written out inside each other, so the stage means what it says to code that knows nothing of attention.
 * A schedule takes all three in one pass: whenever the maximum rises, it scales the other two down. The maximum starts
 * from a number that is not minus infinity, so that a hidden key always has the weight zero. */
#ifndef TENON_CORE_PLAN_ATTENTION_ATTENTION_H
#define TENON_CORE_PLAN_ATTENTION_ATTENTION_H

#include "core/plan/kernel.h"
#include "core/plan/product/dot.h"

/* The one key of such a stage's plan. It names the Dot that the two products may round their factors for. */
#define PLAN_ATTENTION "attention"

/* Up to this many rows, a GPU takes the keys as they come from memory, and makes no tiles of them. */
enum { MOST_STREAMED_ROWS = 8 };

typedef struct {
    Node *maximum, *total, *sum; /* The REDUCEs. The rest is in terms of the last one's axis. */
    const Dot *instruction;
    Node *key_axis, *feature_axis;
    Node *score, *dot;         /* The second is the REDUCE in the first. */
    Node *query, *key, *value; /* The factors. */
    bool drops_nan;            /* A weight that is NaN enters `sum` as zero. */

    /* A row's keys outside this range can be left out, unless `needs_all` holds. That is an expression of `maximum`,
     * for which the maximum inside the range will do. It is NULL if the range is all keys. */
    Node *first_key, *end_key, *needs_all;

    /* The stage's axes. Keys and values vary along the batch axes, and are shared along the row axes. */
    Node *batch_axes, *row_axes; /* LISTs */
    Node *column_axis;           /* The score does not use it. It may be an axis of extent 1 that the stage lacks. */
} Attention;

/* `exp(score - maximum)` as it enters the sums. */
Node *attention_weight(const Attention *attention, Node *power);

static inline bool stage_attends(const Node *stage) {
    return stage_plan(stage, PLAN_ATTENTION);
}

/* The parts of a stage that attends. */
Attention attention_of(Context *context, const Node *stage);

typedef struct {
    Node *needs_all;
    Node *takes_bounds; /* Unless this holds of the sizes, the bounds make no difference. */
} SkipTest;

/* On a GPU, `needs_all` holds the REDUCEs that bound the operands. This is for a schedule that has its own bounds: on
 * the magnitudes in a row's query and in the keys that it leaves out, and on those in the values of these. */
SkipTest skip_test_given(const Attention *attention, Node *maximum, Node *factors, Node *values);

/* A comparison that is `key < limit` if it is an end, and `key >= limit` otherwise. */
typedef struct {
    Node *comparison, *limit;
    bool is_end;
} KeyLimit;

typedef LIST(KeyLimit) KeyLimits;

/* All comparisons in an expression that can be put in that form. */
KeyLimits find_key_limits(Context *context, Node *expression, Node *key_axis);

#endif
