#include "core/passes/module.h"

#include "core/ir/notation.h"

#include <string.h>

ModuleEditor editor_open(Context *context, Node *module) {
    ModuleEditor editor = {context, module, {.arena = context->arena}, {.arena = context->arena}, {0}};
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS])
        map_put(&editor.functions, (*definition)->operands[DEFINITION_GLOBAL],
                (*definition)->operands[DEFINITION_FUNCTION]);
    return editor;
}

Node *editor_new_global(ModuleEditor *editor, const char *name) {
    Context *context = editor->context;
    Node *wanted = make_named(context, NODE_GLOBAL, name), *global = wanted;
    size_t *suffix = map_get(&editor->suffixes, wanted);
    if (!suffix)
        map_put(&editor->suffixes, wanted, suffix = ARENA_NEW(context->arena, size_t, 1));
    while (map_get(&editor->functions, global))
        global = make_named(context, NODE_GLOBAL, text_format(context->arena, "%s%zu", name, ++*suffix));
    map_put(&editor->functions, global, global);
    return global;
}

void editor_define(ModuleEditor *editor, Node *global, Node *function) {
    editor->context->location = function->location;
    LIST_PUSH(editor->context->arena, &editor->definitions, MAKE(editor->context, NODE_DEFINITION, global, function));
}

Node *editor_rewrite(ModuleEditor *editor, Node *(*rewrite)(void *state, Node *global, Node *function), void *state) {
    Context *context = editor->context;
    NODE_FOR_EACH (definition, editor->module->operands[MODULE_DEFINITIONS]) {
        Node *function = (*definition)->operands[DEFINITION_FUNCTION];
        context->location = function->location;
        if (function->kind == NODE_FUNCTION)
            function = rewrite(state, (*definition)->operands[DEFINITION_GLOBAL], function);
        LIST_PUSH(context->arena, &editor->definitions, node_with(context, *definition, DEFINITION_FUNCTION, function));
    }
    context->location = NO_LOCATION;
    return node_with(context, editor->module, MODULE_DEFINITIONS, make_list(context, LIST_ITEMS(&editor->definitions)));
}

bool is_public_function(const Node *function) {
    return function->kind == NODE_FUNCTION && !(function->value.integer & FUNCTION_PRIVATE);
}

Node *private_copy(Context *context, const Node *function) {
    Node model = *function;
    model.value.integer |= FUNCTION_PRIVATE;
    return node_rebuild(context, &model, function->operands, function->count);
}

Node *within_bounds(Context *context, Node *value, const Node *variable) {
    Node *low = variable->operands[VARIABLE_LOW], *end = variable->operands[VARIABLE_END];
    Node *condition = make_bool(context, true);
    if (low)
        condition = AT_MOST(CAST(value->dtype, low), value);
    if (end)
        condition = AND(condition, LESS(value, CAST(value->dtype, end)));
    return condition;
}

bool calls_operator(const Node *value, const char *name) {
    const Node *callee = value->kind == NODE_APPLY ? value->operands[APPLY_CALLEE] : NULL;
    return node_is(callee, NODE_OPERATOR) && !strcmp(callee->value.text, name);
}

Node *node_join(Context *context, const Node *model, Node *const *first, size_t first_count, Node *const *second,
                size_t second_count) {
    Node **items = ARENA_NEW(context->arena, Node *, first_count + second_count);
    for (size_t i = 0; i < first_count + second_count; i++)
        items[i] = i < first_count ? first[i] : second[i - first_count];
    return node_rebuild(context, model, items, first_count + second_count);
}
