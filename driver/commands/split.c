/* `tenon split`: the start of a build whose steps another build system runs. */
#include "core/ir/stream.h"
#include "driver/claim.h"
#include "driver/compile/pipeline.h"

#include <stdlib.h>
#include <string.h>

/* The hash that picks a task's shard. For a unit it covers only the parameters, and the name if the user gave it, so an
 * edit of the body leaves the unit in its shard. */
static Hash placement(Context *context, const Map *defined, const Task *task) {
    if (task->kind == TASK_WEIGHT || !task->stream)
        return task->key;
    Bytes parameters =
        stream_write(context, task->stream->nodes.items[0]->operands[FUNCTION_PARAMETERS], STREAM_BARE).bytes;
    return hash_combine(hash_bytes(parameters.data, parameters.size),
                        hash_string(map_get_string(defined, task->name) ? task->name : ""));
}

static int by_key(const void *first, const void *second) {
    return memcmp(&(*(Task *const *)first)->key, &(*(Task *const *)second)->key, sizeof(Hash));
}

static Strings claim_shards(Command *command, const char *stem, const char *suffix) {
    Strings paths = {0};
    for (int i = 0; i < command_count(command, OPTION_SHARDS, 1); i++) {
        LIST_PUSH(command->arena, &paths, text_format(command->arena, "%s.%d%s", stem, i, suffix));
        claim_output(command, paths.items[i], CLAIM_ARCHIVE);
    }
    return paths;
}

static void write_shards(Command *command, const Plan *plan, const Tasks *tasks, const Strings *paths) {
    Map defined = {.arena = command->arena};
    NODE_FOR_EACH (definition, plan->source->operands[MODULE_DEFINITIONS])
        map_put_string(&defined, (*definition)->operands[DEFINITION_GLOBAL]->value.text, *definition);
    size_t count = (size_t)command_count(command, OPTION_SHARDS, 1);
    Tasks *shards = ARENA_NEW(command->arena, Tasks, count);
    LIST_FOR_EACH (task, tasks) {
        Tasks *shard = &shards[placement(command->context, &defined, *task).low % count];
        LIST_PUSH(command->arena, shard, *task);
    }
    for (size_t i = 0; i < count; i++) {
        if (shards[i].count)
            qsort(shards[i].items, shards[i].count, sizeof(Task *), by_key);
        tasks_write(command->context, &shards[i], paths->items[i]);
    }
}

/* A recipe for the external weights alone. An edit of the code leaves it as it is. */
static void write_layout(Command *command, const Recipe *recipe, const char *path) {
    Recipe layout = *recipe;
    layout.units.count = layout.objects.count = 0;
    layout.header = (Bytes){"", 0};
    recipe_write(command->diagnostics, &layout, path);
}

int command_split(Command *command) {
    const char *library = request_library(command), *folder = path_folder(command->arena, library);
    Timeline timeline = timeline_start(command->arena);
    Request *request = request_create(command, command->operands.items, command->operands.count, library);
    sources_weigh(request->sources, NULL);
    const Plan *plan = pipeline_run(request, &timeline);
    pipeline_add_entries(plan, request, NULL);
    const char *stem = path_join(command->arena, folder, request->name);
    const char *recipe = text_format(command->arena, "%s" RECIPE_SUFFIX, stem),
               *header = request_header(request, library);
    Strings units = claim_shards(command, stem, UNITS_SUFFIX), weights = claim_shards(command, stem, JOBS_SUFFIX);
    claim_output(command, recipe, CLAIM_ARCHIVE);
    claim_output(command, header, CLAIM_HEADER);
    const char *layout = request->has_external_weights ? text_format(command->arena, "%s.layout", stem) : NULL;
    claim_output(command, layout, CLAIM_ARCHIVE);
    folder_create(folder);
    write_shards(command, plan, &plan->split->units, &units);
    write_shards(command, plan, &plan->split->weights, &weights);
    recipe_write(command->diagnostics, plan->split->recipe, recipe);
    if (layout)
        write_layout(command, plan->split->recipe, layout);
    file_write(command->diagnostics, header, plan->split->recipe->header);
    return EXIT_SUCCESS;
}
