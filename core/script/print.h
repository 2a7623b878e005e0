/* The printer: IR as TVMScript, in the spelling of TVM 0.27. */
#ifndef TENON_CORE_SCRIPT_PRINT_H
#define TENON_CORE_SCRIPT_PRINT_H

#include "core/ir/node.h"

/* Any node as text in the context's arena. A MODULE, DEFINITION or function in script form gives a whole file, metadata
 * included, that reads back equal. What only later forms hold (STAGE, INVOKE, FOLD, VIEW, SLOT) is for people alone. */
const char *script_print(Context *context, Node *node);

/* The same with `check_well_formed=False`, for a script that said so. */
const char *script_print_unchecked(Context *context, Node *node);

/* What a module's text calls the parameters of one of its Relax functions. */
Strings script_parameter_names(Context *context, const Node *function);

/* The first line of a statement or function, for messages. */
const char *script_heading(Context *context, Node *node);

#endif
