/* `tenon build`. */
#include "driver/compile/emit.h"
#include "driver/compile/incremental.h"

int command_build(Command *command) {
    const char *output = command_required(command, OPTION_OUTPUT);
    if (command_option(command, OPTION_EMIT))
        emit_text(command, output);
    else
        build_close(build_run(command, command->operands.items, command->operands.count, request_library(command)));
    return EXIT_SUCCESS;
}
