/* From an instruction as written to its handler. Each family of instructions is a file with one decoder. */
#ifndef TENON_TESTS_CUDA_DECODE_H
#define TENON_TESTS_CUDA_DECODE_H

#include "tests/cuda/driver/program.h"

#include <string.h>

enum { MAXIMUM_SUFFIXES = 12 };

typedef struct {
    Instruction *instruction; /* Its slots and types are filled in already. */
    const char *opcode;
    const char *suffixes[MAXIMUM_SUFFIXES]; /* Those that no decoder has taken yet. The parser refuses any left. */
    int suffix_count;
    int first_width; /* The number of slots in the first operand. */
} Statement;

/* The position of `word` among space-separated `words`, or -1. */
int word_position(const char *words, const char *word);

/* Removes a suffix that is one of `words` and gives its position there, or gives -1. */
int statement_take(Statement *statement, const char *words);

static inline bool statement_has(Statement *statement, const char *words) {
    return statement_take(statement, words) >= 0;
}

static inline bool statement_is(const Statement *statement, const char *opcode) {
    return !strcmp(statement->opcode, opcode);
}

/* Each gives NULL for an instruction that is not of its family. */
Handler *decode_control(Statement *statement);
Handler *decode_access(Statement *statement);
Handler *decode_warp(Statement *statement);
Handler *decode_compare(Statement *statement);
Handler *decode_float(Statement *statement);
Handler *decode_integer(Statement *statement);

/* Skips the next instruction unless the predicate in slot 0 equals `variant`. */
Handler run_guard;

/* Ends a function. */
Handler run_return;

#endif
