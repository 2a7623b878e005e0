/* Calls of a script's own PrimFuncs, as INVOKEs. The kernel checks nothing, so what its signature says of its
 * arguments is proved here, refused, or asserted before the call. For `f(A: T.Buffer((n, 4)), B: T.Buffer((n,)))`:
 *
 *     y = R.call_tir(f, (x,), R.Tensor((k,)))    =>    ASSERT(k == m)              x has the shape (m, 4)
 *                                                      y = INVOKE(f, x, y, m)
 */
#include "core/passes/kernel_form/kernel_form.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"
#include "core/relax/types/type.h"

/* Binding arguments */

typedef struct {
    BodyEmitter *emitter;
    Context *context;
    const Kernel *kernel;
    Node *parameters;
    Node **arguments; /* A value for each parameter, NULL until it is known. */
    size_t given;     /* How many the script passes, which may be too many. */
    NodeList outputs, sources;
} KernelCall;

static KernelCall call_open(BodyEmitter *emitter, const Node *global) {
    KernelCall call = {emitter, emitter->context, .kernel = kernel_of(emitter->former, global)};
    call.parameters = call.kernel->loops->operands[FUNCTION_PARAMETERS];
    call.arguments = ARENA_NEW(emitter->context->arena, Node *, call.parameters->count);
    return call;
}

static void add_arguments(KernelCall *call, Node *const *arguments, size_t count) {
    for (size_t i = 0; i < count; i++, call->given++)
        if (call->given < call->kernel->declared_count)
            call->arguments[call->given] = arguments[i];
}

static _Noreturn void refuse(const KernelCall *call, size_t position, Node *type) {
    Context *context = call->context;
    Node *parameter = call->parameters->operands[position];
    Node *wanted = parameter->kind == NODE_BUFFER ? make_tensor_type(context, parameter->dtype, buffer_shape(parameter))
                                                  : type_of(context, parameter);
    CONTEXT_FAIL(context, "parameter '%s' of '%s' is %s, but it is given %s", node_text(context, parameter),
                 call->kernel->name, node_text(context, wanted), node_text(context, type));
}

/* The tensor, with a dtype and a full shape. */
static Node *check_tensor(KernelCall *call, size_t position) {
    Context *context = call->context;
    Node *buffer = call->parameters->operands[position], *tensor = call->arguments[position];
    Node *type = type_of(context, tensor), *shape = type_shape(type);
    int64_t rank = buffer_shape(buffer)->count;
    Node *ranked = node_create(context, NODE_TENSOR_TYPE, buffer->dtype, INTEGER_VALUE(rank), NODES(NULL, NULL));
    if (!type_agrees(context, type, ranked))
        refuse(call, position, type);
    if (shape && !dtype_is_void(type->dtype))
        return tensor;
    type = make_tensor_type(context, buffer->dtype, shape ? shape : make_unknown_shape(context, (size_t)rank));
    return emit_variable(call->emitter, NODE_MATCH_CAST, tensor->name, type, tensor);
}

static bool is_narrowed(const Node *parameter, const Node *value) {
    return dtype_is_integer(parameter->dtype) && dtype_is_integer(value->dtype) &&
           parameter->dtype.bits < value->dtype.bits;
}

static Node *check_scalar(KernelCall *call, size_t position) {
    Context *context = call->context;
    Node *parameter = call->parameters->operands[position], *value = call->arguments[position];
    Node *type = type_of(context, value);
    if (parameter->dtype.code == TYPE_HANDLE && (type->kind == NODE_TENSOR_TYPE || value->dtype.code == TYPE_HANDLE))
        return value;
    if (type->kind == NODE_ANY_TYPE && parameter->dtype.code != TYPE_HANDLE)
        return emit_variable(call->emitter, NODE_MATCH_CAST, value->name, type_of(context, parameter), value);
    bool loses_fraction = dtype_is_float(value->dtype) && !dtype_is_float(parameter->dtype);
    if (type->kind != NODE_PRIM_TYPE || parameter->dtype.code == TYPE_HANDLE || loses_fraction)
        refuse(call, position, type);
    return is_narrowed(parameter, value) ? value : CAST(parameter->dtype, value);
}

/* A size that the script did not pass takes the value of the first dimension that it stands for. */
static void learn_size(void *state, Node *size, Node *value) {
    KernelCall *call = state;
    int position = node_index_of(call->parameters, size);
    if (position >= 0 && !call->arguments[position])
        call->arguments[position] = value;
}

static Node *argument_for(void *state, Node *node) {
    const KernelCall *call = state;
    if (node->kind != NODE_VARIABLE)
        return node->kind == NODE_INTEGER && dtype_is_integer(node->dtype) ? CAST(DTYPE_INDEX, node) : NULL;
    Node *value = call->arguments[node_index_of(call->parameters, node)];
    return CAST(dtype_is_integer(node->dtype) ? DTYPE_INDEX : node->dtype, value);
}

/* An expression in the kernel's parameters, in terms of the arguments and with 64-bit integers. */
static Node *at_call(KernelCall *call, Node *expression) {
    Rewriter rewriter = {.before = argument_for, .after = widen_arithmetic, .state = call};
    return simplify(call->context, node_rewrite(call->context, expression, &rewriter));
}

static void check_sizes(KernelCall *call, size_t position) {
    Context *context = call->context;
    Node *buffer = call->parameters->operands[position], *type = type_of(context, call->arguments[position]);
    for (size_t i = 0; i < buffer_shape(buffer)->count; i++) {
        Node *wanted = buffer_shape(buffer)->operands[i], *given = type_shape(type)->operands[i];
        if (wanted == given || (wanted = at_call(call, wanted)) == given)
            continue;
        if (prove(context, NOT_EQUAL(wanted, given)))
            refuse(call, position, type);
        const char *message =
            text_format(context->arena, "dimension %zu of argument %zu does not fit the kernel", i, position);
        emit_assertion(call->emitter, EQUAL(wanted, given), message);
    }
}

/* An integer must survive being narrowed to its parameter's dtype. */
static void check_range(KernelCall *call, size_t position) {
    Context *context = call->context;
    Node *parameter = call->parameters->operands[position], *value = call->arguments[position];
    if (!is_narrowed(parameter, value))
        return;
    Node *low = CAST(value->dtype, make_identity(context, NODE_MAXIMUM, parameter->dtype));
    Node *high = CAST(value->dtype, make_identity(context, NODE_MINIMUM, parameter->dtype));
    Node *condition = AT_MOST(value, high);
    if (value->dtype.code == TYPE_INT)
        condition = AND(AT_MOST(low, value), condition);
    emit_assertion(
        call->emitter, condition,
        text_format(context->arena, "a size does not fit the kernel's %s", dtype_name(parameter->dtype).text));
}

static void check_arguments(KernelCall *call) {
    Context *context = call->context;
    const Kernel *kernel = call->kernel;
    Node *const *parameters = call->parameters->operands;
    if (call->given != kernel->declared_count)
        CONTEXT_FAIL(context, "'%s' has %zu parameters, but it is given %zu arguments and outputs", kernel->name,
                     kernel->declared_count, call->given);
    for (size_t i = 0; i < kernel->declared_count; i++)
        call->arguments[i] = parameters[i]->kind == NODE_BUFFER ? check_tensor(call, i) : check_scalar(call, i);
    for (size_t i = 0; i < kernel->declared_count; i++)
        if (parameters[i]->kind == NODE_BUFFER)
            type_match_sizes(buffer_shape(parameters[i]), type_shape(type_of(context, call->arguments[i])), learn_size,
                             call);
    for (size_t i = kernel->declared_count; i < call->parameters->count; i++)
        if (!call->arguments[i])
            CONTEXT_FAIL(context,
                         "nothing gives '%s' its value in '%s'; make it a parameter or a whole dimension of one",
                         node_text(context, parameters[i]), kernel->name);
    for (size_t i = 0; i < call->parameters->count; i++)
        (parameters[i]->kind == NODE_BUFFER ? check_sizes : check_range)(call, i);
    emit_assertion(call->emitter, at_call(call, kernel->layout),
                   "the kernel states strides or an offset, but tensors are compact");
}

static bool is_written(const KernelCall *call, size_t position) {
    const Node *parameter = call->parameters->operands[position];
    return parameter->kind == NODE_BUFFER && map_get(&call->kernel->written, parameter);
}

static bool has_sources(const KernelCall *call) {
    LIST_FOR_EACH (source, &call->sources)
        if (*source)
            return true;
    return false;
}

static void emit_invoke(KernelCall *call, Node *function) {
    Context *context = call->context;
    for (size_t i = 0; i < call->parameters->count; i++) {
        Node *parameter = function->operands[FUNCTION_PARAMETERS]->operands[i], **argument = &call->arguments[i];
        if (parameter->kind == NODE_VARIABLE && parameter->dtype.code != TYPE_HANDLE)
            *argument = CAST(parameter->dtype, *argument);
    }

    Node *arguments = make_list(context, call->arguments, call->parameters->count);
    Node *outputs = make_list(context, LIST_ITEMS(&call->outputs));
    Node *sources = has_sources(call) ? make_list(context, LIST_ITEMS(&call->sources)) : NULL;
    emit(call->emitter, MAKE(context, NODE_INVOKE, function, arguments, outputs, sources));
}

/* The kinds of call */

static Node *add_output(KernelCall *call, const char *name, Node *type, Node *source) {
    Node *output = make_typed_variable(call->context, name, type);
    LIST_PUSH(call->context->arena, &call->outputs, output);
    LIST_PUSH(call->context->arena, &call->sources, source);
    return output;
}

/* The kernel works on a new tensor that starts with the argument's contents. */
static Node *update_argument(KernelCall *call, size_t position, const char *name) {
    Node *source = call->arguments[position];
    if (call->parameters->operands[position]->kind != NODE_BUFFER)
        CONTEXT_FAIL(call->context, "argument %zu is updated in place, so '%s' must take it as a buffer", position,
                     call->kernel->name);
    return call->arguments[position] = add_output(call, name, type_of(call->context, source), source);
}

static Node *add_new_output(KernelCall *call, const char *name, Node *type) {
    Context *context = call->context;
    size_t position = call->given;
    if (type->kind != NODE_TENSOR_TYPE || !type->operands[TYPE_SHAPE])
        CONTEXT_FAIL(context, "an output must be a tensor with a shape, not %s", node_text(context, type));
    DataType dtype = type->dtype;
    if (dtype_is_void(dtype) && position < call->parameters->count)
        dtype = call->parameters->operands[position]->dtype;
    Node *output = add_output(
        call, name, make_tensor_type(context, dtype, emit_sizes(call->emitter, type->operands[TYPE_SHAPE])), NULL);
    add_arguments(call, &output, 1);
    return output;
}

/* The call is pure, so the kernel gets a copy of each input that it writes to, unless that is updated in place already.
 */
static void protect_inputs(KernelCall *call, size_t input_count) {
    for (size_t i = 0; i < input_count; i++)
        if (is_written(call, i) && !node_list_has(&call->outputs, call->arguments[i]))
            update_argument(call, i, "scratch");
}

/* Whether the kernel's raised form will do. That must write every output, which are the parameters from `first` up to
 * `end`, and change no input. */
static bool suits_stages(const KernelCall *call, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        if (!is_written(call, i))
            return false;
    return !has_sources(call);
}

static Node *emit_call_tir(BodyEmitter *emitter, const Node *apply, const Node *updated, const char *name) {
    Context *context = emitter->context;
    KernelCall call = call_open(emitter, operator_argument(context, apply, "gvar"));
    const Node *inputs = emit_fields(emitter, operator_argument(context, apply, "args"));
    add_arguments(&call, inputs->operands, inputs->count);
    Node *type = apply->operands[APPLY_TYPE], *scalars = operator_argument(context, apply, "tir_vars");
    Node *types = type->kind == NODE_TUPLE_TYPE ? type : MAKE(context, NODE_TUPLE_TYPE, type);
    Node **results = ARENA_NEW(context->arena, Node *, types->count);
    for (size_t i = 0; i < types->count; i++)
        if (!updated || updated->operands[i]->value.integer < 0)
            results[i] = add_new_output(&call, name, types->operands[i]);
    size_t outputs_end = call.given;
    if (scalars) {
        scalars = emit_sizes(emitter, scalars);
        add_arguments(&call, scalars->operands, scalars->count);
    }
    check_arguments(&call);

    for (size_t i = 0; i < types->count; i++)
        if (!results[i])
            results[i] = update_argument(&call, (size_t)updated->operands[i]->value.integer, name);
    protect_inputs(&call, inputs->count);
    if (call.kernel->loops->operands[FUNCTION_RESULT])
        add_output(&call, "ignored", call.kernel->loops->operands[FUNCTION_RESULT], NULL);
    emit_invoke(&call, suits_stages(&call, inputs->count, outputs_end) ? call.kernel->stages : call.kernel->loops);
    return type == types ? make_node(context, NODE_TUPLE, results, types->count) : results[0];
}

/* The kernel writes to its arguments themselves. */
static Node *emit_direct_call(KernelCall *call, Node *function, const char *name) {
    check_arguments(call);
    for (size_t i = 0; i < call->parameters->count; i++) {
        const Node *parameter = call->parameters->operands[i];
        if (is_written(call, i) && call->arguments[i]->kind == NODE_CONSTANT)
            CONTEXT_FAIL(call->context, "'%s' writes to argument %zu, which is a constant; use R.call_tir_inplace",
                         call->kernel->name, i);
        if (map_get(&call->kernel->perhaps_written, parameter) || parameter->dtype.code == TYPE_HANDLE)
            note_mutated(call->emitter->former, call->arguments[i]);
    }
    Node *type = function->operands[FUNCTION_RESULT];
    Node *result = type ? add_output(call, name, type, NULL) : make_node(call->context, NODE_TUPLE, NULL, 0);
    emit_invoke(call, function);
    return result;
}

/* The last argument is a shape, whose sizes are passed one by one. */
static Node *emit_call_tir_dyn(BodyEmitter *emitter, const Node *apply, const char *name) {
    KernelCall call = call_open(emitter, apply->operands[APPLY_ARGUMENTS]);
    const Node *arguments = emit_fields(emitter, apply->operands[APPLY_ARGUMENTS + 1]);
    if (!arguments->count)
        CONTEXT_FAIL(emitter->context, "the arguments of R.vm.call_tir_dyn must end with a shape");
    add_arguments(&call, arguments->operands, arguments->count - 1);
    const Node *sizes = emit_sizes(emitter, arguments->operands[arguments->count - 1]);
    add_arguments(&call, sizes->operands, sizes->count);
    return emit_direct_call(&call, call.kernel->loops, name);
}

Node *emit_kernel_call(BodyEmitter *emitter, Node *apply, const char *name) {
    Node *callee = apply->operands[APPLY_CALLEE];
    if (callee->kind == NODE_GLOBAL) {
        KernelCall call = call_open(emitter, callee);
        add_arguments(&call, apply->operands + APPLY_ARGUMENTS, apply->count - APPLY_ARGUMENTS);
        return emit_direct_call(&call, call.kernel->loops, name);
    }
    if (calls_operator(apply, "call_tir"))
        return emit_call_tir(emitter, apply, NULL, name);
    if (calls_operator(apply, "call_tir_inplace"))
        return emit_call_tir(emitter, apply, operator_argument(emitter->context, apply, "inplace_indices"), name);
    return calls_operator(apply, "vm.call_tir_dyn") ? emit_call_tir_dyn(emitter, apply, name) : NULL;
}

/* Entries */

static Node *entry_parameter(KernelCall *call, const Node *parameter) {
    Context *context = call->context;
    Node *type = NULL, *pointer = parameter->operands[VARIABLE_TYPE];
    if (parameter->kind == NODE_BUFFER)
        type = make_tensor_type(context, parameter->dtype, at_call(call, buffer_shape(parameter)));
    else
        type = node_create(context, NODE_TENSOR_TYPE, pointer ? pointer->dtype : DTYPE_VOID,
                           INTEGER_VALUE(UNKNOWN_RANK), NODES(NULL, NULL));
    return make_typed_variable(context, parameter->name, type);
}

Node *kernel_entry(KernelFormer *former, Node *global) {
    Context *context = former->context;
    Node *function = map_get(&former->functions, global);
    BodyEmitter emitter = emitter_open(former);
    KernelCall call = call_open(&emitter, global);
    size_t count = call.kernel->declared_count;
    for (size_t i = 0; i < call.parameters->count; i++) {
        const Node *parameter = call.parameters->operands[i];
        call.arguments[i] =
            i < count ? make_variable(context, parameter->name, parameter->dtype) : make_size(context, parameter->name);
    }
    for (size_t i = 0; i < count; i++) {
        const Node *parameter = call.parameters->operands[i];
        if (parameter->kind == NODE_BUFFER || parameter->dtype.code == TYPE_HANDLE)
            call.arguments[i] = entry_parameter(&call, parameter);
        call.arguments[i]->location = parameter->location;
    }
    call.given = count;
    Node *parameters = make_list(context, call.arguments, count);
    Node *result = emit_direct_call(&call, call.kernel->stages, "result");
    Node *statements = make_node(context, NODE_SEQUENCE, LIST_ITEMS(&emitter.statements));
    NodeValue flags = INTEGER_VALUE(function->value.integer | FUNCTION_IMPURE | FUNCTION_KERNEL_ENTRY);
    Node *entry = node_create(context, NODE_FUNCTION, DTYPE_VOID, flags,
                              NODES(parameters, type_of(context, result), function->operands[FUNCTION_ATTRIBUTES],
                                    MAKE(context, NODE_BODY, statements, result)));
    entry->name = call.kernel->name;
    return entry;
}
