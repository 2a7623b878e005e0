/* Device code is lowered as a CPU's unit is, so it comes to call the functions of a frame (core/host/abi.h). A GPU has
 * no frame. The frame's parameter becomes the address at which a failure is recorded, and each call is replaced:
 *
 *     frame->fail(frame, site, message)    =>    store the check's number at that address
 *     frame->call(frame, slot, words)      =>    a direct call of the kernel's own copy of the callee
 */
#include "core/ir/notation.h"
#include "targets/cuda/device.h"
#include "targets/lower/frame.h"

static const Lowering LOWERING = {.converts_float16 = true,
                                  .orders_floats = true,
                                  .has_vectors = true,
                                  .runs_on_device = true,
                                  .largest_stack_buffer = INT64_MAX};

typedef struct {
    Context *context;
    DeviceProgram program;
    const Node *callees;
    Map called; /* By slot. */
} DeviceLowering;

static Node *lower_function(DeviceLowering *lowering, Node *function, const char *name, const char *body_name);

static Node *record_failure(DeviceLowering *lowering, const Node *call) {
    Context *context = lowering->context;
    DeviceProgram *program = &lowering->program;
    LIST_PUSH(context->arena, &program->sites, call->operands[FRAME_FAIL_SITE]);
    LIST_PUSH(context->arena, &program->messages, call->operands[FRAME_FAIL_MESSAGE]);
    Node *number = make_integer(context, call->dtype, (int64_t)program->sites.count);
    return make_opaque(context, DEVICE_FAIL, call->dtype, NODES(call->operands[CALL_ARGUMENTS], number));
}

/* A callee is lowered when it is first met. It keeps the convention of a TenonKernel until LLVM inlines it. */
static Node *call_directly(DeviceLowering *lowering, const Node *call) {
    Context *context = lowering->context;
    Node *slot = call->operands[FRAME_CALL_SLOT];
    const char *name = text_format(context->arena, "callee%d", (int)slot->value.integer);
    for (size_t i = 0; lowering->callees && i < lowering->callees->count && !map_get(&lowering->called, slot); i++) {
        Node *const *definition = lowering->callees->operands[i]->operands;
        if (definition[DEFINITION_GLOBAL]->value.integer != slot->value.integer)
            continue;
        map_put(&lowering->called, slot, slot);
        LIST_PUSH(context->arena, &lowering->program.helpers,
                  lower_function(lowering, definition[DEFINITION_FUNCTION], name, NULL));
    }
    return node_create(context, NODE_CALL, call->dtype, NO_VALUE,
                       NODES(make_named(context, NODE_GLOBAL, name), call->operands[CALL_ARGUMENTS],
                             call->operands[FRAME_CALL_WORDS]));
}

static Node *replace_frame_call(void *state, Node *node) {
    DeviceLowering *lowering = state;
    if (node->kind != NODE_CALL || node->operands[CALL_CALLEE]->kind != NODE_FIELD)
        return node;
    if (node->operands[CALL_CALLEE]->value.integer == FRAME_FAIL)
        return record_failure(lowering, node);
    if (node->operands[CALL_CALLEE]->value.integer == FRAME_CALL)
        return call_directly(lowering, node);
    CONTEXT_FAIL(lowering->context, "a buffer of a GPU's thread must have a small and constant size");
}

static Node *make_loop_serial(void *state, Node *node) {
    return node->kind == NODE_FOR && node->value.integer == LOOP_PARALLEL ? make_serial(state, node) : node;
}

static Node *round_to_bfloat16(void *state, Node *node) {
    Context *context = state;
    Node *operand = node->kind == NODE_CAST ? node->operands[UNARY_OPERAND] : NULL;
    if (!operand || !dtype_equal(node->dtype, DTYPE_BFLOAT16) || !dtype_equal(operand->dtype, DTYPE_FLOAT(32)))
        return node;
    Node *bits =
        make_opaque(context, DEVICE_COMPUTE, DTYPE_UINT(16), NODES(make_string(context, "cvt.rn.bf16.f32"), operand));
    return make_reinterpret(context, node->dtype, bits);
}

static Node *lower_function(DeviceLowering *lowering, Node *function, const char *name, const char *body_name) {
    Context *context = lowering->context;
    function = with_attribute(context, function, ATTRIBUTE_CALLEES, NULL);
    function = lower_each(context, function, make_loop_serial, context);
    function = lower_each(context, function, round_to_bfloat16, context);
    function = item_of(lower_unit(context, function, name, body_name, &LOWERING), 0);
    function = lower_each(context, function, replace_frame_call, lowering);
    return narrow_indices(context, hoist_divisions(context, function));
}

static Node *drop_status(void *state, Node *node) {
    Context *context = state;
    if (node->kind != NODE_RETURN)
        return node;
    return MAKE(context, NODE_SEQUENCE, MAKE(context, NODE_EVALUATE, node->operands[RETURN_VALUE]),
                MAKE(context, NODE_RETURN, NULL));
}

/* A kernel's parameters are whole words. */
static Node *take_words(Context *context, Node *kernel) {
    Node *parameters = kernel->operands[FUNCTION_PARAMETERS];
    Code code = {.context = context};
    for (size_t i = 0; i < parameters->count; i++) {
        Node *parameter = parameters->operands[i];
        if (parameter->dtype.bits == 64)
            continue;
        Node *word =
            make_variable(context, parameter->name, dtype_is_float(parameter->dtype) ? DTYPE_FLOAT(64) : DTYPE_INDEX);
        code_add(&code, MAKE(context, NODE_BIND, parameter, CAST(parameter->dtype, word)));
        parameters = node_with(context, parameters, i, word);
    }
    code_add(&code, kernel->operands[FUNCTION_BODY]);
    return node_with(context, node_with(context, kernel, FUNCTION_PARAMETERS, parameters), FUNCTION_BODY,
                     code_sequence(&code));
}

/* What follows a failed check may rely on it, so no later launch of the call may run. */
static Node *skip_after_failure(Context *context, Node *kernel, bool can_fail) {
    const Node *parameters = kernel->operands[FUNCTION_PARAMETERS];
    Node *cells = item_of(parameters, parameters->count - 1), *number = make_variable(context, "failure", DTYPE_STATUS);
    Code code = {.context = context}, leaving = code;
    if (can_fail)
        code_add(&leaving,
                 MAKE(context, NODE_EVALUATE, make_opaque(context, DEVICE_FAIL, DTYPE_STATUS, NODES(cells, number))));
    code_add(&leaving, MAKE(context, NODE_RETURN, NULL));
    code_add(&code, MAKE(context, NODE_BIND, number,
                         make_opaque(context, DEVICE_EARLIER_FAILURE, DTYPE_STATUS, NODES(cells))));
    code_add(&code, make_if(context, NOT_EQUAL(number, 0), code_sequence(&leaving), NULL));
    code_add(&code, kernel->operands[FUNCTION_BODY]);
    return node_with(context, kernel, FUNCTION_BODY, code_sequence(&code));
}

/* The entry is the function that `lower_unit` makes of the body, without its status. */
static void add_kernel(DeviceLowering *lowering, Node *kernel) {
    Context *context = lowering->context;
    DeviceProgram *program = &lowering->program;
    size_t checks = program->sites.count;
    const char *name = text_format(context->arena, "kernel%zu", program->kernels.count);
    kernel = lower_function(lowering, take_words(context, kernel), "unused", name);
    kernel = node_with(context, lower_each(context, kernel, drop_status, context), FUNCTION_RESULT, NULL);
    bool may_call_earlier_check = lowering->called.count && checks; /* A callee is lowered only for its first caller. */
    bool can_fail = program->sites.count > checks || may_call_earlier_check;
    LIST_PUSH(context->arena, &program->kernels, skip_after_failure(context, kernel, can_fail));
    LIST_PUSH(context->arena, &program->can_fail, can_fail);
}

DeviceProgram lower_device(Context *context, const Launches *launches) {
    DeviceLowering lowering = {context,
                               .callees = node_lookup(launches->host->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_CALLEES),
                               .called.arena = context->arena};
    LIST_FOR_EACH (kernel, &launches->kernels)
        add_kernel(&lowering, *kernel);
    return lowering.program;
}
