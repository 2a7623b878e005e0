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

/* The calls that go with the first: those like it that do not depend on one another. */
static NodeList choose_companions(Context *context, const NodeList *calls, Node *first) {
    NodeList chosen = {0};
    LIST_FOR_EACH (call, calls) {
        bool joins = chosen.count < ACTIVATIONS_AT_ONCE && are_alike(*call, first);
        LIST_FOR_EACH (other, &chosen)
            joins = joins && !node_uses(context, *call, *other);
        if (joins)
            LIST_PUSH(context->arena, &chosen, *call);
    }
    return chosen;
}

/* Lanes come in powers of two. The instructions for those that nothing uses are dropped. */
static Node *join_calls(Context *context, Node *values, const NodeList *calls) {
    Node *arguments[ACTIVATIONS_AT_ONCE];
    size_t count = calls->count > 2 ? ACTIVATIONS_AT_ONCE : 2;
    for (size_t i = 0; i < count; i++)
        arguments[i] = argument_of(calls->items[i % calls->count], 0);
    int lanes = arguments[0]->dtype.lanes;
    Node *joined = make_concatenation(context, arguments, count);
    joined = notation_intrinsic((Intrinsic)calls->items[0]->value.integer, &joined, 1);
    for (size_t i = 0; i < calls->count; i++)
        values = node_replace(context, values, calls->items[i], make_lanes(context, &joined, 1, (int)i * lanes, lanes));
    return values;
}

/* The first calls in a LIST of values that can be joined; fewer than two if there are none. */
static NodeList find_companions(Context *context, Node *values) {
    NodeList all = activations_in(context, values), single = {0}, chosen = {0};
    int lanes = item_of(values, 0)->dtype.lanes;
    LIST_FOR_EACH (call, &all)
        if (lanes > 1 && (*call)->dtype.lanes == lanes)
            LIST_PUSH(context->arena, &single, *call);
    for (size_t i = 0; i < single.count && chosen.count < 2; i++)
        chosen = choose_companions(context, &single, single.items[i]);
    return chosen;
}

Node *join_activations(Context *context, Node *values) {
    for (NodeList calls; values->count && (calls = find_companions(context, values)).count > 1;)
        values = join_calls(context, values, &calls);
    return values;
}
