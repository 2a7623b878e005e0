/* `tenon build`. */
#include "driver/compile/emit.h"
#include "driver/compile/incremental.h"

#include <string.h>

int command_build(Command *command) {
    const char *output = command_required(command, OPTION_OUTPUT);
    if (command_option(command, OPTION_LINK_TO) && !command_option(command, OPTION_STAMP))
        command_misused(command, "--link-to finishes a build with --stamp, and needs that option too");
    if (command_option(command, OPTION_STAMP) && command_option(command, OPTION_EMIT))
        command_misused(command, "--stamp stands for a library, which --emit does not write");
    if (command_option(command, OPTION_FILL) && !command_option(command, OPTION_HOLLOW))
        command_misused(command, "--fill finishes a build with --hollow, and needs that option too");
    if (command_option(command, OPTION_HOLLOW) &&
        (!text_ends_with(output, ".a") || command_option(command, OPTION_STAMP)))
        command_misused(command, "--hollow is for a static library, without --stamp");
    const char *emitted = command_option(command, OPTION_EMIT);
    if (emitted && !strcmp(emitted, "weights"))
        emit_weights(command, output);
    else if (emitted)
        emit_text(command, output);
    else
        build_close(build_run(command, command->operands.items, command->operands.count, request_library(command)));
    return EXIT_SUCCESS;
}
