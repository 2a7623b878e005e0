/* The simplifier rewrites an expression from its leaves upwards, so each rule sees simplified operands. Sums go
 * through polynomial.c and divisions through divide.c. A comparison, minimum or maximum disappears if bounds.c can
 * prove its outcome. With `0 <= i < n`:
 *
 *     min(i + 1, n) - 1   becomes   i
 *     i * 2 < n * 2       becomes   True
 *
 * Each node remembers its simplified form. That is valid everywhere, because a variable carries its own bounds. */
#include "core/arithmetic/simplify.h"

#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

/* A variable that takes exactly one value is that value. One that may take none stays, as the axis of `x[:1]` does:
 * the planner drops the loop over an axis that is a constant. */
static Node *fold_single_value(Context *context, Node *node) {
    if (!node_is(node, NODE_VARIABLE) || !node->operands[VARIABLE_END] || !dtype_is_integer(node->dtype))
        return node;
    Bounds bounds = bounds_of(context, node);
    bool has_one_value = bounds.low == bounds.high && bounds_of(context, node->operands[VARIABLE_END]).low > bounds.low;
    return has_one_value ? make_integer(context, node->dtype, bounds.low) : node;
}

static Node *simplify_sum(Context *context, Node *node) {
    if (!is_exact_integer(context, node))
        return node;
    Polynomial polynomial = polynomial_of(context, node);
    polynomial_recombine(context, &polynomial);
    Node *canonical = polynomial_node(context, &polynomial);
    return canonical ? canonical : node;
}

static Node *simplify_division(Context *context, Node *node, Node *a, Node *b) {
    if ((node->kind == NODE_DIVIDE || node->kind == NODE_REMAINDER) && bounds_of(context, a).low < 0)
        return node;
    bool quotient = node->kind == NODE_DIVIDE || node->kind == NODE_FLOOR_DIVIDE;
    /* A size or an axis is not zero where it divides, but a loaded zero must still fail the call. */
    if (bounds_of(context, b).low < (b->summary & HAS_LOAD ? 1 : 0)) {
        Node *simpler = b->summary ? NULL : simplify_by_any_divisor(context, a, b, quotient);
        return simpler ? simpler : node;
    }
    return quotient ? simplify_quotient(context, a, b) : simplify_modulo(context, a, b);
}

static Node *simplify_extreme(Context *context, Node *node, Node *a, Node *b) {
    if (is_at_most(context, a, 0, b))
        return node->kind == NODE_MINIMUM ? a : b;
    if (is_at_most(context, b, 0, a))
        return node->kind == NODE_MINIMUM ? b : a;
    return a->kind == NODE_INTEGER ? BINARY(node->kind, b, a) : node;
}

/* `high * 16 + low < 32` is `high < 2`: with fewer variables, it may be the same for a whole vector. */
static Node *without_low_digits(Context *context, Node *a, int64_t gap, Node *b) {
    Polynomial terms = polynomial_of(context, a);
    if (b->kind != NODE_INTEGER || a->summary || terms.failed || terms.count < 2 || b->value.integer > INT32_MAX ||
        b->value.integer < INT32_MIN || a->dtype.bits != 64)
        return NULL;
    Node *excess = simplify(context, PLUS(a, gap - 1 - b->value.integer));
    for (int i = 0; i < terms.count; i++) {
        if (!terms.terms[i].monomial || terms.terms[i].coefficient < 2)
            continue;
        Node *scaled = simplify_quotient(context, excess, make_index(context, terms.terms[i].coefficient));
        Polynomial rest = polynomial_of(context, scaled);
        int64_t constant = polynomial_constant(&rest);
        polynomial_add_term(&rest, (Term){-constant, NULL});
        if (rest.count && !node_collect(context, scaled, NODE_FLOOR_DIVIDE).count && !rest.failed)
            return LESS(polynomial_node(context, &rest), -constant);
    }
    return NULL;
}

/* a + gap <= b */
static Node *simplify_order(Context *context, Node *node, Node *a, int64_t gap, Node *b) {
    if (is_at_most(context, a, gap, b))
        return make_bool(context, true);
    if (is_at_most(context, b, 1 - gap, a))
        return make_bool(context, false);
    Node *shorter = without_low_digits(context, a, gap, b);
    if (shorter)
        return shorter;
    shorter = without_low_digits(context, b, 1 - gap, a);
    return shorter ? AT_LEAST(shorter->operands[BINARY_LEFT], shorter->operands[BINARY_RIGHT]) : node;
}

static Node *simplify_equality(Context *context, Node *node, Node *a, Node *b) {
    if (is_at_most(context, a, 1, b) || is_at_most(context, b, 1, a))
        return make_bool(context, node->kind == NODE_NOT_EQUAL);
    if (a == b || (is_at_most(context, a, 0, b) && is_at_most(context, b, 0, a)))
        return make_bool(context, node->kind == NODE_EQUAL);
    return node;
}

Node *comparison_slack(Context *context, const Node *test) {
    if (!node_is_in(test, KINDS_ORDERING) || test->summary)
        return NULL;
    Node *a = test->operands[BINARY_LEFT], *b = test->operands[BINARY_RIGHT];
    Node *slack = test->kind == NODE_LESS || test->kind == NODE_LESS_EQUAL ? MINUS(b, a) : MINUS(a, b);
    slack = test->kind == NODE_LESS || test->kind == NODE_GREATER ? MINUS(slack, 1) : slack;
    return dtype_equal(a->dtype, DTYPE_INDEX) && is_exact_integer(context, slack) ? simplify(context, slack) : NULL;
}

/* Whether one of the tests in `known` is this one in other words, or a stricter one: `i >= 2` for `i - 1 >= 0`. */
static bool follows_from(Context *context, const Node *known, const Node *test) {
    if (known->kind == NODE_AND)
        return follows_from(context, known->operands[BINARY_LEFT], test) ||
               follows_from(context, known->operands[BINARY_RIGHT], test);
    Node *least = known->variables == test->variables ? comparison_slack(context, known) : NULL;
    Node *slack = least ? comparison_slack(context, test) : NULL,
         *more = slack ? simplify(context, MINUS(slack, least)) : NULL;
    return node_is(more, NODE_INTEGER) && more->value.integer >= 0;
}

/* The condition without the tests that follow from what is known. */
static Node *given(Context *context, const Node *known, Node *condition) {
    if (condition->kind != NODE_AND)
        return follows_from(context, known, condition) ? make_bool(context, true) : condition;
    return AND(given(context, known, condition->operands[BINARY_LEFT]),
               given(context, known, condition->operands[BINARY_RIGHT]));
}

static Node *simplify_binary(Context *context, NodeKind kind, Node *a, Node *b) {
    Node *node = BINARY(kind, a, b);
    if (node->kind != kind || node->operands[BINARY_LEFT] != a || node->operands[BINARY_RIGHT] != b)
        return node;
    if (kind == NODE_AND || kind == NODE_OR)
        return a == b && !(a->summary & HAS_CALL) ? a : kind == NODE_AND ? AND(a, given(context, a, b)) : node;
    if (kind_is_in(kind, KINDS_POLYNOMIAL))
        return simplify_sum(context, node);
    if (!is_exact_integer(context, a) || !is_exact_integer(context, b))
        return node;
    switch (kind) {
    case NODE_MINIMUM:
    case NODE_MAXIMUM: return simplify_extreme(context, node, a, b);
    case NODE_EQUAL:
    case NODE_NOT_EQUAL: return simplify_equality(context, node, a, b);
    case NODE_LESS:
    case NODE_LESS_EQUAL: return simplify_order(context, node, a, kind == NODE_LESS, b);
    case NODE_GREATER:
    case NODE_GREATER_EQUAL: return simplify_order(context, node, b, kind == NODE_GREATER, a);
    default: return simplify_division(context, node, a, b);
    }
}

static bool keeps_value(Context *context, const Node *cast) {
    Node *source = cast->operands[UNARY_OPERAND];
    if (!dtype_is_integer(source->dtype) || !dtype_is_integer(cast->dtype) || cast->dtype.lanes != 1)
        return false;
    if (source->dtype.code == cast->dtype.code && source->dtype.bits <= cast->dtype.bits)
        return true;
    Bounds bounds = bounds_of(context, source);
    return bounds.low >= (cast->dtype.code == TYPE_INT && source->dtype.code == TYPE_INT ? INT64_MIN : 0) &&
           dtype_wrap(cast->dtype, bounds.low) == bounds.low && dtype_wrap(cast->dtype, bounds.high) == bounds.high;
}

static bool commutes_with_widening(Context *context, Node *node) {
    if (node->dtype.bits >= 64 || !node_is_in(node, KINDS_ARITHMETIC) || !is_exact_integer(context, node))
        return false;
    return !node_is_in(node, KINDS_DIVISION) || bounds_of(context, node->operands[BINARY_RIGHT]).low >= 0;
}

/* A widening cast moves down to the leaves, so that an index computed in 32 bits is a polynomial in 64. */
static Node *simplify_cast(Context *context, DataType dtype, Node *source) {
    if (source->kind == NODE_CAST && dtype_is_integer(dtype) && keeps_value(context, source))
        return simplify_cast(context, dtype, source->operands[UNARY_OPERAND]);
    if (dtype_equal(dtype, DTYPE_INDEX) && commutes_with_widening(context, source)) {
        Node *a = CAST(dtype, source->operands[BINARY_LEFT]), *b = CAST(dtype, source->operands[BINARY_RIGHT]);
        return simplify(context, BINARY(source->kind, a, b));
    }
    return CAST(dtype, source);
}

static Node *simplify_choice(Node *node, Node *const *operands) {
    Node *condition = operands[CHOICE_CONDITION], *then = operands[CHOICE_THEN];
    bool tests_again = node->kind == NODE_IF_THEN_ELSE && then->kind == NODE_IF_THEN_ELSE &&
                       node_is_integer(given(node->context, condition, then->operands[CHOICE_CONDITION]), 1);
    then = tests_again ? then->operands[CHOICE_THEN] : then;
    if (then == operands[CHOICE_ELSE] && !(condition->summary & (HAS_CALL | HAS_REQUIRE)))
        return then;
    return CHOICE(node->kind, condition, then, operands[CHOICE_ELSE]);
}

/* `node` has simplified operands. */
static Node *apply_rules(Context *context, Node *node) {
    Node *const *operands = node->operands;
    if (node_is_in(node, KINDS_BINARY))
        return simplify_binary(context, node->kind, operands[BINARY_LEFT], operands[BINARY_RIGHT]);
    switch (node->kind) {
    case NODE_NOT:
        return operands[UNARY_OPERAND]->kind == NODE_NOT ? operands[UNARY_OPERAND]->operands[UNARY_OPERAND]
                                                         : NOT(operands[UNARY_OPERAND]);
    case NODE_CAST: return simplify_cast(context, node->dtype, operands[UNARY_OPERAND]);
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE: return simplify_choice(node, operands);
    case NODE_REQUIRE:
        return make_require(context, (Failure)node->value.integer, operands[REQUIRE_CONDITION],
                            operands[REQUIRE_RESULT]);
    default: return node;
    }
}

/* Whether a variable among a node's operands is a use of it, and not where it is defined or listed. */
static bool uses_operands(const Node *node) {
    return (node_is_in(node, KINDS_OPERATION) && node->kind != NODE_LET) || node->kind == NODE_SHAPE;
}

static Node *known_already(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER || !node->count ? node : node->simplified;
}

static Node *simplify_node(void *state, Node *node) {
    Context *context = state;
    if (node->simplified)
        return node->simplified;
    Node *result = node;
    for (size_t i = 0; uses_operands(node) && i < node->count; i++)
        result = node_with(context, result, i, fold_single_value(context, result->operands[i]));
    result = apply_rules(context, result);
    result->simplified = result;
    return node->simplified = result;
}

Node *simplify(Context *context, Node *node) {
    if (node && !known_already(context, node))
        node->simplified = node_rewrite(context, node, &(Rewriter){known_already, simplify_node, NULL, context});
    return node ? fold_single_value(context, known_already(context, node)) : NULL;
}

bool prove(Context *context, Node *condition) {
    return node_is_integer(simplify(context, condition), 1);
}

bool prove_equal(Context *context, Node *a, Node *b) {
    if (a == b || !a || !b)
        return a == b;
    if (a->kind == NODE_SHAPE || a->kind == NODE_LIST) {
        bool equal = (b->kind == NODE_SHAPE || b->kind == NODE_LIST) && a->count == b->count;
        for (size_t i = 0; equal && i < a->count; i++)
            equal = prove_equal(context, a->operands[i], b->operands[i]);
        return equal;
    }
    if (a->kind == NODE_INTEGER && b->kind == NODE_INTEGER)
        return a->value.integer == b->value.integer;
    return dtype_is_integer(a->dtype) && dtype_is_integer(b->dtype) && a->dtype.lanes == b->dtype.lanes &&
           prove(context, EQUAL(CAST(DTYPE_INDEX, a), CAST(DTYPE_INDEX, b)));
}
