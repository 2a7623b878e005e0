/* Gives each symbolic size of a function the value that layouts and tiles are chosen for. It is a guess from the
 * tensors that have the size, and decides only speed. It becomes part of the variable, so the schedules see it too.
 *
 *     (n, 3, h, w) ... (n, 96, (h + 31) // 32, (w + 31) // 32)     n is a batch, and small; h and w are large
 *     (m, k)                                                       both are of the usual length
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

enum {
    USUAL_BATCH = 4,
    SMALLEST_BATCHED = 1 << 13, /* In elements. With less in each item, a leading size is taken to count rows. */
    SHORTEST_DIVIDED = 16,      /* What is left of a size where it has been divided most. */
    LARGEST_TYPICAL = 1 << 16,
};

typedef struct {
    Node *variable;
    int leads, follows; /* How many shapes of three dimensions or more have it first, and elsewhere. */
    bool has_large_items;
    int64_t typical;
} Evidence;

typedef struct {
    Context *context;
    LIST(Evidence *) sizes;
    Map by_variable;
} EvidenceList;

static Evidence *evidence_for(EvidenceList *found, Node *variable) {
    Evidence *evidence = map_get(&found->by_variable, variable);
    if (!evidence) {
        evidence = ARENA_NEW(found->context->arena, Evidence, 1);
        *evidence = (Evidence){variable, .typical = USUAL_SIZE};
        map_put(&found->by_variable, variable, evidence);
        LIST_PUSH(found->context->arena, &found->sizes, evidence);
    }
    return evidence;
}

/* The least value of its variables at which the dimension is not tiny, if it grows with them at all. */
static int64_t least_to_fill(Context *context, Node *dimension) {
    for (int64_t value = USUAL_SIZE; value <= LARGEST_TYPICAL; value *= 2)
        if (guess_size(context, dimension, value) >= SHORTEST_DIVIDED)
            return value;
    return USUAL_SIZE;
}

static void note_dimension(EvidenceList *found, const Node *shape, size_t position) {
    Context *context = found->context;
    Node *dimension = shape->operands[position];
    NodeList variables = node_collect(context, dimension, NODE_VARIABLE);
    int64_t least = variables.count ? least_to_fill(context, dimension) : 0;
    LIST_FOR_EACH (variable, &variables) {
        Evidence *evidence = evidence_for(found, *variable);
        evidence->typical = least > evidence->typical ? least : evidence->typical;
        if (shape->count >= 3)
            ++*(position ? &evidence->follows : &evidence->leads);
    }
}

static bool has_large_items(Context *context, const Node *shape) {
    double elements = 1;
    for (size_t i = 1; i < shape->count; i++) {
        if (shape->operands[i]->variables)
            return true;
        elements *= (double)estimate_size(context, shape->operands[i]);
    }
    return elements >= SMALLEST_BATCHED;
}

static WalkStep note_shape(void *state, Node *node) {
    EvidenceList *found = state;
    if (!node->variables || node->kind == NODE_PRIM_FUNC)
        return WALK_PRUNE;
    if (node->kind != NODE_SHAPE)
        return WALK_CONTINUE;
    for (size_t i = 0; i < node->count; i++)
        note_dimension(found, node, i);
    if (node->count >= 3 && item_of(node, 0)->kind == NODE_VARIABLE)
        evidence_for(found, item_of(node, 0))->has_large_items |= has_large_items(found->context, node);
    return WALK_PRUNE;
}

static int64_t typical_value(const Evidence *evidence) {
    bool is_batch = evidence->has_large_items && evidence->leads > evidence->follows;
    return is_batch && evidence->typical == USUAL_SIZE ? USUAL_BATCH : evidence->typical;
}

Node *size_with_typical(Context *context, const Node *variable, int64_t typical) {
    Node *copy = node_create(context, NODE_VARIABLE, variable->dtype, INTEGER_VALUE(typical << VARIABLE_TYPICAL_SHIFT),
                             variable->operands, variable->count);
    copy->name = variable->name;
    copy->location = variable->location;
    return copy;
}

Node *guess_typical_sizes(Context *context, Node *function) {
    EvidenceList found = {context, .by_variable.arena = context->arena};
    node_walk(context, function, note_shape, &found);
    NodeList old = {0}, guessed = {0};
    LIST_FOR_EACH (size, &found.sizes) {
        Node *variable = (*size)->variable;
        int64_t typical = typical_value(*size);
        bool has_constant_bounds = dtype_is_integer(variable->dtype) && variable->depth <= 1;
        if (typical == USUAL_SIZE || !has_constant_bounds)
            continue;
        LIST_PUSH(context->arena, &old, variable);
        LIST_PUSH(context->arena, &guessed, size_with_typical(context, variable, typical));
    }
    return old.count ? node_substitute(context, function, old.items, guessed.items, old.count) : function;
}
