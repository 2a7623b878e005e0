/* `tenon check`: reads scripts and infers their types. */
#include "core/script/read.h"
#include "driver/command.h"

int command_check(Command *command) {
    size_t count = command->operands.count;
    ScriptInput *inputs = ARENA_NEW(command->arena, ScriptInput, count);
    for (size_t i = 0; i < count; i++)
        inputs[i] = script_input(command->arena, command->operands.items[i]);
    script_check(command->context, &(ScriptRequest){.inputs = inputs, .input_count = count, .inspecting = true});
    return EXIT_SUCCESS;
}
