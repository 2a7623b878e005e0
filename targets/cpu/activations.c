/* An activation such as exp or erf becomes a chain of twenty instructions, each of which waits for the one before. A
 * CPU does not look far enough ahead to overlap the chains of a tile's vectors. So several go through the function as
 * one long vector, which the code generator splits into instructions that take turns:
 *
 *     x * sigmoid(x), y * sigmoid(y)
 *
 * becomes, with s = sigmoid(concatenate(x, y)),
 *
 *     x * s[0:8], y * s[8:16]
 *
 * Each lane is computed exactly as before. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

static bool is_activation(const Node *node) {
    if (node->kind != NODE_INTRINSIC || node->dtype.bits != 32 || !(node->summary & HAS_LOAD))
        return false;
    Intrinsic intrinsic = (Intrinsic)node->value.integer;
    return intrinsic == INTRINSIC_EXP || intrinsic == INTRINSIC_LOG || intrinsic == INTRINSIC_TANH ||
           intrinsic == INTRINSIC_ERF || intrinsic == INTRINSIC_SIGMOID;
}

static Node *note_activation(void *state, Node *node) {
    if (is_activation(node))
        LIST_PUSH(node->context->arena, (NodeList *)state, node);
    return node;
}

NodeList activations_in(Context *context, Node *expression) {
    NodeList calls = {0};
    node_rewrite(context, expression, &(Rewriter){stop_at_sealed, note_activation, NULL, &calls});
    return calls;
}

static bool are_alike(const Node *call, const Node *other) {
    return call->value.integer == other->value.integer && dtype_equal(call->dtype, other->dtype);
}

/* Calls that become one. Their level is the most calls that lie on a path inside each, so none depends on another. */
typedef struct {
    int level;
    NodeList calls;
    Node *joined; /* Once it has been made. */
} CallGroup;

typedef struct {
    Context *context;
    LIST(CallGroup *) groups;
    Map group_of; /* By call. */
} CallJoiner;

static int level_of(const CallJoiner *joiner, Node *call) {
    int level = 0;
    LIST_FOR_EACH (group, &joiner->groups)
        LIST_FOR_EACH (inner, &(*group)->calls)
            if ((*group)->level >= level && node_uses(joiner->context, call, *inner))
                level = (*group)->level + 1;
    return level;
}

/* A group that has room for the call, or else a new one. */
static CallGroup *find_group(CallJoiner *joiner, Node *call) {
    int level = level_of(joiner, call);
    LIST_FOR_EACH (group, &joiner->groups) {
        const NodeList *calls = &(*group)->calls;
        if ((*group)->level == level && calls->count < ACTIVATIONS_AT_ONCE && are_alike(call, calls->items[0]))
            return *group;
    }
    CallGroup *group = arena_copy(joiner->context->arena, &(CallGroup){.level = level}, sizeof *group);
    LIST_PUSH(joiner->context->arena, &joiner->groups, group);
    return group;
}

static Node *take_lanes(void *state, Node *node);

/* Lanes come in powers of two. The instructions for those that nothing uses are dropped. */
static Node *join_calls(CallJoiner *joiner, const NodeList *calls) {
    Node *arguments[ACTIVATIONS_AT_ONCE];
    size_t count = calls->count > 2 ? ACTIVATIONS_AT_ONCE : 2;
    for (size_t i = 0; i < count; i++)
        arguments[i] = argument_of(calls->items[i % calls->count], 0);
    Node *all = make_concatenation(joiner->context, arguments, count);
    all = node_rewrite(joiner->context, all, &(Rewriter){.before = take_lanes, .state = joiner});
    return notation_intrinsic((Intrinsic)calls->items[0]->value.integer, &all, 1);
}

/* A call's own lanes of its group's joined call; NULL for any other node. */
static Node *take_lanes(void *state, Node *node) {
    CallJoiner *joiner = state;
    CallGroup *group = is_activation(node) ? map_get(&joiner->group_of, node) : NULL;
    if (!group || group->calls.count < 2)
        return NULL;
    if (!group->joined)
        group->joined = join_calls(joiner, &group->calls);
    int place = 0, lanes = node->dtype.lanes;
    while (group->calls.items[place] != node)
        place++;
    return make_lanes(joiner->context, &group->joined, 1, place * lanes, lanes);
}

Node *join_activations(Context *context, Node *values) {
    int lanes = values->count ? item_of(values, 0)->dtype.lanes : 1;
    NodeList calls = lanes > 1 ? activations_in(context, values) : (NodeList){0};
    if (calls.count < 2)
        return values;
    CallJoiner joiner = {context, .group_of.arena = context->arena};
    LIST_FOR_EACH (call, &calls) {
        if ((*call)->dtype.lanes != lanes)
            continue;
        CallGroup *group = find_group(&joiner, *call);
        LIST_PUSH(context->arena, &group->calls, *call);
        map_put(&joiner.group_of, *call, group);
    }
    return node_rewrite(context, values, &(Rewriter){.before = take_lanes, .state = &joiner});
}
