/* Kernels that copy a tensor but for one box of its elements. */
#ifndef TENON_CORE_PASSES_UPDATES_H
#define TENON_CORE_PASSES_UPDATES_H

#include "core/ir/node.h"

typedef struct {
    Node *invoke;
    Node *whole;   /* The kernel's last STAGE, which fills its one output. */
    Node *changes; /* That stage inside the box alone. */
    Node *data;    /* The parameter whose elements all other points copy. The output may be larger than it. */
    Node *source;  /* The tensor that is passed for it. */
} Update;

/* What an INVOKE passes for a parameter of its kernel; NULL for any other node. */
Node *invoke_argument_for(const Node *invoke, const Node *parameter);

/* False unless the INVOKE is such an update. The box is only valid where it lies in the output. */
bool update_find(Context *context, Node *invoke, Update *update);

/* Whether the output has the type of the source. */
bool update_keeps_type(Context *context, const Update *update);

/* For such an update, an INVOKE whose output starts with the source's contents, and that writes only the box. */
Node *update_in_place(Context *context, const Update *update);

/* The INVOKE's kernel with other statements in place of its last stage. */
Node *update_function(Context *context, const Update *update, Node *last);

/* Whether the extent of such a stage's axis depends on data, and so perhaps on the axes before it. */
static inline bool axis_is_ragged(const Node *axis) {
    return axis->operands[VARIABLE_END]->summary & HAS_LOAD;
}

#endif
