#include "core/plan/kernel.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"

enum { LONGEST_SELECTOR = 8 };

Node *stage_plan(const Node *stage, const char *key) {
    return node_lookup(stage->operands[STAGE_PLAN], key);
}

Node *stage_with_plan(Context *context, Node *stage, const char *key, Node *value) {
    return node_with(context, stage, STAGE_PLAN, make_entry(context, stage->operands[STAGE_PLAN], key, value));
}

Node *stage_reduce(const Node *stage) {
    Node *node = stage_value(stage);
    while (node->summary & HAS_REDUCE && node->kind != NODE_REDUCE) {
        Node *const *operand = node->operands;
        while (!*operand || !((*operand)->summary & HAS_REDUCE))
            operand++;
        node = *operand;
    }
    return node->kind == NODE_REDUCE ? node : NULL;
}

typedef struct {
    Arena *arena;
    NodeList loads;
} LoadSearch;

static WalkStep note_load(void *state, Node *node) {
    LoadSearch *search = state;
    if (node->kind == NODE_LOAD)
        LIST_PUSH(search->arena, &search->loads, node);
    return node->summary & HAS_LOAD ? WALK_CONTINUE : WALK_PRUNE;
}

NodeList loads_in(Context *context, Node *expression) {
    LoadSearch search = {.arena = context->arena};
    node_walk(context, expression, note_load, &search);
    return search.loads;
}

static WalkStep find_selection(void *state, Node *node) {
    const Node *axis = *(const Node **)state;
    if (node->kind == NODE_SELECT && node->operands[0]->kind == NODE_EQUAL && node->operands[0]->operands[0] == axis &&
        node->operands[0]->operands[1]->kind == NODE_INTEGER)
        return WALK_ABORT;
    return node->variables & axis->variables && node->kind != NODE_LOAD ? WALK_CONTINUE : WALK_PRUNE;
}

bool stage_selects_by(Context *context, const Node *stage, const Node *axis) {
    const Node *extent = axis_extent(axis);
    return extent->kind == NODE_INTEGER && extent->value.integer <= LONGEST_SELECTOR &&
           !(stage->summary & HAS_REDUCE) && !node_walk(context, stage_value(stage), find_selection, &axis);
}
