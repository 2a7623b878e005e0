/* A function's hash combines that of its own stream with those of its callees, which are hashed first. Recursion leaves
 * no such order, so the functions that reach it are numbered as they are met, and a call counts by that number:
 *
 *     f calls g                     hash(f) = combine(stream(f), hash(g))
 *     f and g call each other       hash(f) = combine(stream(f), 1, stream(g), 0)
 *
 * Equality walks two trees side by side, and pairs the variables of one with those of the other as it meets them. */
#include "core/ir/structure.h"

#include "core/ir/stream.h"
#include "core/ir/tensor.h"

/* Hashing */

/* A function is OPEN while its callees are visited, and RECURSIVE if recursion can be reached from it. */
typedef enum { UNSEEN, OPEN, RECURSIVE, HASHED } Progress;

typedef struct HashedFunction {
    Node *node;
    Hash own;                              /* Of its stream and its constants. */
    LIST(struct HashedFunction *) callees; /* In the order of their slots. */
    Progress progress;
    size_t next;                       /* The callee to visit next. */
    Hash whole;                        /* With its callees, once it is HASHED. */
    const struct HashedFunction *root; /* Of the last numbering that met it. */
    uint64_t number;
} HashedFunction;

static Hash stream_hash(Stream stream) {
    return hash_bytes(stream.bytes.data, stream.bytes.size);
}

static void hash_alone(Context *context, const Map *functions, HashedFunction *function) {
    Stream stream = stream_write(context, function->node, STREAM_BARE);
    function->own = stream_hash(stream);
    LIST_FOR_EACH (external, &stream.externals) {
        HashedFunction *callee = map_get(functions, *external);
        Hash hash = {0};
        if (callee)
            LIST_PUSH(context->arena, &function->callees, callee);
        else if ((*external)->kind == NODE_CONSTANT)
            hash = hash_combine(stream_hash(stream_write(context, (*external)->operands[CONSTANT_TYPE], STREAM_BARE)),
                                (*external)->value.tensor->hash);
        function->own = hash_combine(function->own, hash);
    }
}

/* A callee that is hashed already counts by its hash. The others, which recursion reaches, are numbered as they are
 * met, and count by their numbers and their own contents. */
static Hash hash_reachable(Arena *arena, HashedFunction *root) {
    LIST(HashedFunction *) met = {0};
    Hash hash = {0};
    root->root = root;
    root->number = 0;
    LIST_PUSH(arena, &met, root);
    for (size_t i = 0; i < met.count; i++) {
        const HashedFunction *function = met.items[i];
        hash = hash_combine(hash, function->own);
        LIST_FOR_EACH (place, &function->callees) {
            HashedFunction *callee = *place;
            if (callee->progress != HASHED && callee->root != root) {
                callee->root = root;
                callee->number = met.count;
                LIST_PUSH(arena, &met, callee);
            }
            hash = hash_combine(hash, callee->progress == HASHED ? callee->whole : (Hash){0, callee->number});
        }
    }
    return hash;
}

/* Hashes, callees first, the functions from which no recursion can be reached. */
static void hash_acyclic(Arena *arena, HashedFunction *start) {
    LIST(HashedFunction *) stack = {0};
    if (start->progress == UNSEEN)
        LIST_PUSH(arena, &stack, start);
    while (stack.count) {
        HashedFunction *function = stack.items[stack.count - 1];
        function->progress = OPEN;
        while (function->next < function->callees.count && function->callees.items[function->next]->progress == HASHED)
            function->next++;
        if (function->next == function->callees.count) {
            function->whole = hash_reachable(arena, function);
            function->progress = HASHED;
            stack.count--;
        } else if (function->callees.items[function->next]->progress == UNSEEN) {
            LIST_PUSH(arena, &stack, function->callees.items[function->next]);
        } else {
            function->progress = RECURSIVE;
            stack.count--;
        }
    }
}

Hash *structure_hashes(Context *context, Node *module) {
    const Node *definitions = module->operands[MODULE_DEFINITIONS];
    HashedFunction *functions = ARENA_NEW(context->arena, HashedFunction, definitions->count);
    Hash *hashes = ARENA_NEW(context->arena, Hash, definitions->count);
    Map by_name = {.arena = context->arena};
    for (size_t i = 0; i < definitions->count; i++) {
        functions[i].node = definitions->operands[i]->operands[DEFINITION_FUNCTION];
        map_put(&by_name, definitions->operands[i]->operands[DEFINITION_GLOBAL], &functions[i]);
    }
    for (size_t i = 0; i < definitions->count; i++)
        hash_alone(context, &by_name, &functions[i]);
    for (size_t i = 0; i < definitions->count; i++)
        hash_acyclic(context->arena, &functions[i]);
    for (size_t i = 0; i < definitions->count; i++)
        hashes[i] =
            functions[i].progress == HASHED ? functions[i].whole : hash_reachable(context->arena, &functions[i]);
    return hashes;
}

/* Comparing */

typedef struct {
    Map partners[2]; /* Each side's nodes that have been met -> the other side's. */
    Difference difference;
} NodeComparison;

static bool same_head(const Node *a, const Node *b) {
    if (a->kind != b->kind || !dtype_equal(a->dtype, b->dtype))
        return false;
    return a->kind == NODE_CONSTANT ? hash_equal(a->value.tensor->hash, b->value.tensor->hash)
                                    : a->value.integer == b->value.integer;
}

static bool differ(NodeComparison *comparison, Node *a, Node *b) {
    comparison->difference.nodes[0] = a;
    comparison->difference.nodes[1] = b;
    return false;
}

static bool compare(NodeComparison *comparison, Node *a, Node *b);

/* Sequences of different lengths are still compared, so that the difference which is reported is the first statement
 * that one has and the other lacks. */
static bool compare_operands(NodeComparison *comparison, Node *a, Node *b) {
    bool is_run = a->kind == NODE_SEQUENCE || a->kind == NODE_DATAFLOW;
    if (a->count != b->count && !is_run)
        return differ(comparison, a, b);
    for (size_t i = 0; i < a->count || i < b->count; i++)
        if (!compare(comparison, i < a->count ? a->operands[i] : NULL, i < b->count ? b->operands[i] : NULL))
            return false;
    return true;
}

static bool compare(NodeComparison *comparison, Node *a, Node *b) {
    if (!a && !b)
        return true;
    Node *partner = a ? map_get(&comparison->partners[0], a) : NULL;
    if (partner || (b && map_get(&comparison->partners[1], b)))
        return (partner && partner == b) || differ(comparison, a, b);
    bool equal = a && b && same_head(a, b) ? compare_operands(comparison, a, b) : differ(comparison, a, b);
    Node *sides[] = {a, b};
    for (int i = 0; i < 2; i++) {
        if (equal)
            map_put(&comparison->partners[i], sides[i], sides[1 - i]);
        else if (sides[i] && !comparison->difference.locations[i])
            comparison->difference.locations[i] = sides[i]->location;
    }
    return equal;
}

static const Difference *compare_parts(Context *context, const char *name, Node *a, Node *b) {
    NodeComparison comparison = {{{.arena = context->arena}, {.arena = context->arena}}, {.function = name}};
    if (node_is(a, NODE_DEFINITION) && node_is(b, NODE_DEFINITION)) {
        map_put(&comparison.partners[0], a->operands[DEFINITION_GLOBAL], b->operands[DEFINITION_GLOBAL]);
        map_put(&comparison.partners[1], b->operands[DEFINITION_GLOBAL], a->operands[DEFINITION_GLOBAL]);
    }
    return compare(&comparison, a, b) ? NULL : arena_copy(context->arena, &comparison.difference, sizeof(Difference));
}

static const char *name_of(const Node *definition) {
    return definition->operands[DEFINITION_GLOBAL]->value.text;
}

const Difference *structure_compare(Context *context, Node *first, Node *second, bool lone) {
    const Node *ours = first->operands[MODULE_DEFINITIONS], *theirs = second->operands[MODULE_DEFINITIONS];
    if (lone && ours->count == 1 && theirs->count == 1)
        return compare_parts(context, name_of(item_of(ours, 0)), item_of(ours, 0), item_of(theirs, 0));
    const Difference *difference = NULL;
    Map unpaired = {.arena = context->arena};
    NODE_FOR_EACH (definition, theirs)
        map_put(&unpaired, (*definition)->operands[DEFINITION_GLOBAL], *definition);
    for (size_t i = 0; i < ours->count && !difference; i++) {
        Node *definition = ours->operands[i];
        difference = compare_parts(context, name_of(definition), definition,
                                   map_get(&unpaired, definition->operands[DEFINITION_GLOBAL]));
        map_put(&unpaired, definition->operands[DEFINITION_GLOBAL], NULL);
    }
    for (size_t i = 0; i < theirs->count && !difference; i++)
        if (map_get(&unpaired, theirs->operands[i]->operands[DEFINITION_GLOBAL]))
            difference = compare_parts(context, name_of(theirs->operands[i]), NULL, theirs->operands[i]);
    for (size_t i = MODULE_ATTRIBUTES; i <= MODULE_INFOS && !difference; i++)
        difference = compare_parts(context, NULL, first->operands[i], second->operands[i]);
    return difference;
}
