/* Types, expressions and Relax atoms as TVMScript text. core/script/print.h prints everything else. */
#ifndef TENON_CORE_IR_PRINT_H
#define TENON_CORE_IR_PRINT_H

#include "core/ir/node.h"

/* For messages: `R.Tensor((n, 4), dtype="float32")`, `n * 2`, `(n, 4)` for a SHAPE, `None` for NULL. Integers are bare,
 * and variables have their own names. The text lives in the context's arena, and is cut short if it is very long. */
const char *node_text(Context *context, Node *node);

/* The rest serves the script printer. */

typedef struct Printer Printer;
struct Printer {
    Context *context;
    Text out;
    size_t limit; /* Nothing more is written once `out` is this long: a shared expression may be vast as text. */

    DataType bare; /* The dtype that a bare integer would be read as here; void in a message, where any is bare. */

    /* In a Relax signature, a LIST of the variables that it defines. A size that uses one is written in quotes. */
    const Node *not_yet_defined;

    Map shorthands; /* expression -> a name to write in its place */

    /* Writes a node that this file knows too little about: a VARIABLE, BUFFER, GLOBAL, CONSTANT, APPLY and the like. */
    void (*write_other)(Printer *printer, Node *node);
};

#define PRINT(printer, ...) text_print(&(printer)->out, __VA_ARGS__)

void print_node(Printer *printer, Node *node);

/* An attribute's value, in which Python's own numbers stand for int64, float64 and bool. */
void print_data(Printer *printer, Node *node);

/* Items between two brackets, with commas. A Python tuple of one item gets its comma from `print_tuple`. */
void print_items(Printer *printer, const char *open, Node *const *items, size_t count, const char *close);
void print_tuple(Printer *printer, const Node *items);

/* `, keyword=value`, unless the value is NULL. */
void print_keyword(Printer *printer, const char *keyword, Node *value);
void print_string(Printer *printer, const char *text);

/* An INTEGER or FLOAT, as a Python number if it is bare. */
void print_literal(Printer *printer, const Node *literal, bool is_bare);

/* `buffer[indices]`, for loads, stores and regions. */
void print_access(Printer *printer, Node *buffer, Node *const *indices, size_t count);

/* One past the last value of a range. */
Node *range_end(Node *start, Node *extent);

#endif
