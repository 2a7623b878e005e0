/* Sequences and optionals. Neither exists in the built function, which has only the tensors and scalars that make them.
 *
 * A sequence whose length is known at build time is a list of its tensors, and costs nothing. Any other is packed into
 * piles: tensors with room to spare along their first axis, which double when they are full.
 *
 *     three of (2, 4)        rows (capacity, 2, 4), length 3
 *     (2, 4) and (5, 4)      elements (capacity,), used 28; rows [[0, 2, 4], [8, 5, 4], ...], length 2
 *
 * An optional that is sure to hold a value is that value itself. */
#ifndef TENON_CORE_ONNX_OPERATORS_FLOW_CONTAINER_H
#define TENON_CORE_ONNX_OPERATORS_FLOW_CONTAINER_H

#include "core/onnx/call.h"

typedef enum { CONTAINER_LISTED, CONTAINER_PACKED, CONTAINER_OPTIONAL } ContainerKind;

typedef struct OnnxContainer {
    ContainerKind kind;
    Node *length; /* An int64 expression; for an optional, 0 or 1. */
    Node *items;  /* If listed: a LIST of tensors of one dtype. */

    /* If packed. */
    Node *sizes;           /* A LIST of those that all items share, with NULL for each that varies. */
    Node *rows;            /* A pile of the items; or if any size varies, of each one's offset and sizes. */
    Node *elements, *used; /* If any size varies: a pile of all elements, and how many it holds. */

    OnnxValue content; /* Of an optional; left out if it is sure to be empty. */
} OnnxContainer;

OnnxValue container_value(OnnxCall *call, OnnxContainer container);

static inline bool value_is_container(OnnxValue value, ContainerKind kind) {
    return value.container && value.container->kind == kind;
}

/* Sizes that may vary */

static inline bool sizes_vary(const Node *sizes) {
    return node_index_of(sizes, NULL) >= 0;
}

/* What two LISTs of sizes have in common; NULL if their lengths differ. */
Node *sizes_join(const Node *first, const Node *second);

/* Zeros, with a size of 0 for each NULL. */
Node *zeros_of(OnnxCall *call, DataType dtype, const Node *sizes);

/* Piles */

Node *pile_front(OnnxCall *call, Node *pile, Node *count);

/* The pile with a tensor's rows put at a position, for which it has room. */
Node *pile_put(OnnxCall *call, Node *pile, Node *position, Node *rows);

/* The same after making room. An empty pile takes the sizes of the rows. */
Node *pile_push(OnnxCall *call, Node *pile, Node *position, Node *rows);

/* Sequences. A position is an int64 expression that is known to lie inside. */

OnnxContainer sequence_listed(Node *items);
OnnxContainer sequence_append(OnnxCall *call, OnnxContainer sequence, Node *tensor);
Node *sequence_at(OnnxCall *call, OnnxContainer sequence, Node *position);

/* The items' dtype, and a LIST of their shapes, where a packed sequence has one for all. */
DataType sequence_dtype(OnnxContainer sequence);
Node *sequence_shapes(OnnxContainer sequence);

/* The sequence packed for items of those sizes, which its own must fit. NULL stands for what its own have in common. */
OnnxContainer sequence_pack(OnnxCall *call, OnnxContainer sequence, DataType dtype, Node *sizes);

#endif
