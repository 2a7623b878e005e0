/* Comparisons and tests. */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/thread.h"

#include <math.h>

/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
#define COMPARISON_NAMES "- lt eq le gt ne ge num nan ltu equ leu gtu neu geu"

enum { ALONE, WITH_AND, WITH_OR, WITH_XOR };

static bool holds(const Instruction *instruction, Type type, uint64_t a, uint64_t b) {
    int outcome;
    if (type_is_float(type)) {
        double x = float_decode(a, type, instruction->flushes), y = float_decode(b, type, instruction->flushes);
        outcome = x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : UNORDERED;
    } else {
        uint64_t bias = (uint64_t)(type.kind == CLASS_SIGNED) << 63;
        a = extend(a, type) ^ bias;
        b = extend(b, type) ^ bias;
        outcome = a < b ? LESS : a == b ? EQUAL : GREATER;
    }
    return instruction->variant & outcome;
}

static bool combine(const Thread *thread, const Instruction *instruction, bool result) {
    bool other = SLOT(instruction->count - 1) & 1;
    switch (instruction->mode) {
    case WITH_AND: return result && other;
    case WITH_OR: return result || other;
    case WITH_XOR: return result != other;
    default: return result;
    }
}

COMPUTES(run_compare, holds(instruction, instruction->type, SLOT(1), SLOT(2)))

/* The second result is the upper halves' for a pair, and otherwise the complement. */
HANDLER(run_compare_and_combine) {
    int at = 1 + instruction->has_second_result;
    Type type = instruction->type;
    bool first = holds(instruction, type, SLOT(at), SLOT(at + 1));
    bool second = type.is_pair ? holds(instruction, type, SLOT(at) >> 16, SLOT(at + 1) >> 16) : !first;
    first = combine(thread, instruction, first);
    if (instruction->has_second_result)
        SLOT(1) = combine(thread, instruction, second);
    SLOT(0) = first;
    return instruction + 1;
}

HANDLER(run_set) {
    bool result = combine(thread, instruction, holds(instruction, instruction->source, SLOT(1), SLOT(2)));
    SLOT(0) = type_is_float(instruction->type) ? float_encode(result, instruction->type, false) : -(uint64_t)result;
    return instruction + 1;
}

#define TEST_NAMES "finite infinite number notanumber normal subnormal"

HANDLER(run_test) {
    double value = float_decode(SLOT(1), instruction->type, false);
    bool is_subnormal = isfinite(value) && float_decode(SLOT(1), instruction->type, true) != value;
    bool answers[] = {isfinite(value), isinf(value), !isnan(value), isnan(value), isfinite(value) && !is_subnormal,
                      is_subnormal};
    SLOT(0) = answers[instruction->variant];
    return instruction + 1;
}

Handler *decode_compare(Statement *statement) {
    static const int unsigned_comparisons[] = {0, LESS, LESS | EQUAL, GREATER, GREATER | EQUAL};
    Instruction *instruction = statement->instruction;
    if (statement_is(statement, "testp")) {
        int test = statement_take(statement, TEST_NAMES);
        instruction->variant = (uint8_t)test;
        return test < 0 ? NULL : run_test;
    }
    if (word_position("set setp", statement->opcode) < 0 || !instruction->type.bits)
        return NULL;
    int comparison = statement_take(statement, COMPARISON_NAMES);
    if (comparison < 0)
        comparison = unsigned_comparisons[statement_take(statement, "lo ls hi hs") + 1];
    instruction->variant = (uint8_t)comparison;
    instruction->mode = (uint8_t)(statement_take(statement, "and or xor") + 1);
    instruction->flushes = statement_has(statement, "ftz");
    if (statement_is(statement, "set"))
        return instruction->source.bits && !instruction->source.is_pair ? run_set : NULL;
    return instruction->count == 3 ? run_compare : run_compare_and_combine;
}
