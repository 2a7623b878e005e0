/* Suggestions for mistyped names. Start one as `Suggestion suggestion = {.wanted = name}`. */
#ifndef TENON_CORE_SUPPORT_SPELLING_H
#define TENON_CORE_SUPPORT_SPELLING_H

#include "core/support/text.h"

typedef struct {
    const char *wanted;
    const char *best; /* The nearest candidate so far, or NULL if none is near. */
    size_t distance;
} Suggestion;

/* Candidates are not copied. Of two that are as near, the first stays. */
void suggestion_consider(Suggestion *suggestion, const char *candidate);
void suggestion_consider_all(Suggestion *suggestion, const char *const *candidates, size_t count);

/* The end of a message: "; did you mean 'NAME'?", or "". */
const char *suggestion_text(Arena *arena, const Suggestion *suggestion);

/* The first few names, with commas between them. */
const char *names_text(Arena *arena, const Strings *names);

/* The end of a message about a name that is not among `choices`: the suggestion if one is near, or else
 * "; the NOUN are a, b, c". */
const char *choices_text(Arena *arena, const char *wanted, const char *noun, const Strings *choices);

#endif
