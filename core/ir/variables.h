/* Which nodes bind variables, and so which variables are free. A walk meets a binder before any use of what it binds.
 * A size that a signature or a match gives its value stands in no such place, and counts as free. */
#ifndef TENON_CORE_IR_VARIABLES_H
#define TENON_CORE_IR_VARIABLES_H

#include "core/ir/node.h"

/* For a walk of one's own: adds the VARIABLEs that this very node binds to a set. */
void node_note_bound(Map *bound, const Node *node);

/* The VARIABLEs that are bound anywhere in `root`, outer ones first. */
NodeList node_bound_variables(Context *context, Node *root);

/* The VARIABLEs that `root` uses and does not bind, in the order first met. A mention in another variable's type or
 * bounds is no use. */
NodeList node_free_variables(Context *context, Node *root);

/* The same for code with stages. An axis holds its own extent, so a mention in a bound variable's bounds is a use. */
NodeList node_free_variables_with_extents(Context *context, Node *root);

#endif
