/* `tenon run`. */
#include "core/support/file.h"
#include "driver/call.h"

#include <stdio.h>
#include <stdlib.h>

/* A result is named by its number, and a --dump value as in the script. A name that is bound again gets a count. */
static Strings name_results(const Call *call, size_t count) {
    Arena *arena = call->command->arena;
    size_t own = count - json_array_size(call->exposed);
    Strings names = {0};
    Map repeats = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        const char *name =
            i < own ? text_format(arena, "%zu", i) : json_string_value(json_array_get(call->exposed, i - own));
        int *seen = map_get_string(&repeats, name);
        if (!seen)
            map_put_string(&repeats, name, ARENA_NEW(arena, int, 1));
        LIST_PUSH(arena, &names, seen ? text_format(arena, "%s.%d", name, ++*seen) : name);
    }
    return names;
}

int command_run(Command *command) {
    Call *call = call_open(command);
    call_read_arguments(call, false);
    call_invoke(call, NULL);
    Arrays results = call_results(call);
    call_release(call);
    Strings names = name_results(call, results.count);
    const char *folder = command_option(command, OPTION_OUTPUT);
    if (folder)
        folder_create(folder);
    for (size_t i = 0; i < results.count; i++) {
        const Array *array = &results.items[i];
        if (folder)
            npy_write(command->diagnostics, text_format(command->arena, "%s/%s.npy", folder, names.items[i]), array);
        else
            printf("%s: %s%s%s\n", names.items[i], array_type_text(command->arena, array), array->rank > 1 ? "\n" : " ",
                   array_text(command->arena, array));
    }
    return EXIT_SUCCESS;
}
