/* The one walker. It meets each distinct node once, so its time is linear however much is shared. It goes through
 * every operand, a variable's type and bounds and a buffer's shape included. A callback may start other walks. */
#ifndef TENON_CORE_IR_WALK_H
#define TENON_CORE_IR_WALK_H

#include "core/ir/node.h"

/* Any hook may be NULL. */
typedef struct {
    /* Runs before a node's operands. A result other than NULL replaces the node, and its operands are skipped. */
    Node *(*before)(void *state, Node *node);

    /* Runs after them, on the node rebuilt with their replacements, and returns its replacement. */
    Node *(*after)(void *state, Node *node);

    /* Runs in place of both for an operand that is NULL or has been met already. */
    void (*again)(void *state, Node *node);
    void *state;
} Rewriter;

/* Returns the replacement of `root`, which may be NULL. A node whose operands all stay is not rebuilt. A VARIABLE or
 * BUFFER that is rebuilt is a new one, and takes the old one's place throughout `root`. */
Node *node_rewrite(Context *context, Node *root, const Rewriter *rewriter);

typedef enum { WALK_CONTINUE, WALK_PRUNE, WALK_ABORT } WalkStep;

/* Visits nodes before their operands. False if the visitor aborted. */
bool node_walk(Context *context, Node *root, WalkStep (*visit)(void *state, Node *node), void *state);

/* Replaces each VARIABLE or BUFFER in `from` with the node at the same place in `to`, all at once. Nothing
 * is folded. */
Node *node_substitute(Context *context, Node *root, Node *const *from, Node *const *to, size_t count);

/* The same, by a map from VARIABLEs and BUFFERs to their values. */
Node *node_substitute_map(Context *context, Node *root, const Map *values);

/* Replaces one node of any kind. */
Node *node_replace(Context *context, Node *root, Node *from, Node *to);

/* The node with `map`'s result for each of its own operands, in order; `node` itself if that changes nothing. */
Node *node_map(Context *context, Node *node, Node *(*map)(void *state, Node *operand), void *state);

/* Whether `part` occurs in `root`. */
bool node_uses(Context *context, Node *root, const Node *part);

/* The distinct nodes of one kind in `root`, in the order first met. */
NodeList node_collect(Context *context, Node *root, NodeKind kind);

/* How many distinct nodes pass the test. What is inside a VARIABLE or a BUFFER does not count. */
int node_count(Context *context, Node *root, bool (*test)(const Node *node));

#endif
