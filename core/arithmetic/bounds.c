/* The range of an integer expression, and proofs that a polynomial is not negative.
 *
 * Ranges come from interval arithmetic. A range always holds every value that the expression can take, so a sum that
 * may wrap gets the whole range of its dtype.
 *
 * Intervals cannot relate an axis to a symbolic extent. A proof therefore replaces one atom after another by its
 * worst case, until the intervals decide or the proof runs out of fuel. With `i < n` and `j < 4`:
 *
 *     4 * n - 1 - 4 * i - j >= 0         falls as i rises, so try i = n - 1
 *     3 - j >= 0                         holds, since its range is [0, 3]
 */
#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"

#include <math.h>

#define UNBOUNDED ((Bounds){INT64_MIN, INT64_MAX})

/* How many cases a proof may try before it gives up. */
enum { PROOF_FUEL = 48 };

enum { MOST_FACTS = 6 };

/* A variable with no bound is taken to be a size, which cannot overflow unless it is scaled by more than this. */
static const double LARGEST_SCALE = 0x1p40;

typedef struct {
    Bounds bounds;
    bool wraps;
    double scale; /* For a sum or product: the most that its constants can magnify a variable, or add to one. */
} Range;

static bool is_infinite(int64_t end) {
    return end == INT64_MIN || end == INT64_MAX;
}

static int64_t add_ends(int64_t a, int64_t b, int64_t infinity, bool *overflow) {
    int64_t sum;
    if (a == infinity || b == infinity)
        return infinity;
    return __builtin_add_overflow(a, b, &sum) ? (*overflow = true, infinity) : sum;
}

static int64_t multiply_ends(int64_t a, int64_t b, bool *overflow) {
    int64_t product, infinity = (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    if (is_infinite(a) || is_infinite(b))
        return a && b ? infinity : 0;
    return __builtin_mul_overflow(a, b, &product) ? (*overflow = true, infinity) : product;
}

Bounds join_bounds(Bounds a, Bounds b) {
    return (Bounds){integer_minimum(a.low, b.low), integer_maximum(a.high, b.high)};
}

static Bounds add_bounds(Bounds a, Bounds b, bool *overflow) {
    return (Bounds){add_ends(a.low, b.low, INT64_MIN, overflow), add_ends(a.high, b.high, INT64_MAX, overflow)};
}

static Bounds multiply_bounds(Bounds a, Bounds b, bool *overflow) {
    Bounds product = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = multiply_ends(corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low, overflow);
        product = join_bounds(product, (Bounds){value, value});
    }
    return product;
}

static int64_t floor_end(int64_t end, int64_t divisor) {
    return is_infinite(end) ? end : integer_floor_divide(end, divisor);
}

/* A divisor of zero gives no value, so it does not count. */
static Bounds quotient_bounds(Bounds a, Bounds b) {
    int64_t smallest = integer_maximum(b.low, 1), largest = integer_maximum(b.high, 1);
    return (Bounds){floor_end(a.low, a.low < 0 ? smallest : largest),
                    floor_end(a.high, a.high < 0 ? largest : smallest)};
}

static Bounds modulo_bounds(Bounds a, Bounds b) {
    int64_t high = is_infinite(b.high) ? b.high : integer_maximum(b.high, 1) - 1;
    return (Bounds){0, a.low >= 0 ? integer_minimum(a.high, high) : high};
}

Bounds dtype_bounds(DataType dtype) {
    if (dtype.code == TYPE_BOOL)
        return (Bounds){0, 1};
    if (!dtype_is_integer(dtype) || dtype.bits < 1 || dtype.bits >= 64)
        return UNBOUNDED;
    int64_t half = (int64_t)1 << (dtype.bits - 1);
    return dtype.code == TYPE_INT ? (Bounds){-half, half - 1} : (Bounds){0, 2 * half - 1};
}

static bool is_wide_signed(DataType dtype) {
    return dtype.code == TYPE_INT && dtype.bits >= 32 && dtype.lanes == 1;
}

static Bounds variable_bounds(Context *context, const Node *variable) {
    Node *low = variable->operands[VARIABLE_LOW], *end = variable->operands[VARIABLE_END];
    Bounds bounds = is_wide_signed(variable->dtype) ? UNBOUNDED : dtype_bounds(variable->dtype);
    if (low)
        bounds.low = bounds_of(context, low).low;
    int64_t limit = end ? bounds_of(context, end).high : INT64_MAX;
    if (!is_infinite(limit))
        bounds.high = integer_maximum(limit - 1, bounds.low);
    return bounds;
}

static Range range_of(Context *context, Node *node);

static Range arithmetic_range(Context *context, const Node *node) {
    Range a = range_of(context, node->operands[BINARY_LEFT]), b = range_of(context, node->operands[BINARY_RIGHT]);
    Range result = {.wraps = a.wraps || b.wraps,
                    .scale = node->kind == NODE_MULTIPLY ? a.scale * b.scale : fmax(a.scale, b.scale)};
    if (node->kind == NODE_SUBTRACT)
        b.bounds = multiply_bounds(b.bounds, (Bounds){-1, -1}, &result.wraps);
    result.bounds = (node->kind == NODE_MULTIPLY ? multiply_bounds : add_bounds)(a.bounds, b.bounds, &result.wraps);
    bool trusted =
        is_wide_signed(node->dtype) && !(node->summary & (HAS_LOAD | HAS_CALL)) && result.scale <= LARGEST_SCALE;
    Bounds limits = dtype_bounds(node->dtype);
    for (int i = 0; i < 2; i++) {
        int64_t end = i ? result.bounds.high : result.bounds.low;
        result.wraps |= is_infinite(end) ? !trusted : end < limits.low || end > limits.high;
    }
    return result.wraps ? (Range){limits, true, 1} : result;
}

/* The bounds of a node whose value comes from its last two operands. */
static Bounds binary_bounds(Context *context, const Node *node) {
    Bounds a = bounds_of(context, node->operands[node->count - 2]);
    Bounds b = bounds_of(context, node->operands[node->count - 1]);
    bool floors = b.low >= 0 && (a.low >= 0 || node->kind == NODE_FLOOR_DIVIDE || node->kind == NODE_FLOOR_MODULO);
    switch (node->kind) {
    case NODE_MINIMUM: return (Bounds){integer_minimum(a.low, b.low), integer_minimum(a.high, b.high)};
    case NODE_MAXIMUM: return (Bounds){integer_maximum(a.low, b.low), integer_maximum(a.high, b.high)};
    case NODE_DIVIDE:
    case NODE_FLOOR_DIVIDE: return floors ? quotient_bounds(a, b) : dtype_bounds(node->dtype);
    case NODE_REMAINDER:
    case NODE_FLOOR_MODULO: return floors ? modulo_bounds(a, b) : dtype_bounds(node->dtype);
    default: return join_bounds(a, b);
    }
}

static Bounds cast_bounds(Context *context, const Node *cast) {
    Node *source = cast->operands[UNARY_OPERAND];
    Bounds bounds = bounds_of(context, source), limits = dtype_bounds(cast->dtype);
    bool widens =
        is_wide_signed(source->dtype) && is_wide_signed(cast->dtype) && cast->dtype.bits >= source->dtype.bits;
    return widens || (bounds.low >= limits.low && bounds.high <= limits.high) ? bounds : limits;
}

static Bounds ramp_bounds(Context *context, const Node *ramp) {
    Node *span = TIMES(ramp->operands[RAMP_STRIDE], ramp->dtype.lanes - 1);
    Node *first = ramp->operands[RAMP_BASE], *last = PLUS(first, span);
    return join_bounds(bounds_of(context, first), bounds_of(context, last));
}

/* The bounds of `x & constant`, `x >> constant` and `x ^ constant`. Other intrinsics may give any value. */
static Bounds intrinsic_bounds(Context *context, const Node *node) {
    Bounds any = dtype_bounds(node->dtype);
    bool masks = node_is_intrinsic(node, INTRINSIC_BITWISE_AND);
    bool shifts = node_is_intrinsic(node, INTRINSIC_SHIFT_RIGHT);
    bool flips = node_is_intrinsic(node, INTRINSIC_BITWISE_XOR);
    const Node *right = masks || shifts || flips ? argument_of(node, 1) : NULL;
    if (!node_is(right, NODE_INTEGER) || right->value.integer < 0)
        return any;
    int64_t constant = right->value.integer;
    if (masks)
        return (Bounds){0, constant};
    Bounds operand = bounds_of(context, argument_of(node, 0));
    if (operand.low < 0 || operand.high == INT64_MAX)
        return any;
    if (shifts)
        return node->dtype.bits < 64 && constant < node->dtype.bits ? (Bounds){0, operand.high >> constant} : any;
    bool is_all_ones = !(operand.high & (operand.high + 1));
    return is_all_ones && constant <= operand.high ? (Bounds){0, operand.high} : any;
}

/* The bounds of any node but a sum or a product. */
static Bounds atom_bounds(Context *context, Node *node) {
    switch (node->kind) {
    case NODE_VARIABLE: return variable_bounds(context, node);
    case NODE_DIVIDE:
    case NODE_REMAINDER:
    case NODE_FLOOR_DIVIDE:
    case NODE_FLOOR_MODULO:
    case NODE_MINIMUM:
    case NODE_MAXIMUM:
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE: return binary_bounds(context, node);
    case NODE_CAST: return cast_bounds(context, node);
    case NODE_REQUIRE: return bounds_of(context, node->operands[REQUIRE_RESULT]);
    case NODE_BROADCAST: return bounds_of(context, node->operands[UNARY_OPERAND]);
    case NODE_INTRINSIC: return intrinsic_bounds(context, node);
    case NODE_RAMP: return ramp_bounds(context, node);
    default: return dtype_bounds(node->dtype);
    }
}

static Range compute_range(Context *context, Node *node) {
    if (!dtype_is_integer(node->dtype) || (node->dtype.code == TYPE_UINT && node->dtype.bits == 64))
        return (Range){dtype_bounds(node->dtype), false, 1};
    if (node_is_in(node, KINDS_POLYNOMIAL))
        return arithmetic_range(context, node);
    return (Range){atom_bounds(context, node), false, 1};
}

static Range range_of(Context *context, Node *node) {
    if (node->kind == NODE_INTEGER && (node->value.integer >= 0 || node->dtype.code == TYPE_INT))
        return (Range){{node->value.integer, node->value.integer}, false, fabs((double)node->value.integer)};
    Range *known = map_get(&context->bounds, node);
    if (!known) {
        Range range = compute_range(context, node);
        known = ARENA_NEW(context->arena, Range, 1);
        *known = range;
        map_put(&context->bounds, node, known);
    }
    return *known;
}

Bounds bounds_of(Context *context, Node *integer) {
    return range_of(context, integer).bounds;
}

bool is_exact_integer(Context *context, Node *node) {
    return is_wide_signed(node->dtype) && !(node->summary & HAS_CALL) && !range_of(context, node).wraps;
}

/* An atom that is known to be at least `low`, in a claim that mentions an axis whose extent it decides. */
typedef struct {
    Node *atom;
    int64_t low;
} LowerBound;

typedef struct {
    Context *context;
    int fuel, fact_count;
    LowerBound facts[MOST_FACTS];
} Proof;

/* The place of the atom's fact, or `fact_count`. */
static int find_fact(const Proof *proof, const Node *atom) {
    int at = 0;
    while (at < proof->fact_count && proof->facts[at].atom != atom)
        at++;
    return at;
}

/* Where an axis has a value, its extent is positive: under `i < n - 1`, n is at least 2. */
static void learn_from(Proof *proof, const Node *axis) {
    Context *context = proof->context;
    Node *end = axis->kind == NODE_VARIABLE ? axis->operands[VARIABLE_END] : NULL;
    if (!end || !node_is_integer(axis->operands[VARIABLE_LOW], 0) || bounds_of(context, end).low >= 0 ||
        proof->fact_count == MOST_FACTS || !is_exact_integer(context, end))
        return;
    Polynomial extent = polynomial_of(context, simplify(context, end));
    int64_t constant = polynomial_constant(&extent);
    Term term = extent.terms[0];
    if (extent.failed || extent.count != 2 || constant >= 0 || term.coefficient < 0)
        return;
    LowerBound fact = {term.monomial, -constant / term.coefficient + 1};
    int at = find_fact(proof, fact.atom);
    if (node_is(fact.atom, NODE_MULTIPLY) || (at < proof->fact_count && proof->facts[at].low >= fact.low))
        return;
    proof->facts[at] = fact;
    proof->fact_count += at == proof->fact_count;
}

/* Puts `atom + low` in the place of the fact's atom, which then stands for the excess over its least value. */
static void shift(Polynomial *polynomial, LowerBound fact) {
    Polynomial whole = *polynomial, cofactor;
    polynomial_split(&whole, (Term){1, fact.atom}, &cofactor, polynomial);
    if (!cofactor.count)
        return;
    shift(&cofactor, fact);
    polynomial_add(polynomial, &cofactor, (Term){1, fact.atom});
    polynomial_add(polynomial, &cofactor, (Term){fact.low, NULL});
}

/* The bounds of a polynomial that has been shifted by the proof's facts. */
static Bounds shifted_bounds(const Proof *proof, const Polynomial *polynomial) {
    Bounds sum = {0, 0};
    bool overflow = polynomial->failed;
    for (int i = 0; i < polynomial->count; i++) {
        Node *atoms[MAXIMUM_DEGREE];
        Bounds product = {polynomial->terms[i].coefficient, polynomial->terms[i].coefficient};
        for (int j = term_atoms(polynomial->terms[i], atoms); j-- > 0;) {
            bool is_excess = find_fact(proof, atoms[j]) < proof->fact_count;
            Bounds factor = is_excess ? (Bounds){0, INT64_MAX} : bounds_of(proof->context, atoms[j]);
            product = multiply_bounds(product, factor, &overflow);
        }
        sum = add_bounds(sum, product, &overflow);
    }
    return overflow ? UNBOUNDED : sum;
}

/* The shift shows the sign of `(n - 1) * (n - 1)`, which the bounds of `n * n - 2 * n + 1` do not. */
static Bounds sum_bounds(const Proof *proof, const Polynomial *polynomial) {
    Bounds plain = polynomial_bounds(proof->context, polynomial);
    if (!proof->fact_count)
        return plain;
    Polynomial shifted = *polynomial;
    for (int i = 0; i < proof->fact_count; i++)
        shift(&shifted, proof->facts[i]);
    Bounds known = shifted_bounds(proof, &shifted);
    return (Bounds){integer_maximum(plain.low, known.low), integer_minimum(plain.high, known.high)};
}

Bounds polynomial_bounds(Context *context, const Polynomial *polynomial) {
    return shifted_bounds(&(Proof){.context = context}, polynomial);
}

static bool is_nonnegative(Proof *proof, const Polynomial *polynomial);

/* A polynomial as `cofactor * atom + rest`. */
typedef struct {
    Context *context;
    Polynomial cofactor, rest;
    Proof *proof;
} Elimination;

/* Whether the polynomial is not negative with `(value + offset) / scale` in place of the atom. */
static bool holds_at(const Elimination *elimination, Node *value, int64_t offset, int64_t scale) {
    Context *context = elimination->context;
    if (!value || !dtype_equal(value->dtype, elimination->rest.dtype) || !is_exact_integer(context, value))
        return false;
    Polynomial sum = {.dtype = value->dtype}, replacement = polynomial_of(context, simplify(context, value));
    polynomial_add_term(&replacement, (Term){offset, NULL});
    polynomial_add(&sum, &elimination->rest, (Term){scale, NULL});
    for (int i = 0; i < elimination->cofactor.count; i++)
        polynomial_add(&sum, &replacement, elimination->cofactor.terms[i]);
    /* The true value is a whole number, so anything above -1 will do. */
    polynomial_add_term(&sum, (Term){scale - 1, NULL});
    return is_nonnegative(elimination->proof, &sum);
}

/* Tries the atom's worst case: its least value if the polynomial rises with it, otherwise its greatest. */
static bool holds_at_worst(const Elimination *elimination, Node *atom, bool rises) {
    Node *const *operands = atom->operands;
    switch (atom->kind) {
    case NODE_VARIABLE: return holds_at(elimination, operands[rises ? VARIABLE_LOW : VARIABLE_END], rises ? 0 : -1, 1);
    case NODE_MINIMUM:
    case NODE_MAXIMUM:
        if (rises == (atom->kind == NODE_MINIMUM))
            return holds_at(elimination, operands[BINARY_LEFT], 0, 1) &&
                   holds_at(elimination, operands[BINARY_RIGHT], 0, 1);
        return holds_at(elimination, operands[BINARY_LEFT], 0, 1) ||
               holds_at(elimination, operands[BINARY_RIGHT], 0, 1);
    case NODE_FLOOR_MODULO:
        return !rises && bounds_of(elimination->context, operands[BINARY_RIGHT]).low >= 0 &&
               holds_at(elimination, operands[BINARY_RIGHT], -1, 1);
    case NODE_FLOOR_DIVIDE: {
        int64_t divisor = operands[BINARY_RIGHT]->kind == NODE_INTEGER ? operands[BINARY_RIGHT]->value.integer : 0;
        return divisor > 0 && holds_at(elimination, operands[BINARY_LEFT], rises ? 1 - divisor : 0, divisor);
    }
    default: return false;
    }
}

/* The same with the atom's numeric bound, for when it has no symbolic one that helps. */
static bool holds_by_numbers(const Elimination *elimination, Node *atom, bool rises) {
    Bounds bounds = bounds_of(elimination->context, atom);
    int64_t worst = rises ? bounds.low : bounds.high;
    return !is_infinite(worst) && holds_at(elimination, make_integer(elimination->context, atom->dtype, 0), worst, 1);
}

static bool holds_without(Proof *proof, const Polynomial *polynomial, Node *atom) {
    Elimination elimination = {.context = proof->context, .proof = proof};
    polynomial_split(polynomial, (Term){1, atom}, &elimination.cofactor, &elimination.rest);
    Bounds slope = sum_bounds(proof, &elimination.cofactor);
    bool rises = slope.low >= 0;
    if (!rises && slope.high > 0)
        return false;
    return holds_at_worst(&elimination, atom, rises) ||
           (atom->depth > 1 && holds_by_numbers(&elimination, atom, rises));
}

/* An atom's bounds may mention shallower atoms only, so the deepest goes first. */
static Node *deepest_atom(const Polynomial *polynomial, int *count) {
    Node *deepest = NULL, *atoms[MAXIMUM_DEGREE];
    for (int i = 0; i < polynomial->count; i++)
        for (int j = term_atoms(polynomial->terms[i], atoms); j-- > 0; ++*count)
            deepest = !deepest || atoms[j]->depth >= deepest->depth ? atoms[j] : deepest;
    return deepest;
}

static bool is_nonnegative(Proof *proof, const Polynomial *polynomial) {
    Bounds bounds = sum_bounds(proof, polynomial);
    if (bounds.low >= 0 || bounds.high < 0 || polynomial->failed || --proof->fuel < 0)
        return bounds.low >= 0;
    int count = 0;
    Node *atom = deepest_atom(polynomial, &count);
    /* Intervals are exact for a sum of variables with constant bounds, so no proof can do better. */
    if (!atom || (atom->depth <= 1 && count == polynomial->count - (polynomial_constant(polynomial) != 0)))
        return false;
    return holds_without(proof, polynomial, atom);
}

bool polynomial_is_nonnegative(Context *context, const Polynomial *polynomial) {
    Proof proof = {context, .fuel = PROOF_FUEL};
    Node *atoms[MAXIMUM_DEGREE];
    for (int i = 0; i < polynomial->count; i++)
        for (int j = term_atoms(polynomial->terms[i], atoms); j-- > 0;)
            learn_from(&proof, atoms[j]);
    return is_nonnegative(&proof, polynomial);
}

bool is_at_most(Context *context, Node *a, int64_t gap, Node *b) {
    Bounds first = bounds_of(context, a), second = bounds_of(context, b);
    if (gap ? first.high < second.low && gap == 1 : first.high <= second.low)
        return true;
    Polynomial difference = polynomial_of(context, b);
    polynomial_add_node(context, &difference, a, (Term){-1, NULL});
    polynomial_add_term(&difference, (Term){-gap, NULL});
    return polynomial_is_nonnegative(context, &difference);
}
