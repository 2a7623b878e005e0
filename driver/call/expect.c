#include "driver/call/expect.h"

#include <math.h>
#include <string.h>

Tolerance expect_tolerance(const Command *command) {
    Tolerance tolerance = {1e-4, 1e-5};
    const char *text = command_option(command, OPTION_TOLERANCE);
    if (!text)
        return tolerance;
    Strings words = text_split(command->arena, text, ',');
    if (words.count != 2 || !word_number(words.items[0], &tolerance.relative) ||
        !word_number(words.items[1], &tolerance.absolute) || !(tolerance.relative >= 0 && tolerance.absolute >= 0))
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

Comparison expect_compare(Diagnostics *diagnostics, Array got, Array wanted, const char *source, Tolerance tolerance) {
    Arena *arena = diagnostics->arena;
    if (got.dtype.code == TYPE_BFLOAT && dtype_equal(wanted.dtype, DTYPE_FLOAT(32)))
        got = array_convert(diagnostics, &got, wanted.dtype);
    const char *got_type = array_type_text(arena, &got), *wanted_type = array_type_text(arena, &wanted);
    if (strcmp(got_type, wanted_type) != 0)
        return (Comparison){.difference = text_format(arena, "is %s, but %s holds %s", got_type, source, wanted_type)};
    Comparison comparison = {0};
    size_t wrong = 0, first = 0, count = array_count(&got);
    for (size_t i = 0; i < count; i++) {
        if (!is_close(&got, &wanted, i, tolerance) && !wrong++)
            first = i;
        if (dtype_is_float(got.dtype))
            comparison.greatest = fmax(comparison.greatest, fabs(array_real(&got, i) - array_real(&wanted, i)));
    }
    if (wrong)
        comparison.difference = text_format(arena, "differs from %s in %zu of %zu elements: %s", source, wrong, count,
                                            describe_difference(arena, &got, &wanted, first));
    return comparison;
}

void expect_result(Command *command, const char *name, Array got, const char *path, Tolerance tolerance) {
    Diagnostics *diagnostics = command->diagnostics;
    const char *difference = expect_compare(diagnostics, got, npy_read(diagnostics, path), path, tolerance).difference;
    if (difference)
        diagnostics_error(diagnostics, NO_LOCATION, "result %s %s", name, difference);
}
