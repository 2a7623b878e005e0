/* What the lexer and the two halves of the parser share. */
#ifndef TENON_CORE_SCRIPT_PYTHON_PARSER_H
#define TENON_CORE_SCRIPT_PYTHON_PARSER_H

#include "core/script/python/syntax.h"

typedef struct {
    TokenKind kind;
    uint8_t detail; /* An UPDATE's operator, or a STRING's flags. */
    Location location;
    union {
        const char *text;
        Bytes raw;
        uint64_t integer;
        double real;
    };
} Token;

typedef struct {
    Context *context;
    Bytes text;
    Location start;
    SyntaxTree tree;

    /* The lexer */
    const char *next, *end;
    Token token;
    Location previous_end;
    int indent; /* Of the logical line that holds the token. */
    const char *brackets[MAXIMUM_BRACKETS];
    int bracket_count;
    Text digits; /* Of the last float. */

    /* The parser */
    SyntaxList pending; /* A stack of the children of unfinished nodes. */
    int nesting, indents;
    Map annotations; /* By their text. */
    jmp_buf *recovery;
} Parser;

/* lexer.c */

void lexer_start(Parser *parser, Context *context, Bytes text, Location start);
void lexer_advance(Parser *parser);

/* For a token that cannot be parsed: if it looks like the start of a statement, fails at the bracket that is open. */
void lexer_check_brackets(Parser *parser);

/* Moves past the faulty statement at `statement` and its block: the next token starts a line indented by no more than
 * `indent`. */
void lexer_recover(Parser *parser, Location statement, int indent);

/* Adds an ERROR to the tree's errors, and jumps to `recovery`. */
_Noreturn void parser_fail(Parser *parser, Location location, const char *format, ...) PRINTF_LIKE(3);

/* parse_expression.c */

bool parser_accept(Parser *parser, TokenKind kind);
void parser_expect(Parser *parser, TokenKind kind);
const char *parser_name(Parser *parser);
void parser_push(Parser *parser, Syntax *child);

/* A node that ends with the last token taken. */
Syntax *parser_node(Parser *parser, SyntaxKind kind, Location location, Syntax *const *children, size_t count);
#define CHILDREN(...) (Syntax *[]){__VA_ARGS__}, sizeof((Syntax *[]){__VA_ARGS__}) / sizeof(Syntax *)

/* A node of the children pushed since the stack had `mark` of them. */
Syntax *parser_collect(Parser *parser, SyntaxKind kind, Location location, size_t mark);

Syntax *parse_expression(Parser *parser);
Syntax *parse_expressions(Parser *parser);             /* One, or a tuple without brackets. */
Syntax *parse_suffixes(Parser *parser, Syntax *value); /* Its attributes, calls and subscripts. */
Syntax *parse_target(Parser *parser);
Syntax *parse_targets(Parser *parser);
Syntax *parse_arguments(Parser *parser, Syntax *callee);
Syntax *parse_parameters(Parser *parser, TokenKind closer);

#endif
