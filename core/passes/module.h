/* What passes on modules share: rewriting the Relax functions, adding functions, and small questions. */
#ifndef TENON_CORE_PASSES_MODULE_H
#define TENON_CORE_PASSES_MODULE_H

#include "core/ir/node.h"

typedef struct {
    Context *context;
    Node *module;
    Map functions; /* GLOBAL -> its function as it was, or itself if it is new */
    Map suffixes;  /* wanted GLOBAL -> the last number that was tried after its name */
    NodeList definitions;
} ModuleEditor;

ModuleEditor editor_open(Context *context, Node *module);

/* A GLOBAL that the module does not have: the name, with a number after it if need be. */
Node *editor_new_global(ModuleEditor *editor, const char *name);
void editor_define(ModuleEditor *editor, Node *global, Node *function);

/* The module with each Relax function rewritten, each after the functions that were defined meanwhile. */
Node *editor_rewrite(ModuleEditor *editor, Node *(*rewrite)(void *state, Node *global, Node *function), void *state);

/* Whether it is a Relax function that the library exports. */
bool is_public_function(const Node *function);

/* The same function, but private. */
Node *private_copy(Context *context, const Node *function);

/* A condition that holds if the value lies within the variable's bounds. */
Node *within_bounds(Context *context, Node *value, const Node *variable);

/* Whether a value is an APPLY of the operator with that name. */
bool calls_operator(const Node *value, const char *name);

/* A node of the model's kind and value, whose operands are the first nodes and then the second. */
Node *node_join(Context *context, const Node *model, Node *const *first, size_t first_count, Node *const *second,
                size_t second_count);

#endif
