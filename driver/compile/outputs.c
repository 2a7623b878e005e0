/* A build's outputs: which of them are stale, what they may replace, and how they are put in place. Everything is
 * written before anything is replaced, so a failure leaves the previous library whole. */
#include "core/support/reuse.h"
#include "driver/claim.h"
#include "driver/compile/incremental.h"

#include <string.h>
#include <sys/stat.h>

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

void build_check_outputs(Build *build) {
    build->identity = link_identity(build->command->diagnostics, build->recipe, build->library);
    if (command_option(build->command, OPTION_HOLLOW))
        build->identity = hash_combine(build->identity, hash_string("hollow"));
    build->library_is_stale = library_is_stale(build);
    build->weights_are_stale = weights_file_is_stale(build);
}

const char *build_library_to_fill(const Build *build) {
    return link_embeds_large_weights(build->recipe) ? command_option(build->command, OPTION_FILL) : NULL;
}

static const char *header_path(const Build *build) {
    return build->is_temporary ? NULL : request_header(build->request, build->library);
}

/* A library that is up to date is not written, and one in the work folder is Tenon's, even if it is damaged. */
static ClaimKind library_claim(const Build *build) {
    if (!build->library_is_stale || build->is_temporary)
        return CLAIM_ANY;
    return command_option(build->command, OPTION_LINK_TO) ? CLAIM_LINKED : CLAIM_LIBRARY;
}

void build_claim_outputs(const Build *build) {
    Command *command = build->command;
    claim_output(command, build->linked, library_claim(build));
    claim_output(command, build_library_to_fill(build),
                 CLAIM_ANY); /* Filling it fails unless it has room for weights. */
    claim_output(command, command_option(command, OPTION_STAMP), CLAIM_STAMP);
    claim_output(command, header_path(build), CLAIM_HEADER);
    claim_output(command, weights_path(build), CLAIM_WEIGHTS);
    claim_output(command, build_path(build, RECORD_FILE), CLAIM_ANY);
    claim_output(command, build_path(build, SCRIPTS_FILE), CLAIM_ANY);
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

static Pieces link_pieces(const Build *build) {
    Diagnostics *diagnostics = build->command->diagnostics;
    if (command_option(build->command, OPTION_HOLLOW))
        return link_hollow(diagnostics, build->recipe, &build->parts);
    return link_library(diagnostics, build->recipe, &build->parts, build->library, build->folder);
}

/* Files under temporary names. Each is NULL if it is not written. */
typedef struct {
    Output *stamp, *library, *weights, *header;
    Pieces linked; /* The library's contents. */
} StagedOutputs;

/* The stamp is written first, so that a library which is made from it is not older. */
static StagedOutputs stage_outputs(const Build *build) {
    Command *command = build->command;
    const Recipe *recipe = build->recipe;
    StagedOutputs staged = {0};
    Hash contents = recipe_weights_contents(recipe);
    if (command_option(command, OPTION_STAMP))
        staged.stamp = stage(build, command_option(command, OPTION_STAMP), stamp_contents(build), NULL);
    if (build->linked && build->library_is_stale) {
        staged.linked = link_pieces(build);
        staged.library = stage(build, build->linked, staged.linked, &build->identity);
    }
    if (build->weights_are_stale)
        staged.weights =
            stage(build, weights_path(build), link_weights(command->arena, recipe, &build->parts), &contents);
    if (header_path(build))
        staged.header = stage(build, header_path(build), pieces_of(command->arena, recipe->header), NULL);
    return staged;
}

static void commit_outputs(const Build *build, const StagedOutputs *staged) {
    if (staged->stamp)
        output_commit(staged->stamp);
    if (staged->weights)
        store_publish(build->store, staged->weights, recipe_weights_contents(build->recipe));
    if (staged->library)
        store_publish(build->store, staged->library, build->identity);
    if (staged->header)
        output_commit(staged->header);
}

void build_write_outputs(const Build *build) {
    StagedOutputs staged = stage_outputs(build);
    commit_outputs(build, &staged);
    if (staged.library && link_embeds_large_weights(build->recipe) && !command_option(build->command, OPTION_HOLLOW))
        remember_weights(build, build->linked, &staged.linked);
    if (build_library_to_fill(build))
        fill_library(build, build_library_to_fill(build));
}
