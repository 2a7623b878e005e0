/* Which of a script's names can stand in C and C++, and which of a model's in a script. */
#ifndef TENON_CORE_SUPPORT_IDENTIFIER_H
#define TENON_CORE_SUPPORT_IDENTIFIER_H

#include "core/support/text.h"

/* ASCII letters, digits and underscores, of which the first is no digit. It may still be reserved. */
bool identifier_is_valid(const char *name);

/* A keyword, a name that the implementation or Tenon keeps, or one that a standard header may define as a macro. */
bool identifier_is_reserved(const char *name);

/* Whether it is spelt as the standard headers' macros are, such as EINVAL or M_PIf. A, W1 and X_0 are not. */
bool identifier_may_be_macro(const char *name);

/* The name, respelled as little as it takes to be a parameter's in a header. */
const char *identifier_for_parameter(Arena *arena, const char *name);

/* The same for a function that the user defines, which must not be one of the C library's either. */
const char *identifier_for_function(Arena *arena, const char *name);

/* The spaces, quotes, dashes, arrows and signs that come with text pasted from a page. No name in a script has one. */
bool identifier_is_typography(unsigned code);

/* The name as TVM's printer would write a variable that had it, with `_` for each character that a Python name cannot
 * hold. */
char *identifier_for_python(Arena *arena, const char *name);

#endif
