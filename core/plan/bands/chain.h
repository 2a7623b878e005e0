/* The parts of `cut_into_bands`. */
#ifndef TENON_CORE_PLAN_BANDS_CHAIN_H
#define TENON_CORE_PLAN_BANDS_CHAIN_H

#include "core/plan/graph.h"

enum {
    FEWEST_BAND_ROWS = 64,
    ROWS_PER_EXTRA_ROW = 16, /* Of those that are computed twice. */
};

/* The last value's rows are counted in units, of which a band has several. For the unit at a position, a value's rows
 * from `position * step + low` to `position * step + high` are needed. Those are `step` rows at least. */
typedef struct {
    int dimension; /* -1 if all bands read the same. */
    int64_t step, low, high;
    size_t readers; /* How many loads of it the members have. */

    Node *row, *expression; /* For a member: an axis over the rows of a band, and its value there. */
    Value *band;            /* The value that holds them, once there is one. */
} Demand;

/* Values that go band by band together. Only the last is read by any other. */
typedef struct {
    Bands bands;
    Node *unit;      /* An axis over all units. */
    Values members;  /* The last comes first. */
    Map demands;     /* By value: the members, and what they read. */
    bool has_failed; /* One member reads a value in two ways that no band serves. */
} Chain;

/* What is known of each value before any chain is chosen. */
typedef struct {
    size_t readers;    /* How many loads of it there are. */
    int row_dimension; /* That along which a window has slid, in it or before it; or -1. */
    bool is_banded;
} ValueUsage;

/* height.c */

/* Where sizes are symbolic, this and `estimate_rows` take the input for one image of a megapixel. A size that
 * has been computed and named may be any share of that, and counts as 1. */
bool is_large(const Graph *graph, const Value *value);
int64_t estimate_rows(const Graph *graph, Node *height);

/* Sets the chain's `bands` and `unit` for an end of that height, and returns the rows of a unit. 0 if it is too low. */
int64_t divide_rows(const Graph *graph, Chain *chain, Node *height);

/* The fewest units that a band of a large image has. */
int64_t least_band_units(const Chain *chain);

/* The statement that gives a symbolic stride its value; NULL for a fixed one. */
Node *bind_stride(const Graph *graph, const Chain *chain);

/* chain.c */

Map find_value_usages(Graph *graph); /* A ValueUsage for each value that has a stage. */

/* The longest chain that ends at that step; NULL if none would be worth it. */
Chain *find_chain(Graph *graph, const Map *usages, size_t last_step);

/* An axis over the rows of a value's band. */
Node *band_rows(const Chain *chain, const Demand *demand, const char *name);

/* The row of the whole value that a row of its band is. */
Node *band_row(const Chain *chain, const Demand *demand, Node *row);

#endif
