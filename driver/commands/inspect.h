/* What the subcommands that only look at scripts share. */
#ifndef TENON_DRIVER_COMMANDS_INSPECT_H
#define TENON_DRIVER_COMMANDS_INSPECT_H

#include "driver/compile/sources.h"

/* Reads the script or the model that an operand names. */
static inline Script inspect_operand(Command *command, size_t operand) {
    return sources_inspect(sources_open(command, &command->operands.items[operand], 1));
}

#endif
