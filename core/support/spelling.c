#include "core/support/spelling.h"

#include <string.h>

enum { LONGEST_NAME = 255, MOST_LISTED = 12 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* How many insertions, deletions, changes and swaps of neighbours turn `a` into `b`; or any number past `reach`. */
static size_t edit_distance(Bytes a, Bytes b, size_t reach) {
    size_t rows[3][LONGEST_NAME + 1];
    for (size_t j = 0; j <= b.size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3], nearest = row[0] = i;
        for (size_t j = 1; j <= b.size; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1, above[j - 1] + (a.data[i - 1] != b.data[j - 1]));
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                row[j] = least(row[j], two_above[j - 2] + 1);
            nearest = least(nearest, row[j]);
        }
        if (nearest > reach)
            return nearest;
    }
    return rows[a.size % 3][b.size];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    const char *wanted = suggestion->wanted;
    size_t wanted_size = strlen(wanted), size = strlen(candidate), shared = 0;
    if (!wanted_size || wanted_size > LONGEST_NAME || size > LONGEST_NAME ||
        (suggestion->best && !suggestion->distance))
        return;
    /* A third of the name may be wrong, but not all of it. */
    size_t reach = suggestion->best ? suggestion->distance - 1 : least((wanted_size + 2) / 3, wanted_size - 1);
    if (size > wanted_size + reach || wanted_size > size + reach)
        return;
    while (wanted[shared] && wanted[shared] == candidate[shared])
        shared++;
    size_t distance = edit_distance((Bytes){wanted + shared, wanted_size - shared},
                                    (Bytes){candidate + shared, size - shared}, reach);
    if (distance <= reach)
        *suggestion = (Suggestion){wanted, candidate, distance};
}

void suggestion_consider_all(Suggestion *suggestion, const char *const *candidates, size_t count) {
    for (size_t i = 0; i < count; i++)
        suggestion_consider(suggestion, candidates[i]);
}

const char *suggestion_text(Arena *arena, const Suggestion *suggestion) {
    return suggestion->best ? text_format(arena, "; did you mean '%s'?", suggestion->best) : "";
}

const char *names_text(Arena *arena, const Strings *names) {
    Text list = {.arena = arena};
    for (size_t i = 0; i < names->count && i <= MOST_LISTED; i++)
        text_print(&list, "%s%s", i ? ", " : "", i < MOST_LISTED ? names->items[i] : "...");
    return text_string(&list);
}

const char *choices_text(Arena *arena, const char *wanted, const char *noun, const Strings *choices) {
    Suggestion suggestion = {.wanted = wanted};
    suggestion_consider_all(&suggestion, LIST_ITEMS(choices));
    if (suggestion.best || !choices->count)
        return suggestion_text(arena, &suggestion);
    return text_format(arena, "; the %s are %s", noun, names_text(arena, choices));
}
