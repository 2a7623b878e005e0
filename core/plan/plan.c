/* The planner's passes, in order, for each Relax body. */
#include "core/plan/plan.h"

#include "core/ir/walk.h"
#include "core/plan/graph.h"

typedef struct {
    Context *context;
    const Machine *machine;
    Memory memory;
} Planner;

static Node *plan_body(void *state, Node *body) {
    Planner *planner = state;
    if (body->kind != NODE_BODY)
        return body;
    Graph graph = {planner->context, planner->machine, .values.arena = planner->context->arena,
                   .memory = &planner->memory};
    import_body(&graph, body);
    mark_constants(&graph);
    apply_winograd(&graph);
    fuse_stages(&graph);
    tidy_stages(&graph);
    arrange_stages(&graph);
    return node_with(graph.context, body, BODY_STATEMENTS, export_kernels(&graph));
}

static Node *skip_leaves(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_INVOKE || node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE ? node : NULL;
}

Node *plan_module(Context *context, Node *module, const Machine *machine) {
    Map empty = {.arena = context->arena};
    Planner planner = {context, machine, {empty, empty, empty}};
    return node_rewrite(context, module, &(Rewriter){.before = skip_leaves, .after = plan_body, .state = &planner});
}
