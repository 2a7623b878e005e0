/* What the DOT intrinsics mean, for machines that lack them and for the evaluator. */
#ifndef TENON_CORE_ARITHMETIC_DOT_H
#define TENON_CORE_ARITHMETIC_DOT_H

#include "core/ir/node.h"

/* The same value in plain arithmetic; NULL if the node is no such intrinsic. */
Node *dot_definition(const Node *node);

#endif
