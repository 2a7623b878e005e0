/* The planner's passes, in order, for each Relax body. */
#include "core/plan/plan.h"

#include "core/ir/walk.h"
#include "core/plan/graph.h"

typedef struct {
    Context *context;
    const Machine *machine;
    Precisions *precisions;
    SharedPlan shared;
    Map callees;          /* The GLOBALs that some function mentions. Calls that were inlined have left no mention. */
    bool is_nested;       /* The body in hand is a branch's, a loop's, or that of a function which the module calls. */
    size_t earlier_notes; /* How many of the precisions' notes are for other CPUs. */
} Planner;

static Node *plan_statements(Planner *planner, Node *body) {
    Graph graph = {planner->context,           planner->machine,
                   planner->precisions,        .values.arena = planner->context->arena,
                   .shared = &planner->shared, .inner_result = planner->is_nested ? body->operands[BODY_RESULT] : NULL};
    graph.input_sizes.arena = planner->context->arena;
    import_body(&graph, body);
    mark_constants(&graph);
    crop_values(&graph);
    join_attention(&graph);
    drop_dead_values(&graph);
    cut_into_bands(&graph);
    encode_quantized_products(&graph);
    apply_winograd(&graph);
    encode_other_products(&graph);
    mark_idle_padding(&graph);
    fuse_stages(&graph);
    tidy_stages(&graph);
    cut_gates(&graph);
    shorten_requantizing(&graph);
    arrange_stages(&graph);
    redirect_lookups(&graph);
    return export_kernels(&graph);
}

/* A body is planned before those inside it, which can then use its constants. */
static Node *plan_body(void *state, Node *node) {
    Planner *planner = state;
    if (node->kind == NODE_DEFINITION) {
        const Node *global = node->operands[DEFINITION_GLOBAL];
        planner->is_nested = map_get(&planner->callees, global);
        planner->precisions->entry = planner->is_nested ? NULL : global->value.text;
    }
    if (node->kind != NODE_BODY) {
        bool is_leaf = node->kind == NODE_INVOKE || node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE;
        return is_leaf || node->kind == NODE_FOLD ? node : NULL;
    }
    if (map_get(&planner->shared.planned, node))
        return node;
    Node *statements = plan_statements(planner, node);
    planner->is_nested = true;
    statements = node_rewrite(planner->context, statements, &(Rewriter){.before = plan_body, .state = planner});
    return node_with(planner->context, node, BODY_STATEMENTS, statements);
}

static WalkStep note_callee(void *callees, Node *node) {
    if (node->kind == NODE_GLOBAL)
        map_put(callees, node, node);
    return node->kind == NODE_INVOKE || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static Map find_callees(Context *context, const Node *module) {
    Map callees = {.arena = context->arena};
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS])
        node_walk(context, (*definition)->operands[DEFINITION_FUNCTION], note_callee, &callees);
    return callees;
}

static Node *guess_sizes(void *state, Node *node) {
    if (node->kind == NODE_FUNCTION)
        return guess_named_sizes(state, guess_typical_sizes(state, node));
    return node->kind == NODE_PRIM_FUNC ? node : NULL;
}

/* Of an earlier attempt, it knows only the weights. */
static Node *plan_functions(Planner *planner, Node *module) {
    Map empty = {.arena = planner->context->arena};
    planner->precisions->notes.count = planner->earlier_notes;
    planner->shared =
        (SharedPlan){empty, empty, empty, empty, empty, empty, planner->shared.weights, empty, .module = module};
    return node_rewrite(planner->context, module, &(Rewriter){.before = plan_body, .state = planner});
}

Node *plan_module(Context *context, Node *module, const Machine *machine, Precisions *precisions) {
    Planner planner = {context,
                       machine,
                       precisions,
                       .shared.weights.arena = context->arena,
                       .callees = find_callees(context, module),
                       .earlier_notes = precisions->notes.count};
    module = node_rewrite(context, module, &(Rewriter){.before = guess_sizes, .state = context});
    Node *planned = plan_functions(&planner, module);
    if (planner.shared.has_duplicate)
        planned = plan_functions(&planner, module);
    if (limit_swelling(context, &planner.shared, planned))
        planned = plan_functions(&planner, module);
    return machine->is_gpu ? planned : fuse_loops(context, planned);
}
