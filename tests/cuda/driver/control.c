/* Branches, calls, barriers and moves. */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/thread.h"

const Instruction *run_guard(Thread *thread, const Instruction *instruction) {
    return instruction + ((SLOT(0) & 1) == instruction->variant ? 1 : 2);
}

HANDLER(run_branch) {
    (void)thread;
    return instruction + instruction->offset;
}

HANDLER(run_nothing) {
    (void)thread;
    return instruction + 1;
}

HANDLER(run_exit) {
    (void)instruction;
    thread->state = THREAD_ENDED;
    return NULL;
}

HANDLER(run_trap) {
    thread_fault(thread, instruction, CUDA_ERROR_LAUNCH_FAILED, "a trap");
}

HANDLER(run_barrier) {
    if ((uint32_t)SLOT(0))
        thread_fault(thread, instruction, CUDA_ERROR_NOT_SUPPORTED, "only barrier 0 is supported");
    thread->state = THREAD_AT_BARRIER;
    thread->at = instruction;
    return NULL;
}

static void pass(Thread *thread, const Frame *from, const ExtentList *sources, const Frame *to,
                 const ExtentList *targets) {
    for (size_t i = 0; i < sources->count; i++) {
        Extent source = sources->items[i], target = targets->items[i];
        memcpy(thread->local + to->base + target.offset, thread->local + from->base + source.offset,
               source.size < target.size ? source.size : target.size);
    }
}

HANDLER(run_call) {
    const Function *callee = instruction->call->callee;
    if (!callee->code.count)
        thread_fault(thread, instruction, CUDA_ERROR_INVALID_PC, "'%s' is not defined", callee->name);
    thread_enter(thread, callee, instruction);
    pass(thread, thread->frame->caller, &instruction->call->arguments, thread->frame, &callee->parameters);
    return callee->code.items;
}

const Instruction *run_return(Thread *thread, const Instruction *instruction) {
    const Frame *frame = thread->frame;
    if (!frame->caller)
        return run_exit(thread, instruction);
    pass(thread, frame, &frame->function->results, frame->caller, &frame->call->call->results);
    thread->frame = frame->caller;
    thread->slots = thread->frame->slots;
    thread->local_bytes = frame->base;
    return frame->call + 1;
}

COMPUTES(run_move, SLOT(1))
COMPUTES(run_select, SLOT(3) & 1 ? SLOT(1) : SLOT(2))

HANDLER(run_pack) {
    int bits = instruction->type.bits / (instruction->count - 1);
    uint64_t whole = 0;
    for (int i = 1; i < instruction->count; i++)
        whole |= low_bits(SLOT(i), bits) << (bits * (i - 1) % 64);
    SLOT(0) = whole;
    return instruction + 1;
}

HANDLER(run_unpack) {
    int parts = instruction->count - 1, bits = instruction->type.bits / parts;
    uint64_t whole = SLOT(parts);
    for (int i = 0; i < parts; i++)
        SLOT(i) = whole >> (bits * i);
    return instruction + 1;
}

static Handler *decode_barrier(Statement *statement) {
    /* `bar` is `barrier.aligned`: the threads of a warp must all reach the same one. */
    statement->instruction->variant = statement_has(statement, "aligned") || statement_is(statement, "bar");
    statement_has(statement, "cta");
    return statement->instruction->count == 1 && statement_has(statement, "sync") ? run_barrier : NULL;
}

Handler *decode_control(Statement *statement) {
    static Handler *const transfers[] = {run_branch, run_call, run_return, run_exit, run_trap};
    int transfer = word_position("bra call ret exit trap", statement->opcode), count = statement->instruction->count;
    if (transfer >= 0) {
        statement_has(statement, "uni");
        return transfers[transfer];
    }
    if (word_position("membar fence prefetch", statement->opcode) >= 0) {
        statement->suffix_count = 0;
        return run_nothing;
    }
    if (word_position("bar barrier", statement->opcode) >= 0 &&
        !(statement->suffix_count && !strcmp(statement->suffixes[0], "warp")))
        return decode_barrier(statement);
    if (statement_is(statement, "mov") && count >= 2)
        return count == 2 ? run_move : statement->first_width > 1 ? run_unpack : run_pack;
    return statement_is(statement, "selp") && count == 4 ? run_select : NULL;
}
