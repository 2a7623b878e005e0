/* Rewrites operators as `call_tir`s of new PrimFuncs, for `tenon opt`. A build keeps the stages instead
 * (kernel_form/).
 *
 *     y = R.add(a, b)   becomes   y = R.call_tir(add, (a, b), R.Tensor((n,), "float32"))
 *
 * An operator stays as it is if a script could not say what it is lowered to, such as a check of its sizes. */
#include "core/passes/module.h"
#include "core/passes/passes.h"
#include "core/relax/types/type.h"

#include "core/ir/make.h"
#include "core/ir/stream.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"

#include <string.h>

typedef struct {
    ModuleEditor editor;
    Context *context;
    Map kernels; /* the stream of a PRIM_FUNC -> its GLOBAL */
    Map invoked; /* the PRIM_FUNC of an INVOKE -> the same */
} OperatorLegalizer;

static Node *copy_stage(Context *context, Node *buffer, Node *source) {
    NodeList axes = {0};
    NODE_FOR_EACH (size, buffer_shape(buffer))
        LIST_PUSH(context->arena, &axes, make_axis(context, "i", *size));
    return make_stage(context, buffer, make_list(context, LIST_ITEMS(&axes)),
                      make_load(context, source, LIST_ITEMS(&axes)));
}

/* The parameters that `call_tir` takes no argument for: the outputs, and the sizes that a shape tells. */
static Map implied_parameters(Context *context, const Node *parameters, const NodeList *results) {
    Map implied = {.arena = context->arena};
    LIST_FOR_EACH (result, results)
        map_put(&implied, *result, *result);
    NODE_FOR_EACH (parameter, parameters)
        if ((*parameter)->kind == NODE_BUFFER)
            NODE_FOR_EACH (size, buffer_shape(*parameter))
                map_put(&implied, *size, *size);
    return implied;
}

/* The kernel's BUFFER for each of an INVOKE's outputs. */
static NodeList output_buffers(Context *context, const Node *invoke) {
    const Node *parameters = invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS];
    Map parameter_of = {.arena = context->arena};
    for (size_t i = 0; i < parameters->count; i++)
        map_put(&parameter_of, invoke->operands[INVOKE_ARGUMENTS]->operands[i], parameters->operands[i]);
    NodeList buffers = {0};
    NODE_FOR_EACH (output, invoke->operands[INVOKE_OUTPUTS])
        LIST_PUSH(context->arena, &buffers, map_get(&parameter_of, *output));
    return buffers;
}

/* The kernel with the signature that `call_tir` wants. An output that has a source starts by copying it. */
static Node *invoke_as_stages(Context *context, const Node *invoke, Node **inputs) {
    Node *function = invoke->operands[INVOKE_FUNCTION], *old = function->operands[FUNCTION_PARAMETERS];
    const Node *sources = invoke->operands[INVOKE_SOURCES];
    NodeList parameters = {0}, arguments = {0}, statements = {0}, results = output_buffers(context, invoke);
    Map implied = implied_parameters(context, old, &results);
    for (size_t i = 0; i < old->count; i++) {
        if (map_get(&implied, old->operands[i]))
            continue;
        LIST_PUSH(context->arena, &parameters, old->operands[i]);
        LIST_PUSH(context->arena, &arguments, invoke->operands[INVOKE_ARGUMENTS]->operands[i]);
    }
    for (size_t i = 0; sources && i < results.count; i++) {
        if (!sources->operands[i])
            continue;
        Node *source = make_buffer(context, "source", results.items[i]->dtype, buffer_shape(results.items[i]));
        LIST_PUSH(context->arena, &parameters, source);
        LIST_PUSH(context->arena, &arguments, sources->operands[i]);
        LIST_PUSH(context->arena, &statements, copy_stage(context, results.items[i], source));
    }
    LIST_PUSH(context->arena, &statements, function->operands[FUNCTION_BODY]);
    *inputs = make_node(context, NODE_TUPLE, LIST_ITEMS(&arguments));
    Node *operands[FUNCTION_OPERANDS] = {
        [FUNCTION_PARAMETERS] = node_join(context, old, LIST_ITEMS(&parameters), LIST_ITEMS(&results)),
        [FUNCTION_ATTRIBUTES] = make_entry(context, NULL, "tirx.noalias", make_bool(context, true)),
        [FUNCTION_BODY] = make_sequence(context, LIST_ITEMS(&statements)),
    };
    return node_rebuild(context, function, operands, FUNCTION_OPERANDS);
}

Node *invoke_as_script(Context *context, const Node *invoke, Node **inputs) {
    return expand_stages_for_script(context, invoke_as_stages(context, invoke, inputs));
}

/* Equal kernels are defined once, under the last word of their operator's name. */
static Node *define_kernel(OperatorLegalizer *legalizer, Node *function) {
    Bytes key = stream_write(legalizer->context, function, STREAM_BARE).bytes;
    Node *global = map_get_bytes(&legalizer->kernels, key.data, key.size);
    if (global)
        return global;
    const char *name = function->name ? function->name : "kernel", *dot = strrchr(name, '.');
    global = editor_new_global(&legalizer->editor, dot ? dot + 1 : name);
    editor_define(&legalizer->editor, global, function);
    map_put_bytes(&legalizer->kernels, key.data, key.size, global);
    return global;
}

static Node *call_for(OperatorLegalizer *legalizer, const Node *invoke) {
    Context *context = legalizer->context;
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS];
    Node *inputs, *stages = invoke_as_stages(context, invoke, &inputs);
    Node *global = map_get(&legalizer->invoked, invoke->operands[INVOKE_FUNCTION]);
    if (!global) {
        global = define_kernel(legalizer, expand_stages_for_script(context, stages));
        map_put(&legalizer->invoked, invoke->operands[INVOKE_FUNCTION], global);
    }
    const Node *types = type_of(context, make_node(context, NODE_TUPLE, outputs->operands, outputs->count));
    return operator_call(context, "call_tir", NODES(global, inputs, make_list(context, types->operands, types->count)));
}

static void bind_outputs(OperatorLegalizer *legalizer, const Node *invoke, NodeList *bindings) {
    Context *context = legalizer->context;
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS];
    Node *call = call_for(legalizer, invoke);
    Node *whole =
        outputs->count == 1 ? item_of(outputs, 0) : make_typed_variable(context, "outputs", type_of(context, call));
    LIST_PUSH(context->arena, bindings, MAKE(context, NODE_BIND, whole, call));
    for (size_t i = 0; outputs->count > 1 && i < outputs->count; i++) {
        Node *field = make_field(context, whole, (int64_t)i);
        LIST_PUSH(context->arena, bindings, MAKE(context, NODE_BIND, outputs->operands[i], field));
    }
}

/* Whether a pure script can say the statements. It has no way to check sizes, so those must be proved or promised. */
static bool can_be_written(Context *context, const Node *call, const NodeList *statements) {
    bool is_promised =
        calls_operator(call, "strided_slice") && node_is_integer(operator_argument(context, call, "assume_inbound"), 1);
    LIST_FOR_EACH (statement, statements)
        if ((*statement)->kind != NODE_INVOKE && !((*statement)->kind == NODE_ASSERT && is_promised))
            return false;
    return true;
}

static bool has_known_type(Context *context, Node *value) {
    NodeList types = node_collect(context, type_of(context, value), NODE_TENSOR_TYPE);
    LIST_FOR_EACH (type, &types)
        if (!type_shape(*type) || dtype_is_void((*type)->dtype))
            return false;
    return true;
}

static bool can_be_lowered(Context *context, Node *call) {
    const Operator *row = operator_of(context, call);
    bool can = row && !(row->flags & (OPERATOR_HOST | OPERATOR_UNSUPPORTED)) && has_known_type(context, call);
    for (size_t i = APPLY_ARGUMENTS; can && i < call->count; i++)
        can = !call->operands[i] || has_known_type(context, call->operands[i]);
    return can;
}

static void legalize_binding(OperatorLegalizer *legalizer, Node *bind, NodeList *bindings) {
    Context *context = legalizer->context;
    Node *variable = bind->operands[BIND_VARIABLE], *call = bind->operands[BIND_VALUE], *value = NULL;
    NodeList statements = {0};
    context->location = bind->location;
    if (can_be_lowered(context, call))
        value = operator_lower(context, call, variable->name, &statements);
    if (!value || !type_fits(context, type_of(context, value), type_of(context, call)) ||
        !can_be_written(context, call, &statements)) {
        LIST_PUSH(context->arena, bindings, bind);
        return;
    }
    size_t first = bindings->count;
    LIST_FOR_EACH (statement, &statements)
        if ((*statement)->kind == NODE_INVOKE)
            bind_outputs(legalizer, *statement, bindings);
    if (bindings->count > first && bindings->items[bindings->count - 1]->operands[BIND_VARIABLE] == value)
        value = bindings->items[--bindings->count]->operands[BIND_VALUE];
    LIST_PUSH(context->arena, bindings, node_with(context, bind, BIND_VALUE, value));
}

static Node *legalize_run(void *state, Node *node) {
    OperatorLegalizer *legalizer = state;
    if (node->kind != NODE_SEQUENCE && node->kind != NODE_DATAFLOW)
        return node;
    NodeList bindings = {0};
    NODE_FOR_EACH (statement, node) {
        if ((*statement)->kind == NODE_BIND)
            legalize_binding(legalizer, *statement, &bindings);
        else
            LIST_PUSH(legalizer->context->arena, &bindings, *statement);
    }
    return node_rebuild(legalizer->context, node, LIST_ITEMS(&bindings));
}

static Node *legalize_function(void *state, Node *global, Node *function) {
    (void)global;
    return node_rewrite(((OperatorLegalizer *)state)->context, function,
                        &(Rewriter){.after = legalize_run, .state = state});
}

Node *legalize_operators(Context *context, Node *module) {
    OperatorLegalizer legalizer = {
        editor_open(context, module), context, {.arena = context->arena}, {.arena = context->arena}};
    return editor_rewrite(&legalizer.editor, legalize_function, &legalizer);
}
