/* Rewrites that become possible only once fusion has put literals and guards side by side:
 *
 *     pow(x, 2)  =>  x * x        x / 4  =>  x * 0.25        (a if p else 0) if q else 0  =>  a if q and p else 0
 */
#include "core/arithmetic/evaluate.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/attention.h"
#include "core/plan/graph.h"

#include <math.h>

static bool is_real(const Node *node, double value) {
    return node->kind == NODE_FLOAT && node->value.real == value;
}

static Node *tidy_power(Node *power) {
    Node *base = argument_of(power, 0), *exponent = argument_of(power, 1);
    if (is_real(exponent, 1))
        return base;
    if (is_real(exponent, 2))
        return TIMES(base, base);
    if (is_real(exponent, 3) && base->dtype.bits >= 32)
        return TIMES(TIMES(base, base), base);
    return power;
}

/* The reciprocal of a division's constant divisor; 0 if it has none that is a normal float. */
static double reciprocal_of(const Node *division) {
    const Node *divisor = division->kind == NODE_DIVIDE ? division->operands[BINARY_RIGHT] : NULL;
    if (!node_is(divisor, NODE_FLOAT) || divisor->dtype.bits < 32 || !isnormal((float)divisor->value.real))
        return 0;
    return isnormal((float)(1 / divisor->value.real)) ? 1 / divisor->value.real : 0;
}

/* Only a power of two has an exact reciprocal. */
static Node *tidy_division(Node *division) {
    double reciprocal = reciprocal_of(division);
    bool is_exact = fabs(frexp(reciprocal, &(int){0})) == 0.5;
    return is_exact ? TIMES(division->operands[BINARY_LEFT], reciprocal) : division;
}

/* GELU's `erf(x / sqrt(2))`. The product may differ from the quotient in its last bit. But erf never amplifies that,
 * and its own formula in float32 is a few such bits off. */
static Node *tidy_erf(Node *erf) {
    Node *division = argument_of(erf, 0);
    double reciprocal = erf->dtype.bits == 32 ? reciprocal_of(division) : 0;
    return reciprocal ? MATH(ERF, TIMES(division->operands[BINARY_LEFT], reciprocal)) : erf;
}

static Node *tidy_intrinsic(Node *call) {
    switch (call->value.integer) {
    case INTRINSIC_POW: return tidy_power(call);
    case INTRINSIC_ERF: return tidy_erf(call);
    default: return call;
    }
}

static Node *join_guards(Node *outer) {
    Node *inner = outer->operands[CHOICE_THEN];
    if (inner->kind != NODE_IF_THEN_ELSE || inner->operands[CHOICE_ELSE] != outer->operands[CHOICE_ELSE] ||
        inner->operands[CHOICE_CONDITION]->summary)
        return outer;
    return IF_THEN_ELSE(AND(outer->operands[CHOICE_CONDITION], inner->operands[CHOICE_CONDITION]),
                        inner->operands[CHOICE_THEN], outer->operands[CHOICE_ELSE]);
}

static Node *tidy_node(void *state, Node *node) {
    Context *context = state;
    Node *folded =
        node->count && !node->variables && dtype_is_float(node->dtype) ? evaluate_scalar(context, node) : NULL;
    if (folded)
        return folded;
    switch (node->kind) {
    case NODE_INTRINSIC: return tidy_intrinsic(node);
    case NODE_MULTIPLY: return is_real(node->operands[BINARY_RIGHT], 1) ? node->operands[BINARY_LEFT] : node;
    case NODE_DIVIDE: return tidy_division(node);
    case NODE_IF_THEN_ELSE: return join_guards(node);
    default: return node;
    }
}

static Node *skip_indices(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_LOAD || node->kind == NODE_VARIABLE ? node : NULL;
}

void tidy_stages(Graph *graph) {
    Context *context = graph->context;
    LIST_FOR_EACH (step, &graph->steps) {
        Value *value = step->value;
        if (!value || stage_attends(value->stage)) /* Its form must stay. */
            continue;
        Node *expression =
            node_rewrite(context, stage_value(value->stage), &(Rewriter){skip_indices, tidy_node, NULL, context});
        if (value->traits.is_irregular && !graph->machine->is_gpu) /* No schedule will see to its sums. */
            expression = nest_long_sums(context, expression);
        value->stage = node_with(context, value->stage, STAGE_VALUE, expression);
    }
}
