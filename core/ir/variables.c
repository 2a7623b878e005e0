#include "core/ir/variables.h"

#include "core/ir/walk.h"

#include <string.h>

/* A run of operands, each a variable or a LIST that may hold some. */
typedef struct {
    Node *const *items;
    size_t count;
} Places;

static size_t count_lambda_lists(const Node *opaque) {
    return !strcmp(opaque->value.text, "comm_reducer") ? 2 : !strcmp(opaque->value.text, "index_map") ? 1 : 0;
}

static Places binding_places(const Node *node) {
    switch (node->kind) {
    case NODE_LET:
    case NODE_BIND:
    case NODE_MATCH_CAST:
    case NODE_ITERATOR: return (Places){node->operands, 1};
    case NODE_FOR: return (Places){&node->operands[FOR_VARIABLE], 1};
    case NODE_REDUCE: return (Places){&node->operands[REDUCE_AXES], 1};
    case NODE_STAGE: return (Places){&node->operands[STAGE_AXES], 1};
    case NODE_INVOKE: return (Places){&node->operands[INVOKE_OUTPUTS], 1};
    case NODE_LOOP: return (Places){&node->operands[LOOP_VARIABLES], 1};
    case NODE_PRIM_FUNC:
    case NODE_FUNCTION: return (Places){&node->operands[FUNCTION_PARAMETERS], 1};
    case NODE_ALLOCATE:
        return (Places){&node->operands[ALLOCATE_BUFFER]->operands[BUFFER_DATA], 1}; /* Set by lowering. */
    case NODE_OPAQUE: return (Places){node->operands, count_lambda_lists(node)};
    default: return (Places){0};
    }
}

static void for_each_variable(Places places, void (*take)(void *state, Node *variable), void *state) {
    for (size_t i = 0; i < places.count; i++) {
        Node *item = places.items[i];
        if (node_is(item, NODE_LIST))
            for_each_variable((Places){item->operands, item->count}, take, state);
        else if (node_is(item, NODE_VARIABLE))
            take(state, item);
    }
}

static void add_to_set(void *set, Node *variable) {
    map_put(set, variable, variable);
}

void node_note_bound(Map *bound, const Node *node) {
    for_each_variable(binding_places(node), add_to_set, bound);
}

typedef struct {
    Map bound;
    NodeList found;
} FreeVariableSearch;

static void add_to_found(void *state, Node *variable) {
    FreeVariableSearch *census = state;
    LIST_PUSH(census->bound.arena, &census->found, variable);
}

static WalkStep find_bound(void *census, Node *node) {
    for_each_variable(binding_places(node), add_to_found, census);
    return node->variables ? WALK_CONTINUE : WALK_PRUNE;
}

NodeList node_bound_variables(Context *context, Node *root) {
    FreeVariableSearch census = {.bound.arena = context->arena};
    node_walk(context, root, find_bound, &census);
    return census.found;
}

static WalkStep find_free(void *state, Node *node) {
    FreeVariableSearch *census = state;
    node_note_bound(&census->bound, node);
    if (node->kind == NODE_VARIABLE && !map_get(&census->bound, node))
        add_to_found(census, node);
    return node->variables && node->kind != NODE_VARIABLE ? WALK_CONTINUE : WALK_PRUNE;
}

NodeList node_free_variables(Context *context, Node *root) {
    FreeVariableSearch census = {.bound.arena = context->arena};
    node_walk(context, root, find_free, &census);
    return census.found;
}
