/* Counts of what decides a kernel's speed. Lanes run one after another here, so their accesses are noted down, and the
 * n-th that each lane makes at one instruction are then taken together, as the request that a warp would have made.
 *
 * Global memory moves in sectors of 32 bytes. Shared memory serves 128 bytes of a request at a time, and takes a pass
 * for each different word that these ask of one of its 32 banks. */
#include "tests/cuda/driver/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

#define ORDER_BY(member)                                        \
    if (((const Note *)a)->member != ((const Note *)b)->member) \
    return ((const Note *)a)->member < ((const Note *)b)->member ? -1 : 1

static int by_lane(const void *a, const void *b) {
    ORDER_BY(instruction);
    ORDER_BY(lane);
    ORDER_BY(turn);
    return 0;
}

static int by_request(const void *a, const void *b) {
    ORDER_BY(instruction);
    ORDER_BY(turn);
    ORDER_BY(is_shared);
    ORDER_BY(part);
    ORDER_BY(address);
    return 0;
}

void counts_note(const Thread *thread, const Instruction *instruction, bool is_shared, uint64_t address,
                 uint32_t size) {
    Counts *counts = thread->block->counts;
    uint32_t lane = thread->number % WARP_SIZE, part = is_shared ? lane * size / (BANKS * BANK_BYTES) : 0;
    LIST_PUSH(thread->block->arena, &counts->notes,
              (Note){instruction, address, counts->notes.count, lane, size, part, is_shared});
}

/* The notes of one request are in the order of their addresses. */
static void count_global(Counts *counts, const Note *first, const Note *end) {
    counts->requests++;
    for (const Note *note = first; note < end; note++) {
        uint32_t used = note == first || note->address != note[-1].address ? note->size : 0;
        counts->used_bytes += used;
        counts->narrow_bytes += note->size < BANK_BYTES ? used : 0;
        counts->moved_bytes +=
            note == first || note->address / SECTOR_BYTES != note[-1].address / SECTOR_BYTES ? SECTOR_BYTES : 0;
    }
}

static void count_shared(Counts *counts, const Note *first, const Note *end) {
    uint32_t passes[BANKS] = {0};
    for (const Note *note = first; note < end; note++) {
        if (note > first && note->address / BANK_BYTES == note[-1].address / BANK_BYTES)
            continue;
        for (uint64_t byte = 0; byte < note->size; byte += BANK_BYTES) {
            uint32_t ways = ++passes[(note->address + byte) / BANK_BYTES % BANKS];
            counts->worst_conflict = ways > counts->worst_conflict ? ways : counts->worst_conflict;
        }
    }
}

static bool is_one_request(const Note *a, const Note *b) {
    return a->instruction == b->instruction && a->turn == b->turn && a->is_shared == b->is_shared && a->part == b->part;
}

void counts_end_warp(Counts *counts) {
    if (!counts->notes.count)
        return;
    Note *notes = counts->notes.items, *end = notes + counts->notes.count;
    qsort(notes, counts->notes.count, sizeof *notes, by_lane);
    for (Note *note = notes; note < end; note++) {
        bool repeats = note > notes && note->instruction == note[-1].instruction && note->lane == note[-1].lane;
        note->turn = repeats ? note[-1].turn + 1 : 0;
    }
    qsort(notes, counts->notes.count, sizeof *notes, by_request);
    for (const Note *first = notes, *next = notes; first < end; first = next) {
        while (next < end && is_one_request(first, next))
            next++;
        (first->is_shared ? count_shared : count_global)(counts, first, next);
    }
    counts->notes.count = 0;
}

void counts_print(const Counts *counts) {
    fprintf(stderr,
            "counts: requests=%" PRIu64 " moved_bytes=%" PRIu64 " used_bytes=%" PRIu64 " narrow_bytes=%" PRIu64
            " worst_conflict=%" PRIu32 " instructions=%" PRIu64 " multiply_adds=%" PRIu64 " divisions=%" PRIu64 "\n",
            counts->requests, counts->moved_bytes, counts->used_bytes, counts->narrow_bytes, counts->worst_conflict,
            counts->instructions, counts->multiply_adds, counts->divisions);
}
