/* The parts of `cut_into_bands`. */
#ifndef TENON_CORE_PLAN_BANDS_CHAIN_H
#define TENON_CORE_PLAN_BANDS_CHAIN_H

#include "core/plan/graph.h"

/* The rows of a value that one band needs: from `position * step + low` to `position * step + high`. */
typedef struct {
    int dimension; /* -1 if all bands read the same. */
    int64_t step, low, high;
    int readers; /* How many loads of it the members have. */

    Node *row, *expression; /* For a member: an axis over those rows, and its value there. */
    Value *band;            /* The value that holds them, once there is one. */
} Demand;

/* Values that go band by band together. Only the last is read by any other. */
typedef struct {
    Bands bands;
    Values members;  /* The last comes first. */
    Map demands;     /* By value: the members, and what they read. */
    bool has_failed; /* One member reads a value in two ways that no band serves. */
} Chain;

/* What is known of each value before any chain is chosen. */
typedef struct {
    int readers;       /* How many loads of it there are. */
    int row_dimension; /* That along which a window has slid, in it or before it; or -1. */
    bool is_banded;
} ValueUsage;

/* chain.c */

bool is_large(Context *context, const Value *value);
Map survey_values(Graph *graph); /* A Survey by value. */

/* The longest chain that ends at that step; NULL if none would be worth it. */
Chain *find_chain(Graph *graph, const Map *surveys, size_t last_step);

/* The row of the whole value that a row of its band is. */
Node *band_row(const Chain *chain, const Demand *demand, Node *row);

#endif
