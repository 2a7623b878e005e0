/* The parts of the CPU's schedule for attention. A task takes a block of rows, which share their keys, through one
 * block of keys after another. Its buffers are padded to whole tiles, and what lies in the padding reaches no result.
 */
#ifndef TENON_TARGETS_CPU_ATTENTION_TASK_H
#define TENON_TARGETS_CPU_ATTENTION_TASK_H

#include "core/plan/attention/attention.h"
#include "targets/cpu/tile.h"

/* Some neighbouring rows or keys. */
typedef struct {
    Node *first, *count;
} Span;

typedef struct {
    Context *context;
    const Machine *machine;
    Node *stage;
    Attention attention;
    DataType dtype;
    int lanes;
    Tile tile;
    int64_t most_rows, most_keys; /* In a block. */
    Node *depth, *width;          /* Of a key and of a value, rounded up to whole vectors. */
    bool has_one_block;           /* Of keys, so that nothing is ever scaled down. */

    /* 2 if a tile's factors are bfloat16, and otherwise 1. A cell then holds two: those in the same lane of two
     * neighbouring vectors, along the features for the dots and along the keys for the sums. */
    int terms;

    Span rows, keys; /* The blocks in hand. */

    Node *queries; /* [row, depth] */
    Node *scores;  /* [row, most_keys]: first the dots, then the scores, then the weights. */
    Node *panel;   /* A tile's width of keys that have been turned over, or of the values' columns. */
    Node *sums;    /* [row, width] */
    Node *totals;  /* [row, lanes] */
    Node *maxima, *risen_maxima, *decays; /* [row]. The last is what the rise scales the sums by. */
} Task;

/* vectors.c */

/* Simplified, and with the block's row in place of the row axes. */
Node *at_row(const Task *task, Node *expression, Node *row);
Node *at_position(Node *expression, Node *axis, Node *position);

Node *score_address(const Task *task, Node *row, Node *place);

/* The size, rounded up to a multiple. */
Node *padded(Node *size, int64_t multiple);

/* The index itself if it is constant. Otherwise appends a BIND, and returns its variable. `most` may be INT64_MAX. */
Node *name_index(NodeList *statements, const char *name, Node *index, int64_t least, int64_t most);
Node *name_value(NodeList *statements, const char *name, Node *value);

/* The lanes from `start` along an axis, up to `end` unless that is NULL. */
Run run_from(const Task *task, Node *start, Node *end);
Node *vector_at(const Run *run, Node *axis, Node *expression);
Node *load_vector(const Task *task, Node *buffer, Node *address);
Node *store_vector(Node *buffer, Node *address, Node *value);

/* An axis that counts the vectors in a length. */
Node *count_vectors_in(const Task *task, Node *length);

/* buffer[address] = value along a whole axis. */
Node *emit_row(const Task *task, Node *axis, Node *buffer, Node *address, Node *value);

/* The expression where `position` is inside the axis, which it takes the place of, and zero past its end. */
Node *zero_padded(Node *expression, Node *axis, Node *position);

/* The cells that hold `terms` vectors of factors. Unless `keeps_nan` is set, a NaN may become a number. */
Node *pack_terms(const Task *task, Node *const *vectors, bool keeps_nan);

/* Whether the rows are too few for a tile, and keys and values are therefore read where they lie. */
Node *has_few_rows(const Task *task);

/* The code for few rows, or else that for many. Only the second gets a task with several `terms`. */
typedef Node *Phase(const Task *task);
Node *emit_by_rows(const Task *task, Phase *for_few, Phase *for_many);

/* A loop over a sequence of statements. */
Node *emit_loop(Node *axis, Node *const *statements, size_t count);
Node *emit_small_loop(Node *axis, Node *statement); /* Unrolled if it is short. It must allocate nothing. */

/* products.c. Each takes the blocks in hand. */

bool keys_run_along_features(const Task *task);
Node *emit_query_copy(const Task *task);
Node *emit_dots(const Task *task);
Node *emit_weighted_sums(const Task *task);

/* softmax.c */

/* From the dots to the weights. It updates the maxima and the totals, and sets the decays. */
Node *emit_softmax(const Task *task);

/* A row's sum over the block in hand, added to that over the earlier ones. */
Node *with_earlier(const Task *task, Node *sum, Node *earlier, Node *row);

/* What sums are scaled by when their maximum rises. */
Node *decay_between(const Task *task, Node *maximum, Node *risen);

#endif
