/* What the two halves of the PTX parser share: parse.c reads declarations, statement.c instructions. */
#ifndef TENON_TESTS_CUDA_PARSER_H
#define TENON_TESTS_CUDA_PARSER_H

#include "tests/cuda/driver/program.h"

#include <setjmp.h>

typedef enum { SYMBOL_REGISTER, SYMBOL_VARIABLE, SYMBOL_FUNCTION, SYMBOL_LABEL } SymbolKind;

typedef struct {
    SymbolKind kind;
    Start start;        /* A variable's address. A register has only the slot. */
    uint32_t size;      /* In bytes. */
    uint32_t position;  /* A label's. */
    Function *function; /* A function's; for a variable, the one that `start.slot` belongs to. */
} Symbol;

typedef struct Scope {
    struct Scope *outer;
    Map symbols;
} Scope;

/* A branch whose label may come later. */
typedef struct {
    uint32_t position;
    const char *label;
    Scope *scope;
} Jump;

typedef struct {
    Program *program;
    Arena *arena; /* For what only the parser needs. */
    const char *cursor;
    const char *token; /* A word, a string or one mark; empty at the end. */
    int line;
    Scope *scope;
    Function *function;
    LIST(Jump) jumps;
    uint32_t shared_bytes; /* Declared outside any function. */
    jmp_buf recovery;
} Parser;

_Noreturn void parser_fail(Parser *parser, const char *format, ...) PRINTF_LIKE(2);

/* Returns the current token and moves past it. */
const char *parser_next(Parser *parser);
bool parser_accept(Parser *parser, const char *token);
void parser_expect(Parser *parser, const char *token);

/* An integer with any sign, or a float in hexadecimal, as bits. */
uint64_t parser_number(Parser *parser);
Symbol *scope_find(const Scope *scope, const char *name);

/* `name` has no leading dot. */
bool type_parse(const char *name, Type *type);

/* Reads the rest of an instruction that starts with `word`. */
void parse_instruction(Parser *parser, const char *word);

#endif
