/* Runs a grid, block after block. A thread runs alone until it ends or has to wait for others. */
#include "tests/cuda/driver/memory.h"
#include "tests/cuda/driver/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_ALIGNMENT = 64, MAXIMUM_LOCAL_BYTES = 512 * 1024, DYNAMIC_SHARED_ALIGNMENT = 16 };

void thread_fault(const Thread *thread, const Instruction *instruction, CUresult status, const char *format, ...) {
    Block *block = thread->block;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "stand-in driver: %s, PTX line %d, block (%u, %u, %u), thread %u: ", block->launch->function->name,
            instruction->line, block->index[0], block->index[1], block->index[2], thread->number);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    longjmp(block->recovery, (int)status);
}

static uint32_t round_up(uint32_t size, uint32_t unit) {
    return (size + unit - 1) / unit * unit;
}

static uint32_t dynamic_shared_start(const Launch *launch) {
    return round_up(launch->function->shared_bytes, launch->dynamic_shared_bytes ? DYNAMIC_SHARED_ALIGNMENT : 1);
}

static uint64_t start_value(const Thread *thread, const Start *start) {
    const Launch *launch = thread->block->launch;
    uint32_t number = thread->number;
    switch ((int)start->kind) {
    case START_CONSTANT: return start->value;
    case START_FRAME: return thread->frame->base + start->value;
    case START_DYNAMIC_SHARED: return dynamic_shared_start(launch);
    case START_LANE: return number % WARP_SIZE;
    case START_WARP: return number / WARP_SIZE;
    case START_THREAD: return number % launch->block[0];
    case START_THREAD + 1: return number / launch->block[0] % launch->block[1];
    case START_THREAD + 2: return number / launch->block[0] / launch->block[1];
    default: break;
    }
    if (start->kind >= START_GRID_SIZE)
        return launch->grid[start->kind - START_GRID_SIZE];
    return start->kind >= START_BLOCK ? thread->block->index[start->kind - START_BLOCK]
                                      : launch->block[start->kind - START_BLOCK_SIZE];
}

static void fill_slots(Thread *thread, const Start *starts, size_t count) {
    for (size_t i = 0; i < count; i++)
        thread->slots[starts[i].slot] = start_value(thread, &starts[i]);
}

static void reserve_local(Thread *thread, uint32_t bytes) {
    if (bytes > thread->local_capacity) {
        char *larger = memset(arena_allocate(thread->block->arena, bytes, 2), UNDEFINED_BYTE, 2 * (size_t)bytes);
        if (thread->local)
            memcpy(larger, thread->local, thread->local_bytes);
        thread->local = larger;
        thread->local_capacity = 2 * bytes;
    }
    thread->local_bytes = bytes;
}

void thread_enter(Thread *thread, const Function *function, const Instruction *call) {
    Frame *caller = thread->frame, *frame = caller ? caller->spare : NULL;
    if (!frame || frame->slot_capacity < function->slot_count) {
        frame = ARENA_NEW(thread->block->arena, Frame, 1);
        frame->slots = ARENA_NEW(thread->block->arena, uint64_t, function->slot_count);
        frame->slot_capacity = function->slot_count;
    }
    if (caller)
        caller->spare = frame;
    frame->caller = caller;
    frame->function = function;
    frame->call = call;
    frame->base = round_up(thread->local_bytes, FRAME_ALIGNMENT);
    if (frame->base + function->frame_bytes > MAXIMUM_LOCAL_BYTES)
        thread_fault(thread, function->code.items, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "local memory is exhausted");
    reserve_local(thread, frame->base + function->frame_bytes + 1);
    thread->local_bytes--;
    thread->frame = frame;
    thread->slots = frame->slots;
    fill_slots(thread, function->constants.items, function->constants.count);
    fill_slots(thread, function->specials.items, function->specials.count);
}

/* A thread's frame, with its constants and parameters, serves every block. */
static void start_thread(Thread *thread) {
    const Function *function = thread->block->launch->function;
    if (!thread->frame) {
        thread_enter(thread, function, NULL);
        LIST_FOR_EACH (extent, &function->parameters)
            memcpy(thread->local + extent->offset, thread->block->launch->parameters + extent->offset, extent->size);
    }
    while (thread->frame->caller)
        thread->frame = thread->frame->caller;
    thread->slots = thread->frame->slots;
    thread->local_bytes = function->frame_bytes;
    fill_slots(thread, function->specials.items, function->specials.count);
    thread->state = THREAD_READY;
    thread->at = function->code.items;
    thread->warp_phase = 0;
}

static void resume(Thread *thread) {
    thread->state = THREAD_READY;
    thread->at++;
}

/* Completes the instruction at which `leader` waits, if every member that has not ended is there too. */
static bool complete_collective(Thread *warp, uint32_t size, const Thread *leader) {
    Thread *lanes[WARP_SIZE] = {0};
    for (uint32_t i = 0; i < size; i++) {
        Thread *lane = &warp[i];
        bool is_member = leader->members ? leader->members >> i & 1 : lane->at == leader->at;
        if (!is_member || lane->state == THREAD_ENDED)
            continue;
        if (lane->state != THREAD_AT_WARP || lane->collective != leader->collective ||
            lane->members != leader->members || lane->at->variant != leader->at->variant)
            return false;
        lanes[i] = lane;
    }
    leader->collective(lanes, leader->at);
    for (uint32_t i = 0; i < size; i++)
        if (lanes[i])
            resume(lanes[i]);
    return true;
}

static void check_convergence(const Thread *warp, uint32_t size) {
    const Instruction *barrier = NULL;
    for (const Thread *lane = warp; lane < warp + size; lane++) {
        if (lane->state == THREAD_AT_WARP)
            thread_fault(lane, lane->at, CUDA_ERROR_LAUNCH_TIMEOUT, "it waits for a lane that never comes");
        if (lane->state != THREAD_AT_BARRIER || !lane->at->variant)
            continue;
        if (barrier && barrier != lane->at)
            thread_fault(lane, lane->at, CUDA_ERROR_ILLEGAL_INSTRUCTION, "its warp is split between two barriers");
        barrier = lane->at;
    }
}

static void run_lane(Thread *lane) {
    Counts *counts = lane->block->counts;
    for (const Instruction *next = lane->at; next; next = next->run(lane, next))
        if (counts) {
            counts->instructions++;
            counts->multiply_adds += next->multiply_adds;
            counts->divisions += next->divides;
        }
}

/* Runs until every lane has ended or reached a barrier. */
static void run_warp(Thread *warp, uint32_t size) {
    for (bool moves = true; moves;) {
        for (Thread *lane = warp; lane < warp + size; lane++)
            if (lane->state == THREAD_READY)
                run_lane(lane);
        moves = false;
        for (const Thread *lane = warp; lane < warp + size; lane++)
            if (lane->state == THREAD_AT_WARP && complete_collective(warp, size, lane))
                moves = true;
    }
    check_convergence(warp, size);
    if (warp->block->counts)
        counts_end_warp(warp->block->counts);
}

static void run_block(Block *block) {
    uint32_t count = block->thread_count;
    memset(block->shared, UNDEFINED_BYTE, block->shared_bytes);
    block->first_of_block = block->phase + 1;
    for (uint32_t i = 0; i < count; i++)
        start_thread(&block->threads[i]);
    for (bool waits = true; waits;) {
        block->phase++;
        for (uint32_t first = 0; first < count; first += WARP_SIZE)
            run_warp(block->threads + first, count - first < WARP_SIZE ? count - first : WARP_SIZE);
        waits = false;
        for (uint32_t i = 0; i < count; i++)
            if (block->threads[i].state == THREAD_AT_BARRIER) {
                resume(&block->threads[i]);
                waits = true;
            }
    }
}

/* Blocks run from the last to the first, so that a kernel cannot lean on their order by accident. */
static CUresult run_grid(Block *block) {
    int status = setjmp(block->recovery);
    if (status)
        return (CUresult)status;
    const uint32_t *grid = block->launch->grid;
    for (block->index[2] = grid[2]; block->index[2]--;)
        for (block->index[1] = grid[1]; block->index[1]--;)
            for (block->index[0] = grid[0]; block->index[0]--;)
                run_block(block);
    return CUDA_SUCCESS;
}

CUresult launch_execute(const Launch *launch, bool checks_global) {
    static uint64_t phases; /* So far. The driver's lock guards it. */
    Arena *arena = arena_create();
    Block block = {launch, arena, .checks_global = checks_global, .phase = phases, .first_of_launch = phases + 1};
    block.thread_count = launch->block[0] * launch->block[1] * launch->block[2];
    block.releases.arena = arena;
    block.threads = ARENA_NEW(arena, Thread, block.thread_count);
    for (uint32_t i = 0; i < block.thread_count; i++)
        block.threads[i] = (Thread){.block = &block, .number = i};
    block.shared_bytes = dynamic_shared_start(launch) + launch->dynamic_shared_bytes;
    block.shared = ARENA_NEW(arena, char, block.shared_bytes);
    block.shared_history = ARENA_NEW(arena, History, block.shared_bytes);
    block.counts = getenv("STAND_IN_COUNTS") ? ARENA_NEW(arena, Counts, 1) : NULL;
    CUresult status = run_grid(&block);
    if (block.counts)
        counts_print(block.counts);
    phases = block.phase;
    arena_destroy(arena);
    return status;
}
