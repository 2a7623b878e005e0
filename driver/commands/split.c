/* `tenon split` and `tenon link`: the two ends of a build whose steps another build system runs. */
#include "core/ir/stream.h"
#include "driver/compile/pipeline.h"
#include "driver/link/link.h"

#include <stdlib.h>
#include <string.h>

/* A unit stays in its shard through edits of its body: only its parameters count, and its name if the user gave it. */
static Hash placement(Context *context, const Plan *plan, const Map *defined, const Task *task) {
    if (task->kind == TASK_WEIGHT || !task->stream)
        return task->key;
    const char *name = plan->split->recipe->units.items[task->position].name;
    Bytes parameters =
        stream_write(context, task->stream->nodes.items[0]->operands[FUNCTION_PARAMETERS], STREAM_BARE).bytes;
    return hash_combine(hash_bytes(parameters.data, parameters.size),
                        hash_string(map_get_string(defined, name) ? name : ""));
}

static int by_key(const void *first, const void *second) {
    return memcmp(&(*(Task *const *)first)->key, &(*(Task *const *)second)->key, sizeof(Hash));
}

static void write_shards(Command *command, const Plan *plan, const Tasks *tasks, const char *stem, const char *suffix) {
    Map defined = {.arena = command->arena};
    NODE_FOR_EACH (definition, plan->source->operands[MODULE_DEFINITIONS])
        map_put_string(&defined, (*definition)->operands[0]->value.text, *definition);
    size_t count = (size_t)command_count(command, OPTION_SHARDS, 1);
    Tasks *shards = ARENA_NEW(command->arena, Tasks, count);
    LIST_FOR_EACH (task, tasks) {
        Tasks *shard = &shards[placement(command->context, plan, &defined, *task).low % count];
        LIST_PUSH(command->arena, shard, *task);
    }
    for (size_t i = 0; i < count; i++) {
        if (shards[i].count)
            qsort(shards[i].items, shards[i].count, sizeof(Task *), by_key);
        tasks_write(command->context, &shards[i], text_format(command->arena, "%s.%zu%s", stem, i, suffix));
    }
}

int command_split(Command *command) {
    const char *library = request_library(command), *folder = path_folder(command->arena, library);
    Timeline timeline = timeline_start(command->arena);
    Request *request = request_create(command, command->operands.items, command->operands.count, library);
    request->params = params_open(command->diagnostics, &command->options[OPTION_PARAMS], NULL);
    const Plan *plan = pipeline_run(request, &timeline);
    const char *stem = text_format(command->arena, "%s/%s", folder, request->name);
    folder_create(folder);
    write_shards(command, plan, &plan->split->units, stem, UNITS_SUFFIX);
    write_shards(command, plan, &plan->split->weights, stem, JOBS_SUFFIX);
    recipe_write(command->diagnostics, plan->split->recipe, text_format(command->arena, "%s" RECIPE_SUFFIX, stem));
    file_write(command->diagnostics, request_header(request, library), plan->split->recipe->header);
    return EXIT_SUCCESS;
}

static Piece find_part(Command *command, const Map *members, Hash key, const char *suffix) {
    const char *name = key_name(command->arena, key, suffix);
    const Member *member = map_get_string(members, name);
    if (!member)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "no input holds %s; pass the result of every codegen and pack step", name);
    return member->contents.items[0];
}

static Parts read_parts(Command *command, const Recipe *recipe) {
    Members all = {0};
    for (size_t i = 1; i < command->operands.count; i++) {
        Members found = archive_read(command->diagnostics, command->operands.items[i]);
        LIST_FOR_EACH (member, &found)
            LIST_PUSH(command->arena, &all, *member);
    }
    Map members = members_by_name(command->arena, &all);
    Parts parts = parts_create(command->arena, recipe);
    for (size_t i = 0; i < recipe->units.count; i++)
        parts.units[i] = find_part(command, &members, recipe->units.items[i].key, OBJECT_SUFFIX);
    for (size_t i = 0; i < recipe->weights.count; i++)
        parts.weights[i] = find_part(command, &members, recipe->weights.items[i].key, WEIGHT_SUFFIX);
    return parts;
}

int command_link(Command *command) {
    const char *path = request_library(command);
    const Recipe *recipe = recipe_read(command->diagnostics, command->operands.items[0]);
    if (recipe->is_shared != is_shared_library(path))
        command_misused(command, "%s was split for a %s library", command->operands.items[0],
                        recipe->is_shared ? "shared" : "static");
    Parts parts = read_parts(command, recipe);
    Pieces library = link_library(command->diagnostics, recipe, &parts, path, path_folder(command->arena, path));
    const char *weights_path = link_weights_path(command->arena, recipe, path);
    if (weights_path) {
        Pieces weights = link_weights(command->arena, recipe, &parts);
        file_write_pieces(command->diagnostics, weights_path, &weights);
    }
    file_write_pieces(command->diagnostics, path, &library);
    return EXIT_SUCCESS;
}
