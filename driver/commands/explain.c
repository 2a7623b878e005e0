/* `tenon explain`: why each unit of the last build was compiled, and where the time went. */
#include "driver/compile/incremental.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double milliseconds(const json_t *seconds) {
    return json_number_value(seconds) * 1e3;
}

static long long count(const json_t *record, const char *key) {
    return json_integer_value(json_object_get(record, key));
}

static int slowest_first(const void *first, const void *second) {
    double a = milliseconds(json_object_get(*(json_t *const *)first, "seconds"));
    double b = milliseconds(json_object_get(*(json_t *const *)second, "seconds"));
    return (a < b) - (a > b);
}

static void print_unit(Arena *arena, const json_t *unit) {
    const char *name = text_printable(arena, json_field(unit, "name"));
    const char *function = text_printable(arena, json_field(unit, "function"));
    printf("%8.1f ms  %s%s", milliseconds(json_object_get(unit, "seconds")), name,
           json_is_true(json_object_get(unit, "host")) ? " (host code)" : "");
    if (*function && strcmp(function, name) != 0)
        printf(" in %s", function);
    if (*json_field(unit, "place"))
        printf(", %s", json_field(unit, "place"));
    printf("\n%13s%s\n", "", json_field(unit, "reason"));
}

static void print_times(const char *title, json_t *times) {
    const char *name, *separator = title;
    json_t *seconds;
    json_object_foreach (times, name, seconds) {
        printf("%s%s %.1f", separator, name, milliseconds(seconds));
        separator = ", ";
    }
    fputs(json_object_size(times) ? "\n" : "", stdout);
}

int command_explain(Command *command) {
    json_t *record = record_load(command), *unit;
    printf("%s: compiled %lld of %lld units, packed %lld of %lld weights, %s, in %.1f ms\n",
           json_field(record, "library"), count(record, "compiled"), count(record, "units"), count(record, "packed"),
           count(record, "weights"),
           json_is_true(json_object_get(record, "linked")) ? "linked" : "left the library as it was",
           milliseconds(json_object_get(record, "seconds")));
    LIST(json_t *) compiled = {0};
    size_t index;
    json_array_foreach (json_object_get(record, "unit_list"), index, unit)
        if (json_is_true(json_object_get(unit, "compiled")))
            LIST_PUSH(command->arena, &compiled, unit);
    if (compiled.count)
        qsort(compiled.items, compiled.count, sizeof(json_t *), slowest_first);
    LIST_FOR_EACH (item, &compiled)
        print_unit(command->arena, *item);
    print_times("Milliseconds in the driver: ", json_object_get(record, "phases"));
    print_times("Milliseconds in steps, over all cores: ", json_object_get(record, "steps"));
    return EXIT_SUCCESS;
}
