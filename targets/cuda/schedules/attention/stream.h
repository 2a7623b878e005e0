/* What the two files of attention for a few rows share. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_ATTENTION_STREAM_H
#define TENON_TARGETS_CUDA_SCHEDULES_ATTENTION_STREAM_H

#include "targets/cuda/schedules/attention/attention.h"

/* The features of a key, or the columns of a value, as a team shares them out. */
typedef struct {
    Node *axis;
    int lanes;
} StreamedAxis;

typedef struct {
    Context *context;
    const Attention *attention;
    Team team, teams; /* The second has the threads of one rank in all teams. */
    StreamedAxis features, columns;
    Node *turn, *key; /* The axis that counts a team's keys in a trip, and the number of that key. */
    Node *end;        /* Of the keys that are taken. */
    Node *run, *lane; /* The axes that count a thread's columns. */
    Node *column;     /* The number of that column. */
    Node *sum;        /* Its LOAD. */
    RunningSoftmax softmax;
} KeyStream;

/* stream.c */

/* Takes the keys from `first` to `end` into the teams' sums. */
void code_trips(Code *code, KeyStream *stream, Node *first, Node *end);

/* The first leaves all teams with the same maximum, and the second then with the same sums and total. */
void code_share_maximum(Code *code, const KeyStream *stream);
void code_share_sums(Code *code, const KeyStream *stream);

/* parts.c */

/* The axis that counts the blocks among which a row's keys may be divided. `rows` is the LIST of the launch's other
 * axes. */
Node *choose_key_parts(const KeyStream *stream, const Node *rows);

/* Takes the row's keys, and carries out `finish` in the one block that then has its sums. Memory for the parts is
 * allocated by the `host`. */
Node *take_keys(Code *host, KeyStream *stream, const Node *rows, Node *part, Node *finish);

#endif
