/* The words of a command line that say what to read. */
#include "core/script/read.h"
#include "core/support/file.h"

#include <string.h>

ScriptInput script_input(Arena *arena, const char *argument) {
    ScriptInput input = {.path = argument};
    size_t entry_size = strcspn(argument, "=/");
    const char *rest = entry_size && argument[entry_size] == '=' ? argument + entry_size + 1 : NULL;
    const char *colon = file_exists(argument) || (rest && file_exists(rest)) ? NULL : strrchr(argument, ':');
    if (colon && colon[1] && !strchr(colon, '/')) {
        input.part = colon + 1;
        input.path = arena_copy(arena, argument, (size_t)(colon - argument));
    }
    if (rest && entry_size < strlen(input.path) && !file_exists(input.path)) {
        input.entry = arena_copy(arena, argument, entry_size);
        input.path += entry_size + 1;
    }
    return input;
}
