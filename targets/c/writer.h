/* The state that the C emitter's files share while they write one unit. */
#ifndef TENON_TARGETS_C_WRITER_H
#define TENON_TARGETS_C_WRITER_H

#include "targets/c/emit.h"

/* A C variable. */
typedef struct Local {
    const Node *variable;
    const char *name;
    bool is_read; /* A store through a pointer reads the pointer, but a store into an array does not read that. */
    bool is_array;
    size_t line;          /* A line that is kept free after its declaration, for `(void)name;` if it is never read. */
    int depth;            /* Of that line's indentation. */
    struct Local *hidden; /* What the variable stands for in an outer scope, or NULL. */
    struct Local *older;  /* The local that was declared before this one. */
} Local;

typedef struct {
    Context *context;
    const Unit *unit;
    const Machine *machine;
    Text declarations; /* Of the user's external functions. */
    Map externals;     /* Their local names, by signature. */

    Strings lines; /* NULL ones are left out. */
    int depth;
    Map locals, taken; /* Local, by variable; how often a name is in use, by its text. */
    Local *latest;
    bool writes_line_numbers;
} CWriter;

/* names.c */

/* Letters, digits and underscores, starting with a letter. `name` may be NULL or any text. */
const char *c_identifier(Arena *arena, const char *name, const char *fallback);

/* The C type of a value, or of an element in memory. */
const char *c_type(DataType dtype);
const char *c_stored_type(DataType dtype);
const char *c_variable_type(Arena *arena, const Node *variable);

/* Gives the variable a name that nothing in scope has. */
Local *c_declare(CWriter *writer, const Node *variable);

/* Forgets the locals declared since `latest` was that one. */
void c_leave_scope(CWriter *writer, const Local *mark);

/* expression.c */

/* For where C converts the value to the node's type anyway: a store, an initializer, an argument or a condition. */
const char *c_expression(CWriter *writer, Node *node);

/* The same for sizes and offsets, which do not wrap. It binds as tightly as a sum. */
const char *c_index(CWriter *writer, Node *node);

/* As an operand of a prefix operator. */
const char *c_operand(CWriter *writer, Node *node);

/* The element that a LOAD or STORE names. */
const char *c_element(CWriter *writer, const Node *access);

/* C's operator for a binary node or a bitwise intrinsic. */
const char *c_operator(const Node *node);

/* vector.c */

const char *c_vector_type(Arena *arena, DataType dtype);
const char *c_vector(CWriter *writer, Node *node);
const char *c_vector_store(CWriter *writer, const Node *store);

/* A SHUFFLE that picks one lane of one vector. */
const char *c_lane(CWriter *writer, const Node *shuffle);

#endif
