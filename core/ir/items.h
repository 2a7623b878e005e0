/* New LISTs from the items of a LIST, a SHAPE or a TUPLE. A negative position counts from the end. */
#ifndef TENON_CORE_IR_ITEMS_H
#define TENON_CORE_IR_ITEMS_H

#include "core/ir/node.h"

/* A LIST with the items from `begin` up to `end`, neither negative. */
Node *items_slice(const Node *list, int begin, int end);
Node *items_join(const Node *first, const Node *second);

/* A LIST in which `removed` items at `position` give way to the `inserted` LIST, which may be NULL. */
Node *items_splice(const Node *list, int position, int removed, const Node *inserted);

/* The items whose bits are set, as a LIST; and `list` with those replaced, in order, by `items`. */
Node *items_pick(const Node *list, uint64_t set);
Node *items_place(const Node *list, uint64_t set, const Node *items);

Node *items_repeat(Node *item, int count); /* A LIST of that many. */

#endif
