/* The elements of tensors as scalar expressions, so that a shape which a function computes keeps its symbolic sizes. */
#ifndef TENON_CORE_RELAX_ELEMENTS_H
#define TENON_CORE_RELAX_ELEMENTS_H

#include "core/ir/node.h"

enum { MOST_KNOWN_ELEMENTS = 256 };

/* What the statements so far say of a function's values. */
typedef struct Elements Elements;

Elements *elements_create(Context *context);

/* Takes note of a BIND, a MATCH_CAST or an INVOKE, and ignores any other statement. It does no work yet. */
void elements_note(Elements *elements, Node *statement);

/* Says that a variable holds a CONSTANT, even one that is a weight. */
void elements_reveal(Elements *elements, Node *variable, Node *constant);

/* How many elements a tensor has; -1 if that is no constant, or more than MOST_KNOWN_ELEMENTS. */
int elements_count(Context *context, Node *tensor);

/* The element at a row-major offset, or NULL. It may mention variables that the caller does not know, and is then of no
 * use, unless they are placeholders. */
Node *elements_at(Elements *elements, Node *tensor, int64_t offset);

/* The INTEGER that all elements of a tensor of any shape are, or NULL. */
Node *elements_uniform(Elements *elements, Node *tensor);

/* A placeholder is a variable that stands for an integer or a bool which depends on data. For one, this gives a LIST of
 * the tensor that holds it and its offset there; for any other variable, NULL. */
Node *elements_source(const Elements *elements, const Node *variable);

/* What a value is, behind aliases, fields and the lowering of operators. Its type may say more than the value's, by
 * means of variables that the caller does not know. */
Node *elements_origin(Elements *elements, Node *value);

#endif
