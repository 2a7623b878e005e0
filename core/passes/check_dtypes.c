/* Refuses the dtypes that can be read but not built, however they came into the module: by an attribute of an operator,
 * by inference, or with a weight. */
#include "core/passes/passes.h"

#include "core/ir/walk.h"

static WalkStep check_node(void *state, Node *node) {
    Context *context = state;
    /* An expression is shared, so its own location may be that of another use. */
    if (node->location && !node_kind_is_shared(node->kind) && node->kind != NODE_VARIABLE)
        context->location = node->location;
    dtype_require_computable(context, node->dtype);
    if (node->kind != NODE_FUNCTION)
        return WALK_CONTINUE;
    /* The result's type is left out, since the body has a better place for it. */
    node_walk(context, node->operands[FUNCTION_PARAMETERS], check_node, context);
    node_walk(context, node->operands[FUNCTION_BODY], check_node, context);
    return WALK_PRUNE;
}

void dtype_require_computable(Context *context, DataType dtype) {
    if (!dtype_is_computable(dtype))
        CONTEXT_FAIL(context, "the dtype %s is not supported in a build", dtype_name(dtype).text);
}

void check_dtypes(Context *context, Node *module) {
    Location outer = context->location;
    node_walk(context, module, check_node, context);
    context->location = outer;
}
