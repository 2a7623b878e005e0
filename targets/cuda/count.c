/* How many kernels a call launches. That is decided by the schedules, so each kernel is legalized to find out. Host
 * code and a kernel's own part on the host are then counted alike: a branch for its longer arm, and a loop for all of
 * its trips. */
#include "core/arithmetic/simplify.h"
#include "targets/cuda/cuda.h"
#include "targets/cuda/launch.h"

#include <math.h>

typedef struct {
    Context *context;
    const Program *program;
    Map counts; /* By ProgramFunction and by ProgramKernel. */
} Census;

/* Whose code is being counted, and so what its slots stand for. One of the two is NULL. */
typedef struct {
    const ProgramFunction *function;
    const ProgramKernel *kernel;
} CodeOwner;

static double count_code(Census *census, CodeOwner owner);

static double count_slot(Census *census, CodeOwner owner, size_t slot) {
    const Program *program = census->program;
    if (owner.kernel)
        return count_code(census, (CodeOwner){.kernel = &program->kernels.items[owner.kernel->slots.items[slot]]});
    double count = 0;
    for (size_t i = owner.function->runs.items[slot]; i < owner.function->runs.items[slot + 1]; i++) {
        const ProgramStep *step = &owner.function->steps.items[i];
        if (step->action == TENON_ACTION_KERNEL)
            count += count_code(census, (CodeOwner){.kernel = &program->kernels.items[step->target]});
        else if (step->action == TENON_ACTION_CALL)
            count += count_code(census, (CodeOwner){.function = program->functions.items[step->target]});
    }
    return count;
}

static double most_trips(Context *context, Node *loop) {
    int64_t most = loop->kind == NODE_FOR ? bounds_of(context, simplify(context, loop_trips(loop))).high : INT64_MAX;
    return most < INT32_MAX ? fmax((double)most, 0) : INFINITY;
}

static double count_statement(Census *census, CodeOwner owner, Node *node) {
    if (is_launch(node))
        return 1;
    if (node_is(node, NODE_CALL) && node->operands[CALL_CALLEE]->kind == NODE_SLOT)
        return count_slot(census, owner, (size_t)node->operands[CALL_CALLEE]->value.integer);
    if (!node || !is_statement(node))
        return 0;
    double count = 0;
    NODE_FOR_EACH (operand, node) {
        double inner = count_statement(census, owner, *operand);
        count = node->kind == NODE_IF ? fmax(count, inner) : count + inner;
    }
    double trips = is_loop(node) && count > 0 ? most_trips(census->context, node) : 1;
    return trips > 0 ? count * trips : 0;
}

/* A function that is met again before it has been counted is recursive, and so has no bound. */
static double count_code(Census *census, CodeOwner owner) {
    Context *context = census->context;
    const void *key = owner.kernel ? (const void *)owner.kernel : owner.function;
    double *count = map_get(&census->counts, key);
    if (count)
        return *count;
    map_put(&census->counts, key, count = arena_copy(context->arena, &(double){INFINITY}, sizeof *count));
    const ProgramUnit *unit = &census->program->units.items[owner.kernel ? owner.kernel->unit : owner.function->unit];
    Node *code = owner.kernel ? cuda_legalize(context, stream_read(context, unit->stream.bytes)) : unit->function;
    return *count = count_statement(census, owner, code->operands[FUNCTION_BODY]);
}

double cuda_count_launches(Context *context, const Program *program, const ProgramFunction *function) {
    Census census = {context, program, {.arena = context->arena}};
    return count_code(&census, (CodeOwner){.function = function});
}
