/* `tenon graph`: the last build's units and their calls, for Graphviz. Those that were compiled are filled. */
#include "driver/compile/incremental.h"

#include <stdio.h>
#include <string.h>

static const char *escaped(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    for (string = text_printable(arena, string); *string; string++) {
        if (*string == '&')
            text_append(&text, "&amp;");
        else
            text_print(&text, strchr("\"\\", *string) ? "\\%c" : "%c", *string);
    }
    return text_string(&text);
}

static void print_unit(Arena *arena, size_t position, const json_t *unit) {
    printf("    unit%zu [label=\"%s", position, escaped(arena, json_field(unit, "name")));
    if (*json_field(unit, "place"))
        printf("\\n%s", escaped(arena, json_field(unit, "place")));
    printf("\", tooltip=\"%s\"%s%s];\n", escaped(arena, json_field(unit, "key")),
           json_is_true(json_object_get(unit, "host")) ? ", shape=ellipse" : "",
           json_is_true(json_object_get(unit, "compiled")) ? ", style=filled" : "");
    size_t index;
    json_t *callee;
    json_array_foreach (json_object_get(unit, "callees"), index, callee)
        printf("    unit%zu -> unit%lld;\n", position, json_integer_value(callee));
}

int command_graph(Command *command) {
    json_t *record = record_load(command), *unit;
    printf("digraph \"%s\" {\n    rankdir=LR;\n    node [shape=box];\n",
           escaped(command->arena, json_field(record, "library")));
    size_t index;
    json_array_foreach (json_object_get(record, "unit_list"), index, unit)
        print_unit(command->arena, index, unit);
    puts("}");
    return EXIT_SUCCESS;
}
