/* Runs a Relax function (core/host/steps.h). Its compiled host code computes sizes into the locals, and calls back here
 * for each run of steps. A step's operands are sums of locals and a constant, and its handler does the rest:
 *
 *     tenon_activate -> host code -> tenon_run(0) -> CHECK, CLAIM, KERNEL, FINISH
 *
 * The first status that is not 0 ends the run, the host code and the call. */
#include "targets/runtime/runtime.h"

_Static_assert(sizeof(TenonTensor) <= TENON_TENSOR_WORDS * sizeof(TenonWord), "a tensor fits in its words");

/* Each takes its step's target, and its operands from `active->operands`. */
typedef int32_t TenonHandler(TenonActivation *active, int32_t target);

static const TenonWord *tenon_operands_end(const TenonActivation *active) {
    return active->operands + active->step->operand_count;
}

static TenonWord tenon_only_operand(const TenonActivation *active) {
    return *active->operands;
}

static TenonValue tenon_first_value(const TenonActivation *active) {
    const TenonWord *operands = active->operands;
    return tenon_next_value(&operands);
}

static int32_t tenon_step_kernel(TenonActivation *active, int32_t kernel) {
    active->head.place.kernel = &active->call->variant->kernels[kernel];
    int32_t status = active->head.place.kernel->code(&active->head.frame, active->operands);
    /* A kernel on the CPU records why it failed. A launch on a GPU only returns a status, which is explained here. */
    return status && !active->call->status ? tenon_relay(active, status) : active->call->status;
}

/* Reports a failed check. One that holds never reaches this handler. */
static int32_t tenon_step_check(TenonActivation *active, int32_t check) {
    static const int32_t statuses[] = {[TENON_CHECK_ARGUMENT] = TENON_BAD_ARGUMENT,
                                       [TENON_CHECK_CONDITION] = TENON_FAILED,
                                       [TENON_CHECK_SIZE] = TENON_OUT_OF_MEMORY};
    char reason[TENON_MESSAGE_BYTES];
    tenon_write_step(active, &(TenonText){.data = reason, .capacity = sizeof reason},
                     active->operands + TENON_CHECK_VALUES, tenon_operands_end(active));
    return tenon_fail_at(active, active->head.place, statuses[check & ~TENON_CHECK_MEASURED], reason);
}

static int32_t tenon_step_print(TenonActivation *active, int32_t unused) {
    (void)unused;
    char line[1024];
    TenonText text = {.data = line, .capacity = sizeof line, .drain = tenon_output};
    tenon_write_step(active, &text, active->operands, tenon_operands_end(active));
    tenon_write(&text, "\n");
    tenon_output(text.data, text.size);
    return active->call->status;
}

static int32_t tenon_step_allocate(TenonActivation *active, int32_t local) {
    return tenon_provide(active, tenon_only_operand(active).integer, &active->locals[local]);
}

/* A caller's workspace holds the function's locals, if they are many, and then its tensors. */
static int32_t tenon_step_reserve(TenonActivation *active, int32_t local) {
    const TenonContext *context = active->call->context;
    int64_t bytes = tenon_only_operand(active).integer;
    if (!bytes)
        return TENON_OK;
    if (active->caller || !context->workspace) {
        int32_t status = tenon_step_allocate(active, local);
        active->workspace = tenon_address(active->locals[local]);
        return status;
    }
    int64_t needed = tenon_operand(active->locals, &active->function->workspace);
    char *start = tenon_workspace_start(context, needed);
    if (!start)
        return tenon_fail(active, TENON_BAD_ARGUMENT, "the workspace has %d bytes, but must have %d",
                          (int64_t)context->workspace_bytes, tenon_padded_workspace(needed));
    active->locals[local] = tenon_word(start + (needed - bytes));
    return TENON_OK;
}

static int32_t tenon_step_scratch(TenonActivation *active, int32_t unused) {
    (void)unused;
    TenonThread *thread = &active->head.thread;
    thread->scratch = thread->scratch_top = tenon_address(active->operands[TENON_SCRATCH_ADDRESS]);
    thread->scratch_end = thread->scratch + active->operands[TENON_SCRATCH_SIZE].integer;
    return TENON_OK;
}

static int32_t tenon_step_release(TenonActivation *active, int32_t local) {
    tenon_release(active, tenon_address(active->locals[local]));
    active->locals[local].integer = 0;
    return TENON_OK;
}

/* It grows by half at least, so a size that creeps up needs few allocations. */
static int32_t tenon_grow(TenonActivation *active, TenonWord *buffer, int64_t bytes) {
    int64_t capacity = buffer[TENON_BUFFER_CAPACITY].integer, ample = capacity + capacity / 2;
    if (bytes <= capacity)
        return TENON_OK;
    tenon_release(active, tenon_address(buffer[TENON_BUFFER_ADDRESS]));
    buffer[TENON_BUFFER_CAPACITY].integer = bytes > ample ? bytes : ample;
    return tenon_provide(active, buffer[TENON_BUFFER_CAPACITY].integer, &buffer[TENON_BUFFER_ADDRESS]);
}

static int32_t tenon_step_grow(TenonActivation *active, int32_t local) {
    return tenon_grow(active, active->locals + local, tenon_only_operand(active).integer);
}

static int32_t tenon_step_assign(TenonActivation *active, int32_t unused) {
    (void)unused;
    const TenonWord *end = tenon_operands_end(active);
    for (const TenonWord *pair = active->operands; pair < end; pair += TENON_ASSIGN_STRIDE)
        active->locals[pair[TENON_ASSIGN_LOCAL].integer] = pair[TENON_ASSIGN_VALUE];
    return TENON_OK;
}

/* Passes a tensor to the loop's next trip: it is copied into the spare buffer, and the two buffers change places. No
 * other tensor of the loop lies in that buffer, so the tensors may be passed in any order. */
static int32_t tenon_carry(TenonActivation *active, TenonWord *current, TenonWord address, int64_t bytes) {
    TenonWord *next = current + TENON_BUFFER_FIELDS;
    if (address.integer == current[TENON_BUFFER_ADDRESS].integer)
        return TENON_OK;
    int32_t status = tenon_grow(active, next, bytes);
    if (!status)
        status = tenon_copy(active, tenon_address(next[TENON_BUFFER_ADDRESS]), tenon_address(address), bytes);
    for (int i = 0; i < TENON_BUFFER_FIELDS; i++) {
        TenonWord old = current[i];
        current[i] = next[i];
        next[i] = old;
    }
    return status;
}

static int32_t tenon_step_carry(TenonActivation *active, int32_t unused) {
    (void)unused;
    int32_t status = TENON_OK;
    const TenonWord *end = tenon_operands_end(active);
    for (const TenonWord *each = active->operands; !status && each < end; each += TENON_CARRY_STRIDE)
        status = tenon_carry(active, active->locals + each[TENON_CARRY_LOCAL].integer, each[TENON_CARRY_ADDRESS],
                             each[TENON_CARRY_BYTES].integer);
    return status;
}

static int32_t tenon_step_claim(TenonActivation *active, int32_t local) {
    return tenon_claim(active, local, active->operands);
}

static int32_t tenon_step_finish(TenonActivation *active, int32_t result) {
    return tenon_finish(active, result, active->operands);
}

static int32_t tenon_step_copy(TenonActivation *active, int32_t unused) {
    (void)unused;
    const TenonWord *operands = active->operands;
    return tenon_copy(active, tenon_address(operands[TENON_COPY_DESTINATION]),
                      tenon_address(operands[TENON_COPY_SOURCE]), operands[TENON_COPY_BYTES].integer);
}

/* `specs` has the parameters, the results and then the rest. Steps number them as if the results were not there. */
static const TenonSpec *tenon_step_spec(const TenonActivation *active, int64_t spec) {
    return &active->function->specs[spec + active->function->result_count];
}

static int32_t tenon_step_extend(TenonActivation *active, int32_t spec) {
    return tenon_extend(active, tenon_step_spec(active, spec), active->operands);
}

static int32_t tenon_step_set(TenonActivation *active, int32_t spec) {
    TenonValue value = tenon_first_value(active);
    return tenon_set(active, TENON_FAILED, tenon_step_spec(active, spec), &value);
}

static bool tenon_is_integer(int32_t dtype) {
    int32_t code = tenon_code(dtype);
    bool is_whole = code == TENON_INT || code == TENON_UINT || code == TENON_BOOL;
    return is_whole && tenon_bits(dtype) <= 64 && tenon_lanes(dtype) == 1;
}

static int32_t tenon_step_read(TenonActivation *active, int32_t target) {
    const TenonSpec *spec = tenon_step_spec(active, target);
    TenonValue tensor = tenon_first_value(active);
    int64_t count = tenon_value_count(&tensor), raw[TENON_MAXIMUM_RANK], numbers[TENON_MAXIMUM_RANK] = {0};
    bool is_scalar = spec->kind == TENON_KIND_SCALAR;
    if (!tenon_is_integer(tensor.dtype) || (is_scalar ? count != 1 : count > TENON_MAXIMUM_RANK))
        return tenon_fail(active, TENON_FAILED, "%s cannot be made of a %t tensor of shape %v", spec->name,
                          tensor.dtype, &tensor);
    int32_t status = tenon_read(active, raw, tenon_address(tensor.data), tenon_value_bytes(&tensor));
    for (int64_t i = 0; !status && i < count; i++) {
        numbers[i] = tenon_element(tensor.dtype, raw, i).integer;
        if (numbers[i] < 0 && !is_scalar)
            status = tenon_fail(active, TENON_FAILED, "a shape has the negative size %d", numbers[i]);
    }
    TenonValue value = {spec->kind, spec->dtype, .data.integer = numbers[0], .sizes = numbers};
    value.rank = is_scalar ? 0 : (int32_t)count;
    return status ? status : tenon_set(active, TENON_FAILED, spec, &value);
}

static int32_t tenon_enter_from_function(TenonActivation *active, const void *arguments) {
    const TenonWord *operands = arguments;
    int32_t status = TENON_OK;
    for (int32_t i = 0; !status && i < active->function->parameter_count; i++) {
        TenonValue value = tenon_next_value(&operands);
        status = tenon_set(active, TENON_FAILED, &active->function->specs[i], &value);
    }
    return status;
}

static int32_t tenon_call_function(void *state) {
    TenonActivation *active = state, callee;
    tenon_prepare_activation(&callee, active->call, &active->call->variant->functions[active->step->target]);
    callee.caller = active;
    callee.result_specs = tenon_step_spec(active, active->operands[TENON_CALL_RESULT_SPEC].integer);
    callee.depth = active->depth + 1;
    callee.head.thread.stack_limit = active->head.thread.stack_limit;
    callee.head.thread.segment_count = active->head.thread.segment_count;
    return tenon_activate(&callee, tenon_enter_from_function, active->operands + TENON_CALL_ARGUMENTS);
}

static int32_t tenon_step_call(TenonActivation *active, int32_t function) {
    (void)function;
    int32_t status = tenon_run_nested(&active->head.thread, tenon_call_function, active);
    return status == TENON_TOO_DEEP ? tenon_fail(active, TENON_FAILED, "the recursion is too deep") : status;
}

/* Describes a value as a TenonTensor in the locals, for an external function. A shape becomes a vector, whose
 * elements are stored after its length. */
static int32_t tenon_step_describe(TenonActivation *active, int32_t local) {
    TenonValue value = tenon_first_value(active);
    int64_t *sizes = &active->locals[local + TENON_TENSOR_WORDS].integer;
    if (value.kind == TENON_KIND_SHAPE) {
        __builtin_memcpy(sizes + 1, value.sizes, (size_t)value.rank * sizeof *sizes);
        value.data = tenon_word(sizes + 1);
    }
    TenonTensor tensor = tenon_describe(active->call, &value, sizes);
    __builtin_memcpy(active->locals + local, &tensor, sizeof tensor);
    return tenon_read(active, NULL, NULL, 0); /* An external function must find the device's work done. */
}

static int32_t tenon_step_adopt(TenonActivation *active, int32_t target) {
    const TenonSpec *spec = tenon_step_spec(active, target);
    TenonTensor tensor;
    TenonValue value;
    TenonBlock *block;
    __builtin_memcpy(&tensor, tenon_address(tenon_only_operand(active)), sizeof tensor);
    int32_t status = tenon_accept(active, TENON_FAILED, spec, &tensor, false, &value);
    if (!status && value.kind == TENON_KIND_TENSOR)
        status = tenon_own(active, &value, &block);
    if (!status)
        tenon_store(active, spec, &value);
    return status;
}

/* The key counts up from a multiple of the seed. The factor is vast, so seeds 1 and 2 do not give the same keys. */
static int32_t tenon_step_draw(TenonActivation *active, int32_t unused) {
    (void)unused;
    const TenonSession *session = &active->call->session;
    if (session->library->accelerator && session->is_captured)
        return tenon_fail(active, TENON_BAD_ARGUMENT, "a captured call would draw the same numbers in every replay");
    TenonLibraryState *state = session->library->state;
    uint64_t seed = (uint64_t)atomic_load(&state->seed_high) << 32 | atomic_load(&state->seed_low);
    uint64_t key = seed * 0xD1342543DE82EF95 + atomic_fetch_add(&state->draws, 1);
    return tenon_upload(active, tenon_address(tenon_only_operand(active)), &key, sizeof key);
}

static TenonHandler *const tenon_handlers[TENON_ACTION_COUNT] = {
    [TENON_ACTION_KERNEL] = tenon_step_kernel,     [TENON_ACTION_CHECK] = tenon_step_check,
    [TENON_ACTION_PRINT] = tenon_step_print,       [TENON_ACTION_RESERVE] = tenon_step_reserve,
    [TENON_ACTION_ALLOCATE] = tenon_step_allocate, [TENON_ACTION_RELEASE] = tenon_step_release,
    [TENON_ACTION_CLAIM] = tenon_step_claim,       [TENON_ACTION_FINISH] = tenon_step_finish,
    [TENON_ACTION_COPY] = tenon_step_copy,         [TENON_ACTION_SET] = tenon_step_set,
    [TENON_ACTION_READ] = tenon_step_read,         [TENON_ACTION_CALL] = tenon_step_call,
    [TENON_ACTION_DESCRIBE] = tenon_step_describe, [TENON_ACTION_ADOPT] = tenon_step_adopt,
    [TENON_ACTION_EXTEND] = tenon_step_extend,     [TENON_ACTION_SCRATCH] = tenon_step_scratch,
    [TENON_ACTION_GROW] = tenon_step_grow,         [TENON_ACTION_ASSIGN] = tenon_step_assign,
    [TENON_ACTION_CARRY] = tenon_step_carry,       [TENON_ACTION_DRAW] = tenon_step_draw,
};

TENON_INTERNAL int64_t tenon_operand(const TenonWord *locals, const TenonOperand *operand) {
    return (int64_t)((uint64_t)locals[operand->base].integer + (uint64_t)locals[operand->offset].integer +
                     (uint64_t)operand->constant);
}

TENON_INTERNAL int32_t tenon_run_step(TenonActivation *active, int32_t index) {
    const TenonStep *step = &active->function->steps[index];
    const TenonOperand *operands = active->function->operands + step->first_operand;
    if (step->action == TENON_ACTION_CHECK && tenon_operand(active->locals, &operands[TENON_CHECK_LEFT]) ==
                                                  tenon_operand(active->locals, &operands[TENON_CHECK_RIGHT]))
        return TENON_OK;
    for (int32_t i = 0; i < step->operand_count; i++)
        active->operands[i].integer = tenon_operand(active->locals, &operands[i]);
    active->step = step;
    active->head.place.note = &active->function->notes[index];
    return tenon_handlers[step->action](active, step->target);
}

static double tenon_cost(const TenonActivation *active, TenonCost cost) {
    return cost.local ? cost.factor * (double)active->locals[cost.local].integer : cost.factor;
}

/* What a recursive call does counts as one step. */
static int32_t tenon_time_step(TenonActivation *active, int32_t index) {
    const TenonStep *step = &active->function->steps[index];
    active->call->most_tasks = 1;
    double start = tenon_seconds();
    int32_t status = tenon_run_step(active, index);
    if (status || (step->action != TENON_ACTION_KERNEL && step->action != TENON_ACTION_CALL))
        return status;
    status = tenon_read(active, NULL, NULL, 0);
    TenonTiming *timing = &active->call->timings[index];
    timing->seconds += tenon_seconds() - start;
    timing->kernel = step->action == TENON_ACTION_KERNEL ? active->head.place.kernel->name
                                                         : active->call->variant->functions[step->target].name;
    timing->symbol = step->action == TENON_ACTION_KERNEL ? active->head.place.kernel->symbol : NULL;
    timing->note = &active->function->notes[index];
    timing->calls++;
    if (active->call->most_tasks > timing->tasks)
        timing->tasks = active->call->most_tasks < UINT32_MAX ? (uint32_t)active->call->most_tasks : UINT32_MAX;
    timing->operations += tenon_cost(active, timing->note->operations);
    timing->bytes += tenon_cost(active, timing->note->bytes);
    return status;
}

/* Host code's frame. */
typedef struct {
    TenonFrame frame;
    TenonActivation *active;
} TenonHostFrame;

static int32_t tenon_run(TenonFrame *frame, int64_t slot, const TenonWord *arguments) {
    (void)arguments;
    TenonActivation *active = ((TenonHostFrame *)frame)->active;
    int32_t first = active->function->runs[slot], end = active->function->runs[slot + 1];
    if (active->call->measures)
        return tenon_measure_run(active, end);
    bool is_timed = active->call->timings && !active->caller;
    int32_t status = TENON_OK;
    for (int32_t i = first; !status && i < end; i++)
        status = is_timed ? tenon_time_step(active, i) : tenon_run_step(active, i);
    return status;
}

static int32_t tenon_host_fail(TenonFrame *frame, int32_t site, const char *message) {
    (void)site;
    return tenon_fail(((TenonHostFrame *)frame)->active, TENON_FAILED, "%s", message);
}

/* For locals that are too many for the stack. Sets `owned` if they are allocated, and gives NULL if they cannot be. */
static TenonWord *tenon_find_locals(TenonActivation *active, int64_t bytes, void **owned) {
    const TenonCall *call = active->call;
    bool may_share = !active->caller && !call->session.library->accelerator;
    void *shared = may_share ? tenon_workspace_start(call->context, bytes) : NULL;
    const TenonBlock *block = shared ? NULL : tenon_allocate(active, bytes, true);
    *owned = block ? block->data : NULL;
    return shared ? shared : *owned;
}

TENON_INTERNAL int32_t tenon_activate(TenonActivation *active, TenonEntry *enter, const void *arguments) {
    /* A call that only measures has no workspace, but runs no kernel, so it can spare more of the stack. */
    enum { TENON_MEASURING_WORDS = 3072 };
    const TenonFunction *function = active->function;
    size_t count = (size_t)function->local_count + (size_t)function->most_operands;
    TENON_STACK_ARRAY(locals, count, active->call->measures ? TENON_MEASURING_WORDS : TENON_STACK_WORDS);
    void *owned = NULL;
    if (!locals && !(locals = tenon_find_locals(active, tenon_spilled_bytes(count), &owned)))
        return tenon_fail_memory(active, tenon_spilled_bytes(count));
    active->locals = locals;
    active->operands = locals + function->local_count;
    __builtin_memset(locals, 0, (size_t)function->local_count * sizeof *locals);
    locals[TENON_LOCAL_WEIGHTS] = tenon_word(active->call->session.weights);
    locals[TENON_LOCAL_SELF] = tenon_word(locals);

    TenonHostFrame host = {{.call = tenon_run, .fail = tenon_host_fail}, active};
    int32_t status = enter(active, arguments);
    status = status ? status : function->code(&host.frame, &(TenonWord){.pointer = locals});
    tenon_release(active, active->workspace);
    tenon_release(active, active->owned_scratch);
    tenon_release(active, owned);
    return status;
}
