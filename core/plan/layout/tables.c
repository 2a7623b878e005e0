/* Vectors of indices are slow: they have 64-bit lanes, and none can be divided. A formula of the vector axis and of
 * symbolic sizes is the same in every row of a stage, so it is computed once, into a table:
 *
 *     y[i, j] = x[i, min(j * w // 100, w - 1)]    =>    t[j] = min(j * w // 100, w - 1);  y[i, j] = x[i, t[j]]
 *
 * With fixed sizes the schedule mostly finds something better. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { FEWEST_TABLE_USES = 16 };

typedef struct {
    Graph *graph;
    const Value *value;
    Node *vector;
    Values tables;
} Tabulator;

/* A table is filled even where the stage would not have reached the formula. */
static WalkStep find_unsafe_division(void *state, Node *node) {
    bool may_trap = node_divides_integers(node) && bounds_of(state, node->operands[BINARY_RIGHT]).low < 0;
    return may_trap ? WALK_ABORT : node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static Node *avoid_zero(void *state, Node *node) {
    return node_divides_integers(node) ? node_with(state, node, BINARY_RIGHT, GREATEST(node->operands[BINARY_RIGHT], 1))
                                       : node;
}

static Node *keep_variable(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_VARIABLE ? node : NULL;
}

/* Whether it depends on the vector axis and on some size, and on nothing else. */
static bool is_formula_of_sizes(const Tabulator *tabulator, Node *node) {
    Context *context = tabulator->graph->context;
    if (node->summary || !node_uses(context, node, tabulator->vector))
        return false;
    Node *first = node_replace(context, node, tabulator->vector, make_index(context, 0));
    NodeList variables = node_collect(context, first, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (stage_has_axis(tabulator->value->stage, *variable))
            return false;
    return variables.count;
}

/* Sums, products and comparisons are taken apart, so that what is affine in them stays so. */
static bool is_slow(Context *context, Node *node, Node *vector) {
    if (node->kind == NODE_CAST && dtype_is_float(node->dtype))
        node = node->operands[UNARY_OPERAND];
    else if (node_is_in(node, KINDS_POLYNOMIAL))
        return false;
    return dtype_equal(node->dtype, DTYPE_INDEX) && !stride_of(context, node, vector);
}

static Node *tabulate(void *state, Node *node) {
    Tabulator *tabulator = state;
    Graph *graph = tabulator->graph;
    Context *context = graph->context;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER || !(node->variables & tabulator->vector->variables))
        return node;
    if (!node_is_in(node, KINDS_OPERATION) || !is_formula_of_sizes(tabulator, node) ||
        !is_slow(context, node, tabulator->vector) || !node_walk(context, node, find_unsafe_division, context))
        return NULL;
    Node *entry = node_rewrite(context, node, &(Rewriter){keep_variable, avoid_zero, NULL, context});
    Value *table = graph_add_stage(graph, tabulator->value, MAKE(context, NODE_LIST, tabulator->vector), entry);
    table->name = "table";
    table->role = VALUE_COPY;
    LIST_PUSH(context->arena, &tabulator->tables, table);
    return LOAD(table->buffer, tabulator->vector);
}

Values tabulate_indices(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *stage = value->stage;
    Tabulator tabulator = {graph, value, stage_plan(stage, PLAN_VECTOR), {0}};
    if (graph->machine->is_gpu || !stage_has_spatial_vector(stage) || stage_dot(stage) ||
        estimate_repeats(context, stage_axes(stage), tabulator.vector) < FEWEST_TABLE_USES)
        return tabulator.tables;
    Node *expression = node_rewrite(context, stage_value(stage), &(Rewriter){.before = tabulate, .state = &tabulator});
    value->stage = node_with(context, stage, STAGE_VALUE, simplify(context, expression));
    return tabulator.tables;
}
