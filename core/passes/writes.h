/* Which memory a PrimFunc of loops writes to. */
#ifndef TENON_CORE_PASSES_WRITES_H
#define TENON_CORE_PASSES_WRITES_H

#include "core/ir/node.h"

typedef enum {
    STORES_ONLY,
    STORES_AND_CALLS, /* Any call may write through an address that it is given. */
} Writers;

/* The set of the BUFFERs and handles that are written, under their own names or through any alias. */
Map written_storage(Context *context, const Node *function, Writers writers);

#endif
