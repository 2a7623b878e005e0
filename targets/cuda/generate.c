/* The way from a legalized function to its object. Its launches are cut out as kernels (split.c), which go through LLVM
 * to PTX and through ptxas to cubins. What is left is compiled for the host, with those as constant data. */
#include "core/host/program.h"
#include "core/ir/notation.h"
#include "targets/cuda/cuda.h"
#include "targets/cuda/device.h"
#include "targets/llvm/native.h"
#include "targets/lower/frame.h"
#include "targets/runtime/launch.h"

#include <string.h>

/* A constant table with the bytes in it, aligned as the driver wants a cubin to be. */
static Node *table_of(Context *context, Bytes bytes) {
    size_t count = (bytes.size + sizeof(int64_t) - 1) / sizeof(int64_t);
    int64_t *numbers = memcpy(ARENA_NEW(context->arena, int64_t, count), bytes.data, bytes.size);
    Node **words = ARENA_NEW(context->arena, Node *, count);
    for (size_t i = 0; i < count; i++)
        words[i] = make_index(context, numbers[i]);
    return make_list(context, words, count);
}

/* The TenonDeviceCode. */
static Node *describe_code(Context *context, const Target *target, const DeviceProgram *program, Bytes ptx) {
    Code images = {.context = context};
    Strings architectures = text_split(context->arena, target->cuda_architectures, ',');
    LIST_FOR_EACH (architecture, &architectures)
        code_add(&images, table_of(context, toolkit_assemble(context->diagnostics, ptx, *architecture)));
    code_add(&images, make_string(context, ptx.data));
    code_add(&images, make_integer(context, DTYPE_HANDLE, 0));
    return MAKE(context, NODE_LIST, code_list(&images), make_list(context, LIST_ITEMS(&program->sites)),
                make_list(context, LIST_ITEMS(&program->messages)));
}

typedef struct {
    Context *context;
    const DeviceProgram *program;
    Node *code;
} Host;

/* Whether the node calls the SLOT, or the frame's FIELD, of that number. */
static bool calls(const Node *node, NodeKind kind, int64_t number) {
    const Node *callee = node->kind == NODE_CALL ? node->operands[CALL_CALLEE] : NULL;
    return node_is(callee, kind) && callee->value.integer == number;
}

static Node *note_can_fail(void *state, Node *node) {
    const Host *host = state;
    if (!calls(node, NODE_SLOT, LAUNCH_SLOT))
        return node;
    bool can_fail = host->program->can_fail.items[node->operands[1 + TENON_LAUNCH_KERNEL]->value.integer];
    return node_with(host->context, node, 1 + TENON_LAUNCH_CAN_FAIL, make_index(host->context, can_fail));
}

/* `frame->call(frame, LAUNCH_SLOT, words)` becomes `frame->launch(frame, code, words)`. */
static Node *call_launch(void *state, Node *node) {
    const Host *host = state;
    if (!calls(node, NODE_FIELD, FRAME_CALL) || !node_is_integer(node->operands[FRAME_CALL_SLOT], LAUNCH_SLOT))
        return node;
    UnitLowering unit = {host->context, .frame = node->operands[CALL_ARGUMENTS]};
    return frame_call(&unit, FRAME_LAUNCH, node->dtype, NODES(host->code, node->operands[FRAME_CALL_WORDS]));
}

/* No buffer may go on the stack: the device could not reach it. */
static Bytes generate_host(Host *host, const Target *target, Unit unit, OutputKind output) {
    Context *context = host->context;
    unit.function = node_with(context, unit.function, FUNCTION_ATTRIBUTES,
                              make_entry(context, NULL, ATTRIBUTE_RUNS_ONCE, make_bool(context, true)));
    unit.function = lower_each(context, unit.function, note_can_fail, host);
    Lowering lowering = {.has_vectors = true, .allocates_on_device = true, .largest_stack_buffer = -1};
    Node *functions = lower_unit(context, unit.function, unit.symbol, NULL, &lowering);
    return native_generate(context, target, &unit, lower_each(context, functions, call_launch, host), output);
}

Bytes cuda_generate(Context *context, const Target *target, const Unit *unit, OutputKind output) {
    Node *function = lower_blocks(context, unit->function);
    if (lowering_for(target, function).checked)
        function = lower_checks(context, lower_effects(context, function, false));
    Launches launches = split_launches(context, lower_buffers(context, function));
    DeviceProgram program = lower_device(context, &launches);
    if (output == OUTPUT_TIR)
        return lower_print(context, make_list(context, LIST_ITEMS(&program.kernels)));
    native_initialize(target->platform.architecture);
    Bytes ptx =
        program.kernels.count ? nvptx_generate(context, &program, launches.threads.items, output) : (Bytes){"", 0};
    if (output == OUTPUT_PTX || output == OUTPUT_LLVM)
        return ptx;
    Host host = {context, &program, ptx.size ? describe_code(context, target, &program, ptx) : NULL};
    Unit stub = *unit;
    stub.function = launches.host;
    return generate_host(&host, target, stub, output);
}
