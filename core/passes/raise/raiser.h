/* The parts of `raise_stages`. Inside one loop nest, each buffer that is written must be touched at one element only,
 * which is its cell. A LOAD of a cell stands for the value that it had when the iteration began. */
#ifndef TENON_CORE_PASSES_RAISE_RAISER_H
#define TENON_CORE_PASSES_RAISE_RAISER_H

#include "core/ir/node.h"

enum { MAXIMUM_CELLS = 16, MAXIMUM_LOOPS = 2 * MAXIMUM_RANK, MAXIMUM_VALUE_DEPTH = 200 };

/* A buffer of the raised function. */
typedef struct {
    Node *buffer;
    bool is_parameter;
    bool is_read; /* By some stage, so it can no longer be defined. */
    Node *stage;  /* What defines it now, if anything. */
    size_t place; /* Of that stage among the statements. */
} RaisedBuffer;

/* What each cell holds: NULL if it has not been written, or `Raiser.unknown`. */
typedef struct {
    Node *values[MAXIMUM_CELLS];
} CellValues;

typedef struct {
    Context *context;
    bool failed;
    Node *unknown;
    Map variables;       /* old variable -> its value */
    Map storage;         /* old or new BUFFER -> RaisedBuffer */
    Map dimensions;      /* The sizes of those buffers, which cannot be negative. */
    NodeList statements; /* NULL where a stage was replaced by a later one. */

    /* The nest at hand. */
    Node *written[MAXIMUM_CELLS], *cells[MAXIMUM_CELLS]; /* Old BUFFERs, and LOADs of the new ones. */
    size_t cell_count;
    const CellValues *state; /* For the rewriters. */
} Raiser;

/* Leaves the whole function as it is. The value keeps the caller's expressions well typed meanwhile. */
static inline Node *raiser_give_up(Raiser *raiser, Node *value) {
    raiser->failed = true;
    return value;
}

/* execute.c */

/* Loops and blocks that hold nothing but each other, down to the first block with an init. */
typedef struct {
    NodeList axes;    /* Of the loops, but for those that run once. */
    NodeList reduced; /* Those whose first iteration runs the init. */
    Node *guard, *init, *body;
} PerfectNest;

/* The position of an old BUFFER among those that the nest writes, or -1. */
int raiser_cell_number(const Raiser *raiser, const Node *buffer);

/* Whether a value loads a cell that the state has written. */
bool raiser_uses_written_cell(const Raiser *raiser, const CellValues *state, Node *value);

/* Makes the new buffer for an old one. */
void raiser_declare(Raiser *raiser, Node *old, bool is_parameter);

/* Makes an axis for each loop at the top of the statement, and gives the loops' and blocks' variables their values. */
PerfectNest raiser_enter_nest(Raiser *raiser, Node *statement);

/* Updates the state by a statement, which may be NULL. */
void raiser_run(Raiser *raiser, CellValues *state, Node *statement);

/* Updates it by all of a nest's iterations over axes that index no cell. `step` is what one iteration does. */
void raiser_run_reduction(Raiser *raiser, CellValues *state, const PerfectNest *nest, const CellValues *step,
                          NodeList axes);

#endif
