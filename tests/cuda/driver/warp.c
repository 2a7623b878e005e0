/* Instructions that the lanes of a warp execute together: shuffles, votes and matrix products. */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/thread.h"

/* A lane may wait at another copy of the instruction than its neighbours, so each reads its own operands. */
static uint64_t *operand(const Thread *lane, int position) {
    return &lane->slots[lane->at->slots[position]];
}

static void list_present(Thread *const *lanes, const Instruction *instruction) {
    uint32_t present = 0;
    (void)instruction;
    for (int i = 0; i < WARP_SIZE; i++)
        present |= (uint32_t)(lanes[i] != NULL) << i;
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i])
            *operand(lanes[i], 0) = present;
}

static const Instruction *wait_for(Thread *thread, const Instruction *instruction, Collective *collective,
                                   uint64_t members) {
    if (collective != list_present && !(members >> thread->number % WARP_SIZE & 1))
        thread_fault(thread, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the thread is not in its own member mask");
    thread->state = THREAD_AT_WARP;
    thread->at = instruction;
    thread->collective = collective;
    thread->members = (uint32_t)members;
    return NULL;
}

enum { UP, DOWN, BUTTERFLY, INDEX };

/* The lane to read from, or -1 if that is out of range. `control` holds the segment mask above the clamp. */
static int source_lane(int mode, int lane, int amount, int control) {
    int segment = control >> 8 & 31, first = lane & segment, last = first | (control & 31 & ~segment);
    int source = mode == UP          ? lane - amount
                 : mode == DOWN      ? lane + amount
                 : mode == BUTTERFLY ? lane ^ amount
                                     : first | (amount & ~segment);
    return (mode == UP ? source >= last : source <= last) ? source : -1;
}

static void shuffle(Thread *const *lanes, const Instruction *instruction) {
    uint64_t values[WARP_SIZE];
    for (int i = 0; i < WARP_SIZE; i++) /* What an absent lane gives is undefined. */
        values[i] = lanes[i] ? *operand(lanes[i], 1 + lanes[i]->at->has_second_result) : UINT64_MAX;
    for (int i = 0; i < WARP_SIZE; i++) {
        if (!lanes[i])
            continue;
        int at = 2 + lanes[i]->at->has_second_result;
        int source = source_lane(instruction->variant, i, (int)(*operand(lanes[i], at) & 31),
                                 (int)(*operand(lanes[i], at + 1) & 0xffff));
        *operand(lanes[i], 0) = values[source < 0 ? i : source];
        if (lanes[i]->at->has_second_result)
            *operand(lanes[i], 1) = source >= 0;
    }
}

#define VOTE_NAMES "all any uni ballot"

static void vote(Thread *const *lanes, const Instruction *instruction) {
    uint32_t present = 0, ayes = 0;
    for (int i = 0; i < WARP_SIZE; i++) {
        present |= (uint32_t)(lanes[i] != NULL) << i;
        ayes |= (uint32_t)(lanes[i] && *operand(lanes[i], 1) & 1) << i;
    }
    uint32_t answers[] = {ayes == present, ayes != 0, ayes == present || !ayes, ayes};
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i])
            *operand(lanes[i], 0) = answers[instruction->variant];
}

/* Of the warp's instructions only this one orders memory. */
static void synchronize(Thread *const *lanes, const Instruction *instruction) {
    (void)instruction;
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i])
            lanes[i]->warp_phase++;
}

/* D = A * B + C of shape m16n8k16 for halves, and m16n8k32 for bytes. A lane's group is its number over 4. Each of its
 * registers of A and B holds adjacent terms of the line that is its group, or for A perhaps of the eighth after that.
 */
enum { ROWS = 16, COLUMNS = 8, MOST_DEPTH = 32, OPERAND_A = 4, OPERAND_B = 8, OPERAND_C = 10 };

static void require_whole_warp(Thread *const *lanes, const Instruction *instruction) {
    for (int i = 0; i < WARP_SIZE; i++)
        if (!lanes[i] || lanes[i]->at != instruction) {
            const Thread *witness = *lanes;
            for (int j = 1; !witness; j++)
                witness = lanes[j];
            thread_fault(witness, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane %d misses a matrix instruction",
                         i);
        }
}

static double number_in(uint64_t bits, Type type) {
    return type_is_float(type) ? float_decode(bits, type, false) : (double)(int64_t)extend(bits, type);
}

static void multiply_matrices(Thread *const *lanes, const Instruction *instruction) {
    double a[ROWS][MOST_DEPTH], b[MOST_DEPTH][COLUMNS];
    int bits = instruction->source.bits, terms = 32 / bits, half = 4 * terms;
    require_whole_warp(lanes, instruction);
    for (int i = 0; i < WARP_SIZE; i++) {
        for (int element = 0; element < 4 * terms; element++) {
            int group = i / 4, k = i % 4 * terms + element % terms, shift = element % terms * bits,
                word = element / terms;
            a[group + word % 2 * 8][k + word / 2 * half] =
                number_in(*operand(lanes[i], OPERAND_A + word) >> shift, instruction->source);
            if (word < 2)
                b[k + word * half][group] =
                    number_in(*operand(lanes[i], OPERAND_B + word) >> shift, instruction->second_source);
        }
    }
    for (int i = 0; i < WARP_SIZE; i++) {
        double sums[4];
        for (int element = 0; element < 4; element++) {
            sums[element] = number_in(*operand(lanes[i], OPERAND_C + element), instruction->type);
            for (int k = 0; k < 2 * half; k++)
                sums[element] += a[i / 4 + element / 2 * 8][k] * b[k][i % 4 * 2 + element % 2];
        }
        for (int element = 0; element < 4; element++)
            *operand(lanes[i], element) = type_is_float(instruction->type)
                                              ? float_encode(sums[element], instruction->type, false)
                                              : (uint32_t)(int64_t)sums[element];
    }
}

/* Each 8 lanes give the rows of a matrix of 8 by 8 halves. A lane gets a pair from the row that is its group, or with
 * `.trans` (`variant`) from that column. */
enum { SIDE = 8 };

static void load_matrices(Thread *const *lanes, const Instruction *instruction) {
    require_whole_warp(lanes, instruction);
    for (int matrix = 0; matrix < instruction->count - 1; matrix++)
        for (int i = 0; i < WARP_SIZE; i++) {
            uint16_t pair[2];
            for (int element = 0; element < 2; element++) {
                int group = i / 4, place = i % 4 * 2 + element;
                const char *row = lanes[matrix * SIDE + (instruction->variant ? place : group)]->row;
                memcpy(&pair[element], row + sizeof *pair * (size_t)(instruction->variant ? group : place),
                       sizeof *pair);
            }
            *operand(lanes[i], matrix) = pair[0] | (uint32_t)pair[1] << 16;
        }
}

HANDLER(run_load_matrices) {
    if ((int)thread->number % WARP_SIZE < SIDE * (instruction->count - 1))
        thread->row = thread_read(thread, instruction, SLOT(instruction->count - 1));
    return wait_for(thread, instruction, load_matrices, UINT32_MAX);
}

static Handler *decode_load_matrices(Statement *statement) {
    Instruction *instruction = statement->instruction;
    int size = statement_take(statement, "x1 x2 x4");
    instruction->variant = statement_has(statement, "trans");
    instruction->space = SPACE_SHARED;
    instruction->lanes = SIDE;
    bool is_known = statement_has(statement, "aligned") && statement_has(statement, "m8n8") &&
                    statement_has(statement, "shared") && instruction->type.bits == 16;
    return is_known && size >= 0 && instruction->count == (1 << size) + 1 ? run_load_matrices : NULL;
}

HANDLER(run_active_mask) {
    return wait_for(thread, instruction, list_present, 0);
}

HANDLER(run_shuffle) {
    return wait_for(thread, instruction, shuffle, SLOT(instruction->count - 1));
}

HANDLER(run_vote) {
    return wait_for(thread, instruction, vote, SLOT(2));
}

HANDLER(run_synchronize) {
    return wait_for(thread, instruction, synchronize, SLOT(0));
}

HANDLER(run_multiply_matrices) {
    return wait_for(thread, instruction, multiply_matrices, UINT32_MAX);
}

Handler *decode_warp(Statement *statement) {
    Instruction *instruction = statement->instruction;
    if (statement_is(statement, "activemask") && instruction->count == 1)
        return run_active_mask;
    if (word_position("shfl vote bar mma ldmatrix", statement->opcode) < 0 || !statement_has(statement, "sync"))
        return NULL;
    if (statement_is(statement, "bar"))
        return statement_has(statement, "warp") ? run_synchronize : NULL;
    if (statement_is(statement, "ldmatrix"))
        return decode_load_matrices(statement);
    if (statement_is(statement, "mma")) {
        bool is_known = statement_has(statement, "aligned") && statement_has(statement, "row") &&
                        statement_has(statement, "col") && instruction->source.bits <= 16 &&
                        statement_has(statement, instruction->source.bits == 16 ? "m16n8k16" : "m16n8k32");
        return is_known && instruction->count == 14 ? run_multiply_matrices : NULL;
    }
    bool is_vote = statement_is(statement, "vote");
    int variant = statement_take(statement, is_vote ? VOTE_NAMES : "up down bfly idx");
    instruction->variant = (uint8_t)variant;
    return variant < 0 ? NULL : is_vote ? run_vote : run_shuffle;
}
