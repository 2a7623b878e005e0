/* Writes a view as a call of the packed function that TVM's runtime has for it, with nothing left to defaults:
 *
 *     R.memory.view(x, dtype="int32")    =>    runtime.TVMTensorCreateView(x, the shape of x, "int32", 0)
 */
#include "core/passes/module.h"
#include "core/passes/passes.h"

#include "core/ir/make.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"

static Node *lower_view(Context *context, Node *call) {
    Node *data = operator_argument(context, call, "data"), *source = type_of(context, data);
    Node *shape = operator_argument(context, call, "shape"), *dtype = operator_argument(context, call, "dtype");
    Node *offset = operator_argument(context, call, "relative_byte_offset");
    bool is_tensor = source->kind == NODE_TENSOR_TYPE;
    bool has_shape = is_tensor && (shape || source->operands[TYPE_SHAPE]);
    bool has_dtype = dtype || !dtype_is_void(source->dtype);
    if (!has_shape || !has_dtype)
        CONTEXT_FAIL(context, "a view of %s must state the shape and dtype that its source leaves open",
                     node_text(context, source));
    shape = shape ? shape : source->operands[TYPE_SHAPE];
    dtype = dtype ? dtype : make_dtype(context, source->dtype);
    offset = offset ? offset : make_index(context, 0);
    Node *callee = make_named(context, NODE_EXTERN, VIEW_FUNCTION);
    return MAKE(context, NODE_APPLY, call->operands[APPLY_TYPE], callee, data, shape, dtype, offset);
}

static Node *lower_one(void *state, Node *node) {
    Context *context = state;
    if (node->kind != NODE_BIND || !calls_operator(node->operands[BIND_VALUE], "memory.view"))
        return node->kind == NODE_PRIM_FUNC ? node : NULL;
    context->location = node->location;
    return node_with(context, node, BIND_VALUE, lower_view(context, node->operands[BIND_VALUE]));
}

Node *lower_runtime_builtins(Context *context, Node *module) {
    return node_rewrite(context, module, &(Rewriter){.before = lower_one, .state = context});
}
