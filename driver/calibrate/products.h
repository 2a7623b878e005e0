/* The products whose precision `tenon calibrate` chooses, and a choice for each as the text of a precision file. */
#ifndef TENON_DRIVER_CALIBRATE_PRODUCTS_H
#define TENON_DRIVER_CALIBRATE_PRODUCTS_H

#include "driver/compile/request.h"

/* All products of one name, which share a choice. */
typedef struct {
    const char *name;
    bool is_called;        /* The entry computes it. Nothing is known of the others' errors, so they stay in float32. */
    double terms, weights; /* In the entry. */

    /* For each precision, as planned with all products at that one: a description of this product's code, which is
     * equal only for equal code, and the planner's estimate of its time. Products share a budget for Winograd's
     * filters, so the final code may differ from all of these. */
    const char *methods[PRECISION_COUNT];
    double costs[PRECISION_COUNT];
    const char *chosen_method; /* What it runs on in the end, if it is called. */

    /* For each precision, the square of the error that the results get when only this product has it. The search
     * fills this in. Unless it is measured, it is the product's share of what a group gave. */
    double variances[PRECISION_COUNT];
    bool is_measured[PRECISION_COUNT];
} NamedProduct;

typedef struct {
    NamedProduct *items; /* In the order in which they run. */
    size_t count;
    Map by_name;
} NamedProducts;

/* Plans the command's model in float32, and returns a request whose precisions hold the planner's notes. */
const Request *products_plan(Command *command);

/* Takes that request, and plans the model in each other precision too. */
NamedProducts products_survey(const Request *exact, const char *entry);

/* Plans it with a choice for each product, and sets their `chosen_method`. */
void products_describe(Command *command, NamedProducts *products, const Precision *choices, const char *entry);

/* `choices` has an item for each product. The default is the commonest of them, if that is safe. */
Bytes products_print_choices(Arena *arena, const NamedProducts *products, const Precision *choices);

#endif
