/* Nests the addresses of a kernel with symbolic sizes in the order of its loops. The simplifier leaves them multiplied
 * out, and so a compiler finds little in them that it can move out of the innermost loop:
 *
 *     h*w*c + w*y + 2*h*c + 5*w + x + 3   becomes   5*w + ((w*y + x) + ((w + 2)*h)*c) + 3     in loops over y, x and c
 *
 * The accesses of a tile share the middle part. What stands before it never changes, so it moves the buffer's pointer
 * once, and the constant is a displacement. Nothing may simplify the result, which would undo it. */
#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

typedef struct {
    Context *context;
    NodeList bound; /* Outer variables first. */
    Map levels;     /* For a variable or an atom: the place in `bound` of the innermost variable that it uses. */
} Nesting;

static Node *nest_sums(void *state, Node *node);

/* 0 for what is the same throughout the kernel. */
static size_t level_of(Nesting *nesting, Node *node) {
    if (!node || !node->variables)
        return 0;
    const size_t *known = map_get(&nesting->levels, node);
    if (known || node->kind == NODE_VARIABLE)
        return known ? *known : 0;
    size_t level = 0;
    NODE_FOR_EACH (operand, node) {
        size_t own = level_of(nesting, *operand);
        level = own > level ? own : level;
    }
    map_put(&nesting->levels, node, arena_copy(nesting->context->arena, &level, sizeof level));
    return level;
}

static Node *innermost_atom(Nesting *nesting, const Polynomial *sum) {
    Node *innermost = NULL, *atoms[MAXIMUM_DEGREE];
    for (int i = 0; i < sum->count; i++)
        for (int j = term_atoms(sum->terms[i], atoms); j-- > 0;)
            if (!innermost || level_of(nesting, atoms[j]) > level_of(nesting, innermost))
                innermost = atoms[j];
    return innermost;
}

static Node *nest(Nesting *nesting, const Polynomial *sum) {
    Context *context = nesting->context;
    Node *atom = innermost_atom(nesting, sum);
    if (!atom)
        return polynomial_node(context, sum);
    Polynomial stride, rest;
    polynomial_split(sum, (Term){1, atom}, &stride, &rest);
    atom = node_rewrite(context, atom, &(Rewriter){.before = nest_sums, .state = nesting});
    Node *outer = nest(nesting, &rest);
    return PLUS(outer, TIMES(atom, nest(nesting, &stride)));
}

/* The same, with a small power of two taken out as the last factor. */
static Node *nest_scaled(Nesting *nesting, Polynomial sum) {
    int64_t scale = LARGEST_ADDRESS_SCALE;
    for (int i = 0; i < sum.count; i++)
        while (sum.terms[i].coefficient % scale)
            scale /= 2;
    for (int i = 0; i < sum.count; i++)
        sum.terms[i].coefficient /= scale;
    return TIMES(nest(nesting, &sum), scale);
}

static bool has_symbolic_stride(const Polynomial *sum) {
    for (int i = 0; i < sum->count; i++)
        if (node_is(sum->terms[i].monomial, NODE_MULTIPLY))
            return true;
    return false;
}

static Node *nest_sums(void *state, Node *node) {
    Nesting *nesting = state;
    Context *context = nesting->context;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        return node;
    if (!node_is_in(node, KINDS_POLYNOMIAL) || node->summary & HAS_REQUIRE || !is_exact_integer(context, node))
        return NULL;
    Polynomial sum = polynomial_of(context, node);
    if (sum.failed || !has_symbolic_stride(&sum))
        return NULL;
    int64_t constant = polynomial_constant(&sum);
    polynomial_add_term(&sum, (Term){-constant, NULL});
    Polynomial shared = {.dtype = sum.dtype}, own = {.dtype = sum.dtype};
    for (int i = 0; i < sum.count; i++)
        polynomial_add_term(level_of(nesting, sum.terms[i].monomial) ? &shared : &own, sum.terms[i]);
    return PLUS(PLUS(nest(nesting, &shared), nest_scaled(nesting, own)), constant);
}

static bool takes_sizes(const Node *function) {
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        if (dtype_is_integer((*parameter)->dtype))
            return true;
    return false;
}

Node *lower_addresses(Context *context, Node *function, const Lowering *lowering) {
    if (!takes_sizes(function))
        return function;
    Nesting nesting = {context, node_bound_variables(context, function->operands[FUNCTION_BODY]),
                       .levels.arena = context->arena};
    for (size_t level = 1; level <= nesting.bound.count; level++)
        map_put(&nesting.levels, nesting.bound.items[level - 1], arena_copy(context->arena, &level, sizeof level));
    function = node_rewrite(context, function, &(Rewriter){.before = nest_sums, .state = &nesting});
    return lowering->runs_on_device ? function
                                    : with_attribute(context, function, ATTRIBUTE_NESTED, make_bool(context, true));
}
