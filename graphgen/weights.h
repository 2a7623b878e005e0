/* Weights: the CONSTANTs and FOLDs that a program uses, on their way to a build step and out of it. */
#ifndef TENON_GRAPHGEN_WEIGHTS_H
#define TENON_GRAPHGEN_WEIGHTS_H

#include "graphgen/task.h"

/* In bytes. */
uint64_t weight_size(const Node *constant);

/* What a user knows it by: the first weight of a parameter file that goes into it, or else its type. */
const char *weight_name(Context *context, Node *constant);

/* Appends a task's job, after those of its constants that are in no file and not yet among the `written`. */
void weight_describe(Context *context, const Task *task, Members *members, Map *written);

/* Carries out a job. `members` holds the Members that came with it, by name. Its inputs are checked against their
 * hashes, so a parameter file that has changed since the split is an error. The result lasts as long as the context. */
Bytes weight_compute(Context *context, Bytes job, const Map *members);

#endif
