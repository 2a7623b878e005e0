/* How far a model's products may be narrowed. docs/precision.md says what each choice permits. */
#ifndef TENON_CORE_PLAN_PRODUCT_PRECISION_H
#define TENON_CORE_PLAN_PRODUCT_PRECISION_H

#include "core/support/list.h"
#include "core/support/map.h"

#include <stdbool.h>

/* Each permits all that those before it do. */
typedef enum { PRECISION_FLOAT32, PRECISION_BFLOAT16, PRECISION_INT8, PRECISION_INT4, PRECISION_COUNT } Precision;

const char *precision_name(Precision precision);
bool precision_parse(const char *name, Precision *precision);

/* A product whose precision can be chosen: one of its factors is a weight, and the other has not been quantized. */
typedef struct {
    const char *name;  /* Of the binding or the node that it computes. Products that share a name share a choice. */
    const char *entry; /* The public function that it stands in, or NULL if any may call it. */
    double terms;      /* Roughly how many it adds in one call. */
    double weights;

    const char *method; /* What it runs on, as in "pmaddwd, 8-bit weights". */
    int winograd_tile;  /* 0 unless it is a convolution by Winograd's algorithm. */
    double cost;        /* Roughly its time, in units of one term in float32. */
} ProductNote;

typedef struct {
    Precision usual;
    Map chosen; /* By a product's name: a Precision, which takes the place of the usual one. */

    bool takes_notes;
    const char *entry; /* The planner keeps this for its notes. */
    LIST(ProductNote *)
    notes; /* With `takes_notes`, the planner appends its products, in the order in which they run. */
} Precisions;

/* `name` may be NULL. */
Precision precision_of(const Precisions *precisions, const char *name);

#endif
