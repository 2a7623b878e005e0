/* A GPU takes several instructions for 64-bit arithmetic, so indices are computed in 32 bits wherever their bounds
 * show that they fit:
 *
 *     A[b * 256 + t]    =>    A[int64(int32(b) * 256 + int32(t))]
 */
#include "core/ir/notation.h"
#include "targets/cuda/device.h"

#define DTYPE_NARROW DTYPE_INT(32)

typedef struct {
    Context *context;
    Map narrowed;
} IndexNarrower;

static Node *rewrite(IndexNarrower *narrowing, Node *root);

static bool fits(Context *context, Node *value) {
    if (!dtype_equal(value->dtype, DTYPE_INDEX) || value->summary)
        return false;
    Bounds bounds = bounds_of(context, value);
    return bounds.low > INT32_MIN && bounds.high <= INT32_MAX;
}

static bool operands_fit(Context *context, const Node *node) {
    return node_is_in(node, KINDS_ARITHMETIC | KINDS_COMPARISON) && fits(context, node->operands[BINARY_LEFT]) &&
           fits(context, node->operands[BINARY_RIGHT]);
}

/* The same value as an int32. It must fit. */
static Node *narrowed(IndexNarrower *narrowing, Node *value) {
    Context *context = narrowing->context;
    Node *result = map_get(&narrowing->narrowed, value);
    if (result)
        return result;
    if (operands_fit(context, value))
        result = BINARY(value->kind, narrowed(narrowing, value->operands[BINARY_LEFT]),
                        narrowed(narrowing, value->operands[BINARY_RIGHT]));
    else
        result = CAST(DTYPE_NARROW, rewrite(narrowing, value));
    map_put(&narrowing->narrowed, value, result);
    return result;
}

/* A constant that is added last stays wide, where it becomes part of an address. */
static Node *narrow_node(void *state, Node *node) {
    IndexNarrower *narrowing = state;
    Context *context = narrowing->context;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        return node;
    bool adds_constant = node_is_in(node, KINDS_SUM) && node->operands[BINARY_RIGHT]->kind == NODE_INTEGER;
    if (adds_constant || !operands_fit(context, node))
        return NULL;
    bool compares = node_is_in(node, KINDS_COMPARISON);
    return compares || fits(context, node) ? CAST(node->dtype, narrowed(narrowing, node)) : NULL;
}

static Node *rewrite(IndexNarrower *narrowing, Node *root) {
    return node_rewrite(narrowing->context, root, &(Rewriter){.before = narrow_node, .state = narrowing});
}

Node *narrow_indices(Context *context, Node *function) {
    return rewrite(&(IndexNarrower){context, {.arena = context->arena}}, function);
}
