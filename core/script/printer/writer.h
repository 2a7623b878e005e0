/* What the script printer's files share. */
#ifndef TENON_CORE_SCRIPT_PRINTER_WRITER_H
#define TENON_CORE_SCRIPT_PRINTER_WRITER_H

#include "core/ir/print.h"

/* A change to `ScriptWriter.taken`, which is undone when its scope closes. */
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
} ScriptWriter;

/* Ends the line at hand and starts another. `write_line` also writes to it. */
void new_line(ScriptWriter *writer);
void write_line(ScriptWriter *writer, const char *format, ...) PRINTF_LIKE(2);

/* A line with a decorator and those of its options that are not NULL. The outermost also says `is_unchecked`. */
void write_decorator(ScriptWriter *writer, const char *name, const char *first, const char *second);

/* A name that no other in scope has, made from the hint. */
const char *claim_name(ScriptWriter *writer, const char *hint);

/* Gives a variable or buffer a new name; gives its name, claiming one if it has none. */
const char *define_name(ScriptWriter *writer, const Node *node);
const char *name_of(ScriptWriter *writer, const Node *node);

/* Frees the names claimed since `writer->claims.count` was `mark`. */
void release_names(ScriptWriter *writer, size_t mark);

/* The function's scalar variables that have no name yet and that no statement will define: mostly, its sizes. */
NodeList variables_to_declare(ScriptWriter *writer, Node *function);

/* The node's place in the list, to which it is added if it is new. */
size_t number_of(ScriptWriter *writer, NodeList *list, Node *node);

/* If the statement's own expressions would be long as text, writes a `T.meta_var` for each large part that they share,
 * and makes it a shorthand. Earlier shorthands are forgotten. */
void write_shorthands(ScriptWriter *writer, Node *statement);

void write_statement(ScriptWriter *writer, Node *statement);
void write_prim_func(ScriptWriter *writer, Node *function, const char *name);

void write_binding(ScriptWriter *writer, Node *binding);
void write_function(ScriptWriter *writer, Node *function, const char *name);
void write_call(ScriptWriter *writer, Node *call);

/* Inline if it is a few plain numbers, and else a reference to the metadata. */
void write_constant(ScriptWriter *writer, Node *constant);

/* The statement that defines `metadata` for the constants that were referred to. */
void write_metadata(ScriptWriter *writer, Text *out);

#endif
