/* `tenon diff`: structural equality, and the first difference. */
#include "core/ir/print.h"
#include "core/ir/structure.h"
#include "core/ir/tensor.h"
#include "core/script/print.h"
#include "driver/commands/inspect.h"

#include <stdio.h>
#include <string.h>

enum { LINE_LIMIT = 200 };

static const char *describe(Context *context, Node *node) {
    if (!node)
        return "nothing";
    switch (node->kind) {
    case NODE_DEFINITION: return "this function";
    case NODE_CONSTANT:
        return text_format(context->arena, "%s whose bytes hash to %.8s", node_text(context, node),
                           hash_digits(node->value.tensor->hash).text);
    case NODE_INTEGER:
    case NODE_FLOAT:
    case NODE_VARIABLE:
    case NODE_BUFFER:
        return dtype_is_void(node->dtype)
                   ? node_text(context, node)
                   : text_format(context->arena, "%s (%s)", node_text(context, node), dtype_name(node->dtype).text);
    case NODE_ITERATOR:
    case NODE_MATCH_BUFFER: return node_text(context, node->operands[MATCH_TARGET]);
    default: return node_kind_is_shared(node->kind) ? node_text(context, node) : script_heading(context, node);
    }
}

static void print_side(Command *command, const Difference *difference, int side) {
    Position position = diagnostics_position(command->diagnostics, difference->locations[side]);
    const char *text = describe(command->context, difference->nodes[side]);
    if (position.path)
        printf("%s:%u:%u: ", position.path, position.line, position.column);
    else
        printf("%s: ", command->operands.items[side]);
    printf("%.*s%s\n", LINE_LIMIT, text, strlen(text) > LINE_LIMIT ? "..." : "");
}

int command_diff(Command *command) {
    Script first = inspect_operand(command, 0), second = inspect_operand(command, 1);
    const Difference *difference =
        structure_compare(command->context, first.module, second.module, first.bare || second.bare);
    if (!difference)
        return EXIT_SUCCESS;
    if (difference->function)
        printf("The first difference is in '%s':\n", difference->function);
    else
        printf("The modules' attributes differ:\n");
    print_side(command, difference, 0);
    print_side(command, difference, 1);
    return EXIT_FAILURE;
}
