/* `tenon run`. */
#include "core/support/file.h"
#include "driver/call/call.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

typedef struct {
    double relative, absolute;
} Tolerance;

static Tolerance read_tolerance(const Command *command) {
    const char *text = command_option(command, OPTION_TOLERANCE);
    if (!text)
        return (Tolerance){1e-4, 1e-5};
    char *comma, *end = NULL;
    Tolerance tolerance = {strtod(text, &comma), 0};
    if (comma != text && *comma == ',' && comma[1])
        tolerance.absolute = strtod(comma + 1, &end);
    if (!end || *end || !(tolerance.relative >= 0 && tolerance.absolute >= 0))
        command_misused(command, "--tolerance is two numbers, as in 1e-3,1e-5, not '%s'", text);
    return tolerance;
}

static bool is_close(const Array *got, const Array *wanted, size_t index, Tolerance tolerance) {
    if (!dtype_is_float(got->dtype))
        return array_integer(got, index) == array_integer(wanted, index);
    double a = array_real(got, index), b = array_real(wanted, index);
    if (!isfinite(a) || !isfinite(b))
        return a == b || (isnan(a) && isnan(b));
    return fabs(a - b) <= tolerance.absolute + tolerance.relative * fabs(b);
}

static const char *describe_difference(Arena *arena, const Array *got, const Array *wanted, size_t index) {
    const char *place = "";
    for (size_t rest = index, axis = (size_t)got->rank; axis--; rest /= (size_t)got->shape[axis])
        place = text_format(arena, "%s%zu%s", axis ? ", " : "", rest % (size_t)got->shape[axis], place);
    Text text = {.arena = arena};
    text_print(&text, "[%s] is ", place);
    array_print_element(&text, got, index);
    text_append(&text, ", not ");
    array_print_element(&text, wanted, index);
    return text.data;
}

static void check_result(Command *command, const char *name, Array got, const char *path, Tolerance tolerance) {
    Array wanted = npy_parse(command->diagnostics, path, file_read(command->diagnostics, path));
    if (got.dtype.code == TYPE_BFLOAT && dtype_equal(wanted.dtype, DTYPE_FLOAT(32)))
        got = array_convert(command->diagnostics, &got, wanted.dtype);
    const char *got_type = array_type_text(command->arena, &got);
    const char *wanted_type = array_type_text(command->arena, &wanted);
    if (strcmp(got_type, wanted_type) != 0) {
        diagnostics_error(command->diagnostics, NO_LOCATION, "result %s is %s, but %s holds %s", name, got_type, path,
                          wanted_type);
        return;
    }
    size_t wrong = 0, first = 0, count = array_count(&got);
    for (size_t i = 0; i < count; i++)
        if (!is_close(&got, &wanted, i, tolerance) && !wrong++)
            first = i;
    if (wrong)
        diagnostics_error(command->diagnostics, NO_LOCATION, "result %s differs from %s in %zu of %zu elements: %s",
                          name, path, wrong, count, describe_difference(command->arena, &got, &wanted, first));
}

int command_run(Command *command) {
    Tolerance tolerance = read_tolerance(command);
    Call *call = call_open(command);
    call_read_arguments(call, false);
    call_invoke(call, NULL);
    Arrays results = call_results(call);
    call_release(call);
    Strings names = name_results(call, results.count);
    const char *folder = command_option(command, OPTION_OUTPUT);
    const Strings *expected = &command->options[OPTION_EXPECT];
    /* Beside buffers, what a PrimFunc returns is mostly a status. */
    size_t saved = results.count - (call->function->is_kernel && call->function->result_count && results.count > 1);
    size_t own = saved - json_array_size(call->exposed);
    if (expected->count && expected->count != own)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "%s has %zu result%s, but --expect gives %zu",
                         call->function->name, own, own == 1 ? "" : "s", expected->count);
    if (folder)
        folder_create(folder);
    for (size_t i = 0; i < results.count; i++) {
        const Array *array = &results.items[i];
        if (i < expected->count)
            check_result(command, names.items[i], *array, expected->items[i], tolerance);
        if (folder && i < saved)
            npy_write(command->diagnostics, text_format(command->arena, "%s/%s.npy", folder, names.items[i]), array);
        else if (i >= expected->count)
            printf("%s: %s%s%s\n", names.items[i], array_type_text(command->arena, array), array->rank > 1 ? "\n" : " ",
                   array_text(command->arena, array));
    }
    return EXIT_SUCCESS;
}
