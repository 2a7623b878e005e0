/* Rewrites that only become possible once fusion has put literals and guards side by side. */
#include "core/arithmetic/evaluate.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

#include <math.h>

typedef struct {
    Context *context;
    bool approximate; /* The stage sums products in an order of its own, and nothing in it magnifies a last bit. */
} Tidier;

static bool is_real(const Node *node, double value) {
    return node->kind == NODE_FLOAT && node->value.real == value;
}

static Node *tidy_power(Context *context, Node *power) {
    Node *base = power->operands[0], *exponent = power->operands[1];
    if (is_real(exponent, 1))
        return base;
    if (is_real(exponent, 2))
        return make_multiply(context, base, base);
    if (is_real(exponent, 3) && base->dtype.bits >= 32)
        return make_multiply(context, make_multiply(context, base, base), base);
    return power;
}

static Node *tidy_division(const Tidier *tidier, Node *division) {
    Node *divisor = division->operands[1];
    if (divisor->kind != NODE_FLOAT || divisor->dtype.bits < 32 || !isnormal((float)divisor->value.real) ||
        !isnormal((float)(1 / divisor->value.real)))
        return division;
    bool is_exact = fabs(frexp(divisor->value.real, &(int){0})) == 0.5;
    Node *reciprocal = make_float(tidier->context, divisor->dtype, 1 / divisor->value.real);
    return is_exact || tidier->approximate ? make_multiply(tidier->context, division->operands[0], reciprocal)
                                           : division;
}

static Node *join_guards(Context *context, Node *outer) {
    Node *inner = outer->operands[1];
    if (inner->kind != NODE_IF_THEN_ELSE || inner->operands[2] != outer->operands[2] || inner->operands[0]->summary)
        return outer;
    return make_if_then_else(context, make_and(context, outer->operands[0], inner->operands[0]), inner->operands[1],
                             outer->operands[2]);
}

static Node *tidy_node(void *state, Node *node) {
    const Tidier *tidier = state;
    Node *folded =
        node->count && !node->variables && dtype_is_float(node->dtype) ? evaluate_scalar(tidier->context, node) : NULL;
    if (folded)
        return folded;
    switch (node->kind) {
    case NODE_INTRINSIC: return node->value.integer == INTRINSIC_POW ? tidy_power(tidier->context, node) : node;
    case NODE_MULTIPLY: return is_real(node->operands[1], 1) ? node->operands[0] : node;
    case NODE_DIVIDE: return tidy_division(tidier, node);
    case NODE_IF_THEN_ELSE: return join_guards(tidier->context, node);
    default: return node;
    }
}

static Node *skip_indices(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_LOAD || node->kind == NODE_VARIABLE ? node : NULL;
}

static WalkStep find_step_function(void *state, Node *node) {
    (void)state;
    bool rounds = node->kind == NODE_INTRINSIC && node->value.integer >= INTRINSIC_FLOOR &&
                  node->value.integer <= INTRINSIC_NEARBYINT;
    if (rounds || (node->kind == NODE_CAST && !dtype_is_float(node->dtype)))
        return WALK_ABORT;
    return node->kind == NODE_LOAD || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static bool is_approximate(Context *context, const Value *value) {
    Node *reduce = stage_reduce(value->stage);
    bool sums_products = reduce && dtype_is_float(reduce->dtype) && node_is(reduce_source(reduce), NODE_MULTIPLY);
    return (sums_products || value->ragged) && dtype_is_float(value->buffer->dtype) &&
           node_walk(context, stage_value(value->stage), find_step_function, NULL);
}

void tidy_stages(Graph *graph) {
    Context *context = graph->context;
    LIST_FOR_EACH (step, &graph->steps) {
        Value *value = step->value;
        if (!value)
            continue;
        Tidier tidier = {context, is_approximate(context, value)};
        Node *expression =
            node_rewrite(context, stage_value(value->stage), &(Rewriter){skip_indices, tidy_node, NULL, &tidier});
        value->stage = node_with(context, value->stage, STAGE_VALUE, expression);
    }
}
