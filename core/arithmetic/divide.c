/* Floor division and modulo. They are what reshapes and splits leave behind, so these rules decide whether an access
 * is seen to be contiguous.
 *
 * Each rule first writes the dividend as `whole * divisor + rest`. If the rest is provably a proper remainder, the
 * division disappears. Otherwise the canonical form is `x // a % b`, with no term in x that the divisor divides.
 * With `0 <= j < 4`:
 *
 *     (i * 4 + j) // 4     becomes   i
 *     (i * 4 + j) // 8     becomes   i // 2
 *     (i * 4 + j) % 8      becomes   i % 2 * 4 + j
 *     i // 4 * 4 + i % 4   becomes   i
 */
#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/support/integer.h"

/* dividend = whole * divisor + rest */
typedef struct {
    Polynomial divisor, whole, rest;
    bool is_thorough; /* Takes every step of a long division. Sizes in types take one, as in TVM. */
    bool is_finished; /* The rest is less than the divisor, and not negative. */
} Division;

static bool lies_below(Context *context, const Polynomial *value, const Polynomial *limit) {
    Polynomial room = *limit;
    polynomial_add(&room, value, (Term){-1, NULL});
    polynomial_add_term(&room, (Term){-1, NULL});
    return polynomial_is_nonnegative(context, value) && polynomial_is_nonnegative(context, &room);
}

/* Moves `count` divisors from the rest to the whole part. */
static void carry(Division *division, int64_t count) {
    polynomial_add_term(&division->whole, (Term){count, NULL});
    polynomial_add(&division->rest, &division->divisor, (Term){-count, NULL});
}

static void divide_by_number(Context *context, Division *division, int64_t divisor) {
    carry(division, integer_floor_divide(polynomial_constant(&division->rest), divisor));
    Bounds bounds = polynomial_bounds(context, &division->rest);
    if (bounds.low > INT64_MIN && bounds.high < INT64_MAX &&
        integer_floor_divide(bounds.low, divisor) == integer_floor_divide(bounds.high, divisor))
        carry(division, integer_floor_divide(bounds.low, divisor));
}

/* One step of a long division by the divisor's `leading` term. False if that divides nothing in the rest. */
static bool take_multiples(Division *division, Term leading) {
    Polynomial multiples, others;
    polynomial_split(&division->rest, leading, &multiples, &others);
    polynomial_add(&division->whole, &multiples, (Term){1, NULL});
    for (int i = 0; i < multiples.count; i++) {
        Term term = multiples.terms[i];
        polynomial_add(&division->rest, &division->divisor, (Term){-term.coefficient, term.monomial});
    }
    return multiples.count && !division->rest.failed;
}

/* A divisor of several terms is divided out only where that leaves a proper remainder. */
static void divide_by_sum(Context *context, Division *division, const Polynomial *dividend) {
    int steps = division->is_thorough ? MAXIMUM_DEGREE : 1;
    for (int i = 0; i < division->divisor.count && division->divisor.terms[i].monomial; i++) {
        division->whole = (Polynomial){.dtype = dividend->dtype};
        division->rest = *dividend;
        for (int step = 0; step < steps && take_multiples(division, division->divisor.terms[i]); step++) {
            bool is_exact = division->is_thorough && !division->rest.count;
            if (is_exact || lies_below(context, &division->rest, &division->divisor))
                return;
        }
    }
    division->whole.count = 0;
    division->rest = *dividend;
}

static bool divide(Context *context, Division *division, Node *dividend, Node *divisor) {
    Polynomial value = polynomial_of(context, dividend);
    division->divisor = polynomial_of(context, divisor);
    division->whole = (Polynomial){.dtype = value.dtype};
    if (value.failed || division->divisor.failed || !division->divisor.count)
        return false;
    if (division->divisor.count == 1)
        polynomial_split(&value, division->divisor.terms[0], &division->whole, &division->rest);
    else
        divide_by_sum(context, division, &value);
    if (divisor->kind == NODE_INTEGER)
        divide_by_number(context, division, divisor->value.integer);
    division->is_finished = !division->rest.count || lies_below(context, &division->rest, &division->divisor);
    Node *rest = polynomial_node(context, &division->rest);
    return rest && !division->whole.failed && is_exact_integer(context, rest);
}

/* rest = high * factor + low, where the factor divides the divisor and low is a proper remainder of it. */
typedef struct {
    Term factor;
    Node *high, *reduced_divisor;
    Polynomial low;
} DigitSplit;

static bool find_digits(Context *context, const Division *division, DigitSplit *digits) {
    for (int i = 0; division->divisor.count == 1 && i < division->rest.count; i++) {
        Term factor = term_common_factor(division->divisor.terms[0], division->rest.terms[i]);
        if (factor.coefficient == 1 && !factor.monomial)
            continue;
        Polynomial high, reduced, none, limit = {.dtype = division->rest.dtype, .count = 1, .terms = {factor}};
        polynomial_split(&division->rest, factor, &high, &digits->low);
        int64_t spare =
            factor.monomial ? 0 : integer_floor_divide(polynomial_constant(&digits->low), factor.coefficient);
        polynomial_add_term(&high, (Term){spare, NULL});
        polynomial_add_term(&digits->low, (Term){-spare * factor.coefficient, NULL});
        if (!lies_below(context, &digits->low, &limit))
            continue;
        polynomial_split(&division->divisor, factor, &reduced, &none);
        digits->factor = factor;
        digits->high = polynomial_node(context, &high);
        digits->reduced_divisor = polynomial_node(context, &reduced);
        return digits->high && bounds_of(context, digits->reduced_divisor).low >= 0;
    }
    return false;
}

static bool is_division(Context *context, const Node *node, NodeKind kind) {
    return node_is(node, kind) && is_exact_integer(context, node->operands[BINARY_LEFT]) &&
           is_exact_integer(context, node->operands[BINARY_RIGHT]) &&
           bounds_of(context, node->operands[BINARY_RIGHT]).low >=
               (node->operands[BINARY_RIGHT]->summary & HAS_LOAD ? 1 : 0);
}

Node *exact_quotient(Context *context, Node *multiple, Node *divisor) {
    Division division = {.is_thorough = true};
    return divide(context, &division, multiple, divisor) && !division.rest.count
               ? polynomial_node(context, &division.whole)
               : NULL;
}

static Node *checked_product(Context *context, Node *a, Node *b) {
    Polynomial product = polynomial_of(context, node_create(context, NODE_MULTIPLY, a->dtype, NO_VALUE, NODES(a, b)));
    Bounds bounds = polynomial_bounds(context, &product);
    bool fits = a->dtype.bits == 64 || bounds.high <= INT32_MAX || bounds.high == INT64_MAX;
    return fits ? polynomial_node(context, &product) : NULL;
}

static Node *quotient_of_rest(Context *context, const Division *division, Node *divisor) {
    DigitSplit digits;
    if (find_digits(context, division, &digits))
        return simplify_quotient(context, digits.high, digits.reduced_divisor);
    Node *rest = polynomial_node(context, &division->rest), *other;
    if (is_division(context, rest, NODE_FLOOR_DIVIDE) &&
        (other = checked_product(context, rest->operands[BINARY_RIGHT], divisor)))
        return simplify_quotient(context, rest->operands[BINARY_LEFT], other);
    if (is_division(context, rest, NODE_FLOOR_MODULO) &&
        (other = exact_quotient(context, rest->operands[BINARY_RIGHT], divisor)))
        return simplify_modulo(context, simplify_quotient(context, rest->operands[BINARY_LEFT], divisor), other);
    return QUOTIENT(rest, divisor);
}

static WalkStep find_symbolic_axis(void *state, Node *node) {
    (void)state;
    if (node->kind != NODE_VARIABLE)
        return WALK_CONTINUE;
    return node->operands[VARIABLE_END] && node->operands[VARIABLE_END]->variables ? WALK_ABORT : WALK_PRUNE;
}

/* Whether it is a division by a sum, of an index that runs along a symbolic size. */
static bool divides_index(Context *context, Node *dividend, const Node *divisor) {
    return node_is_in(divisor, KINDS_POLYNOMIAL) && !node_walk(context, dividend, find_symbolic_axis, NULL);
}

Node *simplify_by_any_divisor(Context *context, Node *dividend, Node *divisor, bool wants_quotient) {
    if (!divides_index(context, dividend, divisor))
        return NULL;
    Division division = {.is_thorough = true};
    if (!divide(context, &division, dividend, divisor) || !division.is_finished)
        return NULL;
    return polynomial_node(context, wants_quotient ? &division.whole : &division.rest);
}

Node *simplify_quotient(Context *context, Node *dividend, Node *divisor) {
    Division division;
    division.is_thorough = divides_index(context, dividend, divisor);
    Node *result = NULL;
    if (divide(context, &division, dividend, divisor)) {
        if (!division.is_finished)
            polynomial_add_node(context, &division.whole, quotient_of_rest(context, &division, divisor),
                                (Term){1, NULL});
        result = polynomial_node(context, &division.whole);
    }
    return result ? result : QUOTIENT(dividend, divisor);
}

/* Inside `% d`, the term `x % m * c` is as good as `x * c` if d divides m * c. NULL if there is no such term. */
static Node *without_inner_modulo(Context *context, const Polynomial *rest, Node *divisor) {
    for (int i = 0; i < rest->count; i++) {
        Term term = rest->terms[i];
        if (!is_division(context, term.monomial, NODE_FLOOR_MODULO))
            continue;
        Node *period = checked_product(context, term.monomial->operands[BINARY_RIGHT],
                                       term_node(context, rest->dtype, (Term){term.coefficient, NULL}));
        if (!period || !exact_quotient(context, period, divisor))
            continue;
        Polynomial plain = *rest;
        polynomial_add_term(&plain, (Term){-term.coefficient, term.monomial});
        polynomial_add_node(context, &plain, term.monomial->operands[BINARY_LEFT], (Term){term.coefficient, NULL});
        Node *result = polynomial_node(context, &plain);
        return result && is_exact_integer(context, result) ? result : NULL;
    }
    return NULL;
}

Node *simplify_modulo(Context *context, Node *dividend, Node *divisor) {
    Division division;
    division.is_thorough = divides_index(context, dividend, divisor);
    DigitSplit digits;
    if (!divide(context, &division, dividend, divisor))
        return MODULO(dividend, divisor);
    Node *rest = polynomial_node(context, &division.rest), *result;
    if (division.is_finished)
        return rest;
    if (find_digits(context, &division, &digits)) {
        Node *high = simplify_modulo(context, digits.high, digits.reduced_divisor);
        polynomial_add_node(context, &digits.low, high, digits.factor);
        if ((result = polynomial_node(context, &digits.low)))
            return result;
    }
    result = without_inner_modulo(context, &division.rest, divisor);
    return result ? simplify_modulo(context, result, divisor) : MODULO(rest, divisor);
}

static int count_divisions(const Polynomial *polynomial) {
    Node *atoms[MAXIMUM_DEGREE];
    int count = 0;
    for (int i = 0; i < polynomial->count; i++)
        for (int j = term_atoms(polynomial->terms[i], atoms); j-- > 0;)
            count += atoms[j]->kind == NODE_FLOOR_DIVIDE || atoms[j]->kind == NODE_FLOOR_MODULO;
    return count;
}

/* Puts `value` in the atom's place if that leaves fewer divisions. */
static bool try_replacing(Context *context, Polynomial *polynomial, Node *atom, Node *value) {
    Polynomial cofactor, result;
    polynomial_split(polynomial, (Term){1, atom}, &cofactor, &result);
    for (int i = 0; i < cofactor.count; i++)
        polynomial_add_node(context, &result, value, cofactor.terms[i]);
    if (result.failed || count_divisions(&result) >= count_divisions(polynomial))
        return false;
    *polynomial = result;
    return true;
}

/* x % d is x - x // d * d, and also x % (d * m) - x // d % m * d for any m. */
static bool try_joining(Context *context, Polynomial *polynomial, Node *modulo) {
    Node *x = modulo->operands[BINARY_LEFT], *divisor = modulo->operands[BINARY_RIGHT],
         *quotient = simplify_quotient(context, x, divisor);
    if (try_replacing(context, polynomial, modulo, MINUS(x, TIMES(quotient, divisor))))
        return true;
    for (int i = 0; i < polynomial->count; i++) {
        Node *digit = polynomial->terms[i].monomial, *both;
        if (node_is(digit, NODE_FLOOR_MODULO) && digit->operands[BINARY_LEFT] == quotient &&
            is_division(context, digit, NODE_FLOOR_MODULO) &&
            (both = checked_product(context, divisor, digit->operands[BINARY_RIGHT]))) {
            Node *value = MINUS(simplify_modulo(context, x, both), TIMES(digit, divisor));
            return try_replacing(context, polynomial, modulo, value);
        }
    }
    return false;
}

static bool join_once(Context *context, Polynomial *polynomial) {
    Node *atoms[MAXIMUM_DEGREE];
    for (int i = 0; i < polynomial->count; i++)
        for (int j = term_atoms(polynomial->terms[i], atoms); j-- > 0;)
            if (is_division(context, atoms[j], NODE_FLOOR_MODULO) && try_joining(context, polynomial, atoms[j]))
                return true;
    return false;
}

void polynomial_recombine(Context *context, Polynomial *polynomial) {
    while (!polynomial->failed && count_divisions(polynomial) > 1 && join_once(context, polynomial))
        ;
}
