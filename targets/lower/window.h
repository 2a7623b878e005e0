/* Shrinking a buffer to the part that is in use at one time. */
#ifndef TENON_TARGETS_LOWER_WINDOW_H
#define TENON_TARGETS_LOWER_WINDOW_H

#include "core/ir/node.h"

/* The indices `start` up to `start + size` of one dimension; all of them if `start` is NULL. */
typedef struct {
    Node *start;
    int64_t size;
} IndexWindow;

/* One index of a LOAD or STORE, in 64 bits and simplified. */
Node *access_index(Context *context, const Node *access, size_t dimension);

/* Whether this very node uses the buffer other than by an element, so that the buffer must keep its layout. */
bool exposes_buffer(const Node *node, const Node *buffer);

/* The SHAPE of the buffer's windows, of which there is one for each dimension. */
Node *window_shape(Context *context, const Node *buffer, const IndexWindow *windows);

/* Moves the ALLOCATE of `buffer` and every access to it over to `shrunk`, which has that shape. */
Node *window_redirect(Context *context, Node *root, Node *buffer, Node *shrunk, const IndexWindow *windows);

#endif
