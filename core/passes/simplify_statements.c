/* Simplifies a function's expressions for people to read. Each loop's and block's variable is replaced by a twin
 * that has its bounds, and an expression takes its canonical form only where that is shorter than what was written:
 *
 *     for i in range(4): A[(j * 4 + i) // 4]    =>    for i in range(4): A[j]
 */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/module.h"

typedef struct {
    Context *context;
    Map twins; /* variable -> the same with bounds */
    Map sizes; /* expression -> the number of its operations, as written out */
} Simplifier;

static Node *use_twin(void *state, Node *node) {
    const Simplifier *simplifier = state;
    return node->variables ? map_get(&simplifier->twins, node) : node;
}

static Node *with_twins(Simplifier *simplifier, Node *node) {
    return node_rewrite(simplifier->context, node, &(Rewriter){.before = use_twin, .state = simplifier});
}

/* Nothing checks a block's domains, so one counts only if the binding is seen to lie within it. */
static void add_twin(Simplifier *simplifier, Node *variable, Node *start, Node *extent, Node *binding) {
    Context *context = simplifier->context;
    if (start->summary || extent->summary || (binding && binding->summary))
        return;
    Node *low = simplify(context, with_twins(simplifier, start));
    Node *end = simplify(context, PLUS(low, with_twins(simplifier, extent)));
    Node *twin = make_bounded(context, variable->name, variable->dtype, low, end);
    if (!binding || prove(context, within_bounds(context, with_twins(simplifier, binding), twin)))
        map_put(&simplifier->twins, variable, twin);
}

static WalkStep find_twin(void *state, Node *node) {
    Node *const *operands = node->operands;
    if (node->kind == NODE_FOR)
        add_twin(state, operands[FOR_VARIABLE], operands[FOR_START], operands[FOR_EXTENT], NULL);
    else if (node->kind == NODE_ITERATOR)
        add_twin(state, operands[ITERATOR_VARIABLE], operands[ITERATOR_DOMAIN]->operands[RANGE_START],
                 operands[ITERATOR_DOMAIN]->operands[RANGE_EXTENT], operands[ITERATOR_BINDING]);
    return WALK_CONTINUE;
}

/* The length of an expression as it is written. A variable counts as two, so that one with a single value gives way to
 * that number. The brackets of `a + (b + c)` count as one. */
static double size_of(Simplifier *simplifier, const Node *node) {
    if (!node || node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        return node ? 2 : 0;
    double *size = map_get(&simplifier->sizes, node);
    if (!size) {
        size = ARENA_NEW(simplifier->context->arena, double, 1);
        *size = 1 + (node->kind == NODE_ADD && node->operands[BINARY_RIGHT]->kind == NODE_ADD);
        NODE_FOR_EACH (operand, node)
            *size += size_of(simplifier, *operand);
        map_put(&simplifier->sizes, node, size);
    }
    return *size;
}

/* How far a term moves for one step of its variables; a constant does not. */
static int64_t stride_of_term(const Node *term) {
    if (term->kind == NODE_MULTIPLY && term->operands[BINARY_RIGHT]->kind == NODE_INTEGER)
        return term->operands[BINARY_RIGHT]->value.integer;
    return term->kind != NODE_INTEGER;
}

/* A sum with its longest strides first, as people write an index. */
static Node *sort_terms(Context *context, Node *sum) {
    if (sum->kind != NODE_ADD || !dtype_is_integer(sum->dtype))
        return sum;
    Node *front = sort_terms(context, sum->operands[BINARY_LEFT]), *last = sum->operands[BINARY_RIGHT];
    Node *before = front->kind == NODE_ADD ? front->operands[BINARY_RIGHT] : front;
    if (before->kind == NODE_SUBTRACT || stride_of_term(before) >= stride_of_term(last))
        return PLUS(front, last);
    return PLUS(before == front ? last : sort_terms(context, PLUS(front->operands[BINARY_LEFT], last)), before);
}

static Node *keep_relax(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_FUNCTION || node->kind == NODE_VARIABLE ? node : NULL;
}

static Node *shorten(void *state, Node *node) {
    Simplifier *simplifier = state;
    Context *context = simplifier->context;
    Node *const *operands = node->operands;
    if (node->kind == NODE_SEQUENCE)
        return make_sequence(context, operands, node->count);
    if (node->kind == NODE_IF && operands[IF_CONDITION]->kind == NODE_INTEGER)
        return make_if(context, operands[IF_CONDITION], operands[IF_THEN], operands[IF_ELSE]);
    if (node->kind == NODE_ASSERT && node_is_integer(operands[ASSERT_CONDITION], 1))
        return make_sequence(context, NULL, 0);
    if (!node_is_in(node, KINDS_OPERATION))
        return node;
    Node *canonical = simplify(context, node);
    return size_of(simplifier, canonical) < size_of(simplifier, node) ? sort_terms(context, canonical) : node;
}

Node *simplify_statements(Context *context, Node *root) {
    Simplifier simplifier = {context, {.arena = context->arena}, {.arena = context->arena}};
    node_walk(context, root, find_twin, &simplifier);
    return node_rewrite(context, with_twins(&simplifier, root),
                        &(Rewriter){.before = keep_relax, .after = shorten, .state = &simplifier});
}
