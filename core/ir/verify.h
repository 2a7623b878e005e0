/* Checks that a tree is well formed: that each node has the operands and dtypes that kinds.h gives it, and that each
 * variable and buffer is used only where it is defined. Tests and fuzzers have it run after every pass, by
 * `Context.verifies`. */
#ifndef TENON_CORE_IR_VERIFY_H
#define TENON_CORE_IR_VERIFY_H

#include "core/ir/node.h"

/* The first fault, in words; or NULL. `given`, which may be NULL, is a variable that is defined everywhere. */
const char *verify_fault(Node *root, Node *given);

/* `module = VERIFIED(lift_functions(context, module))`. A fault is a bug in that pass, so it is printed and aborts. */
#define VERIFIED(pass) verify_result(pass, NULL, #pass)
#define VERIFIED_GIVEN(pass, given) verify_result(pass, given, #pass)
Node *verify_result(Node *root, Node *given, const char *pass);

#endif
