/* Branches and loops, for the rows that need them. */
#ifndef TENON_CORE_ONNX_OPERATORS_FLOW_FLOW_H
#define TENON_CORE_ONNX_OPERATORS_FLOW_FLOW_H

#include "core/onnx/operators/axes.h"

/* The one integer or bool in a tensor, as an int64 expression, which the call reads if it is data. A NULL tensor gives
 * NULL. */
Node *onnx_read_integer(OnnxCall *call, const char *name, Node *tensor);
Node *onnx_truth(OnnxCall *call, const char *name, Node *tensor); /* The same as a condition. */

/* An int64 expression that is not negative, as a tensor of rank 0. */
Node *onnx_count_tensor(OnnxCall *call, Node *count);

/* A graph that the node must have. */
const OnnxGraph *onnx_graph(OnnxCall *call, const char *name);

typedef struct {
    Node *most_trips; /* An int64 expression, or NULL for no limit. */
    Node *starts;     /* A condition for the first trip, or NULL. */

    OnnxValue *carried; /* Before the first trip; and afterwards, after the last. */
    size_t carried_count;
    Node **stacks; /* Afterwards: for each of a trip's rows, those of all trips along a new first axis. */
    size_t stack_count;

    /* Builds a trip: it replaces the carried values, sets the rows, and gives the condition for another trip, or NULL.
     * It may be called several times, of which only the last counts. */
    Node *(*trip)(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows);
    void *state;
} OnnxLoop;

void onnx_loop(OnnxCall *call, OnnxLoop *loop);

#endif
