/* Host code runs before the steps that check it, so it must not trap. For each hazard, this finds the condition under
 * which an expression is safe, and it rewrites the expression to give some harmless value where it is not:
 *
 *     a / b    =>    safe if b != 0;    computed as a / (1 if b == 0 else b)
 *
 * The arm of a choice counts only if it is chosen. */
#include "core/host/hazard.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

const char *hazard_text(int hazard) {
    return hazard == HAZARD_OVERFLOW ? "a size is too large" : failure_message((Failure)hazard);
}

typedef struct {
    Context *context;
    int hazard;
    Map conditions; /* Under which each node is safe; none if it always is. */
} HazardSearch;

static bool divides_by_unknown(const Node *node) {
    return node_divides_integers(node) &&
           (node->operands[BINARY_RIGHT]->kind != NODE_INTEGER || !node->operands[BINARY_RIGHT]->value.integer);
}

/* The condition under which a signed sum or product does not overflow. It repeats the operation in floating point: a
 * result that has wrapped is at least twice the limit away from that, and any other is close to it. A test on
 * integers would not do, since the simplifier assumes that they never overflow, and would remove it. */
static Node *stays_in_range(Context *context, Node *node) {
    if (!node_is_in(node, KINDS_POLYNOMIAL) || node->dtype.code != TYPE_INT)
        return NULL;
    Bounds bounds = bounds_of(context, node);
    double limit = (double)((uint64_t)1 << (node->dtype.bits - 1));
    if ((double)bounds.low > -limit / 2 && (double)bounds.high < limit / 2)
        return NULL;
    Node *exact = BINARY(node->kind, CAST(DTYPE_FLOAT(64), node->operands[BINARY_LEFT]),
                         CAST(DTYPE_FLOAT(64), node->operands[BINARY_RIGHT]));
    Node *error = MINUS(CAST(DTYPE_FLOAT(64), node), exact);
    return LESS(TIMES(error, error), make_float(context, DTYPE_FLOAT(64), limit * limit));
}

static Node *own_condition(const HazardSearch *search, Node *node) {
    if (search->hazard == HAZARD_OVERFLOW)
        return stays_in_range(search->context, node);
    if (node->kind == NODE_REQUIRE && node->value.integer == search->hazard)
        return node->operands[REQUIRE_CONDITION];
    if (search->hazard == FAILURE_DIVISION && divides_by_unknown(node))
        return NOT_EQUAL(node->operands[BINARY_RIGHT], 0);
    return NULL;
}

static Node *skip_symbol(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_VARIABLE ? node : NULL;
}

static Node *find_hazard(void *state, Node *node) {
    HazardSearch *search = state;
    Context *context = search->context;
    Node *safe = NULL, *always = make_bool(context, true);
    bool chooses = node->kind == NODE_SELECT || node->kind == NODE_IF_THEN_ELSE;
    for (size_t i = 0; i < node->count; i++) {
        Node *operand = node->operands[i] ? map_get(&search->conditions, node->operands[i]) : NULL;
        if (operand && chooses && i)
            operand = SELECT(node->operands[CHOICE_CONDITION], i == 1 ? operand : always, i == 1 ? always : operand);
        safe = safe == operand ? safe : AND(safe, operand);
    }
    safe = AND(safe, own_condition(search, node));
    if (safe)
        map_put(&search->conditions, node, safe);
    return node;
}

Node *hazard_absence(Context *context, int hazard, Node *value) {
    if (hazard != FAILURE_DIVISION && hazard != HAZARD_OVERFLOW && !(value->summary & HAS_REQUIRE))
        return NULL;
    HazardSearch search = {context, hazard, {.arena = context->arena}};
    node_rewrite(context, value, &(Rewriter){.before = skip_symbol, .after = find_hazard, .state = &search});
    return map_get(&search.conditions, value);
}

Node *hazard_defuse(Context *context, Node *node) {
    if (node->kind == NODE_REQUIRE)
        return node->operands[REQUIRE_RESULT];
    if (!divides_by_unknown(node))
        return node;
    Node *divisor = node->operands[BINARY_RIGHT], *is_zero = EQUAL(divisor, 0);
    return node_with(context, node, BINARY_RIGHT, SELECT(is_zero, make_integer(context, divisor->dtype, 1), divisor));
}
