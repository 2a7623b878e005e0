/* What the subcommands that only look at scripts share. */
#ifndef TENON_DRIVER_COMMANDS_INSPECT_H
#define TENON_DRIVER_COMMANDS_INSPECT_H

#include "core/script/read.h"
#include "driver/command.h"

/* Reads the script that an operand names. */
static inline Script inspect_operand(Command *command, size_t operand) {
    ScriptInput input = script_input(command->arena, command->operands.items[operand]);
    return script_read(command->context, &(ScriptRequest){.inputs = &input, .input_count = 1, .inspecting = true});
}

#endif
