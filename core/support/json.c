#include "core/support/json.h"

#include <string.h>

static void drop(void *value, size_t size) {
    (void)size;
    json_decref(value);
}

json_t *json_owned(Arena *arena, json_t *value) {
    arena_defer(arena, drop, value, 0);
    return value;
}

json_t *json_parse(Arena *arena, Bytes text, json_error_t *error) {
    return json_owned(arena, json_loadb(text.data, text.size, 0, error));
}

static int append(const char *bytes, size_t size, void *text) {
    text_write(text, bytes, size);
    return 0;
}

Bytes json_print(Arena *arena, const json_t *value) {
    Text text = {.arena = arena};
    json_dump_callback(value, append, &text, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    text_append(&text, "\n");
    return text_bytes(&text);
}

json_t *json_text(Arena *arena, const char *string) {
    json_t *value = json_string(string);
    if (value)
        return value;
    char *copy = arena_copy(arena, string, strlen(string));
    for (char *byte = copy; *byte; byte++)
        if (*byte & 0x80)
            *byte = '?';
    return json_string(copy);
}

const char *json_field(const json_t *object, const char *key) {
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}
