/* `tenon link`: the end of a build whose steps another build system runs. */
#include "driver/link/link.h"
#include "driver/claim.h"
#include "driver/compile/request.h"
#include "graphgen/task.h"

static Piece find_part(Command *command, const Map *members, Hash key, const char *suffix) {
    const char *name = key_name(command->arena, key, suffix);
    const Member *member = map_get_string(members, name);
    if (!member)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "no input holds %s; pass the result of every codegen and pack step", name);
    return member->contents.items[0];
}

static Parts read_parts(Command *command, const Recipe *recipe, bool needs_weights) {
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
    for (size_t i = 0; needs_weights && i < recipe->weights.count; i++)
        parts.weights[i] = find_part(command, &members, recipe->weights.items[i].key, WEIGHT_SUFFIX);
    return parts;
}

/* A build system needs its output even if there are no weights, so the file is then empty. */
static void link_weights_alone(Command *command, Recipe *recipe, const char *path) {
    recipe->units.count = 0;
    Parts parts = read_parts(command, recipe, true);
    claim_output(command, path, CLAIM_WEIGHTS);
    Pieces weights = recipe->weights.count ? link_weights(command->arena, recipe, &parts) : (Pieces){0};
    file_write_pieces(command->diagnostics, path, &weights);
}

static void link_whole(Command *command, const Recipe *recipe) {
    const char *path = request_library(command);
    if (!recipe->units.count && !recipe->header.size)
        command_misused(command, "%s has only weights, so -o must name a .weights file", command->operands.items[0]);
    if (recipe->is_shared != is_shared_library(path))
        command_misused(command, "%s was split for a %s library", command->operands.items[0],
                        recipe->is_shared ? "shared" : "static");
    bool skips_weights = command_option(command, OPTION_CODE_ONLY) && *recipe->weights_file;
    Parts parts = read_parts(command, recipe, !skips_weights);
    const char *weights_path = skips_weights ? NULL : link_weights_path(command->arena, recipe, path);
    claim_output(command, path, CLAIM_LIBRARY);
    claim_output(command, weights_path, CLAIM_WEIGHTS);
    Pieces library = link_library(command->diagnostics, recipe, &parts, path, path_folder(command->arena, path));
    if (weights_path) {
        Pieces weights = link_weights(command->arena, recipe, &parts);
        file_write_pieces(command->diagnostics, weights_path, &weights);
    }
    file_write_pieces(command->diagnostics, path, &library);
}

int command_link(Command *command) {
    const char *path = command_required(command, OPTION_OUTPUT);
    Recipe *recipe = recipe_read(command->diagnostics, command->operands.items[0]);
    if (text_ends_with(path, ".weights"))
        link_weights_alone(command, recipe, path);
    else
        link_whole(command, recipe);
    return EXIT_SUCCESS;
}
