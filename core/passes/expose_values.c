/* Makes a function return its intermediate tensors too, for `tenon run --dump`. */
#include "core/passes/module.h"
#include "core/passes/passes.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/support/spelling.h"

typedef struct {
    ModuleEditor editor;
    Node *entry;
    const char *const *names;
    size_t count;
    NodeList *exposed;
    Node *copy; /* The GLOBAL of the entry as it was, which calls inside the module go to. */
} Exposer;

/* A name that is bound again means its last value. A weight can be asked for by name, but is not among `variables`. */
static void find_tensors(Context *context, const Node *statement, NodeList *variables, Map *by_name) {
    if (statement->kind == NODE_SEQUENCE || statement->kind == NODE_DATAFLOW)
        NODE_FOR_EACH (inner, statement)
            find_tensors(context, *inner, variables, by_name);
    if (statement->kind != NODE_BIND && statement->kind != NODE_MATCH_CAST)
        return;
    Node *variable = statement->operands[BIND_VARIABLE];
    if (variable->name && type_of(context, variable)->kind == NODE_TENSOR_TYPE) {
        bool is_weight = statement->kind == NODE_MATCH_CAST && statement->operands[BIND_VALUE]->kind == NODE_CONSTANT;
        if (!is_weight)
            LIST_PUSH(context->arena, variables, variable);
        map_put_string(by_name, variable->name, variable);
    }
}

static _Noreturn void fail_unknown(const Exposer *exposer, const char *name, const NodeList *variables) {
    Context *context = exposer->editor.context;
    Suggestion suggestion = {.wanted = name};
    LIST_FOR_EACH (variable, variables)
        suggestion_consider(&suggestion, (*variable)->name);
    CONTEXT_FAIL(context, "--dump names '%s', but '%s' binds no tensor of that name outside its branches%s", name,
                 exposer->entry->value.text, suggestion_text(context->arena, &suggestion));
}

static Node *expose_in(const Exposer *exposer, Node *function) {
    Context *context = exposer->editor.context;
    Node *body = function->operands[FUNCTION_BODY];
    NodeList variables = {0}, *exposed = exposer->exposed;
    Map by_name = {.arena = context->arena};
    find_tensors(context, body->operands[BODY_STATEMENTS], &variables, &by_name);
    LIST_FOR_EACH (variable, &variables)
        if (!exposer->count && map_get_string(&by_name, (*variable)->name) == *variable)
            LIST_PUSH(context->arena, exposed, *variable);
    for (size_t i = 0; i < exposer->count; i++) {
        Node *variable = map_get_string(&by_name, exposer->names[i]);
        if (!variable)
            fail_unknown(exposer, exposer->names[i], &variables);
        LIST_PUSH(context->arena, exposed, variable);
    }
    Node *result = node_join(context, make_node(context, NODE_TUPLE, NULL, 0), &body->operands[BODY_RESULT], 1,
                             LIST_ITEMS(exposed));
    function = node_with(context, function, FUNCTION_BODY, node_with(context, body, BODY_RESULT, result));
    return node_with(context, function, FUNCTION_RESULT, type_of(context, result));
}

static Node *expose_function(void *state, Node *global, Node *function) {
    Exposer *exposer = state;
    Context *context = exposer->editor.context;
    function = node_replace(context, function, exposer->entry, exposer->copy);
    if (global != exposer->entry)
        return function;
    editor_define(&exposer->editor, exposer->copy, private_copy(context, function));
    return expose_in(exposer, function);
}

Node *expose_values(Context *context, Node *module, const char *entry, const char *const *names, size_t count,
                    NodeList *exposed) {
    Exposer exposer = {
        editor_open(context, module), make_named(context, NODE_GLOBAL, entry), names, count, exposed, NULL};
    if (!node_is(map_get(&exposer.editor.functions, exposer.entry), NODE_FUNCTION))
        CONTEXT_FAIL(context, "--dump needs a Relax function, and the script has none called '%s'", entry);
    exposer.copy = editor_new_global(&exposer.editor, entry);
    return editor_rewrite(&exposer.editor, expose_function, &exposer);
}
