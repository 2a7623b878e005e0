/* The loops that threads share: a parallel loop, and those inside it that ANNOTATION_SHARED_LOOPS counts. */
#ifndef TENON_TARGETS_LOWER_NEST_H
#define TENON_TARGETS_LOWER_NEST_H

#include "core/ir/node.h"

typedef struct {
    Context *context;
    NodeList loops, trips; /* Outermost first. */
    Node *points;          /* Of all the loops. */
    Node *task_points;     /* Each task takes that many in a row, but the last. */
    Node *tasks;
} SharedNest;

/* Appends what must be worked out before the tasks start. Only the planner's annotations are believed. */
SharedNest nest_open(Node *loop, bool is_planned, NodeList *statements);

/* The statement that runs the tasks from `begin` up to `end`, of which there is one at least. It may return. */
Node *nest_part(const SharedNest *nest, Node *begin, Node *end);

#endif
