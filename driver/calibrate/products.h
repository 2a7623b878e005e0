/* The products whose precision `tenon calibrate` chooses, and a choice for each as the text of a precision file. */
#ifndef TENON_DRIVER_CALIBRATE_PRODUCTS_H
#define TENON_DRIVER_CALIBRATE_PRODUCTS_H

#include "driver/compile/request.h"

/* All products of one name, which share a choice. */
typedef struct {
    const char *name;
    bool is_called;        /* The entry computes it. Nothing is known of the others' errors, so they stay in float32. */
    double terms, weights; /* In the entry. */
    const char *methods[PRECISION_COUNT];
    double costs[PRECISION_COUNT]; /* The planner's estimates of its time. */

    bool is_distinct[PRECISION_COUNT]; /* It gives other code than the precision before it. */

    /* For each precision, the square of the error that the results get when only this product has it. The search
     * fills this in. Unless it is measured, it is the product's share of what a group gave. */
    double variances[PRECISION_COUNT];
    bool is_measured[PRECISION_COUNT];
} NamedProduct;

typedef LIST(NamedProduct) NamedProducts;

/* Plans the command's model, and returns a request whose precisions hold the planner's notes. */
const Request *products_plan(Command *command);

/* In the order in which they run. */
NamedProducts products_by_name(Arena *arena, const Precisions *noted, const char *entry);

/* `choices` has an item for each product. The default is mostly the commonest of them. */
Bytes products_print_choices(Arena *arena, const NamedProducts *products, const Precision *choices);

#endif
