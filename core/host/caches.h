/* Results that extend or update an argument, as a language model's cache does. */
#ifndef TENON_CORE_HOST_CACHES_H
#define TENON_CORE_HOST_CACHES_H

#include "core/ir/node.h"

/* Takes a module in kernel form, before it is planned. Where a public function returns a parameter with some rows added
 * or changed, or a stack of its layers that have each been extended, only those rows are written. So if the caller
 * supplies the result in the argument's own memory, nothing is copied. */
Node *keep_caches_in_place(Context *context, Node *module);

#endif
