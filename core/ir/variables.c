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
    bool enters_bounds; /* Of the variables that are bound. */
} VariableSearch;

static void add_to_found(void *state, Node *variable) {
    VariableSearch *search = state;
    LIST_PUSH(search->bound.arena, &search->found, variable);
}

static WalkStep find_bound(void *search, Node *node) {
    for_each_variable(binding_places(node), add_to_found, search);
    return node->variables ? WALK_CONTINUE : WALK_PRUNE;
}

NodeList node_bound_variables(Context *context, Node *root) {
    VariableSearch search = {.bound.arena = context->arena};
    node_walk(context, root, find_bound, &search);
    return search.found;
}

static WalkStep find_free(void *state, Node *node) {
    VariableSearch *search = state;
    node_note_bound(&search->bound, node);
    if (node->kind != NODE_VARIABLE)
        return node->variables ? WALK_CONTINUE : WALK_PRUNE;
    bool is_bound = map_get(&search->bound, node);
    if (!is_bound)
        add_to_found(search, node);
    return is_bound && search->enters_bounds ? WALK_CONTINUE : WALK_PRUNE;
}

static NodeList list_free(Context *context, Node *root, bool enters_bounds) {
    VariableSearch search = {.bound.arena = context->arena, .enters_bounds = enters_bounds};
    node_walk(context, root, find_free, &search);
    return search.found;
}

NodeList node_free_variables(Context *context, Node *root) {
    return list_free(context, root, false);
}

NodeList node_free_variables_with_extents(Context *context, Node *root) {
    return list_free(context, root, true);
}
