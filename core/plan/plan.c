/* The planner's passes, in order, for each Relax body. */
#include "core/plan/plan.h"

#include "core/ir/walk.h"
#include "core/plan/graph.h"

typedef struct {
    Context *context;
    const Machine *machine;
    Memory memory;
    int nesting; /* How many branches and private functions enclose the body in hand. */
} Planner;

static bool is_nested(const Node *node) {
    return node->kind == NODE_CONDITIONAL || (node->kind == NODE_FUNCTION && node->value.integer & FUNCTION_PRIVATE);
}

static Node *plan_body(Planner *planner, Node *body) {
    Graph graph = {planner->context, planner->machine, .values.arena = planner->context->arena,
                   .memory = &planner->memory, .inner_result = planner->nesting ? body->operands[BODY_RESULT] : NULL};
    import_body(&graph, body);
    mark_constants(&graph);
    apply_winograd(&graph);
    fuse_stages(&graph);
    tidy_stages(&graph);
    arrange_stages(&graph);
    return node_with(graph.context, body, BODY_STATEMENTS, export_kernels(&graph));
}

static Node *enter(void *state, Node *node) {
    ((Planner *)state)->nesting += is_nested(node);
    return node->kind == NODE_INVOKE || node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE ? node : NULL;
}

static Node *leave(void *state, Node *node) {
    ((Planner *)state)->nesting -= is_nested(node);
    return node->kind == NODE_BODY ? plan_body(state, node) : node;
}

Node *plan_module(Context *context, Node *module, const Machine *machine) {
    Map empty = {.arena = context->arena};
    Planner planner = {context, machine, {empty, empty, empty}, 0};
    return node_rewrite(context, module, &(Rewriter){.before = enter, .after = leave, .state = &planner});
}
