/* Jansson's values, tied to an arena. */
#ifndef TENON_CORE_SUPPORT_JSON_H
#define TENON_CORE_SUPPORT_JSON_H

#include "core/support/text.h"

#include <jansson.h>

/* Takes over a reference, which may be NULL, and drops it with the arena. */
json_t *json_owned(Arena *arena, json_t *value);

/* NULL if the text is not JSON. `error` may be NULL. */
json_t *json_parse(Arena *arena, Bytes text, json_error_t *error);

/* One line, with its newline. */
Bytes json_print(Arena *arena, const json_t *value);

/* A new reference to a string. A path need not be UTF-8; if it is not, all but its ASCII becomes `?`. */
json_t *json_text(Arena *arena, const char *string);

/* An object's string under a key, or "". */
const char *json_field(const json_t *object, const char *key);

#endif
