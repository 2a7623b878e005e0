#include "core/support/spelling.h"

#include "core/support/text.h"

#include <string.h>

enum { LONGEST_NAME = 255 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* How many insertions, deletions, changes and swaps of neighbours turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
    size_t rows[3][LONGEST_NAME + 1];
    for (size_t j = 0; j <= b_size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_size; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    size_t wanted_size = strlen(suggestion->wanted), size = strlen(candidate), reach = (wanted_size + 2) / 3;
    if (wanted_size > LONGEST_NAME || size > LONGEST_NAME || size > wanted_size + reach || wanted_size > size + reach)
        return;
    size_t distance = edit_distance(suggestion->wanted, wanted_size, candidate, size);
    if (distance <= reach && distance < wanted_size && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (Suggestion){suggestion->wanted, candidate, distance};
}

const char *suggestion_text(Arena *arena, const Suggestion *suggestion) {
    return suggestion->best ? text_format(arena, "; did you mean '%s'?", suggestion->best) : "";
}
