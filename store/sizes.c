/* Sizes as people write them, such as 500M and 1.5 GiB. */
#include "store/store.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char units[] = "KMGT";

const char *store_size_text(Arena *arena, int64_t bytes) {
    double size = (double)bytes / 1024;
    const char *unit = units;
    for (; size >= 1024 && unit[1]; unit++)
        size /= 1024;
    return text_format(arena, "%.1f %ciB", size, *unit);
}

bool store_parse_size(const char *text, int64_t *size) {
    char *end;
    double number = strtod(text, &end);
    const char *unit = end != text && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        number = ldexp(number, 10 * (int)(unit - units + 1));
        end++;
    }
    if (end == text || !(number >= 0 && number < 0x1p62))
        return false;
    *size = (int64_t)number;
    return !*end || !strcasecmp(end, "B") || !strcasecmp(end, "iB");
}
