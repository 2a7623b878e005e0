#include "driver/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define OWN_LIBRARY "libmodel.so"

/* The work folder */

static void open_folder(Builder *builder, const char *path) {
    Command *command = builder->command;
    if (!(builder->folder = command_option(command, OPTION_FOLDER))) {
        const char *owner = path_absolute(command->diagnostics, path ? path : builder->request->inputs.items->path);
        builder->folder_key = hash_combine(hash_string("work folder"), hash_string(owner));
        builder->folder = store_folder(builder->store, builder->folder_key);
    }
    const char *lock = text_format(command->arena, "%s/tenon.lock", builder->folder);
    int descriptor = folder_create(builder->folder) ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (descriptor < 0)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "cannot write in the work folder %s: %s", builder->folder,
                         strerror(errno));
    flock(builder->lock = descriptor, LOCK_EX);
    builder->library = path ? path : text_format(command->arena, "%s/tenon-" OWN_LIBRARY, builder->folder);
}

/* The folder may be shared with the user's own files, so only names that a build makes are removed. */
static void clear_folder(const Builder *builder) {
    Arena *arena = builder->command->arena;
    Strings names = folder_list(arena, builder->folder);
    LIST_FOR_EACH (name, &names)
        if (task_names_file(*name) || text_starts_with(*name, SCRATCH_PREFIX))
            folder_remove(text_format(arena, "%s/%s", builder->folder, *name));
}

/* What is in place */

static const char *weights_path(const Builder *builder) {
    return link_weights_path(builder->command->arena, builder->recipe, builder->library);
}

static bool weights_file_is_stale(const Builder *builder) {
    return weights_path(builder) && !store_trusts(builder->store, weights_path(builder), builder->recipe->weights_hash);
}

static Hash library_identity(const Builder *builder) {
    return link_identity(builder->command->diagnostics, builder->recipe, builder->library);
}

static bool library_is_stale(const Builder *builder) {
    return !store_trusts(builder->store, builder->library, library_identity(builder));
}

static bool find_part(Builder *builder, Hash key, Piece *part, Task *task) {
    if (store_find(builder->store, key, part))
        return true;
    if (task)
        LIST_PUSH(builder->command->arena, &builder->missing, task);
    return false;
}

/* Looks for the parts of whatever is stale. With a plan, it lists the tasks of those that are missing. */
static bool find_parts(Builder *builder) {
    const Recipe *recipe = builder->recipe;
    const Split *split = builder->plan ? builder->plan->split : NULL;
    bool needs_code = builder->linked = library_is_stale(builder), found = true;
    bool needs_weights = builder->wrote_weights = weights_file_is_stale(builder);
    needs_weights |= needs_code && *recipe->weights_symbol;
    builder->parts = parts_create(builder->command->arena, recipe);
    for (size_t i = 0; needs_code && i < recipe->units.count; i++)
        found &= find_part(builder, recipe->units.items[i].key, &builder->parts.units[i],
                           split ? split->units.items[i] : NULL);
    for (size_t i = 0; needs_weights && i < recipe->weights.count; i++)
        found &= find_part(builder, recipe->weights.items[i].key, &builder->parts.weights[i],
                           split ? split->weights.items[i] : NULL);
    timeline_mark(&builder->timeline, "look up");
    return found;
}

/* Recipes */

static bool recall_recipe(Builder *builder, Hash key) {
    Piece file;
    if (!store_find(builder->store, key, &file))
        return false;
    builder->recipe = recipe_read(builder->command->diagnostics, file.path);
    return find_parts(builder);
}

static void make_recipe(Builder *builder, Hash key) {
    Command *command = builder->command;
    timeline_mark(&builder->timeline, "look up");
    builder->plan = pipeline_run(builder->request, &builder->timeline);
    builder->recipe = builder->plan->split->recipe;
    const char *path =
        text_format(command->arena, "%s/%s", builder->folder, key_name(command->arena, key, RECIPE_SUFFIX));
    recipe_write(command->diagnostics, builder->recipe, path);
    Hash digest;
    if (file_digest(path, &digest))
        store_adopt(builder->store, ROW_RECIPE, key, path, digest);
}

/* Outputs */

static Output *stage(const Builder *builder, const char *path, Pieces pieces) {
    output_remove_abandoned(builder->command->arena, path);
    Output *output = output_open(builder->command->diagnostics, path);
    output_pieces(output, &pieces);
    return output;
}

static void publish(const Builder *builder, Output *output, Hash contents) {
    if (!output)
        return;
    output_commit(output);
    store_vouch(builder->store, output->path, contents);
}

/* Everything is written before anything is replaced, so a failure leaves the previous library whole. */
static void write_outputs(Builder *builder, bool with_header) {
    Command *command = builder->command;
    const Recipe *recipe = builder->recipe;
    const char *folder = path_folder(command->arena, builder->library);
    const char *header_path = request_header(builder->request, builder->library);
    Output *library = NULL, *weights = NULL, *header = NULL;
    if (builder->linked) {
        folder_create(folder);
        library = stage(builder, builder->library,
                        link_library(command->diagnostics, recipe, &builder->parts, builder->library, builder->folder));
    }
    if (builder->wrote_weights)
        weights = stage(builder, weights_path(builder), link_weights(command->arena, recipe, &builder->parts));
    if (with_header && !file_holds(header_path, recipe->header))
        header = stage(builder, header_path, member_of(command->arena, "", recipe->header).contents);
    publish(builder, weights, recipe->weights_hash);
    publish(builder, library, library_identity(builder));
    if (header)
        output_commit(header);
    timeline_mark(&builder->timeline, "link");
}

static void build(void *state) {
    Builder *builder = state;
    Request *request = builder->request;
    request->params =
        params_open(builder->command->diagnostics, &builder->command->options[OPTION_PARAMS], builder->store);
    timeline_mark(&builder->timeline, "hash");
    Hash key = request_hash(request);
    if (!recall_recipe(builder, key)) {
        clear_folder(builder);
        make_recipe(builder, key);
        if (!find_parts(builder))
            builder_execute(builder);
    }
    write_outputs(builder, !builder->is_temporary);
    builder_record(builder);
}

static uint64_t folder_size(const Builder *builder) {
    Arena *arena = builder->command->arena;
    Strings names = folder_list(arena, builder->folder);
    uint64_t size = 0;
    LIST_FOR_EACH (name, &names)
        size += file_stamp(text_format(arena, "%s/%s", builder->folder, *name)).size;
    return size;
}

const Builder *builder_run(Command *command, const char *const *files, size_t file_count, const char *path) {
    Builder *builder = ARENA_NEW(command->arena, Builder, 1);
    *builder = (Builder){command, .timeline = timeline_start(command->arena), .is_temporary = !path};
    command_count(command, OPTION_JOBS, 1);
    builder->request = request_create(command, files, file_count, path ? path : OWN_LIBRARY);
    const char *chosen = command_option(command, OPTION_FOLDER);
    builder->store =
        store_open(command->diagnostics, chosen ? text_format(command->arena, "%s/tenon-store", chosen) : NULL);
    open_folder(builder, path);
    timeline_mark(&builder->timeline, "start");

    /* What a failed build has compiled is kept too. */
    bool built = diagnostics_protect(command->diagnostics, build, builder);
    if (!chosen)
        store_count_folder(builder->store, builder->folder_key, folder_size(builder));
    store_commit(builder->store);
    if (!built) {
        builder_close(builder);
        diagnostics_stop(command->diagnostics);
    }
    return builder;
}

void builder_close(const Builder *builder) {
    store_close(builder->store);
    close(builder->lock);
}
