/* What the script printer's files share. */
#ifndef TENON_CORE_SCRIPT_PRINTER_WRITER_H
#define TENON_CORE_SCRIPT_PRINTER_WRITER_H

#include "core/ir/print.h"

/* A change to `Writer.taken`, which is undone when its scope closes. */
typedef struct {
    const char *name;
    void *previous;
} Claim;

typedef struct {
    Printer printer; /* First, so that its hook can find the writer. */
    Context *context;
    int indent;
    bool in_class, is_unchecked;
    const char *loop_name; /* Of the function that stands for the innermost Relax LOOP. */

    Map names; /* VARIABLE or BUFFER -> its name in the text */
    Map taken; /* name in scope -> the next suffix to try for it */
    LIST(Claim) claims;
    Map loops; /* loop variable -> FOR */

    NodeList constants, kernels; /* Those that are referred to by number. */
    Map numbers;
} Writer;

/* Ends the line at hand and starts another. `write_line` also writes to it. */
void new_line(Writer *writer);
void write_line(Writer *writer, const char *format, ...) PRINTF_LIKE(2);

/* A line with a decorator and those of its options that are not NULL. The outermost also says `is_unchecked`. */
void write_decorator(Writer *writer, const char *name, const char *first, const char *second);

/* A name that no other in scope has, made from the hint. */
const char *claim_name(Writer *writer, const char *hint);

/* Gives a variable or buffer a new name; gives its name, claiming one if it has none. */
const char *define_name(Writer *writer, const Node *node);
const char *name_of(Writer *writer, const Node *node);

/* Frees the names claimed since `writer->claims.count` was `mark`. */
void release_names(Writer *writer, size_t mark);

/* The function's scalar variables that have no name yet and that no statement will define: mostly, its sizes. */
NodeList variables_to_declare(Writer *writer, Node *function);

/* The node's place in the list, to which it is added if it is new. */
size_t number_of(Writer *writer, NodeList *list, Node *node);

/* If the statement's own expressions would be long as text, writes a `T.meta_var` for each large part that they share,
 * and makes it a shorthand. Earlier shorthands are forgotten. */
void write_shorthands(Writer *writer, Node *statement);

void write_statement(Writer *writer, Node *statement);
void write_prim_func(Writer *writer, Node *function, const char *name);

void write_binding(Writer *writer, Node *binding);
void write_function(Writer *writer, Node *function, const char *name);
void write_call(Writer *writer, Node *call);

/* Inline if it is a few plain numbers, and else a reference to the metadata. */
void write_constant(Writer *writer, Node *constant);

/* The statement that defines `metadata` for the constants that were referred to. */
void write_metadata(Writer *writer, Text *out);

#endif
