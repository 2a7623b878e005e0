/* Makes a script's PrimFunc ready for calling. Its buffers become compact, and the sizes that they imply become
 * parameters, so that it has no free variables:
 *
 *     def f(A: T.Buffer((n, 4), strides=(s, 1)))    =>    def f(A: T.Buffer((n, 4)), n), with 4 for s
 *
 * Strides that the script fixes are kept as a condition, which each call checks. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/kernel_form/kernel_form.h"
#include "core/passes/writes.h"

static Node *call_by_subroutine_name(void *state, Node *node) {
    KernelFormer *former = state;
    Context *context = former->context;
    if (node->kind != NODE_GLOBAL)
        return NULL;
    Node *callee = map_get(&former->functions, node);
    if (!node_is(callee, NODE_PRIM_FUNC))
        CONTEXT_FAIL(context, "a PrimFunc can call only PrimFuncs, and '%s' is not one", node->value.text);
    Node *global = make_named(context, NODE_GLOBAL, text_format(context->arena, "%s.subroutine", node->value.text));
    map_put(&former->subroutines, global, callee);
    return global;
}

Node *kernel_subroutine(KernelFormer *former, Node *function, const char *name) {
    Context *context = former->context;
    Node *body = function->operands[FUNCTION_BODY];
    if (body->summary & HAS_CALL)
        body = node_rewrite(context, body, &(Rewriter){.before = call_by_subroutine_name, .state = former});
    Node *attributes = make_entry(context, function->operands[FUNCTION_ATTRIBUTES], "global_symbol", NULL);
    Node *result = node_create(
        context, NODE_PRIM_FUNC, DTYPE_VOID, INTEGER_VALUE(FUNCTION_PRIVATE),
        NODES(function->operands[FUNCTION_PARAMETERS], function->operands[FUNCTION_RESULT], attributes, body));
    result->name = function->name ? function->name : name;
    result->location = function->location;
    return result;
}

/* What the parameters' stated strides and offsets come to, since tensors are compact. */
typedef struct {
    Context *context;
    Node *parameters, *shapes;
    NodeList variables, values;
    Node *condition;
} ParameterSizes;

/* The buffer states a stride or an offset, where a compact tensor has `value`. A variable that nothing else defines
 * takes that value. Anything else must equal it in the call, unless `excuse` holds, as it does for an axis of size 1.
 */
static void equate(ParameterSizes *layout, Node *stated, Node *value, Node *excuse) {
    Context *context = layout->context;
    bool is_implied = stated->kind == NODE_VARIABLE && node_index_of(layout->parameters, stated) < 0;
    if (is_implied && !node_uses(context, layout->shapes, stated) && !node_list_has(&layout->variables, stated)) {
        LIST_PUSH(context->arena, &layout->variables, stated);
        LIST_PUSH(context->arena, &layout->values, CAST(stated->dtype, value));
        return;
    }
    Node *equal = EQUAL(CAST(DTYPE_INDEX, stated), value);
    layout->condition = AND(layout->condition, OR(equal, excuse));
}

static Node *compact_buffer(ParameterSizes *layout, Node *buffer) {
    Context *context = layout->context;
    Node *strides = buffer->operands[BUFFER_STRIDES], *stride = make_index(context, 1);
    if (buffer->operands[BUFFER_OFFSET])
        equate(layout, buffer->operands[BUFFER_OFFSET], make_index(context, 0), make_bool(context, false));
    for (size_t i = strides ? strides->count : 0; i-- > 0;) {
        Node *size = CAST(DTYPE_INDEX, buffer_shape(buffer)->operands[i]);
        equate(layout, strides->operands[i], stride, AT_MOST(size, 1));
        stride = TIMES(stride, size);
    }
    return node_with(context, node_with(context, buffer, BUFFER_STRIDES, NULL), BUFFER_OFFSET, NULL);
}

static Node *compact_parameters(Context *context, Node *function, Node **condition) {
    Node *parameters = function->operands[FUNCTION_PARAMETERS];
    NodeList shapes = {0};
    NODE_FOR_EACH (parameter, parameters)
        if ((*parameter)->kind == NODE_BUFFER)
            LIST_PUSH(context->arena, &shapes, buffer_shape(*parameter));
    ParameterSizes layout = {context, parameters, make_list(context, LIST_ITEMS(&shapes)), .condition = *condition};
    NODE_FOR_EACH (parameter, parameters) {
        Node *compact = (*parameter)->kind == NODE_BUFFER ? compact_buffer(&layout, *parameter) : *parameter;
        if (compact != *parameter) {
            LIST_PUSH(context->arena, &layout.variables, *parameter);
            LIST_PUSH(context->arena, &layout.values, compact);
        }
    }
    Node *both = node_substitute(context, MAKE(context, NODE_LIST, function, layout.condition), layout.variables.items,
                                 layout.values.items, layout.variables.count);
    *condition = item_of(both, 1);
    return item_of(both, 0);
}

static Node *add_size_parameters(Context *context, Node *function, Node *layout) {
    Node *declared = function->operands[FUNCTION_PARAMETERS];
    NodeList parameters = {0}, used = node_collect(context, MAKE(context, NODE_LIST, declared, layout), NODE_VARIABLE);
    node_list_append(context, &parameters, declared);
    LIST_FOR_EACH (variable, &used)
        if (node_index_of(declared, *variable) < 0)
            LIST_PUSH(context->arena, &parameters, *variable);
    return node_with(context, function, FUNCTION_PARAMETERS, make_list(context, LIST_ITEMS(&parameters)));
}

const Kernel *kernel_of(KernelFormer *former, const Node *global) {
    Context *context = former->context;
    Node *function = map_get(&former->functions, global);
    if (!node_is(function, NODE_PRIM_FUNC))
        CONTEXT_FAIL(context, "the callee must be a PrimFunc of the module; call others with R.call_dps_packed");
    Kernel *kernel = map_get(&former->kernels, function);
    if (kernel)
        return kernel;
    map_put(&former->kernels, function, kernel = ARENA_NEW(context->arena, Kernel, 1));
    if (function->operands[FUNCTION_PARAMETERS]->summary)
        diagnostics_fail(context->diagnostics, function->location,
                         "the shapes of a PrimFunc's parameters cannot load or call");
    kernel->name = global->value.text;
    kernel->declared_count = function->operands[FUNCTION_PARAMETERS]->count;
    kernel->layout = make_bool(context, true);
    function = compact_parameters(context, kernel_subroutine(former, function, kernel->name), &kernel->layout);
    kernel->loops = add_size_parameters(context, function, kernel->layout);
    kernel->stages = former->raising == RAISE_LOOPS ? raise_stages(context, kernel->loops) : kernel->loops;
    kernel->written = written_storage(context, kernel->loops, STORES_ONLY);
    kernel->perhaps_written =
        function->summary & HAS_CALL ? written_storage(context, kernel->loops, STORES_AND_CALLS) : kernel->written;
    return kernel;
}
