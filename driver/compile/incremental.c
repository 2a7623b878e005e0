/* A build looks for its work in the store at each level, and goes one level deeper only for what is missing:
 *
 *     the request's hash    finds the recipe      or else the pipeline runs
 *     the recipe's hash     finds the library     or else it is linked again
 *     a unit's key          finds its object      or else it is compiled
 *     a weight's key        finds its bytes       or else they are folded and packed
 *
 * Each key covers all that its product depends on, so the outputs are the same whatever the store held. */
#include "driver/compile/incremental.h"

#include "driver/progress.h"
#include "driver/startup.h"
#include "driver/toolchain.h"

#include <unistd.h>

/* False if any is missing. With a plan, the tasks of those are listed; without one, `tasks` is NULL. */
static bool find_all(Build *build, const Hash *keys, size_t count, Piece *parts, const Tasks *tasks) {
    bool found = true;
    store_find(build->store, keys, count, parts);
    for (size_t i = 0; i < count; i++) {
        found &= parts[i].path != NULL;
        if (tasks && !parts[i].path)
            LIST_PUSH(build->command->arena, &build->missing, tasks->items[i]);
    }
    return found;
}

static bool find_units(Build *build) {
    size_t count = build->recipe->units.count;
    Hash *keys = ARENA_NEW(build->command->arena, Hash, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = build->recipe->units.items[i].key;
    return find_all(build, keys, count, build->parts.units, build->plan ? &build->plan->split->units : NULL);
}

static bool find_weights(Build *build) {
    size_t count = build->recipe->weights.count;
    Hash *keys = ARENA_NEW(build->command->arena, Hash, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = build->recipe->weights.items[i].key;
    return find_all(build, keys, count, build->parts.weights, build->plan ? &build->plan->split->weights : NULL);
}

/* Decides which outputs are stale, and looks for their parts. False if any is missing. */
static bool find_parts(Build *build) {
    const Recipe *recipe = build->recipe;
    build->parts = parts_create(build->command->arena, recipe);
    build_check_outputs(build);
    Piece block = previous_find(&build->previous, recipe_weights_contents(recipe), recipe->weights_bytes);
    if (link_embeds_large_weights(recipe))
        build->parts.block = block;
    bool embeds_weights = *recipe->weights_symbol && (build->library_is_stale || build_library_to_fill(build));
    bool needs_weights = build->weights_are_stale || (embeds_weights && !build->parts.block.path);
    bool has_units = !build->library_is_stale || find_units(build), has_weights = !needs_weights || find_weights(build);
    timeline_mark(&build->timeline, "look up");
    return has_units && has_weights;
}

/* True if the store has the recipe, and all that the stale outputs need. */
static bool recall_recipe(Build *build, Hash key) {
    Piece file;
    store_find(build->store, &key, 1, &file);
    if (!file.path)
        return false;
    build->recipe = recipe_read(build->command->diagnostics, file.path);
    return find_parts(build);
}

static void make_recipe(Build *build, Hash key) {
    Command *command = build->command;
    timeline_mark(&build->timeline, "look up");
    startup_rehearse(build->request->targets.items);
    progress_show("planning", build->request->sources->first_path);
    build->plan = pipeline_run(build->request, &build->timeline);
    pipeline_add_entries(build->plan, build->request, build->store);
    timeline_mark(&build->timeline, "manifest");
    progress_clear();
    build->recipe = build->plan->split->recipe;
    const char *path = build_path(build, key_name(command->arena, key, RECIPE_SUFFIX));
    recipe_write(command->diagnostics, build->recipe, path);
    Hash digest;
    if (file_digest(path, &digest))
        store_adopt(build->store, ROW_RECIPE, key, path, digest);
}

static void bring_up_to_date(void *state) {
    Build *build = state;
    Request *request = build->request;
    sources_weigh(request->sources, build->store);
    timeline_mark(&build->timeline, "hash");
    Hash key = request_hash(request);
    bool has_parts = recall_recipe(build, key);
    if (!has_parts) {
        build_clear_folder(build);
        make_recipe(build, key);
        has_parts = find_parts(build);
    }
    build_claim_outputs(build);
    if (!has_parts)
        build_execute(build);
    bool links = build->library_is_stale || build->weights_are_stale;
    if (links)
        progress_show("linking", build->request->library);
    build_write_outputs(build);
    timeline_mark(&build->timeline, "link");
    if (links)
        progress_clear();
    bool only_finishes = command_option(build->command, OPTION_LINK_TO) || command_option(build->command, OPTION_FILL);
    if (!only_finishes) /* The record is of the run that compiled. */
        build_record(build);
}

const Build *build_run(Command *command, const char *const *files, size_t file_count, const char *path) {
    Build *build = ARENA_NEW(command->arena, Build, 1);
    *build = (Build){command, .timeline = timeline_start(command->arena), .is_temporary = !path};
    command_count(command, OPTION_JOBS, 1); /* A bad count is refused even if there is nothing to run. */
    const char *own = command_option(command, OPTION_EMULATOR) ? OWN_ARCHIVE : OWN_LIBRARY;
    build->request = request_create(command, files, file_count, path ? path : own);
    if (build->request->compiler) /* Steps run in the work folder. */
        build->request->compiler = compiler_anchor(command->diagnostics, build->request->compiler);
    const char *chosen = command_option(command, OPTION_FOLDER);
    build->store = store_open(command->diagnostics, chosen ? path_join(command->arena, chosen, "tenon-store") : NULL);
    build_open_folder(build, path);
    timeline_mark(&build->timeline, "start");

    /* What a failed build has compiled is kept too. */
    bool built = diagnostics_protect(command->diagnostics, bring_up_to_date, build);
    if (!chosen)
        store_count_folder(build->store, build->folder_key, build_folder_size(build));
    store_commit(build->store);
    if (!built) {
        progress_clear();
        build_close(build);
        diagnostics_stop(command->diagnostics);
    }
    return build;
}

void build_close(const Build *build) {
    store_close(build->store);
    close(build->lock);
}
