/* The `T.name(...)` calls that TVM knows and that are kept as OPAQUE nodes, with their arguments as written. */
#ifndef TENON_CORE_IR_OPAQUE_H
#define TENON_CORE_IR_OPAQUE_H

#include "core/ir/node.h"

/* The arguments of the two that hold a lambda. All are LISTs. */
enum { REDUCER_LEFT, REDUCER_RIGHT, REDUCER_RESULTS, REDUCER_IDENTITIES }; /* T.comm_reducer */
enum { INDEX_MAP_VARIABLES, INDEX_MAP_RESULTS };                           /* T.index_map */

typedef struct {
    const char *name;

    /* Its dtype: a dtype's name; or "#N", the dtype that argument N spells; or "=N", the dtype that argument N has. */
    const char *result;
} OpaqueRow;

/* NULL for any other name: an intrinsic that a script declares, whose calls say `dtype=`. */
const OpaqueRow *opaque_find(const char *name);

/* Whether the node, which may be NULL, is an OPAQUE of that name. */
bool node_is_opaque(const Node *node, const char *name);

/* The rows in turn, then NULL. */
const OpaqueRow *opaque_row(size_t index);

#endif
