/* Which of a script's variables a type may mention, and where. core/relax/types holds the relations themselves. */
#include "core/script/relax/relax.h"

typedef struct {
    Reader *reader;
    const Body *body;
    const Function *callee;
} Viewpoint;

static bool has_value(const void *reader, const Node *variable) {
    const Size *size = size_find((Reader *)reader, variable);
    return !size || size->bound;
}

VariableSet relax_valued(Reader *reader) {
    return (VariableSet){has_value, reader};
}

static bool is_outside(const void *state, const Node *variable) {
    const Viewpoint *view = state;
    const Size *size = size_find(view->reader, variable);
    if (size)
        return size->bound && (!view->body || size->body != view->body);
    return !view->body || variable->serial < view->body->first_serial;
}

Node *type_outside(Reader *reader, Node *type, const Body *body) {
    return type_within(reader->context, type, (VariableSet){is_outside, &(Viewpoint){reader, .body = body}});
}

static void bind_size(void *state, Node *variable, Node *value) {
    const Viewpoint *view = state;
    (void)value;
    size_bind(view->reader, variable, (Body *)view->body);
}

void type_bind_sizes(Reader *reader, Node *type, Body *body) {
    type_match_sizes(type, NULL, bind_size, &(Viewpoint){reader, .body = body});
}

static bool is_callees_own(const void *state, const Node *variable) {
    const Viewpoint *view = state;
    const Size *size = size_find(view->reader, variable);
    if (!view->callee)
        return size && !size->bound;
    if (size || !view->callee->outer)
        return !size || size->owner == view->callee;
    return node_list_has(&view->callee->parameters, variable);
}

Node *type_of_script_call(Reader *reader, const Function *function, const NodeList *parameters,
                          const NodeList *arguments, Node *result) {
    Callee callee = {function ? function->name : NULL,
                     *parameters,
                     result,
                     {is_callees_own, &(Viewpoint){reader, .callee = function}},
                     function && function->dialect == DIALECT_TIR};
    return type_of_call(reader->context, &callee, LIST_ITEMS(arguments));
}
