/* Structural equality of scripts, and the hash that agrees with it. Both are blind to locations and to the names of
 * variables, buffers and blocks. */
#ifndef TENON_CORE_IR_STRUCTURE_H
#define TENON_CORE_IR_STRUCTURE_H

#include "core/ir/node.h"
#include "core/support/hash.h"

/* A hash for each definition of a MODULE, in order. It covers the function's constants and all that it calls, directly
 * or not, and no function's name. */
Hash *structure_hashes(Context *context, Node *module);

typedef struct {
    const char *function;  /* Where the modules first differ; NULL if that is in their own attributes. */
    Node *nodes[2];        /* What each has there; NULL for nothing. */
    Location locations[2]; /* Of the nearest statement or parameter. */
} Difference;

/* NULL if the MODULEs are equal. Functions are paired by name, in any order; with `lone`, two modules of one function
 * each are compared whatever those are called. */
const Difference *structure_compare(Context *context, Node *first, Node *second, bool lone);

#endif
