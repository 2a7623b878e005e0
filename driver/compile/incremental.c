#include "driver/compile/incremental.h"

#include "core/support/reuse.h"
#include "driver/claim.h"
#include "driver/progress.h"
#include "driver/startup.h"
#include "driver/toolchain.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_LIBRARY "libmodel.so"
#define OWN_ARCHIVE "libmodel.a" /* For an emulator. */
#define OWN_FILE_PREFIX "tenon-"
#define PREVIOUS_FILE "tenon.previous"
#define LOCK_FILE "tenon.lock"

/* The work folder */

static const char *in_folder(const Build *build, const char *name) {
    return path_join(build->command->arena, build->folder, name);
}

/* Whether the next build may remove a file of that name. */
static bool is_leftover(const char *name) {
    return task_names_file(name) || text_starts_with(name, SCRATCH_PREFIX);
}

/* A -B folder may hold the user's files too, but none under a name that a build would write or remove. A build makes
 * its lock first, so that is looked for again after the listing. */
static void check_new_folder(const Build *build) {
    static const char *const written[] = {RECORD_FILE, SCRIPTS_FILE, OWN_FILE_PREFIX OWN_LIBRARY,
                                          OWN_FILE_PREFIX OWN_ARCHIVE, PREVIOUS_FILE};
    const char *lock = in_folder(build, LOCK_FILE);
    if (file_exists(lock) || claim_recognizes(build->command, in_folder(build, RECORD_FILE), CLAIM_REPORT))
        return;
    Strings names = folder_list(build->command->arena, build->folder);
    LIST_FOR_EACH (name, &names)
        if ((is_leftover(*name) || text_is_among(*name, written, COUNT_OF(written))) && !file_exists(lock))
            diagnostics_fail(build->command->diagnostics, NO_LOCATION,
                             "%s is in the way, and would be overwritten; give -B a folder of its own",
                             in_folder(build, *name));
}

/* In the store, each user has a folder for each output. */
static void choose_folder(Build *build, const char *path) {
    Command *command = build->command;
    if ((build->folder = command_option(command, OPTION_FOLDER))) {
        folder_create(build->folder);
        check_new_folder(build);
        return;
    }
    const char *subject = path_absolute(command->diagnostics, path ? path : build->request->sources->first_path);
    build->folder_key = hash_string(text_format(command->arena, "work folder of %u for %s", geteuid(), subject));
    build->folder = store_folder(build->store, build->folder_key);
}

static void open_folder(Build *build, const char *path) {
    Command *command = build->command;
    choose_folder(build, path);
    const char *lock = in_folder(build, LOCK_FILE);
    int descriptor = folder_create(build->folder) ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (descriptor < 0)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "cannot write in the work folder %s: %s", build->folder,
                         strerror(errno));
    flock(build->lock = descriptor, LOCK_EX);
    build->library =
        path ? path : in_folder(build, text_format(command->arena, OWN_FILE_PREFIX "%s", build->request->library));
    build->linked = command_option(command, OPTION_STAMP) ? command_option(command, OPTION_LINK_TO) : build->library;
    bool is_linked_by_others = command_option(command, OPTION_STAMP) || command_option(command, OPTION_HOLLOW);
    build->previous = (PreviousLibrary){build->store, command->diagnostics,
                                        is_linked_by_others ? in_folder(build, PREVIOUS_FILE) : build->library,
                                        .is_second_name = is_linked_by_others};
}

static void clear_folder(const Build *build) {
    Strings names = folder_list(build->command->arena, build->folder);
    LIST_FOR_EACH (name, &names)
        if (is_leftover(*name))
            folder_remove(in_folder(build, *name));
}

/* What is in place */

static const char *weights_path(const Build *build) {
    return link_weights_path(build->command->arena, build->recipe, build->library);
}

static bool weights_file_is_stale(const Build *build) {
    return weights_path(build) &&
           !store_trusts(build->store, weights_path(build), recipe_weights_contents(build->recipe));
}

static Pieces stamp_contents(const Build *build) {
    Arena *arena = build->command->arena;
    const char *text = text_format(arena, STAMP_TITLE "%s\n", hash_digits(build->identity).text);
    return pieces_of(arena, (Bytes){text, strlen(text)});
}

static bool library_is_stale(const Build *build) {
    if (build->linked)
        return !store_trusts(build->store, build->linked, build->identity);
    Pieces stamp = stamp_contents(build);
    return !file_holds(build->command->diagnostics, command_option(build->command, OPTION_STAMP), &stamp);
}

static const char *library_to_fill(const Build *build) {
    return link_embeds_large_weights(build->recipe) ? command_option(build->command, OPTION_FILL) : NULL;
}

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
    build->identity = link_identity(build->command->diagnostics, recipe, build->library);
    if (command_option(build->command, OPTION_HOLLOW))
        build->identity = hash_combine(build->identity, hash_string("hollow"));
    build->library_is_stale = library_is_stale(build);
    build->weights_are_stale = weights_file_is_stale(build);
    Piece block = previous_find(&build->previous, recipe_weights_contents(recipe), recipe->weights_bytes);
    if (link_embeds_large_weights(recipe))
        build->parts.block = block;
    bool embeds_weights = *recipe->weights_symbol && (build->library_is_stale || library_to_fill(build));
    bool needs_weights = build->weights_are_stale || (embeds_weights && !build->parts.block.path);
    bool has_units = !build->library_is_stale || find_units(build), has_weights = !needs_weights || find_weights(build);
    timeline_mark(&build->timeline, "look up");
    return has_units && has_weights;
}

/* Recipes */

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
    const char *path = in_folder(build, key_name(command->arena, key, RECIPE_SUFFIX));
    recipe_write(command->diagnostics, build->recipe, path);
    Hash digest;
    if (file_digest(path, &digest))
        store_adopt(build->store, ROW_RECIPE, key, path, digest);
}

/* Outputs */

static const char *header_path(const Build *build) {
    return build->is_temporary ? NULL : request_header(build->request, build->library);
}

/* A library that is up to date is not written, and one in the work folder is Tenon's, even if it is damaged. */
static ClaimKind library_claim(const Build *build) {
    if (!build->library_is_stale || build->is_temporary)
        return CLAIM_ANY;
    return command_option(build->command, OPTION_LINK_TO) ? CLAIM_LINKED : CLAIM_LIBRARY;
}

/* With a recipe, every input has been read and every output is known. */
static void claim_outputs(const Build *build) {
    Command *command = build->command;
    claim_output(command, build->linked, library_claim(build));
    claim_output(command, library_to_fill(build), CLAIM_ANY); /* Filling it fails unless it has room for weights. */
    claim_output(command, command_option(command, OPTION_STAMP), CLAIM_STAMP);
    claim_output(command, header_path(build), CLAIM_HEADER);
    claim_output(command, weights_path(build), CLAIM_WEIGHTS);
    claim_output(command, in_folder(build, RECORD_FILE), CLAIM_ANY);
    claim_output(command, in_folder(build, SCRIPTS_FILE), CLAIM_ANY);
    claim_output(command, command_option(command, OPTION_REPORT), CLAIM_REPORT);
    claim_output(command, command_option(command, OPTION_TRACE), CLAIM_TRACE);
}

static bool pieces_come_from(const Pieces *pieces, const char *path) {
    LIST_FOR_EACH (piece, pieces)
        if (piece->path == path)
            return true;
    return false;
}

/* Writes a file under a temporary name. One that holds these pieces already keeps its time, so that a build around
 * this one links nothing again, and the result is NULL. */
static Output *stage(const Build *build, const char *path, Pieces pieces, const Hash *contents) {
    FileStamp before = file_stamp(path);
    if (file_holds(build->command->diagnostics, path, &pieces)) {
        if (contents)
            store_vouch(build->store, path, before, *contents);
        return NULL;
    }
    folder_create(path_folder(build->command->arena, path));
    output_remove_abandoned(build->command->arena, path);
    Output *output = output_open(build->command->diagnostics, path);
    if (!pieces_come_from(&pieces, build->previous.path)) {
        output_pieces(output, &pieces);
        return output;
    }
    output_reusing(output, &pieces, build->previous.path, build->previous.is_second_name);
    previous_require_unchanged(&build->previous);
    return output;
}

static void remember_weights(const Build *build, const char *path, const Pieces *library) {
    const Recipe *recipe = build->recipe;
    previous_remember(&build->previous, path, recipe_weights_contents(recipe), link_weights_offset(recipe, library));
}

static void fill_library(const Build *build, const char *path) {
    Diagnostics *diagnostics = build->command->diagnostics;
    Pieces filled = link_fill(diagnostics, build->recipe, &build->parts, file_map(diagnostics, path));
    Output *output = stage(build, path, filled, NULL);
    struct stat linked;
    if (!output)
        return;
    if (!stat(path, &linked))
        fchmod(output->descriptor, linked.st_mode & ACCESSPERMS);
    output_commit(output);
    remember_weights(build, path, &filled);
}

/* Everything is written before anything is replaced, so a failure leaves the previous library whole. */
static void write_outputs(Build *build) {
    Command *command = build->command;
    const Recipe *recipe = build->recipe;
    const char *stamp_path = command_option(command, OPTION_STAMP);
    /* The stamp is written first, so that a library which is made from it is not older. */
    Output *stamp = stamp_path ? stage(build, stamp_path, stamp_contents(build), NULL) : NULL;
    Hash contents = recipe_weights_contents(recipe);
    Output *library = NULL, *weights = NULL, *header = NULL;
    Pieces linked = {0};
    bool is_hollow = command_option(command, OPTION_HOLLOW);
    if (build->linked && build->library_is_stale) {
        linked = is_hollow ? link_hollow(command->diagnostics, recipe, &build->parts)
                           : link_library(command->diagnostics, recipe, &build->parts, build->library, build->folder);
        library = stage(build, build->linked, linked, &build->identity);
    }
    if (build->weights_are_stale)
        weights = stage(build, weights_path(build), link_weights(command->arena, recipe, &build->parts), &contents);
    if (header_path(build))
        header = stage(build, header_path(build), pieces_of(command->arena, recipe->header), NULL);
    if (stamp)
        output_commit(stamp);
    if (weights)
        store_publish(build->store, weights, contents);
    if (library)
        store_publish(build->store, library, build->identity);
    if (header)
        output_commit(header);
    if (library && !is_hollow && link_embeds_large_weights(recipe))
        remember_weights(build, build->linked, &linked);
    if (library_to_fill(build))
        fill_library(build, library_to_fill(build));
    timeline_mark(&build->timeline, "link");
}

static void bring_up_to_date(void *state) {
    Build *build = state;
    Request *request = build->request;
    sources_weigh(request->sources, build->store);
    timeline_mark(&build->timeline, "hash");
    Hash key = request_hash(request);
    bool has_parts = recall_recipe(build, key);
    if (!has_parts) {
        clear_folder(build);
        make_recipe(build, key);
        has_parts = find_parts(build);
    }
    claim_outputs(build);
    if (!has_parts)
        build_execute(build);
    bool links = build->library_is_stale || build->weights_are_stale;
    if (links)
        progress_show("linking", build->request->library);
    write_outputs(build);
    if (links)
        progress_clear();
    bool only_finishes = command_option(build->command, OPTION_LINK_TO) || command_option(build->command, OPTION_FILL);
    if (!only_finishes) /* The record is of the run that compiled. */
        build_record(build);
}

static uint64_t folder_size(const Build *build) {
    Strings names = folder_list(build->command->arena, build->folder);
    uint64_t size = 0;
    LIST_FOR_EACH (name, &names)
        size += file_stamp(in_folder(build, *name)).size;
    return size;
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
    open_folder(build, path);
    timeline_mark(&build->timeline, "start");

    /* What a failed build has compiled is kept too. */
    bool built = diagnostics_protect(command->diagnostics, bring_up_to_date, build);
    if (!chosen)
        store_count_folder(build->store, build->folder_key, folder_size(build));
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
