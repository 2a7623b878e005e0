/* `tenon check`: reads scripts and models, and infers their types. */
#include "driver/compile/sources.h"

int command_check(Command *command) {
    sources_check(sources_open(command, LIST_ITEMS(&command->operands)));
    return EXIT_SUCCESS;
}
