#include "graphgen/task.h"

#include "graphgen/weights.h"

#include <string.h>

const char *key_name(Arena *arena, Hash key, const char *suffix) {
    return text_format(arena, "%s%s", hash_digits(key).text, suffix);
}

bool task_names_file(const char *name) {
    static const char *const suffixes[] = {UNITS_SUFFIX,  JOBS_SUFFIX,   RECIPE_SUFFIX,   LEGALIZED_SUFFIX,
                                           OBJECT_SUFFIX, WEIGHT_SUFFIX, TEMPORARY_SUFFIX};
    Hash key;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (text_ends_with(name, suffixes[i]))
            return hash_parse(name, &key);
    return false;
}

const char *task_product(Arena *arena, const Task *task) {
    return key_name(arena, task->key, task->kind == TASK_CODE ? OBJECT_SUFFIX : WEIGHT_SUFFIX);
}

void task_fail(Diagnostics *diagnostics, const Task *task, uint32_t site, const char *messages) {
    static const char prefix[] = "tenon: error: ";
    const Node *node =
        task->stream && site && site <= task->stream->nodes.count ? task->stream->nodes.items[site - 1] : NULL;
    Location location = node && node->location ? node->location : task->location;
    messages += text_starts_with(messages, prefix) ? strlen(prefix) : 0;
    int first_line = (int)strcspn(messages, "\n");
    const char *rest = messages + first_line + (messages[first_line] == '\n');
    diagnostics_fail_quoting(diagnostics, location, rest, "%s%s%.*s", location ? "" : task->name, location ? "" : ": ",
                             first_line, messages);
}

static void add_name(Arena *arena, const Task *task, Members *members) {
    Bytes name = {task->name, strlen(task->name)};
    LIST_PUSH(arena, members, member_of(arena, key_name(arena, task->key, NAME_SUFFIX), name));
}

static void add_code(Arena *arena, const Task *task, Members *members) {
    Bytes description = json_print(arena, task->description);
    const char *name = key_name(arena, task->key, task->stream ? UNIT_SUFFIX : SOURCE_SUFFIX);
    LIST_PUSH(arena, members, member_of(arena, key_name(arena, task->key, DESCRIPTION_SUFFIX), description));
    LIST_PUSH(arena, members, member_of(arena, name, task->stream ? task->stream->bytes : task->source));
}

void tasks_write(Context *context, const Tasks *tasks, const char *path) {
    Members members = {0};
    Map written = {.arena = context->arena};
    LIST_FOR_EACH (task, tasks) {
        add_name(context->arena, *task, &members);
        if ((*task)->kind == TASK_CODE)
            add_code(context->arena, *task, &members);
        else
            weight_describe(context, *task, &members, &written);
    }
    archive_write(context->diagnostics, path, &members);
}
