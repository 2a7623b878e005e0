/* A walk has a number, and marks each node that it has met with that number and the node's replacement, so it needs
 * no table of its own. A walk that a hook starts overwrites some marks of the walks around it, and puts them back
 * when it ends:
 *
 *     walk 7 rewrites a to b       a is marked (7, b)
 *     its hook starts walk 8       a is marked (8, a), and (7, b) is saved
 *     walk 8 ends                  a is marked (7, b) again */
#include "core/ir/walk.h"

typedef struct {
    Context *context;
    uint32_t number, depth;
    uint32_t outer_number; /* Of the walk that it stands in, or 0. Those further out have lower ones. */
} Walk;

static Walk begin_walk(Context *context) {
    size_t around = context->walks.count = context->walk_depth++;
    LIST_PUSH(context->arena, &context->walks, ++context->walk_count);
    return (Walk){context, context->walk_count, (uint32_t)around + 1, around ? context->walks.items[around - 1] : 0};
}

/* Ends the walks deeper than `depth`. */
static void end_walks(Context *context, uint32_t depth) {
    while (context->overwritten.count && context->overwritten.items[context->overwritten.count - 1].depth > depth) {
        const WalkMark *mark = &context->overwritten.items[--context->overwritten.count];
        mark->node->walk = mark->walk;
        mark->node->replacement = mark->replacement;
    }
    context->walk_depth = depth;
}

/* A hook may have caught an error that jumped out of an inner walk. */
static inline void resume_walk(const Walk *walk) {
    if (walk->context->walk_depth != walk->depth)
        end_walks(walk->context, walk->depth);
}

static void save_outer_mark(const Walk *walk, Node *node) {
    Context *context = walk->context;
    for (uint32_t outer = 0; outer + 1 < walk->depth; outer++)
        if (context->walks.items[outer] == node->walk)
            LIST_PUSH(context->arena, &context->overwritten,
                      (WalkMark){node, node->replacement, node->walk, walk->depth});
}

static inline void mark_node(const Walk *walk, Node *node, Node *replacement) {
    if (node->walk && node->walk <= walk->outer_number)
        save_outer_mark(walk, node);
    node->walk = walk->number;
    node->replacement = replacement;
}

/* Rewriting */

typedef struct {
    Walk walk;
    Rewriter hooks;
} Rewrite;

static Node *rewrite_new(const Rewrite *rewrite, Node *node);

static inline Node *rewrite_node(const Rewrite *rewrite, Node *node) {
    if (node && node->walk != rewrite->walk.number)
        return rewrite_new(rewrite, node);
    if (rewrite->hooks.again)
        rewrite->hooks.again(rewrite->hooks.state, node);
    return node ? node->replacement : NULL;
}

/* Rebuilds a node whose operand at `first` has become `changed`. The earlier ones are unchanged, and the later ones
 * have yet to be rewritten. */
static Node *rebuild_from(const Rewrite *rewrite, Node *node, size_t first, Node *changed) {
    Context *context = rewrite->walk.context;
    Node *few[8], **operands = node->count <= COUNT_OF(few) ? few : ARENA_NEW(context->arena, Node *, node->count);
    for (size_t i = 0; i < node->count; i++)
        operands[i] = i < first ? node->operands[i] : i == first ? changed : rewrite_node(rewrite, node->operands[i]);
    return node_rebuild(context, node, operands, node->count);
}

static Node *rewrite_operands(const Rewrite *rewrite, Node *node) {
    for (size_t i = 0; i < node->count; i++) {
        Node *operand = rewrite_node(rewrite, node->operands[i]);
        if (operand != node->operands[i])
            return rebuild_from(rewrite, node, i, operand);
    }
    return node;
}

static Node *call_hook(const Rewrite *rewrite, Node *(*hook)(void *state, Node *node), Node *node) {
    Node *result = hook(rewrite->hooks.state, node);
    resume_walk(&rewrite->walk);
    return result;
}

static Node *rewrite_new(const Rewrite *rewrite, Node *node) {
    Node *replacement = rewrite->hooks.before ? call_hook(rewrite, rewrite->hooks.before, node) : NULL;
    if (!replacement) {
        replacement = rewrite_operands(rewrite, node);
        if (rewrite->hooks.after)
            replacement = call_hook(rewrite, rewrite->hooks.after, replacement);
    }
    mark_node(&rewrite->walk, node, replacement);
    return replacement;
}

Node *node_rewrite(Context *context, Node *root, const Rewriter *rewriter) {
    Rewrite rewrite = {begin_walk(context), *rewriter};
    Node *replacement = rewrite_node(&rewrite, root);
    end_walks(context, rewrite.walk.depth - 1);
    return replacement;
}

/* Visiting */

typedef struct {
    Walk walk;
    WalkStep (*visit)(void *state, Node *node);
    void *state;
} Visit;

/* False if the visitor aborted. */
static bool visit_new(const Visit *visit, Node *node) {
    WalkStep step = visit->visit(visit->state, node);
    resume_walk(&visit->walk);
    mark_node(&visit->walk, node, node);
    if (step != WALK_CONTINUE)
        return step == WALK_PRUNE;
    NODE_FOR_EACH (operand, node)
        if (*operand && (*operand)->walk != visit->walk.number && !visit_new(visit, *operand))
            return false;
    return true;
}

bool node_walk(Context *context, Node *root, WalkStep (*visit)(void *state, Node *node), void *state) {
    Visit whole = {begin_walk(context), visit, state};
    bool finished = !root || visit_new(&whole, root);
    end_walks(context, whole.walk.depth - 1);
    return finished;
}

/* Common walks */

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

static Node *substitute_mapped(void *values, Node *node) {
    return node->variables ? map_get(values, node) : node;
}

Node *node_substitute_map(Context *context, Node *root, const Map *values) {
    return node_rewrite(context, root, &(Rewriter){.before = substitute_mapped, .state = (Map *)values});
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

typedef struct {
    bool (*test)(const Node *node);
    int count;
} NodeCounter;

static WalkStep count_one(void *state, Node *node) {
    NodeCounter *counter = state;
    counter->count += counter->test(node);
    return node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER ? WALK_PRUNE : WALK_CONTINUE;
}

int node_count(Context *context, Node *root, bool (*test)(const Node *node)) {
    NodeCounter counter = {test, 0};
    node_walk(context, root, count_one, &counter);
    return counter.count;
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
