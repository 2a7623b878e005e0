/* `tenon run`. */
#include "core/support/file.h"
#include "driver/call/call.h"
#include "driver/call/expect.h"
#include "driver/claim.h"

#include <stdio.h>
#include <string.h>

/* A name from the model as that of a file: printable, with `_` for `/`, and short enough for any file system. */
static char *file_stem(Arena *arena, const char *name) {
    enum { LONGEST_STEM = 200 };
    char *stem = text_printable(arena, name);
    size_t size = strnlen(stem, LONGEST_STEM);
    while (!text_starts_character(stem[size]))
        size--;
    stem[size] = '\0';
    for (char *slash = stem; (slash = strchr(slash, '/'));)
        *slash = '_';
    return stem;
}

/* A result is named by its number, and a --dump value as in the model. A name that comes again gets a count. */
static Strings name_results(const Call *call, size_t count) {
    Arena *arena = call->command->arena;
    size_t own = count - json_array_size(call->exposed);
    Strings names = {0};
    Map repeats = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        char *name = i < own ? text_format(arena, "%zu", i)
                             : file_stem(arena, json_string_value(json_array_get(call->exposed, i - own)));
        int *seen = map_get_string(&repeats, name);
        if (!seen)
            map_put_string(&repeats, name, ARENA_NEW(arena, int, 1));
        LIST_PUSH(arena, &names, seen ? text_format(arena, "%s.%d", name, ++*seen) : name);
    }
    return names;
}

/* What a PrimFunc returns beside its buffers is mostly a status, and is only printed. */
static size_t count_saved(const Call *call, size_t count) {
    return count - (call->function->is_kernel && call->function->result_count && count > 1);
}

static void check_expected_count(const Call *call, size_t saved) {
    size_t given = call->command->options[OPTION_EXPECT].count, own = saved - json_array_size(call->exposed);
    if (given && given != own)
        diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s has %zu result%s, but --expect gives %zu",
                         call->function->name, own, own == 1 ? "" : "s", given);
}

static void print_result(Arena *arena, const char *name, const Array *array) {
    printf("%s: %s%s%s\n", name, array_type_text(arena, array), array->rank > 1 ? "\n" : " ", array_text(arena, array));
}

/* The paths of the first `saved` results; none without -o. */
static Strings claim_results(Command *command, const Strings *names, size_t saved) {
    const char *folder = command_option(command, OPTION_OUTPUT);
    Strings paths = {0};
    if (!folder)
        return paths;
    for (size_t i = 0; i < saved; i++) {
        LIST_PUSH(command->arena, &paths, text_format(command->arena, "%s/%s.npy", folder, names->items[i]));
        claim_output(command, paths.items[i], CLAIM_ARRAY);
    }
    folder_create(folder);
    return paths;
}

static void deliver(const Call *call, const Arrays *results, Tolerance tolerance) {
    Command *command = call->command;
    const Strings *expected = &command->options[OPTION_EXPECT];
    Strings names = name_results(call, results->count);
    size_t saved = count_saved(call, results->count);
    check_expected_count(call, saved);
    Strings paths = claim_results(command, &names, saved);
    for (size_t i = 0; i < results->count; i++) {
        const Array *array = &results->items[i];
        if (i < expected->count)
            expect_result(command, names.items[i], *array, expected->items[i], tolerance);
        if (i < paths.count)
            npy_write(command->diagnostics, paths.items[i], array);
        else if (i >= expected->count)
            print_result(command->arena, names.items[i], array);
    }
}

int command_run(Command *command) {
    Tolerance tolerance = expect_tolerance(command);
    Call *call = call_open(command);
    call_pass_arguments(call, call_own_arguments(command), REFUSE_MISSING);
    Arrays results = call_for_results(call);
    deliver(call, &results, tolerance);
    return EXIT_SUCCESS;
}
