/* The GPU's schedules for a stage that attends (core/plan/attention/attention.h). Both make one pass over the keys, and
 * keep a running maximum, total and sums for each row in registers. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_ATTENTION_ATTENTION_H
#define TENON_TARGETS_CUDA_SCHEDULES_ATTENTION_ATTENTION_H

#include "core/plan/attention/attention.h"
#include "targets/cuda/schedules/tile.h"

/* softmax.c */

/* LOADs of one row's registers. The total may be only this thread's share of it. */
typedef struct {
    const Attention *attention;
    Node *maximum, *total;
} RunningSoftmax;

/* The score of a key, given its dot. Minus infinity unless it `exists`. */
Node *score_of(const Attention *attention, Node *dot, Node *exists);

/* Takes the greatest of a `team`'s scores and maxima for the maximum, and scales the total down to suit. `score` is in
 * terms of the axis `key`; both may be NULL. Returns what the sums must be scaled by. */
Node *code_raise_maximum(Code *code, const RunningSoftmax *softmax, Team team, Node *score, Node *key);

/* Puts each key's weight in the place of its score, which is a LOAD, and adds their powers to the total. */
Node *weigh_scores(const RunningSoftmax *softmax, Node *score, Node *key);

/* The STAGE with those in the places of its three reductions. */
Node *attention_result(const RunningSoftmax *softmax, Node *stage, Node *sum);

/* stream.c: a block for each row. It reads keys and values where they lie. */
Node *stream_attention(Context *context, Node *stage, const Attention *attention);

/* tiles.c: a block for each tile of rows. The score must have a dot. */
Node *tile_attention(Context *context, Node *stage, const Attention *attention);

enum { DOTS, SUMS };

typedef struct {
    Context *context;
    const Attention *attention;
    Tiling tilings[2];      /* Queries by keys, and weights by values. A thread has the same rows in both. */
    Node *row;              /* The axis that counts those. */
    RunningSoftmax softmax; /* In terms of it. */
    Node *key_tiles;        /* How many there are. */
} AttentionBlock;

/* hidden.c. A block goes round the tiles of keys from `first` on, and its rows see the first `count` of them. */
typedef struct {
    Node *first, *count;
} VisibleTiles;

VisibleTiles code_visible_tiles(Code *code, const AttentionBlock *block);

/* The first key of the tile that a trip takes. */
Node *code_first_key(Code *code, const AttentionBlock *block, VisibleTiles visible, Node *trip);

/* Breaks off the loop over tiles at the first hidden one, unless leaving those out would show. */
Node *skip_hidden_tiles(const AttentionBlock *block, VisibleTiles visible, Node *trip);

#endif
