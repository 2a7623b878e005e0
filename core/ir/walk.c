#include "core/ir/walk.h"

typedef struct {
    Context *context;
    const Rewriter *rewriter;
    uint32_t number, depth;
} Walk;

/* Ends the walks deeper than `depth`. They have finished, or an error has jumped out of them. */
static void end_walks(Context *context, uint32_t depth) {
    while (context->overwritten.count && context->overwritten.items[context->overwritten.count - 1].depth > depth) {
        const WalkMark *mark = &context->overwritten.items[--context->overwritten.count];
        mark->node->walk = mark->walk;
        mark->node->replacement = mark->replacement;
    }
    context->walk_depth = depth;
}

static void mark_node(const Walk *walk, Node *node, Node *replacement) {
    Context *context = walk->context;
    for (uint32_t outer = 0; outer + 1 < walk->depth; outer++)
        if (context->walks.items[outer] == node->walk)
            LIST_PUSH(context->arena, &context->overwritten,
                      (WalkMark){node, node->replacement, node->walk, walk->depth});
    node->walk = walk->number;
    node->replacement = replacement;
}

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

static Node *call_hook(const Walk *walk, Node *(*hook)(void *state, Node *node), Node *node) {
    Node *result = hook(walk->rewriter->state, node);
    end_walks(walk->context, walk->depth);
    return result;
}

static Node *visit_node(const Walk *walk, Node *node) {
    const Rewriter *rewriter = walk->rewriter;
    if (!node || node->walk == walk->number) {
        if (rewriter->again)
            rewriter->again(rewriter->state, node);
        return node ? node->replacement : NULL;
    }
    Node *replacement = rewriter->before ? call_hook(walk, rewriter->before, node) : NULL;
    if (!replacement) {
        replacement = visit_operands(walk, node);
        if (rewriter->after)
            replacement = call_hook(walk, rewriter->after, replacement);
    }
    mark_node(walk, node, replacement);
    return replacement;
}

Node *node_rewrite(Context *context, Node *root, const Rewriter *rewriter) {
    context->walks.count = context->walk_depth++;
    LIST_PUSH(context->arena, &context->walks, ++context->walk_count);
    Walk walk = {context, rewriter, context->walk_count, (uint32_t)context->walks.count};
    Node *replacement = visit_node(&walk, root);
    end_walks(context, walk.depth - 1);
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

Node *node_map(Context *context, Node *node, Node *(*map)(void *state, Node *operand), void *state) {
    Node **operands = NULL;
    for (size_t i = 0; i < node->count; i++) {
        Node *operand = map(state, node->operands[i]);
        if (operand != node->operands[i] && !operands)
            operands = arena_copy(context->arena, node->operands, node->count * sizeof(Node *));
        if (operands)
            operands[i] = operand;
    }
    return operands ? node_rebuild(context, node, operands, node->count) : node;
}
