/* Integer arithmetic, logic, shifts and bit fields. */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/thread.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

#define BITS (instruction->type.bits)
#define IS_SIGNED (instruction->type.kind == CLASS_SIGNED)
#define VALUE(position) extend(SLOT(position), instruction->type)

/* The operand as a mathematical integer. */
#define EXACT(position) (IS_SIGNED ? (Wide)(int64_t)VALUE(position) : (Wide)VALUE(position))
#define HIGH_PRODUCT ((uint64_t)((UnsignedWide)EXACT(1) * (UnsignedWide)EXACT(2) >> BITS))
#define COUNT ((uint32_t)SLOT(2))

COMPUTES(run_add, SLOT(1) + SLOT(2))
COMPUTES(run_subtract, SLOT(1) - SLOT(2))
COMPUTES(run_negate, -SLOT(1))
COMPUTES(run_multiply, SLOT(1) * SLOT(2))
COMPUTES(run_multiply_high, HIGH_PRODUCT)
COMPUTES(run_multiply_wide, VALUE(1) * VALUE(2))
COMPUTES(run_multiply_add, SLOT(1) * SLOT(2) + SLOT(3))
COMPUTES(run_multiply_add_high, HIGH_PRODUCT + SLOT(3))
COMPUTES(run_multiply_add_wide, VALUE(1) * VALUE(2) + SLOT(3))
COMPUTES(run_divide, VALUE(2) ? (uint64_t)(EXACT(1) / EXACT(2)) : UINT64_MAX) /* Unspecified for zero. */
COMPUTES(run_remainder, VALUE(2) ? (uint64_t)(EXACT(1) % EXACT(2)) : UINT64_MAX)
COMPUTES(run_absolute, EXACT(1) < 0 ? -SLOT(1) : SLOT(1))
COMPUTES(run_minimum, EXACT(1) < EXACT(2) ? SLOT(1) : SLOT(2))
COMPUTES(run_maximum, EXACT(1) < EXACT(2) ? SLOT(2) : SLOT(1))
COMPUTES(run_distance, SLOT(3) + (EXACT(1) < EXACT(2) ? SLOT(2) - SLOT(1) : SLOT(1) - SLOT(2)))
COMPUTES(run_and, SLOT(1) & SLOT(2))
COMPUTES(run_or, SLOT(1) | SLOT(2))
COMPUTES(run_xor, SLOT(1) ^ SLOT(2))
COMPUTES(run_not, ~SLOT(1))
COMPUTES(run_is_zero, !VALUE(1))
COMPUTES(run_shift_left, COUNT < BITS ? SLOT(1) << COUNT : 0)
COMPUTES(run_shift_right, (uint64_t)(EXACT(1) >> (COUNT < BITS ? COUNT : BITS)))
COMPUTES(run_count_ones, (uint64_t)__builtin_popcountll(VALUE(1)))
COMPUTES(run_count_zeros, VALUE(1) ? (uint64_t)__builtin_clzll(VALUE(1)) + BITS - 64 : BITS)

HANDLER(run_reverse) {
    uint64_t value = SLOT(1), reversed = 0;
    for (int i = 0; i < BITS; i++)
        reversed = reversed << 1 | (value >> i & 1);
    SLOT(0) = reversed;
    return instruction + 1;
}

/* The highest bit that differs from the sign. With `variant`, how far it is from the top. */
HANDLER(run_find_bit) {
    uint64_t value = EXACT(1) < 0 ? ~VALUE(1) : VALUE(1);
    int position = value ? 63 - __builtin_clzll(value) : -1;
    SLOT(0) = (uint64_t)(value && instruction->variant ? BITS - 1 - position : position);
    return instruction + 1;
}

HANDLER(run_extract_field) {
    int start = (uint8_t)SLOT(2), length = (uint8_t)SLOT(3);
    uint64_t field = (uint64_t)(EXACT(1) >> (start < BITS ? start : BITS));
    Type type = {instruction->type.kind, (uint8_t)(length < 64 ? length : 64), false};
    SLOT(0) = length ? extend(field, type) : 0;
    return instruction + 1;
}

HANDLER(run_insert_field) {
    int start = (uint8_t)SLOT(3);
    uint64_t mask = start < BITS ? low_bits(UINT64_MAX, (uint8_t)SLOT(4)) << start : 0;
    SLOT(0) = (SLOT(2) & ~mask) | (SLOT(1) << (start & 63) & mask);
    return instruction + 1;
}

HANDLER(run_permute) {
    uint64_t bytes = SLOT(2) << 32 | (uint32_t)SLOT(1), result = 0;
    for (int i = 0; i < 4; i++) {
        uint64_t selector = SLOT(3) >> (4 * i), byte = bytes >> (8 * (selector & 7)) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << (8 * i);
    }
    SLOT(0) = result;
    return instruction + 1;
}

/* `variant` is 1 for a shift to the right, `mode` 1 if the count wraps. */
HANDLER(run_funnel_shift) {
    uint32_t count = (uint32_t)SLOT(3);
    count = instruction->mode ? count & 31 : count < 32 ? count : 32;
    uint64_t both = SLOT(2) << 32 | (uint32_t)SLOT(1);
    SLOT(0) = instruction->variant ? both >> count : both << count >> 32;
    return instruction + 1;
}

HANDLER(run_truth_table) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (SLOT(4) >> row & 1)
            result |= (row & 4 ? SLOT(1) : ~SLOT(1)) & (row & 2 ? SLOT(2) : ~SLOT(2)) & (row & 1 ? SLOT(3) : ~SLOT(3));
    SLOT(0) = result;
    return instruction + 1;
}

enum { CARRY_ADD, CARRY_SUBTRACT, CARRY_LOW_PRODUCT, CARRY_HIGH_PRODUCT };
enum { CARRY_IN = 1, CARRY_OUT = 2 };

HANDLER(run_with_carry) {
    uint64_t first = instruction->variant == CARRY_HIGH_PRODUCT  ? HIGH_PRODUCT
                     : instruction->variant == CARRY_LOW_PRODUCT ? SLOT(1) * SLOT(2)
                                                                 : SLOT(1);
    UnsignedWide second = low_bits(SLOT(instruction->count - 1), BITS), result = low_bits(first, BITS);
    second += instruction->mode & CARRY_IN && thread->carry;
    result = instruction->variant == CARRY_SUBTRACT ? result - second : result + second;
    SLOT(0) = (uint64_t)result;
    if (instruction->mode & CARRY_OUT)
        thread->carry = result >> BITS & 1;
    return instruction + 1;
}

static Handler *decode_carry(Statement *statement, int mode) {
    Instruction *instruction = statement->instruction;
    instruction->mode = (uint8_t)mode;
    if (!strncmp(statement->opcode, "mad", 3))
        instruction->variant = statement_take(statement, "lo hi") ? CARRY_HIGH_PRODUCT : CARRY_LOW_PRODUCT;
    else
        instruction->variant = strncmp(statement->opcode, "sub", 3) ? CARRY_ADD : CARRY_SUBTRACT;
    return run_with_carry;
}

static const struct {
    const char *opcode, *suffix;
    int operands;
    Handler *run;
} rows[] = {
    {"add", NULL, 3, run_add},
    {"sub", NULL, 3, run_subtract},
    {"neg", NULL, 2, run_negate},
    {"mul", "lo", 3, run_multiply},
    {"mul", "hi", 3, run_multiply_high},
    {"mul", "wide", 3, run_multiply_wide},
    {"mad", "lo", 4, run_multiply_add},
    {"mad", "hi", 4, run_multiply_add_high},
    {"mad", "wide", 4, run_multiply_add_wide},
    {"div", NULL, 3, run_divide},
    {"rem", NULL, 3, run_remainder},
    {"abs", NULL, 2, run_absolute},
    {"min", NULL, 3, run_minimum},
    {"max", NULL, 3, run_maximum},
    {"sad", NULL, 4, run_distance},
    {"and", NULL, 3, run_and},
    {"or", NULL, 3, run_or},
    {"xor", NULL, 3, run_xor},
    {"not", NULL, 2, run_not},
    {"cnot", NULL, 2, run_is_zero},
    {"shl", NULL, 3, run_shift_left},
    {"shr", NULL, 3, run_shift_right},
    {"popc", NULL, 2, run_count_ones},
    {"clz", NULL, 2, run_count_zeros},
    {"brev", NULL, 2, run_reverse},
    {"bfind", NULL, 2, run_find_bit},
    {"bfe", NULL, 4, run_extract_field},
    {"bfi", NULL, 5, run_insert_field},
    {"prmt", NULL, 4, run_permute},
    {"shf", NULL, 4, run_funnel_shift},
    {"lop3", NULL, 5, run_truth_table},
};

Handler *decode_integer(Statement *statement) {
    Instruction *instruction = statement->instruction;
    if (!instruction->type.bits || type_is_float(instruction->type))
        return NULL;
    int carry = (word_position("addc subc madc", statement->opcode) >= 0 ? CARRY_IN : 0) |
                (statement_has(statement, "cc") ? CARRY_OUT : 0);
    if (carry)
        return decode_carry(statement, carry);
    if (statement_is(statement, "bfind"))
        instruction->variant = statement_has(statement, "shiftamt");
    if (statement_is(statement, "shf")) {
        instruction->variant = statement_take(statement, "l r") == 1;
        instruction->mode = statement_take(statement, "clamp wrap") == 1;
    }
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (statement_is(statement, rows[i].opcode) && instruction->count == rows[i].operands &&
            (!rows[i].suffix || statement_has(statement, rows[i].suffix)))
            return rows[i].run;
    return NULL;
}
