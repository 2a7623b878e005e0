/* Which scalar expressions serve as sizes. */
#ifndef TENON_CORE_RELAX_PLAIN_H
#define TENON_CORE_RELAX_PLAIN_H

#include "core/ir/node.h"

/* An integer or bool element as an int64. Sizes that were narrowed on the way are taken to have fitted, so
 * `int32(n) * 2` gives `n * 2`. `*assumed` becomes the condition for that, which the caller must have checked. */
Node *element_as_index(Context *context, Node *element, Node **assumed);

#define NARROWED_SIZE_MESSAGE "a size does not fit in the int32 that holds it"
#define NEGATIVE_SIZE_MESSAGE "a computed size is negative"

/* Whether a size is short, and is integer arithmetic on variables that cannot be negative. Any other is better given a
 * name, since every kernel that follows would hold it in its indices. */
bool size_is_plain(const Node *size);

/* Whether a scalar expression has at most that many nodes when it is written out in full. */
bool expression_is_short(const Node *expression, int most_nodes);

#endif
