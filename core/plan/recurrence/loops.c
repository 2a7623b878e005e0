/* A short loop that counts its trips becomes one kernel, so that a trip costs no dispatch:
 *
 *     y = LOOP(i = 0, h = x):                       h = INVOKE(for trip in range(n): ...the kernels of f...)
 *         if i < n: REPEAT(i + 1, f(h))      =>     i = n
 *         else: g(h)                                y = g(h)
 *
 * It runs on planned code, so the kernels are those that the loop would have called. */
#include "core/arithmetic/simplify.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"
#include "core/plan/recurrence/counted.h"

typedef struct {
    Context *context;
    Map places; /* Of the variables, in the order in which they first stand. */
    size_t count;
} LoopFuser;

/* The loop's scalars as they are after its last trip. */
static void bind_counters(const CountedLoop *counted, NodeList *statements) {
    Context *context = counted->context;
    NODE_FOR_EACH (variable, counted->loop->operands[LOOP_VARIABLES]) {
        if (dtype_is_void((*variable)->dtype))
            continue;
        Node *last = node_replace(context, in_trip(counted, *variable), counted->trip, axis_extent(counted->trip));
        LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, *variable, simplify(context, last)));
    }
}

static Node *fuse_loop(const LoopFuser *fuser, Node *binding) {
    Context *context = fuser->context;
    CountedLoop counted;
    context->location = binding->location;
    Node *invoke = count_loop(binding->operands[BIND_VALUE], &fuser->places, &counted) ? invoke_trips(&counted) : NULL;
    if (!invoke)
        return binding;
    NodeList statements = {0};
    LIST_PUSH(context->arena, &statements, invoke);
    bind_counters(&counted, &statements);
    LIST_FOR_EACH (statement, &counted.ending)
        LIST_PUSH(context->arena, &statements, *statement);
    LIST_PUSH(context->arena, &statements, node_with(context, binding, BIND_VALUE, counted.result));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *number_variable(void *state, Node *node) {
    LoopFuser *fuser = state;
    if (node->kind == NODE_VARIABLE) {
        map_put(&fuser->places, node, arena_copy(fuser->context->arena, &fuser->count, sizeof fuser->count));
        fuser->count++;
    }
    return node->kind == NODE_PRIM_FUNC || node->kind == NODE_FOLD || !node->variables ? node : NULL;
}

static Node *fuse_statement(void *state, Node *node) {
    const LoopFuser *fuser = state;
    if (node->kind == NODE_BIND && node->operands[BIND_VALUE]->kind == NODE_LOOP)
        return fuse_loop(fuser, node);
    if (node->kind != NODE_SEQUENCE)
        return node;
    NODE_FOR_EACH (statement, node)
        if ((*statement)->kind == NODE_SEQUENCE && (*statement)->count)
            return make_sequence(fuser->context, node->operands, node->count);
    return node;
}

Node *fuse_loops(Context *context, Node *module) {
    LoopFuser fuser = {context, .places.arena = context->arena};
    return node_rewrite(context, module, &(Rewriter){number_variable, fuse_statement, NULL, &fuser});
}
