/* The value of `--shape`. */
#include "core/onnx/read.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* As in a file, `?` and -1 leave a size open and without a name. */
static bool parse_size(const char *word, OnnxSize *size) {
    char *end;
    errno = 0;
    long long number = strtoll(word, &end, 10);
    bool is_number = end != word && !*end;
    *size = is_number ? (OnnxSize){number, NULL} : (OnnxSize){-1, word};
    return is_number ? !errno && number >= -1 : *word != '\0';
}

bool stated_shape_parse(Arena *arena, const char *argument, StatedShape *shape) {
    const char *equals = strrchr(argument, '=');
    if (!equals || equals == argument)
        return false;
    *shape = (StatedShape){.input = arena_copy(arena, argument, (size_t)(equals - argument))};
    Strings words = equals[1] ? text_split(arena, equals + 1, ',') : (Strings){0};
    LIST_FOR_EACH (word, &words) {
        OnnxSize size;
        if (!parse_size(*word, &size))
            return false;
        LIST_PUSH(arena, &shape->sizes, size);
    }
    return true;
}
