/* `tenon hash`: the structural hash of each function. */
#include "core/ir/structure.h"
#include "driver/commands/inspect.h"

#include <stdio.h>

int command_hash(Command *command) {
    Node *module = inspect_operand(command, 0).module;
    const Hash *hash = structure_hashes(command->context, module);
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS])
        printf("%s %s\n", hash_digits(*hash++).text, (*definition)->operands[DEFINITION_GLOBAL]->value.text);
    return EXIT_SUCCESS;
}
