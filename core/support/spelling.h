/* Suggestions for mistyped names. Start one as `Suggestion suggestion = {.wanted = name}`. */
#ifndef TENON_CORE_SUPPORT_SPELLING_H
#define TENON_CORE_SUPPORT_SPELLING_H

#include "core/support/arena.h"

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

#endif
