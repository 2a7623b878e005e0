#include "core/ir/walk.h"

/* What a walk has made of each node, by serial. Walks at one depth of nesting share a level, and need not clear it. */
typedef struct {
    Node *replacement;
    uint32_t walk;
} Mark;

typedef struct WalkLevel {
    Mark *marks;
    size_t capacity;
} WalkLevel;

typedef struct {
    Context *context;
    const Rewriter *rewriter;
    WalkLevel *level;
    uint32_t number;
} Walk;

static Node *visit_node(const Walk *walk, Node *node);

static Node *visit_operands(const Walk *walk, Node *node) {
    Node *few[8], **operands = few;
    bool changed = false;
    for (size_t i = 0; i < node->count; i++) {
        Node *operand = visit_node(walk, node->operands[i]);
        if (!changed && operand != node->operands[i]) {
            changed = true;
            if (node->count > COUNT_OF(few))
                operands = ARENA_NEW(walk->context->arena, Node *, node->count);
            for (size_t j = 0; j < i; j++)
                operands[j] = node->operands[j];
        }
        if (changed)
            operands[i] = operand;
    }
    return changed ? node_rebuild(walk->context, node, operands, node->count) : node;
}

static Node *visit_node(const Walk *walk, Node *node) {
    const Rewriter *rewriter = walk->rewriter;
    if (!node || walk->level->marks[node->serial].walk == walk->number) {
        if (rewriter->again)
            rewriter->again(rewriter->state, node);
        return node ? walk->level->marks[node->serial].replacement : NULL;
    }
    Node *replacement = rewriter->before ? rewriter->before(rewriter->state, node) : NULL;
    if (!replacement) {
        replacement = visit_operands(walk, node);
        if (rewriter->after)
            replacement = rewriter->after(rewriter->state, replacement);
    }
    walk->level->marks[node->serial] = (Mark){replacement, walk->number};
    return replacement;
}

Node *node_rewrite(Context *context, Node *root, const Rewriter *rewriter) {
    size_t depth = context->walk_depth++;
    if (depth == context->walk_levels.count)
        LIST_PUSH(context->arena, &context->walk_levels, ARENA_NEW(context->arena, WalkLevel, 1));
    WalkLevel *level = context->walk_levels.items[depth];
    /* Operands are older than their node, so the root has the greatest serial. */
    if (root && root->serial >= level->capacity) {
        level->capacity = 2 * (size_t)root->serial + 256;
        level->marks = ARENA_NEW(context->arena, Mark, level->capacity);
    }
    Node *replacement = visit_node(&(Walk){context, rewriter, level, ++context->walk_count}, root);
    context->walk_depth = depth;
    return replacement;
}

typedef struct {
    WalkStep (*visit)(void *state, Node *node);
    void *state;
    bool aborted;
} Visitor;

static Node *steer(void *state, Node *node) {
    Visitor *visitor = state;
    WalkStep step = visitor->aborted ? WALK_ABORT : visitor->visit(visitor->state, node);
    visitor->aborted = step == WALK_ABORT;
    return step == WALK_CONTINUE ? NULL : node;
}

bool node_walk(Context *context, Node *root, WalkStep (*visit)(void *state, Node *node), void *state) {
    Visitor visitor = {visit, state, false};
    node_rewrite(context, root, &(Rewriter){.before = steer, .state = &visitor});
    return !visitor.aborted;
}

typedef struct {
    Node *const *from, *const *to;
    size_t count;
    uint64_t variables;
} Substitution;

static Node *substitute_one(void *state, Node *node) {
    const Substitution *substitution = state;
    if (!(node->variables & substitution->variables))
        return node;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        for (size_t i = 0; i < substitution->count; i++)
            if (substitution->from[i] == node)
                return substitution->to[i];
    return NULL;
}

Node *node_substitute(Context *context, Node *root, Node *const *from, Node *const *to, size_t count) {
    Substitution substitution = {from, to, count, 0};
    for (size_t i = 0; i < count; i++)
        substitution.variables |= from[i]->variables;
    return node_rewrite(context, root, &(Rewriter){.before = substitute_one, .state = &substitution});
}

static bool may_contain(const Node *node, const Node *part) {
    return node->depth > part->depth && !(part->variables & ~node->variables) && !(part->summary & ~node->summary);
}

static Node *replace_one(void *state, Node *node) {
    Node **pair = state;
    if (node == pair[0])
        return pair[1];
    return may_contain(node, pair[0]) ? NULL : node;
}

Node *node_replace(Context *context, Node *root, Node *from, Node *to) {
    return node_rewrite(context, root, &(Rewriter){.before = replace_one, .state = (Node *[]){from, to}});
}

static WalkStep search(void *state, Node *node) {
    const Node **part = state;
    if (node == *part)
        return WALK_ABORT;
    return may_contain(node, *part) ? WALK_CONTINUE : WALK_PRUNE;
}

bool node_uses(Context *context, Node *root, const Node *part) {
    return root && (root == part || (may_contain(root, part) && !node_walk(context, root, search, &part)));
}

typedef struct {
    Arena *arena;
    NodeKind kind;
    NodeList found;
} Collection;

static WalkStep collect_one(void *state, Node *node) {
    Collection *collection = state;
    if (node->kind == collection->kind)
        LIST_PUSH(collection->arena, &collection->found, node);
    return WALK_CONTINUE;
}

NodeList node_collect(Context *context, Node *root, NodeKind kind) {
    Collection collection = {context->arena, kind, {0}};
    node_walk(context, root, collect_one, &collection);
    return collection.found;
}
