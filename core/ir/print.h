/* Types, expressions and Relax atoms as TVMScript text. core/script/print.h prints everything else. */
#ifndef TENON_CORE_IR_PRINT_H
#define TENON_CORE_IR_PRINT_H

#include "core/ir/node.h"

/* For messages: `R.Tensor((n, 4), dtype="float32")`, `n * 2`, `(n, 4)` for a SHAPE, `None` for NULL. Integers are bare,
 * and variables have their own names. The text lives in the context's arena, and is cut short if it is very long. */
const char *node_text(Context *context, Node *node);

#endif
