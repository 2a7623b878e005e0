/* Loads, stores and atomics. Each is checked for its bounds and alignment, and for races. */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/memory.h"
#include "tests/cuda/driver/thread.h"

#include <inttypes.h>

typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC } Access;

/* Whether another block made that access before a barrier and a release, which this block acquired before a barrier. */
static bool is_acquired(const Block *block, Touch touch) {
    if (block->acquired_phase < block->first_of_block || block->acquired_phase == block->phase)
        return false;
    LIST_FOR_EACH (release, block->acquired)
        if (touch.block_phase >= release->first && touch.block_phase < release->end)
            return true;
    return false;
}

static void synchronize(Block *block, uint64_t address) {
    Releases *releases = map_get_bytes(&block->releases, &address, sizeof address);
    if (!releases) {
        releases = ARENA_NEW(block->arena, Releases, 1);
        map_put_bytes(&block->releases, arena_copy(block->arena, &address, sizeof address), sizeof address, releases);
    }
    LIST_PUSH(block->arena, releases, (Release){block->first_of_block, block->phase});
    block->acquired = releases;
    block->acquired_phase = block->phase;
}

/* Whether another thread made that access with no barrier between it and now. Only atomics order two blocks, but each
 * has shared memory of its own. */
static bool is_concurrent(const Thread *thread, Touch touch, Space space) {
    const Block *block = thread->block;
    if (touch.block_phase < block->first_of_block)
        return space != SPACE_SHARED && touch.block_phase >= block->first_of_launch && !is_acquired(block, touch);
    if (touch.block_phase != block->phase || touch.thread == thread->number)
        return false;
    return touch.thread / WARP_SIZE != thread->number / WARP_SIZE || touch.warp_phase == thread->warp_phase;
}

/* Notes an access, and gives the one that it races with, or NULL. Threads run in order, so the first reader of a phase
 * is the one to remember: no earlier thread writes after it. */
static const Touch *find_race(const Thread *thread, History *history, Space space, Access access) {
    Touch now = {thread->block->phase, thread->warp_phase, thread->number};
    bool is_being_read = is_concurrent(thread, history->read, space);
    if (is_concurrent(thread, history->write, space))
        return &history->write;
    if (access == ACCESS_WRITE && is_being_read)
        return &history->read;
    if (!is_being_read)
        *(access == ACCESS_WRITE ? &history->write : &history->read) = now;
    return NULL;
}

static void check_races(const Thread *thread, const Instruction *instruction, Space space, uint64_t address,
                        const char *bytes, Access access) {
    const Block *block = thread->block;
    int size = type_bytes(instruction->type);
    bool is_shared = space == SPACE_SHARED;
    History *history = is_shared ? &block->shared_history[address] : memory_history(address, size);
    for (int lane = 0; history && lane < instruction->lanes; lane++, bytes += size, history += is_shared ? size : 1) {
        bool is_written = history->write.block_phase >= (is_shared ? block->phase : block->first_of_launch);
        if (access == ACCESS_WRITE && is_written && !memcmp(bytes, &SLOT(1 + lane), (size_t)size))
            continue; /* Several threads may store the same value. */
        const Touch *other = find_race(thread, history, space, access);
        if (other)
            thread_fault(thread, instruction, CUDA_ERROR_LAUNCH_FAILED,
                         "a race with thread %u of %s block for %s memory at 0x%" PRIx64, other->thread,
                         other->block_phase < block->first_of_block ? "another" : "this",
                         is_shared ? "shared" : "global", address);
    }
}

static char *within(char *bytes, uint64_t limit, uint64_t offset, uint64_t size) {
    return size <= limit && offset <= limit - size ? bytes + offset : NULL;
}

static char *locate(const Thread *thread, const Instruction *instruction, uint64_t address, Access access) {
    uint64_t size = (uint64_t)type_bytes(instruction->type) * instruction->lanes;
    Space space = instruction->space;
    address = low_bits(address + (uint64_t)instruction->offset, instruction->has_short_address ? 32 : 64);
    if (space == SPACE_GENERIC && (address >> 32 == SHARED_WINDOW >> 32 || address >> 32 == LOCAL_WINDOW >> 32)) {
        space = address >= LOCAL_WINDOW ? SPACE_LOCAL : SPACE_SHARED;
        address = (uint32_t)address;
    }
    char *bytes = space == SPACE_SHARED ? within(thread->block->shared, thread->block->shared_bytes, address, size)
                  : space == SPACE_LOCAL || space == SPACE_PARAMETER
                      ? within(thread->local, thread->local_bytes, address, size)
                      : memory_find(address, size);
    if (!bytes || address & (size - 1))
        thread_fault(thread, instruction, bytes ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS,
                     "a %s of %" PRIu64 " bytes at 0x%" PRIx64 " is %s", access == ACCESS_READ ? "load" : "store", size,
                     address, bytes ? "misaligned" : "outside any allocation");
    bool is_global = space == SPACE_GLOBAL || space == SPACE_GENERIC;
    if (thread->block->counts && (is_global || space == SPACE_SHARED))
        counts_note(thread, instruction, !is_global, address, (uint32_t)size);
    if ((space == SPACE_SHARED || (is_global && thread->block->checks_global)) && access != ACCESS_ATOMIC &&
        !instruction->mode)
        check_races(thread, instruction, space, address, bytes, access);
    return bytes;
}

const char *thread_read(const Thread *thread, const Instruction *instruction, uint64_t address) {
    return locate(thread, instruction, address, ACCESS_READ);
}

static uint64_t read_bytes(const char *bytes, int size) {
    uint32_t word;
    uint64_t value = 0;
    if (size == sizeof word)
        return *(uint32_t *)memcpy(&word, bytes, sizeof word);
    return *(uint64_t *)memcpy(&value, bytes, (size_t)size);
}

HANDLER(run_load) {
    const char *bytes = locate(thread, instruction, SLOT(instruction->lanes), ACCESS_READ);
    int size = type_bytes(instruction->type);
    for (int lane = 0; lane < instruction->lanes; lane++, bytes += size) {
        uint64_t value = read_bytes(bytes, size);
        SLOT(lane) = instruction->type.kind == CLASS_SIGNED ? extend(value, instruction->type) : value;
    }
    return instruction + 1;
}

HANDLER(run_store) {
    char *bytes = locate(thread, instruction, SLOT(0), ACCESS_WRITE);
    int size = type_bytes(instruction->type);
    for (int lane = 0; lane < instruction->lanes; lane++, bytes += size)
        memcpy(bytes, &SLOT(1 + lane), (size_t)size);
    return instruction + 1;
}

#define ATOMIC_NAMES "add min max and or xor inc dec exch cas"
enum { ADD, MINIMUM, MAXIMUM, AND, OR, XOR, INCREMENT, DECREMENT, EXCHANGE, COMPARE_AND_SWAP };

static uint64_t updated(const Instruction *instruction, uint64_t old, uint64_t b, uint64_t c) {
    Type type = instruction->type;
    bool is_less = type.kind == CLASS_SIGNED ? (int64_t)old < (int64_t)b : old < b;
    switch (instruction->variant) {
    case ADD:
        if (!type_is_float(type))
            return old + b;
        return float_encode(float_decode(old, type, false) + float_decode(b, type, false), type, false);
    case MINIMUM: return is_less ? old : b;
    case MAXIMUM: return is_less ? b : old;
    case AND: return old & b;
    case OR: return old | b;
    case XOR: return old ^ b;
    case INCREMENT: return old >= b ? 0 : old + 1;
    case DECREMENT: return !old || old > b ? b : old - 1;
    case EXCHANGE: return b;
    default: return old == b ? c : old;
    }
}

/* `mode` is 1 for `atom`, whose first operand takes the old value, and 0 for `red`. */
HANDLER(run_atomic) {
    int at = instruction->mode, size = type_bytes(instruction->type);
    char *bytes = locate(thread, instruction, SLOT(at), ACCESS_ATOMIC);
    uint64_t old = extend(read_bytes(bytes, size), instruction->type);
    uint64_t value = updated(instruction, old, extend(SLOT(at + 1), instruction->type), SLOT(instruction->count - 1));
    memcpy(bytes, &value, (size_t)size);
    if (instruction->synchronizes)
        synchronize(thread->block, SLOT(at) + (uint64_t)instruction->offset);
    if (at)
        SLOT(0) = old;
    return instruction + 1;
}

COMPUTES(run_convert_address, SLOT(1) + (uint64_t)instruction->offset)

static Handler *decode_address(Statement *statement) {
    Space space = statement->instruction->space;
    int64_t window = (int64_t)(space == SPACE_SHARED ? SHARED_WINDOW : space >= SPACE_LOCAL ? LOCAL_WINDOW : 0);
    statement->instruction->offset = statement_has(statement, "to") ? -window : window;
    return run_convert_address;
}

Handler *decode_access(Statement *statement) {
    Instruction *instruction = statement->instruction;
    if (word_position("ld ldu st atom red cvta", statement->opcode) < 0 || !instruction->type.bits)
        return NULL;
    int space = statement_take(statement, SPACE_NAMES);
    instruction->space = space < 0 ? SPACE_GENERIC : (uint8_t)space;
    if (statement_is(statement, "cvta"))
        return decode_address(statement);

    instruction->lanes = (uint8_t)(1 << (statement_take(statement, "v2 v4") + 1));
    bool is_ordered = statement_has(statement, "acq_rel");
    instruction->synchronizes = statement_has(statement, "gpu sys") && is_ordered;
    instruction->mode =
        is_ordered || statement_has(statement, "volatile relaxed acquire release"); /* These may race. */
    while (statement_has(statement, "weak cta nc ca cg cs lu cv wb wt noftz")) {
    }
    if (statement_is(statement, "atom") || statement_is(statement, "red")) {
        int operation = statement_take(statement, ATOMIC_NAMES);
        instruction->variant = (uint8_t)operation;
        instruction->mode = statement_is(statement, "atom");
        return operation < 0 || instruction->type.is_pair ? NULL : run_atomic;
    }
    if (instruction->count != instruction->lanes + 1)
        return NULL;
    return statement_is(statement, "st") ? run_store : run_load;
}
